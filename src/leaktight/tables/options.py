"""The `read` options, which resolve what a file leaves ambiguous."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from leaktight.core import LeaktightError, validate_choice

ReadArgument = Mapping[str, Any] | None


@dataclass(frozen=True)
class ReadOptions:
    """An option that is None is inferred. `header` is a row number from 1, or 0 if there is no header."""

    dates: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: int | None = None
    sheet: str | None = None

    @classmethod
    def parse(cls, read: ReadArgument) -> ReadOptions:
        """Validate the keys and values of `read`."""
        keys, items = [field.name for field in fields(cls)], (read or {}).items()
        return cls(**{validate_choice("read", key, keys): _parse_value(key, str(value)) for key, value in items})


def format_read_option(key: str, *values: str) -> str:
    """Return the command-line and Python syntax of the option `key`, for an error message."""
    choices = " or ".join(f"--read {key}={value}" for value in values)
    return f'{choices} (in Python, read={{"{key}": "{values[0]}"}})'


def _parse_value(key: str, value: str) -> Any:
    if key == "dates":
        return validate_choice(key, value, ["dmy", "mdy", "ymd"])
    if key == "decimal":
        return validate_choice(key, value, [".", ","])
    if key == "separator":
        value = {"tab": "\t", "\\t": "\t"}.get(value, value)
        if len(value.encode()) != 1 or value in '"\r\n':
            raise LeaktightError(f'separator="{value}" must be one ASCII character, or "tab".')
    if key == "encoding":
        try:
            "".encode(value)  # Unlike `codecs.lookup`, this rejects codecs that are not text encodings.
            return codecs.lookup(value).name
        except LookupError:
            raise LeaktightError(f'encoding="{value}" is not known. Try "cp1252".') from None
    if key == "header":
        if value != "none" and not (value.isdecimal() and int(value)):
            raise LeaktightError(f'header="{value}" must be a row number from 1, or "none".')
        return 0 if value == "none" else int(value)
    return value
