"""Grouping of a column's values into a few labelled bins, or into a histogram."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from leaktight.core.formatting import format_number
from leaktight.reporting import Axis, Histogram
from leaktight.tables import BoolArray, FloatArray, IntArray, Sample

MAX_BARS, _RANGE_COUNT, _HISTOGRAM_BIN_COUNT, _MAX_LABEL_LENGTH = 8, 5, 40, 40  # The most that stays legible.
MAX_SERIES = 6  # The HTML report has this many fill patterns.
_MIN_NAMED_LEVEL_ROWS = 5  # A rarer level is not named, since it could identify a person.
_MIN_POINT_MASS_FRACTION = 0.2  # Of rows. A value this frequent is a default, and gets its own bin.
_TAIL_FRACTION = 0.005  # Clipped into each end bin, so that one outlier does not compress the other bins.


def bin_column(sample: Sample, column: str, max_level_count: int = MAX_BARS) -> dict[str, BoolArray]:
    """Return a row mask, by label, for each level or range of `column` and for its missing values."""
    values, kind = sample.get_values(column), sample.columns[column].kind
    if is_continuous(sample, column):
        bins = _bin_by_range(values, is_date=kind == "date")
    elif kind in ("id", "text"):
        bins = {"not missing": ~np.isnan(values)}
    else:
        bins = _bin_by_level(sample, column, max_level_count)
    bins["missing"] = np.isnan(values)
    return {label: mask for label, mask in bins.items() if mask.any()}


def is_continuous(sample: Sample, column: str) -> bool:
    return sample.is_ordered(column) and sample.get_series(column).drop_nulls().n_unique() > MAX_BARS


def find_point_mass(values: FloatArray) -> float | None:
    """Return the value, if any, that makes up a large fraction of the non-missing `values`."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    has_point_mass = len(counts) and counts.max() >= _MIN_POINT_MASS_FRACTION * counts.sum()
    return float(distinct[counts.argmax()]) if has_point_mass else None


def build_axis(sample: Sample, column: str) -> Axis:
    return Axis(f"`{column}`", "date" if sample.columns[column].kind == "date" else "number")


def build_histogram(title: str, series: Mapping[str, FloatArray], axis: Axis, caption: str) -> Histogram:
    """Count the finite values of each of `series` in shared bins."""
    series = {name: values[np.isfinite(values)] for name, values in series.items() if np.isfinite(values).any()}
    ranges = [np.quantile(values, [_TAIL_FRACTION, 1 - _TAIL_FRACTION], method="nearest") for values in series.values()]
    low, high = (np.min(ranges), np.max(ranges)) if ranges else (0, 1)
    if all((values == values.round()).all() for values in series.values()):
        width = np.ceil((high - low + 1) / _HISTOGRAM_BIN_COUNT)  # Each bin must span equally many integers.
        edges = low - 0.5 + width * np.arange((high - low) // width + 2)
    else:
        edges = np.linspace(low, high if high > low else low + 1, _HISTOGRAM_BIN_COUNT + 1)
    counts = {name: np.histogram(values.clip(low, high), edges)[0].tolist() for name, values in series.items()}
    return Histogram(title, edges.tolist(), counts, axis=axis, caption=caption)


def select_frequent_levels(counts: IntArray, max_level_count: int) -> IntArray:
    """Return the sorted indices of the largest `counts`, without the levels that are too rare to name."""
    indices = np.argsort(-counts, kind="stable")[:max_level_count]
    return np.sort(indices[counts[indices] >= _MIN_NAMED_LEVEL_ROWS])


def format_level(level: object) -> str:
    if level is None:
        return "missing"
    text = f"{level:g}" if isinstance(level, float) else str(level)
    return f"`{text[:_MAX_LABEL_LENGTH]}…`" if len(text) > _MAX_LABEL_LENGTH else f"`{text}`"


def _bin_by_level(sample: Sample, column: str, max_level_count: int) -> dict[str, BoolArray]:
    codes, series = sample.get_codes(column), sample.get_series(column)
    named_codes = select_frequent_levels(np.bincount(codes[codes >= 0]), max_level_count)
    bins: dict[str, BoolArray] = {}
    for mask in (codes == code for code in named_codes):
        label = format_level(series[int(mask.argmax())])
        bins[label] = bins.get(label, False) | mask  # Rounded or truncated labels may coincide.
    return bins | {"other values": (codes >= 0) & ~np.isin(codes, named_codes)}


def _bin_by_range(values: FloatArray, *, is_date: bool) -> dict[str, BoolArray]:
    def format_bound(value: float) -> str:
        if is_date:
            return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")
        return format_number(value, 0 if value == round(value) else None)

    is_unbinned = ~np.isnan(values)
    bins: dict[str, BoolArray] = {}
    if (point_mass := find_point_mass(values)) is not None:
        bins[f"exactly {format_bound(point_mass)}"] = values == point_mass
        is_unbinned &= values != point_mass
    if not is_unbinned.any():
        return bins
    quantiles = np.quantile(values[is_unbinned], np.arange(_RANGE_COUNT) / _RANGE_COUNT, method="lower")
    for low, high in pairwise([*np.unique(quantiles), np.inf]):
        mask = is_unbinned & (values >= low) & (values < high)
        label = " to ".join(dict.fromkeys([format_bound(low), format_bound(values[mask].max())]))
        bins[label] = bins.get(label, False) | mask
    return bins
