"""Infer the order of the rows, and find the features that were computed along it."""

from collections import Counter
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from leaktight.linkage.series import OrderedSeries, get_date_columns, iter_candidate_series
from leaktight.rules.common.derivations.derivation import FeatureDerivation
from leaktight.rules.common.derivations.indicator_matching import match_indicators
from leaktight.rules.common.derivations.linear_filters import match_linear_filters
from leaktight.rules.common.derivations.running_mean import match_running_means
from leaktight.stats.descriptive import normalize_rows
from leaktight.tables import Dataset, FloatArray, Sample

# Limits on the size of the search, which bound its running time.
_MAX_ORDERS, _MAX_FEATURES, _MAX_SOURCES, _MAX_LAG_SOURCES = 3, 200, 6, 2
_MAX_SCREENED_CELLS, _MIN_SCREENED_ROWS = 20_000, 500
_TARGET_OFFSETS = np.array([-3, -2, 1, 2, 3])  # In rows. A change between rows -1 and 0 follows those in any order.
_MIN_Z_SCORE = 4.5  # Two-sided p of 7e-6, which allows for many features, orders and offsets.
_MIN_CHANGE_COUNT = 10  # A feature that changes less often gives no evidence of an order.
_SCORE_TIE_TOLERANCE = 0.01  # Correlation. A finer grouping always smooths a feature slightly, so earlier orders win.
_MIN_SERIES_LENGTH = 10  # In rows. Shorter series cannot show which of two features was derived from the other.

# `find_lag_features` reuses the last search on the same sample. The values map each feature to whether it is a lag.
_LAG_CACHE: WeakKeyDictionary[Sample, dict[str, bool]] = WeakKeyDictionary()

type _Derivations = dict[str, FeatureDerivation]


@dataclass(frozen=True, eq=False)
class DerivationSearchResult:
    """`derivations` by feature name. `is_ordered` if some feature is serially dependent in some row order."""

    derivations: _Derivations
    is_ordered: bool


def find_derivations(dataset: Dataset) -> DerivationSearchResult:
    """Find the features that are computed from the target of nearby rows, or from later rows of another feature."""
    derivations: _Derivations = {}
    orders = _select_orders(dataset, dataset.target.name) if dataset.target else []
    if dataset.target and orders:
        for series, features in orders:
            unmatched = [feature for feature in features if feature not in derivations]
            derivations |= _match_source(series, unmatched, dataset.target.name)
        derivations |= _match_other_features(dataset, *orders[0], derivations)
    lags = {feature for feature, derivation in derivations.items() if derivation.horizon < 0}
    _LAG_CACHE[dataset.sample] = {feature: feature in lags for feature in dataset.features}
    return DerivationSearchResult(derivations, bool(orders))


def find_lag_features(dataset: Dataset) -> set[str]:
    """Return the features that are computed only from the targets of earlier rows."""
    if dataset.sample not in _LAG_CACHE or not set(dataset.features) <= _LAG_CACHE[dataset.sample].keys():
        find_derivations(dataset)
    return {feature for feature in dataset.features if _LAG_CACHE[dataset.sample][feature]}


def _select_orders(dataset: Dataset, target: str) -> list[tuple[OrderedSeries, list[str]]]:
    """Return the orders in which the most features are best predicted, each with its serially dependent features."""
    kinds = ("number", dataset.columns[target].kind)
    features = [
        name for name in dataset.features if dataset.columns[name].kind in kinds and name != dataset.time_column
    ]
    candidates = [series for series in iter_candidate_series(dataset) if series.median_length > 1] if features else []
    if not candidates:
        return []
    scores = np.array([_score_serial_dependence(series, features, target) for series in candidates])
    best_orders = (scores >= scores.max(axis=0) - _SCORE_TIE_TOLERANCE).argmax(axis=0)
    votes = Counter(best_orders[scores.any(axis=0)])
    simplest_order = np.flatnonzero(scores.any(axis=1))[:1]
    selected = dict.fromkeys([*(index for index, _ in votes.most_common(_MAX_ORDERS)), *simplest_order])
    return [(candidates[index], _select_top_features(features, scores[index])) for index in selected]


def _select_top_features(features: list[str], scores: FloatArray) -> list[str]:
    top_indices = np.argsort(-scores, kind="stable")[:_MAX_FEATURES]
    return [features[index] for index in np.sort(top_indices) if scores[index]]


