"""Columns that identify rows: string ids and integer counters."""

import numpy as np

from leaktight.linkage.caching import cache_per_dataset
from leaktight.tables import Dataset, Sample

_MIN_DISTINCT_FRACTION = 0.8  # Of rows. Allows for duplicated rows and missing values.
_MIN_EXPECTED_COLLISIONS = 8  # A measurement avoids this many expected repeats once in 3,000 times.
_MAX_COLLISION_RATIO = 0.2  # Observed over expected repeats. A measurement gives about 1.
_DENSITY_WINDOW = 10  # Consecutive distinct values, from which the local density is estimated.
_HEAD_ROWS = 100  # Tested first, which rejects most columns without a full scan.


@cache_per_dataset
def find_identifiers(dataset: Dataset) -> list[str]:
    """Return the features that are string ids or counters."""
    sample = dataset.sample
    return [name for name in dataset.features if sample.columns[name].kind == "id" or is_counter(sample, name)]


def is_counter(sample: Sample, column: str) -> bool:
    """Return whether `column` has integers so dense that a measurement would repeat, but which rarely do."""
    if sample.columns[column].kind != "number" or not has_integer_values(sample, column):
        return False
    values = sample.get_values(column)
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    if len(distinct) <= max(_DENSITY_WINDOW, _MIN_DISTINCT_FRACTION * len(sample)):
        return False
    density = _DENSITY_WINDOW / (distinct[_DENSITY_WINDOW:] - distinct[:-_DENSITY_WINDOW])
    expected = float(density.mean() * len(distinct) / 2)  # The birthday problem.
    return expected >= _MIN_EXPECTED_COLLISIONS and len(values) - len(distinct) <= _MAX_COLLISION_RATIO * expected


def has_unique_integers(sample: Sample, column: str) -> bool:
    """Return whether `column` has a different integer in every row, as an id assigned after duplication does."""
    series = sample.get_series(column)
    if not series.dtype.is_integer() or series.null_count():
        return False
    return series.head(_HEAD_ROWS).is_unique().all() and series.is_unique().all()


def has_integer_values(sample: Sample, column: str) -> bool:
    """Return whether no value of `column` has a fractional part, whatever its dtype."""
    values = sample.get_values(column)
    return not any(np.any(np.floor(chunk) < chunk) for chunk in (values[:_HEAD_ROWS], values))
