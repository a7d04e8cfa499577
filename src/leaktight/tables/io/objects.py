"""Conversion of arbitrary Python objects to a struct of strings, so that an audit can check their content."""

from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from datetime import date, time, timedelta
from enum import Enum
from itertools import islice
from numbers import Number
from pathlib import PurePath
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from leaktight.tables.io.source import Source

SCALAR_TYPES = (NoneType, str, Number, np.generic, date, time, timedelta, PurePath, UUID, Enum)

_MAX_FIELDS = 50  # Per column, and members per container. It bounds the table's width.
_MAX_VISITED_VALUES = 100  # Per object. It bounds the time, and ends reference cycles.


def expand_polars_objects(source: Source, names: Collection[str]) -> Source:
    """Return `source`, with each of the columns `names` that has the dtype `pl.Object` replaced by its attributes."""
    if not (names and isinstance(source.argument, pl.DataFrame | pl.LazyFrame)):
        return source
    schema = source.raw_frame.collect_schema()
    keys = [key for name, key in source.raw_keys.items() if name in names and schema[key] == pl.Object]
    if not keys:
        return source
    table = source.raw_frame.collect()
    structs = (extract_attributes(table[key].to_list()).alias(key) for key in keys)
    return source.with_raw_frame(table.with_columns(struct for struct in structs if struct.count()).lazy())


def extract_attributes(objects: Any) -> pl.Series:
    """Return a struct with one field for each frequent attribute path, or nulls if `objects` expose no content."""
    with suppress(Exception):  # An object can raise any exception from `__str__` or `items`.
        records = list(map(_flatten_object, objects))
        paths = Counter(path for record in records for path in record).most_common(_MAX_FIELDS)
        columns = (pl.Series(path, [record.get(path) for record in records], pl.String) for path, _ in paths)
        # A default repr holds only an address, which has no information unless several rows share the object.
        fields = [column.set(column.str.contains(" at 0x") & column.is_unique(), None) for column in columns]
        if fields := [field for field in fields if field.count()]:
            return pl.DataFrame(fields).to_struct()
    return pl.repeat(None, len(objects), eager=True)


def _flatten_object(root: Any) -> dict[str, str]:
    """Map paths such as "payment.status" to the strings of their values, breadth first."""
    fields, queue = {}, deque([("", root)])
    for _ in range(_MAX_VISITED_VALUES):
        if not queue:
            break
        path, value = queue.popleft()
        if members := list(islice(_list_members(value), _MAX_FIELDS)):
            queue.extend((f"{path}.{name}", member) for name, member in members)
        elif value is not None:
            fields[path[1:] or "value"] = str(value)
    return fields


def _list_members(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, (*SCALAR_TYPES, type)):
        return ()
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, Set):
        return ((f"has {element}", True) for element in sorted(map(str, value)))
    if isinstance(value, list | tuple):
        return enumerate(value)
    state: Any = object.__getstate__(value)  # None, `__dict__`, or a pair of `__dict__` and the slots.
    dictionaries = state if isinstance(state, tuple) else [state]
    return [item for dictionary in dictionaries if dictionary for item in dictionary.items()]
