"""The base class of the chronological splitters: time columns, and purging by time and by group."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_like_dataframe, is_pandas_like_series

from leaktight.core import LeaktightError
from leaktight.core.formatting import format_count
from leaktight.core.names import Names
from leaktight.modeling import Fold
from leaktight.splitting.durations import Duration
from leaktight.splitting.folds import assign_time_blocks, purge_linked_rows
from leaktight.splitting.splitters import arrays
from leaktight.splitting.splitters.base import Splitter, validate_column_name, validate_group_names
from leaktight.splitting.splitters.fold_summary import FoldSummary
from leaktight.splitting.time_scale import TimeScale
from leaktight.tables import BoolArray, IntArray
from leaktight.tables.io.frames import as_series

FoldMasks = tuple[BoolArray, BoolArray]  # The rows that a fold may train on, and its test rows.

# Fraction of the training rows. In a panel every group is on both sides, and purging all would leave no row.
_MAX_PURGED_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class RowIntervals:
    """`starts` holds each row's time, and `ends` the time at which its label is known."""

    time_scale: TimeScale
    starts: pl.Series
    ends: pl.Series

    def assign_blocks(self, block_count: int) -> IntArray:
        """Return each row's block of consecutive times. The blocks' row counts are about equal."""
        if (time_count := self.starts.n_unique()) < block_count:
            raise LeaktightError(
                f"The folds need {block_count} blocks of time, but the rows have "
                f"{format_count(time_count, 'distinct time')}. Lower n_splits."
            )
        return assign_time_blocks(self.starts, np.ones(block_count))

    def compute_label_deadline(self, is_test: BoolArray, gap: Duration | None) -> pl.Series:
        """Return the time before which a training label must be known, as a series of length 1."""
        first_test_time = self.starts.filter(is_test).bottom_k(1)
        return gap.subtract_from(first_test_time) if gap else first_test_time


class TimeSplitter(Splitter):
    """A splitter whose test folds are consecutive intervals of time."""

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True, "time": True, "label_end": True}

    def __init__(self, *, time: str | None, label_end: str | None, group: Names) -> None:
        self.time = validate_column_name("time", time)
        self.label_end = validate_column_name("label_end", label_end)
        self.group = validate_group_names(group)

    @abstractmethod
    def _iter_fold_masks(self, intervals: RowIntervals) -> Iterator[FoldMasks]:
        """Yield each fold's rows, purged by time."""

    def split(
        self, X: Any, y: Any = None, groups: Any = None, time: Any = None, label_end: Any = None
    ) -> Iterator[Fold]:
        """Yield the training and test indices of each fold, in chronological order.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The features, in any row order.
        y : array, optional
            Ignored.
        groups : array or frame, optional
            Groups that must be unseen in each test fold. Omit it for a panel whose entities are
            known in production: rows with equal times stay together anyway.
        time, label_end : array, optional
            The values, for times that are not columns of `X`.

        Yields
        ------
        train, test : ndarray of int
            Positional indices.

        Raises
        ------
        LeaktightError
            If a time is missing or invalid, or a fold would have no training or no test row.
        """
        group_labels = arrays.label_groups(X, self.group, groups)
        intervals = self._build_intervals(X, time, label_end)
        for number, masks in enumerate(self._iter_fold_masks(intervals), 1):
            yield _build_fold(number, masks, group_labels)

    def describe(
        self, X: Any, y: Any = None, groups: Any = None, time: Any = None, label_end: Any = None
    ) -> FoldSummary:
        """Return the sizes and time ranges of the folds. The parameters are those of `split`."""
        intervals = self._build_intervals(X, time, label_end)
        folds = self.split(X, y, groups, time, label_end)
        return FoldSummary.from_times(repr(self), folds, intervals.starts, intervals.time_scale)

    def _build_intervals(self, X: Any, time: Any, label_end: Any) -> RowIntervals:
        if time is None:
            time = _get_default_times(X) if self.time is None else arrays.get_named_column(X, "time", self.time)
        if label_end is None and self.label_end is not None:
            label_end = arrays.get_named_column(X, "label_end", self.label_end)
        if time is None:
            time_scale, starts = TimeScale(), pl.int_range(arrays.get_row_count(X), eager=True)
        else:
            time_scale, starts = arrays.parse_time_column(self.time or "time", time, arrays.get_row_count(X))
        if label_end is None:
            return RowIntervals(time_scale, starts, starts)
        end_scale, ends = arrays.parse_time_column(self.label_end or "label_end", label_end, len(starts))
        time_scale.validate_same_type(end_scale)
        return RowIntervals(time_scale, starts, ends.zip_with(ends > starts, starts))


def _get_default_times(X: Any) -> Any:
    """Return the only datetime level of the index, or None for the row order.

    Raise `LeaktightError` if `X` has date columns and is sorted by none of them.
    """
    dates = {}
    if is_pandas_like_dataframe(X) or is_pandas_like_series(X):
        levels = map(X.index.get_level_values, range(X.index.nlevels))
        date_levels = [level for level in levels if hasattr(level, "year")]
        if len(date_levels) == 1:
            return date_levels[0]
        dates = {level.name: level for level in date_levels}
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        names = (name for name, dtype in frame.schema.items() if dtype in (nw.Date, nw.Datetime))
        dates |= {name: frame.get_column(name).to_native() for name in names}
        dates |= arrays.sample_string_dates(frame)
    if dates and not any(as_series(values).drop_nulls().is_sorted() for values in dates.values()):
        name = next(iter(dates))
        raise LeaktightError(
            f'The rows are not sorted by "{name}", so folds by row order would train on the future. '
            f'Give time="{name}". If the row order is the time order, number the rows in a column and name that.'
        )
    return None


def _build_fold(number: int, masks: FoldMasks, group_labels: list[IntArray]) -> Fold:
    train, test = map(np.flatnonzero, masks)
    if not len(train):
        raise LeaktightError(
            f"Fold {number} has no training row left after purging. Shorten the gap or the embargo, or change n_splits."
        )
    for groups in group_labels:
        train, test = _remove_group_overlap(train, test, groups)
    if not len(test):
        raise LeaktightError(
            f"Fold {number} has too few groups to test on unseen ones. Omit the groups if the "
            "model will predict for groups that it has seen."
        )
    return train, test


def _remove_group_overlap(train: IntArray, test: IntArray, groups: IntArray) -> Fold:
    """Purge the test rows' groups from `train`, up to `_MAX_PURGED_FRACTION`. Remove the others from `test`."""
    train_counts, test_counts = (np.bincount(groups[rows], minlength=len(groups)) for rows in (train, test))
    shared = np.flatnonzero((train_counts > 0) & (test_counts > 0))
    # These splitters have no seed. Seeding by the training size selects other groups in each fold.
    shared = np.random.default_rng(len(train)).permutation(shared)
    # The limit admits at least the smallest shared group, provided that a training row remains.
    smallest_size = int(train_counts[shared].min(initial=len(train) - 1))
    max_purged = max(len(train) * _MAX_PURGED_FRACTION, smallest_size)
    is_too_large = train_counts[shared] > max_purged
    shared = shared[np.argsort(is_too_large, kind="stable")]
    purged = shared[train_counts[shared].cumsum() <= max_purged]
    is_purged = np.isin(groups[train], purged)
    train = train[~is_purged]
    return train, purge_linked_rows(test, train, groups)
