"""Compute statistics of the target for each level of a feature, over all rows of the dataset."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from leaktight.tables import PARTITION, TEST, Dataset, FloatArray, Sample, collect, filter_by_keys

_MAX_LEVELS = 2_000  # Levels that are aggregated. It bounds memory, and far fewer suffice for significance.
_MOMENTS = ("count", "mean", "var")
_ORDER_STATISTICS = ("median", "max", "min")


@dataclass(frozen=True)
class TargetTransform:
    """What an encoder may have averaged: the target, the indicator of class `label`, or log(target + `log_offset`)."""

    description: str
    label: Any = None
    log_offset: float | None = None

    def build_expr(self, dataset: Dataset) -> nw.Expr:
        assert dataset.target
        target = dataset.get_expr(dataset.target.name)
        values = (target if self.label is None else target == self.label).cast(nw.Float64)
        return values if self.log_offset is None else (values + self.log_offset).log()

    def compute_values(self, dataset: Dataset, sample: Sample) -> FloatArray:
        return nw.from_native(sample.table, eager_only=True).select(self.build_expr(dataset)).to_numpy()[:, 0]


@dataclass(frozen=True, eq=False)
class TargetStatistics:
    """Statistics of the transformed target: one array element per level, and scalars over all levels.

    `sums_of_squares` are taken about each level's mean, and `global_variance` is the population variance.
    """

    row_counts: FloatArray
    means: FloatArray
    sums_of_squares: FloatArray
    medians: FloatArray
    maxima: FloatArray
    minima: FloatArray
    global_mean: float
    global_variance: float
    total_row_count: float

    @property
    def is_binary(self) -> bool:
        return bool(np.isin([self.maxima, self.minima], (0, 1)).all())

    @property
    def variances(self) -> FloatArray:
        return self.sums_of_squares / np.maximum(self.row_counts - 1, 1)


@dataclass(frozen=True, eq=False)
class LevelStatistics:
    """The feature's value in each level (`codes`, ascending), and the target with and without the test rows."""

    codes: FloatArray
    all_rows: TargetStatistics
    without_test: TargetStatistics


def compute_level_statistics(
    dataset: Dataset, column: str, transform: TargetTransform, source_column: str | None = None
) -> LevelStatistics:
    """Aggregate by `source_column`, the category that `column` may encode, or else by the values of `column`."""
    level_column, y = source_column or column, transform.build_expr(dataset)
    frame = dataset.frame.select(PARTITION, level=dataset.get_expr(level_column), code=dataset.get_expr(column), y=y)
    if not dataset.is_sampled:
        frame = nw.from_native(collect(frame).lazy())
    frame = frame.filter(nw.col("y").is_finite())
    frame = frame.with_columns(y_without_test=nw.when(nw.col(PARTITION) != TEST).then(nw.col("y")))
    totals = collect(frame.select(_build_aggregations(_MOMENTS))).cast(pl.Float64).fill_null(0).to_numpy()[0]
    levels = dataset.sample.get_series(level_column).drop_nulls().unique(maintain_order=True)
    if len(levels) > _MAX_LEVELS or dataset.is_sampled:
        frame = filter_by_keys(frame, "level", levels.head(_MAX_LEVELS))
    grouped = frame.filter(nw.col("code").is_finite()).group_by("level")
    table = collect(grouped.agg(nw.col("code").mean(), *_build_aggregations(_MOMENTS + _ORDER_STATISTICS)))
    matrix = table.sort("code", "level").drop("level").cast(pl.Float64).fill_null(0).to_numpy().T
    all_rows, without_test = map(_build_statistics, np.split(matrix[1:], 2), np.split(totals, 2), strict=True)
    return LevelStatistics(matrix[0], all_rows, without_test)


def _build_aggregations(methods: tuple[str, ...]) -> list[nw.Expr]:
    """Return one aggregation per name in `methods` over all rows, followed by the same without the test rows."""
    return [getattr(nw.col(y), method)().alias(f"{y}_{method}") for y in ("y", "y_without_test") for method in methods]


def _build_statistics(per_level: FloatArray, totals: FloatArray) -> TargetStatistics:
    row_counts, means, variances, medians, maxima, minima = per_level
    total_count, global_mean, sample_variance = totals
    squares = np.nan_to_num(variances) * (row_counts - 1)
    variance = sample_variance * (total_count - 1) / max(total_count, 1)
    return TargetStatistics(row_counts, means, squares, medians, maxima, minima, global_mean, variance, total_count)
