"""The engine for tables on a cluster. Only counts and bounded samples are collected on the driver.

Polars parses every file, because Spark's readers accept other inputs and infer other types.
`raw_frame` is therefore a Spark frame only if the caller passed one.
"""

import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, cast
from weakref import WeakValueDictionary

import narwhals as nw
import polars as pl
from narwhals.dependencies import is_pyspark_dataframe
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession, functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import ArrayType, DataType

from leaktight.core import LeaktightError
from leaktight.tables.engines.base import Engine, Frame, Query
from leaktight.tables.engines.spark_transfer import scan_on_executors, upload_batches
from leaktight.tables.io import Source
from leaktight.tables.rows import ROW_ID

_MAX_SUMMARY_ROWS = 20  # Batch summaries that are collected. It bounds the driver's memory.
_PANDAS_WARNING = "PySpark does not yet fully support pandas"  # No batch passes through pandas.
_WRITE_SETTINGS = {
    "spark.sql.caseSensitive": "true",  # By default, columns `a` and `A` are duplicates.
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",  # INT96 has no UTC flag.
}
# Queries over Parquet files, which executors can read in slices. A LazyFrame is not hashable.
_parquet_scans_by_id: WeakValueDictionary[int, pl.LazyFrame] = WeakValueDictionary()


class SparkEngine(Engine):
    name = "spark"

    def __init__(self, session: Any = None) -> None:
        try:
            self.session = session or SparkSession.getActiveSession() or _create_session()
        except Exception as error:  # PySpark, Py4J and the shell each raise their own exception types.
            cause = str(error).partition("\n")[0]
            raise LeaktightError(f"Spark did not start: {cause}\nIt needs Java 17.") from None

    def attach_source(self, source: Source, head_row_count: int) -> tuple[Source, pl.DataFrame]:
        if isinstance(source.raw_frame, pl.LazyFrame):
            attached_source, head = super().attach_source(source, head_row_count)
            if _scans_original_parquet(source):
                _parquet_scans_by_id[id(attached_source.raw_frame)] = attached_source.raw_frame
            return attached_source, head
        with _translate_errors(f"read {source.label}"):
            raw_frame = _add_row_ids(source.raw_frame)
            head = pl.DataFrame(raw_frame.filter(functions.col(ROW_ID) < head_row_count).toArrow()).sort(ROW_ID)
        return source.with_raw_frame(raw_frame), head

    def _run_query(self, raw_frame: Any, query: Query) -> Any:
        """Return the result of a row-wise `query` as a checkpointed Spark frame."""
        if not isinstance(raw_frame, pl.LazyFrame):
            return _map_batches(raw_frame, query).localCheckpoint()
        if id(raw_frame) not in _parquet_scans_by_id:
            return upload_batches(self.session, query(raw_frame))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _PANDAS_WARNING)
            return scan_on_executors(self.session, raw_frame, query).localCheckpoint()

    def run_summary_query(self, raw_frame: Any, query: Query) -> pl.DataFrame:
        if isinstance(raw_frame, pl.LazyFrame):
            return super().run_summary_query(raw_frame, query)
        summaries = _map_batches(raw_frame, query)
        is_non_empty = reduce(
            lambda left, right: left | right, (functions.size(name) > 0 for name in summaries.columns)
        )
        return pl.DataFrame(summaries.filter(is_non_empty).limit(_MAX_SUMMARY_ROWS).toArrow())

    def run_row_query(self, raw_frame: Any, query: Query) -> Frame:
        with _translate_errors("convert the values, for which its executors need Polars and PyArrow"):
            return _wrap_frame(self._run_query(raw_frame, query))

    def collect(self, frame: Frame) -> pl.DataFrame:
        with _translate_errors("run a query"):
            return pl.DataFrame(frame.to_native().toArrow())

    def persist_frame(self, frame: Frame) -> Frame:
        with _translate_errors("run a query"):
            return _wrap_frame(frame.to_native().localCheckpoint())

    def create_frame(self, table: pl.DataFrame) -> Frame:
        supported_table = table.with_columns(
            pl.selectors.unsigned_integer().cast(pl.Int64),
            pl.selectors.by_dtype(pl.Categorical, pl.Enum, pl.Null).cast(pl.String),
        )
        return _wrap_frame(self.session.createDataFrame(supported_table.to_arrow(), _get_spark_schema(supported_table)))

    def with_hash(self, frame: Frame, keys: Sequence[str], alias: str) -> Frame:
        table = frame.to_native()
        columns = (_mark_nulls(functions.col(key), table.schema[key].dataType) for key in keys)
        return _wrap_frame(table.withColumn(alias, functions.xxhash64(*columns)))

    def cache_raw_frame(self, raw_frame: Any) -> Any:
        if not isinstance(raw_frame, pl.LazyFrame):
            return raw_frame
        with _translate_errors("load the rows"):
            return self._run_query(raw_frame, lambda rows: rows)

    def select_raw_rows(self, raw_frames: Sequence[Any], rows: Frame) -> Any:
        concatenated = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), raw_frames)
        return concatenated.join(rows.to_native(), ROW_ID).orderBy(ROW_ID)


