"""Taints: the labels that propagate from operands to results.

A taint is a lineage step, a `TaintFlag`, an instance of another class in this module or in `event_log`, or an origin.
An origin is a plain string: the name of a column that the value was computed from.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from leaktight.dataflow import LookAheadEvent, ResampleEvent, TransformFitEvent, TransformKind
from leaktight.tracing.provenance.row_ids import RowIds, RowSet

Taints = frozenset[object]
LabelFingerprint = tuple[bytes, bytes]  # The ids of the first rows, and the ranks of their labels.
GroupMembership = tuple[RowIds, RowIds]  # Row ids, and the group code of each.
NO_TAINTS: Taints = frozenset()


class TaintFlag(Enum):
    NULL_MASK = auto()  # It only indicates which values are missing.
    COUNTS = auto()  # It holds the frequency of each level.
    TIME_ORDERED = auto()  # It was computed from adjacent rows, which implies that they are in time order.
    LAGGED = auto()  # It was shifted, and does not depend on its own row.
    COMPARED = auto()  # It is a comparison of predictions with labels.
    THRESHOLDED = auto()  # It derives from an ordering comparison, such as `x > 0`.
    LEVEL_MASK = auto()  # It selects the rows of one level.
    RANDOM_INDICES = auto()  # It holds row indices that were sampled with replacement.


@dataclass(frozen=True)
class SourceColumn:
    """A column or an array as it first appeared. Unlike an origin, it is never renamed."""

    table_number: int
    column: Hashable = None


@dataclass(eq=False)
class ManualStatistic(TransformFitEvent):
    """A statistic computed without an estimator. `excluded_rows` had a missing value or zero weight."""

    excluded_rows: RowSet = field(default_factory=RowSet)


@dataclass(frozen=True, eq=False)
class AggregatedTable:
    """An aggregated table: its `rows` and their group `codes` in key order, and the `members` of the groups."""

    rows: RowIds
    codes: RowIds
    members: GroupMembership


@dataclass(eq=False)
class GroupStatistic(ManualStatistic):
    """A statistic per group of the rows in `population`. `membership` is None if it covers a single group.

    `key_values` holds the values of the grouping columns: a pandas index, or row hashes for Polars.
    """

    population: RowSet = field(default_factory=RowSet)
    membership: GroupMembership | None = None
    key_values: Any = None
    aggregate: AggregatedTable | None = None


class PermutationImportance(TransformFitEvent):
    """Features were ranked by a model's scores on `rows`, so keeping the best ones is model selection."""


@dataclass(eq=False)
class ConcatenatedRows:
    """The values of `rows` were flattened into one sequence, such as the tokens of many texts."""

    rows: RowSet


@dataclass(eq=False)
class TracedLookAhead(LookAheadEvent):
    """A read of up to `horizon` later rows, on all rows or only on `rows`.

    `plannable_sources` are the source columns of a shifted date or flag, which may be known in advance.
    """

    rows: RowSet | None = None
    horizon: int = 1
    plannable_sources: Taints = NO_TAINTS


@dataclass(frozen=True)
class CurrentRowRead:
    """A read of `origin` in the current row, as by a rolling window. It is `look_ahead` if `origin` is the target.

    If `origin` only selects the value (`is_selector`), it may legitimately be one of several inputs of the target.
    """

    look_ahead: LookAheadEvent
    origin: str
    is_selector: bool = False
    is_difference: bool = False

    def uses_target(self, target_columns: frozenset[str]) -> bool:
        return target_columns == {self.origin} if self.is_selector else self.origin in target_columns


@dataclass(eq=False)
class ModelTables:
    """The objects that a model received, kept for the post-run audit. They are not pickled to other processes."""

    features: Any = None
    labels: Any = None
    provenance: Any = None

    def __reduce__(self) -> tuple[type[ModelTables], tuple[()]]:
        return ModelTables, ()


@dataclass(eq=False)
class RowFilter:
    """Rows were filtered by a condition with the taints `condition`."""

    condition: Taints
    input_rows: RowSet
    output_rows: RowSet

    @property
    def dropped_rows(self) -> RowSet:
        return self.input_rows - self.output_rows


@dataclass(eq=False)
class LevelSubsample(RowFilter):
    """The rows of one level were subsampled. That is the undersampling step `resample` if the level is a class."""

    resample: ResampleEvent


@dataclass(eq=False)
class SingleGroup:
    """The rows are one group of `population`."""

    population: RowSet


def filter_by_type[T](items: Iterable[object], item_type: type[T]) -> list[T]:
    return [item for item in items if isinstance(item, item_type)]


def get_origin_columns(taints: Taints) -> frozenset[str]:
    return frozenset(filter_by_type(taints, str))


def drop_origins(taints: Taints) -> Taints:
    return taints - get_origin_columns(taints)


def get_source_columns(taints: Taints) -> Taints:
    return frozenset(filter_by_type(taints, SourceColumn))


def get_fitted_steps(taints: Taints, *kinds: TransformKind) -> frozenset[TransformFitEvent]:
    """Return the fitted steps in `taints`: all of them, or only those of `kinds`."""
    return frozenset(step for step in filter_by_type(taints, TransformFitEvent) if not kinds or step.kind in kinds)


def get_selection_steps(taints: Taints) -> Taints:
    """Return the steps that rank features. They taint any list of column names derived from them."""
    return get_fitted_steps(taints, TransformKind.SELECTION, TransformKind.MODEL)


def drop_time_taints(taints: Taints) -> Taints:
    """Return `taints` for an aggregate over a whole history, which has no row order and thus no later rows."""
    retained = frozenset(taint for taint in taints if not isinstance(taint, TracedLookAhead | CurrentRowRead))
    return retained - {TaintFlag.TIME_ORDERED}


def union_taints(taint_sets: Iterable[Taints]) -> Taints:
    return NO_TAINTS.union(*taint_sets)


def classify_statistics(taints: Iterable[object], kind: TransformKind) -> None:
    """Assign `kind` to the manual statistics in `taints` that no earlier use has classified."""
    for step in filter_by_type(taints, TransformFitEvent):
        if step.is_manual and step.kind is TransformKind.STATISTIC:
            step.kind = kind
