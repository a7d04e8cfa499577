"""The options of `lookahead`, after the settings have been applied."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from leaktight.core import LeaktightError
from leaktight.core.names import normalize_names
from leaktight.tables import ReadArgument

Delay = str | float | timedelta


@dataclass(frozen=True, kw_only=True)
class LookaheadOptions:
    """`leaktight.lookahead` documents the options.

    `required_columns` has the names that were passed as `target` and `available`. Those must exist, whereas a name
    from the settings may belong to another table of the project.
    """

    time_columns: Sequence[str]
    group_columns: Sequence[str]
    target: str | None
    label_columns: Sequence[str]
    available_columns: Sequence[str]
    delays: Mapping[str, Delay]
    required_columns: Mapping[str, Sequence[str]]
    seed: int
    read: ReadArgument


def parse_delays(delay: Mapping[str, Delay] | Iterable[str] | None) -> Mapping[str, Delay]:
    """Return `delay` as a mapping. Strings have the form "sales=2d"."""
    if isinstance(delay, Mapping):
        return delay
    delays = {}
    for entry in normalize_names(delay):
        name, separator, duration = entry.rpartition("=")
        if not separator:
            raise LeaktightError(f'delay="{entry}" must name a column and a time, as in sales=2d.')
        delays[name] = duration
    return delays
