"""Quote commands and options so that they work as printed in the current platform's shell."""

import re
import shlex
import sys
from collections.abc import Iterable

_SAFE_ARGUMENT = re.compile(r"[\w+=:./\\-]+", re.ASCII)
# PowerShell expands or ends a double-quoted string at these characters. It treats curly quotes as quotes.
_SPECIAL_IN_DOUBLE_QUOTES = re.compile('[$`"\u201c-\u201e]')
_SINGLE_QUOTE = re.compile("['\u2018-\u201b]")


def format_command(arguments: Iterable[str]) -> str:
    """Join `arguments` for a POSIX shell or, on Windows, for PowerShell (nearly always valid in cmd too)."""
    return " ".join(map(_quote_for_windows if sys.platform == "win32" else shlex.quote, arguments))


def format_repeated_option(option: str, values: Iterable[str]) -> str:
    """Return `option` once for each of `values`, as in `--drop a --drop 'b c'`."""
    return format_command(argument for value in values for argument in (option, value))


def _quote_for_windows(argument: str) -> str:
    if _SAFE_ARGUMENT.fullmatch(argument):
        return argument
    if _SPECIAL_IN_DOUBLE_QUOTES.search(argument) or argument.endswith("\\"):
        return "'" + _SINGLE_QUOTE.sub(r"\g<0>\g<0>", argument) + "'"
    return f'"{argument}"'
