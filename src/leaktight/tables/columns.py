"""The inferred type of a column. Saved pipelines pickle `Column`, so its module path is a stored format."""

from dataclasses import dataclass
from typing import Any, Literal

ColumnKind = Literal["number", "date", "category", "id", "text", "vector"]

# Field names in version 1 of saved pipelines. Unpickling would silently give a renamed field its default.
_RENAMED_FIELDS = {"habit": "locale_format", "gaps": "missing_tokens", "count": "epoch_encoding"}


@dataclass(frozen=True)
class EpochEncoding:
    """A numeric encoding of dates: the duration of one unit, and the number that encodes 1970-01-01."""

    unit_microseconds: int
    unix_epoch_value: int = 0


@dataclass(frozen=True)
class Column:
    """The type and source format of one column. Every missing value is null.

    Attributes
    ----------
    name
        The user's name for the column.
    key
        Its name in queries. Engines interpret some user-chosen names as patterns.
    kind
        A "number" is Int64 if all values are integers (booleans are 0 and 1), and otherwise Float64. A "date" is a
        naive Datetime in microseconds and UTC. A "vector" is a list of floats. The other kinds are strings: an "id"
        is short and nearly unique, and a "text" has several words.
    read_as
        A description of the source format. `read_with_schema` compares it, so its wording is a stored format.
    locale_format
        The decimal mark or the date order, such as "," or "dmy".
    missing_tokens
        The strings that were read as missing values.
    mixed
        Whether the tables use formats that one file could not combine.
    zone
        The time zone of the stored dates.
    epoch_encoding
        The encoding of dates that were stored as numbers.
    """

    name: str
    key: str
    kind: ColumnKind
    read_as: str = ""
    locale_format: str | None = None
    missing_tokens: tuple[str, ...] = ()
    mixed: bool = False
    zone: str | None = None
    epoch_encoding: EpochEncoding | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({_RENAMED_FIELDS.get(name, name): value for name, value in state.items()})
