"""The output of a feature function: the time of each returned row, and the comparison of two outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_into_dataframe, is_into_series, is_pandas_series

from leaktight.core import LeaktightError
from leaktight.perturbation.conversion import extract_columns, extract_index_levels, parse_times, to_numeric_times
from leaktight.perturbation.inputs import InputTable
from leaktight.tables import BoolArray, FloatArray, IntArray

_DEFAULT_COLUMN_NAME = "output"
_RELATIVE_TOLERANCE_EPSILONS = 64  # Machine epsilons by which accumulated rounding may change a value.
_SPREAD_QUANTILES = [0.05, 0.95]  # They exclude outliers from the scale of the absolute tolerance.


@dataclass(frozen=True, eq=False)
class FunctionOutput:
    """`keys` identifies each row: its time, its entities, and its occurrence number among rows with equal keys."""

    columns: Mapping[str, pl.Series]
    keys: pl.DataFrame

    @cached_property
    def times(self) -> FloatArray:
        return to_numeric_times(self.keys["time"])

    @cached_property
    def entity_codes(self) -> IntArray:
        names = self.keys.columns[1:-1]
        if not names:
            return np.zeros(len(self.keys), np.int64)
        return self.keys.select(pl.struct(names).rank("dense")).to_series().to_numpy()

    def match_rows(self, other: FunctionOutput) -> IntArray:
        """Return each row's index in `other`, or -1 if `other` lacks it."""
        if self.keys.equals(other.keys):
            return np.arange(len(self.keys))
        indexed_keys = other.keys.with_row_index("index")
        joined = self.keys.join(indexed_keys, self.keys.columns, "left", nulls_equal=True, maintain_order="left")
        return joined["index"].cast(pl.Int64).fill_null(-1).to_numpy()

    def find_changes(self, name: str, rows: IntArray, new_values: pl.Series) -> BoolArray:
        """Return where the column's `rows` differ from `new_values`. A new null counts, and rounding error does not."""
        old_values = self.columns[name].gather(rows)
        if old_values.equals(new_values):
            return np.zeros(len(rows), bool)
        if not (old_values.dtype.is_numeric() and new_values.dtype.is_numeric()):
            if old_values.dtype != new_values.dtype:
                return np.array([old != new for old, new in zip(old_values, new_values, strict=True)], bool)
            return old_values.ne_missing(new_values).to_numpy()
        epsilon = float(np.finfo(np.float32 if old_values.dtype == pl.Float32 else np.float64).eps)
        absolute_tolerance = epsilon**0.5 * _compute_spread(self.columns[name])
        old, new = (series.cast(pl.Float64).to_numpy() for series in (old_values, new_values))
        is_close: BoolArray = np.isclose(new, old, _RELATIVE_TOLERANCE_EPSILONS * epsilon, absolute_tolerance, True)
        return ~is_close


@dataclass(frozen=True)
class OutputReader:
    """Determines the time of each returned row: from its own columns, its pandas index, or its position.

    `sort_order` lists "time" and "entity" as the function sorts by them, if it returns neither time nor index.
    """

    time_columns: Sequence[str]
    entity_columns: Sequence[str]
    preserves_index: bool = False
    sort_order: tuple[str, ...] = ()

    def read(self, result: Any, tables: Sequence[InputTable]) -> FunctionOutput:
        columns = _extract_result_columns(result)
        frame = result.to_frame() if is_pandas_series(result) else result
        all_columns = extract_index_levels(frame, self.time_columns[0]) | columns
        time_column = next((name for name in self.time_columns if name in all_columns), None)
        if self.preserves_index:
            keys = _build_input_keys(tables[0])[tables[0].frame.index.get_indexer(result.index)]
        elif time_column:
            has_entities = all(name in all_columns for name in self.entity_columns)
            entities = [all_columns[name] for name in self.entity_columns if has_entities]
            keys = _build_keys(parse_times(all_columns[time_column], time_column), entities)
        else:
            keys = self._build_positional_keys(len(next(iter(columns.values()))), tables)
        key_columns = {*self.time_columns, *self.entity_columns}
        return FunctionOutput({name: series for name, series in columns.items() if name not in key_columns}, keys)

    def _build_positional_keys(self, row_count: int, tables: Sequence[InputTable]) -> pl.DataFrame:
        table = next((table for table in tables if table.time_column and len(table.frame) == row_count), None)
        if table is None:
            raise LeaktightError(
                f"The function returned {row_count:,} rows for {len(tables[0].frame):,}, and they cannot be matched to "
                f"the input. Keep `{self.time_columns[0]}` in what it returns."
            )
        keys = _build_input_keys(table)
        names_by_role = {"time": ["time"], "entity": keys.columns[1:-1]}
        sort_keys = [name for role in self.sort_order for name in names_by_role[role]]
        return keys.sort(sort_keys, maintain_order=True) if sort_keys else keys


def _build_input_keys(table: InputTable) -> pl.DataFrame:
    return _build_keys(table.timestamps, [table.columns[name] for name in table.entity_columns])


def _build_keys(timestamps: pl.Series, entities: Sequence[pl.Series]) -> pl.DataFrame:
    joinable = (series if series.dtype.is_numeric() else series.cast(pl.String) for series in entities)
    keys = pl.DataFrame({"time": timestamps} | {f"entity {index}": series for index, series in enumerate(joinable)})
    return keys.with_columns(occurrence=pl.int_range(pl.len()).over(keys.columns))


def _extract_result_columns(result: Any) -> dict[str, pl.Series]:
    if is_into_series(result):
        series = nw.from_native(result, series_only=True)
        name = series.name if isinstance(series.name, str) and series.name else _DEFAULT_COLUMN_NAME
        result = series.alias(name).to_frame().to_native()
    if is_into_dataframe(result) or isinstance(result, pl.LazyFrame):
        columns = extract_columns(result)
    elif isinstance(result, Mapping):
        columns = {str(name): pl.Series(np.asarray(values)) for name, values in result.items()}
    elif isinstance(result, np.ndarray | list) and np.ndim(result) in (1, 2):
        arrays = np.asarray(result).reshape(len(result), -1).T
        name_template = _DEFAULT_COLUMN_NAME if len(arrays) == 1 else _DEFAULT_COLUMN_NAME + " {}"
        columns = {name_template.format(index): pl.Series(array) for index, array in enumerate(arrays)}
    else:
        columns = {}
    if not columns:
        raise LeaktightError(
            f"The function returned {type(result).__name__}, with no column. "
            "Return the features as one frame, series or array."
        )
    return {name: _normalize_series(column) for name, column in columns.items()}


def _normalize_series(series: pl.Series) -> pl.Series:
    """Replace NaN with null and categories with strings, so that two runs compare by value."""
    if series.dtype.is_float():
        return series.fill_nan(None)
    return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series


def _compute_spread(series: pl.Series) -> float:
    values = series.filter(series.is_finite()).cast(pl.Float64).to_numpy()
    if not len(values):
        return 0.0
    lower, upper = np.quantile(values, _SPREAD_QUANTILES)
    return float(upper - lower or np.ptp(values))
