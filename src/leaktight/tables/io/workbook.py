"""Reading of one sheet of an Excel or OpenDocument workbook."""

import fnmatch
import re
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from leaktight.core import LeaktightError, format_suggestion
from leaktight.tables.io.header import HEADER_SEARCH_ROWS, find_header_index, generate_header
from leaktight.tables.io.source import Source, get_raw_key
from leaktight.tables.limits import MAX_SHEET_CELLS, MAX_UNSTREAMED_BYTES, enforce_limit
from leaktight.tables.names import match_names
from leaktight.tables.options import ReadOptions, format_read_option

_DIMENSION_TAG = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_DIMENSION_SEARCH_BYTES = 4_096  # The tag is near the start of a sheet's XML.
_NON_EMPTY_CELL_TAG = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>')
_UNCALCULATED_FORMULA = re.compile(rb"</f><v ?/>|</f><v>0?</v>")
_MIN_UNCALCULATED_FRACTION = 0.5  # Formulas per row. More fill a column, whereas a few are totals or notes.
_EXCEL_EPOCH = date(1899, 12, 31)  # The date of a cell that holds only a time of day.


@dataclass(frozen=True)
class SheetRows:
    """The non-empty data rows of a sheet. Each cell has its own type."""

    rows: Sequence[Sequence[Any]]

    def read_rows(self) -> Sequence[Sequence[Any]]:
        return self.rows


class _Sheet(NamedTuple):
    name: str
    header_index: int
    header: tuple[str, ...]


def open_workbook(path: Path, options: ReadOptions, expected_columns: Collection[str]) -> Source:
    """Read `options.sheet`, or else the sheet that has the most `expected_columns`."""
    if zipfile.is_zipfile(path):
        _check_size(path)
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            name, header_index, header = _choose_sheet(workbook, options, expected_columns, str(path))
            rows = _read_rows(workbook, name)[header_index + (options.header != 0) :]
    except CalamineError as error:
        raise LeaktightError(
            f"Cannot read {path}: {str(error).splitlines()[0]}\nIt may have a password, or be text or a web page with "
            "the wrong suffix. Open it in a spreadsheet, and save it as .xlsx or .csv."
        ) from None
    columns = ([row[index] for row in rows] for index in range(len(header)))
    table = pl.DataFrame({get_raw_key(index): _build_column(values) for index, values in enumerate(columns)})
    if zipfile.is_zipfile(path):
        _check_formulas_calculated(path, table, header)
    header = generate_header(len(header)) if options.header == 0 else header
    source = Source(path, str(path), header, table.lazy(), has_empty_lines=True)
    is_non_empty = table.select(source.is_non_empty_row).to_series()
    return replace(source, original=SheetRows(list(compress(rows, is_non_empty))))


