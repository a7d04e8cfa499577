"""Conversion of a table argument to a `Source`."""

import os
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from narwhals import dependencies

from leaktight.core import LeaktightError
from leaktight.tables.io.files import open_path, translate_read_errors
from leaktight.tables.io.frames import as_series, open_frame
from leaktight.tables.io.source import Source, get_raw_key
from leaktight.tables.options import ReadOptions


def open_source(argument: Any, parameter: str, options: ReadOptions, expected_columns: Collection[str] = ()) -> Source:
    """Open a path or a frame. `parameter` names a frame in messages, and `expected_columns` identify a sheet."""
    if isinstance(argument, str | os.PathLike):
        source = open_path(argument, options, expected_columns)
    else:
        with translate_read_errors(f"`{parameter}`"):
            source = open_frame(argument, f"`{parameter}`")
    if not source.header:
        raise LeaktightError(f"{source.label} is empty. Pass a table with columns and rows.")
    return source


def is_table(value: Any) -> bool:
    is_frame = hasattr(value, "collect_schema") or hasattr(value, "columns")
    return is_frame or isinstance(value, str | os.PathLike) or getattr(value, "ndim", 0) == 2


def with_labels(source: Source, name: str, labels: Any) -> Source:
    """Return `source` with the array `labels` as a last column `name`. Rows are matched by position."""
    if not isinstance(source.raw_frame, pl.LazyFrame):
        raise LeaktightError("The target of a Spark frame must be one of its columns. Name it.")
    if len(shape := np.shape(labels)) != 1:
        if shape[1:] != (1,):
            raise LeaktightError(f"The labels have the shape {shape}. Pass one label for each row.")
        labels = np.asarray(labels).ravel()
    row_count = source.non_empty_rows.select(pl.len()).collect().item()
    if shape[0] == 1 < row_count and (only_label := str(next(iter(labels)))) in source.raw_keys:
        raise LeaktightError(f'Name the target without a list around it: target="{only_label}".')
    if shape[0] != row_count:
        raise LeaktightError(f"{source.label} has {row_count:,} rows but {shape[0]:,} labels. Pass one for each row.")
    column = as_series(labels).alias(get_raw_key(len(source.header)))
    raw_frame = pl.concat([source.non_empty_rows, column.to_frame().lazy()], how="horizontal")
    if _has_permuted_index(source.argument, labels):
        notice = (
            f"The labels of {source.label} have its index in another order. They were matched by position, as "
            "scikit-learn does. To match by index, pass `y.loc[X.index]`."
        )
        source = replace(source, notice=notice)
    return replace(source.with_raw_frame(raw_frame), header=(*source.header, name))


def _has_permuted_index(table: Any, labels: Any) -> bool:
    """Detect a case that merits only a notice: a scaler's output has a new index, but the original row order."""
    if not (dependencies.is_pandas_dataframe(table) and dependencies.is_pandas_series(labels)):
        return False
    index, label_index = table.index, labels.index
    return index.nlevels == label_index.nlevels and not index.equals(label_index) and index.isin(label_index).all()
