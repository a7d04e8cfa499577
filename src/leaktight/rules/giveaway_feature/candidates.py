"""Propose the columns that may be set after the outcome. No model of the other features is fitted here."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from leaktight.rules.common.contingency import MAX_DISCRETE_LEVELS
from leaktight.rules.common.levels import ColumnLevels
from leaktight.rules.common.messages import format_percent, format_target
from leaktight.rules.giveaway_feature.dependencies import MIN_ROWS_PER_LEVEL
from leaktight.rules.giveaway_feature.regions import (
    Region,
    find_markers,
    find_pure_levels,
    find_tails,
    has_significant_step,
    is_bimodal,
    measure_sharpness,
)
from leaktight.rules.giveaway_feature.thresholds import Thresholds
from leaktight.stats.descriptive import (
    compute_correlation,
    compute_ranks,
    compute_unexplained_variance,
    demean_by_group,
    normalize_rows,
)
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import BoolArray, FloatArray, Sample

MAX_CLASS_COUNT = 32  # Only the largest classes are searched, which bounds the time.
MAX_REFERENCE_COLUMN_COUNT = 200  # Measurements that each is correlated with, which bounds the time.
MIN_WORD_COVERAGE = 0.15  # Of a class. Any text has rarer words that only one class uses.
MIN_EXCLUDED_FRACTION = 0.2  # Of the rows, by a limit of a numeric target. Less is just the end of a range.
LIMIT_QUANTILE = 0.01  # Of the marked rows' targets, so that a few misrecorded rows do not move the limit.
SHARED_CORRELATION_RANGE = (0.3, 0.99)  # Within a class, of two measurements of one object. Above it, they are one.
MAX_AUTOCORRELATION = 0.5  # Of consecutive rows. Above it, rows are not independent evidence.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A column's `estimate` of `actual`, which is the target's value or the indicator of a class.

    For a class, `estimate` is the indicator of `region`, and `error` is the balanced error. For a value, `region` is
    None, and `error` is the unexplained fraction of the variance.
    """

    name: str
    estimate: FloatArray | BoolArray
    actual: FloatArray | BoolArray
    error: float
    description: str
    region: Region | None = None
    is_pure: bool = False

    @property
    def word(self) -> str | None:
        return self.region.word if self.region else None


def find_candidates(
    sample: Sample, features: Sequence[str], identifiers: Collection[str], thresholds: Thresholds
) -> list[Candidate]:
    """Return all candidates, the most accurate first. Of `identifiers`, only missingness is tested."""
    assert sample.target is not None
    target = ColumnLevels(sample, sample.target.name)
    is_discrete = sample.target.has_classes or target.value_count <= MAX_DISCRETE_LEVELS
    classes = _list_classes(target) if is_discrete else _split_at_floor(target)
    smallest_class_size = min(map(np.count_nonzero, classes.values()), default=MIN_EXCLUDED_FRACTION * len(sample))
    test_count = 4 * (len(features) + len(identifiers)) * max(len(classes), 2)  # About four regions each.
    candidates: list[Candidate] = []
    for name in (*features, *sorted(identifiers)):
        column = ColumnLevels(sample, name)
        markers = list(find_markers(column, MIN_WORD_COVERAGE * smallest_class_size))
        tests_values = name not in identifiers and not _is_design_factor(column)
        markers = [marker for marker in markers if tests_values or marker.kind == "missing"]
        search = _RegionSearch(column, markers, tests_values, test_count + len(markers), thresholds)
        for condition, in_class in classes.items():
            candidates += search.search_class(condition, in_class)
        if not is_discrete:
            candidates += search.search_limits(target)
        if tests_values and target.is_ordered:
            candidates += _find_numeric_copy(column, sample.get_values(target.name), thresholds)
    related = _find_related_measurements(target, candidates)
    return sorted(
        (candidate for candidate in candidates if candidate.name not in related),
        key=lambda candidate: (candidate.error, candidate.name),
    )


