"""Parsers for numbers, booleans, durations and times of day."""

import re
from dataclasses import replace

import polars as pl

from leaktight.tables.inference.parsing import ColumnSample, ParseResult, ValueParser

MAX_EXACT_INTEGER = 2**53  # Float64 represents every integer up to this one.

_BOOLEANS = {"true": 1, "false": 0}
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_THOUSANDS_SEPARATORS = f"{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}"
_POSSIBLE_NUMBER = re.compile(r"[\W\d]*\d[\W\d]*([eE][+-]?\d+)?|[+-]?(?i:inf(inity)?)")
_AMBIGUOUS_POINT = re.compile(r"[+-]?(0|[1-9]\d{0,2}(\.\d{3})?)")  # In 1.234, the point may separate thousands.
_QUANTITY = re.compile(
    r"(?P<prefix>(USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|Rs\.?|[A-Z]{1,2}(?=\$)) ?)[$\d.,' -]+"
    r"|[\d.,' -]*\d(?P<suffix>\s\D{1,8}|[^\d\x00-\x7f]\D{0,2})"
)
_MIN_DISTINCT_QUANTITIES = 20  # Fewer distinct values, such as "36 months" and "60 months", are a category.
_TIME_OF_DAY = r"^(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$"

_INTEGER_PARSER = ValueParser(lambda value: value.cast(pl.Int64, strict=False), "numbers", native_dtype=pl.Int64())
_FLOAT_PARSER = ValueParser(
    lambda value: value.cast(pl.Float64, strict=False), "numbers", ".", native_dtype=pl.Float64()
)
_BOOLEAN_PARSER = ValueParser(
    lambda text: (
        text.str.strip_chars().str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Int64)
    ),
    "true and false, as 1 and 0",
)


def parse_numbers(sample: ColumnSample) -> list[ParseResult]:
    """Return the best interpretations of `sample` as numbers. There are several if the decimal mark is ambiguous."""
    if not sample.is_text:
        parser = _get_dtype_parser(sample.values)
        return [sample.try_parser(parser)] if parser else []
    if all(text.lower() in _BOOLEANS for text in sample.head_strings):
        return [sample.try_parser(_BOOLEAN_PARSER)]
    if not sample.is_mostly(_POSSIBLE_NUMBER.fullmatch):
        return _parse_quantities(sample)
    if sample.is_mostly(re.compile(_TIME_OF_DAY).match):
        return [sample.try_parser(ValueParser(_parse_time_of_day, "times of day, as seconds"))]
    results = _parse_numeric_strings(sample)
    return [] if any(_is_lossy(sample, result) for result in results) else results


def find_mixed_decimal_marks(sample: ColumnSample) -> tuple[str, str] | None:
    """Return a value with a decimal point and one with a decimal comma, if every value parses with one of the two."""
    if len(sample.non_missing) < _MIN_DISTINCT_QUANTITIES or not sample.is_mostly(_POSSIBLE_NUMBER.fullmatch):
        return None
    with_point, with_comma = (sample.try_parser(_build_locale_parser(mark)).failures for mark in ",.")
    if len(with_point) and len(with_comma) and not with_point.is_in(with_comma.implode()).any():
        return with_point[0], with_comma[0]
    return None


def _parse_quantities(sample: ColumnSample) -> list[ParseResult]:
    """Parse numbers that all have the same unit, as in "12.5 kg" or "USD 30"."""
    match = _QUANTITY.fullmatch(sample.head_strings[0])
    if not match or len(sample.non_missing) < _MIN_DISTINCT_QUANTITIES:
        return []
    unit = match["prefix"] or match["suffix"]

    def build_parser(decimal_mark: str) -> ValueParser:
        parser = _build_locale_parser(decimal_mark)
        description = f"{parser.description}, in {unit.strip()}"
        return ValueParser(
            lambda text: parser.parse(text.str.replace(unit, "", literal=True)), description, decimal_mark
        )

    results = sample.try_parsers(map(build_parser, ".,"))
    return results if results[0].failures.is_empty() else []


