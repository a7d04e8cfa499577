"""Durations: parsing, and arithmetic on time columns."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, timedelta
from decimal import Decimal, InvalidOperation
from numbers import Real

import numpy as np
import polars as pl

from leaktight.core import LeaktightError

DurationLike = str | float | timedelta | np.timedelta64

# Polars' duration units, and the accepted names of each. A bare "m" is refused: minutes or months.
_UNIT_NAMES = {
    "us": "us microsecond microseconds",
    "ms": "ms millisecond milliseconds",
    "s": "s sec secs second seconds",
    "m": "min mins minute minutes",
    "h": "h hour hours",
    "d": "d day days",
    "w": "w week weeks",
    "mo": "mo month months",
    "q": "q quarter quarters",
    "y": "y year years",
}
_UNIT_BY_NAME = {name: unit for unit, names in _UNIT_NAMES.items() for name in names.split()}
_TERM_PATTERN = r"\s*(\d{1,15})\s*([a-z]+)\s*"
_INT64_LIMIT = 2**63


@dataclass(frozen=True)
class Duration:
    """`length` is a Polars duration such as "1mo3d" for dates, and a number for numeric times."""

    length: str | float
    time_zone: str | None = None  # Defines calendar days. The time values themselves are in UTC.

    def subtract_from(self, times: pl.Series) -> pl.Series:
        return self._shift_dates(times, "-") if isinstance(self.length, str) else times - self.length

    def add_to(self, times: pl.Series) -> pl.Series:
        return self._shift_dates(times, "") if isinstance(self.length, str) else times + self.length

    def label_periods(self, times: pl.Series) -> pl.Series:
        """Return a label that is constant within each period of this length, and increases with time."""
        if not isinstance(self.length, str):
            return times // self.length
        try:
            return self._to_local_time(times).dt.truncate(self.length)
        except pl.exceptions.PolarsError:
            raise LeaktightError(f'The period "{self.length}" mixes units. Use one unit, as in "18mo".') from None

    def _to_local_time(self, times: pl.Series) -> pl.Series:
        return times.dt.convert_time_zone(self.time_zone) if self.time_zone else times

    def _shift_dates(self, times: pl.Series, sign: str) -> pl.Series:
        with suppress(pl.exceptions.ComputeError):
            shifted = self._to_local_time(times).dt.offset_by(f"{sign}{self.length}")
            if shifted.dt.year().is_between(MINYEAR, MAXYEAR).all():
                return shifted.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        raise LeaktightError(f'The duration "{self.length}" gives a date that is out of range. Shorten it.')


def parse_number(value: object) -> float | None:
    """Return `value` as a finite number, or None if it is not one. An integer keeps every digit."""
    if isinstance(value, np.timedelta64) or not isinstance(value, str | Real):
        return None
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    if not number.is_finite() or abs(number) >= _INT64_LIMIT:
        return None
    return int(number) if number == int(number) else float(number)


def normalize_duration(parameter: str, value: DurationLike) -> str:
    """Return `value` in Polars' duration syntax. `parameter` is named in the error message."""
    if isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta):
        value = f"{value // timedelta(microseconds=1)}us"
    text = str(value).lower()
    terms = re.findall(_TERM_PATTERN, text)
    if not re.fullmatch(f"({_TERM_PATTERN})+", text) or any(name not in _UNIT_BY_NAME for _, name in terms):
        raise LeaktightError(
            f"{parameter}={value!r} is not a duration. Give an integer and a unit, as in "
            '"30s", "15min", "12h", "3d", "2w", "6mo" or "1y".'
        )
    return "".join(number + _UNIT_BY_NAME[name] for number, name in terms)