def _scans_original_parquet(source: Source) -> bool:
    """False for a converted copy in the driver's temporary directory, which executors lack."""
    if not (source.path and source.file_type == "parquet"):
        return False
    return f"[{source.files[0]}" in source.raw_frame.explain(optimized=False)


def _mark_nulls(column: Any, data_type: DataType) -> Any:
    """Add null flags and array lengths at every depth: xxhash64 skips nulls and flattens arrays."""
    if not isinstance(data_type, ArrayType):
        return functions.struct(functions.isnull(column), column)
    elements = functions.transform(column, lambda element: _mark_nulls(element, data_type.elementType))
    return functions.struct(functions.isnull(column), functions.size(column), elements)


def _create_session() -> Any:
    """Start a session from Spark's own settings, with logging off, because `_translate_errors` reports failures."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _PANDAS_WARNING)
        session = SparkSession.builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    if is_pyspark_dataframe(session.range(0)):  # Spark Connect has no context.
        context = session.sparkContext
        context.setLogLevel("OFF")
        if context.master.startswith("local") and "PYSPARK_PYTHON" not in os.environ:
            context.pythonExec = sys.executable  # The `python3` on the path may have no Polars.
    return session


def write_parquet_directory(table: Any, path: Path) -> None:
    """Write each partition from its executor. Parquet is the only format whose directory is read as one table."""
    with _translate_errors(f"write {path.name}"), _override_settings(table.sparkSession):
        table.write.parquet(str(path.absolute()))


@contextmanager
def _override_settings(session: Any) -> Iterator[None]:
    """Apply `_WRITE_SETTINGS`, then restore the previous values: the caller may own `session`."""
    previous = {name: session.conf.get(name) for name in _WRITE_SETTINGS}
    try:
        for name, value in _WRITE_SETTINGS.items():
            session.conf.set(name, value)
        yield
    finally:
        for name, value in previous.items():
            session.conf.set(name, value)


@contextmanager
def _translate_errors(action: str) -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError) as error:
        lines = str(error).strip().splitlines()
        # A worker's traceback ends with its cause.
        cause = next((line for line in lines if re.match(r"[\w.]+Error: ", line)), None)
        cause = cause or " ".join(lines[:2])
        if cause.startswith("ModuleNotFoundError"):
            cause += "\nBefore the session starts, set PYSPARK_PYTHON to a Python that has it."
        raise LeaktightError(f"Spark could not {action}: {cause}") from error


def _wrap_frame(table: Any) -> Frame:
    return cast("Frame", nw.from_native(table))


def _get_spark_schema(table: pl.DataFrame) -> Any:
    return from_arrow_schema(table.clear().to_arrow().schema, prefer_timestamp_ntz=True)


def _add_row_ids(table: Any) -> Any:
    """Add `ROW_ID` without a shuffle: number the rows within each Spark partition, then add its offset.

    The checkpoint fixes the numbers, which could otherwise change when a task is retried.
    """
    serials = {"partition": functions.spark_partition_id(), "serial": functions.monotonically_increasing_id()}
    numbered = table.withColumns(serials).localCheckpoint()
    partitions = numbered.groupBy("partition").agg(functions.min("serial"), functions.count("*")).collect()
    offsets, first_row_id = [], 0
    for partition, first_serial, row_count in sorted(partitions):
        offsets.append((partition, first_row_id - first_serial))
        first_row_id += row_count
    schema = numbered.select("partition", functions.col("serial").alias("offset")).schema
    offset_table = functions.broadcast(table.sparkSession.createDataFrame(offsets, schema))
    row_id = (functions.col("serial") + functions.col("offset")).alias(ROW_ID)
    return numbered.join(offset_table, "partition").select(row_id, *table.columns)


def _map_batches(raw_frame: Any, query: Query) -> Any:
    """Run the Polars `query` on each batch of rows, on the executors."""
    schema = _get_spark_schema(query(pl.DataFrame(raw_frame.limit(0).toArrow()).lazy()).collect())
    arrow_schema = to_arrow_schema(schema, timezone="UTC")

    def convert_batches(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            table = query(pl.DataFrame(batch).lazy()).collect()
            yield from table.to_arrow().cast(arrow_schema).to_batches()

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _PANDAS_WARNING)
        return raw_frame.mapInArrow(convert_batches, schema)
