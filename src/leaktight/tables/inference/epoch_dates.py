"""Dates stored as numbers: spreadsheet serial days, Unix seconds and Unix milliseconds.

A plausible range is not sufficient evidence, because salaries, postcodes and ids fall in the same ranges.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from leaktight.tables.columns import EpochEncoding
from leaktight.tables.inference.numbers import parse_numbers
from leaktight.tables.inference.parsing import ColumnSample, ParseResult, ValueParser

MIN_NUMERIC_DATE = 29_000  # The serial day of about 1980. All other numeric encodings of dates are larger.
NUMERIC_DATE_WARNING = "was read as numbers. If they are times, use --time"

_SECONDS_PER_HOUR, _SECONDS_PER_DAY = 3_600, 86_400
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha", "dt", "ts", "unix", "epoch"}
_WEAK_DATE_WORDS = {"time", "day", "at", "on"}  # They also occur in the names of durations and amounts.
_NON_DATE_WORDS = {"to", "per", "by", "id", "key"}  # As in sales_to_date.
_MIN_DISTINCT_VALUES = 40  # This many random days avoid all weekends with a probability of about 1e-6.
_MIN_DAY_COVERAGE = 1 / 3  # Fraction of the days in the range that occur. Amounts of that size are sparser.
_MAX_SECOND_ERROR = 0.05  # Seconds. It allows for the rounding of a time that is stored as a fraction of a day.
_MAX_SHORT_DECIMALS = 4  # A fraction of a day with so few decimals is often a whole second by arithmetic alone.


@dataclass(frozen=True)
class _EpochScale:
    """`bounds` are the numbers for about 1980 and 2060."""

    description: str
    encoding: EpochEncoding
    bounds: tuple[float, float]
    precision_microseconds: int = 1

    def build_parser(self, number_parser: ValueParser) -> ValueParser:
        def parse_date(value: pl.Expr) -> pl.Expr:
            number = number_parser.parse(value)
            number = pl.when(number.is_between(*self.bounds)).then(number).cast(pl.Float64)
            ticks_per_unit = self.encoding.unit_microseconds / self.precision_microseconds
            ticks = ((number - self.encoding.unix_epoch_value) * ticks_per_unit).round()
            return (ticks.cast(pl.Int64) * self.precision_microseconds).cast(pl.Datetime("us"))

        return ValueParser(parse_date, f"dates as {self.description}", epoch_encoding=self.encoding)


_SERIAL_DAYS = _EpochScale(
    "a spreadsheet's days", EpochEncoding(_SECONDS_PER_DAY * 1_000_000, 25_569), (MIN_NUMERIC_DATE, 59_000), 1_000_000
)
_SCALES = (
    _SERIAL_DAYS,
    _EpochScale("Unix seconds", EpochEncoding(1_000_000), (3e8, 3e9)),
    _EpochScale("Unix milliseconds", EpochEncoding(1_000), (3e11, 3e12)),
)


def parse_epoch_dates(
    name: str, samples: Mapping[int, ColumnSample], *, is_known_date: bool
) -> dict[int, list[ParseResult]]:
    """Parse each table's numbers as dates. Unless `is_known_date`, the name or the values must indicate dates."""
    parsers = {}
    for index, sample in samples.items():
        results = parse_numbers(sample) if _is_first_value_large(sample) else []
        if len(results) != 1 or len(results[0].failures) or not (scale := _find_scale(results[0].values)):
            return {}
        is_known_date = is_known_date or _is_date_name(name, scale) or _is_calendar_aligned(results[0].values, scale)
        parsers[index] = scale.build_parser(results[0].parser)
    return {index: [samples[index].try_parser(parser)] for index, parser in parsers.items()} if is_known_date else {}


def is_possible_epoch_date(name: str, numbers: pl.Series) -> bool:
    """Return whether `numbers` merit a notice: `name` suggests times, or they cover many days of their range."""
    if not (scale := _find_scale(numbers)):
        return False
    days = numbers.cast(pl.Int64).unique().to_numpy()
    is_dense = scale is _SERIAL_DAYS and len(days) >= max(_MIN_DISTINCT_VALUES, _MIN_DAY_COVERAGE * np.ptp(days))
    return bool(is_dense or (_DATE_WORDS | _WEAK_DATE_WORDS) & set(_split_words(name)))


def has_date_name(name: str) -> bool:
    return _is_date_name(name, _SERIAL_DAYS) or _split_words(name)[-1:] in (["month"], ["period"], ["day"])


def _is_first_value_large(sample: ColumnSample) -> bool:
    """Test one value, which spares most columns from being parsed twice."""
    if sample.is_text:
        return bool(re.match(r"\d{5}", sample.head_strings[0]))
    return sample.values.dtype.is_numeric() and sample.non_missing[0] >= MIN_NUMERIC_DATE


def _find_scale(numbers: pl.Series) -> _EpochScale | None:
    candidates = (scale for scale in _SCALES if scale.bounds[0] <= numbers[0] <= scale.bounds[1])
    return next((scale for scale in candidates if numbers.is_between(*scale.bounds).all()), None)


def _split_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _is_date_name(name: str, scale: _EpochScale) -> bool:
    words = _split_words(name)
    # Few amounts are all as large as Unix times, so those scales accept a weaker word.
    has_weak_suffix = scale is not _SERIAL_DAYS and not _WEAK_DATE_WORDS.isdisjoint(words[-1:])
    return _NON_DATE_WORDS.isdisjoint(words) and (has_weak_suffix or not _DATE_WORDS.isdisjoint(words))


def _is_calendar_aligned(numbers: pl.Series, scale: _EpochScale) -> bool:
    """Return whether the values fall on whole hours, whole seconds or weekdays more often than chance explains."""
    values = numbers.unique().cast(pl.Float64).to_numpy()
    seconds = (values - scale.encoding.unix_epoch_value) * scale.encoding.unit_microseconds / 1e6
    if scale is not _SERIAL_DAYS:
        return len(values) >= _MIN_DISTINCT_VALUES and not np.any(seconds % _SECONDS_PER_HOUR)
    if np.sum(values != values.round(_MAX_SHORT_DECIMALS)) >= _MIN_DISTINCT_VALUES:
        errors = np.abs(seconds - seconds.round())
        return bool(np.all(errors < _MAX_SECOND_ERROR))
    days = np.unique(seconds // _SECONDS_PER_DAY).astype("datetime64[D]")
    return len(days) >= _MIN_DISTINCT_VALUES and bool(np.is_busday(days).all())
