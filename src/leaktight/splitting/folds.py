"""Grouped and chronological folds of in-memory rows, for the splitters, `evaluate` and the audit's scores."""

from collections.abc import Sequence

import narwhals as nw
import numpy as np
import polars as pl

from leaktight.modeling import Fold
from leaktight.splitting.assignment import STRATUM, assign_partitions, compute_stratum_edges
from leaktight.splitting.periods import find_cut_indices
from leaktight.tables import PARTITION, ROW_ID, FloatArray, IntArray, collect
from leaktight.tables.limits import MAX_CLASSES
from leaktight.tables.sample import encode_ordinal

# A numeric target is stratified by value if it has at most this many distinct values,
_MAX_DISCRETE_VALUES = 20
# or if it is an integer with this many rows per value on average. Otherwise its deciles are used.
_MIN_ROWS_PER_VALUE = 10


def compute_strata(labels: pl.Series) -> tuple[IntArray, bool]:
    """Return each row's stratum, and whether the strata are distinct values of `labels` rather than deciles."""
    value_count = labels.n_unique()
    is_repeated_integer = labels.dtype.is_integer() and value_count * _MIN_ROWS_PER_VALUE <= len(labels)
    is_continuous = labels.dtype.is_numeric() and value_count > _MAX_DISCRETE_VALUES and not is_repeated_integer
    if is_continuous or value_count > MAX_CLASSES:
        return compute_stratum_edges(labels).search_sorted(labels).to_numpy().astype(np.int64), False
    return encode_ordinal(labels.cast(pl.String).fill_null("")), True


def assign_folds(
    labels: pl.Series | None,
    row_count: int,
    links: Sequence[IntArray],
    required_count: int,
    fold_count: int,
    seed: int,
) -> tuple[IntArray, list[bool]]:
    """Return each row's test fold, stratified by `labels`, and whether each of `links` is intact.

    Each of `links` holds the index of the first row of each row's cluster. The first
    `required_count` are always intact, even if a fold is then empty.
    """
    strata, has_classes = (np.zeros(row_count, np.int64), False) if labels is None else compute_strata(labels)
    columns = {f"link{index}": first_rows for index, first_rows in enumerate(links)}
    frame = nw.from_native(pl.LazyFrame({ROW_ID: np.arange(row_count), STRATUM: strata, **columns}))
    fractions = np.full(fold_count, 1 / fold_count)
    assigned, intact = assign_partitions(frame, list(columns), required_count, fractions, seed, has_classes=has_classes)
    fold_indices = collect(assigned.select(ROW_ID, PARTITION)).sort(ROW_ID)[PARTITION].to_numpy()
    return fold_indices, [column in intact for column in columns]


def list_folds(fold_indices: IntArray) -> list[Fold]:
    """Return the training and test indices of each fold, given each row's test fold."""
    test_masks = (fold_indices == index for index in np.unique(fold_indices))
    return [(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in test_masks]


def make_linked_folds(y: FloatArray, groups: IntArray, fold_count: int, seed: int) -> list[Fold]:
    """Return the folds of `LinkedKFold`: stratified by `y`, with each of `groups` in one fold.

    `fold_count` is capped at the number of groups. A single group gives no fold.
    """
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    if (fold_count := min(fold_count, len(first_rows))) < 2:
        return []
    fold_indices, _ = assign_folds(pl.Series(y), len(y), [first_rows[group_indices]], 1, fold_count, seed)
    return list_folds(fold_indices)


def assign_time_blocks(times: pl.Series, fractions: FloatArray) -> IntArray:
    """Return each row's block of consecutive times. The blocks' row counts are proportional to `fractions`.

    Equal times are in one block, so `times` must have at least `len(fractions)` distinct values.
    """
    times = times.to_physical().rename("time")
    counts = times.value_counts().sort("time")
    cut_indices = find_cut_indices(counts["count"].to_numpy().astype(np.int64), fractions)
    cutoffs = counts["time"].to_numpy()[cut_indices]
    blocks: IntArray = np.searchsorted(cutoffs, times.to_numpy(), side="right")
    return blocks


def make_chronological_fold(times: FloatArray, train_fraction: float) -> Fold:
    """Return the earliest `train_fraction` of the rows for training, and the rest for testing.

    Rows whose time is NaN are on neither side. With one distinct time, there is no test row.
    """
    rows = np.flatnonzero(~np.isnan(times))
    valid_times = pl.Series(times[rows])
    if valid_times.n_unique() < 2:
        return rows, rows[:0]
    blocks = assign_time_blocks(valid_times, np.array([train_fraction, 1 - train_fraction]))
    return rows[blocks == 0], rows[blocks == 1]


def purge_linked_rows(rows: IntArray, other_rows: IntArray, groups: IntArray) -> IntArray:
    """Return those of `rows` whose group does not occur in `other_rows`."""
    is_linked = np.isin(groups[rows], groups[other_rows])
    return rows[~is_linked]
