"""Argument validation that the splitters, `evaluate`, `experiment` and `seal` share."""

from collections.abc import Callable
from numbers import Integral

from leaktight.core import LeaktightError

# `Settings.resolve_columns`, passed down by `api`: names can be matched to columns only once the table is loaded.
type ColumnResolver = Callable[[str, tuple[str, ...], Callable[[str, str], str]], tuple[str, ...]]


def validate_integer(parameter: str, value: object, minimum: int) -> int:
    """Return `value` as an `int`. Raise `LeaktightError` unless it is an integer of at least `minimum`."""
    if not (isinstance(value, Integral) and int(value) >= minimum):
        raise LeaktightError(f"{parameter}={value!r} must be an integer of {minimum} or more.")
    return int(value)
