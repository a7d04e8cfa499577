"""Match features with the cataloged indicators, at every common window size and shift."""

from collections.abc import Iterator, Sequence

import numpy as np

from leaktight.linkage.series import OrderedSeries
from leaktight.rules.common.derivations.derivation import FeatureDerivation
from leaktight.rules.common.derivations.indicator_catalog import Indicator, IndicatorFamily, compute_indicators
from leaktight.rules.common.precision import Precision
from leaktight.stats.descriptive import compute_residuals, count_distinct, normalize_rows
from leaktight.tables import FloatArray

_SCREENING_ROWS, _MAX_CANDIDATES = 96, 6  # Rows that rank all indicators, and indicators then tested on all rows.
_MIN_SCREENING_R2 = 0.8  # A loose prefilter: a true match is near 1.
_MIN_COMPARED_ROWS = 15  # On fewer rows, one of thousands of indicators matches by chance.
_MAX_MISMATCH_FRACTION = 0.1  # Of rows. Dropped rows and concatenated files break a few windows.
_MIN_BASELINE_MISMATCH_RATIO = 4  # A feature that rarely changes matches many formulas, so baselines must do worse.
_ROUNDING_TOLERANCE = 0.6  # In rounding steps: half a step, plus the error of the fitted scale.
# Bounds on the tolerance, in median row-to-row changes. The upper one keeps the adjacent row from matching too.
_MIN_RELATIVE_TOLERANCE, _MAX_RELATIVE_TOLERANCE = 0.01, 0.25
_MAX_DESIGN_PERIOD = 12  # In rows. A flag may simply repeat, as a month or weekday indicator does.
_MAX_APPROXIMATE_RESIDUAL = 0.15  # Fraction of the best baseline's residual variance that a near match may leave.
_TRIMMING_ITERATIONS = 3  # Refits of the line without its outliers.
_MIN_RELATIVE_VARIANCE = 1e-9  # Anything smaller is floating-point error.


