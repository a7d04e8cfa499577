"""Abstract tables, arrays and statistics: their symbolic rows, and the lineage of each column."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag, auto
from typing import Any

from leaktight.dataflow import LineageStep, ScoreEvent
from leaktight.linter.domain.lineage import EMPTY_LINEAGE, Lineage, LineageFlag
from leaktight.linter.domain.rows import SymbolicRows, get_next_sequence_number

UNNAMED_COLUMN = "<unnamed>"
POSITIONAL_PREFIX = "column "  # `X[:, 3]` is named "column 3".


class ValueKind(IntEnum):
    """What an `AbstractFrame` represents. An operation's result has the rows of its operand of the highest kind."""

    NUMBER = auto()
    SIZE = auto()  # The length or shape of its rows.
    COLUMN_NAMES = auto()
    SUMMARY = auto()  # A statistic or a score, whose rows are not those of its input.
    UNKNOWN = auto()  # Possibly a table, or a container of several tables.
    ROW_INDICES = auto()
    TABLE = auto()
    GROUPS = auto()
    WINDOWS = auto()


class ColumnSelection(IntFlag):
    """Which of a frame's tracked columns it really has."""

    ALL = 0
    UNKNOWN = auto()  # An unknown subset.
    NUMERIC = auto()  # An unknown subset that includes every numeric column.