def _get_dtype_parser(values: pl.Series) -> ValueParser | None:
    dtype = values.dtype
    if dtype == pl.Boolean:
        return replace(_BOOLEAN_PARSER, parse=_INTEGER_PARSER.parse, is_infallible=True)
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        overflows = values.cast(pl.Int64, strict=False).null_count() > values.null_count()
        return None if overflows else replace(_INTEGER_PARSER, is_infallible=dtype == pl.Int64)
    if dtype.is_numeric():
        return replace(_FLOAT_PARSER, locale_format=None, is_infallible=True)
    if dtype == pl.Duration:
        return ValueParser(lambda value: value.dt.total_microseconds() / 1e6, "durations, as seconds")
    if dtype == pl.Time:
        return ValueParser(lambda value: value.cast(pl.Int64) / 1e9, "times of day, as seconds")
    return None


def _parse_numeric_strings(sample: ColumnSample) -> list[ParseResult]:
    """Try a native cast first, because it is far faster than any other parser."""
    has_point = any("." in text for text in sample.head_strings)
    if not (has_point and all(map(_AMBIGUOUS_POINT.fullmatch, sample.head_strings))):
        for parser in (_FLOAT_PARSER,) if has_point else (_INTEGER_PARSER, _FLOAT_PARSER):
            if (result := sample.try_parser(parser)).failures.is_empty():
                return [result]
    padded_parser = ValueParser(lambda text: _INTEGER_PARSER.parse(text.str.strip_chars()), "numbers")
    if not (result := sample.try_parser(padded_parser)).failures.str.contains(r"\d").any():
        return [result]
    is_castable = sample.try_parser(_FLOAT_PARSER).failures.is_empty()
    return sample.try_parsers([_FLOAT_PARSER if is_castable else _build_locale_parser("."), _build_locale_parser(",")])


def _build_locale_parser(decimal_mark: str) -> ValueParser:
    """Accept thousands separators, a currency symbol, a percent sign, and negatives written as (1) or 1.0-."""
    separator = f"[{',' if decimal_mark == '.' else '.'}{_THOUSANDS_SEPARATORS}]"
    integer_part = rf"(\d*|[1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}})"
    pattern = rf"^[+-]?{integer_part}([{decimal_mark}]\d*)?([eE][+-]?\d+)?$"

    def parse_number(value: pl.Expr) -> pl.Expr:
        text = (
            value.str.replace_all(r"^\s+|\s+$|\s*\p{Sc}\s*", "")
            .str.replace(r"^\((.+)\)$|^\u2212(.+)|^(.*[.,]\d+)-$", "-$1$2$3")
            .str.replace(r"\s*%$", "e-2")
        )
        normalized = text.str.replace_all(separator, "").str.replace(",", ".", literal=True)
        return pl.when(text.str.contains(pattern)).then(normalized).cast(pl.Float64, strict=False)

    return ValueParser(parse_number, "numbers" if decimal_mark == "." else "numbers with a decimal comma", decimal_mark)


def _parse_time_of_day(text: pl.Expr) -> pl.Expr:
    fields = text.str.strip_chars().str.extract_groups(_TIME_OF_DAY)
    hours, minutes, seconds = (fields.struct[index].cast(pl.Float64) for index in range(3))
    return hours * 3600 + minutes * 60 + seconds.fill_null(0)


def _is_lossy(sample: ColumnSample, result: ParseResult) -> bool:
    """Return whether parsing could merge distinct identifiers: 007 and 7, or integers above `MAX_EXACT_INTEGER`."""
    if result.values.dtype.is_float():
        extremes = (result.values.min(), result.values.max())
        is_large = any(isinstance(extreme, float) and abs(extreme) > MAX_EXACT_INTEGER for extreme in extremes)
        return is_large and sample.non_missing.str.contains(r"^\s*-?\d+\s*$").all()
    if result.values.n_unique() == len(result.values):
        return False
    digits = sample.non_missing.str.extract(r"^\s*(\d+)\s*$").drop_nulls().unique()
    return digits.cast(pl.Int64, strict=False).n_unique() < len(digits)
