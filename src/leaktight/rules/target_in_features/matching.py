"""Test whether one column is a copy, a relabelling, a monotonic function or a binning of the target."""

from typing import NamedTuple

import numpy as np

from leaktight.rules.common.contingency import (
    MAX_DISCRETE_LEVELS,
    ContingencyTable,
    are_clusters_separated,
    count_boundary_rows,
)
from leaktight.rules.common.messages import format_percent, format_target, format_value
from leaktight.rules.common.vector_elements import extract_element, select_predictive_elements
from leaktight.stats.descriptive import compute_correlation, compute_ranks, demean_by_group
from leaktight.stats.significance import compute_significance_threshold
from leaktight.tables import Dataset, FloatArray, IntArray, Sample

_MAX_RELATIVE_ERROR = 0.01  # Errors over those of a majority-class baseline. It allows for a few corrected labels.
_MAX_MISSING_RATIO = 0.5  # Missing values in one class over the smallest class's size. Beyond it, missingness leaks.
_MAX_LEVELS_PER_CLASS = 2  # For an exact match. A few more levels are a finer label, but a dozen may be subjects.
_MAX_WITHIN_CLASS_VARIANCE = 0.005  # Fraction of the column's variance, in a rescaled label with slight noise.
_MIN_BOUNDARY_ROWS_PER_ERROR = 10  # A noisy predictor misclassifies a large part of the rows near its threshold.
_MIN_VALID_ROWS = 30  # In a sparse column. Fewer values may follow the target by chance.
_MIN_DENSE_FRACTION = 0.5  # Of rows with a value. A sparser column counts only as an affine copy, and as a suspect.
_MIN_RANK_CORRELATION = 0.95  # A prefilter, which allows for the ties that rounding creates.
_MIN_COPY_CORRELATION, _MIN_COPY_RANK_CORRELATION = 1 - 1e-9, 0.9999  # The second excludes one dominant outlier.
_MAX_TREND_CORRELATION = 0.6  # With the row number. Any two increasing series have the same rank order.
_MIN_MEAN_BIN_ROWS, _MIN_BIN_ROWS = 5, 3  # Tiny levels have disjoint ranges of any variable.
_MAX_DISCRETE_TARGET_FRACTION = 1 / 3  # Distinct target values per row. Above it, the density can be measured.


class TargetMatch(NamedTuple):
    """`message` is a sentence whose subject, "It", is the column."""

    message: str
    is_exact: bool


def match_target(dataset: Dataset, column: str) -> TargetMatch | None:
    """Return how `column`, or one element of it if it holds vectors, reproduces the target."""
    assert dataset.target is not None
    sample, threshold = dataset.sample.labelled, compute_significance_threshold(len(dataset.features))
    match_scalar = _match_class_target if dataset.target.has_classes else _match_numeric_target
    if dataset.columns[column].kind != "vector":
        return match_scalar(sample, column, threshold)
    for index in select_predictive_elements(sample, column, dataset.seed):
        element_sample = extract_element(sample, column, index)
        valid_sample = element_sample.select_rows(element_sample.get_codes(column) >= 0)
        if len(valid_sample) >= _MIN_VALID_ROWS and (match := match_scalar(valid_sample, column, threshold)):
            condition = ", where it is not missing," if len(valid_sample) < len(sample) else ""
            message = f"Its element at index {index}{condition}{match.message.removeprefix('It')}"
            return TargetMatch(message, match.is_exact and len(valid_sample) >= _MIN_DENSE_FRACTION * len(sample))
    return None


def _compute_mapping_neg_log_p(sizes: IntArray, level_count: int) -> float:
    """Return -ln p that `level_count` levels predict groups of these `sizes` by chance: entropy less free choices."""
    entropy = -sizes @ np.log(sizes / sizes.sum())
    return float(entropy - min(level_count, MAX_DISCRETE_LEVELS) * np.log(len(sizes)))


def _match_class_target(sample: Sample, column: str, min_neg_log_p: float) -> TargetMatch | None:
    table = ContingencyTable(sample, column, sample.y.astype(np.int64))
    class_sizes = table.class_sizes[table.class_sizes > 0]
    max_errors = _MAX_RELATIVE_ERROR * (len(sample) - class_sizes.max())
    if _compute_mapping_neg_log_p(class_sizes, table.level_count) < min_neg_log_p:
        return None
    if np.bincount(table.labels, table.codes < 0).max() >= _MAX_MISSING_RATIO * class_sizes.min():
        return None
    if table.level_count <= max(MAX_DISCRETE_LEVELS, len(class_sizes)) and table.misclassified_count <= max_errors:
        is_exact = not table.misclassified_count and table.level_count <= _MAX_LEVELS_PER_CLASS * len(class_sizes)
        accuracy = format_percent(1 - table.misclassified_count / len(sample))
        return TargetMatch(f"It determines {format_target(sample)} on {accuracy} of rows.", is_exact)
    return _match_continuous_feature(table, max_errors) if table.is_continuous else None


