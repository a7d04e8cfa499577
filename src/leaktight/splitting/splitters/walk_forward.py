"""Walk-forward cross-validation, with an expanding or a sliding training window."""

from collections.abc import Iterator
from typing import Any

from leaktight.core import LeaktightError
from leaktight.core.names import Names
from leaktight.splitting.arguments import validate_integer
from leaktight.splitting.durations import DurationLike
from leaktight.splitting.splitters.base import DEFAULT_FOLD_COUNT
from leaktight.splitting.splitters.time_splitter import FoldMasks, RowIntervals, TimeSplitter
from leaktight.tables import BoolArray, IntArray
from leaktight.tables.sample import encode_ordinal


class WalkForward(TimeSplitter):
    """Folds that each train on the past, and test on the interval of time that follows.

    Parameters
    ----------
    n_splits : int, optional
        The number of folds, 5 by default. The rows form `n_splits + 1` blocks of about equal size,
        and equal times are in one block. With `every`, only the last `n_splits` periods are tested.
    time : str, optional
        The column of `X` with each row's time. By default, a datetime index or the row order.
    every : str, timedelta or number, optional
        Test each calendar period, such as "1y", that has rows and earlier rows to train on.
    window : str, timedelta or number, optional
        The length of the training window, which ends where the gap starts. By default, the window expands.
    gap : str, timedelta or number, optional
        Purge the training rows whose labels end up to this long before the first test row.
    label_end : str, optional
        The column of `X` with the time at which each row's label is known.
    group : str or list of str, optional
        Columns of `X` whose groups must be unseen in each test fold.

    Raises
    ------
    LeaktightError
        If `n_splits` is below 1, or an array is given where a column name is expected.

    Examples
    --------
    >>> from leaktight import WalkForward
    >>> for train, test in WalkForward(2, gap=1).split(range(9)):
    ...     print(train, test)
    [0 1] [3 4 5]
    [0 1 2 3 4] [6 7 8]
    """

    def __init__(
        self,
        n_splits: int | None = None,
        *,
        time: str | None = None,
        every: DurationLike | None = None,
        window: DurationLike | None = None,
        gap: DurationLike | None = None,
        label_end: str | None = None,
        group: Names = None,
    ) -> None:
        if n_splits is None and every is None:
            n_splits = DEFAULT_FOLD_COUNT
        self.n_splits = None if n_splits is None else validate_integer("n_splits", n_splits, minimum=1)
        super().__init__(time=time, label_end=label_end, group=group)
        self.every = every
        self.window = window
        self.gap = gap

    def get_n_splits(
        self, X: Any = None, y: Any = None, groups: Any = None, time: Any = None, label_end: Any = None
    ) -> int:
        """Return the number of folds. With `every` and no `n_splits`, it depends on `X`, `time` and `label_end`."""
        return self.n_splits or sum(1 for _ in self._iter_fold_masks(self._build_intervals(X, time, label_end)))

    def _iter_fold_masks(self, intervals: RowIntervals) -> Iterator[FoldMasks]:
        if self.every is None:
            block_count = self.get_n_splits() + 1
            blocks, test_blocks = intervals.assign_blocks(block_count), list(range(1, block_count))
        else:
            blocks, test_blocks = self._assign_periods(intervals, self.every)
        for block in test_blocks:
            yield self._compute_train_mask(intervals, blocks == block), blocks == block

    def _assign_periods(self, intervals: RowIntervals, every: DurationLike) -> tuple[IntArray, list[int]]:
        """Return each row's period index, and the indices of the periods to test."""
        if (duration := intervals.time_scale.parse_duration("every", every)) is None:
            raise LeaktightError(f"every={every!r} must be longer than zero.")
        periods = encode_ordinal(duration.label_periods(intervals.starts))
        later_periods = range(1, periods.max() + 1)
        testable = [period for period in later_periods if self._compute_train_mask(intervals, periods == period).any()]
        required_count = self.n_splits or max(len(testable), 1)
        if len(testable) < required_count:
            raise LeaktightError(
                f"every={every!r} gives {len(testable)} periods with earlier rows to train on, and "
                f"{required_count} or more are needed. Shorten the period or the gap."
            )
        return periods, testable[-required_count:]

    def _compute_train_mask(self, intervals: RowIntervals, is_test: BoolArray) -> BoolArray:
        deadline = intervals.compute_label_deadline(is_test, intervals.time_scale.parse_duration("gap", self.gap))
        is_train = intervals.ends < deadline
        if window := intervals.time_scale.parse_duration("window", self.window):
            is_train &= intervals.starts >= window.subtract_from(deadline)
        return is_train.to_numpy()
