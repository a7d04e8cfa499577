"""Dates whose digits also parse as a number: 31012021, 310121, 01.2021.

Amounts and codes can be valid dates too, so the values must also be distributed like dates.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from leaktight.tables.inference.column_conversion import ColumnRequest
from leaktight.tables.inference.epoch_dates import has_date_name
from leaktight.tables.inference.parsing import ColumnSample, ParseResult, ValueParser, apply_to_series

# Fraction of the distinct values that must parse. The rest may be typos or sentinels such as 0.
_MIN_VALID_FRACTION = 0.8
# Distinct dates that identify an undeclared column. A random number is one in under 4% of cases.
_MIN_DISTINCT_DATES = 20
_MIN_DISTINCT_DAYS = 28  # Days of the month. The fields of a hierarchical code have fewer values.
_MIN_DISTINCT_MONTHS = 3  # An exchange rate near 1.2021 has one "month".
_MAX_MONTHS_PER_VALUE = 3  # Quarterly data.
_MIN_NUMBERS_PER_PERIOD = 2  # Dates span far more integers than periods. A counter does not.
_HEAD_VALUES = 20

_FIELD_PATTERNS = {
    "d": "[0-2][0-9]|3[01]",
    "m": "0[1-9]|1[0-2]",
    "Y": "(?:19|20)[0-9]{2}",
    "y": "[0-9]{2}",
    "H": "[01][0-9]|2[0-3]",
    "M": "[0-5][0-9]",
    "S": "[0-5][0-9]",
}


@dataclass(frozen=True)
class _DigitFormat:
    """`fields` are strftime directives in order, with "." for a decimal mark."""

    fields: str

    @cached_property
    def width(self) -> int:
        return sum({"Y": 4, ".": 0}.get(field, 2) for field in self.fields)

    @cached_property
    def pattern(self) -> str:
        directives = self.fields.replace(".", "")
        return f"^{''.join(f'(?P<{field}>{_FIELD_PATTERNS[field]})' for field in directives)}$"

    @cached_property
    def parser(self) -> ValueParser:
        description = "dates as " + re.sub(r"(\w)", r"%\1", self.fields)
        order = self.fields[:3].lower()
        is_ambiguous = "d" in order and self.fields[0] != "Y"
        return ValueParser(self.parse, description, order if is_ambiguous else None)

    def restore_digits(self, value: pl.Expr) -> pl.Expr:
        """Restore the leading zero, and the trailing zeros of the fraction, which a number loses."""
        text = value.cast(pl.String).str.strip_chars()
        if "." not in self.fields:
            pattern = rf"^([0-9]{{{self.width - 1},{self.width}}})(?:\.0+)?$"
            return text.str.extract(pattern).str.zfill(self.width)
        month = text.str.extract(r"^([0-9]{1,2})[.,]").str.zfill(2)
        return month + text.str.extract(r"^[0-9]+[.,]([0-9]+)$").str.pad_end(self.width - 2, "0")

    def parse(self, value: pl.Expr) -> pl.Expr:
        digits = self.restore_digits(value)
        year = "Y" if "Y" in self.fields else "y"
        defaults = {year: "", "m": "", "d": "01", "H": "00", "M": "00", "S": "00"}
        template = " ".join(f"${{{field}}}" if field in self.fields else default for field, default in defaults.items())
        text = pl.when(digits.str.contains(self.pattern)).then(digits.str.replace(self.pattern, template))
        return text.str.to_datetime(f"%{year} %m %d %H %M %S", time_unit="us", strict=False)

    def is_match(self, text: str) -> bool:
        """Check the digits alone, which needs no query."""
        head, _, tail = text.replace(",", ".").partition(".")
        if "." in self.fields:
            digits = head.zfill(2) + tail.ljust(self.width - 2, "0") if tail else ""
        else:
            digits = "" if tail.strip("0") or len(head) < self.width - 1 else head.zfill(self.width)
        return re.match(self.pattern, digits) is not None


# The formats of one group compete. An earlier group wins: 012021 is a month, not 20 January.
_FORMAT_GROUPS = [
    [_DigitFormat(fields) for fields in group.split()]
    for group in (
        *("YmdHMS", "YmdHM", "dmYHMS mdYHMS", "dmYHM mdYHM", "dmY mdY"),
        *("Ym", "mY", "m.Y", "dmy mdy ymd", "my", "m.y"),
    )
]
_FORMATS = [digit_format for group in _FORMAT_GROUPS for digit_format in group]
_DIGITS = re.compile(r"\d{3,14}(\.0+)?|\d\d?[.,]\d{1,4}")


def may_hold_digit_dates(sample: ColumnSample) -> bool:
    """Return whether most of the first values have the digits of one format."""
    if not (sample.is_text or sample.values.dtype.is_numeric()):
        return False
    texts = sample.head_strings or [str(value) for value in sample.non_missing.head(_HEAD_VALUES)]
    numeric = [text for text in texts if _DIGITS.fullmatch(text)]
    return 2 * len(numeric) > len(texts) and any(
        sum(map(digit_format.is_match, numeric)) >= _MIN_VALID_FRACTION * len(numeric) for digit_format in _FORMATS
    )


def parse_digit_dates(
    request: ColumnRequest, samples: Mapping[int, ColumnSample], *, has_other_dates: bool
) -> dict[int, list[ParseResult]]:
    """Parse each table's sample as dates, in the formats that are plausible for the values of all tables."""
    if request.is_label or (request.is_key and not request.is_time):
        return {}
    if not (samples and all(map(may_hold_digit_dates, samples.values()))):
        return {}
    values = pl.concat([sample.non_missing.unique().cast(pl.String) for sample in samples.values()])
    values = values.unique()
    is_declared = request.is_time or has_other_dates or has_date_name(request.name)
    for group in _FORMAT_GROUPS:
        if request.known_column:
            known_formats = request.known_column.read_as.split("; ")
            formats = [candidate for candidate in group if candidate.parser.description in known_formats]
        else:
            formats = _select_valid_formats(group, values)
        if not formats:
            continue
        if not request.known_column:
            # Year-first dates sort correctly as numbers, and callers give their `gap` and cutoffs in those numbers.
            if formats[0].fields[0] == "Y" and not request.decode_numeric_dates:
                return {}
            if not any(_is_plausible(candidate, values, is_declared=is_declared) for candidate in formats):
                continue
        parsers = [digit_format.parser for digit_format in formats]
        return {index: sample.try_parsers(parsers) for index, sample in samples.items()}
    return {}