def match_indicators(
    series: OrderedSeries, features: Sequence[str], source: str, family: IndicatorFamily = "all"
) -> Iterator[FeatureDerivation]:
    """Yield the `features` that equal an indicator of `source`, up to scale and offset."""
    if not (indicators := compute_indicators(series, source, family)):
        return
    rows = np.arange(len(series))[:: len(series) // _SCREENING_ROWS + 1]
    if series.median_length > 2 * _SCREENING_ROWS:  # Skip the first quarter, where long windows are incomplete.
        rows = np.linspace(len(series) // 4, len(series) - 1, _SCREENING_ROWS).astype(np.int64)
    candidates = [(indicator, int(horizon)) for indicator in indicators for horizon in indicator.horizons]
    shifted = [series.get_offset_values(indicator.values, rows, indicator.horizons) for indicator in indicators]
    feature_values = np.array([series.get_values(feature)[rows] for feature in features])
    for feature, r2 in zip(features, _compute_pairwise_r2(np.vstack(shifted), feature_values).T, strict=True):
        best_indices = np.argsort(-r2.round(9), kind="stable")[:_MAX_CANDIDATES]
        if best := [candidates[index] for index in best_indices if r2[index] > _MIN_SCREENING_R2]:
            derivation = _match_exact_indicator(series, feature, source, best)
            if derivation is None and family == "all":
                derivation = _match_approximate_mean(series, feature, source, *best[0])
            if derivation:
                yield derivation


def _compute_pairwise_r2(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return the squared correlation of each row of `left` with each row of `right`, ignoring missing values."""
    left_valid, right_valid = (1.0 * ~np.isnan(matrix) for matrix in (left, right))
    left, right = normalize_rows(left), normalize_rows(right)
    counts = (left_valid @ right_valid.T).clip(min=1)
    left_sums, right_sums = left @ right_valid.T, left_valid @ right.T
    left_variances = np.square(left) @ right_valid.T - left_sums**2 / counts
    right_variances = left_valid @ np.square(right).T - right_sums**2 / counts
    covariances = left @ right.T - left_sums * right_sums / counts
    is_usable = (counts >= _MIN_COMPARED_ROWS) & (np.minimum(left_variances, right_variances) > _MIN_RELATIVE_VARIANCE)
    denominators = np.where(is_usable, left_variances * right_variances, np.inf)
    return np.asarray(covariances**2 / denominators)


def _match_exact_indicator(
    series: OrderedSeries, feature: str, source: str, candidates: list[tuple[Indicator, int]]
) -> FeatureDerivation | None:
    """Return the best of `candidates` if it matches up to rounding, and far better than any trivial baseline."""
    x, y = series.get_values(feature), series.get_values(source)
    changes = np.abs(x - series.shift_values(x, -1))
    if not len(changes := changes[changes > 0]):
        return None
    median_change, source_precision = float(np.median(changes)), Precision.from_values(y)
    rounding = Precision.from_values(x).step + (0 if source_precision.is_integer else source_precision.step)
    if count_distinct(x[~np.isnan(x)]) <= 2:
        rounding = 0  # A flag must match exactly, or any ratio near 0 or 1 would match it.
    tolerance = max(_ROUNDING_TOLERANCE * rounding, _MIN_RELATIVE_TOLERANCE * median_change)
    tolerance = min(tolerance, _MAX_RELATIVE_TOLERANCE * median_change)

    def compute_mismatch_fraction(fitted: FloatArray) -> float:
        errors = np.abs(fitted - x)
        errors = errors[~np.isnan(errors)]
        return float(np.mean(errors > tolerance)) if len(errors) >= _MIN_COMPARED_ROWS else 1

    fits = [_fit_trimmed_line(series.shift_values(indicator.values, horizon), x) for indicator, horizon in candidates]
    ranking = [(compute_mismatch_fraction(fit), horizon) for fit, (_, horizon) in zip(fits, candidates, strict=True)]
    best = ranking.index(min(ranking))
    (mismatch_fraction, horizon), indicator, reconstructed = ranking[best], candidates[best][0], fits[best]
    baselines = [y, series.shift_values(x, -1), series.shift_values(indicator.values, -1 if horizon >= 0 else 0)]
    if (changes == median_change).all():  # A flag may be periodic, or a threshold on the source.
        baselines += [series.shift_values(x, -period) for period in range(2, _MAX_DESIGN_PERIOD + 1)]
        baselines += [1.0 * (y > threshold) for threshold in np.nanquantile(y, [0, 0.25, 0.5, 0.75])]
    is_compared = ~np.isnan(reconstructed + x)
    baseline_fits = (_fit_trimmed_line(np.where(is_compared, baseline, np.nan), x) for baseline in baselines)
    margin = min(map(compute_mismatch_fraction, baseline_fits)) - _MIN_BASELINE_MISMATCH_RATIO * mismatch_fraction
    if mismatch_fraction > _MAX_MISMATCH_FRACTION or margin * is_compared.sum() < _MIN_COMPARED_ROWS:
        return None
    return FeatureDerivation(feature, source, series, indicator.description, horizon, True, reconstructed)


def _match_approximate_mean(
    series: OrderedSeries, feature: str, source: str, indicator: Indicator, horizon: int
) -> FeatureDerivation | None:
    """Match a mean with other weights, or of a column close to `source`, such as the daily high of a price."""
    x, y = series.get_values(feature), series.get_values(source)
    candidate, previous_y = series.shift_values(indicator.values, horizon), series.shift_values(y, -1)
    own_lags = [series.shift_values(x, -1), series.shift_values(x, -2)]
    past = [*own_lags, previous_y, series.shift_values(indicator.values, -1)]
    is_valid = ~np.isnan(sum([x, y, candidate, *past]))
    if horizon < 0 or not indicator.is_mean or is_valid.sum() < _SCREENING_ROWS:
        return None

    def compute_mse(*regressors: FloatArray) -> float:
        design = np.column_stack([np.ones(len(x)), *regressors])[is_valid]
        return float(np.mean(compute_residuals(design, x[is_valid]) ** 2))

    baseline_mse = min(compute_mse(*past), compute_mse(y, previous_y))
    if (
        compute_mse(candidate, *past) >= _MAX_APPROXIMATE_RESIDUAL * baseline_mse
        or compute_mse(candidate) >= min(baseline_mse, compute_mse(y, own_lags[0]))
        or compute_mse(*own_lags) <= _MIN_RELATIVE_VARIANCE * x[is_valid].var()
    ):
        return None
    reconstructed = _fit_trimmed_line(candidate, x)
    return FeatureDerivation(feature, source, series, indicator.description, horizon, False, reconstructed)


def _fit_trimmed_line(regressor: FloatArray, x: FloatArray) -> FloatArray:
    """Return the least-squares fit of `x` on `regressor`, excluding the rows with the largest residuals."""
    inliers = is_valid = ~np.isnan(regressor + x)
    fitted = np.full(len(x), np.nan)
    for _ in range(_TRIMMING_ITERATIONS):
        if not inliers.any() or regressor[inliers].min() == regressor[inliers].max():
            break
        centered = regressor - regressor[inliers].mean()
        slope = centered[inliers] @ x[inliers] / (centered[inliers] @ centered[inliers])
        fitted = x[inliers].mean() + slope * centered
        errors = np.abs(fitted - x)
        inliers = errors <= np.quantile(errors[is_valid], 1 - _MAX_MISMATCH_FRACTION)
    return fitted
