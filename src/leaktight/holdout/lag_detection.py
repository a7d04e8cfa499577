"""Detection of features that reveal the label of an earlier row, such as lags, trailing means and later prices.

The target and each feature are prewhitened with an autoregression. Their innovations, the residuals of that model,
are cross-correlated at a positive lag only if the feature depends on the earlier label.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leaktight.linkage.series import iter_candidate_series
from leaktight.stats.significance import compute_significance_threshold
from leaktight.tables import ROW_ID, Dataset, FloatArray, IntArray, Sample

MAX_LAG = 400  # Rows. It covers a lag of one year in daily data.
MAX_SAMPLE_ROWS = 5_000  # It bounds the cost, and leaves many pairs at `MAX_LAG`.
TYPICAL_KEY_COUNT = 6  # The number of candidate series keys that the Bonferroni correction assumes.
MIN_CORRELATION = 0.3  # A weaker one explains under a tenth of the variance of the label's innovation.
MIN_EXACT_CORRELATION = 0.99  # Such a correlation needs no significance test, which a short table could not pass.
MIN_PAIR_COUNT = 8  # Pairs of rows. Fewer are often highly correlated by chance.
MIN_SECOND_ORDER_LENGTH = 10  # Rows per series. A shorter one cannot spare two rows for an AR(2) model.
MARGIN_STANDARD_ERRORS = 3  # Of Fisher's z. The lagged correlation must exceed all others by this margin.
MIN_RELATIVE_RESIDUAL = 1e-9  # Of the standard deviation. Below it is rounding error, as a counter leaves.
_EPSILON = 1e-9  # Prevents division by zero.


@dataclass(frozen=True)
class LagFeatures:
    """`columns` reveal the labels of rows that are at least `min_lag` rows earlier in the same series.

    `key_columns` identify a series. `total_correlation`, summed over `columns`, ranks the candidate keys.
    """

    columns: tuple[str, ...]
    key_columns: tuple[str, ...]
    min_lag: int
    total_correlation: float

    def assign_horizons(self, sample: Sample, time_column: str) -> IntArray:
        """Return each row's horizon, from 1. The rows of one horizon do not reveal each other's labels."""
        position = pl.col(sample.columns[time_column].key).rank("ordinal") - 1
        if self.key_columns:
            position = position.over([sample.columns[name].key for name in self.key_columns])
        return sample.table.select(position.cast(pl.Int64) // self.min_lag + 1).to_series().to_numpy()


def find_lag_features(dataset: Dataset, sample: Sample, time_column: str | None) -> LagFeatures | None:
    """Search along `time_column`, or else in row order, and return the result for the best series key."""
    features = [name for name in dataset.features if name != time_column]
    order_key = dataset.get_key(time_column) if time_column else ROW_ID
    results = (_find_lags_for_key(sample, features, key, order_key) for key in _list_series_keys(dataset, time_column))
    return max(filter(None, results), key=lambda result: result.total_correlation, default=None)


def _list_series_keys(dataset: Dataset, time_column: str | None) -> list[tuple[str, ...]]:
    """Return the empty key and the columns that might identify a series, including withheld columns."""
    columns = tuple(name for name in dataset.columns if not dataset.target or name != dataset.target.name)
    candidates = iter_candidate_series(replace(dataset, features=columns, time_column=time_column))
    return list(dict.fromkeys([(), *(series.order.entity_columns for series in candidates)]))


def _find_lags_for_key(
    sample: Sample, features: Sequence[str], key_columns: tuple[str, ...], order_key: str
) -> LagFeatures | None:
    keys = [sample.columns[name].key for name in key_columns]
    order = sample.table.select(pl.arg_sort_by([*keys, order_key], maintain_order=True).head(MAX_SAMPLE_ROWS))
    sorted_sample = sample.select_rows(order.to_series().to_numpy().astype(np.int64))
    row_number = pl.int_range(pl.len())
    positions = sorted_sample.table.select(row_number.over(keys) if keys else row_number).to_series().to_numpy()
    max_lag = min(MAX_LAG, int(positions.max()), len(sorted_sample) // 2)
    if max_lag < 1:
        return None
    label_innovations = _compute_innovations(sorted_sample.y, positions)
    # Each element of a vector column, such as a window of past values, is tested as a feature.
    components = [
        (name, values)
        for name in features
        if name not in key_columns
        for values in np.atleast_2d(sorted_sample.get_values(name).T)
    ]
    test_count = max_lag * len(components) * TYPICAL_KEY_COUNT
    matches: dict[str, tuple[int, float]] = {}
    for name, values in components:
        if match := _find_shortest_lag(label_innovations, _compute_innovations(values, positions), max_lag, test_count):
            matches[name] = min(match, matches.get(name, match))
    if not matches:
        return None
    lags, correlations = zip(*matches.values(), strict=True)
    return LagFeatures(tuple(matches), key_columns, min(lags), sum(correlations))


def _compute_innovations(values: FloatArray, positions: IntArray) -> FloatArray:
    """Return the standardized residuals of an autoregression, with 0 where they are undefined.

    `positions` is each row's index within its series.
    """
    order = 2 if 2 * positions.mean() >= MIN_SECOND_ORDER_LENGTH else 1
    lagged = np.column_stack([np.roll(values, lag) for lag in range(1, order + 1)])
    is_valid = (positions >= order) & ~np.isnan(values) & ~np.isnan(lagged).any(axis=1)
    innovations = np.zeros(len(values))
    if is_valid.sum() >= MIN_PAIR_COUNT and (deviation := values[is_valid].std()) > 0:
        response = values[is_valid] - values[is_valid].mean()
        design = lagged[is_valid] - lagged[is_valid].mean(axis=0)
        residuals = response - design @ np.linalg.lstsq(design, response)[0]
        if residuals.std() > MIN_RELATIVE_RESIDUAL * deviation:
            innovations[is_valid] = residuals / residuals.std()
    return innovations


def _find_shortest_lag(
    label: FloatArray, feature: FloatArray, max_lag: int, test_count: int
) -> tuple[int, float] | None:
    """Return the shortest lag at which two innovation series are correlated, and their highest such correlation."""
    lags = np.r_[1 : max_lag + 1, -max_lag:1]  # The positive lags, then the others for comparison.

    def cross_correlate(left: FloatArray, right: FloatArray) -> FloatArray:
        """Return the sum of `left[i] * right[i + lag]` for each of `lags`."""
        fft_length = 1 << (len(left) + max_lag).bit_length()
        spectrum = np.fft.rfft(left, fft_length).conj() * np.fft.rfft(right, fft_length)
        return np.fft.irfft(spectrum, fft_length)[lags]

    has_label, has_feature = 1.0 * (label != 0), 1.0 * (feature != 0)
    pair_counts = cross_correlate(has_label, has_feature).round()
    product_sums = np.abs(cross_correlate(label, feature))
    squared_norms = cross_correlate(label**2, has_feature) * cross_correlate(has_label, feature**2)
    correlations = (product_sums / np.sqrt(squared_norms.clip(_EPSILON))).clip(0, 1) * (pair_counts >= MIN_PAIR_COUNT)
    capped_correlations = correlations.clip(0, MIN_EXACT_CORRELATION)
    # In any table two outliers coincide at some lag. The effective count is low if a few pairs dominate the sum.
    effective_pair_counts = product_sums**2 / cross_correlate(label**2, feature**2).clip(_EPSILON)
    neg_log_p = -np.log1p(-(capped_correlations**2)) * pair_counts / 2
    is_significant = (correlations >= MIN_CORRELATION) & (neg_log_p > compute_significance_threshold(test_count))
    is_significant &= effective_pair_counts >= MIN_PAIR_COUNT
    is_exact = (correlations >= MIN_EXACT_CORRELATION) & (effective_pair_counts >= MIN_PAIR_COUNT / 2)
    # An exogenous feature, such as the weekday, correlates no more with earlier labels than with the other ones.
    margins = MARGIN_STANDARD_ERRORS / np.sqrt(pair_counts.clip(1))
    lower_bounds = np.arctanh(capped_correlations) - margins
    exceeds_nonpositive_lags = lower_bounds > lower_bounds[max_lag:].max() + margins
    is_match = is_exact | (is_significant & exceeds_nonpositive_lags)
    indices = np.flatnonzero(is_match[:max_lag])
    return (int(indices[0]) + 1, float(correlations[indices].max())) if len(indices) else None
