"""The linear mapping of values to positions on an axis, and the choice of tick marks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from leaktight.reporting.figures import Axis

MAX_TICK_INTERVALS = 6  # More tick labels do not fit the width of a phone.
MAX_ABSOLUTE_VALUE = 1e300  # Above this, the width of a range could overflow.
MIN_FIXED_POINT_STEP, MAX_FIXED_POINT_STEP = 1e-5, 1e15  # Other tick steps are labelled in scientific notation.
_ROUNDING_TOLERANCE = 1e-9  # Fraction of a step.
_EPOCH = datetime(1970, 1, 1)
_MIN_TIMESTAMP = (datetime(1, 1, 1) - _EPOCH).total_seconds()
_MAX_TIMESTAMP = (datetime(9999, 12, 31) - _EPOCH).total_seconds()
_HOUR, _DAY, _MONTH = 3_600, 86_400, 2_629_746  # Seconds. The month is the Gregorian average.
_STEPS_IN_SECONDS = (
    *(1, 5, 15, 60, 300, 900),
    *(hours * _HOUR for hours in (1, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 7, 14)),
)
_STEPS_IN_MONTHS = (1, 2, 3, 6)
_UNIT_SUFFIXES = {1e12: "T", 1e9: "B", 1e6: "M", 1e3: "k"}


@dataclass(frozen=True)
class AxisScale:
    low: float
    high: float
    kind: str

    @classmethod
    def from_values(cls, values: Iterable[float], axis: Axis, margin: float = 0) -> Self:
        """Return a scale that covers `values`, extended at each end by the fraction `margin` of their range."""
        finite_values = [float(value) for value in values if abs(value) < MAX_ABSOLUTE_VALUE]
        low, high = min(finite_values, default=0), max(finite_values, default=1)
        if math.isclose(low, high, rel_tol=1e-12):
            high = low + (_DAY if axis.kind == "date" else abs(low) or 1)
        padding = margin * (high - low)
        low, high = low - padding, high + padding
        if axis.kind == "date":  # Tables use 9999-12-31 for "never", and padding would overflow `datetime`.
            low = min(max(low, _MIN_TIMESTAMP), _MAX_TIMESTAMP - _DAY)
            high = min(max(high, _MIN_TIMESTAMP + _DAY), _MAX_TIMESTAMP)
        return cls(low, high, axis.kind)

    def __call__(self, value: float) -> float:
        """Return the position of `value`, as a percentage of the axis length."""
        return min(100, max(0, 100 * (value - self.low) / (self.high - self.low)))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The position and the label of each tick."""
        min_step = (self.high - self.low) / MAX_TICK_INTERVALS
        ticks = self._choose_date_ticks(min_step) if self.kind == "date" else self._choose_number_ticks(min_step)
        return [(self(value), label) for value, label in ticks]

    def _choose_number_ticks(self, min_step: float) -> list[tuple[float, str]]:
        step = _round_step_up(min_step)
        values = _list_multiples(step, self.low, self.high)
        if self.kind == "fraction":
            return [(value, f"{100 * value:zg}%") for value in values]
        if not MIN_FIXED_POINT_STEP <= step < MAX_FIXED_POINT_STEP:
            return [(value, f"{value:z.4g}") for value in values]
        unit = next((unit for unit in _UNIT_SUFFIXES if step >= 2 * unit), 1)
        suffix, decimals = _UNIT_SUFFIXES.get(unit, ""), max(0, -math.floor(math.log10(step / unit)))
        return [(value, f"{value / unit:z,.{decimals}f}{suffix}" if value else "0") for value in values]

    def _choose_date_ticks(self, min_step: float) -> list[tuple[float, str]]:
        if step := next((step for step in _STEPS_IN_SECONDS if step >= min_step), 0):
            time_format = "%H:%M" if step >= 60 else "%H:%M:%S"
            values = _list_multiples(step, self.low, self.high)
            return [(value, format(_to_datetime(value), time_format if value % _DAY else "%d %b")) for value in values]
        year_step = round(_round_step_up(max(1, min_step / _MONTH / 12)))
        month_step = next((step for step in _STEPS_IN_MONTHS if step * _MONTH >= min_step), 12 * year_step)
        first_month, last_month = (12 * end.year + end.month - 1 for end in map(_to_datetime, (self.low, self.high)))
        months = (divmod(round(month), 12) for month in _list_multiples(month_step, first_month, last_month))
        dates = (datetime(year, month_index + 1, 1) for year, month_index in months)
        date_format = "%b %Y" if month_step < 12 else "%Y"
        ticks = (((date - _EPOCH).total_seconds(), format(date, date_format)) for date in dates)
        return [(value, label) for value, label in ticks if value >= self.low]


def _round_step_up(min_step: float) -> float:
    """Return the smallest of 1, 2 or 5 times a power of ten that is at least `min_step`."""
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step * (1 - _ROUNDING_TOLERANCE))


def _list_multiples(step: float, low: float, high: float) -> list[float]:
    first, last = math.ceil(low / step - _ROUNDING_TOLERANCE), math.floor(high / step + _ROUNDING_TOLERANCE)
    return [factor * step for factor in range(first, last + 1)]


def _to_datetime(timestamp: float) -> datetime:
    return _EPOCH + timedelta(seconds=timestamp)
