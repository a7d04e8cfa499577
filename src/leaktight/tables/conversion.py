"""Conversion of all raw values to typed columns.

Each column's parser is inferred from a sample of the first rows, and then applied to all rows. Values that fail to
parse are added to the sample, and the inference is repeated until none fails.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import narwhals as nw
import polars as pl

from leaktight.core import LeaktightError
from leaktight.tables.columns import Column
from leaktight.tables.engines import Engine, Frame, Query, collect
from leaktight.tables.inference.column_conversion import ColumnConversion, ColumnRequest
from leaktight.tables.inference.digit_dates import may_hold_digit_dates
from leaktight.tables.inference.parsing import ColumnSample
from leaktight.tables.inference.strings import infer_string_kind
from leaktight.tables.inference.type_inference import infer_conversions
from leaktight.tables.io import translate_read_errors
from leaktight.tables.io.objects import expand_polars_objects
from leaktight.tables.io.source import Source, get_raw_key, join_with_or
from leaktight.tables.layout import check_single_header
from leaktight.tables.nested import derive_columns, find_frequent_elements, serialize_value
from leaktight.tables.options import ReadOptions
from leaktight.tables.rows import ROW_ID, add_row_ids, hash_to_uniform

_HAS_FAILURE = "has_failure"
# Rows in the first sample. A wide table gets fewer, which bounds the time of inference.
_MIN_HEAD_ROWS, _MAX_HEAD_ROWS, _MAX_HEAD_CELLS = 100, 1_000, 500_000
_MAX_ADDED_FAILURES = 1_000  # Unparsed values that one pass adds to a column's sample.
_MAX_DISTINCT_DATES = 5_000  # Values added to the sample of a column that may hold dates.
_STRING_SAMPLE_ROWS = 4_000  # Rows from which string columns are classified.
_STRING_SAMPLE_SEED = 0  # Fixed, because a column's kind must not depend on the user's `seed`.
_EMPTY_LINE_COLUMNS = 32  # A row that is null in this many columns is almost always an empty line.
_MAX_LISTED_FAILURES, _MAX_LISTED_CHARACTERS = 5, 40  # Of the unparsed values in a notice.


@dataclass(frozen=True)
class ConvertedTables:
    """The typed rows of each source. `ROW_ID` continues from one frame to the next."""

    frames: list[Frame]
    sources: list[Source]
    conversions: list[ColumnConversion]


@dataclass
class _TableState:
    """The source at position `index`, during conversion. `stages` compute the columns derived from nested ones."""

    index: int
    source: Source
    head: pl.DataFrame
    samples: dict[str, ColumnSample]
    stages: list[list[pl.Expr]] = field(default_factory=list)

    def build_stage_query(self) -> Query:
        """Return a query that refers to nothing in this package, which Spark's executors do not have."""
        stages = tuple(self.stages)
        return lambda raw_frame: reduce(lambda frame, stage: frame.with_columns(stage), stages, raw_frame)


class _TypedRows(NamedTuple):
    frame: Frame
    row_count: int
    has_failures: bool


