"""The entity of each row, which stays known after the entity column is dropped from the features."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leaktight.tracing.provenance.row_ids import RowIds, get_table_number
from leaktight.tracing.provenance.taints import GroupMembership

_ENTITY_NOUNS = "patient|subject|participant|person|speaker|customer|client|user|account|device|session"
# A matching name only makes a column a candidate. The post-run audit decides from its values.
_ENTITY_NAME = re.compile(rf".*[a-z](Id|ID)|(?i:(.*[_ ]|[psu])?id|({_ENTITY_NOUNS})[_ ]?(id|no|nbr|number)?)")


@dataclass
class EntityColumns:
    """The values of the `declared` group columns, and of columns named like an entity, in each traced table."""

    declared: tuple[str, ...] = ()
    _columns: dict[Hashable, dict[int, tuple[RowIds, Any]]] = field(default_factory=dict)  # By name, then by table.
    _last_labels: list[Hashable] = field(default_factory=list)
    _candidates: list[Hashable] = field(default_factory=list)  # Cached for `_last_labels`.

    @property
    def names(self) -> list[Hashable]:
        return list(self._columns)

    def record_frame(self, frame: Any, rows: RowIds, labels: Any) -> None:
        """Store the entity columns of `frame`, if it is the largest part of its table so far."""
        if labels != self._last_labels:
            self._last_labels = labels
            self._candidates = [name for name in labels if name in self.declared or _ENTITY_NAME.fullmatch(str(name))]
        for name in self._candidates:
            tables = self._columns.setdefault(name, {})
            stored = tables.get(get_table_number(rows))
            is_largest = stored is None or len(stored[0]) < len(rows)
            if is_largest and list(frame.columns).count(name) == 1:
                tables[get_table_number(rows)] = rows, frame[name]

    def get_membership(self, name: Hashable) -> GroupMembership:
        """Return the sorted row ids at which column `name` is not missing, and the entity code of each."""
        tables = self._columns[name].values()
        rows, first_indices = np.unique(np.concatenate([ids for ids, _ in tables]), return_index=True)
        values = np.concatenate([np.asarray(column).astype(str) for _, column in tables])[first_indices]
        is_valid = ~np.isin(values, ["nan", "None", "<NA>"])
        _, codes = np.unique(values[is_valid], return_inverse=True)
        return rows[is_valid], codes
