"""A test of independence between two categorical variables, optionally within strata."""

import numpy as np
from scipy.special import chdtrc

from leaktight.stats.descriptive import encode_as_codes, find_first_occurrences
from leaktight.tables import IntArray

_MIN_P_VALUE = 1e-300  # Keeps the logarithm finite.


def compute_independence_neg_log_p(left: IntArray, right: IntArray, strata: IntArray | None = None) -> float:
    """Return -ln(p) for the hypothesis that the codes `left` and `right` are independent within each stratum.

    Pearson's statistic overstates the evidence of a rare cell, and the G statistic that of a sparse
    table, so the smaller of the two is used.
    """
    strata = np.zeros(len(left), np.int64) if strata is None else encode_as_codes(strata)
    left_levels, right_levels = _combine_codes(strata, left), _combine_codes(strata, right)
    cells = _combine_codes(left_levels, right_levels)
    first_rows = find_first_occurrences(cells)
    observed = np.bincount(cells)
    expected = _count_equal_codes(left_levels) * _count_equal_codes(right_levels) / _count_equal_codes(strata)
    ratios = observed / expected[first_rows]
    statistic = min(observed @ ratios - len(left), 2 * observed @ np.log(ratios))
    degrees_of_freedom = (_count_levels(left_levels, strata) - 1) @ (_count_levels(right_levels, strata) - 1)
    if not degrees_of_freedom:
        return 0.0
    return float(-np.log(max(chdtrc(degrees_of_freedom, max(statistic, 0)), _MIN_P_VALUE)))


def _combine_codes(outer: IntArray, inner: IntArray) -> IntArray:
    """Return one code for each distinct pair of `outer` and `inner`."""
    inner = encode_as_codes(inner)
    return encode_as_codes(outer * (inner.max() + 1) + inner)


def _count_equal_codes(codes: IntArray) -> IntArray:
    """Return, for each row, the number of rows with its code."""
    return np.bincount(codes)[codes]


def _count_levels(levels: IntArray, strata: IntArray) -> IntArray:
    """Return the number of distinct `levels` in each stratum. Each level lies in one stratum."""
    first_rows = find_first_occurrences(levels)
    return np.bincount(strata[first_rows])
