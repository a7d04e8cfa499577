"""The contract that every splitter satisfies."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate

from leaktight import BlockKFold, LeaktightError, LinkedKFold, WalkForward

ROW_COUNT = 120
SPLITTERS = [
    LinkedKFold(3),
    LinkedKFold(3, group="subject", seed=4),
    BlockKFold(3),
    BlockKFold(3, time="date", label_end="label_time", gap="2d", embargo="3d"),
    WalkForward(3),
    WalkForward(3, time="date", window="200d"),
    WalkForward(every="6mo", time="date", gap="3d", label_end="label_time"),
]
parametrize_splitters = pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: " ".join(repr(cv).split()))
parametrize_classes = pytest.mark.parametrize("splitter_class", [LinkedKFold, BlockKFold, WalkForward])


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, ROW_COUNT), "D")
    columns = {
        "number": rng.permutation(ROW_COUNT),
        "subject": rng.integers(0, 15, ROW_COUNT),
        "date": dates,
        "label_time": dates + pd.Timedelta(days=5),
        "entered": pd.date_range("2022-01-01", periods=ROW_COUNT),  # So the row order is chronological too.
    }
    return pd.DataFrame(columns, index=rng.permutation(ROW_COUNT) + 1000)


@pytest.fixture
def y():
    return np.random.default_rng(1).integers(0, 2, ROW_COUNT)


def to_index_lists(folds):
    return [(train.tolist(), test.tolist()) for train, test in folds]


class InvariantChecker(ClassifierMixin, BaseEstimator):
    """Scores 1 where the rows it was fitted on and those it is scored on obey `invariant`."""

    def __init__(self, invariant=None, parameter=0):
        self.invariant = invariant
        self.parameter = parameter

    def fit(self, X, y):
        self.X_train_, self.classes_ = X, np.unique(y)
        return self

    def score(self, X, y):
        return float(self.invariant(self.X_train_, X))


def are_rows_disjoint(train, test):
    return not set(train["number"]) & set(test["number"])


def are_subjects_disjoint(train, test):
    return not set(train["subject"]) & set(test["subject"])


def are_labels_known_before_test(train, test):
    return train["label_time"].max() < test["date"].min()


def are_intervals_disjoint(train, test):
    return not ((train["label_time"] >= test["date"].min()) & (train["date"] <= test["label_time"].max())).any()


@parametrize_splitters
def test_folds_are_disjoint_positional_indices(cv, X, y):
    folds = list(cv.split(X, y))
    assert len(folds) == cv.get_n_splits(X, y) > 1
    for train, test in folds:
        assert train.dtype.kind == test.dtype.kind == "i"
        assert min(len(train), len(test)) > 0
        assert set(train).isdisjoint(test)
        assert set(train) | set(test) <= set(range(ROW_COUNT))
    test_rows = np.concatenate([test for _, test in folds])
    assert len(set(test_rows)) == len(test_rows)
    assert len(test_rows) == ROW_COUNT or isinstance(cv, WalkForward)


@parametrize_splitters
def test_folds_are_deterministic_after_clone_and_pickle(cv, X, y):
    before, folds = X.copy(), to_index_lists(cv.split(X, y))
    for copy in (cv, clone(cv, safe=False), pickle.loads(pickle.dumps(cv))):
        assert to_index_lists(copy.split(X, y)) == folds
    pd.testing.assert_frame_equal(X, before)


@parametrize_splitters
def test_frame_type_does_not_change_folds(cv, X, y):
    folds = to_index_lists(cv.split(X, pd.Series(y)))
    table = pa.Table.from_pandas(X, preserve_index=False)
    assert to_index_lists(cv.split(table, y.tolist())) == folds
    assert to_index_lists(cv.split(pl.from_arrow(table), pl.Series(y))) == folds


@parametrize_splitters
def test_splitter_works_in_nested_search(cv, X, y):
    assert cross_val_score(InvariantChecker(are_rows_disjoint), X, y, cv=cv).tolist() == [1] * cv.get_n_splits(X)
    search = GridSearchCV(InvariantChecker(are_rows_disjoint), {"parameter": [0, 1]}, cv=cv, error_score="raise")
    assert cross_val_score(search, X, y, cv=LinkedKFold(2), error_score="raise").tolist() == [1, 1]


@parametrize_splitters
def test_describe_matches_folds(cv, X, y):
    summary = cv.describe(X, y)
    sizes = [(fold["train"], fold["test"]) for fold in summary.to_dict()["folds"]]
    assert sizes == [(len(train), len(test)) for train, test in cv.split(X, y)]
    assert f"{ROW_COUNT} rows make {len(sizes)} folds" in str(summary)
    assert summary.figure.title in summary.render("html")


@parametrize_classes
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, np.ndarray.tolist])
def test_unnamed_arrays_are_accepted(splitter_class, convert, y):
    X = convert(np.random.default_rng(0).normal(size=(ROW_COUNT, 3)))
    assert len(list(splitter_class(3).split(X, y))) == 3


@parametrize_classes
def test_invalid_arguments_raise_with_cause(splitter_class, X, y):
    with pytest.raises(LeaktightError, match="n_splits=0 must be an integer"):
        splitter_class(0)
    with pytest.raises(LeaktightError, match="n_splits"):
        list(splitter_class(500).split(X, y))
    with pytest.raises(LeaktightError, match='Did you mean "subject"'):
        list(splitter_class(3, group="subjet").split(X, y))
    with pytest.raises(LeaktightError, match="has 5 values, but X has 120 rows"):
        list(splitter_class(3).split(X, y, groups=range(5)))
    with pytest.raises(LeaktightError, match="X has no column names"):
        list(splitter_class(3, group="subject").split(np.zeros((9, 2))))


@pytest.mark.parametrize(
    ("cv", "invariant", "routed"),
    [
        (LinkedKFold(3, find_links=False), are_subjects_disjoint, {"groups": "subject"}),
        (BlockKFold(3), are_intervals_disjoint, {"time": "date", "label_end": "label_time"}),
        (WalkForward(2), are_labels_known_before_test, {"time": "date", "label_end": "label_time"}),
        (
            WalkForward(every="3mo", n_splits=2),
            are_labels_known_before_test,
            {"time": "date", "label_end": "label_time"},
        ),
    ],
)
def test_groups_and_times_are_routed_to_inner_loops(cv, invariant, routed, X, y):
    search = GridSearchCV(InvariantChecker(invariant), {"parameter": [0, 1]}, cv=cv, error_score="raise")
    params = {name: X[column] for name, column in routed.items()}
    with sklearn.config_context(enable_metadata_routing=True):
        outer = cross_validate(search, X, y, cv=cv, params=params, return_estimator=True, error_score="raise")
    assert set(outer["test_score"]) == {1}
    assert {score for fit in outer["estimator"] for score in fit.cv_results_["mean_test_score"]} == {1}


def test_named_group_reaches_inner_loops_without_routing(X, y):
    cv = LinkedKFold(3, group="subject")
    search = GridSearchCV(InvariantChecker(are_subjects_disjoint), {"parameter": [0]}, cv=cv)
    outer = cross_validate(search, X, y, cv=cv, return_estimator=True)
    assert [fit.best_score_ for fit in outer["estimator"]] == [1, 1, 1]
    assert cross_val_score(InvariantChecker(are_subjects_disjoint), X, y, cv=3).max() == 0
