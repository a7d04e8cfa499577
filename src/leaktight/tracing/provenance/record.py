"""The provenance record of one value."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.row_ids import RowIds, allocate_row_ids, get_table_number
from leaktight.tracing.provenance.taints import NO_TAINTS, RowFilter, SourceColumn, Taints, filter_by_type


@dataclass(frozen=True, eq=False)
class Provenance:
    """The rows and taints of a value. `rows` is None for a scalar or an aggregate.

    `taints` apply to every column, `column_taints` to single columns, and `row_taints` to the choice of rows.
    `index` and `labels` are the row and column labels when the record was stored. `role` describes a value that
    is not a table, such as a fitted model: see `roles`.
    """

    rows: RowIds | None = None
    taints: Taints = NO_TAINTS
    column_taints: Mapping[Hashable, Taints] = field(default_factory=dict)
    row_taints: Taints = NO_TAINTS
    index: Any = None
    labels: Sequence[Hashable] | None = None
    role: Any = None

    @classmethod
    def from_taint(cls, taint: object) -> Provenance:
        return cls(taints=frozenset({taint}))

    @cached_property
    def all_taints(self) -> Taints:
        """The taints of all columns."""
        return self.taints.union(*self.column_taints.values())

    @property
    def filter_conditions(self) -> list[Taints]:
        """The taints of each condition by which the rows were filtered."""
        return [row_filter.condition for row_filter in filter_by_type(self.row_taints, RowFilter)]

    @property
    def is_empty(self) -> bool:
        return self.rows is None and self.role is None and not self.taints and not self.column_taints

    def require_rows(self) -> RowIds:
        """Return `rows`, which the caller knows is not None."""
        assert self.rows is not None
        return self.rows

    def has_row_count(self, row_count: int | None) -> bool:
        return self.rows is not None and len(self.rows) == row_count

    def get_column_taints(self, label: Hashable) -> Taints:
        return self.taints | self.column_taints.get(label, NO_TAINTS)

    def with_taints(self, taints: Taints | set[Any]) -> Provenance:
        return replace(self, taints=self.taints | taints) if taints - self.taints else self

    def select_column(self, label: Hashable) -> Provenance:
        return replace(self, taints=self.get_column_taints(label), column_taints={})

    def flatten_columns(self) -> Provenance:
        return replace(self, taints=self.all_taints, column_taints={})

    def bind_to(self, value: Any) -> Provenance:
        """Return a copy with the index and labels of `value`.

        A frame's `taints` move to its columns, so that overwriting a column removes them from it.
        """
        labels, index = value_types.get_column_labels(value), value_types.get_index(value)
        if labels is None or self.rows is None:
            return replace(self, index=index, labels=labels)
        column_taints = {label: self.column_taints.get(label) or frozenset({str(label)}) for label in labels}
        if self.taints:
            column_taints = {label: taints | self.taints for label, taints in column_taints.items()}
        return Provenance(self.rows, NO_TAINTS, column_taints, self.row_taints, index, labels, self.role)


NO_PROVENANCE = Provenance()


def create_table_provenance(value: Any, row_count: int, *, is_random: bool = False) -> Provenance:
    """Return the provenance of a table that appears for the first time."""
    rows = allocate_row_ids(row_count, is_random=is_random)
    table_number, labels = get_table_number(rows), value_types.get_column_labels(value)
    if labels is not None:
        column_taints = {label: frozenset({str(label), SourceColumn(table_number, label)}) for label in labels}
        return Provenance(rows, column_taints=column_taints).bind_to(value)
    taints: Taints = frozenset({SourceColumn(table_number)})
    if value_types.get_column_count(value) is None:
        name = value.name if value_types.get_kind(value) in value_types.SERIES_KINDS else None
        taints |= {str(name or f"column {table_number}")}
    return Provenance(rows, taints).bind_to(value)
