"""Whether a date is the time of each observation, or an attribute such as a date of birth.

The target may depend on either. An attribute acts through a simple curve, around which rows are
independent, so a shuffled split is valid. A time axis leaves at least one further trace: a sampling
schedule, rows in chronological order, or dependence between rows that no simple curve explains.
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.special import fdtrc
lazy from sklearn.tree import DecisionTreeRegressor

from leaktight.linkage.autocorrelation import MIN_AUTOCORRELATION, compute_max_autocorrelation
from leaktight.linkage.entities import drop_duplicate_rows
from leaktight.linkage.link import Link
from leaktight.linkage.numeric_dates import is_regularly_sampled, is_year_column
from leaktight.linkage.time_columns import encode_outcomes, sample_contiguous_rows
from leaktight.stats.descriptive import (
    bin_by_quantile,
    compute_ranks,
    compute_residuals,
    count_distinct,
    demean_by_group,
    encode_as_codes,
)
from leaktight.tables import Dataset, FloatArray, Sample

_MIN_REGULAR_FRACTION = 0.5  # Of intervals equal to the median. Business days give 0.8, less any unlabelled rows.
_MIN_MONOTONIC_FRACTION = 0.75  # Of changes between adjacent rows in one direction. Unordered rows give 0.5.
# A table sorted by date over more years is more often a registry, sorted by birth or construction, than an event log.
_MAX_EVENT_LOG_YEARS = 30
_TREND_KNOT_COUNT, _TREND_LEVEL_COUNT = 7, 4  # Enough parameters for a U shape, a saturation or three age thresholds.
_PERIOD_COUNT = 48  # Several periods per segment of the trend.
_MAX_P_VALUE = 1e-3  # Mistakes one attribute in 1,000 for a time axis.
_MIN_PERIOD_VARIANCE_RATIO = 0.01  # Variance between periods, over the trend's. A random walk typically leaves 0.05.


def is_time_axis(dataset: Dataset, time_column: str, entities: Sequence[Link] = ()) -> bool:
    """Return whether `time_column`, a result of `find_time_columns`, is the time of each observation."""
    if dataset.columns[time_column].kind != "date" and not is_year_column(dataset.sample, time_column):
        return True  # `find_time_columns` admits a counter only if the features drift along it.
    sample = drop_duplicate_rows(sample_contiguous_rows(dataset, time_column), dataset)
    times = sample.get_values(time_column)
    if count_distinct(times) < 2:
        return False
    if is_regularly_sampled(times, _MIN_REGULAR_FRACTION) or _is_event_log(dataset.sample, time_column):
        return True
    outcomes = encode_outcomes(sample)
    residuals = [_subtract_trend(outcome, times, dataset.seed) for outcome in outcomes]
    return (
        _has_period_effects(outcomes, residuals, times)
        or compute_max_autocorrelation(dataset, time_column, sample, entities, residuals) >= MIN_AUTOCORRELATION
    )


def _is_event_log(sample: Sample, time_column: str) -> bool:
    """Return whether the rows are mostly sorted by `time_column`, in either direction, over a short span."""
    series, times = sample.get_series(time_column).drop_nulls(), sample.get_values(time_column)
    years = series.dt.year() if series.dtype.is_temporal() else series
    steps = np.diff(times[~np.isnan(times)])
    is_sorted = max(np.sum(steps > 0), np.sum(steps < 0)) >= _MIN_MONOTONIC_FRACTION * np.count_nonzero(steps)
    return bool(is_sorted and np.ptp(years.to_numpy()) <= _MAX_EVENT_LOG_YEARS)


def _subtract_trend(outcome: FloatArray, times: FloatArray, seed: int) -> FloatArray:
    """Return the residuals of a piecewise linear function of `times` that may have a few steps."""
    quantiles = compute_ranks(times)[:, None]
    ramps = np.maximum(quantiles - np.linspace(0, 1, _TREND_KNOT_COUNT, endpoint=False), 0)
    tree = DecisionTreeRegressor(max_leaf_nodes=_TREND_LEVEL_COUNT, random_state=seed)
    leaves = tree.fit(quantiles, outcome).apply(quantiles)
    basis = np.column_stack([np.ones(len(times)), ramps, leaves[:, None] == np.unique(leaves)])
    return compute_residuals(basis, outcome).round(9)  # Rounding removes floating-point noise.


def _has_period_effects(outcomes: Sequence[FloatArray], residuals: Sequence[FloatArray], times: FloatArray) -> bool:
    """Apply an F-test for `residuals` that differ between periods, as seasons and random walks do."""
    periods = encode_as_codes(bin_by_quantile(times, _PERIOD_COUNT))
    between_dof, within_dof = periods.max(), len(times) - periods.max() - 1
    residual_variance = sum(np.var(residual) for residual in residuals)
    within_variance = sum(np.var(demean_by_group(residual, periods)) for residual in residuals)
    if not (between_dof and within_dof and within_variance):
        return False
    trend_variance = sum(np.var(outcome) for outcome in outcomes) - residual_variance
    between_variance = residual_variance - within_variance
    chance_variance = within_variance * between_dof / within_dof
    p_value = fdtrc(between_dof, within_dof, between_variance / chance_variance)
    is_material = between_variance - chance_variance >= _MIN_PERIOD_VARIANCE_RATIO * trend_variance
    return bool(p_value <= _MAX_P_VALUE and is_material)
