"""Conversion and classification of columns that are not numbers, dates or vectors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import polars as pl

from leaktight.tables.columns import Column, ColumnKind
from leaktight.tables.inference.column_conversion import ColumnConversion, ColumnRequest
from leaktight.tables.inference.dates import parse_dates
from leaktight.tables.inference.locale_formats import FormatChoice
from leaktight.tables.inference.numbers import find_mixed_decimal_marks, parse_numbers
from leaktight.tables.inference.parsing import ColumnSample, ParseResult
from leaktight.tables.io import Source
from leaktight.tables.missing import LABEL_MISSING_TOKENS, STRING_MISSING_TOKENS

_NESTED_REASON = "it holds nested values that are not lists of numbers of one length"
_UNSUPPORTED_DATE = re.compile(
    r"(\d\d?\W+[^\W\d]+\W+(19|20)\d\d|(19|20)\d\d[-/.]\d\d?[-/.]\d\d?[T_ ]\d|\d\d?/\d\d?/\d{4}\b).*"
    r"|\d{4}-?W\d\d.*|\d\d\.\d\d\.\d{4}\b.*|\d\d-[^\W\d]{3}-\d\d\b.*"
)
# A decimal with a symbol or unit, or digits of a non-Latin script.
_UNSUPPORTED_NUMBER = re.compile(r"\W*\d[\d,]*[.,]\d+\D{0,4}|\W*(?![0-9])\d[\W\d]*")
# A string column gets a warning if this fraction of its distinct values parse. Below the count, it is a category.
_MIN_PARSED_FRACTION, _MIN_DISTINCT_VALUES = 0.9, 20
# Text averages this many whitespace runs per value. So do long category names, but fewer of those are distinct.
_MIN_TEXT_SPACES, _MIN_TEXT_DISTINCT_FRACTION = 3, 0.2
_MAX_INSPECTED_CHARACTERS = 500  # Per value. It bounds the time.
_MIN_ID_DISTINCT_FRACTION = 0.9  # It is below 1 so that duplicate rows do not turn an id into a category.


def build_string_conversion(request: ColumnRequest, sources: Sequence[Source]) -> ColumnConversion:
    """Return the conversion of a column to stripped strings. A nested column is marked unreadable."""
    samples = request.samples.values()
    raw_dtypes = {index: sample.values.dtype for index, sample in request.samples.items()}
    tokens = LABEL_MISSING_TOKENS if request.is_label else STRING_MISSING_TOKENS
    sampled_tokens = {token.strip() for sample in samples for token in sample.missing_tokens}.intersection(tokens)
    is_mixed = len(set(raw_dtypes.values())) > 1
    column = Column(
        request.name, request.key, "category", "strings", None, tuple(sorted(sampled_tokens - {""})), is_mixed
    )
    if any(dtype.is_nested() or dtype in (pl.Object, pl.Extension) for dtype in raw_dtypes.values()):
        return ColumnConversion(column, pl.String(), unreadable_reason=_NESTED_REASON)
    # Unicode normalization is slow, so it is skipped if the samples are ASCII.
    is_ascii = all("".join(sample.non_missing.to_list()).isascii() for sample in samples if sample.is_text)
    value_builders = {
        index: partial(_build_string_expr, sources[index].raw_keys[request.name], dtype, tokens, is_ascii=is_ascii)
        for index, dtype in raw_dtypes.items()
    }
    conversion = ColumnConversion(column, pl.String(), value_builders)
    return conversion if request.known_column else _add_diagnostics(conversion, request, sources)


def _build_string_expr(key: str, dtype: pl.DataType, missing_tokens: Sequence[str], *, is_ascii: bool) -> pl.Expr:
    text = pl.col(key).bin.encode("hex") if dtype == pl.Binary else pl.col(key).cast(pl.String)
    if dtype.is_float():  # Another table stores the same codes as strings, where 7 does not equal 7.0.
        text = text.str.strip_suffix(".0")
    if not is_ascii:
        text = text.str.normalize("NFC").str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)
    text = text.str.strip_chars()
    return pl.when(~text.is_in(list(missing_tokens))).then(text)


def _add_diagnostics(
    conversion: ColumnConversion, request: ColumnRequest, sources: Sequence[Source]
) -> ColumnConversion:
    """Add an ambiguity or a warning if the strings may be numbers or dates, because as strings they can hide a leak."""
    samples = {index: sample for index, sample in request.samples.items() if len(sample.non_missing)}
    results = {
        index: next(iter(parse_dates(sample) or parse_numbers(sample)), None) for index, sample in samples.items()
    }
    contents = {index: _classify_content(result) for index, result in results.items()}
    kinds = set(contents.values())
    if kinds >= {"dates", "numbers"} or (request.is_label and kinds >= {"numbers", "words"}):
        examples = ", and ".join(
            f'{contents[index]} such as "{sample.non_missing[0]}" in {sources[index].label}'
            for index, sample in samples.items()
        )
        message = f'The column "{request.name}" holds {examples}.\nUse one format in all tables.'
        return replace(conversion, ambiguities=[FormatChoice(next(filter(None, results.values())), message)])
    if request.is_key:
        return conversion
    for index, result in results.items():
        if result and len(result.failures) and (values := find_mixed_decimal_marks(samples[index])):
            message = (
                f'In {sources[index].label}, the column "{request.name}" holds both "{values[0]}" and "{values[1]}".\n'
                "Give its numbers one decimal mark."
            )
            return replace(conversion, ambiguities=[FormatChoice(result, message)])
    warnings = (_build_warning(sample, results[index]) for index, sample in samples.items())
    return replace(conversion, warning=next(filter(None, warnings), None))


def _classify_content(result: ParseResult | None) -> Literal["words", "dates", "numbers"] | None:
    """Return None if only some of the values parse."""
    if result is None:
        return "words"
    return None if len(result.failures) else _get_parsed_kind(result)


def _get_parsed_kind(result: ParseResult) -> Literal["dates", "numbers"]:
    return "dates" if result.values.dtype.is_temporal() else "numbers"


def _build_warning(sample: ColumnSample, result: ParseResult | None) -> str | None:
    if result and len(result.failures) and len(result.values) >= _MIN_DISTINCT_VALUES:
        if len(result.values) > _MIN_PARSED_FRACTION * len(sample.non_missing):
            return (
                f'is mostly {_get_parsed_kind(result)}, but was read as strings for values like "{result.failures[0]}"'
            )
    elif not result and sample.is_mostly(_UNSUPPORTED_DATE.fullmatch):
        return f'was read as strings. If "{sample.head_strings[0]}" is a date, write it as 2024-01-31'
    if len(sample.non_missing) >= _MIN_DISTINCT_VALUES and sample.is_mostly(_UNSUPPORTED_NUMBER.fullmatch):
        example = result.failures[0] if result and len(result.failures) else sample.head_strings[0]
        return f'was read as strings. If "{example}" is a number, write it as 1234.5'
    return None


def infer_string_kind(sample: pl.Series, compute_distinct_fraction: Callable[[], float]) -> ColumnKind:
    """Classify a string column from `sample`. An id is confirmed on all rows, since a sample misses most repeats."""
    sample = sample.drop_nulls()
    distinct_fraction = sample.n_unique() / max(len(sample), 1)
    if distinct_fraction > _MIN_TEXT_DISTINCT_FRACTION:
        space_count = sample.str.slice(0, _MAX_INSPECTED_CHARACTERS).str.count_matches(r"\s+").sum()
        if int(space_count) >= _MIN_TEXT_SPACES * len(sample):
            return "text"
    is_id = distinct_fraction > _MIN_ID_DISTINCT_FRACTION and compute_distinct_fraction() > _MIN_ID_DISTINCT_FRACTION
    return "id" if is_id else "category"