def _match_continuous_feature(table: ContingencyTable, max_errors: float) -> TargetMatch | None:
    """Match a rescaled label, or a variable that was thresholded to create the label."""
    sample, values = table.sample, table.sample.get_values(table.column)
    thresholds = [table.find_best_threshold(label) for label in _find_extreme_classes(table)]
    error_counts = [threshold.error_count for threshold in thresholds]
    if max(error_counts) > max_errors:
        return None
    if np.nanvar(demean_by_group(values, table.labels)) <= _MAX_WITHIN_CLASS_VARIANCE * np.nanvar(values):
        return TargetMatch(f"It is {format_target(sample)} on another scale, almost exactly.", is_exact=False)
    if sum(error_counts) > max_errors or not all(
        count_boundary_rows(values - table.get_threshold_value(threshold)) > _MIN_BOUNDARY_ROWS_PER_ERROR * error_count
        for threshold, error_count in zip(thresholds, error_counts, strict=True)
    ):
        return None
    rows = (int(np.argmax(table.codes == threshold.last_level_below)) for threshold in thresholds)
    limits = " and ".join(format_value(sample.get_series(table.column)[row]) for row in rows)
    return TargetMatch(
        f"It determines {format_target(sample)} on {format_percent(1 - sum(error_counts) / len(sample))} of rows when "
        f"thresholded at {limits}, with no margin between the classes: the target was derived from it.",
        is_exact=not any(error_counts),
    )


def _find_extreme_classes(table: ContingencyTable) -> list[int]:
    """Return the classes with the lowest and highest mean level. Two classes share a threshold, so one suffices."""
    labels = np.flatnonzero(table.class_sizes)
    mean_levels = np.bincount(table.labels, table.codes.clip(min=0))[labels] / table.class_sizes[labels]
    ordered = labels[np.argsort(mean_levels)].tolist()
    return [ordered[-1]] if len(ordered) == 2 else [ordered[0], ordered[-1]]


def _match_numeric_target(sample: Sample, column: str, min_neg_log_p: float) -> TargetMatch | None:
    codes = sample.get_codes(column)
    is_valid = codes >= 0
    is_dense = bool(is_valid.mean() >= _MIN_DENSE_FRACTION)
    if (not is_dense and is_valid.sum() < _MIN_VALID_ROWS) or codes.max() < 1:
        return None
    codes, y = codes[is_valid], sample.y[is_valid]
    level_sizes = np.bincount(codes)
    # The threshold is doubled because several kinds of match are tried.
    if _compute_mapping_neg_log_p(level_sizes, len(level_sizes)) < 2 * min_neg_log_p:
        return None
    if len(level_sizes) <= MAX_DISCRETE_LEVELS or not sample.is_ordered(column):
        return _match_target_bins(sample, codes, y) if is_dense else None
    target_ranks = compute_ranks(y)
    rank_correlation = compute_correlation(compute_ranks(codes.astype(float)), target_ranks)
    if abs(rank_correlation) < _MIN_RANK_CORRELATION:
        return None
    correlation = compute_correlation(sample.get_values(column)[is_valid], y)
    if abs(correlation) > _MIN_COPY_CORRELATION and abs(rank_correlation) > _MIN_COPY_RANK_CORRELATION:
        condition = "" if is_dense else " where it is not missing"
        return TargetMatch(f"It is {format_target(sample)}{condition}, copied or rescaled.", is_exact=is_dense)
    # Rounding may create ties in either column, but never an inversion.
    signed_y = y * np.sign(rank_correlation)
    order = np.lexsort((signed_y, codes))
    is_monotonic = len(np.unique(y)) > MAX_DISCRETE_LEVELS and np.all(np.diff(signed_y[order]) >= 0)
    trend = compute_correlation(target_ranks, sample.row_ids[is_valid].astype(float))
    if is_dense and is_monotonic and abs(trend) < _MAX_TREND_CORRELATION:
        return TargetMatch(f"It has exactly the rank order of {format_target(sample)}.", is_exact=True)
    return None


def _match_target_bins(sample: Sample, codes: IntArray, y: FloatArray) -> TargetMatch | None:
    """Match levels whose ranges of `y` are adjacent and never overlap."""
    values, first_indices, value_indices = np.unique(y, return_index=True, return_inverse=True)
    level_count, level_by_value = codes.max() + 1, codes[first_indices]
    edges = np.flatnonzero(np.diff(level_by_value))
    if np.any(level_by_value[value_indices] != codes) or len(edges) >= level_count:
        return None
    large_bin_count = np.sum(np.bincount(codes) >= _MIN_BIN_ROWS)
    if len(y) < _MIN_MEAN_BIN_ROWS * level_count or large_bin_count < max(2, level_count / 2):
        return None
    if level_count == len(values):  # Many levels, each with its own target value, may be entities instead.
        match = TargetMatch(f"It is {format_target(sample)}, relabelled.", is_exact=True)
        return match if level_count <= MAX_DISCRETE_LEVELS else None
    # A strong binary cause can also separate two groups, but it leaves few rows near the edge between them.
    has_dense_edge = any(count_boundary_rows(y - values[edge : edge + 2].mean()) for edge in edges)
    may_be_cause = level_count == 2 and not has_dense_edge and len(values) > _MAX_DISCRETE_TARGET_FRACTION * len(y)
    if may_be_cause or are_clusters_separated(values, edges):
        return None
    return TargetMatch(f"It is {format_target(sample)}, discretised into {level_count} bins.", is_exact=True)
