"""Detect feature scaling: statistics such as a mean of exactly 0 in the rows that the scaler was fitted on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from leaktight.core import Severity
from leaktight.rules.common.precision import Precision
from leaktight.rules.common.preprocessing.column_statistics import DIFFERENCE_OPERANDS, ColumnStatistics, Statistic
from leaktight.rules.common.preprocessing.signatures import (
    MAX_COLUMN_P_VALUE,
    MAX_EVIDENCE_ITEMS,
    FitScope,
    PreprocessingSignature,
    compute_joint_neg_log_p,
)
from leaktight.stats.descriptive import MIN_DIVISOR
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import TEST, Dataset, FloatArray, IntArray, Sample

# Prefilters on the sample. They only save a pass over all rows, so they are far looser than the exact test.
_MAX_EXTREME_OVERSHOOT = 1e-3  # Absolute. A sample's extremes lie within the table's, up to rounding.
_MAX_SAMPLE_OFFSET = 0.25  # In standard deviations.
_MIN_UNCENTERED_MEAN = 0.05  # Absolute. A column with a smaller mean is covered by standardization.
_DENSITY_QUANTILES = (0.3, 0.7)  # Their distance estimates the density at the median, whatever the tails.
_EXTREME_WINDOW = 0.05  # Fraction of the range over which the density at an extreme is estimated.
_MAX_ROUNDING_Z_SCORE = 4  # Standard deviations of the mean rounding error that are tolerated.
_MIN_ROUNDING_TOLERANCE = 1e-6  # Absolute: the error of a scaler that computed in float32.
_MIN_DISTINCT_VALUES = 50  # With fewer, the maximum of one column may be 1 by chance.
# A count column in which imputation or interpolation left some fractions has more integers than these.
_MIN_INTEGER_COUNT, _MIN_INTEGER_FRACTION = 10, 0.6
_MIN_UNSEEN_FRACTION = 0.5  # Of test values. With fewer, both partitions share one grid and so one fit.
_MIN_UNTIED_FRACTION = 0.9  # Of training rows. Above it, ties cannot give both partitions the same extremes.
_CLIPPED_EXTREME_PROBABILITY = 0.1  # Assumed chance that clipping puts a test row exactly at one extreme.

_MOMENTS = {Statistic.MEAN, Statistic.STANDARD_DEVIATION, Statistic.SAMPLE_STANDARD_DEVIATION}
_EXTREMES = {Statistic.MINIMUM, Statistic.RANGE, Statistic.MAXIMUM_ABSOLUTE_VALUE}


@dataclass(frozen=True)
class _Scaler:
    """A transform that fixes a location statistic (`center`), a scale statistic (`scale`), or both, at given values."""

    action: str
    center: tuple[Statistic, float] | None = None
    scale: tuple[Statistic, float] | None = None

    @property
    def constraints(self) -> dict[Statistic, float]:
        return dict(constraint for constraint in (self.center, self.scale) if constraint)

    @property
    def uses_extremes(self) -> bool:
        return self.constraints.keys() <= _EXTREMES


# A column is attributed to the first scaler that matches it, so the more specific scalers come first.
_SCALERS = (
    _Scaler("standardised", (Statistic.MEAN, 0), (Statistic.STANDARD_DEVIATION, 1)),
    _Scaler("standardised", (Statistic.MEAN, 0), (Statistic.SAMPLE_STANDARD_DEVIATION, 1)),
    _Scaler("turned into T-scores", (Statistic.MEAN, 50), (Statistic.STANDARD_DEVIATION, 10)),
    _Scaler("turned into T-scores", (Statistic.MEAN, 50), (Statistic.SAMPLE_STANDARD_DEVIATION, 10)),
    _Scaler("robustly scaled", (Statistic.MEDIAN, 0), (Statistic.INTERQUARTILE_RANGE, 1)),
    _Scaler("min-max scaled", (Statistic.MINIMUM, 0), (Statistic.RANGE, 1)),
    _Scaler("min-max scaled", (Statistic.MINIMUM, -1), (Statistic.RANGE, 2)),
    _Scaler("centred", center=(Statistic.MEAN, 0)),
    _Scaler("divided by the mean", scale=(Statistic.MEAN, 1)),
    _Scaler("divided by the mean", scale=(Statistic.MEAN, 100)),
    _Scaler("divided by the median", scale=(Statistic.MEDIAN, 1)),
    _Scaler("divided by the deviation", scale=(Statistic.STANDARD_DEVIATION, 1)),
    _Scaler("divided by the deviation", scale=(Statistic.SAMPLE_STANDARD_DEVIATION, 1)),
    _Scaler("divided by the maximum", scale=(Statistic.MAXIMUM_ABSOLUTE_VALUE, 1)),
)


class _ScalerMatcher:
    """Tests which columns satisfy a scaler's constraints over the rows of `scope`."""

    def __init__(self, scope: FitScope, precisions: dict[str, Precision]) -> None:
        self.scope, self._precisions = scope, precisions

    def filter_candidates(self, scaler: _Scaler, columns: list[str]) -> list[str]:
        """Return the `columns` that the sample does not rule out."""
        compute_statistic = self.scope.sample_statistics.compute_statistic
        for statistic, expected in reversed(scaler.constraints.items()):
            offsets = compute_statistic(statistic, columns) - expected
            if statistic in _EXTREMES:
                is_close = (-offsets if statistic is Statistic.MINIMUM else offsets) <= _MAX_EXTREME_OVERSHOOT
            else:
                scales = np.fmax(compute_statistic(Statistic.STANDARD_DEVIATION, columns), expected)
                is_close = np.abs(offsets) <= _MAX_SAMPLE_OFFSET * scales
            columns = list(compress(columns, is_close))
        if scaler.constraints.keys() <= _MOMENTS - {Statistic.MEAN}:
            return list(compress(columns, np.abs(compute_statistic(Statistic.MEAN, columns)) > _MIN_UNCENTERED_MEAN))
        return columns

    def find_matches(self, scaler: _Scaler, columns: list[str]) -> list[str]:
        """Return the `columns` that satisfy every constraint of `scaler`, up to rounding."""
        for statistic, expected in scaler.constraints.items():
            distances = np.abs(self.scope.exact_statistics.compute_statistic(statistic, columns) - expected)
            columns = [
                column
                for column, distance in zip(columns, distances, strict=True)
                if distance <= 2 * self._precisions[column].compute_max_error(self._get_magnitude(column))
                and distance <= self._compute_tolerance(column, statistic, scaler)
            ]
        return columns

    def compute_p_value(self, scaler: _Scaler, column: str) -> float:
        """Return the probability that an unscaled column of the same magnitude matches as closely."""
        values = self.scope.get_valid_values(column)
        row_count = len(values) * len(self.scope) / len(self.scope.sample)
        if not len(values) or values.min() == values.max():
            return 1
        p_value = 1.0
        for statistic in scaler.constraints:
            density = math.sqrt(row_count) / float(values.std())  # Of the statistic's sampling distribution.
            if statistic is Statistic.MEDIAN:
                density = math.sqrt(row_count) / max(np.ptp(np.quantile(values, _DENSITY_QUANTILES)), MIN_DIVISOR)
                if not scaler.center and np.mean(values == np.median(values)) * math.sqrt(row_count) >= 1:
                    return 1  # A frequent raw value, such as 1, is often the median by itself.
            if statistic in _EXTREMES:
                extreme = values.min() if statistic is Statistic.MINIMUM else values[np.abs(values).argmax()]
                window = _EXTREME_WINDOW * np.ptp(values)
                density = float(row_count * np.mean(np.abs(values - extreme) <= window) / window)
            p_value *= min(1, self._compute_tolerance(column, statistic, scaler) * density)
        return p_value

    def _get_magnitude(self, column: str) -> float:
        deviations = self.scope.sample_statistics.compute_statistic(Statistic.STANDARD_DEVIATION, [column])
        return float(np.fmax(1, deviations[0]))

    def _compute_tolerance(self, column: str, statistic: Statistic, scaler: _Scaler) -> float:
        precision = self._precisions[column]
        rounding_error = precision.step if statistic in DIFFERENCE_OPERANDS else precision.step / 2
        if statistic in _MOMENTS and scaler.scale:
            # After a division, distinct values have independent uniform rounding errors, which average out.
            counts = np.unique(self.scope.get_valid_values(column), return_counts=True)[1]
            error_std = precision.step * math.sqrt(np.square(counts / counts.sum()).sum() / 12)
            rounding_error = min(rounding_error, max(_MAX_ROUNDING_Z_SCORE * error_std, _MIN_ROUNDING_TOLERANCE))
        return rounding_error + precision.relative_error * self._get_magnitude(column)


