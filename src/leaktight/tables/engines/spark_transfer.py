"""Conversion of a Polars query's result to a Spark frame, in batches and without changing values.

Executors do not have Leaktight installed. Functions that run there are closures, which are pickled
by value, and refer to no other function of this module.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import reduce
from typing import Any

import polars as pl
import pyarrow
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from leaktight.core import LeaktightError
from leaktight.tables.engines.base import Query

_CELLS_PER_BATCH = 5_000_000  # About 40 MB of numbers, which fits Spark's default driver heap.
_SPARK_DTYPES: dict[Any, Any] = {
    pl.UInt8: pl.Int16,
    pl.UInt16: pl.Int32,
    pl.UInt32: pl.Int64,
    pl.UInt64: pl.Decimal(20, 0),
    pl.Int128: pl.Decimal(38, 0),
    pl.UInt128: pl.Decimal(38, 0),
    pl.Float16: pl.Float32,
    pl.Duration: pl.Duration("us"),
    **dict.fromkeys([pl.Categorical, pl.Enum, pl.Null, pl.Time], pl.String),
}


def upload_batches(session: Any, table: pl.LazyFrame) -> Any:
    """Stream `table` through the driver, and checkpoint each batch on the executors."""
    schema = table.collect_schema()
    spark_schema, convert_batch = _build_converter(schema)

    def upload_batch(batch: pl.DataFrame) -> Any:
        try:
            converted = convert_batch(batch)
        except ValueError as error:
            raise LeaktightError(str(error)) from None
        return session.createDataFrame(converted, spark_schema).localCheckpoint()

    batches = table.collect_batches(chunk_size=_get_batch_row_count(schema))
    frames = [upload_batch(batch) for batch in batches] or [upload_batch(schema.to_frame())]
    return reduce(lambda left, right: left.union(right), frames)


def scan_on_executors(session: Any, raw_frame: pl.LazyFrame, query: Query) -> Any:
    """Run the row-wise `query` on slices of the Parquet scan `raw_frame`, in parallel."""
    spark_schema, convert_batch = _build_converter(query(raw_frame).collect_schema())
    row_count = raw_frame.select(pl.len()).collect().item()
    batch_row_count = _get_batch_row_count(raw_frame.collect_schema())
    driver_directory = os.getcwd()

    def read_slices(offset_batches: Iterator[Any]) -> Iterator[Any]:
        # Relative paths in `raw_frame` resolve against the driver's working directory.
        directory = driver_directory if os.path.isdir(driver_directory) else os.curdir
        for offsets in offset_batches:
            for offset in offsets["id"].to_pylist():
                with chdir(directory):
                    batch = query(raw_frame.slice(offset, batch_row_count)).collect()
                yield from convert_batch(batch).to_batches()

    offsets = range(0, row_count, batch_row_count)
    tasks = session.range(0, row_count, batch_row_count, numPartitions=max(1, len(offsets)))
    return tasks.mapInArrow(read_slices, spark_schema)


def _get_batch_row_count(schema: pl.Schema) -> int:
    return max(1, _CELLS_PER_BATCH // len(schema))


def _get_spark_dtype(dtype: Any) -> Any:
    """Return the closest Polars type to `dtype` that has a Spark equivalent."""
    match dtype:
        case pl.List() | pl.Array():
            return pl.List(_get_spark_dtype(dtype.inner))
        case pl.Struct():
            return pl.Struct({field.name: _get_spark_dtype(field.dtype) for field in dtype.fields})
        case pl.Datetime():
            return pl.Datetime("us", dtype.time_zone)
        case pl.BaseExtension():
            return _get_spark_dtype(dtype.ext_storage())
    return _SPARK_DTYPES.get(dtype.base_type(), dtype)


def _build_converter(schema: pl.Schema) -> tuple[Any, Callable[[pl.DataFrame], Any]]:
    """Return the Spark schema for `schema`, and a function that casts a batch to it as Arrow.

    The function raises `ValueError` if a cast would change a value.
    """
    supported_schema = pl.Schema({name: _get_spark_dtype(dtype) for name, dtype in schema.items()})
    spark_schema = from_arrow_schema(supported_schema.to_frame().to_arrow().schema, prefer_timestamp_ntz=True)
    arrow_schema = to_arrow_schema(spark_schema, timezone="UTC")

    def convert_batch(batch: pl.DataFrame) -> Any:
        arrays = []
        for column, field in zip(batch, arrow_schema, strict=True):
            try:
                # Arrow has no 128-bit integers. Unlike Polars, it rejects a cast that truncates.
                is_integer = column.dtype.is_integer()
                exported = column.cast(supported_schema[column.name]) if is_integer else column
                arrays.append(exported.to_arrow().cast(field.type))
            except pyarrow.ArrowException, pl.exceptions.PolarsError:
                raise ValueError(
                    f"A column of type {column.dtype} has values that Spark's {field.type} cannot "
                    'represent. Use engine="duckdb", or cast the column.'
                ) from None
        return pyarrow.Table.from_arrays(arrays, schema=arrow_schema)

    return spark_schema, convert_batch