def _read_rows(workbook: CalamineWorkbook, name: str, row_count: int | None = None) -> list[list[Any]]:
    """Read from the sheet's first row and its first non-empty column. Empty cells are None."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.start is None:
        return []
    rows = sheet.to_python(skip_empty_area=False, nrows=row_count)
    return [[None if cell == "" else cell for cell in row[sheet.start[1] :]] for row in rows]


def _build_column(values: list[Any]) -> pl.Series:
    """Return a series. Mixed types become strings at full precision, which are then parsed as in a CSV file."""
    types = {type(value) for value in values if value is not None}
    if types == {bool} or types == {timedelta}:
        return pl.Series(values)
    if types and types <= {int, float, bool}:
        return pl.Series([None if value is None else float(value) for value in values])
    if types and types <= {date, datetime, time}:
        return pl.Series(list(map(_convert_to_datetime, values)), dtype=pl.Datetime("ms"))
    return pl.Series(list(map(_format_cell, values)), dtype=pl.String)


def _convert_to_datetime(value: date | time | None) -> datetime | None:
    if isinstance(value, time):
        return datetime.combine(_EXCEL_EPOCH, value)
    if value is None or isinstance(value, datetime):
        return value
    return datetime.combine(value, time())


def _format_cell(value: Any) -> str | None:
    match value:
        case None | str():
            return value
        case bool():
            return str(value).lower()
        case date():
            return str(_convert_to_datetime(value))
    return str(value).removesuffix(".0")


def _check_size(path: Path) -> None:
    """Reject a workbook that would exhaust memory, as one cell far from the table can."""
    with zipfile.ZipFile(path) as archive:
        byte_count = sum(member.file_size for member in archive.infolist())
        enforce_limit(MAX_UNSTREAMED_BYTES, byte_count, str(path), "uncompressed bytes", "Save it as CSV.")
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                head = sheet.read(_DIMENSION_SEARCH_BYTES)
                # The declared dimension also covers cells that have only a format.
                if _compute_bounding_area(_DIMENSION_TAG.findall(head)) > MAX_SHEET_CELLS:
                    cell_count = _compute_bounding_area(_NON_EMPTY_CELL_TAG.findall(head + sheet.read()))
                    hint = "Delete any cell that lies far from the table."
                    enforce_limit(MAX_SHEET_CELLS, cell_count, str(path), "cells on a sheet", hint)


def _check_formulas_calculated(path: Path, table: pl.DataFrame, header: tuple[str, ...]) -> None:
    """Reject a column of formulas that a library wrote, since it stores zero or nothing as their results."""
    blank_names = [
        name
        for name, series in zip(header, table, strict=False)
        if name and (series.is_null().all() or (series.dtype.is_numeric() and (series == 0).all()))
    ]
    if not blank_names or table.is_empty():
        return
    with zipfile.ZipFile(path) as archive:
        workbooks = map(archive.read, fnmatch.filter(archive.namelist(), "xl/workbook.xml"))
        sheets = map(archive.read, fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"))
        needs_calculation = any(b'fullCalcOnLoad="1"' in workbook for workbook in workbooks)
        formula_counts = (len(_UNCALCULATED_FORMULA.findall(sheet)) for sheet in sheets)
        if needs_calculation and any(count > _MIN_UNCALCULATED_FRACTION * len(table) for count in formula_counts):
            raise LeaktightError(
                f'{path} has formulas that were never calculated, and "{blank_names[0]}" holds no values.\n'
                "Open it in a spreadsheet, recalculate it and save it."
            )


def _compute_bounding_area(references: list[tuple[bytes, bytes]]) -> int:
    """Return the cell count of the range from A1 that covers `references`, which are (column letters, row number)."""
    letters = max((column for column, _ in references), key=lambda column: (len(column), column), default=b"")
    width = sum((letter - ord("@")) * 26**exponent for exponent, letter in enumerate(letters[::-1]))
    return width * max((int(row) for _, row in references), default=0)


def _choose_sheet(
    workbook: CalamineWorkbook, options: ReadOptions, expected_columns: Collection[str], file_label: str
) -> _Sheet:
    if options.sheet and options.sheet not in workbook.sheet_names:
        hint = format_suggestion(options.sheet, workbook.sheet_names, "Sheets")
        raise LeaktightError(f'sheet="{options.sheet}" is not a sheet of {file_label}.\n{hint}')
    scores = {}
    for name in [options.sheet] if options.sheet else workbook.sheet_names:
        head_rows = _read_rows(workbook, name, HEADER_SEARCH_ROWS + (options.header or 0))
        if rows := [list(map(_format_cell, row)) for row in head_rows]:
            header_index = find_header_index(rows, options, file_label)
            header = tuple(cell or "" for cell in rows[header_index])
            has_table = len(rows) > header_index + 1 and len(header) > 1
            scores[_Sheet(name, header_index, header)] = (len(match_names(expected_columns, header)), has_table)
    if not scores:
        raise LeaktightError(f"{file_label} is empty. Pass a table with a header and rows.")
    best_sheets = [sheet for sheet, score in scores.items() if score == max(scores.values())]
    if len(best_sheets) > 1:
        names = ", ".join(f'"{sheet.name}"' for sheet in best_sheets)
        option = format_read_option("sheet", max(best_sheets, key=lambda sheet: len(sheet.header)).name)
        raise LeaktightError(f"{file_label} has a table on several sheets: {names}.\nName one: {option}.")
    return best_sheets[0]