def find_scaling(columns: list[str], scope: FitScope, alternatives: list[FitScope]) -> Iterator[PreprocessingSignature]:
    """Yield a signature for each scaler whose constraints some of `columns` satisfy over `scope`."""
    precisions = {column: Precision.from_values(scope.dataset.sample.get_values(column)) for column in columns}
    columns = [
        column
        for column in columns
        if not (precisions[column].is_integer or _is_mostly_integer(scope.get_valid_values(column)))
    ]
    matcher, *other_matchers = (_ScalerMatcher(rows, precisions) for rows in (scope, *alternatives))
    train_matcher, unmatched_columns = other_matchers[0], columns
    for scaler in _SCALERS:
        candidates = matcher.filter_candidates(scaler, unmatched_columns)
        matches = matcher.find_matches(scaler, candidates)
        p_values = {column: matcher.compute_p_value(scaler, column) for column in matches}
        if compute_joint_neg_log_p(p_values.values(), len(candidates)) < compute_significance_threshold(2):
            continue
        unmatched_columns = [column for column in unmatched_columns if column not in p_values]
        ambiguous_columns = {column for other in other_matchers for column in other.find_matches(scaler, matches)}
        exclusive_columns = [column for column in matches if column not in ambiguous_columns]
        severity: Severity | None = None
        if any(scaler.uses_extremes or p_values[column] < MAX_COLUMN_P_VALUE for column in exclusive_columns):
            severity = _classify_exclusive_match(scaler, matches, len(columns), scope)
        elif scope.partitions == (TEST,):
            severity = _classify_shared_match(scaler, matches, columns, scope, train_matcher)
        elif train_matcher.find_matches(scaler, unmatched_columns):
            continue  # Other columns show that the scaler was fitted on the training rows only.
        train_statistics = {
            column: {
                statistic.value: float(train_matcher.scope.exact_statistics.compute_statistic(statistic, [column])[0])
                for statistic in scaler.constraints
            }
            for column in (exclusive_columns or matches)[:MAX_EVIDENCE_ITEMS]
        }
        expected = {statistic.value: value for statistic, value in scaler.constraints.items()}
        yield PreprocessingSignature(
            tuple(matches),
            scaler.action,
            " and ".join(f"the {name.label} is exactly {value}" for name, value in scaler.constraints.items()),
            severity,
            {"step": scaler.action, "expected": expected, "training_rows": train_statistics},
            partial(_refit_scaler, scaler, matches, scope.dataset),
        )


