"""The input tables of a feature function, and their truncated and perturbed copies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe, is_pyarrow_table

from leaktight.core import LeaktightError
from leaktight.core.formatting import format_count
from leaktight.perturbation.conversion import extract_columns, extract_index_levels, parse_times, to_numeric_times
from leaktight.tables import BoolArray, FloatArray, IntArray

_MAX_CATEGORY_CODES = 20  # Integers with at most this many distinct values are codes, for which a new value is invalid.
_SCALE_BOUNDS = (0.2, 0.8)  # Of the random offset of a perturbed value, as a fraction of its column's range.
_MAX_ENTITY_RATIO = 2  # Entities per row of the busiest time. Above 1, it allows entities to enter and leave a panel.


@dataclass(frozen=True, eq=False)
class InputTable:
    """One input table. Without a `time_column` it is a lookup table, which is never truncated or perturbed.

    `frame` is a pandas or Polars frame, which `restore_type` converts to the caller's container type.
    """

    name: str
    frame: Any
    restore_type: Callable[[Any], Any]
    columns: Mapping[str, pl.Series]
    time_column: str | None
    entity_columns: tuple[str, ...]

    @classmethod
    def from_table(
        cls, name: str, argument: Any, time_columns: Sequence[str], group_columns: Sequence[str]
    ) -> InputTable:
        frame, restore_type = _convert_to_eager_frame(name, argument)
        columns = extract_index_levels(frame, time_columns[0]) | extract_columns(frame)
        time_column = next((column for column in time_columns if column in columns), None)
        entity_columns = tuple(column for column in group_columns if column in columns)
        table = cls(name, frame, restore_type, columns, time_column, entity_columns)
        if time_column and (null_count := table.timestamps.null_count()):
            raise LeaktightError(
                f'time="{time_column}" is empty on {format_count(null_count, "row")} of {name}. Impute or drop them.'
            )
        return table if entity_columns or not time_column else replace(table, entity_columns=table._infer_panel_key())

    @cached_property
    def timestamps(self) -> pl.Series:
        return parse_times(self.columns[str(self.time_column)], str(self.time_column))

    @cached_property
    def times(self) -> FloatArray:
        return to_numeric_times(self.timestamps)

    @cached_property
    def perturbable_columns(self) -> list[str]:
        """The non-empty columns other than the time, the entities and index levels."""
        names = (name for name in self._column_indices if name not in {self.time_column, *self.entity_columns})
        return [name for name in names if self.time_column and self.columns[name].count()]

    def truncate_after(self, cutoff: float) -> InputTable:
        return self.select_rows(np.flatnonzero(self.times <= cutoff)) if self.time_column else self

    def select_rows(self, indices: IntArray) -> InputTable:
        frame = self.frame.iloc[indices] if is_pandas_dataframe(self.frame) else self.frame[indices]
        has_range_index = type(getattr(self.frame, "index", None)).__name__ == "RangeIndex"
        frame = frame.reset_index(drop=True) if has_range_index and not self.frame.index.name else frame
        table = replace(self, frame=frame, columns={name: series[indices] for name, series in self.columns.items()})
        table.__dict__["timestamps"] = self.timestamps[indices]
        return table

    def build_argument(self, masks: Mapping[str, BoolArray], upward: bool, seed: int) -> Any:
        """Return a copy for the function, with the cells in `masks` moved to or beyond an extreme of their column."""
        is_pandas = is_pandas_dataframe(self.frame)
        frame = self.frame.copy() if is_pandas else self.frame.clone()
        scales = np.random.default_rng(seed).uniform(*_SCALE_BOUNDS, len(frame) if masks else 0)
        for name, mask in masks.items():
            index, value_range = self._column_indices[name], self._value_ranges.get(name)
            if is_pandas:
                values = frame.iloc[:, index].array.copy()
                if value_range:
                    values[mask] = value_range.generate_outliers(scales[mask], upward)
                else:
                    values[mask] = values[self._find_extreme_row(name, upward)]
                frame.isetitem(index, values)
            elif value_range:
                outliers = pl.Series(value_range.generate_outliers(scales, upward)).cast(frame[name].dtype)
                frame.replace_column(index, frame[name].zip_with(pl.Series(~mask), outliers))
            else:
                source_rows = np.where(mask, self._find_extreme_row(name, upward), np.arange(len(mask)))
                frame.replace_column(index, frame[name].gather(source_rows))
        return self.restore_type(frame)

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(extract_columns(self.frame[:0]))}

    @cached_property
    def _value_ranges(self) -> dict[str, _ValueRange | None]:
        return {name: _ValueRange.from_series(self.columns[name]) for name in self.perturbable_columns}

    def _find_extreme_row(self, name: str, upward: bool) -> int:
        """Return the index of the column's maximum if `upward`, and otherwise of its minimum."""
        series = self.columns[name]
        sortable = series.hash() if series.dtype.is_nested() else series
        return (sortable.arg_max() if upward else sortable.arg_min()) or 0

    def _infer_panel_key(self) -> tuple[str, ...]:
        """Return the first column that distinguishes the rows with equal times, if there is one."""
        _, row_counts = np.unique(self.times, return_counts=True)
        max_row_count = int(row_counts.max(initial=1))
        for name, series in self.columns.items():
            is_discrete = series.dtype.is_integer() or series.dtype in (pl.String, pl.Categorical)
            is_candidate = is_discrete and max_row_count > 1 and series.n_unique() <= _MAX_ENTITY_RATIO * max_row_count
            if is_candidate and pl.DataFrame({"time": self.timestamps, "entity": series}).is_unique().all():
                return (name,)
        return ()


