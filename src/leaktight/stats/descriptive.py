"""Statistics of arrays in which NaN is a missing value. `scipy.stats` has most, but takes a second to import."""

from typing import Any

import numpy as np
import numpy.typing as npt

from leaktight.tables import FloatArray, IntArray, Sample

MIN_DIVISOR = 1e-300  # Replaces a divisor of zero, whose dividend is zero too.
_INLIER_FRACTION = 0.995  # Of rows. A copy of the target may have a few placeholders and typing errors.
_MAX_STRATUM_COUNT, _MIN_STRATUM_ROWS = 20, 20  # Enough rows per stratum to estimate its mean.
_MAX_BIN_COUNT, _MIN_BIN_ROWS = 32, 15  # Enough bins to follow a curve, and rows per bin to estimate its mean.


def compute_ranks(values: FloatArray) -> FloatArray:
    """Return mid-ranks scaled to the interval (0, 1). NaN stays NaN."""
    is_valid = ~np.isnan(values)
    _, codes, counts = np.unique(values[is_valid], return_inverse=True, return_counts=True)
    ranks = np.full(len(values), np.nan)
    ranks[is_valid] = (np.cumsum(counts) - counts / 2)[codes] / max(len(codes), 1)
    return ranks


def encode_as_codes(values: npt.NDArray[Any]) -> IntArray:
    """Return the index of each value among the sorted distinct `values`."""
    return np.unique(values, return_inverse=True)[1]


def find_first_occurrences(values: npt.NDArray[Any]) -> IntArray:
    """Return the index of the first occurrence of each distinct value, in order of value."""
    return np.unique(values, return_index=True)[1]


def count_distinct(values: npt.NDArray[Any]) -> int:
    """Count distinct values by sorting. `np.unique` hashes integers, which is several times slower."""
    sorted_values = np.sort(values)
    return int(np.count_nonzero(sorted_values[1:] != sorted_values[:-1])) + bool(len(values))


def compute_collision_probability(codes: IntArray) -> float:
    """Return the probability that two rows, drawn with replacement, have the same non-negative code."""
    counts = np.bincount(codes)
    return float(counts @ counts) / max(len(codes), 1) ** 2


def scale_to_unit_magnitude(values: FloatArray) -> FloatArray:
    """Divide each column by its largest magnitude, so that sums of squares neither overflow nor underflow."""
    return np.asarray(values / np.fmax.reduce(np.abs(values), initial=MIN_DIVISOR))


def compute_standard_deviation(values: FloatArray) -> float:
    """Return the population standard deviation, ignoring NaN. `np.std` overflows on values above 1e154."""
    values = values[~np.isnan(values)]
    return float(scale_to_unit_magnitude(values).std() * np.abs(values).max()) if len(values) else 0.0


def compute_correlation(left: FloatArray, right: FloatArray) -> float:
    """Return Pearson's correlation over the rows without NaN, or 0 for a constant or under 3 such rows."""
    is_valid = ~(np.isnan(left) | np.isnan(right))
    if is_valid.sum() < 3:
        return 0.0
    return float(_normalize_vector(left[is_valid]) @ _normalize_vector(right[is_valid]))


def _normalize_vector(values: FloatArray) -> FloatArray:
    if values.min() == values.max():
        return np.zeros(len(values))
    centered = scale_to_unit_magnitude(values)
    centered -= centered.mean()
    return centered / (float(np.linalg.norm(centered)) or 1)


def compute_unexplained_variance(y: FloatArray, predictions: FloatArray) -> float:
    """Return 1 - r² between `y` and `predictions`, without the rows whose ranks differ most.

    Heavy tails inflate the correlation of values, and ties deflate that of ranks. So the result on
    values is clipped to between a tenth of the result on ranks and all of it.
    """
    y_ranks, predicted_ranks = compute_ranks(y), compute_ranks(predictions)
    is_increasing = compute_correlation(y_ranks, predicted_ranks) >= 0
    rank_errors = np.abs(y_ranks - (predicted_ranks if is_increasing else 1 - predicted_ranks))
    inlier_count = int(np.ceil(_INLIER_FRACTION * np.isfinite(rank_errors).sum()))
    inliers = np.argsort(rank_errors, kind="stable")[:inlier_count]
    by_value = 1 - compute_correlation(y[inliers], predictions[inliers]) ** 2
    by_rank = 1 - compute_correlation(y_ranks[inliers], predicted_ranks[inliers]) ** 2
    return min(by_rank, max(by_value, by_rank / 10))


def normalize_rows(matrix: FloatArray) -> FloatArray:
    """Center each row of `matrix`, replace NaN with 0, and scale the row to unit Euclidean norm."""
    is_valid = ~np.isnan(matrix)
    matrix = np.where(is_valid, matrix, 0)
    matrix -= is_valid * (matrix.sum(axis=1) / is_valid.sum(axis=1).clip(min=1))[:, None]
    return np.asarray(matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(min=MIN_DIVISOR))


