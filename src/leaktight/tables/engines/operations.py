"""Choice of an engine, and operations that dispatch to the engine of a frame."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, cast

import narwhals as nw
import polars as pl
from narwhals import dependencies

from leaktight.core import LeaktightError, validate_choice
from leaktight.tables.engines.base import Engine, Frame
from leaktight.tables.engines.memory_limits import disable_allocator_reserves
from leaktight.tables.io import Source, is_spark_frame, translate_read_errors

_MAX_IN_MEMORY_CELLS = 150_000_000  # About 1.5 GB once typed, and twice that during queries.
_BYTES_PER_CELL, _COMPRESSION_RATIO = 6, 4  # Typical of delimited text.


def choose_engine(name: str | None, sources: Sequence[Source]) -> Engine:
    """Return the engine `name`. The default is the sources' own engine, DuckDB for large files, or else Polars."""
    spark_frames = [source.argument for source in sources if is_spark_frame(source.argument)]
    if name is None:
        has_relation = any(dependencies.is_duckdb_relation(source.argument) for source in sources)
        is_large = sum(map(_estimate_cell_count, sources)) > _MAX_IN_MEMORY_CELLS
        name = "spark" if spark_frames else "duckdb" if has_relation or is_large else "polars"
    if validate_choice("engine", name, ["polars", "duckdb", "spark"]) != "spark" and spark_frames:
        raise LeaktightError(f'A Spark frame stays on Spark. Omit engine="{name}".')
    return _create_engine(name, spark_frames[0].sparkSession if spark_frames else None)


def _estimate_cell_count(source: Source) -> int:
    """Estimate the cells in the source's files from their bytes, so that a long text or a vector counts as many."""
    compression_ratio = _COMPRESSION_RATIO if source.suffix.count(".") > 1 else 1
    cell_count = compression_ratio * sum(file.stat().st_size for file in source.files) // _BYTES_PER_CELL
    if source.path and source.file_type in ("parquet", "arrow"):
        with translate_read_errors(source.label):
            row_count: int = source.raw_frame.select(pl.len()).collect().item()
        return max(cell_count, row_count * len(source.header))
    return cell_count


def _create_engine(name: str, session: Any) -> Engine:
    if name == "duckdb":
        disable_allocator_reserves()
        from leaktight.tables.engines.duckdb_engine import DuckDBEngine

        return DuckDBEngine()
    if name == "spark":
        if find_spec("pyspark") is None:
            raise LeaktightError('Spark is not installed. Run: pip install "pyspark>=4" pandas')
        from leaktight.tables.engines.spark_engine import SparkEngine

        return SparkEngine(session)
    return Engine()


def get_engine(frame: Frame) -> Engine:
    native = frame.to_native()
    if is_spark_frame(native):
        return _create_engine("spark", native.sparkSession)
    return _create_engine("duckdb" if dependencies.is_duckdb_relation(native) else "polars", None)


def collect(frame: Frame) -> pl.DataFrame:
    """Run a query and return its result, which must fit in memory."""
    engine = get_engine(frame)
    table = engine.collect(frame)
    if engine.name == "polars":
        return table
    # DuckDB sums integers in 128 bits.
    return table.with_columns(pl.selectors.by_dtype(pl.Int128, pl.Decimal(38, 0)).cast(pl.Int64))


def persist_frame(frame: Frame) -> Frame:
    """Run a query and store its result on the engine, so that later queries do not recompute it."""
    return get_engine(frame).persist_frame(frame)


def with_hash(frame: Frame, keys: Sequence[str], alias: str) -> Frame:
    """Add a signed 64-bit hash of the columns `keys`. Nulls hash equally, and so do 0 and -0.

    Each engine has its own hash function, so no result may depend on the value.
    """
    return get_engine(frame).with_hash(frame, keys, alias)


def create_frame_like(frame: Frame, columns: Mapping[str, Any]) -> Frame:
    """Return the arrays `columns` as a frame on the engine of `frame`, so that the two can be joined."""
    return get_engine(frame).create_frame(pl.DataFrame(dict(columns)))


def filter_by_keys(frame: Frame, key: str, values: Any) -> Frame:
    """Return the rows whose column `key` is in `values`. DuckDB's `is_in` is linear in their number, unlike a join."""
    if get_engine(frame).name == "polars":
        is_selected = pl.col(key).is_in(pl.Series(values).implode())
        return cast("Frame", nw.from_native(frame.to_native().filter(is_selected)))
    return frame.join(create_frame_like(frame, {key: values}), on=key, how="semi")
