"""A link: one reason for rows to stay on the same side of a split."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, Literal

import narwhals as nw
import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from leaktight.tables import PARTITION, ROW_ID, Dataset, IntArray, collect, create_frame_like, filter_by_keys, with_hash

LINK_KEY = "key"
_SIGNAL_JSON_KEYS = ("nested", "alike", "panel", "steady")  # In the order of the fields of `EntityEvidence`.


@dataclass(frozen=True)
class EntityEvidence:
    """Four signals that a column's levels are entities. Each field names the columns that show the signal."""

    static_attributes: tuple[str, ...] = ()  # Constant within a level.
    similar_features: tuple[str, ...] = ()  # Vary much less within a level than between levels.
    panel_columns: tuple[str, ...] = ()  # Take each value at most once per level, as a visit number does.
    constant_target: tuple[str, ...] = ()  # The target, if it is nearly constant within a level.

    @property
    def signal_count(self) -> int:
        return len(self.to_dict())

    def to_dict(self) -> dict[str, list[str]]:
        return {key: list(names) for key, names in zip(_SIGNAL_JSON_KEYS, astuple(self), strict=True) if names}


@dataclass(frozen=True, eq=False)
class Link:
    """Rows are linked if they are equal in all `columns` or, if `clusters` is set, in the same cluster."""

    kind: Literal["copies", "entity", "near-copies"]  # Duplicates, an entity or near-duplicates. Written to JSON.
    columns: tuple[str, ...]  # An entity has exactly one.
    is_declared: bool = False
    pattern: str | None = None  # Regular expression for a prefix or suffix that is not part of the entity's id.
    clusters: tuple[IntArray, IntArray] | None = None  # Sorted row ids, and the cluster label of each.
    # The remaining fields are set for detected entities only.
    entity_evidence: EntityEvidence | None = None
    level_count: int = 0
    error_increase: float = 0  # Relative, from shuffled folds to folds grouped by the entity.

    def __str__(self) -> str:
        if self.kind != "entity":
            return self.kind
        if not self.pattern:
            return f"`{self.columns[0]}`"
        return f"{'ending' if self.pattern[0] == '^' else 'prefix'} of `{self.columns[0]}`"

    @property
    def evidence(self) -> dict[str, Any]:
        """The measurements of a detected entity, for JSON output."""
        signals = self.entity_evidence and self.entity_evidence.to_dict()
        evidence = {"signs": signals, "levels": self.level_count, "error_growth": self.error_increase}
        return {key: value for key, value in evidence.items() if value}

    def build_key_frame(self, dataset: Dataset) -> nw.LazyFrame[Any]:
        """Return `ROW_ID`, `PARTITION` and a 64-bit `LINK_KEY` that linked rows share. Omitted rows are unlinked."""
        frame = dataset.frame
        if self.clusters is not None:
            cluster_frame = create_frame_like(frame, {ROW_ID: self.clusters[0], LINK_KEY: self.clusters[1]})
            return frame.select(ROW_ID, PARTITION).join(cluster_frame, on=ROW_ID)
        keys = [dataset.get_key(name) for name in self.columns]
        if self.kind == "entity":
            entity_id = nw.col(keys[0])
            frame = frame.filter(~entity_id.is_null())
            if self.pattern:
                frame = frame.with_columns(entity_id.cast(nw.String).str.replace_all(self.pattern, ""))
        return with_hash(frame, keys, LINK_KEY).select(ROW_ID, PARTITION, LINK_KEY)

    def label_rows(self, dataset: Dataset, row_ids: IntArray | None = None) -> IntArray:
        """Return, for each of the sorted `row_ids` (by default, all), the first of them that it is linked to."""
        key_frame = self.build_key_frame(dataset)
        if row_ids is None:
            row_ids = np.arange(len(dataset))
        elif len(row_ids) < len(dataset):
            key_frame = filter_by_keys(key_frame, ROW_ID, row_ids)
        key_table = collect(key_frame).sort(ROW_ID)
        linked_ids = key_table[ROW_ID].to_numpy()
        _, first_indices, codes = np.unique(key_table[LINK_KEY].to_numpy(), return_index=True, return_inverse=True)
        labels = row_ids.copy()
        labels[np.searchsorted(row_ids, linked_ids)] = linked_ids[first_indices][codes]
        return labels


def label_linked_rows(links: Sequence[Link], dataset: Dataset, row_ids: IntArray | None = None) -> IntArray:
    """Return the connected component under `links` of each of the sorted `row_ids` (by default, all)."""
    row_ids = np.arange(len(dataset)) if row_ids is None else row_ids
    indices = np.arange(len(row_ids))
    first_indices = [np.searchsorted(row_ids, link.label_rows(dataset, row_ids)) for link in links]
    if len(links) < 2:
        return first_indices[0] if links else indices
    return find_connected_components(np.tile(indices, len(links)), np.concatenate(first_indices), len(row_ids))


def find_connected_components(left: IntArray, right: IntArray, node_count: int) -> IntArray:
    """Return each node's component in the undirected graph whose edges join `left[i]` and `right[i]`."""
    graph = coo_array((np.ones(len(left), bool), (left, right)), shape=(node_count, node_count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)
