"""Detection of the header row, in a text file or a sheet that may start with a title."""

import re
from collections.abc import Sequence
from statistics import median_high

from leaktight.core import LeaktightError
from leaktight.tables.missing import NUMERIC_MISSING_TOKENS
from leaktight.tables.options import ReadOptions, format_read_option

HEADER_SEARCH_ROWS = 60  # Enough to include a title and a majority of data rows.
_MIN_NAMED_FRACTION = 0.75  # Of the median row's cells. A header may omit a few names, whereas a title has one or two.
_NUMERIC_RUN_LENGTH = 5  # Consecutive numbers that identify a numeric column.
_MIN_SEPARATOR_LENGTH = 3  # Characters. "-" and "--" are missing values.
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_SEPARATOR_CELL = re.compile(r":?[-=]+:?")

type _Row = Sequence[str | None]


def find_header_index(rows: Sequence[_Row], options: ReadOptions, label: str) -> int:
    """Return the index of the first row that has about as many non-empty cells as the median row."""
    cell_counts = [len(_list_non_empty_cells(row)) for row in rows]
    if not any(cell_counts):
        raise LeaktightError(f"{label} is empty. Pass a table with a header and rows.")
    if options.header:
        if options.header > len(rows):
            raise LeaktightError(f"header={options.header}, but {label} has fewer rows.")
        return options.header - 1
    median_count = median_high(filter(None, cell_counts))
    # A saved index leaves the first cell of the header blank.
    name_counts = [
        count + (len(row) == median_count and not row[0]) for count, row in zip(cell_counts, rows, strict=True)
    ]
    min_count = _MIN_NAMED_FRACTION * median_count
    index = next(index for index, count in enumerate(name_counts) if cell_counts[index] and count >= min_count)
    next_rows = rows[index + 1 : index + 2 + _NUMERIC_RUN_LENGTH]
    if options.header is None and _starts_with_second_header(next_rows) and not is_separator_row(next_rows[0]):
        raise LeaktightError(
            f"In {label}, row {index + 2} has words above columns of numbers, like units or a second header.\n"
            f"Delete it or, if it holds the names, use {format_read_option('header', str(index + 2))}."
        )
    return index


def is_separator_row(row: _Row) -> bool:
    """Return whether `row` is the line of dashes that Markdown and database shells print below a header."""
    cells = _list_non_empty_cells(row)
    return (
        len(cells) > 1 and all(map(_SEPARATOR_CELL.fullmatch, cells)) and max(map(len, cells)) >= _MIN_SEPARATOR_LENGTH
    )


def _list_non_empty_cells(row: _Row) -> list[str]:
    return [cell.strip() for cell in row if cell and cell.strip()]


def _starts_with_second_header(rows: Sequence[_Row]) -> bool:
    """Return whether every numeric column starts with a word or a missing value, and two of those words differ.

    A single word, such as "unknown", may be a record's missing value, unless the row's other cells are all empty.
    """
    words, other_cells = set(), []
    for first_cell, *next_cells in zip(*rows, strict=False):
        if len(next_cells) == _NUMERIC_RUN_LENGTH and all(_NUMBER.fullmatch(cell or "") for cell in next_cells):
            if _NUMBER.fullmatch(first_cell or ""):
                return False
            words.add((first_cell or "").strip().lower())
        elif all(next_cells):
            other_cells.append(first_cell)
    is_otherwise_empty = len(other_cells) > 1 and not any(other_cells)
    return len(words - NUMERIC_MISSING_TOKENS) >= (1 if is_otherwise_empty else 2)


def generate_header(column_count: int) -> tuple[str, ...]:
    return tuple(f"column_{number}" for number in range(1, column_count + 1))
