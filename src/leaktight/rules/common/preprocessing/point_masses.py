"""Find values that look imputed, and the groups of rows whose mean or median they may be."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any

import numpy as np

from leaktight.rules.common.precision import Precision, compute_rounding_steps
from leaktight.rules.common.preprocessing.signatures import FitScope
from leaktight.stats.significance import compute_poisson_neg_log_p, compute_significance_threshold
from leaktight.tables import BoolArray, FloatArray, Sample

# Limits on the size of the search, which bound its running time.
_MAX_CANDIDATE_VALUES, _MAX_POINT_MASSES, _MAX_GROUP_COLUMNS, _MAX_GROUP_LEVELS, _MAX_SHARED_LEVELS = 24, 200, 40, 60, 3
_PRECISION_VALUE_COUNT = 50  # Distinct values that are inspected to infer the typical rounding step.
_PREFILTER_ROWS = 200  # Rows that are counted first, to reject high-cardinality columns cheaply.
_NEIGHBOR_COUNT = 8  # Distinct values on each side that give the background rate of ties.
_MIN_STEP_RATIO = 50  # Typical rounding step over that of a computed mean: at least two more decimals.
_MIN_PEAK_RATIO, _MIN_PEAK_ROWS = 2, 5  # Against the adjacent values. A prefilter for the Poisson test.
_MIN_GROUP_PURITY = 0.75  # Fraction of a point mass's rows in one level. The rest may hold the value naturally.
_MAX_STANDARD_ERRORS = 5  # From the sample's mean or median. A prefilter for the exact test on all rows.


@dataclass(frozen=True, eq=False)
class PointMass:
    """A value of `column` that is far more frequent than its neighbors, or has more decimals than the rest.

    `fraction` is `row_count` over the non-missing rows, and `tolerance` is the rounding error of `value`.
    `tie_rate` is the fraction of rows that a nearby value holds naturally, beyond its first row.
    `group` selects the rows to compare with, as (column, level) pairs. It is empty for all rows.
    """

    column: str
    value: float
    row_count: int
    fraction: float
    tolerance: float
    column_std: float
    tie_rate: float
    group: tuple[tuple[str, Any], ...] = ()

    @property
    def group_columns(self) -> tuple[str, ...]:
        return tuple(sorted(column for column, _ in self.group))

    @property
    def key(self) -> tuple[str, float]:
        """Identifies the point mass regardless of `group`."""
        return self.column, self.value

    def get_group_mask(self, sample: Sample) -> BoolArray:
        """Return the rows of `sample` that are in `group` and have a value in `column`."""
        mask = ~np.isnan(sample.get_values(self.column))
        for column, level in self.group:
            mask &= (sample.get_series(column) == level).fill_null(False).to_numpy()
        return mask


def find_point_masses(columns: list[str], scope: FitScope) -> list[PointMass]:
    """Return each point mass in `columns`, once for every group whose mean or median is close to it."""
    seed = scope.dataset.seed
    masses = [mass for column in columns for mass in _find_in_column(column, scope.get_valid_values(column), seed)]
    masses = sorted(masses, key=lambda mass: -mass.fraction)[:_MAX_POINT_MASSES]
    group_columns = list(islice(_iter_group_columns(scope), _MAX_GROUP_COLUMNS)) if masses else []
    candidates = (grouped for mass in masses for grouped in _expand_by_group(mass, group_columns, scope.sample))
    return list(islice((mass for mass in candidates if _is_near_center(mass, scope.sample)), _MAX_POINT_MASSES))


def _find_in_column(column: str, values: FloatArray, seed: int) -> Iterator[PointMass]:
    levels, counts = np.unique(values, return_counts=True)
    if not len(levels[1:-1]):  # A mean or median is never an extreme.
        return
    repeated = np.flatnonzero(counts > 1)
    most_frequent = np.argsort(-counts[repeated], kind="stable")[:_MAX_CANDIDATE_VALUES]
    nearest_to_mean = np.abs(levels - values.mean()).argmin()
    candidates = np.union1d(repeated[most_frequent], nearest_to_mean)
    candidates = candidates[(candidates > 0) & (candidates < len(levels) - 1) & (levels[candidates] != 0)]
    random_levels = np.random.default_rng(seed).choice(levels, _PRECISION_VALUE_COUNT)
    steps = compute_rounding_steps(np.append(levels[candidates], random_levels))
    typical_step = np.sort(steps[len(candidates) :])[_PRECISION_VALUE_COUNT // 2]
    has_extra_decimals = steps[: len(candidates)] < typical_step / _MIN_STEP_RATIO
    adjacent_counts = np.maximum(counts[candidates - 1], counts[candidates + 1])
    is_peak = counts[candidates] >= np.maximum(_MIN_PEAK_RATIO * adjacent_counts, _MIN_PEAK_ROWS)
    for candidate in np.flatnonzero(has_extra_decimals | is_peak):
        index = candidates[candidate]
        neighbor_counts = np.append(counts[:index][-_NEIGHBOR_COUNT:], counts[index + 1 :][:_NEIGHBOR_COUNT])
        expected_ties = neighbor_counts.max() - 1 + 1 / _NEIGHBOR_COUNT
        value, row_count = float(levels[index]), int(counts[index])
        neg_log_p = compute_poisson_neg_log_p(row_count - 1, expected_ties)
        if has_extra_decimals[candidate] or neg_log_p >= compute_significance_threshold(1):
            precision = Precision.from_values(np.append(levels[:_PRECISION_VALUE_COUNT], value))
            tolerance = float(replace(precision, step=min(steps[candidate], typical_step)).compute_max_error(value))
            fraction, tie_rate = row_count / len(values), expected_ties / len(values)
            yield PointMass(column, value, row_count, fraction, tolerance, float(values.std()), tie_rate)


def _iter_group_columns(scope: FitScope) -> Iterator[str]:
    """Yield the low-cardinality columns that an imputer may have grouped by, the target first."""
    dataset = scope.dataset
    for column in [*([dataset.target.name] if dataset.target else []), *dataset.group_columns, *dataset.features]:
        series = scope.sample.get_series(column)
        if (
            dataset.columns[column].kind in ("number", "category")
            and series.head(_PREFILTER_ROWS).n_unique() <= _MAX_GROUP_LEVELS
            and 1 < series.n_unique() <= _MAX_GROUP_LEVELS
        ):
            yield column


def _expand_by_group(mass: PointMass, group_columns: list[str], sample: Sample) -> Iterator[PointMass]:
    """Yield `mass` ungrouped, then grouped by one or two of the rarest levels that most of its rows share."""
    yield mass
    rows = np.flatnonzero(sample.get_values(mass.column) == mass.value)
    shared_levels = []
    for column in group_columns:
        values = sample.get_values(column)
        median_row = int(rows[np.argsort(values[rows])][len(rows) // 2])
        is_in_level = values == values[median_row]
        is_shared = is_in_level[rows].mean() >= max(_MIN_GROUP_PURITY, is_in_level.mean())
        if column != mass.column and len(rows) > 1 and is_shared:
            shared_levels.append((is_in_level.mean(), column, sample.get_series(column)[median_row]))
    rarest = [(column, level) for _, column, level in sorted(shared_levels)[:_MAX_SHARED_LEVELS]]
    for size in (1, 2):
        yield from (replace(mass, group=group) for group in combinations(rarest, size))


def _is_near_center(mass: PointMass, sample: Sample) -> bool:
    offsets = sample.get_values(mass.column)[mass.get_group_mask(sample)] - mass.value
    if not offsets.any():
        return False
    margin = _MAX_STANDARD_ERRORS / math.sqrt(len(offsets))
    is_near_mean = abs(offsets.mean()) <= margin * offsets.std() + mass.tolerance
    is_near_median = abs(np.sign(offsets).mean()) <= margin + mass.tie_rate
    return bool(is_near_mean or is_near_median)
