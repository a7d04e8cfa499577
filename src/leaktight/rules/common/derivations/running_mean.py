"""Detect an expanding mean with an unknown start: each row moves it part of the way towards that row's value."""

from collections.abc import Iterator, Sequence

import numpy as np

from leaktight.linkage.series import OrderedSeries
from leaktight.rules.common.derivations.derivation import FeatureDerivation

_MIN_CHANGES_PER_DIRECTION = 25  # A small counter that only increases also moves towards a large target.
_MAX_MEDIAN_WEIGHT = 0.5  # Of the newest row. A mean of two or more rows gives it no more.
_MAX_MISMATCH_FRACTION = 0.01  # Of changes, which allows for rounding. An unrelated feature has about 0.5.


def match_running_means(series: OrderedSeries, features: Sequence[str], source: str) -> Iterator[FeatureDerivation]:
    """Yield the `features` that are expanding means of `source`, even if rows were dropped afterwards."""
    y = series.get_values(source)
    for feature in features:
        x = series.get_values(feature)
        previous = series.shift_values(x, -1)
        for horizon in (0, -1):
            innovations = series.shift_values(y, horizon) - previous
            has_changed = ~np.isnan(x + innovations) & (x != previous)
            changes = (x - previous)[has_changed]
            if min(np.sum(changes > 0), np.sum(changes < 0)) < _MIN_CHANGES_PER_DIRECTION:
                continue
            weights = changes / innovations[has_changed]
            mismatch_fraction = np.mean((weights <= 0) | (weights > 1))
            if np.median(weights) <= _MAX_MEDIAN_WEIGHT and mismatch_fraction <= _MAX_MISMATCH_FRACTION:
                formula, reconstructed = f"a running mean of `{source}`", previous + np.median(weights) * innovations
                yield FeatureDerivation(feature, source, series, formula, horizon, False, reconstructed)
                break