def _list_classes(target: ColumnLevels) -> dict[str, BoolArray]:
    """Return the rows of each class by its condition, such as "is 1"."""
    labels = np.argsort(-target.sizes[:-1], kind="stable")[:MAX_CLASS_COUNT]
    classes = {f"is {target.format_level(label)}": target.codes == label for label in labels}
    if len(labels) > 2:  # Such as any claim, where the target is the number of claims.
        classes[f"is not {target.format_level(labels[0])}"] = target.codes != labels[0]
    return classes if len(labels) > 1 else {}


def _split_at_floor(target: ColumnLevels) -> dict[str, BoolArray]:
    """Return the rows at and above the minimum of a numeric target, if many rows have it, as with a claim of 0."""
    is_floor, floor = target.codes == 0, target.format_level(0)
    return {f"is {floor}": is_floor, f"is above {floor}": ~is_floor} if is_floor.mean() >= MIN_EXCLUDED_FRACTION else {}


def _is_design_factor(column: ColumnLevels) -> bool:
    """Return whether all levels are equally frequent, as in an experiment. Those of an outcome are not."""
    sizes = column.sizes[column.sizes > 0]
    return bool(sizes.min() == sizes.max() > 1)


@dataclass(frozen=True, eq=False)
class _RegionSearch:
    column: ColumnLevels
    markers: Sequence[Region]
    tests_values: bool
    test_count: int
    thresholds: Thresholds

    def search_class(self, condition: str, in_class: BoolArray) -> Iterator[Candidate]:
        column, regions = self.column, list(self.markers)
        if self.tests_values:
            regions += find_pure_levels(column, in_class, self.thresholds.max_impurity)
            # An impurity of 1 gives the cut with the lowest balanced error.
            for max_impurity in (self.thresholds.max_impurity, 1) if column.is_ordered else ():
                regions += find_tails(column, in_class, max_impurity)
        for region in regions:
            candidate = self._test_region(region, condition, in_class)
            if candidate and not self._is_gradual(candidate, region, in_class):
                yield candidate

    def search_limits(self, target: ColumnLevels) -> Iterator[Candidate]:
        """Find markers that occur only beyond some value of a numeric target, such as 0."""
        for marker in self.markers:
            quantiles = np.quantile(target.codes[marker.rows], (LIMIT_QUANTILE, 1 - LIMIT_QUANTILE), method="nearest")
            low, high = map(int, quantiles)
            for side, level, in_class in (
                ("above", low - 1, target.codes >= low),
                ("below", high + 1, target.codes <= high),
            ):
                # Any cause shifts the range of its rows, so for other markers only a floor or a cap is a limit.
                is_limit = marker.is_presence or level in (0, target.value_count - 1)
                if (
                    is_limit
                    and 1 - in_class.mean() >= MIN_EXCLUDED_FRACTION
                    and measure_sharpness(target, ~in_class, ~marker.rows) >= self.thresholds.min_sharpness
                    and (candidate := self._test_region(marker, f"is {side} {target.format_level(level)}", in_class))
                ):
                    yield candidate

    def _test_region(self, region: Region, condition: str, in_class: BoolArray) -> Candidate | None:
        """Return a candidate if `region` is significant, and is pure or is a noisy copy of the class."""
        size, hits, class_size = map(np.count_nonzero, (region.rows, region.rows & in_class, in_class))
        prior = class_size / len(in_class)
        recall, false_positive_rate = hits / class_size, (size - hits) / (len(in_class) - class_size)
        error = float(1 - recall + false_positive_rate) / 2
        is_pure = bool(size - hits <= self.thresholds.max_impurity * (1 - prior) * size)
        if not is_pure and (error > self.thresholds.max_copy_error or hits < size / 2):
            return None
        if compute_binomial_neg_log_p(hits, size, prior) < compute_significance_threshold(self.test_count):
            return None
        description = (
            f"It {region.condition} on {format_percent(recall)} of the rows where {format_target(self.column.sample)} "
            f"{condition}, and on {format_percent(false_positive_rate) if size > hits else 'none'} of the others."
        )
        return Candidate(self.column.name, region.rows, in_class, error, description, region, is_pure)

    def _is_gradual(self, candidate: Candidate, region: Region, in_class: BoolArray) -> bool:
        """Return whether `region` is only the far end of an ordered column's smooth effect."""
        column, thresholds = self.column, self.thresholds
        if not column.is_ordered or region.kind == "missing":
            return False
        is_range = region.kind in ("tail", "levels")
        if is_range and _has_long_runs(column, in_class):
            return True
        # Two errors are added, so that a few rows cannot look exact by chance.
        if candidate.error + 1 / min(in_class.sum(), np.sum(~in_class)) <= thresholds.max_exact_error:
            return False
        if region.kind == "tail" and candidate.error <= thresholds.max_copy_error and is_bimodal(column, region.rows):
            return False
        return not (
            candidate.is_pure
            and measure_sharpness(column, region.rows, in_class) >= thresholds.min_sharpness
            and (not is_range or has_significant_step(column, region.rows, in_class))
        )


