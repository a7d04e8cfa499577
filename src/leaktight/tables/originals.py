"""Rows selected by index from the original data, so that no value passes through type inference."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress, repeat
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from leaktight.core import LeaktightError
from leaktight.tables.io import Source
from leaktight.tables.io.arrow import ArrowRows, get_non_view_type, map_schema
from leaktight.tables.io.records import JsonRows, split_members
from leaktight.tables.io.workbook import SheetRows

_ROW_GROUP_BYTES = 64_000_000  # Bounds the output that is buffered in memory.


@dataclass(frozen=True, eq=False)
class OriginalRows:
    """The rows `row_ids` of the concatenated `sources`, in that order.

    `header` maps each column's name to its output name. `overrides` has one row for each row id,
    and holds the columns that are not copied from the original data.
    """

    sources: Sequence[Source]
    row_ids: np.ndarray[Any, Any]
    header: Mapping[str, str]
    overrides: pl.DataFrame

    def select_sheet_rows(self) -> Iterator[list[Any]]:
        for (source, row), overrides in self._select_rows():
            values = dict(zip(source.raw_keys, row, strict=False)) | overrides
            yield [values.get(name) for name in self.header]

    def select_json_records(self) -> Iterator[str]:
        is_unchanged = not self.overrides.width and all(
            source.header == tuple(map(self.header.get, source.raw_keys)) for source in self.sources
        )
        for (source, record), overrides in self._select_rows():
            if is_unchanged:
                yield record
                continue
            members = split_members(record)
            keys = zip(source.raw_keys, source.header, strict=True)
            values = {name: members[key] for name, key in keys if key in members}
            values |= {name: json.dumps(value, default=str) for name, value in overrides.items()}
            pairs = (
                f"{json.dumps(key, ensure_ascii=False)}:{values[name]}"
                for name, key in self.header.items()
                if name in values
            )
            yield "{" + ",".join(pairs) + "}"

    def select_arrow(self) -> pa.RecordBatchReader:
        overrides = self.overrides.to_arrow(compat_level=pl.CompatLevel.oldest())
        copied_fields = {
            name: field
            for source in reversed(self.sources)
            for name, field in _get_fields(source).items()
            if name in self.header and name not in overrides.column_names
        }
        fields = copied_fields | {field.name: field for field in overrides.schema}
        schema = pa.schema(
            [fields[name].with_name(output_name) for name, output_name in self.header.items()],
            _filter_metadata(self.sources[0], {self.header[name] for name in copied_fields}),
        )
        for index, name in enumerate(self.header):
            if any(name in copied_fields and name not in source.raw_keys for source in self.sources):
                schema = schema.set(index, schema.field(index).with_nullable(True))
        # Arrow cannot take rows of a view type, whose buffers would also retain the other rows.
        non_view_schema = map_schema(schema, get_non_view_type)
        tables = self._take_tables(non_view_schema, overrides)
        batches = (batch for table in tables for batch in table.cast(schema).to_batches())
        return pa.RecordBatchReader.from_batches(schema, batches)

    def _take_tables(self, schema: pa.Schema, overrides: pa.Table) -> Iterator[pa.Table]:
        order = np.argsort(self.row_ids, kind="stable")
        row_ids = self.row_ids[order]
        is_sorted = np.array_equal(row_ids, self.row_ids)
        buffered_tables, buffered_bytes, offset = [], 0, 0
        for source in self.sources:
            fields = _get_fields(source)
            for table in source.original.read_tables():
                start, stop = np.searchsorted(row_ids, [offset, offset + len(table)])
                columns = []
                for name, field in zip(self.header, schema, strict=True):
                    if name in overrides.column_names:
                        columns.append(overrides[name].take(order[start:stop]))
                    elif name in fields:
                        column = table[fields[name].name].cast(field.type)
                        columns.append(column.take(row_ids[start:stop] - offset))
                    else:
                        columns.append(pa.nulls(stop - start, field.type))
                offset += len(table)
                buffered_tables.append(pa.Table.from_arrays(columns, schema=schema))
                buffered_bytes += buffered_tables[-1].nbytes
                if is_sorted and buffered_bytes > _ROW_GROUP_BYTES:
                    yield pa.concat_tables(buffered_tables).combine_chunks()
                    buffered_tables, buffered_bytes = [], 0
        self._check_row_count(offset)
        if buffered_tables:
            table = pa.concat_tables(buffered_tables)
            yield table.combine_chunks() if is_sorted else table.take(np.argsort(order))

    def _select_rows(self) -> Iterator[tuple[tuple[Source, Any], dict[str, Any]]]:
        """Yield each row with its source, and its values in `overrides`."""
        mask = np.zeros(sum(source.row_count for source in self.sources), dtype=bool)
        mask[self.row_ids] = True
        rows: Iterable[tuple[Source, Any]] = compress(self._read_rows(), chain(mask, repeat(False)))
        if (np.diff(self.row_ids) < 0).any():
            by_index = dict(zip(np.flatnonzero(mask), rows, strict=True))
            rows = map(by_index.__getitem__, self.row_ids)
        return zip(rows, chain(self.overrides.iter_rows(named=True), repeat({})), strict=False)

    def _read_rows(self) -> Iterator[tuple[Source, Any]]:
        row_count = 0
        for source in self.sources:
            for row in source.original.read_rows():
                row_count += 1
                yield source, row
        self._check_row_count(row_count)

    def _check_row_count(self, row_count: int) -> None:
        if row_count != (expected_count := sum(source.row_count for source in self.sources)):
            raise LeaktightError(
                f"The input had {expected_count:,} rows, and now has {row_count:,}. Run the command again."
            )


def find_copyable_columns(sources: Sequence[Source], names: Iterable[str]) -> set[str]:
    """Return the `names` whose original values can be written to one column without conversion."""
    row_class, *other_classes = {type(source.original) for source in sources}
    if other_classes or row_class not in (ArrowRows, JsonRows, SheetRows):
        return set()
    if row_class is not ArrowRows:
        return set(names)
    schemas = [(source.raw_keys, _get_fields(source)) for source in sources]
    copyable_names = set()
    for name in names:
        fields = [fields.get(name) for keys, fields in schemas if name in keys]
        if all(field is not None and field.equals(fields[0]) for field in fields):
            copyable_names.add(name)
    return copyable_names


def _get_fields(source: Source) -> dict[str, pa.Field]:
    """Map column names to Arrow fields. Hive partition columns and label arrays have none."""
    schema = source.original.schema
    return {
        name: schema.field(index)
        for name, key in zip(source.raw_keys, source.header, strict=True)
        if (index := schema.get_field_index(key)) >= 0
    }


def _filter_metadata(source: Source, names: set[str]) -> dict[bytes, bytes]:
    """Return the schema metadata, with pandas dtypes and index levels limited to `names`."""
    metadata = dict(source.original.schema.metadata or {})
    if b"pandas" in metadata:
        pandas_metadata = json.loads(metadata[b"pandas"])
        levels = [level for level in pandas_metadata["index_columns"] if isinstance(level, str)]
        pandas_metadata["index_columns"] = [level for level in levels if level in names]
        pandas_metadata["columns"] = [
            column for column in pandas_metadata["columns"] if column.get("field_name", column["name"]) in names
        ]
        metadata[b"pandas"] = json.dumps(pandas_metadata).encode()
    # Spark prefers its own copy of the schema, which would list dropped columns.
    metadata.pop(b"org.apache.spark.sql.parquet.row.metadata", None)
    return metadata
