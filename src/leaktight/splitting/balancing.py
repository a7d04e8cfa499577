"""Assignment of buckets of rows to partitions, so that each partition gets its fraction of every stratum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leaktight.tables import FloatArray, IntArray

# Cost of a class that is absent from a partition, per table row, divided by the squared class count.
# One of 2 classes is then worth moving a third of the rows, and one of 100 classes under 1%.
_ABSENT_CLASS_PENALTY = 8.0
_EMPTY_PARTITION_PENALTY = 1_000.0  # Per table row. It exceeds the cost of any size imbalance.
_MAX_SWAP_CANDIDATES = 48  # Buckets per swap. All pairs are evaluated, so the time is quadratic.
_MAX_SWAP_STEPS = 60  # Bounds the time of the local search.
_SIZE_TOLERANCE = 0.001  # Fraction of an expected row count within which the search stops.
_MIN_COST_DECREASE = 1e-6  # A smaller change is rounding error, and could make the search cycle.
_SIZE_JITTER = (0.5, 1.5)  # Range of a random factor on bucket sizes, so that the seed changes their order.


@dataclass(frozen=True, eq=False)
class StratumCounts:
    """A sparse bucket-by-stratum matrix of row counts. Indices start at 0, and `buckets` is sorted."""

    buckets: IntArray
    strata: IntArray
    row_counts: IntArray

    @cached_property
    def stratum_sizes(self) -> FloatArray:
        return np.bincount(self.strata, self.row_counts).astype(np.float64)

    @cached_property
    def bucket_sizes(self) -> FloatArray:
        return np.bincount(self.buckets, self.row_counts).astype(np.float64)

    @cached_property
    def _bucket_offsets(self) -> list[int]:
        bucket_indices = np.arange(len(self.bucket_sizes) + 1)
        return list(np.searchsorted(self.buckets, bucket_indices))

    def get_bucket(self, bucket: int) -> tuple[IntArray, IntArray]:
        """Return the strata that occur in `bucket`, and the row count of each."""
        entries = slice(self._bucket_offsets[bucket], self._bucket_offsets[bucket + 1])
        return self.strata[entries], self.row_counts[entries]


def balance_buckets(counts: StratumCounts, fractions: FloatArray, seed: int, *, has_classes: bool) -> IntArray:
    """Return each bucket's partition. With `has_classes`, every partition gets every stratum if possible.

    The cost of a partition is the chi-square distance from its expected row counts, per stratum
    and in total. Buckets are assigned greedily from large to small, then swapped while the cost falls.
    """
    rng = np.random.default_rng(seed)
    assignment = _BucketAssignment(counts, fractions, has_classes)
    jitter = rng.uniform(*_SIZE_JITTER, len(counts.bucket_sizes))
    buckets = np.argsort(-counts.bucket_sizes * jitter)
    for bucket in buckets:
        assignment.add_bucket(bucket)
    for _ in range(_MAX_SWAP_STEPS):
        if assignment.is_balanced:
            break
        if len(buckets) > _MAX_SWAP_CANDIDATES:
            assignment.swap_best_pair(rng.choice(buckets, _MAX_SWAP_CANDIDATES, replace=False))
        elif not assignment.swap_best_pair(buckets):
            break
    is_absent = assignment.actual[:, :-1] == 0
    for stratum in np.flatnonzero(is_absent.any(axis=0)):
        assignment.propagate_stratum(int(stratum))
    return assignment.partitions


class _BucketAssignment:
    """The state of the search. `actual` and `expected` are partition-by-stratum row counts, with the total last."""

    def __init__(self, counts: StratumCounts, fractions: FloatArray, has_classes: bool) -> None:
        row_count, stratum_count = counts.bucket_sizes.sum(), len(counts.stratum_sizes)
        self.counts = counts
        self.expected = np.outer(fractions, np.append(counts.stratum_sizes, row_count))
        self.actual = np.zeros_like(self.expected)
        self.partitions = np.zeros(len(counts.bucket_sizes), np.int64)
        class_penalties = np.full(stratum_count, has_classes * _ABSENT_CLASS_PENALTY / stratum_count**2)
        penalties = np.append(class_penalties, _EMPTY_PARTITION_PENALTY)
        # The factor `1 + fractions` gives a rare class to the largest partition first.
        self.absence_penalties = np.outer(1 + fractions, penalties * row_count)

    @property
    def is_balanced(self) -> bool:
        tolerance = np.maximum(1, _SIZE_TOLERANCE * self.expected)
        deviation = np.abs(self.actual - self.expected)
        return bool(self.actual.all() and (deviation < tolerance).all())

    def add_bucket(self, bucket: int) -> None:
        """Assign `bucket` to the partition whose cost increases least."""
        strata, row_counts = self.counts.get_bucket(bucket)
        columns, row_counts = np.append(strata, -1), np.append(row_counts, row_counts.sum())
        cost_increases = row_counts * (2 * self.actual[:, columns] + row_counts) / self.expected[:, columns]
        self.partitions[bucket] = partition = cost_increases.sum(axis=1).argmin()
        self.actual[partition, columns] += row_counts

    def propagate_stratum(self, stratum: int) -> None:
        """Move the smallest buckets that contain `stratum` to the partitions that lack it."""
        buckets = self.counts.buckets[self.counts.strata == stratum]
        order = np.argsort(self.counts.bucket_sizes[buckets], kind="stable")
        smallest = buckets[order[:_MAX_SWAP_CANDIDATES]]
        while len(smallest) > 1 and not self.actual[:, stratum].all() and self.swap_best_pair(smallest):
            continue

    def swap_best_pair(self, buckets: IntArray) -> bool:
        """Swap the pair of `buckets` that lowers the cost most. Return whether any pair lowers it."""
        columns, row_counts = self._build_dense_counts(buckets)
        # One empty bucket per partition is appended: a swap with it is a move.
        partition_count = len(self.actual)
        partitions = np.append(self.partitions[buckets], np.arange(partition_count))
        row_counts = np.vstack([row_counts, np.zeros((partition_count, len(columns)))])
        selection = np.ix_(partitions, columns)
        actual, expected, penalties = (
            matrix[selection][:, None] for matrix in (self.actual, self.expected, self.absence_penalties)
        )
        # swapped[i, j] holds the counts of bucket i's partition after bucket j replaces bucket i.
        swapped = actual - row_counts[:, None] + row_counts[None, :]
        changes = _compute_cost(swapped, expected, penalties) - _compute_cost(actual, expected, penalties)
        changes = np.where(partitions[:, None] == partitions[None, :], 0, changes + changes.T)
        left, right = np.unravel_index(changes.argmin(), changes.shape)
        if changes[left, right] > -_MIN_COST_DECREASE:
            return False
        self.actual[partitions[left], columns] = swapped[left, right]
        self.actual[partitions[right], columns] = swapped[right, left]
        partitions[[left, right]] = partitions[[right, left]]
        self.partitions[buckets] = partitions[: len(buckets)]
        return True

    def _build_dense_counts(self, buckets: IntArray) -> tuple[IntArray, FloatArray]:
        """Return the columns in which `buckets` have rows, and the bucket-by-column row counts."""
        entries = [self.counts.get_bucket(bucket) for bucket in buckets]
        present_strata = np.unique(np.concatenate([strata for strata, _ in entries]))
        matrix = np.zeros((len(buckets), len(present_strata) + 1))
        for matrix_row, (strata, row_counts) in zip(matrix, entries, strict=True):
            matrix_row[np.searchsorted(present_strata, strata)] = row_counts
        matrix[:, -1] = self.counts.bucket_sizes[buckets]
        return np.append(present_strata, -1), matrix


def _compute_cost(actual: FloatArray, expected: FloatArray, absence_penalties: FloatArray) -> FloatArray:
    costs: FloatArray = (actual - expected) ** 2 / expected + absence_penalties * (actual == 0)
    return np.asarray(costs.sum(axis=-1))
