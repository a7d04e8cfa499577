"""Matching of the columns of several tables by name."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches

from leaktight.core import LeaktightError
from leaktight.tables.io import Source
from leaktight.tables.names import is_unnamed, match_names

_MAX_LISTED_NAMES = 10  # Column names in one error message.


def align_column_names(sources: Sequence[Source]) -> list[Source]:
    """Return `sources`, with each column aliased to its name in the earliest source that has it."""
    known_names: dict[str, None] = {}
    aligned_sources = []
    for source in sources:
        aligned_sources.append(replace(source, aliases=match_names(source.raw_keys, known_names)))
        known_names.update(dict.fromkeys(aligned_sources[-1].raw_keys))
    return aligned_sources


def list_column_names(sources: Sequence[Source]) -> list[str]:
    """Return the union of the sources' column names, in order of first occurrence."""
    return list(dict.fromkeys(name for source in sources for name in source.raw_keys))


def check_same_columns(sources: Sequence[Source], optional_columns: Collection[str]) -> None:
    """Raise `LeaktightError` if the sources differ in a column that is not in `optional_columns`."""
    first_source, *other_sources = sources
    for source in other_sources:
        missing = _find_missing_columns(source, first_source, optional_columns)
        extra = _find_missing_columns(first_source, source, optional_columns)
        lines = [
            f"{without_names.label} lacks {_format_quoted_names(names)}, which {with_names.label} has."
            for names, with_names, without_names in ((missing, first_source, source), (extra, source, first_source))
            if names
        ]
        if extra and (suggestions := get_close_matches(extra[0], missing, 1)):
            lines.append(f'Did you mean "{suggestions[0]}" for "{extra[0]}"?')
        if lines:
            hint = "Give the tables the same columns, or exclude the others with --ignore."
            raise LeaktightError("\n".join([*lines, hint]))


def _find_missing_columns(source: Source, reference: Source, optional_columns: Collection[str]) -> list[str]:
    required = (name for name in reference.raw_keys if not (name in optional_columns or is_unnamed(name)))
    return [name for name in required if name not in source.raw_keys]


def _format_quoted_names(names: list[str]) -> str:
    overflow = f" and {len(names) - _MAX_LISTED_NAMES:,} more" if len(names) > _MAX_LISTED_NAMES else ""
    return ", ".join(f'"{name}"' for name in names[:_MAX_LISTED_NAMES]) + overflow
