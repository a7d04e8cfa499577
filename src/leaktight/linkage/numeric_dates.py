"""Dates that are stored as numbers: a year, or separate year, month and day columns."""

import numpy as np

from leaktight.linkage.caching import cache_per_dataset
from leaktight.tables import Dataset, FloatArray, Sample

_MIN_YEAR, _MAX_YEAR = 1600, 2100  # Covers historical records and forecasts, and few other measurements.
_MIN_REGULAR_FRACTION = 0.9  # Of intervals and of row counts. Allows for a few missing or incomplete periods.
_INTERVAL_TOLERANCE = 0.1  # Relative. Admits months and years of unequal length.


def is_year_column(sample: Sample, column: str) -> bool:
    if sample.columns[column].kind != "number":
        return False
    values = sample.get_values(column)
    return bool(_MIN_YEAR <= np.fmin.reduce(values) < np.fmax.reduce(values) <= _MAX_YEAR)


def is_fractional_year_column(sample: Sample, column: str) -> bool:
    """Return whether `column` has values such as 2020.25. A measurement of that size would not be regular."""
    if not (is_year_column(sample, column) and sample.get_series(column).dtype.is_float()):
        return False
    return is_regularly_sampled(sample.get_values(column), _MIN_REGULAR_FRACTION)


def is_regularly_sampled(times: FloatArray, min_interval_fraction: float) -> bool:
    """Return whether `min_interval_fraction` of the intervals are equal, and nearly all times have equal row counts."""
    distinct_times, row_counts = np.unique(times, return_counts=True)
    intervals = np.diff(distinct_times)
    is_regular = np.isclose(intervals, np.median(intervals), rtol=_INTERVAL_TOLERANCE, atol=0)
    has_median_count = row_counts == np.median(row_counts)  # Dense random dates give a mean under 0.6.
    return bool(is_regular.mean() >= min_interval_fraction and has_median_count.mean() >= _MIN_REGULAR_FRACTION)


@cache_per_dataset
def find_date_components(dataset: Dataset) -> list[tuple[str, ...]]:
    """Return each pair of a year and a possible month column, with the first possible day column if there is one."""
    sample = dataset.sample
    names = sorted(name for name in dataset.features if sample.get_series(name).dtype.is_integer())
    years = [name for name in names if is_year_column(sample, name)]
    if not years:
        return []
    months, days = ([name for name in names if _has_range(sample, name, maximum)] for maximum in (12, 31))
    return [(year, month, *days[:1]) for year in years for month in months]


def combine_date_components(sample: Sample, components: tuple[str, ...]) -> FloatArray:
    """Return numbers that sort as the dates do. Months and days are digits in base 32."""
    return np.asarray(sum(sample.get_values(name) / 32**index for index, name in enumerate(components)))


def _has_range(sample: Sample, column: str, maximum: int) -> bool:
    """Return whether the distinct values of `column` are exactly 1 to `maximum`."""
    series = sample.get_series(column)
    return bool(series.min() == 1 and series.max() == maximum and series.n_unique() == maximum)
