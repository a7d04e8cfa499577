"""Value parsers, and the samples of raw values on which they are tried."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import polars as pl

from leaktight.tables.columns import EpochEncoding
from leaktight.tables.missing import NUMERIC_MISSING_TOKENS

ParseFunction = Callable[[pl.Expr], pl.Expr]

_HEAD_STRING_COUNT = 20  # Enough to rule out most parsers without running a query.


@dataclass(frozen=True)
class ValueParser:
    """The parser of one format. `parse` returns null for a value that does not match.

    `locale_format` is the decimal mark or date order that it assumes, if any. `native_dtype` is set if a cast to that
    type does the same as `parse`, so that the CSV reader can do it.
    """

    parse: ParseFunction
    description: str
    locale_format: str | None = None
    is_infallible: bool = False
    native_dtype: pl.DataType | None = None
    epoch_encoding: EpochEncoding | None = None


@dataclass(frozen=True)
class ParseResult:
    """The `values` that `parser` produced from a sample, and the raw values that it rejected."""

    parser: ValueParser
    values: pl.Series
    failures: pl.Series


@dataclass(frozen=True)
class ColumnSample:
    """Raw values of one column in one table."""

    values: pl.Series
    is_categorical: bool = False

    @classmethod
    def from_series(cls, series: pl.Series) -> ColumnSample:
        """Cast a categorical to strings, so that its codes never affect a result."""
        is_categorical = series.dtype in (pl.Categorical, pl.Enum)
        return cls(series.cast(pl.String) if is_categorical else series, is_categorical)

    def append_values(self, value_lists: pl.Series) -> ColumnSample:
        new_values = value_lists.filter(value_lists.list.len() > 0).explode().cast(self.values.dtype)
        return ColumnSample(pl.concat([self.values, new_values]), self.is_categorical) if len(new_values) else self

    def get_expr(self, raw_key: str) -> pl.Expr:
        """Return the raw column, with the dtype of `values`."""
        return pl.col(raw_key).cast(pl.String) if self.is_categorical else pl.col(raw_key)

    @cached_property
    def is_text(self) -> bool:
        return self.values.dtype == pl.String

    @cached_property
    def _non_missing_and_tokens(self) -> tuple[pl.Series, list[str]]:
        values = self.values
        if not self.is_text:
            values = values.drop_nulls() if values.null_count() else values
            has_nan = values.dtype.is_float() and math.isnan(values.sum())
            return values.drop_nans() if has_nan else values, []
        # In Python, because the overhead of a Polars query adds up over thousands of columns.
        texts = dict.fromkeys(values.to_list())
        texts.pop(None, None)
        tokens = [text for text in texts if text.strip().lower() in NUMERIC_MISSING_TOKENS]
        for token in tokens:
            del texts[token]
        return values if len(texts) == len(values) else pl.Series(list(texts), dtype=pl.String), tokens

    @property
    def non_missing(self) -> pl.Series:
        """The values other than null, NaN and `missing_tokens`. Strings are deduplicated."""
        return self._non_missing_and_tokens[0]

    @property
    def missing_tokens(self) -> list[str]:
        """The distinct strings that are in `NUMERIC_MISSING_TOKENS`, unstripped."""
        return self._non_missing_and_tokens[1]

    @cached_property
    def head_strings(self) -> list[str]:
        """The first non-missing values, stripped. It is empty unless `is_text`."""
        return [text.strip() for text in self.non_missing.head(_HEAD_STRING_COUNT).to_list()] if self.is_text else []

    def is_mostly(self, predicate: Callable[[str], object]) -> bool:
        """Return whether over half of `head_strings` satisfy `predicate`. A unanimous first half decides."""
        matches = map(bool, map(predicate, self.head_strings))
        first_half = list(islice(matches, len(self.head_strings) // 2 + 1))
        return any(first_half) and (all(first_half) or sum(first_half) + sum(matches) > len(self.head_strings) / 2)

    def try_parser(self, parser: ValueParser) -> ParseResult:
        if parser.native_dtype:
            values = self.non_missing.cast(parser.native_dtype, strict=False)
        else:
            values = apply_to_series(parser.parse, self.non_missing)
        if not values.null_count():
            return ParseResult(parser, values, self.non_missing.clear())
        return ParseResult(parser, values.drop_nulls(), self.non_missing.filter(values.is_null()))

    def try_parsers(self, parsers: Iterable[ValueParser]) -> list[ParseResult]:
        """Return the results with the fewest failures. Several are returned only if their values differ."""
        results = [self.try_parser(parser) for parser in parsers]
        min_failure_count = min((len(result.failures) for result in results), default=0)
        results = [result for result in results if len(result.failures) == min_failure_count]
        if len(results) > 1 and all(result.values.equals(results[0].values) for result in results):
            return [replace(results[0], parser=replace(results[0].parser, locale_format=None))]
        return results


def apply_to_series(parse: ParseFunction, series: pl.Series) -> pl.Series:
    return series.to_frame("value").select(parse(pl.col("value"))).to_series()
