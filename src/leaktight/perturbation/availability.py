"""The time at which each input cell becomes available."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

import numpy as np
import polars as pl

from leaktight.core import LeaktightError
from leaktight.perturbation.conversion import to_numeric_times
from leaktight.perturbation.feature_function import CellMasks
from leaktight.perturbation.inputs import InputTable, build_timeline
from leaktight.perturbation.options import Delay, LookaheadOptions
from leaktight.tables import FloatArray, IntArray

_MIN_PERIODS = 5  # Fewer rows could be evenly spaced, or match an aggregate, by chance.
_MIN_INTERVAL_RATIO = 2  # A coarse table's median interval is at least this many times a fine table's.
# A table is periodic if this fraction of its intervals is within this relative distance of the median. Months differ
# in length by a tenth, and trading days skip the weekend.
_MIN_REGULAR_FRACTION, _INTERVAL_TOLERANCE = 0.6, 0.11
# A column is an aggregate if this fraction of periods match, to this relative tolerance. Both allow for incomplete
# periods and rounding.
_MIN_MATCH_FRACTION, _AGGREGATE_TOLERANCE = 0.8, 1e-4
_MAX_COMPARED_COLUMNS = 12  # Per table. It bounds the time, and an aggregate is usually among the first columns.


@dataclass(frozen=True, eq=False)
class UnavailableCells:
    """Cells that a row must not read. `available_times` gives their times of availability, by table and column.

    `kind` is the evidence key `reads`. A "period" is a row of a coarse table that aggregates finer rows after its
    timestamp. With "unsure", nothing shows whether the timestamp is the start or the end of the period.
    """

    kind: Literal["future", "target", "delayed", "period", "unsure"]
    column: str | None
    available_times: Sequence[Mapping[str, FloatArray]]

    def get_masks(self, cutoff: float) -> CellMasks:
        """Return which cells are not yet available at the time `cutoff`."""
        return [{name: times > cutoff for name, times in columns.items()} for columns in self.available_times]


def find_future_cells(tables: Sequence[InputTable], columns: Collection[str]) -> UnavailableCells:
    """Return the cells of `columns`, each available at its own row's time."""
    times = [{name: table.times for name in table.perturbable_columns if name in columns} for table in tables]
    return UnavailableCells("future", None, times)


def find_delayed_cells(tables: Sequence[InputTable], options: LookaheadOptions) -> Iterator[UnavailableCells]:
    """Yield each set of cells that becomes available after its own row's time."""
    for name in dict.fromkeys(filter(None, [options.target, *options.delays])):
        times = [
            {name: _compute_available_times(table, name, options)} if name in table.perturbable_columns else {}
            for table in tables
        ]
        yield UnavailableCells("target" if name == options.target else "delayed", name, times)
    for table in tables:
        columns = [name for name in table.perturbable_columns if name not in options.available_columns]
        if columns and options.delays.keys().isdisjoint(columns):
            yield from _find_period_cells(table, columns, tables)


def _compute_available_times(table: InputTable, name: str, options: LookaheadOptions) -> FloatArray:
    """Add the column's delay. The target is available strictly after its own row's time."""
    delay = options.delays.get(name)
    times = table.times if delay is None else _add_delay(table.timestamps, name, delay)
    return np.maximum(times, np.nextafter(table.times, np.inf)) if name == options.target else times


def _add_delay(timestamps: pl.Series, name: str, delay: Delay) -> FloatArray:
    is_temporal = timestamps.dtype.is_temporal()
    try:
        if isinstance(delay, timedelta):
            return to_numeric_times(timestamps + delay)
        if is_temporal and str(delay) != "0":
            return to_numeric_times(timestamps.dt.offset_by(str(delay).lower().replace("min", "m")))
        return to_numeric_times(timestamps) + float(delay)
    except ValueError, TypeError, pl.exceptions.PolarsError:
        expected = "a duration such as 15min, 2h, 3d or 1mo" if is_temporal else "a number, like the time column"
        raise LeaktightError(f'delay="{name}={delay}" must be {expected}.') from None


