"""Purged k-fold cross-validation over contiguous blocks of time."""

from collections.abc import Iterator
from typing import Any

from leaktight.core.names import Names
from leaktight.splitting.arguments import validate_integer
from leaktight.splitting.durations import DurationLike
from leaktight.splitting.splitters.base import DEFAULT_FOLD_COUNT
from leaktight.splitting.splitters.time_splitter import FoldMasks, RowIntervals, TimeSplitter


class BlockKFold(TimeSplitter):
    """Folds that each test one contiguous block of time, and train on the other blocks after purging.

    A row's interval runs from its time to its label's end, inclusive. No training interval overlaps
    a test interval. Training also uses later blocks: to simulate a forecast, use `WalkForward`.

    Parameters
    ----------
    n_splits : int, default 5
        The number of blocks. Their row counts are about equal, and equal times are in one block.
    time : str, optional
        The column of `X` with each row's time. By default, a datetime index or the row order.
    label_end : str, optional
        The column of `X` with the time at which each row's label is known.
    gap : str, timedelta or number, optional
        Purge the training rows whose labels end up to this long before the test block.
    embargo : str, timedelta or number, optional
        Purge the training rows that start up to this long after the last test label ends.
    group : str or list of str, optional
        Columns of `X` whose groups must be unseen in each test fold.

    Raises
    ------
    LeaktightError
        If `n_splits` is below 2, or an array is given where a column name is expected.

    Examples
    --------
    >>> from leaktight import BlockKFold
    >>> for train, test in BlockKFold(2, gap=1, embargo=1).split(range(6)):
    ...     print(train, test)
    [4 5] [0 1 2]
    [0 1] [3 4 5]
    """

    def __init__(
        self,
        n_splits: int = DEFAULT_FOLD_COUNT,
        *,
        time: str | None = None,
        label_end: str | None = None,
        gap: DurationLike | None = None,
        embargo: DurationLike | None = None,
        group: Names = None,
    ) -> None:
        self.n_splits = validate_integer("n_splits", n_splits, minimum=2)
        super().__init__(time=time, label_end=label_end, group=group)
        self.gap = gap
        self.embargo = embargo

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None, **times: Any) -> int:
        """Return `n_splits`. The arguments are ignored."""
        return self.n_splits

    def _iter_fold_masks(self, intervals: RowIntervals) -> Iterator[FoldMasks]:
        gap = intervals.time_scale.parse_duration("gap", self.gap)
        embargo = intervals.time_scale.parse_duration("embargo", self.embargo)
        blocks = intervals.assign_blocks(self.n_splits)
        for block in range(self.n_splits):
            is_test = blocks == block
            last_label_end = intervals.ends.filter(is_test).top_k(1)
            is_earlier = intervals.ends < intervals.compute_label_deadline(is_test, gap)
            is_later = intervals.starts > (embargo.add_to(last_label_end) if embargo else last_label_end)
            yield (is_earlier | is_later).to_numpy(), is_test
