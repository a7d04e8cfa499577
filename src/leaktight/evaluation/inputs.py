"""Stateless conversion of the user's rows to a model's input."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from leaktight.core import LeaktightError, format_suggestion
from leaktight.tables import Column, read_with_schema

_MISSING_TEXT_TOKEN = "_"  # Gives TF-IDF a vocabulary even in a fold where every text is missing.


def read_encoder_input(source: Any, columns: Sequence[Column], widths: Mapping[str, int]) -> pl.DataFrame:
    """Read `columns` from a file or frame, as the input of the default encoders."""
    return flatten_columns(_read_columns(source, columns), columns, widths)


def read_estimator_input(source: Any, columns: Sequence[Column]) -> Any:
    """Read `columns` from a file or frame, as the input of the user's estimator."""
    return to_estimator_frame(_read_columns(source, columns))


def select_columns(source: Any, names: Sequence[str]) -> Any:
    """Return the columns `names` of the frame `source`, with their dtypes unchanged."""
    frame = nw.from_native(source, eager_only=True)
    indices = {str(name): index for index, name in enumerate(frame.columns)}
    if missing := [name for name in names if name not in indices]:
        suggestion = format_suggestion(missing[0], indices, "Columns")
        raise LeaktightError(f'The model needs a column "{missing[0]}".\n{suggestion}')
    return frame.select(nw.nth([indices[name] for name in names])).to_native()


# Pipelines saved in format 1 refer to these three names, and pass `columns`, `widths` and `names` by keyword.
for_encoders, for_estimator, picked = read_encoder_input, read_estimator_input, select_columns


def to_estimator_frame(table: pl.DataFrame) -> Any:
    """Return `table` as a pandas frame if pandas is installed, since most estimators are written for it."""
    return table.to_pandas() if find_spec("pandas") else table


def compute_vector_widths(table: pl.DataFrame) -> dict[str, int]:
    vectors = (series for series in table.iter_columns() if series.dtype.is_nested())
    return {series.name: int(series.list.len().fill_null(1).to_numpy().max()) for series in vectors}


def flatten_columns(table: pl.DataFrame, columns: Sequence[Column], widths: Mapping[str, int]) -> pl.DataFrame:
    """Return columns of floats (finite or NaN) and of non-null strings. A date or a vector becomes several floats."""
    return pl.DataFrame(
        [series for column in columns for series in _flatten_column(table[column.name], column, widths)]
    )


def _read_columns(source: Any, columns: Sequence[Column]) -> pl.DataFrame:
    schema = {column.name: column for column in columns}
    return read_with_schema(source, schema).to_named_frame(list(schema))


def _flatten_column(series: pl.Series, column: Column, widths: Mapping[str, int]) -> list[pl.Series]:
    if column.kind == "number":
        return [_to_finite_floats(series)]
    if column.kind == "text":
        return [series.fill_null(_MISSING_TEXT_TOKEN)]
    if column.kind == "date":
        components = {"time": series.dt.epoch("s"), "month": series.dt.month(), "weekday": series.dt.weekday()}
    elif column.kind == "vector":
        components = {str(index): series.list.get(index, null_on_oob=True) for index in range(widths[column.name])}
    else:
        return [series.fill_null("")]
    return [_to_finite_floats(values).alias(f"{column.name}[{name}]") for name, values in components.items()]


def _to_finite_floats(series: pl.Series) -> pl.Series:
    values = series.cast(pl.Float64).to_numpy()
    return pl.Series(series.name, np.where(np.isfinite(values), values, np.nan))
