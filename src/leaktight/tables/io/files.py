"""Opening of a file, a directory or a glob pattern. The suffix determines the format."""

import csv
import glob
import logging
import lzma
import os
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import polars as pl
import pyarrow as pa

from leaktight.core import LeaktightError, format_suggestion
from leaktight.tables.io.arrow import ArrowRows, decode_extensions, open_arrow_rows, read_index_columns, scan_converted
from leaktight.tables.io.compression import get_full_suffix, is_compressed
from leaktight.tables.io.delimited import find_malformed_line, open_delimited
from leaktight.tables.io.file_types import FileType, get_file_type, normalize_suffix
from leaktight.tables.io.records import JsonRows, scan_records
from leaktight.tables.io.source import Source, rename_to_raw_keys
from leaktight.tables.io.workbook import open_workbook
from leaktight.tables.limits import check_column_count
from leaktight.tables.options import ReadOptions, format_read_option

# Without this list, they would be read as text and get a misleading error about encodings.
_UNSUPPORTED_SUFFIXES = (".pkl", ".pickle", ".dta", ".sav", ".sas7bdat", ".rds", ".rdata", ".h5", ".npy", ".orc")

# Substrings of Polars' error messages.
_CSV_CAUSE_BY_SUBSTRING = {
    "more fields than defined": "a row has more cells than the header",
    "not specified in schema": "a row has more cells than the header",
    "CSV malformed": "a quotation mark is not closed, or is inside an unquoted cell",
    "as dtype `str`": "a quotation mark is not closed, or is not doubled inside a quoted cell",
}
_SCHEMA_MISMATCH_SUBSTRINGS = ("extra_columns=", "missing_columns=", "data type mismatch for column")


def open_path(argument: Any, options: ReadOptions, expected_columns: Collection[str]) -> Source:
    path = Path(argument).expanduser()
    if re.match(r"\w\w+:/", path.as_posix()) and not path.exists():
        raise LeaktightError(
            f"{argument} is not a local path. Download the table or, in Python, pass a Polars, DuckDB or Spark table "
            "that reads it."
        )
    logging.getLogger("leaktight").info("Reading %s", path)
    with translate_read_errors(str(path)):
        files = _list_files(path)
        suffix = get_full_suffix(files[0])
        file_type = get_file_type(suffix)
        if is_compressed(files[0]) and file_type in ("parquet", "arrow", "workbook"):
            raise LeaktightError(f"{path} is a compressed {normalize_suffix(suffix)} file. Decompress it first.")
        if file_type == "workbook":
            source = open_workbook(files[0], options, expected_columns)
        elif file_type in ("parquet", "arrow", "json"):
            table, original = _scan_files(path, files, file_type, options)
            header = tuple(table.collect_schema())
            index_columns = read_index_columns(files[0], file_type) if isinstance(original, ArrowRows) else ()
            raw_frame = decode_extensions(rename_to_raw_keys(table, header))
            source = Source(argument, str(path), header, raw_frame, index_columns=index_columns, original=original)
        elif normalize_suffix(suffix) in _UNSUPPORTED_SUFFIXES:
            raise LeaktightError(
                f"{path} is in an unsupported format. Save it as Parquet or CSV or, in Python, pass it as a frame."
            )
        else:
            source = open_delimited(files[0], options)
    check_column_count(len(source.header), str(path))
    return replace(source, argument=argument, path=path, files=files, suffix=suffix)


def _list_files(path: Path) -> tuple[Path, ...]:
    """Return the Parquet files of a directory or pattern, or the one file that `path` names or matches."""
    if path.is_file():
        return (path,)
    if path.exists() and not path.is_dir():
        raise LeaktightError(f"{path} is a pipe or a device. Save the table to a file first.")
    matches = path.rglob("*") if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))
    files = sorted(match for match in matches if match.is_file() and match.name[0] not in "._")
    parquet_files = tuple(file for file in files if get_file_type(file.suffix) == "parquet")
    if parquet_files or (len(files) == 1 and not path.is_dir()):
        return parquet_files or tuple(files)
    if files or path.is_dir():
        raise LeaktightError(f"{path} holds no Parquet files. Name each file of another format.")
    sibling_names = sorted(os.listdir(path.parent)) if path.parent.is_dir() else []
    hint = format_suggestion(path.name, sibling_names, "That directory holds") if sibling_names else "Check the path."
    raise LeaktightError(f"There is no file {path}.\n{hint}")


def _scan_files(
    path: Path, files: tuple[Path, ...], file_type: FileType, options: ReadOptions
) -> tuple[pl.LazyFrame, ArrowRows | JsonRows | None]:
    if file_type == "json":
        return scan_records(files[0], options)
    # Directories such as year=2024 become columns, but only below `path`.
    is_partitioned = any("=" in name for name in files[0].parent.parts if name not in path.parts)
    original = open_arrow_rows(files, file_type)
    if original and not is_partitioned and (converted := scan_converted(original)) is not None:
        return converted, original
    if file_type == "arrow":
        return pl.scan_ipc(files[0], glob=False), original
    return pl.scan_parquet(list(files), glob=False, hive_partitioning=is_partitioned), original


@contextmanager
def translate_read_errors(source_or_label: Source | str) -> Iterator[None]:
    """Convert a reader's exception to a `LeaktightError` that names the table and the cause."""
    source = None if isinstance(source_or_label, str) else source_or_label
    label = source.label if source else source_or_label
    try:
        yield
    except (OSError, EOFError, csv.Error, lzma.LZMAError, zlib.error, BadZipFile, pa.ArrowException) as error:
        raise LeaktightError(f"Cannot read {label}: {getattr(error, 'strerror', None) or error}.") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise LeaktightError(f"Cannot read {label}: {_explain_polars_error(str(error), source)}.") from None


def _explain_polars_error(message: str, source: Source | None) -> str:
    if cause := next((cause for substring, cause in _CSV_CAUSE_BY_SUBSTRING.items() if substring in message), None):
        if source and (line_number := find_malformed_line(source, check_quotes="quotation" in cause)):
            cause = f"on line {line_number:,}, {cause}"
        return f"{cause}.\nCorrect the file, or name its separator: {format_read_option('separator', 'X')}"
    if any(substring in message for substring in _SCHEMA_MISMATCH_SUBSTRINGS):
        return "its files differ in their columns or types. Name files that have the same schema"
    if "utf-8" in message.lower():
        return "only some of it is UTF-8, as in concatenated files. Save it in one encoding"
    if " at character " in message:
        return "it is not valid JSON. Write one object on each line, or one list of objects"
    return message.partition("\n")[0].rstrip(".")
