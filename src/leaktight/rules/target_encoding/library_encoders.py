"""Reproduce encoders that have fixed hyperparameters, such as library defaults, and depend on a level's size."""

from collections.abc import Iterator

import numpy as np

from leaktight.rules.target_encoding.level_statistics import TargetStatistics
from leaktight.tables import FloatArray, IntArray

_SMALL_DIVISORS = np.arange(1, 41)  # Either the level size or the number of merged levels is assumed to be small.
_SIGMOID_DEFAULTS = ((20, 10), (1, 1))  # `min_samples_leaf` and `smoothing` in category_encoders, new and old.
_PSEUDOCOUNTS = (0.5, 1)  # The Haldane-Anscombe and Laplace corrections.


def list_candidate_sizes(row_counts: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the possible level sizes of each code, as parallel arrays of code indices and sizes.

    Levels with equal size and mean share a code, so any divisor of a code's row count may be the level size.
    """
    small_sizes = np.tile(_SMALL_DIVISORS, (len(row_counts), 1))
    sizes = np.sort(np.hstack([row_counts[:, None] / _SMALL_DIVISORS, small_sizes]), axis=1)
    is_distinct = np.diff(sizes, axis=1, prepend=0) > 0
    code_indices, size_indices = np.nonzero(is_distinct & (sizes % 1 == 0) & (row_counts[:, None] % sizes == 0))
    return code_indices, sizes[code_indices, size_indices]


def iter_library_encodings(
    statistics: TargetStatistics, code_indices: IntArray, sizes: FloatArray
) -> Iterator[tuple[str, FloatArray]]:
    """Yield each encoder's description, and its output for the codes at `code_indices` given the level `sizes`."""
    means, prior = statistics.means[code_indices], statistics.global_mean
    level_variances = (statistics.sums_of_squares / statistics.row_counts)[code_indices]
    shrinkage = sizes * statistics.global_variance / (sizes * statistics.global_variance + level_variances)
    yield "mean, smoothed as scikit-learn does,", prior + shrinkage * (means - prior)
    for midpoint, width in _SIGMOID_DEFAULTS:
        shrinkage = 1 / (1 + np.exp((midpoint - sizes) / width))
        yield "mean, smoothed as category_encoders does,", prior + shrinkage * (means - prior)
    if not statistics.is_binary:
        yield "standard deviation", np.sqrt(statistics.variances[code_indices])
        return
    total_positives, total_negatives = prior * statistics.total_row_count, (1 - prior) * statistics.total_row_count
    for pseudocount in _PSEUDOCOUNTS:
        log_odds = np.log((sizes * means + pseudocount) / (sizes * (1 - means) + pseudocount))
        yield "log odds", log_odds
        for offset in (0, 2 * pseudocount):
            yield "weight of evidence", log_odds - np.log((total_positives + offset) / (total_negatives + offset))
