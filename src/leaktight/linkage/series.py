"""Candidate orderings of a table's rows: by a time column or by position, as one series or as many."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice

import narwhals as nw
import numpy as np

from leaktight.tables import ROW_ID, Dataset, FloatArray, IntArray, Sample

_MAX_SERIES_ROWS, _FETCHED_ROWS = 3_000, 4_000  # More are fetched, since their count is estimated from a sample.
_MAX_DATE_COLUMNS, _MAX_KEY_COLUMNS, _MAX_SCANNED_COLUMNS = 4, 10, 100  # Bound the number of orderings.
_MAX_TIED_FRACTION = 0.1  # Of rows. With more tied times, the order within a series is ambiguous.
_MIN_SERIES_LENGTH = 3  # Mean rows per entity. A shorter series cannot show a lag.
# Fractions of rows. A key may repeat on a few rows, and a column that is nearly unique cannot be an entity.
_MAX_REPEATED_KEY_FRACTION, _NEARLY_UNIQUE_FRACTION = 0.001, 0.99
_HEAD_ROWS = 2000  # Tested first, which rejects most keys without a full scan.


@dataclass(frozen=True)
class SeriesOrder:
    """Rows are sorted by `time_column`, or by position if it is None, within each level of `entity_columns`."""

    time_column: str | None
    entity_columns: tuple[str, ...] = ()

    def __str__(self) -> str:
        ordering = f"by `{self.time_column}`" if self.time_column else "as given"
        entities = " and ".join(f"`{name}`" for name in self.entity_columns)
        return f"ordered {ordering}" + (f", for each {entities}" if entities else "")

    @property
    def key_columns(self) -> list[str]:
        return [*self.entity_columns, *filter(None, [self.time_column])]

    def sort_sample(self, sample: Sample, max_row_count: int | None = None) -> OrderedSeries:
        """Return the first `max_row_count` rows of `sample` in this order, without the rows that miss a key."""
        keys = [sample.get_values(name) for name in self.key_columns]
        indices = np.lexsort([sample.row_ids, *reversed(keys)])
        for key in keys:
            indices = indices[~np.isnan(key[indices])]
        indices = indices[:max_row_count]
        is_series_start = np.arange(len(indices)) == 0
        for key in keys[: len(self.entity_columns)]:
            is_series_start[1:] |= np.diff(key[indices]) != 0
        return OrderedSeries(self, sample, indices, np.cumsum(is_series_start))


@dataclass(frozen=True, eq=False)
class OrderedSeries:
    """The rows `indices` of `sample`, sorted by `order`. `series_ids` numbers each entity's series, ascending."""

    order: SeriesOrder
    sample: Sample
    indices: IntArray
    series_ids: IntArray

    def __len__(self) -> int:
        return len(self.indices)

    @cached_property
    def positions(self) -> IntArray:
        """Each row's position within its series, from 0."""
        return np.arange(len(self)) - np.searchsorted(self.series_ids, self.series_ids)

    @cached_property
    def median_length(self) -> int:
        """The median, over rows, of the length of the row's series."""
        lengths = np.bincount(self.series_ids)[self.series_ids]
        return int(np.median(lengths)) if len(self) else 0

    @property
    def has_tied_times(self) -> bool:
        """Whether many rows have the same time as the previous row of their series."""
        if self.order.time_column is None:
            return False
        times = self.get_values(self.order.time_column)
        return bool(np.mean(times == self.shift_values(times, -1)) > _MAX_TIED_FRACTION)

    def get_values(self, column: str) -> FloatArray:
        return self.sample.get_values(column)[self.indices]

    def shift_values(self, values: FloatArray, offset: int) -> FloatArray:
        """Return the value `offset` rows later (earlier, if negative) in each row's series, or NaN."""
        return self.get_offset_values(values, np.arange(len(self)), np.array([offset])).ravel()

    def get_offset_values(self, values: FloatArray, rows: IntArray, offsets: IntArray) -> FloatArray:
        """Return a matrix whose element (i, j) is `values[rows[j] + offsets[i]]`, or NaN outside that row's series."""
        requested = rows + offsets[:, None]
        clipped = requested.clip(0, len(self) - 1)
        is_in_series = (clipped == requested) & (self.series_ids[clipped] == self.series_ids[rows])
        return np.where(is_in_series, values[clipped], np.nan)


def get_date_columns(dataset: Dataset) -> list[str]:
    """Return the declared time column, or else the first date columns."""
    names = [name for name in (*dataset.index_columns, *dataset.features) if dataset.columns[name].kind == "date"]
    return [dataset.time_column] if dataset.time_column else names[:_MAX_DATE_COLUMNS]


