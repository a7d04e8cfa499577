"""DuckDB relations, copied to Parquet and restored from it without loss."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from pyarrow import parquet

from leaktight.tables.io.arrow import ArrowRows, read_parquet_tables
from leaktight.tables.io.source import Source, get_raw_key
from leaktight.tables.names import deduplicate_names
from leaktight.tables.temporary_files import create_temporary_path

# Parquet rounds these types or has no equivalent that Polars reads. Their text form is exact.
_TEXT_ENCODED_TYPE = re.compile(r"\b(U?HUGEINT|BIGNUM|UUID|INTERVAL|JSON|TIME WITH TIME ZONE)\b")


def open_relation(relation: Any, label: str) -> Source:
    """Write `relation` to Parquet once, which fixes its otherwise undefined row order."""
    names = deduplicate_names(relation.columns)
    projections, raw_columns = [], []
    duration_projections: list[str] = []
    for index, (name, data_type) in enumerate(zip(names, map(str, relation.types), strict=True)):
        cast = "::VARCHAR" if _TEXT_ENCODED_TYPE.search(data_type) else ""
        projections.append(f"#{index + 1}{cast} AS {_quote_identifier(name)}")
        raw_column = pl.nth(index)
        if data_type == "INTERVAL":
            raw_column = pl.nth(len(names) + len(duration_projections)).cast(pl.Duration("us"))
            duration_projections.append(f"(epoch(#{index + 1}) * 1e6)::BIGINT")
        raw_columns.append(raw_column.alias(get_raw_key(index)))
    path = create_temporary_path(".parquet")
    relation.project(", ".join(projections + duration_projections)).write_parquet(str(path))
    original = ArrowRows(parquet.read_schema(path), partial(read_parquet_tables, [path]))
    table = pl.scan_parquet(path, glob=False).select(raw_columns)
    return Source(relation, label, names, table, original=original)


def restore_relation(path: Path, sources: Sequence[Source]) -> Any:
    """Read `path` on the first source's connection, with each type that all sources agree on."""
    types = [
        dict(zip(source.raw_keys, map(str, getattr(source.argument, "types", ())), strict=False)) for source in sources
    ]
    columns = []
    for index, name in enumerate(parquet.read_schema(path).names):
        data_type, *other_types = {source_types.get(name) for source_types in types}
        cast = f"::{data_type}" if data_type and not other_types else ""
        columns.append(f"#{index + 1}{cast} AS {_quote_identifier(name)}")
    literal = str(path).replace("'", "''")
    query = f"SELECT {', '.join(columns)} FROM read_parquet('{literal}')"
    return sources[0].argument.query("leaktight_input", query)


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
