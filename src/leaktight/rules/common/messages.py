"""Phrases that several data checks use in their findings."""

from collections.abc import Iterable
from datetime import datetime

from leaktight.core import format_repeated_option
from leaktight.core.formatting import format_count, format_names
from leaktight.tables import TEST, VALIDATION, Dataset, Sample

MAX_PLOTTED_POINTS = 200  # Points that a finding stores for its scatter plot, which keeps the report small.
_MAX_STRING_LENGTH = 40  # Characters of a cell that a message quotes.


def format_value(value: object) -> str:
    """Format one cell for a message. A string is quoted, and truncated if it is long."""
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str):
        return f'"{value[:_MAX_STRING_LENGTH]}{"…" * (len(value) > _MAX_STRING_LENGTH)}"'
    return str(value)


def format_percent(fraction: float) -> str:
    """Format `fraction` as a whole percentage, but never as 0% or 100% unless that is exact."""
    text = f"{fraction:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(text, text) if 0 < fraction < 1 else text


def format_target(sample: Sample) -> str:
    assert sample.target is not None
    return f"`{sample.target.name}`"


def format_class_condition(sample: Sample, label: int) -> str:
    """Return a phrase such as "`churned` is 1" for the class at index `label`."""
    assert sample.target is not None
    return f"{format_target(sample)} is {format_value(sample.target.classes[label])}"


def format_option(flag: str, names: Iterable[str]) -> str:
    return f"`{format_repeated_option(flag, names)}`"


def format_availability_question(names: list[str]) -> str:
    return f"{'Is it' if len(names) == 1 else 'Are they all'} known at the time of prediction?"


def format_drop_fix(names: list[str]) -> str:
    return f"Drop {format_names(names)} from the features."


def format_held_out_rows(dataset: Dataset, test_count: int, validation_count: int) -> str:
    """Return a phrase such as "200 of 2,000 test rows and 3 of 500 validation rows"."""
    return " and ".join(
        f"{count:,} of {format_count(dataset.partition_sizes[partition], f'{name} row')}"
        for name, partition, count in (("test", TEST, test_count), ("validation", VALIDATION, validation_count))
        if count
    )
