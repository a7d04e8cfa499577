"""Compute summary statistics of many columns at once, on demand."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial
from itertools import batched
from typing import Any

import narwhals as nw
import numpy as np

from leaktight.tables import Dataset, FloatArray, Sample, collect


class Statistic(StrEnum):
    """The values are keys in the JSON report's `evidence`. Messages use `label`."""

    MEAN = "mean"
    STANDARD_DEVIATION = "deviation"
    SAMPLE_STANDARD_DEVIATION = "sample deviation"
    MINIMUM = "minimum"
    MAXIMUM = "maximum"
    MAXIMUM_ABSOLUTE_VALUE = "largest size"
    LOWER_QUARTILE = "lower quartile"
    MEDIAN = "median"
    UPPER_QUARTILE = "upper quartile"
    RANGE = "range"
    INTERQUARTILE_RANGE = "interquartile range"

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


DIFFERENCE_OPERANDS = {
    Statistic.RANGE: (Statistic.MAXIMUM, Statistic.MINIMUM),
    Statistic.INTERQUARTILE_RANGE: (Statistic.UPPER_QUARTILE, Statistic.LOWER_QUARTILE),
}
_QUANTILES = {Statistic.LOWER_QUARTILE: 0.25, Statistic.MEDIAN: 0.5, Statistic.UPPER_QUARTILE: 0.75}
_AGGREGATIONS: dict[Statistic, Callable[[nw.Expr], nw.Expr]] = {
    Statistic.MEAN: nw.Expr.mean,
    Statistic.STANDARD_DEVIATION: partial(nw.Expr.std, ddof=0),
    Statistic.SAMPLE_STANDARD_DEVIATION: partial(nw.Expr.std, ddof=1),
    Statistic.MINIMUM: nw.Expr.min,
    Statistic.MAXIMUM: nw.Expr.max,
    Statistic.MAXIMUM_ABSOLUTE_VALUE: lambda values: values.abs().max(),
    **{name: partial(nw.Expr.quantile, quantile=level, interpolation="linear") for name, level in _QUANTILES.items()},
}
_COLUMN_BATCH_SIZE = 200  # Bounds the memory of the temporary matrix.


class ColumnStatistics:
    """Cached statistics of `rows`. A `Sample` uses NumPy, because a query over thousands of columns plans slowly."""

    def __init__(self, dataset: Dataset, rows: Sample | nw.LazyFrame[Any]) -> None:
        self._dataset, self._rows = dataset, rows
        self._cache: dict[Statistic, dict[str, float | None]] = {statistic: {} for statistic in Statistic}

    def compute_statistic(self, statistic: Statistic, columns: Sequence[str]) -> FloatArray:
        """Return `statistic` for each of `columns`, ignoring missing values."""
        if statistic in DIFFERENCE_OPERANDS:
            upper, lower = (self.compute_statistic(operand, columns) for operand in DIFFERENCE_OPERANDS[statistic])
            return upper - lower
        if uncached := [column for column in columns if column not in self._cache[statistic]]:
            self._update_cache(statistic, uncached)
        return np.array([self._cache[statistic][column] for column in columns], np.float64)

    def _update_cache(self, statistic: Statistic, columns: list[str]) -> None:
        if not isinstance(self._rows, Sample):
            query = _AGGREGATIONS[statistic](nw.col([self._dataset.get_key(column) for column in columns]))
            self._cache[statistic].update(zip(columns, collect(self._rows.select(query)).row(0), strict=True))
            return
        summarize = _compute_quartiles if statistic in _QUANTILES else _compute_moments_and_extremes
        for batch in batched(columns, _COLUMN_BATCH_SIZE, strict=False):
            matrix = np.array([self._rows.get_values(column) for column in batch])
            for computed_statistic, values in summarize(matrix).items():
                self._cache[computed_statistic].update(zip(batch, values, strict=True))


def _compute_moments_and_extremes(matrix: FloatArray) -> dict[Statistic, FloatArray]:
    is_valid = ~np.isnan(matrix)
    counts = is_valid.sum(axis=1)
    means = matrix.sum(axis=1, where=is_valid) / counts
    deviations: FloatArray = matrix - means[:, None]
    sum_of_squares = np.square(deviations).sum(axis=1, where=is_valid)
    minima, maxima = (function.reduce(matrix, axis=1, initial=np.nan) for function in (np.fmin, np.fmax))
    return {
        Statistic.MEAN: means,
        Statistic.STANDARD_DEVIATION: np.sqrt(sum_of_squares / counts),
        Statistic.SAMPLE_STANDARD_DEVIATION: np.sqrt(sum_of_squares / (counts - 1)),
        Statistic.MINIMUM: minima,
        Statistic.MAXIMUM: maxima,
        Statistic.MAXIMUM_ABSOLUTE_VALUE: np.maximum(-minima, maxima),
    }


def _compute_quartiles(matrix: FloatArray) -> dict[Statistic, FloatArray]:
    # NaN sorts last. One more NaN is appended, so that an empty input has NaN quartiles.
    sorted_matrix = np.sort(np.pad(matrix, ((0, 0), (0, 1)), constant_values=np.nan), axis=1)
    last_indices = (~np.isnan(matrix)).sum(axis=1) - 1
    positions = np.outer(list(_QUANTILES.values()), last_indices.clip(min=0))
    rows = np.arange(len(matrix))
    below, above = (sorted_matrix[rows, rounding(positions).astype(np.int64)] for rounding in (np.floor, np.ceil))
    return dict(zip(_QUANTILES, below + (above - below) * (positions % 1), strict=True))
