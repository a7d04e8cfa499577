"""Conversion of the arguments of a splitter's `split` method, with the audit's type inference."""

from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from scipy.sparse import issparse

from leaktight.core import LeaktightError, format_suggestion
from leaktight.core.names import Names, normalize_names
from leaktight.linkage import Link
from leaktight.splitting.time_scale import TimeScale
from leaktight.tables import ROW_ID, IntArray, collect, infer_series_type, load_dataset
from leaktight.tables.io.frames import as_series

_MAX_SCALAR_COLUMNS = 200  # A wider unnamed array holds embeddings or pixels, and no group key.
_DATE_SAMPLE_ROWS = 2_000  # Evenly spaced rows that are parsed to see whether string dates are sorted.
_PROJECTION_HASH_SEED = 0  # Fixes the coefficients of a hash function. The folds do not depend on them.


def get_row_count(X: Any) -> int:
    if X is None:
        raise LeaktightError("X=None: the folds depend on the rows. Pass the table.")
    return int(X.shape[0] if issparse(X) else len(X))


def to_comparable_table(X: Any) -> Any:
    """Return `X` in a form whose rows can be compared. Images and wide arrays become one vector column."""
    if issparse(X):
        # A random projection is a hash: only equal rows give the same number.
        return {"row": X @ np.random.default_rng(_PROJECTION_HASH_SEED).random(X.shape[1])}
    if isinstance(X, list | tuple) and X and isinstance(X[0], str):
        return {"text": X}
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and (X.ndim > 2 or X[:1].size > _MAX_SCALAR_COLUMNS):
        return {"vector": X.reshape(len(X), -1)}
    return X


def list_columns(values: Any) -> list[Any]:
    """Return the columns of a list, array, series or frame."""
    frame = nw.from_native(values, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return [column.to_native() for column in frame.iter_columns()]
    if np.ndim(values) == 2:
        return list(np.asarray(values).T)
    return [list(values) if isinstance(values, range) else values]


def get_first_column(values: Any) -> pl.Series:
    return as_series(list_columns(values)[0])


def get_named_column(X: Any, parameter: str, name: str) -> Any:
    """Return the column or index level `name` of `X`. `parameter` is named in the error message."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise LeaktightError(
            f'{parameter}="{name}" names a column, but X has no column names. Pass a data frame, '
            "or give the values to `split` as an array."
        )
    if name in (columns := {str(column): column for column in frame.columns}):
        return frame.get_column(columns[name]).to_native()
    if (index := nw.maybe_get_index(frame)) is not None and name in index.names:
        return index.get_level_values(name)
    raise LeaktightError(f'{parameter}="{name}" is not a column of X.\n{format_suggestion(name, columns, "Columns")}')


def sample_string_dates(frame: nw.DataFrame[Any]) -> dict[str, pl.Series]:
    """Return evenly spaced, parsed values of each string column that holds dates."""
    sample = frame.gather_every(1 + len(frame) // _DATE_SAMPLE_ROWS)
    dates = {}
    for name in (name for name, dtype in frame.schema.items() if dtype in (nw.String, nw.Object)):
        with suppress(LeaktightError):  # A column that cannot be parsed is no evidence about the row order.
            kind, values = infer_series_type(as_series(sample[name].to_native()))
            if kind == "date":
                dates[name] = values
    return dates


def validate_length(parameter: str, values: Any, row_count: int) -> None:
    if len(values) != row_count:
        raise LeaktightError(
            f"`{parameter}` has {len(values):,} values, but X has {row_count:,} rows. Give one value per row."
        )


def label_groups(X: Any, group_names: Names, groups: Any) -> list[IntArray]:
    """Return, for each column in `group_names` and in `groups`, the first row of each row's group."""
    arrays = [get_named_column(X, "group", name) for name in normalize_names(group_names)]
    if groups is not None:
        validate_length("groups", groups, get_row_count(X))
        arrays.append(groups)
    columns = [column for values in arrays for column in list_columns(values)]
    datasets = (load_dataset({"group": column}, groups=["group"]) for column in columns)
    return [Link("entity", ("group",)).label_rows(dataset) for dataset in datasets]


def parse_time_column(name: str, values: Any, row_count: int) -> tuple[TimeScale, pl.Series]:
    """Return `values` as dates or numbers. Raise `LeaktightError` if any is missing."""
    validate_length(name, values, row_count)
    times = get_first_column(values)
    if times.dtype in (pl.Date, pl.Datetime):  # Skips type inference, which dominates the time on a small table.
        time_scale = TimeScale(name, is_date=True, time_zone=getattr(times.dtype, "time_zone", None))
        times = times.cast(pl.Datetime("us"))
    else:
        dataset = load_dataset({name: times}, time=name)
        (column,) = dataset.columns.values()
        time_scale, times = TimeScale.from_column(column), collect(dataset.frame).sort(ROW_ID)[column.key]
    if times.null_count():
        raise LeaktightError(
            f"`{name}` is missing on {times.null_count():,} of {row_count:,} rows, which cannot be assigned "
            "to a fold. Impute or drop those rows."
        )
    return time_scale, times
