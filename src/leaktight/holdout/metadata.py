"""Removal of everything except column names, types and values from a file that is to be published.

Screening covers values only. Schema metadata can contain statistics of the target (pandas `attrs`) and the names of
dropped columns. A dictionary contains the values of unpublished rows, in an order that can follow the target, and so
can the buffers of an Arrow string view.
"""

from pathlib import Path

import polars as pl
import polars.selectors as cs
import pyarrow as pa
from pyarrow import ipc, parquet

from leaktight.tables.io.arrow import get_non_view_type, map_schema
from leaktight.tables.io.file_types import get_file_type


def strip_metadata(path: Path) -> None:
    """Rewrite a Parquet or Arrow file. Other formats, and Spark's directories, copy no metadata."""
    file_type = get_file_type(path.suffix)
    if path.is_dir() or file_type not in ("parquet", "arrow"):
        return
    content, is_parquet = path.read_bytes(), file_type == "parquet"
    try:
        table = (
            parquet.ParquetFile(pa.BufferReader(content)).read() if is_parquet else ipc.open_file(content).read_all()
        )
    except pa.ArrowNotImplementedError:  # PyArrow has no 128-bit integers, so Polars wrote this file.
        _rewrite_with_polars(path, is_parquet=is_parquet)
        return
    table = _strip_table(table)
    with (parquet.ParquetWriter if is_parquet else ipc.new_file)(path, table.schema) as writer:
        writer.write_table(table)


def _rewrite_with_polars(path: Path, *, is_parquet: bool) -> None:
    frame = pl.read_parquet(path.read_bytes()) if is_parquet else pl.read_ipc(path.read_bytes())
    encoded_columns = frame.select(cs.categorical() | cs.enum() | cs.nested())
    frame = frame.with_columns(pl.DataFrame(_strip_table(encoded_columns.to_arrow())))
    if is_parquet:
        frame.write_parquet(path)
    else:
        frame.write_ipc(path, compat_level=pl.CompatLevel.oldest())  # This level has no string views.


def _strip_table(table: pa.Table) -> pa.Table:
    table = table.cast(map_schema(table.schema, get_non_view_type))  # PyArrow cannot decode a dictionary of views.
    return table.cast(pa.schema(map(_strip_field, table.schema)))


def _strip_field(field: pa.Field) -> pa.Field:
    """Return `field` with only the metadata that defines an extension type, such as a pandas Period."""
    metadata = {key: value for key, value in (field.metadata or {}).items() if key.startswith(b"ARROW:extension:")}
    return pa.field(field.name, _strip_type(field.type), field.nullable, metadata or None)


def _strip_type(data_type: pa.DataType) -> pa.DataType:
    """Return `data_type` without dictionary encoding or field metadata, at any depth."""
    match data_type:
        case pa.DictionaryType():
            return _strip_type(data_type.value_type)
        case pa.StructType():
            return pa.struct(map(_strip_field, data_type))
        case pa.MapType():
            return pa.map_(_strip_field(data_type.key_field), _strip_field(data_type.item_field))
        case pa.ListType() | pa.LargeListType():
            return pa.large_list(_strip_field(data_type.value_field))
        case pa.FixedSizeListType():
            return pa.list_(_strip_field(data_type.value_field), data_type.list_size)
    return data_type
