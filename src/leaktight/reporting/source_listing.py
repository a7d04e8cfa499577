"""The annotated source lines of a finding, grouped by file and notebook cell."""

from dataclasses import dataclass
from itertools import groupby

from leaktight.core import Finding, Location, SourceAnnotation
from leaktight.reporting.escaping import escape_control_characters, escape_source_line

MAX_SEGMENT_LENGTH = 120  # Characters per segment of a line. A line of inline data can be megabytes long.


@dataclass(frozen=True)
class ListingLine:
    """An escaped source line, split around the `underlined` segment.

    `is_primary` marks the statement that causes the finding. `is_repeated` means that the previous entry annotates
    the same line, and `follows_omission` that lines are omitted between the two.
    """

    number: int
    prefix: str
    underlined: str
    suffix: str
    label: str
    is_primary: bool
    is_repeated: bool
    follows_omission: bool


@dataclass(frozen=True)
class SourceListing:
    """The annotated lines of one file or notebook cell."""

    location: str
    lines: list[ListingLine]


def build_listings(finding: Finding) -> list[SourceListing]:
    """Return one listing per file or cell, in source order, with the file of `finding.location` first."""
    primary_path = finding.location and finding.location.path

    def get_source_key(annotation: SourceAnnotation) -> tuple[bool, str, int]:
        location = annotation.location
        return location.path != primary_path, location.path, location.cell or 0

    annotations = sorted(
        finding.source_annotations, key=lambda annotation: (get_source_key(annotation), annotation.location.line)
    )
    if finding.location and not annotations:
        return [SourceListing(escape_control_characters(str(finding.location)), [])]
    return [_build_listing(list(group), finding.location) for _, group in groupby(annotations, get_source_key)]


def _build_listing(annotations: list[SourceAnnotation], primary_location: Location | None) -> SourceListing:
    primary = next((annotation for annotation in annotations if annotation.location == primary_location), None)
    previous_numbers = [None, *(annotation.location.line for annotation in annotations[:-1])]
    lines = [
        _build_line(annotation, previous_number, is_primary=annotation is primary)
        for annotation, previous_number in zip(annotations, previous_numbers, strict=True)
    ]
    anchor = primary or annotations[0]
    return SourceListing(escape_control_characters(f"{anchor.location}:{anchor.start + 1}"), lines)


def _build_line(annotation: SourceAnnotation, previous_number: int | None, *, is_primary: bool) -> ListingLine:
    source, number = annotation.source.rstrip(), annotation.location.line
    prefix = source[: annotation.start]
    if len(prefix) > MAX_SEGMENT_LENGTH:
        prefix = "..." + prefix[-MAX_SEGMENT_LENGTH:]
    underlined, suffix = (
        escape_source_line(segment[:MAX_SEGMENT_LENGTH]) + ("..." if len(segment) > MAX_SEGMENT_LENGTH else "")
        for segment in (source[annotation.start : annotation.end], source[annotation.end :])
    )
    label = escape_control_characters(annotation.label)
    is_repeated = number == previous_number
    follows_omission = previous_number is not None and number > previous_number + 1
    return ListingLine(
        number, escape_source_line(prefix), underlined, suffix, label, is_primary, is_repeated, follows_omission
    )
