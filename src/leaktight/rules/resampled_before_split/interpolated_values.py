"""Detect synthetic rows from interpolated values, such as 0.37 in a column that otherwise holds 0 and 1."""

import numpy as np

from leaktight.rules.common.precision import compute_rounding_steps
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import TEST, BoolArray, FloatArray, IntArray, Sample

_MAX_UNIQUE_FRACTION = 0.01  # Of one class's rows that hold a value of their own, in a discrete column.
_MIN_SYNTHETIC_FRACTION = 0.08  # Of a class's test rows. Oversampling by less would be pointless.
_MAX_INTERPOLATED_STEP = 1e-3  # An interpolated value has at least three decimals.
_MIN_COLUMN_COUNT = 2  # One column may be continuous in one class only. Each must reach half the significance.
_PREFILTER_ROWS, _MAX_PREFILTER_LEVELS = 400, 300  # Rejects continuous columns cheaply.


def find_interpolated_rows(sample: Sample, columns: list[str]) -> BoolArray:
    """Return the rows with an interpolated value, in the classes whose test rows have them in several `columns`."""
    classes = np.nan_to_num(sample.y + 1).astype(np.int64)  # Class 0 holds the unlabelled rows.
    is_test = sample.partitions == TEST
    test_sizes = np.bincount(classes, is_test)
    is_synthetic, column_counts = np.zeros(len(sample), bool), np.zeros(len(test_sizes))
    for column in columns:
        series = sample.get_series(column)
        if series.dtype.is_float() and series.head(_PREFILTER_ROWS).n_unique() < _MAX_PREFILTER_LEVELS:
            is_interpolated = _find_interpolated_values(sample.get_values(column), classes)
            counts = np.bincount(classes, is_interpolated & is_test)
            neg_log_p = compute_binomial_neg_log_p(counts, test_sizes, _MAX_UNIQUE_FRACTION / 2)
            column_counts += neg_log_p >= compute_significance_threshold(1) / _MIN_COLUMN_COUNT
            is_synthetic |= is_interpolated
    is_oversampled = np.bincount(classes, is_synthetic & is_test) >= _MIN_SYNTHETIC_FRACTION * test_sizes
    return is_synthetic & (is_oversampled & (column_counts >= _MIN_COLUMN_COUNT))[classes] & (classes > 0)


def _find_interpolated_values(values: FloatArray, classes: IntArray) -> BoolArray:
    """Return the unique `values` with many decimals that lie within the range of a class that has none."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_unique = counts[levels] == 1
    unique_fractions = (np.bincount(classes, is_unique) + 0.5) / np.bincount(classes).clip(min=1)
    reference = values[(classes == unique_fractions.argmin()) & ~np.isnan(values)]
    if unique_fractions.min() > _MAX_UNIQUE_FRACTION or not len(reference):
        return np.zeros(len(values), bool)
    is_interpolated = is_unique & (values > reference.min()) & (values < reference.max())
    is_interpolated[is_interpolated] = compute_rounding_steps(values[is_interpolated]) <= _MAX_INTERPOLATED_STEP
    return np.asarray(is_interpolated)
