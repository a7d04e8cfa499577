"""Arrow data: access to the original values, and conversion to types that Polars supports."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import ipc, parquet

from leaktight.tables.io.file_types import FileType
from leaktight.tables.temporary_files import create_temporary_path

_UTC_OFFSET = re.compile(r"[+-]\d\d:?\d\d")
# A pandas Period is stored as a count of its frequency since 1970.
_PERIOD_DURATIONS = {
    "Y-DEC": "y",
    "A-DEC": "y",
    "Q-DEC": "q",
    "M": "mo",
    "W-SUN": "w",
    "D": "d",
    "h": "h",
    "min": "m",
    "s": "s",
}


@dataclass(frozen=True)
class ArrowRows:
    """The original rows of a source. Each call of `read_tables` yields all of them, in order."""

    schema: pa.Schema
    read_tables: Callable[[], Iterable[pa.Table]]


def read_parquet_tables(paths: Sequence[Path]) -> Iterator[pa.Table]:
    for path in paths:
        with parquet.ParquetFile(path) as reader:
            yield from map(reader.read_row_group, range(reader.num_row_groups))


def write_parquet_batches(path: Path, schema: pa.Schema, batches: Iterable[Any], compression: str = "snappy") -> None:
    """Stream record batches or tables to a Parquet file."""
    with parquet.ParquetWriter(path, schema, compression=compression) as writer:
        for batch in batches:
            writer.write(batch)


def _read_ipc_schema(path: Path) -> pa.Schema:
    with path.open("rb") as stream:
        return ipc.open_file(stream).schema


def _read_ipc_tables(paths: Sequence[Path]) -> Iterator[pa.Table]:
    for path in paths:
        with path.open("rb") as stream:
            reader = ipc.open_file(stream)
            for index in range(reader.num_record_batches):
                yield pa.table(reader.get_batch(index))


def open_arrow_rows(files: tuple[Path, ...], file_type: FileType) -> ArrowRows | None:
    """Return None if PyArrow rejects the schema, as it does Polars' Int128."""
    paths = [file.absolute() for file in files]
    try:
        if file_type == "arrow":
            return ArrowRows(_read_ipc_schema(paths[0]), partial(_read_ipc_tables, paths))
        return ArrowRows(parquet.read_schema(paths[0]), partial(read_parquet_tables, paths))
    except pa.ArrowException, OSError:
        return None  # Polars reports the error if the file is corrupt.


def read_pandas_metadata(path: Path, file_type: FileType) -> str:
    """Return the JSON metadata that pandas stores in a Parquet or Arrow file."""
    if file_type == "parquet":
        return pl.read_parquet_metadata(path).get("pandas", "{}")
    metadata: bytes = (_read_ipc_schema(path).metadata or {}).get(b"pandas", b"{}")
    return metadata.decode()


def read_index_columns(path: Path, file_type: FileType) -> tuple[str, ...]:
    """Return the columns that pandas would restore as an index."""
    metadata = json.loads(read_pandas_metadata(path, file_type))
    return tuple(name for name in metadata.get("index_columns", ()) if isinstance(name, str))


def map_type(data_type: pa.DataType, convert: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Apply `convert` to each leaf of a possibly nested type."""

    def map_field(field: pa.Field) -> pa.Field:
        return field.with_type(map_type(field.type, convert))

    match data_type:
        case pa.DictionaryType():
            value_type = map_type(data_type.value_type, convert)
            return pa.dictionary(data_type.index_type, value_type, data_type.ordered)
        case pa.StructType():
            return pa.struct(list(map(map_field, data_type)))
        case pa.MapType():
            fields = map(map_field, (data_type.key_field, data_type.item_field))
            return pa.map_(*fields, keys_sorted=data_type.keys_sorted)
        case pa.ListType():
            return pa.list_(map_field(data_type.value_field))
        case pa.LargeListType():
            return pa.large_list(map_field(data_type.value_field))
        case pa.FixedSizeListType():
            return pa.list_(map_field(data_type.value_field), data_type.list_size)
    return convert(data_type)


def map_schema(schema: pa.Schema, convert: Callable[[pa.DataType], pa.DataType]) -> pa.Schema:
    return pa.schema([field.with_type(map_type(field.type, convert)) for field in schema])


def get_non_view_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(data_type):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(data_type) else data_type


def get_supported_type(data_type: pa.DataType) -> pa.DataType:
    """Polars panics on 256-bit decimals, and on UTC offsets that are not whole hours."""
    if pa.types.is_timestamp(data_type) and _UTC_OFFSET.fullmatch(data_type.tz or ""):
        return data_type if data_type.tz.endswith("00") else pa.timestamp(data_type.unit, "UTC")
    if pa.types.is_decimal256(data_type):
        # Integers can be identifiers, which float64 would merge.
        return pa.float64() if data_type.scale else pa.large_string()
    return data_type


def convert_array(array: Any) -> pl.Series:
    return pl.Series(array.cast(map_type(array.type, get_supported_type)))


def scan_converted(rows: ArrowRows) -> pl.LazyFrame | None:
    """Scan a copy of `rows` with supported types. Return None if no column needs conversion."""
    schema = map_schema(rows.schema, get_supported_type)
    if schema.types == rows.schema.types:
        return None
    path = create_temporary_path(".parquet")
    write_parquet_batches(path, schema, (table.select(schema.names).cast(schema) for table in rows.read_tables()))
    return pl.scan_parquet(path, glob=False)


def decode_extensions(raw_frame: pl.LazyFrame) -> pl.LazyFrame:
    """Replace extension types, which Polars cannot cast, with built-in types."""
    return raw_frame.with_columns(
        _decode_extension(pl.col(key).ext.storage(), dtype).alias(key)
        for key, dtype in raw_frame.collect_schema().items()
        if isinstance(dtype, pl.Extension)
    )


def _decode_extension(storage: pl.Expr, dtype: pl.Extension) -> pl.Expr:
    if dtype.ext_name() == "arrow.uuid":
        return storage.bin.encode("hex")
    if dtype.ext_name() == "pandas.period":
        frequency = json.loads(dtype.ext_metadata() or "")["freq"].lstrip("0123456789")
        if unit := _PERIOD_DURATIONS.get(frequency):
            epoch = pl.datetime(1969, 12, 22) if unit == "w" else pl.datetime(1970, 1, 1)
            return epoch.dt.offset_by(storage.cast(pl.String) + unit)
    return storage