def _score_serial_dependence(series: OrderedSeries, features: list[str], target: str) -> FloatArray:
    """Return each feature's correlation with its previous value or a nearby target, or 0 if it is insignificant.

    The rows of one entity are similar in any order, so significance is tested on the changes within each series.
    """
    rows = np.arange(min(len(series), max(_MAX_SCREENED_CELLS // len(features), _MIN_SCREENED_ROWS)))
    columns, positions, indices = [*features, target], series.positions[rows], series.indices[rows]
    values = np.array([series.sample.get_values(column)[indices] for column in columns])
    has_predecessor = ~np.isnan(np.diff(values)) & (positions[1:] > 0)
    values = normalize_rows(values)
    changes, pair_counts = np.diff(values) * has_predecessor, has_predecessor.sum(axis=1).clip(min=1)
    starts = np.flatnonzero(positions == 0)
    series_sums, lengths = np.add.reduceat(values, starts, axis=1), np.diff(starts, append=len(rows))
    within_sum_of_squares = np.square(values).sum(axis=1) - np.square(series_sums) @ (1 / lengths)
    semivariances = np.square(changes).sum(axis=1) / pair_counts / 2
    autocorrelations = 1 - semivariances * max(len(rows) - len(starts), 1) / within_sum_of_squares.clip(min=1e-12)
    nearby_targets = normalize_rows(series.get_offset_values(series.get_values(target), rows[1:], _TARGET_OFFSETS))
    cross_correlations = np.abs(normalize_rows(changes) @ nearby_targets.T).max(axis=1)
    z_scores = np.maximum(np.abs(autocorrelations), cross_correlations) * np.sqrt(pair_counts)
    is_eligible = np.count_nonzero(changes, axis=1) >= _MIN_CHANGE_COUNT
    is_eligible &= ~np.isin(columns, [*series.order.entity_columns, series.order.time_column or ""])
    pooled_autocorrelations = np.abs(1 - semivariances * len(rows))
    scores = ((z_scores >= _MIN_Z_SCORE) & is_eligible) * np.maximum(pooled_autocorrelations, cross_correlations)
    # The returns of a random walk look like noise, so every eligible feature gets at least half the target's score.
    return np.asarray(np.where(scores > 0, scores, is_eligible * scores[-1] / 2)[:-1])


def _match_other_features(
    dataset: Dataset, series: OrderedSeries, features: list[str], target_matches: _Derivations
) -> _Derivations:
    """Match those of `features` that use later rows of another feature, and are not in `target_matches`."""
    unmatched = [feature for feature in features if feature not in target_matches and series.sample.is_ordered(feature)]
    is_untimed_panel = series.order.entity_columns and not series.order.time_column
    if not unmatched or series.median_length < _MIN_SERIES_LENGTH or is_untimed_panel:
        return {}
    numeric_features = (
        name for name in dataset.features if dataset.columns[name].kind == "number" and name not in target_matches
    )
    date_columns = get_date_columns(dataset)
    sources = [name for name in dict.fromkeys([*unmatched, *numeric_features]) if name not in date_columns]
    # A price resembles the sum of its past directions, so it may have been matched as an approximate lag of them.
    lags = [name for name, derivation in target_matches.items() if derivation.horizon < 0 and not derivation.is_exact]
    if base_column := _find_target_base_column(dataset, series, [*lags[:_MAX_LAG_SOURCES], *sources]):
        matches = _match_source(series, [name for name in sources if name != base_column][:_MAX_FEATURES], base_column)
    else:
        # A lead of one column is a lag of the other, so only a mean shows which was derived from which.
        float_features = [name for name in unmatched if series.sample.get_series(name).dtype.is_float()]
        means = (
            derivation
            for source in sources[:_MAX_SOURCES]
            if (candidates := [name for name in float_features if name != source])
            for derivation in match_indicators(series, candidates, source, "means")
        )
        matches = {mean.feature: mean for mean in sorted(means, key=lambda mean: -mean.horizon)}
    return {feature: derivation for feature, derivation in matches.items() if derivation.horizon > 0}


def _find_target_base_column(dataset: Dataset, series: OrderedSeries, sources: list[str]) -> str | None:
    """Return the feature, such as a price, whose future change is the target. It defines the prediction time."""
    assert dataset.target
    horizons = {
        source: derivation.horizon
        for source in sources[:_MAX_SOURCES]
        for derivation in match_indicators(series, [dataset.target.name], source, "changes")
        if derivation.horizon > 0
    }
    return min(horizons, key=horizons.__getitem__, default=None)


def _match_source(series: OrderedSeries, features: list[str], source: str) -> _Derivations:
    derivations: _Derivations = {}
    for match_features in (match_indicators, match_linear_filters, match_running_means):
        if unmatched := [feature for feature in features if feature not in derivations]:
            derivations |= {match.feature: match for match in match_features(series, unmatched, source)}
    return derivations
