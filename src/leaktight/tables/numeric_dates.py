"""Decoding of dates that a loaded dataset holds as numbers, for the detection of a time order."""

from dataclasses import replace

import narwhals as nw
import numpy as np

from leaktight.tables.conversion import convert_sources
from leaktight.tables.dataset import Dataset
from leaktight.tables.engines import get_engine, persist_frame
from leaktight.tables.inference.epoch_dates import MIN_NUMERIC_DATE, NUMERIC_DATE_WARNING
from leaktight.tables.options import ReadOptions
from leaktight.tables.rows import ROW_ID


def decode_numeric_dates(dataset: Dataset) -> Dataset:
    """Return `dataset` with serial days, Unix times and numbers such as 202401 typed as dates, as the audit does.

    Those numbers sort as their dates do, so a time column that is detected in the result also orders `dataset`,
    which retains the stored values. A dataset that has a time column is returned unchanged.
    """
    if dataset.time_column or not (names := _list_candidate_columns(dataset)):
        return dataset
    sources = [source.with_raw_frame(source.raw_frame.drop(ROW_ID)) for source in dataset.sources]
    converted = convert_sources(sources, names, get_engine(dataset.frame), ReadOptions(), decode_numeric_dates=True)
    date_columns = [conversion.column for conversion in converted.conversions if conversion.column.kind == "date"]
    if not date_columns:
        return dataset
    columns = {column.name: replace(column, key=dataset.get_key(column.name)) for column in date_columns}
    date_exprs = (nw.col(column.key).alias(dataset.get_key(column.name)) for column in date_columns)
    dates = nw.concat(converted.frames).select(ROW_ID, *date_exprs)
    frame = dataset.frame.drop([column.key for column in columns.values()]).join(dates, on=ROW_ID).sort(ROW_ID)
    obsolete_notices = {f"`{name}` {NUMERIC_DATE_WARNING}." for name in columns}
    notices = tuple(notice for notice in dataset.notices if notice not in obsolete_notices)
    return replace(dataset, frame=persist_frame(frame), columns={**dataset.columns, **columns}, notices=notices)


def _list_candidate_columns(dataset: Dataset) -> list[str]:
    """Return the numeric columns with large values, so that most tables are not scanned again."""
    names = [name for name in (*dataset.index_columns, *dataset.features) if dataset.columns[name].kind == "number"]
    return [name for name in names if np.fmax.reduce(dataset.sample.get_values(name)) >= MIN_NUMERIC_DATE]