def convert_sources(
    sources: Sequence[Source],
    names: Sequence[str],
    engine: Engine,
    options: ReadOptions,
    *,
    label_columns: Collection[str] = (),
    key_columns: Collection[str] = (),
    known_columns: Mapping[str, Column] | None = None,
    decode_numeric_dates: bool = False,
    time_columns: Collection[str] = (),
    expandable_columns: Collection[str] = (),
) -> ConvertedTables:
    """Infer one type for each of the columns `names`, and convert every source to those types.

    A nested column in `expandable_columns` is expanded into scalar columns. `ColumnRequest` explains the other options.
    """
    names, expandable_columns, key_columns = list(names), set(expandable_columns), set(key_columns)
    sources = [expand_polars_objects(source, expandable_columns) for source in sources]
    head_row_count = min(_MAX_HEAD_ROWS, max(_MIN_HEAD_ROWS, _MAX_HEAD_CELLS // len(names)))
    tables = [_attach_table(index, source, engine, head_row_count) for index, source in enumerate(sources)]
    while True:
        for source, table in zip(sources, tables, strict=True):
            check_single_header(source, table.samples)
        requests = [
            ColumnRequest(
                name=name,
                key=known_columns[name].key if known_columns else f"c{column_index}",
                samples={table.index: table.samples[name] for table in tables if name in table.samples},
                is_label=name in label_columns,
                is_key=name in key_columns,
                known_column=known_columns[name] if known_columns else None,
                decode_numeric_dates=decode_numeric_dates,
                is_time=name in time_columns,
            )
            for column_index, name in enumerate(names)
        ]
        conversions = infer_conversions(requests, [table.source for table in tables], options)
        nested_names = [
            request.name
            for request, conversion in zip(requests, conversions, strict=True)
            if conversion.unreadable_reason
            and request.name in expandable_columns
            and any(sample.values.dtype.is_nested() for sample in request.samples.values())
        ]
        for name in nested_names:
            derived_names = _expand_column(name, tables, engine)
            names += derived_names
            expandable_columns.update(derived_names)
            key_columns.add(name)
        if not nested_names and (converted := _try_conversions(tables, conversions, engine)):
            pairs = zip(converted.sources, sources, strict=True)
            return replace(converted, sources=[replace(source, header=original.header) for source, original in pairs])


def _attach_table(index: int, source: Source, engine: Engine, head_row_count: int) -> _TableState:
    with translate_read_errors(source):
        attached_source, head = engine.attach_source(source, head_row_count)
        samples = {name: ColumnSample.from_series(head[key]) for name, key in source.raw_keys.items()}
        table = _TableState(index, attached_source, head, samples)
        _extend_date_samples(table, list(samples), engine)
    return table


def _extend_date_samples(table: _TableState, names: Sequence[str], engine: Engine) -> None:
    """Add distinct values from all rows, because the head of a sorted table may hold only one date."""
    keys = {name: table.source.raw_keys[name] for name in names if may_hold_digit_dates(table.samples[name])}
    if not keys:
        return
    distinct_lists = [
        table.samples[name].get_expr(key).unique(maintain_order=True).head(_MAX_DISTINCT_DATES).implode()
        for name, key in keys.items()
    ]
    apply_stages = table.build_stage_query()
    values = engine.run_summary_query(table.source.raw_frame, lambda frame: apply_stages(frame).select(distinct_lists))
    for name, key in keys.items():
        table.samples[name] = table.samples[name].append_values(values[key])


def _expand_column(name: str, tables: Sequence[_TableState], engine: Engine) -> list[str]:
    """Serialize the nested column `name`, add its derived columns and return their names."""
    owners = [(table, table.source.raw_keys[name]) for table in tables if name in table.samples]
    columns = [(table.source.raw_frame, table.build_stage_query(), key, table.head[key].dtype) for table, key in owners]
    elements = find_frequent_elements(columns, engine)
    derived_by_table = [derive_columns(key, table.head[key].dtype, elements) for table, key in owners]
    suffixes = {
        f"{name}[{suffix}]": suffix
        for expressions in derived_by_table
        for suffix in expressions
        if not any(f"{name}[{suffix}]" in table.samples for table in tables)
    }
    for (table, key), expressions in zip(owners, derived_by_table, strict=True):
        source = table.source
        stage = [serialize_value(pl.col(key), table.head[key].dtype).alias(key)]
        stage += [
            expressions.get(suffix, pl.lit(None, pl.String)).alias(get_raw_key(index))
            for index, suffix in enumerate(suffixes.values(), len(source.header))
        ]
        table.stages.append(stage)
        table.head = table.head.with_columns(stage)
        # A column of Python objects arrives as a struct of their attributes, so it is now readable.
        unreadable = {column: reason for column, reason in source.unreadable_columns.items() if column != name}
        table.source = replace(source, header=(*source.header, *suffixes), scan=None, unreadable_columns=unreadable)
        for column in (name, *suffixes):
            table.samples[column] = ColumnSample.from_series(table.head[table.source.raw_keys[column]])
        _extend_date_samples(table, list(suffixes), engine)
    return list(suffixes)


def _try_conversions(
    tables: Sequence[_TableState], conversions: list[ColumnConversion], engine: Engine
) -> ConvertedTables | None:
    """Convert all rows. If some values fail to parse, add them to the tables' samples and return None."""
    frames, sources, first_row_id, has_failures = [], [], 0, False
    for table in tables:
        source = table.source
        with translate_read_errors(source):
            typed_rows = _convert_table(table, conversions, first_row_id, engine)
            if typed_rows.has_failures:
                has_failures = True
                failures = engine.run_summary_query(source.raw_frame, _build_failure_query(table, conversions))
                for name, key in source.raw_keys.items():
                    if key in failures:
                        table.samples[name] = table.samples[name].append_values(failures[key])
        if not typed_rows.row_count:
            raise LeaktightError(f"{source.label} has a header but no rows. Pass a table with both.")
        frames.append(typed_rows.frame)
        sources.append(replace(source, row_count=typed_rows.row_count))
        first_row_id += typed_rows.row_count
    return None if has_failures else ConvertedTables(frames, sources, conversions)


def _convert_table(
    table: _TableState, conversions: list[ColumnConversion], first_row_id: int, engine: Engine
) -> _TypedRows:
    source, index, apply_stages = table.source, table.index, table.build_stage_query()
    column_keys = [conversion.column.key for conversion in conversions]

    def run_conversion(raw_frame: Any, typed_keys: Collection[str], *extra_failures: pl.Expr) -> _TypedRows:
        pending = [conversion for conversion in conversions if conversion.column.key not in typed_keys]
        values = _build_value_exprs(pending, index)
        builders = filter(None, (conversion.failure_builders.get(index) for conversion in pending))
        has_failure = join_with_or([*(build() for build in builders), *extra_failures])
        selected = [pl.col(ROW_ID) + first_row_id, *column_keys, has_failure.alias(_HAS_FAILURE)]
        frame = engine.run_row_query(raw_frame, lambda rows: apply_stages(rows).with_columns(values).select(selected))
        counts = frame.select(nw.len(), nw.col(_HAS_FAILURE).cast(nw.Int64).sum())
        row_count, failure_count = collect(counts).row(0)
        return _TypedRows(frame.drop(_HAS_FAILURE), row_count, bool(failure_count))

    native = {
        source.raw_keys[conversion.column.name]: conversion
        for conversion in conversions
        if index in conversion.native_dtypes
    }
    if source.scan and native:
        # Parsing numbers in the CSV reader halves the time. That cannot report which value failed, or distinguish an
        # empty line from a row of spaces, so such files fall back to parsing strings.
        dtypes = {key: conversion.native_dtypes[index] for key, conversion in native.items()}
        typed_keys = {key: native[key].column.key for key, dtype in dtypes.items() if dtype == native[key].dtype}
        schema = {typed_keys.get(key, key): dtypes.get(key, pl.String) for key in source.raw_keys.values()}
        float_keys = [typed_keys[key] for key in typed_keys if dtypes[key] == pl.Float64]
        failures = [pl.sum_horizontal(float_keys).is_nan()] if float_keys else []
        failures.append(pl.all_horizontal(pl.col(*column_keys[:_EMPTY_LINE_COLUMNS]).is_null()))
        with suppress(pl.exceptions.ComputeError):
            typed_rows = run_conversion(add_row_ids(source.scan(schema)), set(typed_keys.values()), *failures)
            if not typed_rows.has_failures:
                return typed_rows
    return run_conversion(source.raw_frame, ())


def _build_value_exprs(conversions: Sequence[ColumnConversion], table_index: int) -> list[pl.Expr]:
    """Return each column's typed expression, which is null if the table lacks the column."""
    expressions = []
    for conversion in conversions:
        build = conversion.value_builders.get(table_index)
        expressions.append((build() if build else pl.lit(None, conversion.dtype)).alias(conversion.column.key))
    return expressions


def _build_failure_query(table: _TableState, conversions: Sequence[ColumnConversion]) -> Query:
    """Return a query whose single row lists, for each column, raw values that fail to parse."""
    apply_stages = table.build_stage_query()
    fallible = [conversion for conversion in conversions if table.index in conversion.failure_builders]
    values = _build_value_exprs(fallible, table.index)
    failure_lists = [
        pl.col(table.source.raw_keys[conversion.column.name])
        .filter(conversion.failure_builders[table.index]())
        .head(_MAX_ADDED_FAILURES)
        .implode()
        for conversion in fallible
    ]
    return lambda raw_frame: apply_stages(raw_frame).with_columns(values).select(failure_lists)


def classify_string_columns(frame: Frame, row_count: int, conversions: Sequence[ColumnConversion]) -> dict[str, Column]:
    """Return all columns by name, with each string column classified as a category, an id or text."""
    columns = {conversion.column.name: conversion.column for conversion in conversions}
    string_columns = [column for column in columns.values() if column.kind == "category"]
    if not string_columns:
        return columns
    is_sampled = hash_to_uniform(nw.col(ROW_ID), _STRING_SAMPLE_SEED) < _STRING_SAMPLE_ROWS / row_count
    sample = collect(frame.filter(is_sampled).select(column.key for column in string_columns))
    for column in string_columns:
        kind = infer_string_kind(sample[column.key], partial(_compute_distinct_fraction, frame, column.key))
        columns[column.name] = replace(column, kind=kind)
    return columns


def _compute_distinct_fraction(frame: Frame, key: str) -> float:
    levels = frame.select(key).drop_nulls().group_by(key).agg(nw.len().alias("row_count"))
    level_count, row_count = collect(levels.select(nw.len(), nw.col("row_count").sum())).row(0)
    return float(level_count / row_count)


def build_conversion_notices(
    conversions: Sequence[ColumnConversion], strict_columns: Collection[str], unused_columns: Collection[str]
) -> list[str]:
    """Return notices about how columns were parsed.

    An ambiguous format raises `LeaktightError` if it could reorder rows, or if its column is in `strict_columns`.
    """
    notices = []
    for conversion in conversions:
        column, ambiguities = conversion.column, conversion.ambiguities
        is_used, is_strict = column.name not in unused_columns, column.name in strict_columns
        if is_used and ambiguities:
            message = str(ambiguities[0].ambiguity)
            if is_strict or not all(choice.preserves_order for choice in ambiguities):
                raise LeaktightError(message)
            notices.append(f"{' '.join(message.splitlines())} It was read as {column.read_as}; rows keep their order.")
        if conversion.warning and is_used and not is_strict:
            notices.append(f"`{column.name}` {conversion.warning}.")
        if failures := conversion.failures[:_MAX_LISTED_FAILURES]:
            examples = ", ".join(f'"{value[:_MAX_LISTED_CHARACTERS]}"' for value in failures)
            notices.append(f"`{column.name}` holds {column.kind}s. Read as missing values: {examples}.")
    return notices
