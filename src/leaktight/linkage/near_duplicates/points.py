"""Embedding of rows as points, so that similar rows are close, and sampling that preserves neighbors."""

from collections.abc import Iterator, Sequence
from itertools import islice

import narwhals as nw
import numpy as np

from leaktight.linkage.caching import cache_per_dataset
from leaktight.linkage.identifiers import has_unique_integers
from leaktight.linkage.near_duplicates.neighbors import PointArray
from leaktight.stats.descriptive import compute_standard_deviation, scale_to_unit_magnitude
from leaktight.tables import ROW_ID, Dataset, IntArray, Sample, hash_to_uniform

_MAX_DIMENSIONS = 128  # A random projection to this many preserves distances to within about 6%.
_CATEGORY_DIMENSIONS = 8  # A category with more levels gets random unit vectors instead of a one-hot encoding.
_BATCH_COLUMNS, _SCREENING_ROWS, _HEAD_ROWS = 256, 4_000, 500  # Bound the memory use and the run time.
_MIN_CONTINUOUS_LEVELS = 20  # Distinct values in the first `_HEAD_ROWS` rows. With more, rows rarely tie.
_MAX_PROJECTED_COLUMNS, _MIN_PROJECTED_LEVELS = 3, 100  # Columns with so many values have thin tails without ties.


@cache_per_dataset
def get_comparable_columns(dataset: Dataset) -> list[str]:
    """Return the numeric, date and categorical features, except for unique integer ids."""
    names = (name for name in dataset.features if dataset.columns[name].kind in ("number", "date", "category"))
    return [name for name in names if not has_unique_integers(dataset.sample, name)]


def count_continuous_columns(sample: Sample, columns: Sequence[str]) -> int:
    return sum(sample.is_ordered(name) and _count_levels(sample, name) > _MIN_CONTINUOUS_LEVELS for name in columns)


def embed_rows(sample: Sample, columns: Sequence[str], seed: int, *, by_equality: bool = False) -> PointArray:
    """Return one point per row. A number is standardized, and a different category or a missing value counts about 1.

    With `by_equality`, every column is treated as a category, so that one edited cell never causes a large distance.
    """
    rng = np.random.default_rng(seed)
    blocks = (block for name in sorted(columns) for block in _encode_column(sample, name, rng, by_equality))
    coordinates: PointArray = np.zeros((1, len(sample)), np.float32)
    while batch := list(islice(blocks, _BATCH_COLUMNS)):
        projected = _project_points(np.vstack(batch, dtype=np.float32).T, rng).T
        # The sum of random projections of disjoint columns is a random projection of all of them.
        narrower, coordinates = sorted([projected, coordinates], key=len)
        coordinates[: len(narrower)] += narrower
    return np.ascontiguousarray(coordinates.T)


def embed_vectors(sample: Sample, column: str, seed: int) -> PointArray:
    """Return the vectors of `column`, scaled by one common factor to a standard deviation of 1."""
    values = sample.get_values(column)
    vectors = scale_to_unit_magnitude(values.ravel()).astype(np.float32).reshape(values.shape)
    np.nan_to_num(vectors, copy=False)
    vectors -= vectors.mean(axis=0)
    points = _project_points(vectors, np.random.default_rng(seed))
    return points / (points.std() or np.float32(1))


def sample_neighborhoods(dataset: Dataset, row_count: int) -> Sample:
    """Return about `row_count` rows, chosen so that a sampled row's close neighbors are sampled too.

    A random 1% of the rows would retain 0.01% of the pairs. Both tails of a projection retain nearly 1% of them.
    """
    if not dataset.is_sampled:
        return dataset.sample
    return dataset.sample_rows(len(dataset)) if len(dataset) <= row_count else _sample_tails(dataset, row_count)


def get_screening_sample(dataset: Dataset) -> Sample:
    """Return a small sample of neighborhoods, on which to decide whether to search many more rows."""
    return _sample_screening_tails(dataset) if dataset.is_sampled else dataset.sample


@cache_per_dataset
def _sample_screening_tails(dataset: Dataset) -> Sample:
    return _sample_tails(dataset, _SCREENING_ROWS)


def _sample_tails(dataset: Dataset, row_count: int) -> Sample:
    """Return the rows in both tails of a sum of standardized columns, or random rows if no column is suitable."""
    sample, fraction = dataset.sample, row_count / len(dataset)
    names = (name for name in sorted(get_comparable_columns(dataset)) if dataset.columns[name].kind == "number")
    names = (name for name in names if _count_levels(sample, name) > _MIN_PROJECTED_LEVELS)
    sampled_projection, projection = np.zeros(len(sample)), nw.lit(0.0)
    for name in islice(names, _MAX_PROJECTED_COLUMNS):
        values = sample.get_values(name)
        mean, deviation = float(np.nansum(values / np.isfinite(values).sum())), compute_standard_deviation(values)
        sampled_projection += np.nan_to_num(values, nan=mean) / deviation
        projection = projection + dataset.get_expr(name).cast(nw.Float64).fill_null(mean) * (1 / deviation)
    if not sampled_projection.any():
        return dataset.collect_where(hash_to_uniform(nw.col(ROW_ID), dataset.seed) < fraction)
    low, high = np.quantile(sampled_projection, [fraction / 2, 1 - fraction / 2]).tolist()
    return dataset.collect_where(~projection.is_between(low, high))


def _count_levels(sample: Sample, column: str) -> int:
    return sample.get_series(column).head(_HEAD_ROWS).n_unique()


def _encode_column(sample: Sample, column: str, rng: np.random.Generator, by_equality: bool) -> Iterator[PointArray]:
    """Yield arrays with one row per dimension of the encoding, and one column per row of `sample`."""
    if by_equality or not sample.is_ordered(column):
        codes = _encode_levels(sample, column)
        if codes.max() < _CATEGORY_DIMENSIONS:
            embeddings = np.eye(codes.max() + 1, dtype=np.float32)
        else:
            embeddings = rng.standard_normal((_CATEGORY_DIMENSIONS, codes.max() + 1), np.float32)
            embeddings /= np.linalg.norm(embeddings, axis=0)
        yield embeddings[:, codes]
        return
    values = scale_to_unit_magnitude(sample.get_values(column))
    is_missing = np.isnan(values)
    valid_values = values[~is_missing]
    if len(valid_values) and (deviation := valid_values.std()) > 0:
        yield np.where(is_missing, 0, (values - valid_values.mean()) / deviation)
    if is_missing.any():
        yield 1.0 * is_missing


def _encode_levels(sample: Sample, column: str) -> IntArray:
    """Return codes from 1, and 0 for a missing value. Case and padding are ignored, since retyping changes them."""
    if sample.is_ordered(column):
        return sample.get_codes(column) + 1
    normalized = sample.get_series(column).str.strip_chars().str.to_lowercase()
    return normalized.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _project_points(points: PointArray, rng: np.random.Generator) -> PointArray:
    """Reduce `points` to at most `_MAX_DIMENSIONS` by a random orthogonal projection that preserves mean distance."""
    if points.shape[1] <= _MAX_DIMENSIONS:
        return points
    directions, _ = np.linalg.qr(rng.standard_normal((points.shape[1], _MAX_DIMENSIONS)))
    scale = np.sqrt(points.shape[1] / _MAX_DIMENSIONS)
    return np.asarray(points @ (scale * directions).astype(np.float32))