def iter_candidate_series(dataset: Dataset) -> Iterator[OrderedSeries]:
    """Yield the first rows in each plausible order, starting with the orders whose columns are a unique key."""
    date_columns, level_counts = get_date_columns(dataset), _count_levels(dataset)
    by_cardinality = sorted(level_counts, key=lambda name: -level_counts[name])
    # The sample of a large table has few rows of each entity, so only a nearly unique column is excluded there.
    max_levels = min(len(dataset) / _MIN_SERIES_LENGTH, _NEARLY_UNIQUE_FRACTION * len(dataset.sample))
    repeated_columns = [name for name in by_cardinality if 1 < level_counts[name] <= max_levels][:_MAX_KEY_COLUMNS]
    entity_keys = [(), *filter(None, [dataset.group_columns]), *((name,) for name in repeated_columns)]
    integer_columns = [name for name in by_cardinality if dataset.columns[name].kind == "number"]
    step_columns = [name for name in integer_columns if level_counts[name] > _MIN_SERIES_LENGTH]
    unique_orders: list[SeriesOrder] = []
    for name in [*date_columns, *([] if dataset.time_column else step_columns[:_MAX_KEY_COLUMNS])]:
        composite_keys = combinations(repeated_columns, 2) if name in date_columns else ()
        orders = (SeriesOrder(name, key) for key in [*entity_keys, *composite_keys] if name not in key)
        unique_orders += islice((order for order in orders if _is_unique_key(dataset, order, level_counts)), 2)
    for order in unique_orders[: 2 * _MAX_DATE_COLUMNS]:
        yield order.sort_sample(_sample_series_heads(dataset, order), _MAX_SERIES_ROWS)
    for time_column in [*date_columns[:2], *([] if dataset.time_column else [None])]:
        sample = _sample_series_heads(dataset, SeriesOrder(time_column))
        orders = (SeriesOrder(time_column, key) for key in dict.fromkeys(entity_keys) if time_column not in key)
        yield from (order.sort_sample(sample, _MAX_SERIES_ROWS) for order in orders if order not in unique_orders)


def _count_levels(dataset: Dataset) -> dict[str, int]:
    """Count the distinct values of the time column and of each categorical, integer or date column."""
    names = dict.fromkeys(
        [*get_date_columns(dataset), *dataset.group_columns, *dataset.index_columns, *dataset.features]
    )
    discrete_names = (
        name
        for name in names
        if dataset.columns[name].kind in ("category", "date", "number")
        and (name == dataset.time_column or not dataset.sample.get_series(name).dtype.is_float())
    )
    return {name: dataset.sample.get_series(name).n_unique() for name in islice(discrete_names, _MAX_SCANNED_COLUMNS)}


def _is_unique_key(dataset: Dataset, order: SeriesOrder, level_counts: dict[str, int]) -> bool:
    """Return whether each entity of `order` has one row per time."""
    combination_count = math.prod(level_counts.get(name, len(dataset)) for name in order.key_columns)
    if combination_count < _NEARLY_UNIQUE_FRACTION * len(dataset.sample):
        return False
    keys = dataset.sample.to_named_frame(order.key_columns)
    max_repeats = _MAX_REPEATED_KEY_FRACTION * len(keys)
    return all(len(chunk) - chunk.hash_rows().n_unique() <= max_repeats for chunk in (keys.head(_HEAD_ROWS), keys))


def _sample_series_heads(dataset: Dataset, order: SeriesOrder) -> Sample:
    """Return the earliest consecutive rows of a few entities. A random sample would have no consecutive rows."""
    sample = dataset.sample
    if not dataset.is_sampled:
        return sample
    if order.time_column is None:
        return dataset.collect_where(nw.col(ROW_ID) < _FETCHED_ROWS)
    time = dataset.get_expr(order.time_column)
    condition, sampled_row_count = ~time.is_null(), _FETCHED_ROWS * len(sample) / len(dataset)
    for name in order.entity_columns:
        series = sample.get_series(name)
        levels = series.drop_nulls().unique().sort()
        levels = levels.head(math.ceil(len(levels) * sampled_row_count / max(len(sample), 1)))
        condition &= dataset.get_expr(name).is_in(levels.to_list())
        sample = sample.select_rows(series.is_in(levels.implode()).fill_null(False).to_numpy())
    times = sample.get_series(order.time_column).drop_nulls().sort()
    if len(times) > sampled_row_count:
        condition &= time < times[int(sampled_row_count)]
    return dataset.collect_where(condition)
