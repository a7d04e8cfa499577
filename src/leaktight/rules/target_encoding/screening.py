"""Cheap tests on the sample that select the features to compare with the target's statistics over all rows."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from leaktight.rules.common.precision import Precision
from leaktight.rules.target_encoding.level_statistics import TargetTransform
from leaktight.stats.descriptive import compute_correlation, demean_by_group, encode_as_codes
from leaktight.tables import Dataset, IntArray

# These thresholds only save time. They are loose, because a later test decides whether there is a finding.
_MAX_CLASSES, _MAX_SOURCE_COLUMNS, _MAX_CORRELATED_TRANSFORMS, _MAX_TRANSFORMS = 100, 30, 3, 4
_MIN_Z_SCORE, _MIN_SAMPLED_Z_SCORE = 1, 2  # Of the correlation with the target. A pass over a large table costs more.
_MAX_MEAN_Z_SCORE, _MAX_SAMPLED_MEAN_Z_SCORE = 0.5, 2  # Between the two means. A sample adds its own error.
_MIN_MEAN_CORRELATION = 0.6  # Between the feature and the per-level mean or sum of the target.
_MIN_SAME_SCALE_CORRELATION = 0.3  # The same, within the target's range: a median or extreme follows it loosely.
_MIN_STD_CORRELATION = 0.8  # Between the feature and the per-level standard deviation of the target.
_MIN_STD_RATIO, _MAX_STD_RATIO = 0.1, 1.2  # A plausible per-level standard deviation, over the overall one.
_MAX_DISTINCT_FRACTION, _MAX_SAMPLED_DISTINCT_FRACTION = 0.8, 0.95  # Of rows. Levels repeat less in a sample.
_MAX_GRID_OCCUPANCY = 0.05  # Of the values that the precision allows. Rounded measurements fill their grid.
_MIN_SOURCE_LEVELS = 8  # Fewer levels leave the approximate test too few degrees of freedom.
_MAX_WITHIN_LEVEL_VARIANCE = 0.25  # Fraction of the feature's variance, which allows for added noise.
_MAX_WITHIN_LEVEL_CORRELATION = 0.3  # With the target. Above it the feature carries row-level signal.


class EncodingScreener:
    """Screens the numeric features of `dataset`, which must have a labelled row."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._sample = dataset, dataset.sample.labelled
        transforms = _iter_target_transforms(dataset)
        self._targets = {transform: transform.compute_values(dataset, self._sample) for transform in transforms}
        centered = [y - y.mean() for y in self._targets.values()]
        self._unit_targets = np.array([y / (np.linalg.norm(y) or 1) for y in centered])
        self._ranges = {transform: (y.min(), y.max()) for transform, y in self._targets.items()}

    def select_transforms(self, column: str) -> list[TargetTransform]:
        """Return the transforms of the target that `column` may encode, most likely first."""
        codes = self._sample.get_values(column)
        is_valid = ~np.isnan(codes)
        if not is_valid.any() or not (centered := codes[is_valid] - codes[is_valid].mean()).any():
            return []
        targets = self._unit_targets if is_valid.all() else self._unit_targets[:, is_valid]
        z_scores = targets @ centered / np.linalg.norm(centered) * math.sqrt(len(self._sample))
        # Keep the best transform and those that correlate positively: of two classes, that is only one.
        best = np.argsort(-z_scores, kind="stable")[:_MAX_CORRELATED_TRANSFORMS]
        best = best[(z_scores[best] > 0) | (best == best[0])]
        transforms = list(self._targets)
        selected = [transforms[i] for i in best if self._is_correlated_with_mean(column, transforms[i], z_scores[i])]
        selected += [transform for transform in transforms if self.has_target_mean(column, transform)]
        selected += [transform for transform in transforms[:1] if self._is_correlated_with_std(column, transform)]
        return list(dict.fromkeys(selected))[:_MAX_TRANSFORMS]

    def has_repeated_values(self, column: str) -> bool:
        """Return whether the values of `column` may repeat often enough to identify levels."""
        series = self._sample.get_series(column).drop_nulls()
        return self._dataset.is_sampled or series.n_unique() <= _MAX_DISTINCT_FRACTION * len(series)

    def has_target_mean(self, column: str, transform: TargetTransform) -> bool:
        """Return whether `column` has the target's mean, about its range, and less variance, as level means do."""
        codes, y = self._sample.get_values(column), self._targets[transform]
        minimum, maximum = self._ranges[transform]
        margin = (maximum - minimum) / 2
        if ((codes < minimum - margin) | (codes > maximum + margin)).any():
            return False
        is_valid = ~np.isnan(codes)
        codes, y, weights = codes[is_valid], y[is_valid], self._sample.weights[is_valid]
        max_z_score = _MAX_SAMPLED_MEAN_Z_SCORE if self._dataset.is_sampled else _MAX_MEAN_Z_SCORE
        tolerance = max_z_score * y.std() / math.sqrt(len(y))
        return bool(codes.std() < y.std() and abs(np.average(codes - y, weights=weights)) <= tolerance)

    def iter_source_columns(self, column: str, transform: TargetTransform) -> Iterator[str]:
        """Yield the categories that nearly determine `column` and leave residuals unrelated to the target."""
        is_valid = ~np.isnan(self._sample.get_values(column))
        codes, y = self._sample.get_values(column)[is_valid], self._targets[transform][is_valid]
        for source_column, all_levels in self._categories.items():
            levels = all_levels[is_valid]
            residuals = demean_by_group(codes, levels)
            degrees_of_freedom = len(codes) - np.count_nonzero(np.bincount(levels))
            max_sum_of_squares = _MAX_WITHIN_LEVEL_VARIANCE * degrees_of_freedom * codes.var()
            if source_column != column and residuals @ residuals < max_sum_of_squares:
                correlation = compute_correlation(residuals, demean_by_group(y, levels))
                if correlation * np.sign(compute_correlation(codes, y)) < _MAX_WITHIN_LEVEL_CORRELATION:
                    yield source_column

    def _is_correlated_with_mean(self, column: str, transform: TargetTransform, z_score: float) -> bool:
        """Return whether `column` follows the target's mean or sum over the rows that share its value."""
        if abs(z_score) < (_MIN_SAMPLED_Z_SCORE if self._dataset.is_sampled else _MIN_Z_SCORE):
            return False
        if self._dataset.is_sampled:
            # Each transform costs a pass over all rows, so a logarithm is selected only by `has_target_mean`.
            return transform.log_offset is None and self._has_sparse_values(column)
        if not self.has_repeated_values(column):
            return any(self.iter_source_columns(column, transform))
        codes, y = self._sample.get_values(column), self._targets[transform]
        is_valid = ~np.isnan(codes)
        codes = codes[is_valid]
        levels = encode_as_codes(codes)
        sizes, sums = np.bincount(levels)[levels], np.bincount(levels, y[is_valid])[levels].astype(np.float64)
        is_same_scale = y.min() <= codes.min() and codes.max() <= y.max()
        correlation = max(abs(compute_correlation(codes, statistic)) for statistic in (sums / sizes, sums))
        return correlation >= (_MIN_SAME_SCALE_CORRELATION if is_same_scale else _MIN_MEAN_CORRELATION)

    def _is_correlated_with_std(self, column: str, transform: TargetTransform) -> bool:
        codes, y = self._sample.get_values(column), self._targets[transform]
        is_same_scale = np.nanmin(codes) >= 0 and _MIN_STD_RATIO < np.nanmean(codes) / y.std() < _MAX_STD_RATIO
        if self._dataset.is_sampled or not is_same_scale or not self.has_repeated_values(column):
            return False
        levels = self._sample.get_codes(column) + 1
        variances = np.bincount(levels, demean_by_group(y, levels) ** 2) / np.bincount(levels).clip(1)
        return compute_correlation(codes, np.sqrt(variances)[levels]) >= _MIN_STD_CORRELATION

    def _has_sparse_values(self, column: str) -> bool:
        codes = self._sample.get_values(column)
        grid_size = (np.nanmax(codes) - np.nanmin(codes)) / Precision.from_values(codes).step
        max_distinct = min(_MAX_SAMPLED_DISTINCT_FRACTION * len(codes), _MAX_GRID_OCCUPANCY * grid_size)
        return bool(self._sample.get_series(column).n_unique() < max_distinct)

    @cached_property
    def _categories(self) -> dict[str, IntArray]:
        """The level indices of the categorical or integer columns that average at least two rows per level."""
        dataset, sample = self._dataset, self._sample
        columns = (
            column
            for column in [*dataset.group_columns, *dataset.features]
            if dataset.columns[column].kind == "category" or sample.get_series(column).dtype.is_integer()
            if _MIN_SOURCE_LEVELS <= sample.get_series(column).n_unique() <= len(sample) / 2
        )
        return {column: sample.get_codes(column) + 1 for column in islice(columns, _MAX_SOURCE_COLUMNS)}


def _iter_target_transforms(dataset: Dataset) -> Iterator[TargetTransform]:
    target, y = dataset.target, dataset.sample.labelled.y
    assert target
    if dataset.columns[target.name].kind == "number" and target.classes != (0, 1):
        yield TargetTransform(f"`{target.name}`")
    if target.has_classes:
        class_sizes = np.bincount(y.astype(int))
        for label in (target.classes[index] for index in np.argsort(-class_sizes)[:_MAX_CLASSES]):
            yield TargetTransform(f'`{target.name}` being "{label}"', label)
    elif y.min() >= 0:
        yield TargetTransform(f"log(1 + `{target.name}`)", log_offset=1)
        if y.min() > 0:
            yield TargetTransform(f"log(`{target.name}`)", log_offset=0)
