"""CSV and other delimited text. Every value is read as a string, and its type is inferred later."""

import csv
import io
import mmap
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from leaktight.core import LeaktightError
from leaktight.tables.io.compression import decompress_file
from leaktight.tables.io.header import HEADER_SEARCH_ROWS, find_header_index, generate_header, is_separator_row
from leaktight.tables.io.source import Dialect, Source, get_raw_key
from leaktight.tables.io.text import convert_to_utf8, inspect_text_file, open_lines
from leaktight.tables.limits import MAX_LINE_LENGTH, check_column_count
from leaktight.tables.options import ReadOptions, format_read_option
from leaktight.tables.temporary_files import create_temporary_path

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = [",", ";", "\t", "|"]
_MAX_SNIFFED_LINE_LENGTH = 2_000  # Characters. Dialect detection is slow on longer lines, and does not need them.


def open_delimited(path: Path, options: ReadOptions) -> Source:
    """Detect the file's encoding, dialect and header. If Polars would misread the file, scan a standardized copy."""
    label, uncompressed_path = str(path), decompress_file(path)
    encoding, has_quotes = inspect_text_file(uncompressed_path, options.encoding, label)
    with open_lines(uncompressed_path, encoding, label) as lines:
        head_lines = list(islice(lines, HEADER_SEARCH_ROWS + (options.header or 0)))
    head_lines[:1] = [line.removeprefix("\ufeff") for line in head_lines[:1]]
    if declaration := re.fullmatch(r'"?sep=(.)"?\s*', "".join(head_lines[:1])):
        head_lines[0] = "\n"
    dialect = _detect_dialect(head_lines, options.separator or (declaration[1] if declaration else None))
    dialect = replace(dialect, encoding=encoding, has_header=options.header != 0)
    header, skip_count = _parse_header(head_lines, dialect, options, label)
    check_column_count(len(header), label)
    scan_path = convert_to_utf8(uncompressed_path, encoding, label)
    is_standard = _has_standard_lines(head_lines[skip_count:], dialect)
    if not is_standard or (has_quotes and not _has_standard_quotes(scan_path, dialect, skip_count)):
        is_padded = has_quotes and _has_padded_quotes(uncompressed_path, dialect)
        scan_path = _write_standard_copy(uncompressed_path, dialect, skip_count, label, is_padded=is_padded)
        skip_count, has_quotes = 0, True

    def scan_file(schema: Mapping[str, Any]) -> pl.LazyFrame:
        return pl.scan_csv(
            scan_path,
            has_header=False,
            skip_lines=skip_count,
            separator=dialect.separator,
            quote_char='"' if has_quotes else None,
            schema=schema,
            missing_columns="insert",
            raise_if_empty=False,
            glob=False,
        )

    raw_frame = scan_file({get_raw_key(index): pl.String for index in range(len(header))})
    dialect = replace(dialect, is_plain=scan_path == path and skip_count == dialect.has_header)
    source = Source(path, label, header, raw_frame, dialect=dialect, has_empty_lines=True, scan=scan_file)
    if options.encoding or encoding.startswith("utf"):
        return source
    option = format_read_option("encoding", "NAME")
    return replace(source, notice=f"{label} was read as {encoding}. If that is wrong, use {option}.")


def _detect_dialect(lines: Sequence[str], declared_separator: str | None) -> Dialect:
    text = "\n".join(line.rstrip("\r\n")[:_MAX_SNIFFED_LINE_LENGTH] for line in lines)
    candidates = [declared_separator] if declared_separator else [*filter(text.__contains__, _SEPARATORS)] or [","]
    if len(candidates) > 1:  # A separator that gives every row the same width outranks the detector's heuristics.
        candidates = [candidate for candidate in candidates if _is_rectangular(lines, candidate)] or candidates
    separator, escape_character = candidates[0], None
    if len(candidates) > 1 or '\\"' in text:  # The import takes a quarter of a short audit's time.
        from clevercsv import Detector

        if detected := Detector().detect(text.replace("\0", ""), delimiters=candidates):
            separator = detected.delimiter or separator
            escape_character = "\\" if detected.escapechar == "\\" and '\\"' in text else None
    terminators = [line[len(line.rstrip("\r\n")) :] for line in reversed(lines)]
    # A spreadsheet ends rows with CRLF, but lines inside a cell with LF.
    line_terminator = "\r\n" if "\r\n" in terminators else next(filter(None, terminators), "\n")
    return Dialect(separator, escape_character, line_terminator=line_terminator)


def _is_rectangular(lines: Sequence[str], separator: str) -> bool:
    """Return whether `separator` splits all non-empty rows into the same number of cells, which is at least two."""
    widths = {len(row) for row in _create_reader(lines, Dialect(separator), strict=False) if row}
    return len(widths) == 1 and widths != {1}


