"""Detect SMOTE and its variants: rows that lie on the line segment between two other rows of their class."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from leaktight.core.formatting import join_phrases
from leaktight.linkage.near_duplicates.neighbors import find_nearest_neighbors
from leaktight.linkage.near_duplicates.points import get_comparable_columns, get_screening_sample, sample_neighborhoods
from leaktight.rules.common.contingency import MAX_DISCRETE_LEVELS
from leaktight.rules.common.messages import format_value
from leaktight.rules.common.precision import Precision
from leaktight.rules.resampled_before_split.interpolated_values import find_interpolated_rows
from leaktight.rules.resampled_before_split.oversampled_rows import OversampledRows
from leaktight.stats.descriptive import MIN_DIVISOR, compute_residual_fractions
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import TEST, BoolArray, Dataset, FloatArray, IntArray, Sample

# Limits on the size of the search, which bound its time and memory.
_MAX_NUMERIC_COLUMNS, _MAX_TESTED_COLUMNS, _MAX_CLASSES, _MAX_NEIGHBOR_PAIRS = 200, 40, 12, 6
_MAX_SEARCHED_ROWS, _SCREENING_QUERY_COUNT, _BATCH_SIZE = 1_000_000, 80, 500
_CARDINALITY_ROWS, _COLLINEARITY_ROWS = 500, 2000
_SCREENING_NEIGHBOR_COUNT, _SEARCH_NEIGHBOR_COUNT = 24, 64  # More than SMOTE's 5: synthetic rows are nearer.
_MIN_CLASS_ROWS = 13  # A smaller class has no column with more than `MAX_DISCRETE_LEVELS` values.
_MIN_COLUMNS = 2  # In one dimension, every row lies between two others.
_MIN_CONCLUSIVE_COLUMNS = 3  # In two dimensions, a curve or a grid also gives collinear rows.
_MIN_CONCLUSIVE_FRACTION = 0.25  # Of the class's test rows. Fewer could be an artifact of rounding.
_MIN_FINE_RESOLUTION = 1000  # Rounding errors per standard deviation, in a column that tests collinearity sharply.
_MIN_INDEPENDENT_FRACTION = 0.01  # Of a column's spread. A linear combination of others lies on all their segments.
_MAX_CHANCE_RATE = 0.05  # Probability that rounding alone puts a row on a segment, and so the minimum null rate.
_MIN_RATE_RATIO = 2  # Over the lowest rate of any class, which reflects structure such as a design grid.


@dataclass(frozen=True, eq=False)
class _ClassRows:
    """The distinct rows of one class, at `indices` in their sample.

    `values` holds the standardized columns that are tested, and `tolerances` their rounding errors. `grid_steps` is
    the distance from each value to the next possible one. `spaces` are the raw and the standardized coordinates.
    """

    indices: IntArray
    values: FloatArray
    tolerances: FloatArray
    grid_steps: FloatArray
    spaces: tuple[FloatArray, ...]
    seed: int

    def find_synthetic_rows(self, queries: IntArray) -> IntArray:
        """Return the synthetic `queries`. A second pass omits those found, which hide the far end of a long segment."""
        synthetic_rows = queries[self.is_between_neighbors(queries, _SEARCH_NEIGHBOR_COUNT)]
        queries = np.setdiff1d(queries, synthetic_rows)
        candidates = np.setdiff1d(np.arange(len(self.indices)), synthetic_rows)
        if len(candidates) < _MIN_CLASS_ROWS:
            return synthetic_rows
        is_between = self.is_between_neighbors(queries, _SEARCH_NEIGHBOR_COUNT, candidates)
        return np.append(synthetic_rows, queries[is_between])

    def is_between_neighbors(self, queries: IntArray, neighbor_count: int, pool: IntArray | None = None) -> BoolArray:
        """Return which `queries` lie between two of their nearest neighbors in `pool`, by default all rows."""
        pool = np.arange(len(self.indices)) if pool is None else pool
        is_between, neighbor_count = np.zeros(len(queries), bool), min(neighbor_count, len(pool) - 1)
        for space in self.spaces:
            pending_rows = np.flatnonzero(~is_between)
            neighbors = find_nearest_neighbors(space, queries[pending_rows], pool, neighbor_count, seed=self.seed)
            for start in range(0, len(pending_rows), _BATCH_SIZE):
                batch = slice(start, start + _BATCH_SIZE)
                rows = queries[pending_rows[batch]]
                offsets = self.values[neighbors.indices[batch]] - self.values[rows, None]
                is_between[pending_rows[batch]] = _is_on_segment(offsets, self.tolerances, self.grid_steps[rows])
        return is_between


def find_smote_rows(dataset: Dataset) -> OversampledRows | None:
    """Screen the largest classes for interpolated test rows, and list the synthetic rows if there are any."""
    columns = [column for column in get_comparable_columns(dataset) if dataset.columns[column].kind == "number"]
    columns = columns[:: len(columns) // _MAX_NUMERIC_COLUMNS + 1]
    sample = get_screening_sample(dataset)
    labels, sizes = np.unique(sample.labelled.y, return_counts=True)
    labels = labels[np.argsort(-sizes, kind="stable")][:_MAX_CLASSES]
    if len(labels) <= 1:
        return None
    counts = {}  # For each class: the test rows that lie on a segment, and the test rows that were queried.
    for label in map(float, labels):
        if rows := _build_class_rows(sample, columns, label, dataset.seed):
            test_rows = np.flatnonzero(sample.partitions[rows.indices] == TEST)
            queries = np.random.default_rng(dataset.seed).permutation(test_rows)[:_SCREENING_QUERY_COUNT]
            counts[label] = int(rows.is_between_neighbors(queries, _SCREENING_NEIGHBOR_COUNT).sum()), len(queries)
    base_rate = min((hits + 0.5) / (trials + 1) for hits, trials in counts.values()) if len(counts) > 1 else 0
    null_rate = max(_MIN_RATE_RATIO * base_rate, _MAX_CHANCE_RATE)
    threshold = compute_significance_threshold(len(labels))
    collinear_labels = [label for label in counts if compute_binomial_neg_log_p(*counts[label], null_rate) >= threshold]
    is_interpolated = find_interpolated_rows(dataset.sample, columns)
    if not collinear_labels and not is_interpolated.any():
        return None
    return _collect_synthetic_rows(dataset, columns, collinear_labels, is_interpolated, base_rate <= _MAX_CHANCE_RATE)


def _collect_synthetic_rows(
    dataset: Dataset,
    columns: list[str],
    collinear_labels: list[float],
    is_interpolated: BoolArray,
    has_clean_class: bool,
) -> OversampledRows:
    """List the synthetic rows of the dataset's sample, which holds every row that is scored.

    `collinear_labels` are the classes with significantly many rows on segments.
    `has_clean_class` if some class has none.
    """
    assert dataset.target
    sample, neighborhoods = dataset.sample, sample_neighborhoods(dataset, _MAX_SEARCHED_ROWS)
    labels = sorted({*collinear_labels, *sample.y[is_interpolated]})
    is_synthetic, column_count = is_interpolated.copy(), 0
    for label in labels if has_clean_class else sorted(collinear_labels):
        if rows := _build_class_rows(neighborhoods, columns, label, dataset.seed):
            row_ids = neighborhoods.row_ids[rows.indices]
            synthetic_rows = rows.find_synthetic_rows(np.flatnonzero(np.isin(row_ids, sample.row_ids)))
            is_synthetic |= np.isin(sample.row_ids, row_ids[synthetic_rows])
            column_count = rows.values.shape[1]
    is_test = (sample.partitions == TEST) & np.isin(sample.y, labels)
    test_count, classes = int(is_synthetic[is_test].sum()), [dataset.target.classes[int(label)] for label in labels]
    observation = "have interpolated values in columns that are discrete in another class"
    if collinear_labels:
        observation = f"lie on the line between two other rows of their class, in {column_count} columns at once"
    message = (
        f"{test_count:,} of {is_test.sum():,} {'sampled ' * dataset.is_sampled}test rows of class "
        f"{join_phrases(map(format_value, classes))} {observation}. SMOTE and ADASYN create synthetic rows this way."
    )
    fraction, has_interpolated = float(is_synthetic[is_test].mean()), bool(is_interpolated.any())
    is_unambiguous = has_interpolated or (has_clean_class and column_count >= _MIN_CONCLUSIVE_COLUMNS)
    return OversampledRows(
        sample.row_ids[is_synthetic],
        test_count,
        message,
        {"form": "synthetic", "classes": classes, "share": fraction},
        is_conclusive=bool(collinear_labels) and is_unambiguous and fraction >= _MIN_CONCLUSIVE_FRACTION,
        is_class_specific=has_clean_class or has_interpolated,
    )


def _build_class_rows(sample: Sample, columns: list[str], label: float, seed: int) -> _ClassRows | None:
    """Return the rows of class `label`, or None if too few of `columns` are continuous and linearly independent."""
    indices = np.flatnonzero(sample.y == label)
    if len(indices) < _MIN_CLASS_ROWS or len(columns) < _MIN_COLUMNS:
        return None
    values = np.column_stack([sample.get_values(column)[indices] for column in columns])
    values = values[:, ~np.isnan(values).any(axis=0)]
    # A discrete column may be a category, for which SMOTE-NC takes a majority vote instead of interpolating.
    tested = np.flatnonzero([len(np.unique(column)) > MAX_DISCRETE_LEVELS for column in values[:_CARDINALITY_ROWS].T])
    tested = tested[compute_residual_fractions(values[:_COLLINEARITY_ROWS, tested]) > _MIN_INDEPENDENT_FRACTION]
    if len(tested) < _MIN_COLUMNS:
        return None
    stds = values.std(axis=0)
    # The error is doubled because a sampler truncates, rather than rounds, when it restores an integer type.
    errors = [Precision.from_values(column).compute_max_error(np.abs(column).max()) for column in values.T[tested]]
    tolerances = 2 * np.array(errors)
    resolutions = stds[tested] / tolerances
    finest_columns = np.argsort(-resolutions, kind="stable")[:_MAX_TESTED_COLUMNS]
    if (resolutions >= _MIN_FINE_RESOLUTION).sum() >= _MIN_CONCLUSIVE_COLUMNS:
        finest_columns = finest_columns[resolutions[finest_columns] >= _MIN_FINE_RESOLUTION]
    tested, tolerances = tested[finest_columns], tolerances[finest_columns]
    is_first = pl.DataFrame(values[:, tested], orient="row").hash_rows().is_first_distinct().to_numpy()
    values, stds = values[is_first], np.where(stds > 0, stds, 1)
    grid_steps = np.column_stack([_compute_grid_steps(column) for column in values.T[tested]]).clip(min=tolerances)
    standardized, scales = values / stds, stds[tested]
    spaces = values, standardized
    return _ClassRows(
        indices[is_first], standardized[:, tested], tolerances / scales, grid_steps / scales, spaces, seed
    )


def _compute_grid_steps(values: FloatArray) -> FloatArray:
    """Return the distance to the nearest distinct value for repeated `values`, which are discrete; otherwise 0."""
    levels, level_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    spacings = np.diff(levels, prepend=-np.inf, append=np.inf)
    nearest_distances: FloatArray = np.minimum(spacings[:-1], spacings[1:])
    level_steps: FloatArray = np.where(counts > 1, nearest_distances, 0)
    return level_steps[level_indices]


def _is_on_segment(offsets: FloatArray, tolerances: FloatArray, grid_steps: FloatArray) -> BoolArray:
    """Return which rows have two neighbors in exactly opposite directions. `offsets` is rows x neighbors x columns."""
    row_count, neighbor_count, _ = offsets.shape
    directions = offsets / np.linalg.norm(offsets, axis=2, keepdims=True).clip(min=MIN_DIVISOR)
    cosines = directions @ directions.transpose(0, 2, 1)
    # Rounding perturbs the angles, so several of the most nearly opposite pairs are tested.
    rows, first = np.arange(row_count)[:, None], np.argsort(cosines.min(axis=2), axis=1)[:, :_MAX_NEIGHBOR_PAIRS]
    second = cosines.argmin(axis=2)[rows, first]
    starts, ends = offsets[rows, first] / tolerances, offsets[rows, second] / tolerances
    segments = ends - starts
    positions = -(starts * segments).sum(axis=2) / np.square(segments).sum(axis=2).clip(min=MIN_DIVISOR)
    is_collinear = (np.abs(starts + positions[..., None] * segments) <= 1).all(axis=2)
    # One column fixes the position on the segment. Each other column matches by chance in one of this many steps.
    step_counts = 2 * np.minimum(np.abs(starts), np.abs(ends)) * (tolerances / grid_steps)[:, None]
    log_step_counts = np.log(np.maximum(step_counts, 1))
    neg_log_p = log_step_counts.sum(axis=2) - log_step_counts.max(axis=2)
    is_significant = neg_log_p >= math.log(neighbor_count**2 / 2 / _MAX_CHANCE_RATE)
    return np.asarray((is_collinear & (positions > 0) & (positions < 1) & is_significant).any(axis=1))
