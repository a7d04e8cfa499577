"""Writing of rows in the format of their input file."""

import shutil
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from pyarrow import ipc

from leaktight.core import LeaktightError
from leaktight.tables.io import Dialect, Source
from leaktight.tables.io.arrow import read_pandas_metadata, write_parquet_batches
from leaktight.tables.io.compression import ZIP_SUFFIX, get_opener
from leaktight.tables.io.delimited import format_header_line
from leaktight.tables.io.file_types import normalize_suffix
from leaktight.tables.names import deduplicate_names
from leaktight.tables.originals import OriginalRows
from leaktight.tables.temporary_files import create_temporary_path

_MAX_SHEET_ROWS = 1_048_575  # Excel's limit, without the header.
_NUMBER_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


class _ExactFloat(float):
    """XlsxWriter formats numbers with 16 significant digits, but a float can need 17."""

    def __format__(self, format_spec: str) -> str:
        return repr(self).removesuffix(".0")


def get_output_suffix(template: Source) -> str:
    return ".xlsx" if template.file_type == "workbook" else template.suffix.removesuffix(ZIP_SUFFIX)


def write_original_rows(rows: OriginalRows, path: Path) -> None:
    """Write original values in the format of the first source."""
    template = rows.sources[0]
    if template.file_type == "workbook":
        header = list(rows.header.values())
        _write_sheet(rows.select_sheet_rows(), len(rows.row_ids), header, path)
    elif template.file_type == "json":
        _write_json_records(rows.select_json_records(), path, template.suffix)
    elif template.file_type == "arrow":
        reader = rows.select_arrow()
        options = ipc.IpcWriteOptions(unify_dictionaries=True)
        with ipc.new_file(path, reader.schema, options=options) as writer:
            # An IPC file has one dictionary for each column, so several sources are unified first.
            for batch in [reader.read_all()] if len(rows.sources) > 1 else reader:
                writer.write(batch)
    else:
        reader = rows.select_arrow()
        write_parquet_batches(path, reader.schema, reader, compression="zstd")


def _write_json_records(records: Iterable[str], path: Path, suffix: str) -> None:
    with get_opener(suffix)(path, "wt", encoding="utf-8", newline="") as stream:
        if normalize_suffix(suffix) == ".json":
            stream.write("[" + ",\n".join(records) + "]\n")
        else:
            stream.writelines(f"{record}\n" for record in records)


def write_raw_frame(raw_frame: pl.LazyFrame, header: Sequence[str], path: Path, template: Source) -> None:
    """Write `raw_frame` in the format of `template`. Like a file's header, `header` may have blanks and repeats."""
    named_frame = raw_frame.rename(dict(zip(raw_frame.collect_schema(), deduplicate_names(header), strict=True)))
    try:
        if template.file_type == "parquet":
            _write_parquet(named_frame, path, template)
        elif template.file_type == "arrow":
            _write_arrow(named_frame, path, template)
        elif template.file_type == "workbook":
            table = raw_frame.collect()
            _write_sheet(table.iter_rows(), len(table), header, path)
        elif template.file_type == "json":
            _write_json_frame(named_frame, path, template.suffix)
        else:
            _write_delimited(raw_frame, header, path, template.suffix, template.dialect or Dialect())
    except (pl.exceptions.PolarsError, UnicodeError) as error:
        cause = str(error).splitlines()[0]
        # The Parquet writer reports a full disk as a format error.
        if "transport error" in cause or "underlying IO error: " in cause:
            cause = f"{cause.rpartition(': ')[2]}. The disk may be full."
        raise LeaktightError(f"Cannot write {path.name}: {cause}") from None


def _write_parquet(table: pl.LazyFrame, path: Path, template: Source) -> None:
    if not (template.files and template.index_columns):
        table.sink_parquet(path)
        return
    # Without pandas' metadata, in both the file's footer and its Arrow schema, an index would become a feature.
    metadata = {"pandas": read_pandas_metadata(template.files[0], template.file_type)}
    schema = table.clear().collect().to_arrow().schema.with_metadata(metadata)
    table.sink_parquet(path, metadata=metadata, arrow_schema=schema)


