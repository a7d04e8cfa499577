"""The engine for tables larger than memory. Typed rows are streamed to a temporary file, which DuckDB queries."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import duckdb
import narwhals as nw
import polars as pl

from leaktight.core import LeaktightError
from leaktight.tables.engines.base import Engine, Frame, Query
from leaktight.tables.engines.memory_limits import get_ulimit_headroom
from leaktight.tables.rows import ROW_ID
from leaktight.tables.temporary_files import create_temporary_path

_BYTES_PER_THREAD = 750_000_000
_MAX_MEMORY_FRACTION = 0.35  # DuckDB's limit covers only its buffers, and the sample needs memory too.
_table_numbers = itertools.count()


@cache
def _get_connection() -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {
        "temp_directory": str(create_temporary_path(".spill")),
        "autoinstall_known_extensions": False,
    }
    connection = duckdb.connect(config=config)
    # DuckDB's defaults follow a container's limits, but not those of `ulimit`.
    [(thread_count, default_limit)] = connection.sql(
        "SELECT current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit'))"
    ).fetchall()
    available_bytes = min([default_limit, *get_ulimit_headroom()])
    limit = min(thread_count * _BYTES_PER_THREAD, int(available_bytes * _MAX_MEMORY_FRACTION))
    connection.execute(f"SET memory_limit = '{limit}B'; SET enable_progress_bar = false")
    return connection


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
        cause = str(error).partition("\n")[0]
        hint = "Allow more memory, or set TMPDIR to a directory with more free space."
        raise LeaktightError(f"{cause}\n{hint}") from None


class DuckDBEngine(Engine):
    name = "duckdb"

    def run_row_query(self, raw_frame: Any, query: Query) -> Frame:
        path = create_temporary_path(".parquet")
        query(raw_frame).sink_parquet(path, compression="lz4", row_group_size=122_880)
        return nw.from_native(_get_connection().read_parquet(str(path)))

    def collect(self, frame: Frame) -> pl.DataFrame:
        with _translate_errors():
            return super().collect(frame)

    def persist_frame(self, frame: Frame) -> Frame:
        name = f"persisted_{next(_table_numbers)}"
        with _translate_errors():
            frame.to_native().create(name)
        return nw.from_native(_get_connection().table(name))

    def create_frame(self, table: pl.DataFrame) -> Frame:
        return nw.from_native(_get_connection().from_arrow(table.to_arrow()))

    def with_hash(self, frame: Frame, keys: Sequence[str], alias: str) -> Frame:
        # DuckDB's list hash ignores leading zeros, and equates NULL with [] and [NULL].
        schema = frame.collect_schema()
        lengths = [f'len("{key}")' for key in keys if isinstance(schema[key], nw.List)]
        columns = ", ".join([*lengths, *(f'"{key}"' for key in keys)])
        hash_projection = f'(hash({columns})::HUGEINT - {2**63})::BIGINT AS "{alias}"'
        relation = frame.drop(alias, strict=False).to_native()
        return cast("Frame", nw.from_native(relation.project(f"*, {hash_projection}")))

    def cache_raw_frame(self, raw_frame: Any) -> Any:
        return raw_frame

    def _sort_rows(self, rows: Frame) -> pl.LazyFrame:
        path = create_temporary_path(".parquet")
        with _translate_errors():
            rows.sort(ROW_ID).to_native().write_parquet(str(path))
        return pl.scan_parquet(path, glob=False)