def _find_numeric_copy(column: ColumnLevels, y: FloatArray, thresholds: Thresholds) -> Iterator[Candidate]:
    sample = column.sample
    # A few settings, as of a dose, are a cause.
    if column.value_count <= MAX_DISCRETE_LEVELS or column.sizes[-1] > len(sample) / 2:
        return
    if not column.is_ordered and column.value_count > len(sample) / MIN_ROWS_PER_LEVEL:
        return
    estimate = sample.get_values(column.name) if column.is_ordered else y - demean_by_group(y, column.codes)
    valid_y = np.where(np.isnan(estimate), np.nan, y)
    error = compute_unexplained_variance(valid_y, estimate)
    if error <= thresholds.max_copy_variance and not _has_shared_trend(valid_y, estimate):
        description = f"It explains {format_percent(1 - error)} of the variance of {format_target(sample)}."
        yield Candidate(column.name, estimate, y, error, description)


def _is_autocorrelated(values: FloatArray) -> bool:
    return compute_correlation(values[:-1], values[1:]) > MAX_AUTOCORRELATION


def _has_shared_trend(y: FloatArray, estimate: FloatArray) -> bool:
    """Return whether two series only drift together. A noisy copy has independent residuals, and is no smoother."""
    y, estimate = compute_ranks(y), compute_ranks(estimate)
    estimate = estimate if compute_correlation(y, estimate) >= 0 else 1 - estimate
    is_smoother = np.nansum(np.abs(np.diff(estimate))) < np.nansum(np.abs(np.diff(y))) / 2
    return _is_autocorrelated(y) and (bool(is_smoother) or _is_autocorrelated(y - estimate))


def _has_long_runs(column: ColumnLevels, in_class: BoolArray) -> bool:
    """Return whether a slow signal can coincide by chance with a few long runs of the class."""
    ranks = compute_ranks(column.sample.get_values(column.name))
    return _is_autocorrelated(in_class * 1.0) and _is_autocorrelated(demean_by_group(ranks, in_class * 1))


def _find_related_measurements(target: ColumnLevels, candidates: Sequence[Candidate]) -> set[str]:
    """Return the columns with only ranges that covary within a class. They measure the object, not its label."""
    sample = target.sample
    others = {
        candidate.name
        for candidate in candidates
        if not candidate.region or candidate.region.kind not in ("tail", "levels")
    }
    names = sorted(name for name in {candidate.name for candidate in candidates} - others if sample.is_ordered(name))
    if not names:
        return set()
    residuals = [demean_by_group(compute_ranks(sample.get_values(name)), target.codes) for name in names]
    normalized = normalize_rows(np.array(residuals))
    correlations = np.abs(normalized @ normalized[:MAX_REFERENCE_COLUMN_COUNT].T)
    low, high = SHARED_CORRELATION_RANGE
    return {names[index] for index in np.flatnonzero(((low < correlations) & (correlations < high)).any(axis=1))}
