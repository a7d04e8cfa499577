"""Detect any weighted moving average of the target, including exponential ones, by regression.

A feature is regressed on its own lags and the target's lags. The target of the same row and of later rows is then
added one row at a time, until the residual variance stops falling.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from leaktight.linkage.series import OrderedSeries
from leaktight.rules.common.derivations.derivation import FeatureDerivation
from leaktight.rules.common.precision import Precision
from leaktight.stats.descriptive import compute_residuals
from leaktight.tables import BoolArray, FloatArray

_MAX_FEATURE_LAGS, _MAX_TARGET_LAGS, _MAX_TARGET_LEADS = 3, 30, 15  # In rows: covers MACD and a centered month.
_MIN_ROWS_PER_TERM = 4  # Keeps the regression from interpolating.
_MIN_DISTINCT_FRACTION = 1 / 3  # Of rows. An average takes many values, whereas a step function fits many formulas.
_TRIMMING_ITERATIONS = 4  # Refits without the rows that dropped rows or concatenated files break.
_MAX_SQUARED_ERROR_RATIO = 12  # To the mean squared error: about 3.5 standard deviations.
_MIN_INLIER_FRACTION = 0.9  # Of rows. A formula that fails on more is not the feature's definition.
_MIN_TARGET_CHANGE_RATE = 0.1  # Of rows. The lags of a target that rarely changes are collinear.
_VARIANCE_FLOOR, _OUTLIER_FLOOR = 1e-16, 1e-18  # Floating-point error, as fractions of the feature's variance.
# Ratios of residual variances:
_MAX_FORMULA_RESIDUAL = 1e-3  # A real cause may explain most of the target's next change, but never all but this.
_MAX_USEFUL_RESIDUAL = 0.5  # With the target over without it. Above it the target explains little of the feature.
_MAX_COPY_RATIO = 4  # The same row's target alone over the full model. Below it the feature is a copy of the target.
_MAX_PAST_ONLY_RATIO = 1.1  # The past alone over the full model. Below it later rows add nothing.
_MAX_CONVERGED_RATIO = 2  # A partial model over the full model. Below it the last row in use has been added.
_MAX_DETERMINISTIC_RATIO = 100  # The feature's own lags over the floor. Below it the feature follows from them.


def match_linear_filters(series: OrderedSeries, features: Sequence[str], source: str) -> Iterator[FeatureDerivation]:
    """Yield the `features` that are, or whose logarithms are, weighted sums of `source` over nearby rows."""
    # The lags may use a quarter of each series, and a third of the terms that the row count allows.
    max_lags = min(series.median_length // 4, len(series) // (3 * _MIN_ROWS_PER_TERM))
    lag_count, lead_count = min(_MAX_TARGET_LAGS, max(max_lags, 1)), min(_MAX_TARGET_LEADS, max_lags // 2)
    rows, feature_offsets = np.arange(len(series)), -np.arange(min(_MAX_FEATURE_LAGS, lag_count) + 1)
    targets = series.get_offset_values(series.get_values(source), rows, np.arange(-lag_count, lead_count + 1)).T
    is_usable = ~np.isnan(targets).any(axis=1)
    if is_usable.sum() < _MIN_ROWS_PER_TERM * (targets.shape[1] + _MAX_FEATURE_LAGS) or not features:
        return
    target_basis = np.linalg.qr(np.insert(targets[is_usable], 0, 1, axis=1))[0]
    for feature in features:
        x = series.get_values(feature)
        if len(np.unique(x[is_usable])) < _MIN_DISTINCT_FRACTION * is_usable.sum():
            continue
        for is_log in (False,) if (x <= 0).any() else (False, True):
            feature_lags = series.get_offset_values(np.log(x) if is_log else x, rows, feature_offsets).T
            if not _can_target_explain(feature_lags[is_usable], target_basis):
                continue
            is_valid = np.asarray(is_usable & ~np.isnan(feature_lags).any(axis=1))
            rounding_step = 0 if is_log else Precision.from_values(x).step
            if result := _fit_filter(feature_lags, targets, lag_count, is_valid, rounding_step):
                horizon, is_exact, fitted = result
                formula, fitted = f"a weighted moving sum of `{source}`", np.exp(fitted) if is_log else fitted
                yield FeatureDerivation(feature, source, series, formula, horizon, is_exact, fitted)
                break


def _can_target_explain(feature_lags: FloatArray, target_basis: FloatArray) -> bool:
    """Prefilter with the shared orthonormal `target_basis`, which does not apply if the feature has missing values."""
    is_valid = ~np.isnan(feature_lags).any(axis=1)
    if not is_valid.all():
        return bool(is_valid.sum() >= _MIN_ROWS_PER_TERM * (target_basis.shape[1] + _MAX_FEATURE_LAGS))
    centered = feature_lags - feature_lags.mean(axis=0)
    projected = feature_lags - target_basis @ (target_basis.T @ feature_lags)
    with_target, without_target = (_compute_mse(matrix[:, 1:], matrix[:, 0]) for matrix in (projected, centered))
    return with_target < _MAX_USEFUL_RESIDUAL * without_target


def _fit_filter(
    feature_lags: FloatArray, targets: FloatArray, lag_count: int, is_valid: BoolArray, rounding_step: float
) -> tuple[int, bool, FloatArray] | None:
    """Return the horizon, whether the fit is exact, and the fitted values.

    Column 0 of `feature_lags` is the feature itself, and column `lag_count` of `targets` is the same row's target.
    """
    x, design = feature_lags[:, 0], np.column_stack([np.ones(len(targets)), feature_lags[:, 1:], targets])
    inliers = is_valid
    for _ in range(_TRIMMING_ITERATIONS):
        fitted = design @ np.linalg.lstsq(design[inliers], x[inliers])[0]
        squared_errors = np.square(fitted - x)
        limit = _MAX_SQUARED_ERROR_RATIO * squared_errors[inliers].mean() + _OUTLIER_FLOOR * x[inliers].var()
        outliers = inliers & (squared_errors > limit)
        inliers = inliers & ~outliers
        if not outliers.any():
            break
    design, x, same_row_index = design[inliers], x[inliers], feature_lags.shape[1] + lag_count
    change_rate = np.mean(design[:, same_row_index] != design[:, same_row_index - 1])
    if inliers.sum() < _MIN_INLIER_FRACTION * is_valid.sum() or change_rate < _MIN_TARGET_CHANGE_RATE:
        return None
    variance_floor = _VARIANCE_FLOOR * x.var()
    # Element 0 uses the past only, element 1 adds the same row, and so on.
    term_counts = range(same_row_index, design.shape[1] + 1)
    mses = variance_floor + np.array([_compute_mse(design[:, :term_count], x) for term_count in term_counts])
    past_mse, full_mse, own_lags_mse = mses[0], mses[-1], _compute_mse(design[:, : feature_lags.shape[1]], x)
    copy_mse = _compute_mse(design[:, [0, same_row_index]], x)
    lagged_copy_mse = _compute_mse(design[:, [0, same_row_index - 1]], x)
    if (
        own_lags_mse <= max(_MAX_DETERMINISTIC_RATIO * variance_floor, rounding_step**2)
        or copy_mse <= _MAX_COPY_RATIO * full_mse
    ):
        return None
    if past_mse <= _MAX_PAST_ONLY_RATIO * full_mse and past_mse <= _MAX_USEFUL_RESIDUAL * own_lags_mse:
        is_exact = bool(past_mse <= _MAX_FORMULA_RESIDUAL * own_lags_mse)
        return (-1, is_exact, fitted) if is_exact or lagged_copy_mse < copy_mse else None
    if full_mse > _MAX_FORMULA_RESIDUAL * min(past_mse, copy_mse):
        return (-1, True, fitted) if past_mse <= _MAX_FORMULA_RESIDUAL * min(own_lags_mse, copy_mse) else None
    horizon = int(np.argmax(mses <= _MAX_CONVERGED_RATIO * full_mse)) - 1
    return horizon, bool(full_mse <= max(rounding_step**2, _MAX_FORMULA_RESIDUAL**2 * past_mse)), fitted


def _compute_mse(design: FloatArray, x: FloatArray) -> float:
    """Return the unbiased residual variance of the least-squares fit of `x` on `design`."""
    return float(np.square(compute_residuals(design, x)).sum()) / max(len(x) - design.shape[1], 1)
