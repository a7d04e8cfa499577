"""The type of a time column, which determines how its timestamps and durations are parsed and formatted."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, Self

import numpy as np
import polars as pl

from leaktight.core import LeaktightError
from leaktight.reporting import Axis, Span
from leaktight.splitting.durations import Duration, DurationLike, normalize_duration, parse_number
from leaktight.tables import Column

TimeLike = str | float | date | np.datetime64


@dataclass(frozen=True)
class TimeScale:
    """Dates are stored in UTC, and are parsed and formatted in `time_zone`. The default is the row order."""

    label: str = "row"
    is_date: bool = False
    time_zone: str | None = None

    @classmethod
    def from_column(cls, column: Column) -> Self:
        if column.kind not in ("date", "number"):
            raise LeaktightError(
                f"`{column.name}` must hold dates or numbers. Write its dates like 2024-01-31, or name another column."
            )
        return cls(column.name, column.kind == "date", column.zone)

    @property
    def axis(self) -> Axis:
        return Axis(self.label, "date" if self.is_date else "number")

    def validate_same_type(self, other: TimeScale) -> None:
        if other.is_date != self.is_date:
            raise LeaktightError(f"`{self.label}` and `{other.label}` must both hold dates, or both numbers.")

    def parse_duration(self, parameter: str, value: DurationLike | None) -> Duration | None:
        """Return `value` as a duration on this scale, or None if it is None or zero."""
        if value is None or (number := parse_number(value)) == 0:
            return None
        if self.is_date:
            length = normalize_duration(parameter, value)
            return Duration(length, self.time_zone) if re.search("[1-9]", length) else None
        if number is None or number < 0:
            raise LeaktightError(
                f"{parameter}={value!r} must be a number of 0 or more, since the times are numbers "
                "or row positions. Give it in their unit."
            )
        return Duration(number)

    def parse_timestamp(self, parameter: str, value: TimeLike) -> datetime | float:
        """Return `value` as the time column stores it: a number, or a naive datetime in UTC."""
        if not self.is_date:
            if (number := parse_number(value)) is None:
                raise LeaktightError(f"{parameter}={value!r} must be a number, since the times are numbers.")
            return number
        text = str(value).strip()
        if re.fullmatch(r"\d{4}(-\d\d)?", text):  # A year or a month stands for its first day.
            text = f"{text}-01-01"[:10]
        try:
            timestamp = datetime.fromisoformat(text)
            if self.time_zone and not timestamp.tzinfo:
                timestamp = pl.Series([timestamp]).dt.replace_time_zone(self.time_zone, ambiguous="earliest")[0]
        except ValueError, pl.exceptions.ComputeError:
            raise LeaktightError(
                f"{parameter}={value!r} is not a date. Give the year first, as in 2024-03-01 or 2024-03-01T09:30."
            ) from None
        return timestamp.astimezone(UTC).replace(tzinfo=None) if timestamp.tzinfo else timestamp

    def serialize_timestamp(self, timestamp: Any) -> Any:
        """Return a number, or an ISO 8601 string that `parse_timestamp` accepts."""
        if not self.is_date:
            return timestamp
        if self.time_zone:
            timestamp = pl.Series([timestamp]).dt.convert_time_zone(self.time_zone)[0]
        return timestamp.isoformat()

    def format_timestamp(self, timestamp: Any) -> str:
        """Return `timestamp` for display, without a midnight time or a trailing ".0"."""
        return re.sub(r"T00:00:00([-+].*)?$|\.0$", "", str(self.serialize_timestamp(timestamp)))

    def build_span(self, first: Any, last: Any, kind: str) -> Span:
        if self.is_date:
            first, last = (value.replace(tzinfo=UTC).timestamp() for value in (first, last))
        return Span(first, last, kind)