@dataclass(frozen=True)
class _ValueRange:
    """The finite extremes of a numeric column."""

    minimum: float
    maximum: float
    dtype: np.dtype[Any]

    @classmethod
    def from_series(cls, series: pl.Series) -> _ValueRange | None:
        """Return None unless `series` holds quantities."""
        if not (series.dtype.is_float() or series.dtype.is_integer()):
            return None
        values = series.filter(series.is_finite()).unique().to_numpy()
        are_codes = 1 < len(values) <= _MAX_CATEGORY_CODES and not (values % 1).any()
        if are_codes or not len(values):
            return None
        return cls(float(values.min()), float(values.max()), values.dtype)

    def generate_outliers(self, scales: FloatArray, upward: bool) -> Any:
        """Return values outside the range, which change a maximum, a rank and a mean alike.

        A positive column stays positive. All columns share `scales`, so a high price stays above its low price.
        """
        is_integer = self.dtype.kind in "iu"
        with np.errstate(over="ignore"):  # The result is clipped to the range of its dtype.
            offsets = ((self.maximum - self.minimum) or abs(self.maximum) or 1) * scales + is_integer
            lower_values = self.minimum * scales if self.minimum >= 0 else self.minimum - offsets
            values = self.maximum + offsets if upward else lower_values
        limits = np.iinfo(self.dtype) if is_integer else np.finfo(self.dtype)
        # The maximum of a 64-bit integer rounds up as a float, and would overflow the cast.
        max_value = float(limits.max)
        max_value = np.nextafter(max_value, 0) if max_value > limits.max else max_value
        return values.clip(limits.min, max_value).astype(self.dtype)


def build_timeline(tables: Iterable[InputTable]) -> FloatArray:
    """Return the sorted distinct times of all `tables`."""
    return np.unique(np.concatenate([table.times for table in tables if table.time_column]))


def _convert_to_eager_frame(name: str, argument: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Return a pandas or Polars frame, and the function that converts it back to the type of `argument`."""
    if is_pandas_dataframe(argument) or isinstance(argument, pl.DataFrame):
        return argument, lambda frame: frame
    if isinstance(argument, pl.LazyFrame):
        return argument.collect(), pl.DataFrame.lazy
    if is_pyarrow_table(argument):
        return nw.from_native(argument).to_polars(), pl.DataFrame.to_arrow
    raise LeaktightError(f"{name} is a {type(argument).__name__}. Pass a path, or a pandas, Polars or Arrow table.")