def compute_residuals(design: FloatArray, values: FloatArray) -> FloatArray:
    """Return the residuals of a least-squares fit of `values` on the columns of `design`."""
    return np.asarray(values - design @ np.linalg.lstsq(design, values)[0])


def compute_residual_fractions(matrix: FloatArray) -> FloatArray:
    """Return the fraction of each column's standard deviation that a linear fit on earlier columns leaves."""
    centered = scale_to_unit_magnitude(matrix)
    centered -= centered.mean(axis=0)
    residual_norms = np.zeros(matrix.shape[1])
    residual_norms[: min(matrix.shape)] = np.abs(np.linalg.qr(centered, mode="r").diagonal())
    return np.asarray(residual_norms / np.linalg.norm(centered, axis=0).clip(MIN_DIVISOR))


def bin_by_quantile(values: FloatArray, bin_count: int) -> IntArray:
    """Return each value's quantile bin, from 1 to `bin_count`, or 0 for NaN. Equal values share a bin."""
    return np.nan_to_num(compute_ranks(values) * bin_count + 1).astype(np.int64)


def demean_by_group(values: FloatArray, groups: IntArray) -> FloatArray:
    """Subtract from each value the mean of its group. `groups` are non-negative codes."""
    is_valid = ~np.isnan(values)
    means = np.bincount(groups, np.where(is_valid, values, 0)) / np.bincount(groups, is_valid).clip(1)
    return np.asarray(values - means[groups])


def assign_target_strata(sample: Sample) -> IntArray:
    """Return each row's class, or the quantile bin of its numeric target, from 1. An unlabelled row gets 0."""
    if sample.target is None or sample.target.has_classes:
        return np.nan_to_num(sample.y + 1).astype(np.int64)
    return bin_by_quantile(sample.y, max(1, min(len(sample) // _MIN_STRATUM_ROWS, _MAX_STRATUM_COUNT)))


def compute_explained_variance(sample: Sample, groups: IntArray) -> tuple[float, float]:
    """Return the fraction of the target's variance that `groups` explain beyond chance, and its z-score.

    The fraction is Goodman and Kruskal's tau for classes, and eta squared on ranks for a numeric target.
    """
    assert sample.target is not None
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    row_count, group_count, y = len(codes), len(sizes), sample.y
    if not 1 < group_count < row_count or y.min() == y.max():
        return 0.0, 0.0
    if sample.target.has_classes:
        labels = y.astype(np.int64)
        cells, counts = np.unique(labels * group_count + codes, return_counts=True)
        baseline = np.sum(np.bincount(labels) ** 2) / row_count
        fraction = (np.sum(counts**2 / sizes[cells % group_count]) - baseline) / (row_count - baseline)
    else:
        centered = compute_ranks(y) - 0.5
        fraction = np.sum(np.bincount(codes, centered) ** 2 / sizes) / np.sum(centered**2)
    expected = (group_count - 1) / (row_count - 1)
    # The Wilson-Hilferty cube root makes the chi-squared ratio nearly normal, even for two groups.
    variance = 2 / (9 * (group_count - 1))
    z_score = (np.cbrt(fraction / expected) - 1 + variance) / np.sqrt(variance * (1 - expected))
    # The adjusted fraction is estimated from repeated levels only. A level with one row predicts no other row.
    repeated_row_fraction = sizes[sizes > 1].sum() / row_count
    return float(repeated_row_fraction * max(0, fraction - expected) / (1 - expected)), float(z_score)


def compute_univariate_score(sample: Sample, column: str) -> tuple[float, float]:
    """Return `compute_explained_variance` for the levels of `column`, or its quantile bins if it is ordered."""
    if not sample.is_ordered(column):
        return compute_explained_variance(sample, sample.get_codes(column))
    bin_count = max(2, min(len(sample) // _MIN_BIN_ROWS, _MAX_BIN_COUNT))
    return compute_explained_variance(sample, bin_by_quantile(sample.get_values(column), bin_count))


def sample_one_per_group(groups: IntArray, *, seed: int) -> IntArray:
    """Return the sorted indices of one random row per group."""
    order = np.random.default_rng(seed).permutation(len(groups))
    return np.sort(order[find_first_occurrences(groups[order])])


def subsample_rows(sample: Sample, max_row_count: int, *, seed: int) -> Sample:
    """Return at most `max_row_count` random rows of `sample`, in their original order."""
    if len(sample) <= max_row_count:
        return sample
    indices = np.random.default_rng(seed).permutation(len(sample))[:max_row_count]
    return sample.select_rows(np.sort(indices))