def _find_period_cells(
    coarse: InputTable, columns: Sequence[str], tables: Sequence[InputTable]
) -> Iterator[UnavailableCells]:
    """Yield the cells of `coarse` if its timestamps may be the starts of the periods that its rows aggregate."""
    starts = np.unique(coarse.times)
    if len(starts) < _MIN_PERIODS:
        return
    intervals = np.diff(starts)
    period_length = np.median(intervals)
    fine_tables = [table for table in tables if _has_interval_at_most(table, period_length / _MIN_INTERVAL_RATIO)]
    is_regular = abs(intervals / period_length - 1) < _INTERVAL_TOLERANCE
    if not fine_tables or is_regular.mean() < _MIN_REGULAR_FRACTION:
        return
    directions = {direction for fine in fine_tables for direction in _find_aggregation_directions(coarse, fine)}
    if directions and "after" not in directions:
        return
    # A row is available with the last fine row of its period.
    period_indices = np.searchsorted(starts, coarse.times)
    ends = np.append(starts[1:], starts[-1] + period_length)[period_indices]
    fine_times = build_timeline(fine_tables)
    last_fine_times = fine_times[np.searchsorted(fine_times, ends) - 1]
    available_times = dict.fromkeys(columns, np.maximum(coarse.times, last_fine_times))
    times = [available_times if table is coarse else {} for table in tables]
    yield UnavailableCells("period" if directions else "unsure", columns[0], times)


def _has_interval_at_most(table: InputTable, max_interval: float) -> bool:
    if not table.time_column:
        return False
    intervals = np.diff(np.unique(table.times))
    return bool(len(intervals) and np.median(intervals) <= max_interval)


def _find_aggregation_directions(coarse: InputTable, fine: InputTable) -> Iterator[str]:
    """Yield "after" or "before" if a column of `coarse` aggregates the rows of `fine` on that side of its timestamp."""
    entity_columns = [name for name in coarse.entity_columns if name in fine.entity_columns]
    starts = np.unique(coarse.times)
    coarse_rows = _build_period_frame(coarse, "coarse", entity_columns, np.searchsorted(starts, coarse.times))
    keys = [name for name in coarse_rows.columns if name.startswith("key")]
    fine_order = np.argsort(fine.times, kind="stable")
    values = pl.col("^fine.*$")
    aggregates = (values.last(), values.mean(), values.sum(), values.max(), values.min())
    named_aggregates = [aggregate.name.suffix(f" {index}") for index, aggregate in enumerate(aggregates)]
    for direction, period_indices in (
        ("after", np.searchsorted(starts, fine.times, "right") - 1),
        ("before", np.searchsorted(starts, fine.times, "right")),
        ("before", np.searchsorted(starts, fine.times, "left")),
    ):
        fine_rows = _build_period_frame(fine, "fine", entity_columns, period_indices)[fine_order]
        joined = coarse_rows.join(fine_rows.group_by(keys).agg(named_aggregates), keys)
        if _has_matching_column(joined.select("^coarse.*$").to_numpy(), joined.select(values).to_numpy()):
            yield direction


def _build_period_frame(
    table: InputTable, prefix: str, entity_columns: Sequence[str], period_indices: IntArray
) -> pl.DataFrame:
    """Return join keys named "key...", and the table's numeric columns named by `prefix`."""
    columns = (table.columns[name] for name in table.perturbable_columns)
    numeric_columns = [series for series in columns if series.dtype.is_numeric()][:_MAX_COMPARED_COLUMNS]
    return pl.DataFrame(
        {"key": period_indices}
        | {f"key {name}": table.columns[name].cast(pl.String) for name in entity_columns}
        | {f"{prefix}{index}": series.cast(pl.Float64) for index, series in enumerate(numeric_columns)}
    )


def _has_matching_column(values: FloatArray, aggregates: FloatArray) -> bool:
    varying_columns = (column for column in values.T if len(np.unique(column)) >= _MIN_PERIODS)
    return any(
        np.isclose(column, aggregate, rtol=_AGGREGATE_TOLERANCE).mean() > _MIN_MATCH_FRACTION
        for column in varying_columns
        for aggregate in aggregates.T
    )
