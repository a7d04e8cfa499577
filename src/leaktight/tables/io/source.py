"""`Source`: one input table, before type inference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from leaktight.tables.io.file_types import FileType, get_file_type
from leaktight.tables.names import deduplicate_names


@dataclass(frozen=True)
class Dialect:
    """The format of a delimited text file."""

    separator: str = ","
    escape_character: str | None = None  # It precedes a quote inside a cell. With None, the quote is doubled.
    encoding: str = "utf-8"
    line_terminator: str = "\n"
    has_header: bool = True
    is_plain: bool = True  # The file is read in place, and only its header line precedes the data.


@dataclass(frozen=True, eq=False)
class Source:
    """One input table, with its values as they were stored.

    Attributes
    ----------
    argument
        The caller's own object.
    label
        The table's name in messages.
    raw_frame
        One column for each item of `header`, named by `get_raw_key`. It is a Polars query, or a Spark frame if
        `argument` is one.
    path, files
        The file, directory or pattern that `argument` names, if any, and the files that it resolves to.
    index_columns
        The columns that came from a pandas index.
    unreadable_columns
        For each column that could not be converted without loss, the reason.
    aliases
        The names that an earlier table gives to these columns.
    scan
        A function that scans a delimited file again, with a given schema.
    notice
        A message about what was assumed of the table.
    row_count
        It is 0 until the table has been converted.
    original
        The unconverted rows, for output: `ArrowRows`, `JsonRows`, `SheetRows`, a pandas frame or None.
    """

    argument: Any
    label: str
    header: tuple[str, ...]
    raw_frame: Any
    path: Path | None = None
    files: tuple[Path, ...] = ()
    suffix: str = ".parquet"
    dialect: Dialect | None = None
    index_columns: tuple[str, ...] = ()
    unreadable_columns: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    has_empty_lines: bool = False
    scan: Callable[[Mapping[str, Any]], pl.LazyFrame] | None = None
    notice: str | None = None
    row_count: int = 0
    original: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """Omit `scan`, a closure that only loading uses."""
        return vars(self) | {"scan": None}

    @property
    def file_type(self) -> FileType:
        return get_file_type(self.suffix)

    @cached_property
    def raw_keys(self) -> dict[str, str]:
        """For each column name, its name in `raw_frame`."""
        header = [name.strip() for name in self.header] if self.path else self.header
        names = (self.aliases.get(name, name) for name in deduplicate_names(header))
        return {name: get_raw_key(index) for index, name in enumerate(names)}

    @property
    def non_empty_rows(self) -> Any:
        """`raw_frame` without the empty lines of a file."""
        return self.raw_frame.filter(self.is_non_empty_row) if self.has_empty_lines else self.raw_frame

    @property
    def is_non_empty_row(self) -> pl.Expr:
        first_column, *other_columns = map(pl.col, self.raw_keys.values())
        # A line of spaces is parsed as a value of the first column.
        has_first_value = first_column.cast(pl.String).str.strip_chars().ne("").fill_null(False)
        return join_with_or([has_first_value, *(column.is_not_null() for column in other_columns)])

    def with_raw_frame(self, raw_frame: Any) -> Source:
        return replace(self, raw_frame=raw_frame, has_empty_lines=False, scan=None)


def join_with_or(conditions: Sequence[pl.Expr]) -> pl.Expr:
    """Combine `conditions` as a balanced tree. `any_horizontal` builds a chain, which can overflow Polars' stack."""
    if len(conditions) < 2:
        return conditions[0] if conditions else pl.lit(False)
    middle = len(conditions) // 2
    return join_with_or(conditions[:middle]) | join_with_or(conditions[middle:])


def get_raw_key(column_index: int) -> str:
    return f"s{column_index}"


def rename_to_raw_keys(table: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
    """Replace the user's column `names`, some of which an engine would interpret as patterns."""
    return table.rename({name: get_raw_key(index) for index, name in enumerate(names)})