def _is_mostly_integer(values: FloatArray) -> bool:
    large_values = values[np.abs(values) > 1]
    integer_count = np.sum(large_values == large_values.round())
    return bool(integer_count > max(_MIN_INTEGER_COUNT, _MIN_INTEGER_FRACTION * len(large_values)))


def _classify_exclusive_match(
    scaler: _Scaler, matches: list[str], column_count: int, scope: FitScope
) -> Severity | None:
    """Return the severity of a scaler that matches `scope` and no alternative."""
    is_single_maximum = len(matches) == 1 and scaler.uses_extremes and not scaler.center
    if is_single_maximum and scope.sample.get_series(matches[0]).n_unique() < _MIN_DISTINCT_VALUES:
        return None
    # A proportion naturally spans 0 to 1 and a contrast sums to 0, but most columns of a table do not.
    can_be_natural = scaler.uses_extremes or not scaler.scale or scaler.scale[0] is Statistic.MEDIAN
    is_minority = len(matches) == 1 or 2 * len(matches) < column_count
    return "suspect" if can_be_natural and is_minority else "leak"


def _classify_shared_match(
    scaler: _Scaler, matches: list[str], columns: list[str], test_scope: FitScope, train_matcher: _ScalerMatcher
) -> Severity | None:
    """Return the severity of a scaler that matches both partitions, which takes two fits unless ties explain it."""
    if scaler.constraints.keys() <= _MOMENTS:
        return "leak"
    if len(train_matcher.find_matches(scaler, columns)) > len(matches):
        return None
    neg_log_p = 0.0
    for column in matches:
        train_levels, counts = np.unique(train_matcher.scope.get_valid_values(column), return_counts=True)
        # One fit maps equal inputs to equal outputs, so test values are unseen at the Good-Turing rate.
        untied_fraction = np.mean(np.repeat(counts == 1, counts))
        is_unseen = ~np.isin(test_scope.get_valid_values(column), train_levels)
        if np.mean(is_unseen) < _MIN_UNSEEN_FRACTION:
            continue
        neg_log_p += float(compute_binomial_neg_log_p(is_unseen.sum(), len(is_unseen), (1 + untied_fraction) / 2))
        if untied_fraction > _MIN_UNTIED_FRACTION:
            neg_log_p -= math.log(_CLIPPED_EXTREME_PROBABILITY) * len(scaler.constraints)
    return "suspect" if neg_log_p >= compute_significance_threshold(1) else None


def _refit_scaler(
    scaler: _Scaler, columns: list[str], dataset: Dataset, sample: Sample, train_indices: IntArray
) -> Sample:
    """Scale again from the training rows. Scaling is affine, so this equals one fit on the unscaled training rows."""
    statistics = ColumnStatistics(dataset, sample.select_rows(train_indices))
    values = np.column_stack([sample.get_values(column) for column in columns])
    if scaler.center:
        values = values - statistics.compute_statistic(scaler.center[0], columns)
    if scaler.scale:
        scales = statistics.compute_statistic(scaler.scale[0], columns)
        values = values * scaler.scale[1] / np.where(scales > 0, scales, 1)
    if scaler.center:
        values = values + scaler.center[1]
    return sample.with_values(dict(zip(columns, values.T, strict=True)))