def _select_valid_formats(group: Sequence[_DigitFormat], values: pl.Series) -> list[_DigitFormat]:
    counts = [apply_to_series(digit_format.parse, values).count() for digit_format in group]
    min_count = max(*counts, _MIN_VALID_FRACTION * len(values))
    return [candidate for candidate, count in zip(group, counts, strict=True) if count >= min_count]


def _is_plausible(digit_format: _DigitFormat, values: pl.Series, *, is_declared: bool) -> bool:
    """`is_declared` is set if the column's role or name, or another table, suggests dates."""
    dates = apply_to_series(digit_format.parse, values)
    numbers = apply_to_series(digit_format.restore_digits, values.filter(dates.is_not_null())).cast(pl.Int64)
    dates = dates.drop_nulls().unique()
    months = dates.dt.year() * 12 + dates.dt.month()
    day_count = dates.dt.day().n_unique()
    period_count = _count_range(months if day_count == 1 else dates.dt.epoch("d"))
    has_full_year = "Y" in digit_format.fields
    if has_full_year and "d" in digit_format.fields:
        is_counter = 1 < len(dates) == dates.dt.year().n_unique() == _count_range(numbers)
        return not is_counter and (is_declared or len(dates) >= _MIN_DISTINCT_DATES)
    if digit_format.fields == "m.Y" and (dates.dt.year() % 100 == 0).all():
        return False  # 1.2, 2.2, 3.2
    if _MIN_NUMBERS_PER_PERIOD * period_count > _count_range(numbers):
        return False
    has_months = dates.dt.month().n_unique() >= _MIN_DISTINCT_MONTHS
    if "d" in digit_format.fields:
        return is_declared or (has_months and day_count >= _MIN_DISTINCT_DAYS)
    is_dense = has_months and period_count <= _MAX_MONTHS_PER_VALUE * len(dates)
    if has_full_year:
        return is_declared or (is_dense and len(dates) >= _MIN_DISTINCT_DATES)
    # Within one year, 1.21 to 12.21 sort correctly as numbers.
    return is_declared and is_dense and dates.dt.year().n_unique() > 1


def _count_range(integers: pl.Series) -> int:
    ordered = integers.sort()
    return int(ordered[-1] - ordered[0]) + 1
