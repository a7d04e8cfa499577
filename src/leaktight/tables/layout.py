"""Detection of rows that are not records: repeated headers, totals, averages and footnotes."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import islice
from operator import or_
from typing import Literal

import narwhals as nw
import numpy as np
import polars as pl

from leaktight.core import LeaktightError
from leaktight.tables.engines import Frame, collect
from leaktight.tables.inference.column_conversion import ColumnConversion
from leaktight.tables.inference.parsing import ColumnSample
from leaktight.tables.io import Source, get_raw_key
from leaktight.tables.rows import ROW_ID

_MAX_QUERIED_COLUMNS, _MAX_HEADER_COLUMNS = 8, 32  # They bound the time spent on a wide table.
_MIN_ALIGNED_NAMES = 3  # Column names in one row of a sample. Two could be values that equal their names by chance.
_MAX_FOOTER_ROWS = 12  # Trailing rows that are inspected.
_MIN_ROW_COUNT = 10  # In a shorter table, the last row can be the sum of the others by chance.
_MIN_SUMMED_VALUES = 6  # Non-zero values. In a column with a few ones among zeros, a 2 is their sum by chance.
_MIN_TOTAL_RATIO = 10  # One column identifies a total if it exceeds all others by this factor, which no growth does.
_TOTAL_TOLERANCE = 1e-6  # Relative. It allows for rounding in a stored sum.
_MEAN_TOLERANCE = 0.0051  # Absolute. It allows for rounding to two decimals.
_MIN_MEAN_RANGE = 5  # In a column with a narrower range, a value is within `_MEAN_TOLERANCE` of the mean by chance.
_MIN_FOOTNOTE_COLUMNS = 5  # In a narrower table, one word and no other values can be a record with missing values.
_MAX_QUOTED_CHARACTERS = 60
_NUMBER_PREFIX = re.compile(r"\s*[-+.]?\d")
_TOTAL_LABEL = r"(?i)total|totaal|summe|gesamt|ergebnis|\bsum\b"
_PHRASE_OR_SYMBOLS = re.compile(r"[^\W\d]\W*\s\S|^\W+$")


def check_single_header(source: Source, samples: Mapping[str, ColumnSample]) -> None:
    """Raise `LeaktightError` if `samples` contain the file's header, which would add a class to the target."""
    named_samples = islice(zip(source.header, samples.values(), strict=False), _MAX_HEADER_COLUMNS)
    name_indices, numeric_match_count = [], 0
    for name, sample in named_samples if source.path else ():
        if sample.is_text and name and not _NUMBER_PREFIX.match(name):
            values = sample.values.to_list()
            name_indices.append(values.index(name) if name in values else None)
            numeric_match_count += name in values and sample.is_mostly(_NUMBER_PREFIX.match)
    are_aligned = len(name_indices) >= _MIN_ALIGNED_NAMES and len(set(name_indices)) == 1 and None not in name_indices
    # Beyond the head, a sample holds only values that failed to parse, so those are not aligned by row.
    if numeric_match_count > 1 or are_aligned:
        raise _create_header_error(source)


def _check_header_in_all_rows(source: Source, frame: Frame, conversions: Sequence[ColumnConversion]) -> None:
    """Search the string columns, in which a repeated header parses and therefore never reaches a sample."""
    headers = dict(zip(source.raw_keys, source.header, strict=True))
    matches = [
        nw.col(conversion.column.key) == header
        for conversion in conversions
        if conversion.dtype == pl.String and (header := headers.get(conversion.column.name, "").strip())
    ][:_MAX_QUERIED_COLUMNS]
    if len(matches) > 1 and len(collect(frame.filter(*matches).select(ROW_ID).head(1))):
        raise _create_header_error(source)


def _create_header_error(source: Source) -> LeaktightError:
    return LeaktightError(
        f"{source.label} repeats its header among the rows, as concatenated files do. Delete those rows."
    )


def check_only_records(
    sources: Sequence[Source], frames: Sequence[Frame], conversions: Sequence[ColumnConversion]
) -> None:
    """Raise `LeaktightError` if a source has a repeated header, a summary row or a footnote."""
    numeric_keys = [conversion.column.key for conversion in conversions if conversion.column.kind == "number"]
    failures = {conversion.column.name: conversion.failures for conversion in conversions}
    row_ids = range(0)
    for source, frame in zip(sources, frames, strict=True):
        row_ids = range(row_ids.stop, row_ids.stop + source.row_count)
        is_single_array = not source.path and len(source.header) == 1  # Such as the `groups` of a splitter.
        if is_single_array or source.row_count < _MIN_ROW_COUNT:
            continue
        has_schema = source.file_type in ("parquet", "arrow", "json")
        if not has_schema:
            _check_header_in_all_rows(source, frame, conversions)
        footer = collect(frame.filter(nw.col(ROW_ID) >= row_ids.stop - _MAX_FOOTER_ROWS)).sort(ROW_ID).drop(ROW_ID)
        value_counts = _count_footer_values(footer)
        if numeric_keys:
            _check_summary_rows(source, frame, numeric_keys, row_ids, len(value_counts))
        if not has_schema and footer.width > 2:
            sparse_offsets = [offset for offset, count in enumerate(value_counts, 1) if count <= 1]
            _check_footnotes(source, sparse_offsets, failures.get(next(iter(source.raw_keys)), ()))
        _check_subtotals(source, frame, conversions, numeric_keys)


def _create_row_error(source: Source, offset: int, problem: str) -> LeaktightError:
    """Return the error for the row at `offset`, which counts from 1 at the last row."""
    row = {1: "The last row", source.row_count: "The first row"}.get(offset, f"Row {offset} from the end")
    following_rows = ", and the rows after it" if 1 < offset < source.row_count else ""
    return LeaktightError(f"{row} of {source.label} {problem}. Delete it{following_rows}.")


