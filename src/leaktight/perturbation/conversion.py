"""Conversion of any frame's columns to Polars series, and of times to numbers."""

from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe

from leaktight.core import LeaktightError
from leaktight.tables import FloatArray, read_table


def extract_columns(frame: Any) -> dict[str, pl.Series]:
    if is_pandas_dataframe(frame):
        return {_format_label(label): _convert_pandas_series(series) for label, series in frame.items()}
    table: pl.DataFrame = nw.from_native(frame).lazy().collect().to_polars()
    return table.to_dict()


def extract_index_levels(frame: Any, time_column: str) -> dict[str, pl.Series]:
    """Return the named levels of a pandas index. An unnamed datetime level gets the name `time_column`."""
    if not is_pandas_dataframe(frame):
        return {}
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    return {
        str(level.name or time_column): _convert_pandas_series(level.to_series())
        for level in levels
        if level.name or hasattr(level, "dayofweek")
    }


def parse_times(series: pl.Series, name: str) -> pl.Series:
    """Return the time column `name` as UTC datetimes in microseconds, or as floats."""
    if series.dtype == pl.String:
        series = read_table(series.to_frame(name))[name]
    if series.dtype in (pl.Date, pl.Datetime):
        return series.cast(pl.Datetime("us"))
    if series.dtype.is_numeric() or series.dtype.is_temporal():
        return series.to_physical().cast(pl.Float64).fill_nan(None)
    raise LeaktightError(f'time="{name}" must hold dates or numbers, and holds {series.drop_nulls().first()!r}.')


def to_numeric_times(timestamps: pl.Series) -> FloatArray:
    return timestamps.to_physical().to_numpy().astype(np.float64)


def _format_label(label: object) -> str:
    return "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def _convert_pandas_series(series: Any) -> pl.Series:
    if series.dtype.name.startswith("period"):
        series = series.dt.to_timestamp()
    try:
        needs_strings = series.dtype.name.startswith(("category", "interval"))
        return pl.Series((series.astype("string") if needs_strings else series).rename(None))
    except TypeError, ValueError:  # Objects of mixed types can still be compared by their `repr`.
        return pl.Series(series.map(repr).to_list())
