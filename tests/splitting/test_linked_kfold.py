from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from leaktight import LeaktightError, LinkedKFold

GROUP_IDS = st.none() | st.integers(0, 25)


def get_fold_indices(cv, X, y=None, groups=None):
    folds = np.full(np.shape(X)[0], -1)
    for index, (_, test) in enumerate(cv.split(X, y, groups)):
        folds[test] = index
    return folds


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(GROUP_IDS, GROUP_IDS, st.booleans()), min_size=2, max_size=25), st.integers(2, 4))
def test_linked_rows_share_fold_unless_groups_are_too_few(rows, n_splits):
    table = pd.DataFrame(rows, columns=["a", "b", "y"])
    is_linked = np.zeros((len(rows), len(rows)), bool)
    for (i, left), (j, right) in combinations(enumerate(rows), 2):
        is_linked[i, j] = any(left[k] is not None and left[k] == right[k] for k in (0, 1))
    cv = LinkedKFold(n_splits, group=["a", "b"], find_links=False)
    if connected_components(is_linked, directed=False)[0] < n_splits:
        with pytest.raises(LeaktightError, match="too many"):
            get_fold_indices(cv, table, table["y"])
        return
    folds = get_fold_indices(cv, table, table["y"])
    assert set(folds) == set(range(n_splits))
    assert (folds[:, None] == folds[None, :])[is_linked].all()


def test_links_are_transitive_along_long_chain():
    position = np.random.default_rng(0).permutation(3000)
    chain = position // 1000
    groups = np.column_stack([position // 2, (position + 1) // 2 + 5000 * chain])
    folds = get_fold_indices(LinkedKFold(3, find_links=False), groups, groups=groups)
    assert len(set(zip(chain, folds, strict=True))) == 3


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        pd.DataFrame,
        sparse.csr_array,
        lambda rows: rows.reshape(-1, 2, 2),
        lambda rows: np.tile(rows, 100),
        lambda rows: list(map(str, rows)),
    ],
)
def test_undeclared_duplicates_share_fold(convert):
    originals = np.random.default_rng(0).normal(size=(100, 4))
    folds = get_fold_indices(LinkedKFold(5), convert(np.vstack([originals, originals])))
    assert (folds[:100] == folds[100:]).all()
    assert np.bincount(folds).tolist() == [40] * 5


def test_uneven_groups_give_balanced_rows_and_classes():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), np.minimum(rng.zipf(1.6, 200), 60))
    y = (rng.random(200) < 0.2)[groups]
    folds = get_fold_indices(LinkedKFold(5, find_links=False), groups[:, None], y, groups)
    assert np.ptp(np.bincount(folds)) <= 0.01 * len(y)
    assert np.ptp([y[folds == k].mean() for k in range(5)]) < 0.05


def test_rare_class_occurs_in_every_fold():
    y = np.arange(1000) < 5
    folds = get_fold_indices(LinkedKFold(5), np.random.default_rng(0).normal(size=(1000, 2)), y)
    assert sorted(folds[y]) == [0, 1, 2, 3, 4]


def test_numeric_target_is_stratified_by_decile():
    X = np.random.default_rng(0).normal(size=(500, 2))
    folds = get_fold_indices(LinkedKFold(5), X, np.exp(np.linspace(0, 9, 500)))
    assert np.abs(np.bincount(folds[-50:]) - 10).max() <= 1


def test_many_integer_classes_are_stratified():
    y = np.arange(1000) % 100
    folds = get_fold_indices(LinkedKFold(5, find_links=False), np.zeros((1000, 1)), y)
    assert set(np.bincount(y * 5 + folds)) == {2}


@pytest.mark.parametrize("y", [None, np.zeros(60), np.arange(60) % 2, np.eye(3)[np.arange(60) % 3]])
def test_constant_features_link_no_rows(y):
    folds = get_fold_indices(LinkedKFold(4), np.zeros((60, 1)), y, np.arange(60) // 3)
    assert np.bincount(folds).tolist() == [15] * 4


def test_seed_changes_folds():
    X = np.random.default_rng(0).normal(size=(100, 2))
    assert (get_fold_indices(LinkedKFold(seed=1), X) != get_fold_indices(LinkedKFold(seed=2), X)).mean() > 0.5


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_missing_group_values_are_separate_groups(dtype):
    groups = pd.Series(["a"] * 4 + [None] * 20, dtype=dtype)
    folds = get_fold_indices(LinkedKFold(4, find_links=False), np.zeros((24, 1)), groups=groups)
    assert len(set(folds[:4])) == 1
    assert np.bincount(folds).tolist() == [6] * 4
