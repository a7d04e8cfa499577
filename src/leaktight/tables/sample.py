"""`Sample`: a bounded number of rows in memory, with NumPy access to their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import numpy.typing as npt
import polars as pl

from leaktight.tables.columns import Column
from leaktight.tables.rows import PARTITION, ROW_ID
from leaktight.tables.target import Target

FloatArray = npt.NDArray[np.float64]
IntArray = npt.NDArray[np.int64]
BoolArray = npt.NDArray[np.bool_]
WEIGHT = "weight"


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in their original order. `table` has `ROW_ID`, `PARTITION`, `WEIGHT` and each column under its key."""

    table: pl.DataFrame
    columns: Mapping[str, Column]
    target: Target | None
    _cached_values: dict[str, FloatArray] = field(default_factory=dict, init=False, repr=False)
    _cached_codes: dict[str, IntArray] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def row_ids(self) -> IntArray:
        return self.table[ROW_ID].to_numpy().astype(np.int64)

    @cached_property
    def partitions(self) -> IntArray:
        return self.table[PARTITION].to_numpy().astype(np.int64)

    @cached_property
    def weights(self) -> FloatArray:
        """The inverse of each row's sampling rate."""
        return self.table[WEIGHT].to_numpy()

    @cached_property
    def y(self) -> FloatArray:
        """The target's value, or its index in `Target.classes`. A missing label is NaN."""
        if self.target is None:
            return np.full(len(self), np.nan)
        if not self.target.has_classes:
            return self.get_values(self.target.name)
        labels, classes = self.get_series(self.target.name), self.target.classes
        return labels.replace_strict(classes, range(len(classes)), default=None, return_dtype=pl.Float64).to_numpy()

    @cached_property
    def labelled(self) -> Sample:
        """The rows that have a label."""
        has_label = ~np.isnan(self.y)
        return self if has_label.all() else self.select_rows(has_label)

    def get_series(self, name: str) -> pl.Series:
        return self.table[self.columns[name].key]

    def get_values(self, name: str) -> FloatArray:
        """Return a column as floats: dates as Unix seconds, strings as their codes, and vectors as a 2-D array.

        Missing and infinite values are NaN.
        """
        if name not in self._cached_values:
            self._cached_values[name] = _to_floats(self.get_series(name), self.columns[name])
        return self._cached_values[name]

    def get_codes(self, name: str) -> IntArray:
        """Return each value's index among the column's sorted distinct values, or -1 if it is missing."""
        if name not in self._cached_codes:
            self._cached_codes[name] = encode_ordinal(self.get_series(name))
        return self._cached_codes[name]

    def is_ordered(self, name: str) -> bool:
        return self.columns[name].kind in ("number", "date")

    def select_rows(self, mask_or_indices: BoolArray | IntArray) -> Sample:
        indices = np.arange(len(self))[mask_or_indices]
        return replace(self, table=self.table[indices])

    def with_values(self, values_by_name: Mapping[str, FloatArray]) -> Sample:
        """Return the same rows, with the values of some numeric columns replaced."""
        series = (
            pl.Series(self.columns[name].key, values, nan_to_null=True) for name, values in values_by_name.items()
        )
        return replace(self, table=self.table.with_columns(series))

    def to_named_frame(self, names: Sequence[str]) -> pl.DataFrame:
        """Return the columns under their original `names`. Dates that were stored as numbers are numbers again."""
        return pl.DataFrame({name: _encode_epoch_dates(self.get_series(name), self.columns[name]) for name in names})


def _encode_epoch_dates(series: pl.Series, column: Column) -> pl.Series:
    if (encoding := column.epoch_encoding) is None:
        return series
    return series.dt.epoch("us") / encoding.unit_microseconds + encoding.unix_epoch_value


def encode_ordinal(series: pl.Series) -> IntArray:
    """Return each value's index among the sorted distinct values, or -1 for a null."""
    if series.dtype.is_float() and not series.has_nulls():  # NumPy has far less overhead per call than Polars.
        inverse_indices: IntArray = np.unique(series.to_numpy(), return_inverse=True)[1]
        return inverse_indices
    codes: IntArray = series.rank("dense").fill_null(0).to_numpy().astype(np.int64) - 1
    return codes


def _to_floats(series: pl.Series, column: Column) -> FloatArray:
    if column.kind == "vector":
        width = int(series.list.len().fill_null(0).to_numpy().max(initial=1))
        series = series.list.to_array(width)
    elif column.kind == "date":
        series = series.dt.epoch("us") / 1e6
    elif column.kind != "number":
        series = series.rank("dense").cast(pl.Int64) - 1
    values = series.to_numpy().astype(np.float64)
    values[np.isinf(values)] = np.nan
    return values
