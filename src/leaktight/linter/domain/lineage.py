"""The lineage of a column: the steps, source columns and scores that it was computed from."""

from collections.abc import Iterable
from enum import IntFlag, auto
from typing import NamedTuple

from leaktight.dataflow import LineageStep, LookAheadEvent, ScoreEvent, TransformFitEvent
from leaktight.linter.domain.rows import SymbolicRows


class LineageFlag(IntFlag):
    """A property of a column's values."""

    LAGGED = auto()  # Computed along the row order, as in a time series.
    DATE = auto()
    NULL_MASK = auto()  # Only indicates which values are missing.
    COARSENED = auto()  # Binned or mapped, so it may hold less information than its origin column.
    RESIDUALS = auto()  # Predictions minus labels.
    ERRORS = auto()  # Absolute or squared residuals, or whether they are zero. Any mean of these is a score.
    RANKED = auto()  # Scores in sorted order.
    DERIVED_NAME = auto()  # A column name with a prefix or suffix.
    RUNNING_SUM = auto()  # A cumulative or rolling sum, from which the current row can be subtracted.
    SHUFFLED = auto()  # A time series that is out of order.
    AUGMENTED = auto()  # An image or audio clip that was flipped, rotated or similar.
    CONVERTED = auto()  # It may originally have had another type, such as text.
    CALENDAR = auto()  # A function of the date, such as the weekday, and so known in advance.


class Lineage(NamedTuple):
    """What a column was computed from."""

    steps: frozenset[LineageStep] = frozenset()
    origin_columns: frozenset[str] = frozenset()  # The columns whose value in the same row was used.
    sole_origin_column: str | None = None  # The only column that it is a function of, if there is one.
    scores: frozenset[ScoreEvent] = frozenset()
    windows: frozenset[LookAheadEvent] = frozenset()  # They include the current row, so they leak only the target.
    flags: int = 0  # Of `LineageFlag`. Operations on a plain int are faster.
    constants: frozenset[tuple[object, SymbolicRows]] = frozenset()  # A value, and the rows known to hold it.

    @property
    def transform_fits(self) -> list[TransformFitEvent]:
        return [step for step in self.steps if isinstance(step, TransformFitEvent)]

    def merge_with(self, other: Lineage) -> Lineage:
        """Return the lineage of a value computed from this column and `other`."""
        if other is self:
            return self
        flags = self.flags | other.flags
        if any(lineage.origin_columns and not lineage.has_flag(LineageFlag.CALENDAR) for lineage in (self, other)):
            flags &= ~LineageFlag.CALENDAR.value  # Combined with a measurement, it is no longer known in advance.
        return Lineage(
            self.steps | other.steps,
            self.origin_columns | other.origin_columns,
            self.sole_origin_column if self.sole_origin_column == other.sole_origin_column else None,
            self.scores | other.scores,
            self.windows | other.windows,
            flags,
            self.constants | other.constants,
        )

    def with_steps(self, steps: Iterable[LineageStep]) -> Lineage:
        return self._replace(steps=self.steps.union(steps))

    def with_flag(self, flag: LineageFlag) -> Lineage:
        return self._replace(flags=self.flags | flag.value)

    def has_flag(self, flag: LineageFlag) -> bool:
        return bool(self.flags & flag.value)

    def detach_from_row(self) -> Lineage:
        """Return the lineage of these values once they no longer belong to their original row."""
        return Lineage(self.steps, scores=self.scores, flags=self.flags)


EMPTY_LINEAGE = Lineage()