def _has_standard_lines(lines: Sequence[str], dialect: Dialect) -> bool:
    """Return whether quotes only enclose whole cells and lines end in a line feed, as Polars requires."""
    quoted_cell = rf'(?<![^\n{re.escape(dialect.separator)}])"(?:[^"]++|"")*+"?'
    unquoted_text = re.sub(quoted_cell, "", "".join(lines))
    return not (dialect.escape_character or re.search(r'"|\r(?!\n)', unquoted_text))


def _has_standard_quotes(path: Path, dialect: Dialect, skip_count: int) -> bool:
    """Return whether every quote after `skip_count` lines of a UTF-8 file encloses a whole cell."""
    separator = re.escape(dialect.separator)
    quoted_cell = rf'(?<![^\n{separator}])(?:"[^"]*+")++(?![^\r\n{separator}])'
    pattern = re.compile(rf'[^"]*+(?:{quoted_cell}[^"]*+)*+'.encode())
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        offset = sum(map(len, islice(file, skip_count)))
        return pattern.fullmatch(content, offset) is not None


def _compile_padding_pattern(dialect: Dialect) -> re.Pattern[str]:
    """Return a pattern for a quote that is followed by spaces and then the end of the cell."""
    return re.compile(rf'" +(?![^\r\n{re.escape(dialect.separator)}])')


def _has_padded_quotes(path: Path, dialect: Dialect) -> bool:
    if dialect.separator == " ":
        return False
    with path.open(encoding=dialect.encoding, errors="replace", newline="") as stream:
        return any(map(_compile_padding_pattern(dialect).search, stream))


def _create_reader(lines: Iterable[str], dialect: Dialect, *, strict: bool) -> Reader:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    return csv.reader(
        lines, delimiter=dialect.separator, escapechar=dialect.escape_character, skipinitialspace=True, strict=strict
    )


def _parse_header(
    lines: Sequence[str], dialect: Dialect, options: ReadOptions, label: str
) -> tuple[tuple[str, ...], int]:
    """Return the column names, and the number of lines before the first data row."""
    reader = _create_reader(lines, dialect, strict=False)
    line_offsets, rows = [0], []
    for row in reader:
        line_offsets.append(reader.line_num)
        rows.append(row)
    index = find_header_index(rows, options, label)
    if options.header == 0:
        return generate_header(max(map(len, rows[index:]))), line_offsets[index]
    header, data_rows = rows[index], [row for row in rows[index + 1 :] if any(row)]
    if all(len(row) == len(header) + 1 for row in data_rows) and any(row[-1] for row in data_rows):
        header = ["", *header]  # R writes no header cell for its row names.
    trailing_empty_counts = [len(row) - len(header) for row in data_rows if not any(row[len(header) :])]
    has_separator_row = any(map(is_separator_row, rows[index + 1 : index + 2]))
    return (*header, *[""] * max(trailing_empty_counts, default=0)), line_offsets[index + 1 + has_separator_row]


def _write_standard_copy(path: Path, dialect: Dialect, skip_count: int, label: str, *, is_padded: bool) -> Path:
    """Copy the data rows with standard quoting. Parsing is strict, because an unclosed quote would merge rows."""
    copy_path = create_temporary_path(".csv")
    with (
        open_lines(path, dialect.encoding, label) as lines,
        copy_path.open("w", encoding="utf-8", newline="") as output,
    ):
        data_lines: Iterator[str] = islice(lines, skip_count, None)
        if is_padded:
            # Such spaces may also be part of a value, so they are removed only from the lines that are validated.
            data_lines, validated_lines = tee(data_lines)
            padding = _compile_padding_pattern(dialect)
            validator = _create_reader((padding.sub('"', line) for line in validated_lines), dialect, strict=True)
        reader = _create_reader(data_lines, dialect, strict=not is_padded)
        writer, copied_line_count = csv.writer(output, delimiter=dialect.separator), 0
        try:
            for row in reader:
                if is_padded:
                    next(validator)
                writer.writerow(row)
                copied_line_count = reader.line_num
        except csv.Error:
            raise LeaktightError(
                f"Cannot read {label}: on line {skip_count + copied_line_count + 1:,}, a quotation mark is not "
                "closed where its cell ends. Close or remove it."
            ) from None
    return copy_path


def find_malformed_line(source: Source, *, check_quotes: bool) -> int | None:
    """Return the line number of the first row with a misplaced quote or, without `check_quotes`, too many cells."""
    if not (source.dialect and source.files):
        return None
    with open_lines(decompress_file(source.files[0]), source.dialect.encoding, source.label) as lines:
        reader, line_number = _create_reader(lines, source.dialect, strict=check_quotes), 1
        try:
            for row in reader:
                if not check_quotes and len(row) > len(source.header):
                    return line_number
                line_number = reader.line_num + 1
        except csv.Error:
            return line_number
    return None


def format_header_line(header: Sequence[str], dialect: Dialect) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=dialect.separator).writerow(header)
    return buffer.getvalue().removesuffix("\r\n") + dialect.line_terminator
