"""Parsers for vectors: lists of numbers of one length, stored as lists or as strings such as "[0.5, 1]"."""

import re

import polars as pl

from leaktight.tables.inference.parsing import ColumnSample, ParseFunction, ParseResult, ValueParser, apply_to_series

VECTOR_DTYPE = pl.List(pl.Float64)
_BRACKETED_NUMBERS = re.compile(r"\[\s*-?\d[-+\d\s.,eEna]*\]")


def parse_vectors(sample: ColumnSample) -> list[ParseResult]:
    """Return one result if every value is a list of numbers with the length of the first."""
    dtype = sample.values.dtype
    if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
        parse_list: ParseFunction = _cast_list
    elif sample.is_mostly(_BRACKETED_NUMBERS.fullmatch):
        parse_list = _parse_list_string
    else:
        return []
    length = len(apply_to_series(parse_list, sample.non_missing.head(1))[0])
    description = f"vectors of {length} numbers"

    def parse_vector(value: pl.Expr) -> pl.Expr:
        return pl.when(parse_list(value).list.len() == length).then(parse_list(value))

    if isinstance(dtype, pl.Array):
        return [sample.try_parser(ValueParser(_cast_list, description, is_infallible=True))]
    result = sample.try_parser(ValueParser(parse_vector, description))
    return [result] if length and result.failures.is_empty() else []


def _cast_list(value: pl.Expr) -> pl.Expr:
    return value.cast(VECTOR_DTYPE)


def _parse_list_string(text: pl.Expr) -> pl.Expr:
    return text.str.extract_all(r"[^\s,\[\]]+").cast(VECTOR_DTYPE, strict=False)
