"""Classify values and read their shapes. A value's kind depends only on its type: attribute access can run code."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

_KIND_BY_CLASS = {
    ("numpy", "ndarray"): "array",
    ("scipy", "_spbase"): "sparse",
    ("pandas", "DataFrame"): "frame",
    ("pandas", "Series"): "series",
    ("pandas", "Index"): "index",
    ("pandas", "ExtensionArray"): "extension array",
    ("pandas", "_LocIndexer"): "loc",
    ("pandas", "_AtIndexer"): "loc",
    ("pandas", "_iLocIndexer"): "iloc",
    ("pandas", "_iAtIndexer"): "iloc",
    ("pandas", "StringMethods"): "accessor",
    ("pandas", "PandasDelegate"): "accessor",
    ("polars", "DataFrame"): "polars frame",
    ("polars", "Series"): "polars series",
    ("polars", "LazyFrame"): "lazy frame",
    ("polars", "Expr"): "expression",
}
PANDAS_KINDS = frozenset({"frame", "series"})
FRAME_KINDS = frozenset({"frame", "polars frame"})
SERIES_KINDS = frozenset({"series", "polars series"})
TABLE_KINDS = FRAME_KINDS | SERIES_KINDS | {"array", "sparse", "index", "extension array"}
INDEXER_KINDS = frozenset({"loc", "iloc"})
_CONTAINER_TYPES = (list, tuple, dict, set)
MIN_ROW_LIST_LENGTH = 20  # Items. A shorter list is assumed to hold names, parameters or columns, not rows.
# Items read from a container. A loop that added more than MAX_IDLE_ITERATIONS of them ran uninstrumented.
MAX_CONTAINER_ITEMS = 250


@lru_cache(maxsize=4096)
def _get_class_kind(value_type: type) -> str:
    classes = ((str(base.__module__).partition(".")[0], base.__name__) for base in value_type.__mro__)
    default = "accessor" if str(value_type.__module__).startswith("polars.series.") else ""
    return next((_KIND_BY_CLASS[key] for key in classes if key in _KIND_BY_CLASS), default)


def get_kind(value: object) -> str:
    """Return the kind of `value`, such as "frame", or "" if it is not a supported library type."""
    return _get_class_kind(type(value))  # type: ignore[arg-type]


def get_row_count(value: Any) -> int | None:
    """Return the number of rows, or None if `value` is not a table."""
    return value.shape[0] if get_kind(value) in TABLE_KINDS and value.shape else None


def get_column_count(value: Any) -> int | None:
    """Return the number of columns, or None if `value` is not a table with at least two dimensions."""
    return value.shape[1] if get_kind(value) in TABLE_KINDS and len(value.shape) > 1 else None


def get_column_labels(value: Any) -> Sequence[Hashable] | None:
    """Return the column names of a frame. A repeated name becomes the pair `(name, position)`."""
    if get_kind(value) == "frame":
        names: list[Hashable] = value.columns.tolist()
        if len(set(names)) == len(names):
            return names
        return [(name, index) if name in names[:index] else name for index, name in enumerate(names)]
    return value.columns if get_kind(value) == "polars frame" else None


def get_index(value: Any) -> Any:
    return value.index if get_kind(value) in PANDAS_KINDS else None


def is_integer(value: object) -> bool:
    return issubclass(type(value), int | np.integer) and type(value) is not bool


def is_temporal(value: Any) -> bool:
    """Return whether `value` is a single column of dates or periods."""
    dtype = value.dtype if get_row_count(value) is not None and get_column_count(value) is None else None
    return any(word in str(dtype).lower() for word in ("date", "period"))


def find_null_rows(value: Any) -> Any:
    """Return a mask of the rows in which all values are missing, or None if there can be no such row."""
    kind = get_kind(value)
    if kind == "series":
        return value.isna().to_numpy()
    if kind == "polars series":
        return value.is_null().to_numpy()
    if kind == "frame" and get_column_count(value) and value.iloc[:, 0].hasnans:
        return value.isna().to_numpy().all(axis=1)
    if kind == "array" and value.dtype.kind == "f" and value.size and value.ndim <= 2:
        matrix = np.asarray(value).reshape(len(value), -1)
        return np.isnan(matrix).all(axis=1) if np.isnan(matrix[:, 0]).any() else None
    return None


def to_array(value: Any) -> Any:
    """Convert a list, a range or a dense table to an array. Return None for any other value."""
    is_convertible = get_kind(value) in TABLE_KINDS - {"sparse"} or type(value) in (list, range)
    return np.asarray(value) if is_convertible else None


def is_container(value: object) -> bool:
    return issubclass(type(value), _CONTAINER_TYPES)


def get_items(container: Any) -> list[Any]:
    """Return the first values of `container`, bypassing any iteration method that a subclass overrides."""
    base: Any = next(base for base in _CONTAINER_TYPES if issubclass(type(container), base))
    items = dict.values(container) if base is dict else base.__iter__(container)
    return list(islice(items, MAX_CONTAINER_ITEMS))
