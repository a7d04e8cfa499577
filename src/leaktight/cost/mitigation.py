"""The steps that remove a leak, in a form that can be applied and scored."""

from collections.abc import Callable
from dataclasses import dataclass

from leaktight.core import Finding
from leaktight.linkage import Link
from leaktight.tables import IntArray, Sample


@dataclass(frozen=True, eq=False)
class Mitigation:
    """Any combination of these steps, or else `no_cost_reason`: why the data cannot show the score inflation."""

    drop_columns: tuple[str, ...] = ()  # Features to exclude.
    group_by: Link | None = None  # Train on no row that is linked to a test row.
    find_extra_link: Callable[[], Link | None] | None = None  # Lazily finds a link within partitions, for a new split.
    order_by: str | None = None  # Train on rows that precede the test rows in this column, or in `ROW_ORDER`.
    drop_rows: IntArray | None = None  # Ids of synthetic rows, which are neither trained nor tested on.
    refit: Callable[[Sample, IntArray], Sample] | None = None  # Recomputes columns from the given training rows.
    no_cost_reason: str | None = None
    resplit: bool = False  # Any new split removes the leak.

    @property
    def excluded_columns(self) -> tuple[str, ...]:
        """`drop_columns`, and the id of a grouped entity: all its test values are unseen, so it can only mislead."""
        link = self.group_by
        return (*self.drop_columns, *(link.columns if link and link.kind == "entity" else ()))


@dataclass(frozen=True, eq=False)
class Detection:
    """A finding of a data check, with its mitigation."""

    finding: Finding
    mitigation: Mitigation
    is_answerable: bool = False  # Whether `available` suppresses it even with severity `leak`.
    absent_columns: tuple[str, ...] = ()  # The test rows lack these features, so no later check may compare them.
    explains_duplicates: bool = False  # Whether it is the cause of the table's duplicate rows.
