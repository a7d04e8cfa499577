"""Test whether a feature's values are a function of the target's per-level statistics."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leaktight.rules.common.precision import Precision
from leaktight.rules.target_encoding.level_statistics import LevelStatistics, TargetStatistics
from leaktight.rules.target_encoding.library_encoders import iter_library_encodings, list_candidate_sizes
from leaktight.stats.significance import compute_significance_threshold
from leaktight.tables import FloatArray

MIN_MATCHED_FRACTION = 0.8  # Of levels. Encoders often merge rare levels, or give them the global mean.
_MIN_MATCHED_LEVELS = 2  # One level matches any fitted smoothing weight.
_MAX_LEVELS_PER_CODE = 400  # Bounds the number of equal levels that one code may represent.
_TOLERANCE_FACTOR = 1 + 1e-6  # Accepts a value that lies exactly halfway between two rounding steps.
_WEIGHT_CANDIDATE_COUNT = 20  # Most precise implied smoothing weights that are tried.
_MIN_SMOOTHING_WEIGHT = 1e-3  # In rows. A smaller weight is rounding error.
# Upper bounds on the residual variance of an approximate match, relative to:
_MAX_RESIDUAL_TO_TRAIN_RATIO = 0.5  # that of the fit without the test rows, which an honest encoding fits best;
_MAX_RESIDUAL_TO_TOTAL_RATIO = 0.2  # the variance of the level means, so that the feature explains most of it;
_MAX_RESIDUAL_TO_NOISE_RATIO = 0.5  # the test rows' sampling noise, which an honest feature cannot predict.
_CURVE_TEST_COUNT = 100  # Multiple-testing allowance for the features and transforms that are tried.
_MIN_LEVELS_PER_TERM = 3  # Keeps the curve from interpolating the level means.
_MIN_RANKED_LEVELS = 3  # Two levels are always monotonic.
_MIN_SIZE_VARIATION = 0.2  # Coefficient of variation of the level sizes. Equal sizes indicate a designed study.
_MIN_BALANCED_FRACTION = 0.9  # Of levels that have the median size, in a balanced panel.
_GRID_TOLERANCE, _MIN_GRID_FRACTION = 0.1, 0.5  # A grid has most of its spacings within 10% of their median.


@dataclass(frozen=True, eq=False)
class EncodingMatch:
    """The statistic that `description` names gives `reconstructed`, against the `observed` value of each level."""

    description: str
    observed: FloatArray
    reconstructed: FloatArray
    mismatch_count: int = 0
    is_exact: bool = True

    @property
    def match_count(self) -> int:
        return len(self.observed) - self.mismatch_count


class _Candidate(NamedTuple):
    """An encoding to test. `chance_spread` is how far an unrelated feature would typically be from `values`."""

    description: str
    values: FloatArray
    chance_spread: FloatArray
    is_conclusive: bool = True


def match_exact_encoding(codes: FloatArray, statistics: TargetStatistics, precision: Precision) -> EncodingMatch | None:
    """Return an encoding that reproduces `codes` to their last digit, which sampling noise would prevent."""
    codes = codes[statistics.row_counts > 0]
    tolerances = precision.compute_max_error(codes)
    candidates = list(_iter_candidates(codes, statistics, tolerances))
    for description, values, chance_spread, is_conclusive in candidates:
        is_match = np.abs(values - codes) <= tolerances * _TOLERANCE_FACTOR
        # A level with a constant target has no spread and adds nothing, because it matches any copy of the target.
        inverse_p_values = np.maximum(chance_spread[is_match] / (2 * tolerances[is_match]), 1)
        # The threshold is doubled because these p-values are order-of-magnitude estimates.
        is_significant = np.log(inverse_p_values).sum() >= 2 * compute_significance_threshold(len(candidates))
        if is_significant and is_match.sum() >= max(MIN_MATCHED_FRACTION * len(codes), _MIN_MATCHED_LEVELS):
            return EncodingMatch(description, codes, values, int((~is_match).sum()), is_conclusive)
    return None


def _iter_candidates(codes: FloatArray, statistics: TargetStatistics, tolerances: FloatArray) -> Iterator[_Candidate]:
    """Yield the encodings of the non-empty levels of `statistics`, whose values are `codes`."""
    levels = np.flatnonzero(statistics.row_counts > 0)
    row_counts, means = statistics.row_counts[levels], statistics.means[levels]
    sums, standard_errors = row_counts * means, np.sqrt(statistics.variances[levels] / row_counts)
    levels_per_code = np.nan_to_num(sums / codes).round().clip(1, _MAX_LEVELS_PER_CODE)
    sum_spread = np.minimum(standard_errors * row_counts, np.abs(codes))
    yield _Candidate("mean", means, standard_errors)
    yield _Candidate("median", statistics.medians[levels], standard_errors)
    yield _Candidate("sum", sums / levels_per_code, sum_spread / levels_per_code)
    yield _Candidate("mean, as a percentage,", 100 * means, 100 * standard_errors)
    # A limit that was fixed in advance also equals a level's extreme, so these are not conclusive.
    for description, extremes in (("maximum", statistics.maxima), ("minimum", statistics.minima)):
        yield _Candidate(description, extremes[levels], standard_errors * (row_counts > 2), is_conclusive=False)
    # Laplace smoothing shrinks a proportion towards 0.5.
    for prior in (statistics.global_mean, 0.5) if statistics.is_binary else (statistics.global_mean,):
        weight, levels_per_code = _estimate_smoothing_weight(codes, row_counts, means, prior, tolerances)
        denominators = row_counts + levels_per_code * weight
        smoothed = (sums + levels_per_code * weight * prior) / denominators
        # `levels_per_code` is fitted, so chance only has to land within the effect of one more level.
        spread = np.minimum(standard_errors, np.abs(smoothed - prior) * weight / denominators)
        yield _Candidate(f"mean, smoothed with a weight of {weight:.3g},", smoothed, spread)
    code_indices, sizes = list_candidate_sizes(row_counts)
    sizes_per_code = np.bincount(code_indices)
    first_indices = np.cumsum(sizes_per_code) - sizes_per_code
    for description, values in iter_library_encodings(statistics, levels[code_indices], sizes):
        distances = np.abs(values - codes[code_indices])
        closest_indices = np.lexsort((distances, code_indices))[first_indices]
        yield _Candidate(
            description, values[closest_indices], np.minimum(standard_errors, codes.std()) / sizes_per_code
        )


def _estimate_smoothing_weight(
    codes: FloatArray, row_counts: FloatArray, means: FloatArray, prior: float, tolerances: FloatArray
) -> tuple[float, FloatArray]:
    """Return the weight in code = (sum + weight * prior) / (rows + weight), and the number of levels per code.

    Levels with equal size and sum share a code, and then look like one level with a multiple of the weight.
    The estimate is therefore the value whose multiples fit the most codes.
    """
    offsets = np.where(codes == prior, np.inf, codes - prior)
    implied_weights = row_counts * (means - codes) / offsets
    errors = (row_counts + np.abs(implied_weights)) * tolerances / np.abs(offsets)
    most_precise = np.argsort(errors)[:_WEIGHT_CANDIDATE_COUNT]
    candidates = implied_weights[most_precise]
    candidates = candidates[candidates > _MIN_SMOOTHING_WEIGHT, None]
    if not len(candidates):
        return 0, np.ones(len(codes))
    multiples = (implied_weights / candidates).round().clip(1, _MAX_LEVELS_PER_CODE)
    is_consistent = np.abs(implied_weights - multiples * candidates) <= errors + multiples * errors[most_precise].max()
    best = is_consistent.sum(axis=1).argmax()
    inliers, levels_per_code = is_consistent[best], multiples[best]
    inverse_variances = np.square(levels_per_code / np.maximum(errors, 1e-100))
    estimates = implied_weights / levels_per_code
    return float(np.average(estimates[inliers], weights=inverse_variances[inliers])), levels_per_code


def match_approximate_encoding(levels: LevelStatistics) -> EncodingMatch | None:
    """Return a match if a smooth function of the codes predicts the test rows' contribution to the level means.

    A feature that was computed without the test targets cannot predict their sampling noise. Residuals far
    below that noise therefore show that it included them.
    """
    all_rows, without_test = levels.all_rows, levels.without_test
    noise_variances = all_rows.variances * (all_rows.row_counts - without_test.row_counts) / all_rows.row_counts**2
    is_usable = (all_rows.row_counts > 1) & (without_test.row_counts > 0)
    if not noise_variances[is_usable].any() or _is_evenly_spaced(levels.codes):
        return None
    codes, weights, means = levels.codes[is_usable], all_rows.row_counts[is_usable], all_rows.means[is_usable]
    train_counts, train_means = without_test.row_counts[is_usable], without_test.means[is_usable]
    # In a balanced panel the means per date follow any trend closely, so only the identity function is tested.
    fitted, train_fitted, term_count = codes, codes, 0
    if np.mean(all_rows.row_counts == np.median(all_rows.row_counts)) <= _MIN_BALANCED_FRACTION:
        fitted, term_count = _fit_curve(codes, weights, means, all_rows.global_mean)
        train_fitted, _ = _fit_curve(codes, train_counts, train_means, without_test.global_mean)
    residual, train_residual, total = (
        np.average(errors**2, weights=weights)
        for errors in (means - fitted, train_means - train_fitted, means - all_rows.global_mean)
    )
    max_residual = min(_MAX_RESIDUAL_TO_TRAIN_RATIO * train_residual, _MAX_RESIDUAL_TO_TOTAL_RATIO * total)
    noise = noise_variances[is_usable] * weights
    degrees_of_freedom = noise.sum() ** 2 / np.square(noise).sum() - term_count  # Welch-Satterthwaite.
    if degrees_of_freedom < 1 or residual >= max_residual:
        return None
    overfit_correction = (degrees_of_freedom + term_count) / degrees_of_freedom
    ratio = max(residual * weights.sum() / noise.sum() * overfit_correction, 1e-12)
    neg_log_p = degrees_of_freedom / 2 * (ratio - 1 - math.log(ratio))  # Chernoff bound on the chi-squared lower tail.
    if ratio >= _MAX_RESIDUAL_TO_NOISE_RATIO or neg_log_p < compute_significance_threshold(_CURVE_TEST_COUNT):
        return None
    return EncodingMatch("mean, transformed," if term_count else "mean", means, fitted, is_exact=False)


def _fit_curve(codes: FloatArray, row_counts: FloatArray, means: FloatArray, prior: float) -> tuple[FloatArray, int]:
    """Regress `means` on a polynomial in `codes` whose slope depends on level size; return the fit and term count."""
    x = (codes - np.average(codes, weights=row_counts)) / (codes.std() or 1)
    rarity = row_counts.min() / row_counts
    terms = [np.ones(len(x)), x, x * rarity, rarity, x**2, x**3, x * rarity**2, x * np.sqrt(rarity)]
    design = np.column_stack(terms[: max(2, len(x) // _MIN_LEVELS_PER_TERM)])
    weights = np.sqrt(row_counts)
    weighted_design: FloatArray = design * weights[:, None]
    weighted_offsets: FloatArray = (means - prior) * weights
    coefficients = np.linalg.lstsq(weighted_design, weighted_offsets)[0]
    return prior + design @ coefficients, design.shape[1]


def _is_evenly_spaced(codes: FloatArray) -> bool:
    """Return whether `codes` form a grid, as times and doses do. Their means are smooth without any leakage."""
    spacings = np.diff(codes)
    median = np.median(spacings)
    return bool(np.mean(np.abs(spacings - median) <= _GRID_TOLERANCE * median) > _MIN_GRID_FRACTION)


def match_rank_encoding(levels: LevelStatistics) -> EncodingMatch | None:
    """Return a match if the codes sort the means over all rows perfectly, but not the means without the test rows."""
    is_usable = levels.without_test.row_counts > 0
    codes = levels.codes[is_usable]
    sizes, means = levels.all_rows.row_counts[is_usable], levels.all_rows.means[is_usable]
    if len(codes) < _MIN_RANKED_LEVELS or sizes.std() < _MIN_SIZE_VARIATION * sizes.mean() or not np.diff(codes).all():
        return None
    direction, tolerance = np.sign(means[-1] - means[0]), 1e-9 * np.abs(means).max()
    inversions, train_inversions = (
        (direction * np.diff(values) < -tolerance).sum() for values in (means, levels.without_test.means[is_usable])
    )
    # If the codes were independent of the test rows, those would remove each inversion with probability <= 1/2.
    if inversions or train_inversions * math.log(2) < compute_significance_threshold(1):
        return None
    return EncodingMatch("rank of the mean", codes, means, is_exact=False)
