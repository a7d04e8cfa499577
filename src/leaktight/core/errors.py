"""Exceptions, and the validation of a value against its choices."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LISTED_CHOICES = 20


class LeaktightError(Exception):
    """Invalid input, or a job that could not be completed. The message names the cause and the next step."""


class LeakageError(LeaktightError, AssertionError):
    """Raised by `Report.raise_on_leaks`. Test runners show it as a failed assertion."""


class CheckSkipped(Exception):
    """A rule could not be checked, or a cost could not be measured. The message is the reason."""


def format_suggestion(value: str, choices: Iterable[str], noun: str = "Choices") -> str:
    """Return a message with the choice that is closest to `value`, if any, and then `choices`, labelled `noun`."""
    names = list(choices)
    names_by_normalized_name = {name.strip().casefold(): name for name in names}
    close_matches = get_close_matches(value.strip().casefold(), names_by_normalized_name, n=1)
    suggestion = f'Did you mean "{names_by_normalized_name[close_matches[0]]}"? ' if close_matches else ""
    quoted_names = ", ".join(f'"{name}"' for name in names[:MAX_LISTED_CHOICES])
    omitted_count = len(names) - MAX_LISTED_CHOICES
    return f"{suggestion}{noun}: {quoted_names}" + (f" and {omitted_count:,} more." if omitted_count > 0 else ".")


def validate_choice(parameter: str, value: object, choices: Iterable[str]) -> str:
    """Return `value` if it is in `choices`; otherwise raise `LeaktightError`, naming `parameter`."""
    names = list(choices)
    if not isinstance(value, str) or value not in names:
        raise LeaktightError(f'{parameter}="{value}" is not known.\n{format_suggestion(str(value), names)}')
    return value
