"""Detect transforms that count rows: quantile transforms, and count or frequency encodings."""

import math
from collections.abc import Iterator
from functools import cache, partial
from statistics import NormalDist

import numpy as np

from leaktight.rules.common.precision import Precision
from leaktight.rules.common.preprocessing.signatures import (
    MAX_COLUMN_P_VALUE,
    FitScope,
    PreprocessingSignature,
    compute_joint_neg_log_p,
)
from leaktight.stats.significance import compute_significance_threshold
from leaktight.tables import FloatArray, IntArray, Sample

_MIN_QUANTILE_LEVELS = 20  # Fewer distinct values can match their ranks by chance.
_MAX_MEAN_OFFSET = 0.25  # From the mean of the uniform (0.5) or normal (0) output. A cheap prefilter.
_MIN_RANK_ERROR_RATIO = 4  # Mean squared error in another scope over that in this scope: twice the distance.
_RANK_P_VALUE_FACTOR = 30  # Keeps the best few of thousands of uniform noise columns jointly insignificant.
_MIN_FREQUENCY_LEVELS = 3  # With two, one frequency determines the other.
# Size of the largest level of a count encoding. Small counts, such as family sizes, are usually real attributes.
_MIN_LARGEST_LEVEL_ROWS, _MIN_LARGEST_LEVEL_FRACTION = 50, 0.05


def find_count_transforms(
    columns: list[str], scope: FitScope, alternatives: list[FitScope]
) -> Iterator[PreprocessingSignature]:
    """Yield the transforms fitted on `scope`. A sampled dataset yields none, because its counts are incomplete."""
    if scope.dataset.is_sampled:
        return
    p_values = {column: _compute_rank_p_value(column, scope, alternatives) for column in columns}
    ranked_columns = [column for column in columns if p_values[column] < MAX_COLUMN_P_VALUE]
    # One such column may be a counter. Several may be a Latin hypercube, so they are only a suspect.
    neg_log_p = compute_joint_neg_log_p(p_values.values(), len(columns))
    if len(ranked_columns) > 1 and neg_log_p >= compute_significance_threshold(2):
        evidence, refit = {"step": "turned into quantiles"}, partial(_refit_quantiles, ranked_columns)
        observation = "each value matches its rank"
        yield PreprocessingSignature(
            tuple(ranked_columns), "quantile-transformed", observation, "suspect", evidence, refit
        )
    encoded = [
        column
        for column in columns
        if _compute_frequency_neg_log_p(column, scope) >= compute_significance_threshold(len(columns))
        and not any(_compute_frequency_neg_log_p(column, other) for other in alternatives)
    ]
    if encoded:
        # A count may be a real attribute, such as the size of a school whose pupils are all in the table.
        are_counts = all(scope.get_valid_values(column).min() >= 1 for column in encoded)
        yield PreprocessingSignature(
            tuple(encoded),
            "frequency-encoded",
            f"each value is the {'number' if are_counts else 'fraction'} of rows in its level",
            "suspect" if are_counts else "leak",
            {"step": "encoded by frequency"},
            partial(_refit_frequencies, encoded),
        )


def _compute_rank_p_value(column: str, scope: FitScope, alternatives: list[FitScope]) -> float:
    """Return the probability that quantiles fitted on one of `alternatives` match the ranks in `scope` as closely."""
    values = scope.get_valid_values(column)
    if len(values) < _MIN_QUANTILE_LEVELS or abs(values.mean() - (0.5 if values.min() >= 0 else 0)) >= _MAX_MEAN_OFFSET:
        return 1
    error, level_count = _compute_rank_error(values)
    subsets = [] if scope.partitions else [other.get_valid_values(column) for other in alternatives]
    if level_count < _MIN_QUANTILE_LEVELS or any(
        not len(subset) or _compute_rank_error(subset)[0] < _MIN_RANK_ERROR_RATIO * error for subset in subsets
    ):
        return 1
    variance = min((1 / len(subset) - 1 / len(values) for subset in subsets), default=1 / len(values))
    # The lower tail of the Cramér-von Mises statistic, bounded by the degrees of freedom of the distinct values.
    neg_log_p = min(variance / (8 * max(error, 1e-30)), level_count / 2)
    return min(1, _RANK_P_VALUE_FACTOR * math.exp(-neg_log_p))


def _compute_rank_error(values: FloatArray) -> tuple[float, int]:
    """Return the mean squared difference between `values` and their mid-ranks, and the number of distinct values."""
    levels, counts = np.unique(values, return_counts=True)
    is_balanced_design = len(levels) > 0 and counts.min() == counts.max() > 1
    if not len(levels[1:-1]) or is_balanced_design:
        return 1, 0
    # Negative values imply a normal output distribution, which is mapped back to a uniform one.
    quantiles = levels if levels.min() >= 0 else np.interp(levels, *_build_normal_cdf_table())
    errors = quantiles - (np.cumsum(counts) - counts / 2) / len(values)
    # The transform maps the extremes to 0 and 1 regardless of ties, so they are excluded.
    return float(np.average(errors[1:-1] ** 2, weights=counts[1:-1])), len(levels)


@cache
def _build_normal_cdf_table() -> tuple[FloatArray, FloatArray]:
    z_scores = np.linspace(-5, 5, 501)
    return z_scores, np.array([NormalDist().cdf(z_score) for z_score in z_scores])


def _compute_frequency_neg_log_p(column: str, scope: FitScope) -> float:
    """Return -ln p that each value of `column` equals the count or frequency of its level, or 0 if one does not."""
    values = scope.get_valid_values(column)
    if not len(values) or values.min() <= 0:
        return 0
    rows_per_unit = len(values) if values.max() < 1 else 1
    min_largest_level = max(_MIN_LARGEST_LEVEL_ROWS, _MIN_LARGEST_LEVEL_FRACTION * len(values))
    if rows_per_unit == 1 and not min_largest_level <= values.max() < len(values):
        return 0
    codes, counts = np.unique(values, return_counts=True)
    level_sizes = codes * rows_per_unit
    tolerances = Precision.from_values(codes).compute_max_error(codes) * rows_per_unit
    # Levels of equal size share a code, so the row count of a code must be a multiple of that size.
    levels_per_code = (counts / level_sizes).round().clip(min=1)
    if len(codes) < _MIN_FREQUENCY_LEVELS or (np.abs(level_sizes - counts / levels_per_code) > tolerances).any():
        return 0
    # The standard deviation of a count is its square root. The last count is determined by the others.
    inverse_p_values = np.maximum(np.sqrt(level_sizes) / (2 * tolerances), 1)
    return float(np.log(inverse_p_values[:-1]).sum())


def _refit_quantiles(columns: list[str], sample: Sample, train_indices: IntArray) -> Sample:
    transformed = {}
    for column in columns:
        values = sample.get_values(column)
        train_values = values[train_indices]
        train_values = np.sort(train_values[~np.isnan(train_values)])
        quantiles = np.searchsorted(train_values, values) / len(train_values)
        transformed[column] = np.where(np.isnan(values), np.nan, quantiles)
    return sample.with_values(transformed)


def _refit_frequencies(columns: list[str], sample: Sample, train_indices: IntArray) -> Sample:
    """Re-encode from the training rows. Levels that share a code are inseparable, and get their mean frequency."""
    encoded = {}
    for column in columns:
        codes = sample.get_codes(column) + 1
        counts = np.bincount(codes)
        train_fractions = np.bincount(codes[train_indices], minlength=len(counts)) / counts.clip(min=1)
        encoded[column] = sample.get_values(column) * train_fractions[codes] * len(sample) / len(train_indices)
    return sample.with_values(encoded)
