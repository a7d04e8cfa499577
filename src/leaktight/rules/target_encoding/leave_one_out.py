"""Detect leave-one-out encoding: each value is the mean target of the other rows in its level."""

import narwhals as nw
import numpy as np

from leaktight.rules.common.precision import Precision
from leaktight.rules.target_encoding.level_statistics import TargetTransform
from leaktight.rules.target_encoding.matching import EncodingMatch
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import PARTITION, TEST, Dataset, FloatArray, collect

_MAX_ROWS = 2_000_000  # Two columns of every row are loaded into memory.
_SIZE_CANDIDATE_COUNT = 40  # All sizes up to this one are tried, and as many larger ones. It bounds the time.
_MIN_MATCHED_TEST_FRACTION = 0.25  # Of test rows. Levels whose size is not tried stay unmatched.
_CHANCE_MATCH_RATE = 0.1  # Assumed upper bound on the fraction of candidate levels that match by coincidence.


def match_leave_one_out_encoding(
    dataset: Dataset, column: str, transform: TargetTransform, precision: Precision
) -> EncodingMatch | None:
    """Return a match if `column` is a leave-one-out encoding that includes the test rows.

    In a level of n rows, (n - 1) * code + y equals the level's target sum on every row. A level therefore appears
    as a cluster of rows that agree on this quantity, and whose targets add up to it.
    """
    if len(dataset) > _MAX_ROWS:
        return None
    frame = dataset.frame.select(PARTITION, code=dataset.get_expr(column), y=transform.build_expr(dataset))
    partitions, codes, y = collect(frame.filter(nw.col("code").is_finite() & nw.col("y").is_finite())).to_numpy().T
    if not (is_test := partitions == TEST).any():
        return None
    is_matched, reconstructed = np.zeros(len(codes), bool), codes.copy()
    tolerance = float(precision.compute_max_error(np.abs(codes).max()))
    candidate_count = match_count = 0
    for other_count in _list_other_row_counts(codes, y):
        implied_sums, sum_tolerance = other_count * codes + y, 2 * other_count * tolerance
        order, clusters = np.argsort(implied_sums), np.empty(len(codes), np.int64)
        clusters[order] = np.cumsum(np.diff(implied_sums[order], prepend=-np.inf) > sum_tolerance) - 1
        sizes = np.bincount(clusters)
        means = (np.bincount(clusters, y) / sizes)[clusters]
        has_varying_target = np.bincount(clusters, np.abs(y - means) > tolerance) > 0
        is_candidate = has_varying_target & (sizes % (other_count + 1) == 0) & (np.bincount(clusters, is_test) > 0)
        level_sums = means * (other_count + 1)
        is_level = is_candidate & (np.bincount(clusters, np.abs(level_sums - implied_sums) > sum_tolerance) == 0)
        candidate_count, match_count = candidate_count + int(is_candidate.sum()), match_count + int(is_level.sum())
        is_matched |= is_level[clusters]
        reconstructed = np.where(is_level[clusters], (level_sums - y) / other_count, reconstructed)
    neg_log_p = compute_binomial_neg_log_p(match_count, candidate_count, _CHANCE_MATCH_RATE)
    if is_matched[is_test].mean() < _MIN_MATCHED_TEST_FRACTION or neg_log_p < compute_significance_threshold(1):
        return None
    return EncodingMatch("leave-one-out mean", codes[is_matched], reconstructed[is_matched])


def _list_other_row_counts(codes: FloatArray, y: FloatArray) -> list[int]:
    """Return candidates for n - 1: all small values, and the most frequent slopes -dy/dcode between adjacent codes."""
    distinct_codes, first_indices = np.unique(codes, return_index=True)
    y = y[first_indices]
    slopes = np.concatenate(
        [(y[:-lag] - y[lag:]) / (distinct_codes[lag:] - distinct_codes[:-lag]) for lag in (1, 2, 3)]
    ).round()
    slopes, counts = np.unique(slopes[(slopes > _SIZE_CANDIDATE_COUNT) & (slopes < len(codes))], return_counts=True)
    most_frequent = np.argsort(-counts, kind="stable")[:_SIZE_CANDIDATE_COUNT]
    return [*range(1, _SIZE_CANDIDATE_COUNT + 1), *slopes[most_frequent].astype(int).tolist()]
