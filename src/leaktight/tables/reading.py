"""Reading of one table or column, for callers that need no roles or partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from leaktight.core import LeaktightError
from leaktight.tables.columns import Column, ColumnKind
from leaktight.tables.conversion import build_conversion_notices, convert_sources
from leaktight.tables.engines import Engine, collect
from leaktight.tables.io import is_spark_frame, open_source
from leaktight.tables.loader import load_dataset
from leaktight.tables.names import find_column
from leaktight.tables.options import ReadArgument, ReadOptions
from leaktight.tables.rows import PARTITION, ROW_ID, TEST
from leaktight.tables.sample import Sample
from leaktight.tables.sampling import add_weights


def read_table(table: Any, read: ReadArgument = None, expected_columns: Sequence[str] = ()) -> pl.DataFrame:
    """Return all rows, typed, under their original column names. Unreadable columns are omitted."""
    dataset = load_dataset(_collect_spark_frame(table), engine="polars", read=read, expected_columns=expected_columns)
    rows = collect(dataset.frame).sort(ROW_ID)
    return pl.DataFrame({name: rows[column.key] for name, column in dataset.columns.items()})


def infer_series_type(series: pl.Series) -> tuple[ColumnKind, pl.Series]:
    """Return the kind of `series`, and its typed values."""
    name = series.name or "values"
    dataset = load_dataset(series.to_frame(name), engine="polars")
    if dataset.unreadable_columns:
        raise LeaktightError(f'"{name}" cannot be read: {dataset.unreadable_columns[name]}.')
    return dataset.columns[name].kind, collect(dataset.frame)[dataset.get_key(name)].alias(series.name)


def read_with_schema(
    table: Any, columns: Mapping[str, Column], read: ReadArgument = None, target: str | None = None
) -> Sample:
    """Return the rows of `table`, parsed with the types and formats of `columns`, however few the rows are.

    If `target` is one of the `columns`, it retains labels such as "None".
    """
    options = ReadOptions.parse(read)
    source = open_source(_collect_spark_frame(table), "data", options, columns)
    aliases = {find_column("feature", name, source.raw_keys, source.label): name for name in columns}
    sources, label_columns = [replace(source, aliases=aliases)], [target] if target else []
    converted = convert_sources(
        sources, list(columns), Engine(), options, label_columns=label_columns, known_columns=columns
    )
    for conversion in converted.conversions:
        expected, actual = columns[conversion.column.name], conversion.column
        has_other_kind = expected.kind in ("number", "date", "vector") and actual.kind != expected.kind
        has_other_length = actual.kind == "vector" and actual.read_as not in (expected.read_as, "empty")
        is_unreadable = conversion.unreadable_reason or actual.name in source.unreadable_columns
        if has_other_kind or has_other_length or is_unreadable:
            raise LeaktightError(
                f'In {source.label}, some values of "{actual.name}" are not {expected.read_as}, '
                "as they were in training. Correct or delete them."
            )
    build_conversion_notices(converted.conversions, strict_columns=columns, unused_columns=())  # Raises on ambiguity.
    rows = collect(converted.frames[0]).with_columns(pl.lit(TEST, pl.Int8).alias(PARTITION))
    return Sample(add_weights(rows, 1), columns, None)


def _collect_spark_frame(table: Any) -> Any:
    return table.toArrow() if is_spark_frame(table) else table
