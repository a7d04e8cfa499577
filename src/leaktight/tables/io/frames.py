"""Opening of tables that are already in memory, or in DuckDB or Spark."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from narwhals import dependencies

from leaktight.core import LeaktightError
from leaktight.tables.io.arrow import ArrowRows, convert_array, decode_extensions, get_supported_type, map_schema
from leaktight.tables.io.objects import SCALAR_TYPES, extract_attributes
from leaktight.tables.io.relations import open_relation
from leaktight.tables.io.source import Source, get_raw_key, rename_to_raw_keys
from leaktight.tables.limits import check_column_count

_OBJECTS_REASON = "it holds Python objects that are not numbers, dates, strings or vectors"


def is_spark_frame(table: Any) -> bool:
    return "pyspark" in sys.modules and (
        dependencies.is_pyspark_dataframe(table) or dependencies.is_pyspark_connect_dataframe(table)
    )


def open_frame(argument: Any, label: str) -> Source:
    if is_spark_frame(argument):
        keys = map(get_raw_key, range(len(argument.columns)))
        return Source(argument, label, tuple(argument.columns), argument.toDF(*keys))
    if dependencies.is_duckdb_relation(argument):
        check_column_count(len(argument.columns), label)
        return open_relation(argument, label)
    original = None
    if isinstance(argument, pl.DataFrame | pl.LazyFrame):
        table = argument.lazy()
        if any(isinstance(dtype, pl.Extension) for dtype in table.collect_schema().dtypes()):
            original = _wrap_table(table.collect().to_arrow())
    elif dependencies.is_pandas_dataframe(argument):
        return _open_pandas_frame(argument, label)
    elif hasattr(argument, "__arrow_c_stream__") and not hasattr(argument, "dtype"):
        arrow = pa.table(argument)
        original = _wrap_table(arrow)
        table = pl.DataFrame(arrow.cast(map_schema(arrow.schema, get_supported_type))).lazy()
    else:
        return _open_columns(argument, label, _list_array_columns(argument, label))
    header = tuple(table.collect_schema())
    check_column_count(len(header), label)
    return Source(argument, label, header, decode_extensions(rename_to_raw_keys(table, header)), original=original)


def _wrap_table(table: pa.Table) -> ArrowRows:
    return ArrowRows(table.schema, partial(list, [table]))


def convert_pandas_rows(source: Source) -> ArrowRows:
    """Convert the columns of a pandas source that have an Arrow type, with their dtype metadata."""
    frame, indices = source.original, []
    for index, name in enumerate(source.header[: frame.shape[1]]):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            if source.header.count(name) == 1:
                pa.array(frame.iloc[:, index], from_pandas=True)
                indices.append(index)
    frame = frame.iloc[:, indices].set_axis([source.header[index] for index in indices], axis=1)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    if not indices:  # A table without columns has no row count.
        table = pa.table([pa.nulls(source.row_count)] * 2, names=["", ""])
    return _wrap_table(table)


def as_series(values: Any) -> pl.Series:
    """Convert an array, a list or a series of any library. Raise `TypeError` for arbitrary Python objects."""
    if isinstance(values, pl.Series):
        return values
    if (pandas := sys.modules.get("pandas")) and isinstance(values, pandas.api.extensions.ExtensionArray):
        values = pandas.Series(values)
    if dependencies.is_pandas_series(values) or dependencies.is_pandas_index(values):
        values = _remove_pandas_dtypes(values)
        if hasattr(values.dtype, "tz") or hasattr(values.dtype, "pyarrow_dtype"):
            return convert_array(pa.array(values))
    if isinstance(values, list | tuple) or (hasattr(values, "dtype") and values.dtype == object):
        return _convert_objects(values)
    return pl.Series(values)


def _remove_pandas_dtypes(values: Any) -> Any:
    """Return a pandas series without a categorical, period, sparse or interval dtype."""
    pandas = sys.modules["pandas"]
    series = pandas.Series(values.array, copy=False)
    if isinstance(series.dtype, pandas.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        series = pandas.Series(series.cat.categories.array.take(codes, allow_fill=True))
    if isinstance(series.dtype, pandas.PeriodDtype):
        return series.dt.to_timestamp()
    if isinstance(series.dtype, pandas.SparseDtype):
        return series.sparse.to_dense()
    if isinstance(series.dtype, pandas.IntervalDtype):
        return series.astype("string")
    return series.where(series.notna(), None) if series.dtype == object else series


def _convert_objects(values: Any) -> pl.Series:
    """Preserve the type of uniform values. Scalars of mixed types become strings, as they would in a CSV file."""
    with suppress(pa.ArrowException, OverflowError):
        return convert_array(pa.array(values, from_pandas=True))
    if not all(isinstance(value, SCALAR_TYPES) for value in values):
        raise TypeError(_OBJECTS_REASON)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _open_pandas_frame(frame: Any, label: str) -> Source:
    """Include named and datetime index levels as columns. They are never features, but can be the group or time."""
    check_column_count(frame.shape[1], label)
    names = ["_".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    columns = [(name, series) for name, (_, series) in zip(names, frame.items(), strict=True)]
    index_columns: list[str] = []
    for level, level_name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        name = "index" if level_name is None else str(level_name)
        if (hasattr(values, "year") or level_name is not None) and name not in names + index_columns:
            index_columns.append(name)
            columns.append((name, values))
    # Copy-on-write protects the shallow copy from later in-place changes to `frame`.
    original = frame.copy(deep=False)
    return replace(_open_columns(frame, label, columns), index_columns=tuple(index_columns), original=original)


def _list_array_columns(argument: Any, label: str) -> list[tuple[str, Any]]:
    """Return the named columns of a mapping, a sparse matrix, or anything that NumPy converts to an array."""
    if isinstance(argument, Mapping):
        return [(str(name), values) for name, values in argument.items()]
    if hasattr(argument, "toarray"):
        check_column_count(argument.shape[1], label)
        argument = argument.toarray()
    array = np.asarray(argument, dtype=None if hasattr(argument, "dtype") else object)
    if array.dtype.names:
        return [(name, array[name]) for name in array.dtype.names]
    if array.ndim not in (1, 2):
        raise LeaktightError(
            f"{label} is not a table, but a {type(argument).__name__} with {array.ndim} dimensions.\n"
            "Pass a path, a pandas, Polars, Arrow, DuckDB or Spark table, or an array of rows."
        )
    array = array[:, None] if array.ndim == 1 else array
    check_column_count(array.shape[1], label)
    return [(f"x{index}", column) for index, column in enumerate(array.T)]


def _open_columns(argument: Any, label: str, columns: list[tuple[str, Any]]) -> Source:
    """Convert each column. One of Python objects becomes a struct of their attributes, and is marked unreadable."""
    raw_columns, unreadable_columns = {}, {}
    for index, (name, values) in enumerate(columns):
        try:
            raw_columns[get_raw_key(index)] = as_series(values)
        except Exception:  # A value can be of any class, and raise any exception.
            raw_columns[get_raw_key(index)] = extract_attributes(values)
            unreadable_columns[name] = _OBJECTS_REASON
    raw_frame = decode_extensions(pl.DataFrame(raw_columns).lazy())
    return Source(argument, label, tuple(name for name, _ in columns), raw_frame, unreadable_columns=unreadable_columns)