def _write_arrow(table: pl.LazyFrame, path: Path, template: Source) -> None:
    if not (template.files and template.index_columns):
        table.sink_ipc(path)
        return
    metadata = {"pandas": read_pandas_metadata(template.files[0], template.file_type)}
    rows = table.collect().to_arrow().replace_schema_metadata(metadata)
    with ipc.new_file(path, rows.schema) as writer:
        writer.write_table(rows)


def _write_delimited(raw_frame: pl.LazyFrame, header: Sequence[str], path: Path, suffix: str, dialect: Dialect) -> None:
    needs_no_copy = dialect.encoding == "utf-8" and get_opener(suffix) is open
    utf8_path = path if needs_no_copy else create_temporary_path(".csv")
    with utf8_path.open("wb") as stream:
        if dialect.has_header:
            stream.write(format_header_line(header, dialect).encode())
            stream.flush()
        raw_frame.sink_csv(
            stream, include_header=False, separator=dialect.separator, line_terminator=dialect.line_terminator
        )
    if not needs_no_copy:
        _transcode_file(utf8_path, path, suffix, dialect.encoding)


def _write_json_frame(named_frame: pl.LazyFrame, path: Path, suffix: str) -> None:
    utf8_path = create_temporary_path(".json")
    if normalize_suffix(suffix) == ".json":
        named_frame.collect().write_json(utf8_path)
    else:
        named_frame.sink_ndjson(utf8_path)
    _transcode_file(utf8_path, path, suffix, "utf-8")


def _transcode_file(utf8_path: Path, path: Path, suffix: str, encoding: str) -> None:
    """Move `utf8_path` to `path`, converting it to `encoding` and to the compression of `suffix`."""
    with (
        utf8_path.open(encoding="utf-8", newline="") as text,
        get_opener(suffix)(path, "wt", encoding=encoding, newline="") as stream,
    ):
        shutil.copyfileobj(text, stream)
    utf8_path.unlink()


def _write_sheet(rows: Iterable[Sequence[Any]], row_count: int, header: Sequence[str], path: Path) -> None:
    import xlsxwriter

    if row_count > _MAX_SHEET_ROWS:
        raise LeaktightError(f"A sheet cannot hold {row_count:,} rows. Save the input as CSV.")
    temporary_path = create_temporary_path(".xlsx")
    options = {"tmpdir": str(temporary_path.parent), "nan_inf_to_errors": True, "constant_memory": True}
    try:
        with xlsxwriter.Workbook(temporary_path, options) as workbook:
            sheet = workbook.add_worksheet()
            formats = {
                value_type: workbook.add_format({"num_format": number_format})
                for value_type, number_format in _NUMBER_FORMATS.items()
            }
            for row_index, row in enumerate(chain([header], rows)):
                for column_index, value in enumerate(row):
                    _write_cell(sheet, row_index, column_index, value, formats.get(type(value)))
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # The OSError that it wraps.
    shutil.move(temporary_path, path)


def _write_cell(sheet: Any, row: int, column: int, value: Any, cell_format: Any) -> None:
    match value:
        case None | "":
            pass
        case str() if value.startswith("<r>") and value.endswith("</r>"):
            # `write_string` would emit this as unescaped XML. Rich text needs three fragments.
            sheet.write_rich_string(row, column, value[0], value[1], value[2:])
        case str():  # `write` would turn "{=1+1}" into a formula, whatever the options.
            sheet.write_string(row, column, value)
        case float():
            sheet.write_number(row, column, _ExactFloat(value))
        case timedelta():
            sheet.write_number(row, column, _ExactFloat(value / timedelta(days=1)), cell_format)
        case _:
            sheet.write(row, column, value, cell_format)
