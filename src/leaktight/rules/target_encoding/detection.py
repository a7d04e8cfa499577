"""Decide which rows a target encoding was fitted on."""

from dataclasses import dataclass

import numpy as np

from leaktight.rules.common.messages import MAX_PLOTTED_POINTS
from leaktight.rules.common.precision import Precision
from leaktight.rules.target_encoding.leave_one_out import match_leave_one_out_encoding
from leaktight.rules.target_encoding.level_statistics import LevelStatistics, TargetTransform, compute_level_statistics
from leaktight.rules.target_encoding.matching import (
    MIN_MATCHED_FRACTION,
    EncodingMatch,
    match_approximate_encoding,
    match_exact_encoding,
    match_rank_encoding,
)
from leaktight.rules.target_encoding.screening import EncodingScreener
from leaktight.tables import TEST, Dataset

_MIN_TEST_ONLY_LEVELS = 5  # With a varying target. Fewer may match by chance.
# A column that equals the test rows' own targets in more distinct values than both of these is a copy of the target.
_MAX_COPIED_VALUES, _MAX_COPIED_FRACTION = 2, 1 / 3
_MIN_TEST_ROWS = 100  # For a stable ratio of the training error to the test error.
_MAX_ERROR_RATIO = 0.6  # That ratio for levels of 4 rows. Nearer to 1, it no longer determines the level size.


@dataclass(frozen=True)
class TargetEncoding:
    """A column that encodes `transform` of the target, per level of `source_column` if that is known.

    `train_level_size` is None if the encoding includes the test rows. Otherwise it was fitted on the training rows
    without cross-fitting, and this is their mean number per level. `has_level_codes` if equal values mark a level.
    """

    transform: TargetTransform
    match: EncodingMatch
    source_column: str | None = None
    has_level_codes: bool = False
    train_level_size: float | None = None

    @property
    def formula(self) -> str:
        return f"the {self.match.description} of {self.transform.description}"

    def build_evidence(self) -> dict[str, object]:
        match = self.match
        points = np.column_stack([match.reconstructed, match.observed])
        fit = points[:: len(points) // MAX_PLOTTED_POINTS + 1].tolist()
        return {"formula": self.formula, "exact": match.is_exact, "values_matched": match.match_count, "fit": fit}


def find_target_encoding(dataset: Dataset, column: str, screener: EncodingScreener) -> TargetEncoding | None:
    """Return the encoding that `column` holds, preferring an exact match."""
    encodings = (
        _match_transform(dataset, column, transform, screener) for transform in screener.select_transforms(column)
    )
    return max(filter(None, encodings), key=lambda encoding: encoding.match.is_exact, default=None)


def _match_transform(
    dataset: Dataset, column: str, transform: TargetTransform, screener: EncodingScreener
) -> TargetEncoding | None:
    precision = Precision.from_values(dataset.sample.get_values(column))
    if screener.has_repeated_values(column):
        levels = compute_level_statistics(dataset, column, transform)
        match = match_exact_encoding(levels.codes, levels.all_rows, precision)
        train_match = match_exact_encoding(levels.codes, levels.without_test, precision)
        if match and (train_match is None or _is_better_with_test_rows(match, train_match, levels)):
            return TargetEncoding(transform, match, has_level_codes=True)
        if train_match and train_match.is_exact:
            level_size = levels.without_test.row_counts.sum() / len(train_match.observed)
            return _build_in_sample_encoding(dataset, column, transform, train_match, level_size)
        if match := match_rank_encoding(levels) or (
            None if precision.is_integer else match_approximate_encoding(levels)
        ):
            return TargetEncoding(transform, match, has_level_codes=True)
    if precision.is_integer:
        return None
    if screener.has_target_mean(column, transform) and (
        match := match_leave_one_out_encoding(dataset, column, transform, precision)
    ):
        return TargetEncoding(transform, match)
    for source_column in screener.iter_source_columns(column, transform):
        if match := match_approximate_encoding(compute_level_statistics(dataset, column, transform, source_column)):
            return TargetEncoding(transform, match, source_column)
    return None


def _is_better_with_test_rows(match: EncodingMatch, train_match: EncodingMatch, levels: LevelStatistics) -> bool:
    """Compare the two matches. Under a chronological split both fit the training periods, so test periods decide."""
    is_test_only = levels.without_test.row_counts == 0
    has_test_only_levels = np.sum(is_test_only & (levels.all_rows.sums_of_squares > 0)) >= _MIN_TEST_ONLY_LEVELS
    fits_test_only_levels = match.match_count >= train_match.match_count + MIN_MATCHED_FRACTION * is_test_only.sum()
    return bool(match.mismatch_count < train_match.mismatch_count or (has_test_only_levels and fits_test_only_levels))


def _build_in_sample_encoding(
    dataset: Dataset, column: str, transform: TargetTransform, match: EncodingMatch, level_size: float
) -> TargetEncoding | None:
    """Refine `level_size`, which is too high if levels share a code, from the ratio of training to test error."""
    sample = dataset.sample.labelled
    codes, is_test = sample.get_values(column), sample.partitions == TEST
    errors = np.square(codes - transform.compute_values(dataset, sample))
    copied_values = np.unique(codes[is_test & (errors == 0)])
    if len(copied_values) > max(_MAX_COPIED_VALUES, _MAX_COPIED_FRACTION * is_test.sum()):
        return None
    train_errors, test_errors = (errors[mask & np.isfinite(errors)] for mask in (~is_test, is_test))
    # The mean of n rows leaves (n - 1) / n of the variance on those rows, and (n + 1) / n on new rows.
    if len(test_errors) >= _MIN_TEST_ROWS and train_errors.mean() < _MAX_ERROR_RATIO * test_errors.mean():
        ratio = train_errors.mean() / test_errors.mean()
        level_size = min(level_size, (1 + ratio) / (1 - ratio))
    return TargetEncoding(transform, match, train_level_size=float(level_size))
