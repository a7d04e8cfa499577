"""Detect outliers that were clipped at Tukey's fences. Clipping moves no quartile, so the fences can be recomputed."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from leaktight.rules.common.precision import Precision
from leaktight.rules.common.preprocessing.column_statistics import Statistic
from leaktight.rules.common.preprocessing.signatures import FitScope, PreprocessingSignature, compute_joint_neg_log_p
from leaktight.stats.significance import compute_significance_threshold
from leaktight.tables import FloatArray, IntArray, Sample

_FENCE_FACTORS = (1.5, 3)  # Tukey's inner and outer fences, in interquartile ranges beyond the quartiles.
_MIN_DISTINCT_VALUES = 20  # A column with fewer has ties at its extremes without clipping.
_MIN_CLIPPED_ROWS = 3  # Two equal extremes are common after rounding.
_PRECISION_VALUE_COUNT = 100  # Values that are inspected, with the extremes, to infer the rounding step.
_FENCE_STATISTICS = (Statistic.MINIMUM, Statistic.LOWER_QUARTILE, Statistic.UPPER_QUARTILE, Statistic.MAXIMUM)


def find_winsorization(
    columns: list[str], scope: FitScope, alternatives: list[FitScope]
) -> Iterator[PreprocessingSignature]:
    """Yield a signature for each fence factor at which some of `columns` end exactly at a fence of `scope`."""
    candidates = [column for column in columns if _has_mass_at_extreme(scope.get_valid_values(column))]
    for factor in _FENCE_FACTORS if candidates else ():
        p_values = _compute_fence_p_values(candidates, scope, factor)
        neg_log_p = compute_joint_neg_log_p(p_values.values(), len(candidates))
        if neg_log_p < compute_significance_threshold(len(_FENCE_FACTORS)):
            continue
        clipped = list(p_values)
        ambiguous = {column for other in alternatives for column in _compute_fence_p_values(clipped, other, factor)}
        neg_log_p = compute_joint_neg_log_p((p_values[name] for name in set(clipped) - ambiguous), len(candidates))
        yield PreprocessingSignature(
            tuple(clipped),
            "clipped",
            f"the values end exactly {factor:g} interquartile ranges beyond a quartile",
            # The clipping is already established, so half the threshold suffices to identify its scope.
            "leak" if neg_log_p >= compute_significance_threshold(1) / 2 else None,
            {"step": "capped", "reach": factor},
            partial(_refit_clipping, clipped, factor),
        )


def _has_mass_at_extreme(values: FloatArray) -> bool:
    extremes = values.min(initial=np.inf), values.max(initial=0)
    if max(np.sum(values == extreme) for extreme in extremes) < _MIN_CLIPPED_ROWS:
        return False
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) >= _MIN_DISTINCT_VALUES and bool(counts[0] > counts[1] or counts[-1] > counts[-2])


def _compute_fence_p_values(columns: list[str], scope: FitScope, factor: float) -> dict[str, float]:
    """Return, for each column that ends at a fence, the probability that an unrelated limit lies there."""
    summaries = (scope.exact_statistics.compute_statistic(statistic, columns) for statistic in _FENCE_STATISTICS)
    p_values = {}
    for column, minimum, lower, upper, maximum in zip(columns, *summaries, strict=True):
        values, iqr = scope.get_valid_values(column), upper - lower
        distance = min(abs(minimum - lower + factor * iqr), abs(maximum - upper - factor * iqr))
        precision = Precision.from_values(np.array([minimum, maximum, *values[:_PRECISION_VALUE_COUNT]]))
        if distance <= (tolerance := float(precision.compute_max_error(maximum))) and iqr > 0:
            # If the values lie on a grid, in any unit, the fences do too.
            counts = np.unique(values, return_counts=True)[1]
            tie_probability = counts[1:-1] @ (counts[1:-1] - 1) / counts.sum() ** 2
            p_values[column] = min(1, 2 * tolerance / iqr + 2 * tie_probability)
    return p_values


def _refit_clipping(columns: list[str], factor: float, sample: Sample, train_indices: IntArray) -> Sample:
    clipped = {}
    for column in columns:
        values = sample.get_values(column)
        lower, upper = np.nanquantile(values[train_indices], [0.25, 0.75])
        margin = factor * (upper - lower)
        clipped[column] = values.clip(lower - margin, upper + margin)
    return sample.with_values(clipped)