@dataclass(eq=False)
class AbstractFrame:
    """A value that may have rows. It is mutable, so that aliases observe in-place operations."""

    rows: SymbolicRows = field(default_factory=SymbolicRows.create_source)
    kind: ValueKind = ValueKind.UNKNOWN
    columns: dict[str, Lineage] = field(default_factory=dict)  # Those known by name.
    other_columns: Lineage | None = EMPTY_LINEAGE  # All remaining columns. None if there are none.
    source_columns: set[str] = field(default_factory=set)  # Known to be in the source table. Copies share this set.
    dropped_columns: frozenset[str] = frozenset()
    selection: ColumnSelection = ColumnSelection.ALL
    loop_sequence_number: int = 0  # When this row or batch of a loop was taken. It is 0 for any other value.
    parent_column: tuple[AbstractFrame, str] | None = None  # The table and column that this is a view of.
    labels: AbstractFrame | None = None  # Labels stored with the features, as in a `DMatrix`.
    group_keys: frozenset[str] = frozenset()  # The columns that it was last grouped by.

    def copy_with(self, **changes: Any) -> AbstractFrame:
        # `dataclasses.replace` would take a fifth of the total run time.
        copy = object.__new__(AbstractFrame)
        vars(copy).update(vars(self), columns=dict(self.columns), parent_column=None)
        vars(copy).update(changes)
        return copy

    def update_from(self, other: AbstractFrame) -> None:
        """Take the contents of `other` in place, and write them through to `parent_column`."""
        self.rows, self.columns, self.other_columns = other.rows, dict(other.columns), other.other_columns
        self.kind, self.dropped_columns, self.selection = other.kind, other.dropped_columns, other.selection
        if self.parent_column:
            table, name = self.parent_column
            table.columns[name] = self.lineage

    def assume_table(self) -> None:
        """Change an unknown value into a table in place, even if it was previously assumed to be a column."""
        if self.kind is ValueKind.UNKNOWN:
            if self.column_name is not None:
                self.columns, self.other_columns, self.source_columns = {}, self.lineage.detach_from_row(), set()
            self.kind, self.parent_column = ValueKind.TABLE, None

    @property
    def column_name(self) -> str | None:
        """The name of its only column, or None if it may have several."""
        return next(iter(self.columns)) if self.other_columns is None and len(self.columns) == 1 else None

    @property
    def column_names(self) -> frozenset[str]:
        """The names and sole origin columns of its columns. Empty unless all its columns are known."""
        if self.other_columns is not None:
            return frozenset()
        origin_columns = {lineage.sole_origin_column for lineage in self.columns.values() if lineage.sole_origin_column}
        return frozenset(origin_columns.union(self.columns) - {UNNAMED_COLUMN})

    @property
    def lineage(self) -> Lineage:
        """The combined lineage of all its columns."""
        if self.column_name is not None:
            return self.columns[self.column_name]
        combined = self.other_columns or EMPTY_LINEAGE
        for lineage in self.columns.values():
            if lineage.steps or lineage.scores or lineage.flags:
                combined = combined.merge_with(lineage)
        if combined is EMPTY_LINEAGE:
            return combined
        # A table with one date column is not a table of dates.
        flags = combined.flags & ~LineageFlag.DATE.value if self.columns else combined.flags
        return Lineage(combined.steps, scores=combined.scores, flags=flags)

    @property
    def is_loop_item(self) -> bool:
        """Whether this is one row, batch or counter value of a loop."""
        return self.loop_sequence_number > 0

    @property
    def has_rows(self) -> bool:
        return self.kind >= ValueKind.UNKNOWN

    @property
    def has_unknown_selection(self) -> bool:
        return self.selection is not ColumnSelection.ALL

    def get_column(self, name: str) -> Lineage:
        """Return the lineage of column `name`. An untracked name is recorded in `source_columns`."""
        if name in self.columns:
            return self.columns[name]
        self.source_columns.add(name)
        lineage = self.lineage if self.other_columns is None else self.other_columns
        return lineage._replace(origin_columns=frozenset({name}), sole_origin_column=name)

    def map_lineage(self, function: Callable[[Lineage], Lineage]) -> AbstractFrame:
        columns = {name: function(lineage) for name, lineage in self.columns.items()}
        return self.copy_with(columns=columns, other_columns=self.other_columns and function(self.other_columns))

    def with_steps(self, steps: Iterable[LineageStep]) -> AbstractFrame:
        return self.map_lineage(lambda lineage: lineage.with_steps(steps))

    def with_flag(self, flag: LineageFlag) -> AbstractFrame:
        return self.map_lineage(lambda lineage: lineage.with_flag(flag))

    def clear_flag(self, flag: LineageFlag) -> AbstractFrame:
        return self.map_lineage(lambda lineage: lineage._replace(flags=lineage.flags & ~flag.value))

    def clear_sole_origin_columns(self) -> AbstractFrame:
        return self.map_lineage(lambda lineage: lineage._replace(sole_origin_column=None))

    def with_unknown_selection(self) -> AbstractFrame:
        """Return a copy that has an unknown subset of these columns."""
        return self.copy_with(selection=ColumnSelection.UNKNOWN)

    def with_unknown_names(self) -> AbstractFrame:
        """Return a frame with the same rows and steps, whose column names are unknown."""
        lineage, sequence_number = self.lineage.detach_from_row(), self.loop_sequence_number
        return AbstractFrame(
            self.rows, self.kind, other_columns=lineage, loop_sequence_number=sequence_number, labels=self.labels
        )

    def to_loop_item(self) -> AbstractFrame:
        """Return a copy that represents one row or batch of a loop."""
        return self.copy_with(loop_sequence_number=self.loop_sequence_number or get_next_sequence_number())

    def to_table(self) -> AbstractFrame:
        return self.copy_with(kind=ValueKind.TABLE)

    def to_series(self, lineage: Lineage, name: str = UNNAMED_COLUMN) -> AbstractFrame:
        """Return a single column `name` with `lineage`, on the same rows."""
        return self.copy_with(columns={name: lineage}, other_columns=None, labels=None)

    def drop_columns(self, names: Iterable[str]) -> AbstractFrame:
        dropped_columns = self.dropped_columns.union(names)
        columns = {name: self.columns[name] for name in self.columns.keys() - dropped_columns}
        return self.copy_with(columns=columns, dropped_columns=dropped_columns)


def create_number(loop_sequence_number: int = 0) -> AbstractFrame:
    """Return an unknown scalar. A loop counter has an `loop_sequence_number`."""
    return AbstractFrame(kind=ValueKind.NUMBER, loop_sequence_number=loop_sequence_number)


def create_unknown_names() -> AbstractFrame:
    """Return one or several unknown column names."""
    return AbstractFrame(kind=ValueKind.COLUMN_NAMES, selection=ColumnSelection.UNKNOWN)


def create_summary(*, steps: Iterable[LineageStep] = (), scores: Iterable[ScoreEvent] = ()) -> AbstractFrame:
    return AbstractFrame(kind=ValueKind.SUMMARY, other_columns=Lineage(frozenset(steps), scores=frozenset(scores)))


def create_synthetic_table() -> AbstractFrame:
    return AbstractFrame(SymbolicRows.create_source(is_synthetic=True), ValueKind.TABLE)
