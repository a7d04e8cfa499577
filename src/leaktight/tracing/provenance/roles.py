"""The values of `Provenance.role`. A role may also be a `RowSet`, which marks the value as a piece of those rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from leaktight.dataflow import SplitEvent
from leaktight.tracing.provenance.event_log import TracedFit
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.row_ids import RowIds
from leaktight.tracing.provenance.taints import NO_TAINTS, ModelTables, Taints


@dataclass(frozen=True)
class GroupByRole:
    keys: tuple[Hashable, ...]
    key_taints: Taints
    key_hashes: Any = None  # One per row. Only for Polars, which has no `ngroup`.


@dataclass(frozen=True)
class WindowRole:
    """A rolling or expanding window that includes `horizon` later rows. It `is_lagged` if it excludes its own row."""

    horizon: int
    is_lagged: bool


@dataclass(frozen=True)
class TransposedRole:
    """A table whose samples lie along its second axis. `transpose` is the provenance of its transpose."""

    transpose: Provenance


@dataclass(frozen=True, eq=False)
class FoldsRole:
    """The iterator of indices into `rows` that a splitter's `split` returns."""

    split: SplitEvent
    rows: RowIds


@dataclass(frozen=True, eq=False)
class FittedRole:
    """An estimator that was fitted on `rows`, if any. Only a model has `fit` and `tables`."""

    parameter_taints: Taints = NO_TAINTS
    rows: RowIds | None = None
    fit: TracedFit | None = None
    tables: ModelTables | None = None


@dataclass(frozen=True, eq=False)
class DatasetRole:
    """A library's container of features and labels, such as LightGBM's `Dataset`."""

    name: str
    label_taints: Taints
    tables: ModelTables


@dataclass(frozen=True, eq=False)
class LazyFrameRole:
    """A Polars query on `source_frame`. It `has_source_rows` until it filters, sorts or joins them."""

    source_frame: Any = None
    has_source_rows: bool = True
    modified_columns: frozenset[Hashable] = frozenset()


@dataclass(frozen=True, eq=False)
class LazyGroupByRole:
    query: LazyFrameRole
    keys: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ArchiveRole:
    """The arrays of an `.npz` file."""

    members: dict[str, Provenance]
