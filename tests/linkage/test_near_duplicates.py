import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import pdist
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

from leaktight.linkage.near_duplicates import find_near_duplicates, search_near_duplicates
from leaktight.linkage.near_duplicates.neighbors import find_nearest_neighbors
from leaktight.linkage.near_duplicates.points import embed_rows, get_screening_sample
from leaktight.tables import load_dataset


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_exact_search_equals_scikit_learn(rng):
    points, rows = rng.normal(100, 1, size=(300, 5)), np.arange(300)
    distances, indices = NearestNeighbors(n_neighbors=4).fit(points).kneighbors()
    neighbors = find_nearest_neighbors(points, rows, rows, 4, seed=0)
    np.testing.assert_array_equal(neighbors.indices, indices)
    np.testing.assert_allclose(neighbors.distances, distances)


def test_approximate_search_has_high_recall_and_depends_on_seed(rng):
    points, rows = rng.normal(size=(3000, 5)), np.arange(3000)
    expected = NearestNeighbors(n_neighbors=1).fit(points).kneighbors(return_distance=False)[:, 0]
    results = [find_nearest_neighbors(points, rows, rows, 3, seed=seed).indices for seed in (0, 1)]
    assert np.mean(results[0][:, 0] == expected) > 0.98
    assert (np.diff(np.sort(results[0], axis=1), axis=1) > 0).all()
    assert not np.array_equal(*results)


@pytest.mark.parametrize(("column_count", "tolerance"), [(5, 1e-5), (300, 0.06)])
def test_embedding_preserves_standardized_distances(rng, column_count, tolerance):
    values = rng.normal(size=(60, column_count)) * rng.uniform(1, 100, column_count)
    dataset = load_dataset(pl.DataFrame(values).with_columns(y=np.arange(60) % 2), target="y")
    ratios = pdist(embed_rows(dataset.sample, dataset.features, seed=0)) / pdist(scale(values))
    assert np.abs(ratios - 1).mean() < tolerance


@pytest.mark.parametrize("magnitude", [1e-200, 1, 1e200])
@pytest.mark.parametrize("form", ["rows", "vectors"])
def test_jittered_rows_are_matched_at_any_magnitude(rng, form, magnitude):
    values = rng.normal(size=(300, 9))
    values = magnitude * np.r_[values, rng.normal(values[:100], 0.002)]
    table = pl.DataFrame(values[:, 1:] if form == "rows" else {"vector": values[:, 1:].tolist()})
    table = table.with_columns(y=values[:, 0])
    (result,) = search_near_duplicates(load_dataset(table[:300], test=table[300:], target="y"), across_split=True)
    assert result.form == form
    assert dict(zip(result.rows, result.partners, strict=True)) == {300 + row: row for row in range(100)}
    assert result.summary.label_agreement == result.evidence["same_label"] == 1


def test_screening_sample_selects_same_rows_at_any_magnitude(rng):
    values = rng.normal(size=(25_000, 2))
    tables = (pl.DataFrame(magnitude * values).with_columns(y=np.arange(25_000) % 2) for magnitude in (1, 2.0**700))
    expected, actual = (get_screening_sample(load_dataset(table, target="y")).row_ids for table in tables)
    np.testing.assert_array_equal(actual, expected)


def test_texts_with_one_appended_word_are_clustered(rng):
    texts = [" ".join(f"word{index}" for index in rng.integers(2000, size=20)) for _ in range(200)]
    table = pl.DataFrame({"text": texts + [f"{text} thanks" for text in texts[:50]], "y": np.arange(250) % 2})
    dataset = load_dataset(table, target="y")
    assert find_near_duplicates(dataset).label_rows(dataset).tolist() == [*range(200), *range(50)]
    assert find_near_duplicates(load_dataset(table[:200], target="y")) is None
