"""Matching of column names, ignoring case, spaces and underscores."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from leaktight.core import LeaktightError, format_repeated_option, format_suggestion
from leaktight.tables.options import format_read_option

_REPEATABLE_PARAMETERS = ("group", "ignore", "drop", "available", "unavailable")


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def match_names(requested: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """Map each `requested` name to the equal one in `names`, or to the only one with the same normalized form."""
    requested = list(requested)
    exact = set(requested).intersection(names)
    by_normalized = {normalize_name(name): name for name in names if name not in exact}
    counts = Counter(normalize_name(name) for name in (*names, *requested) if name not in exact)
    unambiguous = {form: name for form, name in by_normalized.items() if counts[form] == 2}  # Once on each side.
    return {
        name: name if name in exact else unambiguous[normalize_name(name)]
        for name in requested
        if name in exact or normalize_name(name) in unambiguous
    }


def find_column(parameter: str, name: object, names: Collection[str], label: str) -> str:
    """Return the item of `names` that matches `name`. Errors name `parameter` and the table `label`."""
    requested = str(name)
    if matches := match_names([requested], names):
        return matches[requested]
    # A finding may name a derived column, such as tags[length]. Removing it removes its parent.
    parents = [parent for parent in names if requested.startswith(f"{parent}[")]
    if parents and parameter in ("drop", "ignore"):
        return max(parents, key=len)
    hint = format_suggestion(requested, names, "Columns")
    items = [item.strip() for item in requested.split(",")]
    if parameter in _REPEATABLE_PARAMETERS and len(match_names(items, names)) == len(items):
        hint = f"Name one column at a time: {format_repeated_option(f'--{parameter}', items)} (in Python, a list)."
    elif any(re.fullmatch(r"-?\d*\.\d+", column) for column in names):
        hint += f"\nIf the first row holds data, use {format_read_option('header', 'none')}."
    elif len(names) == 1:
        hint += (
            f"\nIf that is several columns, use {format_read_option('separator', 'X')}. Lines that are quoted whole, "
            "pasted into one column of a sheet or aligned with spaces must first be split, as by a spreadsheet's "
            "Text to Columns."
        )
    elif not requested.isascii() and any(re.search(r"[\x80-\xff]{2}", column) for column in names):
        hint += f"\nIf these names are garbled, use {format_read_option('encoding', 'NAME')}."
    raise LeaktightError(f'{parameter}="{requested}" is not a column of {label}.\n{hint}')


def deduplicate_names(header: Sequence[str]) -> tuple[str, ...]:
    """Name blank columns and number repeated ones, as pandas does."""
    names: dict[str, None] = {}
    original_names = set(header)
    repeat_counts: Counter[str] = Counter()
    for index, original_name in enumerate(header):
        name = stem = original_name or f"Unnamed: {index}"
        while name in names or (name != original_name and name in original_names):
            repeat_counts[stem] += 1
            name = f"{stem}.{repeat_counts[stem]}"
        names[name] = None
    return tuple(names)


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"Unnamed: \d+", name) is not None