def _count_footer_values(footer: pl.DataFrame) -> list[int]:
    """Count each row's non-null values, from the last row back to the first that is more than half non-null."""
    counts = []
    for row in reversed(footer.rows()):
        counts.append(sum(value is not None for value in row))
        if counts[-1] > footer.width / 2:
            break
    return counts


def _check_summary_rows(source: Source, frame: Frame, keys: Sequence[str], row_ids: range, footer_size: int) -> None:
    """Reject a footer row that summarizes the rows above it, or a first row that summarizes those below it."""
    row_id = nw.col(ROW_ID)
    footer_offsets = range(min(footer_size, len(row_ids) - _MIN_ROW_COUNT + 1), 0, -1)
    candidates = collect(frame.filter((row_id == row_ids[0]) | (row_id >= row_ids.stop - footer_size)))
    for offset in (*footer_offsets, len(row_ids)):
        candidate_id = row_ids[-offset]
        candidate = candidates.filter(pl.col(ROW_ID) == candidate_id).select(keys)
        other_rows = frame.filter(row_id > candidate_id if offset == len(row_ids) else row_id < candidate_id)
        if summary := _classify_summary(candidate, other_rows):
            raise _create_row_error(source, offset, f"holds the {summary} of the other rows")


def _check_subtotals(
    source: Source, frame: Frame, conversions: Sequence[ColumnConversion], keys: Sequence[str]
) -> None:
    """Reject the first row with a label such as "Total", if it is the sum of the rows above it."""
    label_matches = [
        nw.col(conversion.column.key).str.contains(_TOTAL_LABEL).fill_null(False)
        for conversion in conversions
        if conversion.dtype == pl.String
    ][:_MAX_QUERIED_COLUMNS]
    if not (label_matches and keys):
        return
    row_id = nw.col(ROW_ID)
    candidate_id = collect(frame.filter(reduce(or_, label_matches)).select(row_id.min())).item()
    if candidate_id is None:
        return
    candidate = collect(frame.filter(row_id == candidate_id).select(keys))
    if _classify_summary(candidate, frame.filter(row_id < candidate_id)) == "totals":
        raise LeaktightError(f"{source.label} has subtotal rows among its records. Delete them.")


def _classify_summary(candidate: pl.DataFrame, other_rows: Frame) -> Literal["totals", "averages"] | None:
    """Return the statistic of `other_rows` that the row `candidate` holds, if any. The engine computes it."""
    items = [(key, value) for key, value in candidate.row(0, named=True).items() if value is not None]
    row = dict(items[-_MAX_QUERIED_COLUMNS:])
    if not row:
        return None
    aggregates = []
    for key, value in row.items():
        column = nw.col(key).cast(nw.Float64)
        aggregates += [column.sum(), column.mean(), column.min(), column.max()]
        aggregates += [mask.cast(nw.Int64).sum().cast(nw.Float64) for mask in (column != 0, column == float(value))]
    result = collect(other_rows.select(**{f"a{index}": aggregate for index, aggregate in enumerate(aggregates)}))
    totals, means, minima, maxima, nonzero_counts, equal_counts = result.to_numpy().reshape(len(row), -1).T
    values = np.array(list(row.values()), dtype=np.float64)
    with np.errstate(all="ignore"):
        is_total = np.isclose(values, totals, rtol=_TOTAL_TOLERANCE, atol=0) & (nonzero_counts >= _MIN_SUMMED_VALUES)
        magnitudes = np.fmax(np.abs(minima), np.abs(maxima))
        is_outlier = np.abs(values) > _MIN_TOTAL_RATIO * magnitudes
        if (is_total & (values > maxima)).sum() > 1 or (is_total & is_outlier).any():
            return "totals"
        # Every value must equal its column's mean, and two must be unlikely to do so by chance. A mean-imputed record
        # shares its values with other records, or also has values that are not means.
        is_distinctive = (values % 1 > 0) & (equal_counts == 0) & (maxima - minima > _MIN_MEAN_RANGE)
        if is_distinctive.sum() > 1 and not (np.abs(values - means) > _MEAN_TOLERANCE).any():
            return "averages"
    return None


def _check_footnotes(source: Source, sparse_offsets: Sequence[int], failures: Sequence[str]) -> None:
    """Reject a nearly empty footer row whose first cell is a phrase or symbols, unlike the rest of that column.

    `sparse_offsets` count from 1 at the last row. `failures` are the first column's unparsed values.
    """
    if not sparse_offsets:
        return
    key, footer_size = get_raw_key(0), max(sparse_offsets)
    first_column = nw.from_native(source.raw_frame).select(ROW_ID, nw.col(key).cast(nw.String))
    is_edge = (nw.col(ROW_ID) < _MIN_ROW_COUNT - 1) | (nw.col(ROW_ID) >= source.row_count - footer_size)
    values = [value or "0" for value in collect(first_column.filter(is_edge)).sort(ROW_ID)[key]]
    if any(map(_PHRASE_OR_SYMBOLS.search, values[:-footer_size])) and not failures:
        return
    for offset in reversed(sparse_offsets):
        value = values[-offset].strip()
        is_lone_word = len(source.header) >= _MIN_FOOTNOTE_COLUMNS and value in failures
        if is_lone_word or (_PHRASE_OR_SYMBOLS.search(value) and (value in failures or not failures)):
            raise _create_row_error(source, offset, f"is a note, not a record: {value[:_MAX_QUOTED_CHARACTERS]!r}")
