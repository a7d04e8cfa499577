"""The input and output of type inference for one column. Mappings are keyed by the index of a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from leaktight.tables.columns import Column
from leaktight.tables.inference.locale_formats import FormatChoice
from leaktight.tables.inference.parsing import ColumnSample


@dataclass(frozen=True)
class ColumnRequest:
    """A column to infer, with a sample from each table that has it."""

    name: str
    key: str
    samples: Mapping[int, ColumnSample]
    is_label: bool = False  # Tokens such as "None" can be classes.
    is_key: bool = False  # No unparsed value may be read as missing, which would merge distinct keys.
    known_column: Column | None = None  # The type and format to reuse.
    decode_numeric_dates: bool = False
    is_time: bool = False  # The user declared it as a time column.


@dataclass(frozen=True)
class ColumnConversion:
    """How to convert a column in each table. A string column is a category until `infer_string_kind` classifies it.

    Attributes
    ----------
    value_builders, failure_builders
        Functions that build the expression of the typed value, and of whether parsing failed.
    native_dtypes
        The type that the CSV reader can parse directly. If that is `dtype`, neither expression is needed.
    failures
        The unparsed values that are read as missing.
    warning
        The predicate of a notice that the column may be of another kind than was inferred.
    """

    column: Column
    dtype: pl.DataType
    value_builders: Mapping[int, Callable[[], pl.Expr]] = field(default_factory=dict)
    failure_builders: Mapping[int, Callable[[], pl.Expr]] = field(default_factory=dict)
    native_dtypes: Mapping[int, pl.DataType] = field(default_factory=dict)
    ambiguities: Sequence[FormatChoice] = ()
    failures: Sequence[str] = ()
    is_empty: bool = False
    unreadable_reason: str | None = None
    warning: str | None = None
