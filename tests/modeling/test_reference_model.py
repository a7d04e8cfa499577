import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from leaktight.core import LeaktightError
from leaktight.modeling import ReferenceModel, make_grouped_folds, predict_dummy_baseline, resolve_model
from leaktight.modeling.encoding import encode_features
from leaktight.modeling.error_increase import compute_drop_column_error_increase, compute_grouped_cv_error_increase
from leaktight.modeling.importance import compute_permutation_importance
from leaktight.tables import load_dataset

ROW_COUNT = 400
TRAIN, TEST = FOLD = np.arange(300), np.arange(300, ROW_COUNT)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_sample(**columns):
    return load_dataset(pd.DataFrame(columns), target="y").sample


def test_logistic_model_equals_scikit_learn_pipeline(rng):
    features = rng.normal(size=(ROW_COUNT, 2))
    y = 1 * (rng.normal(features[:, 0]) > 0)
    sample = make_sample(a=features[:, 0], b=features[:, 1], y=y)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(features[TRAIN], y[TRAIN])
    actual = ReferenceModel("logistic").fit_predict(sample, ["a", "b"], FOLD)
    np.testing.assert_allclose(actual, pipeline.predict_proba(features[TEST]), atol=1e-6)


def test_boosting_extrapolates_exact_linear_trend():
    x = np.arange(ROW_COUNT) + 0.5
    predictions = ReferenceModel().fit_predict(make_sample(x=x, y=3 * x), ["x"], FOLD)
    np.testing.assert_allclose(predictions, 3 * x[TEST], rtol=1e-4)


def test_dummy_baseline_equals_scikit_learn(rng):
    y = rng.integers(3, size=ROW_COUNT).astype(float)
    expected = DummyClassifier().fit(TRAIN, y[TRAIN]).predict_proba(TEST)
    np.testing.assert_allclose(predict_dummy_baseline(y, 3, [FOLD]), expected)
    np.testing.assert_allclose(
        predict_dummy_baseline(y, 0, [FOLD]), DummyRegressor().fit(TRAIN, y[TRAIN]).predict(TEST)
    )


def test_target_encoding_of_test_rows_equals_scikit_learn(rng):
    levels, y = rng.choice(list("abcdefgh"), ROW_COUNT), rng.normal(size=ROW_COUNT)
    matrix = encode_features(make_sample(level=levels, y=y), ["level"], TRAIN, one_hot=False, seed=0)
    encoder = TargetEncoder(smooth=5, target_type="continuous").fit(levels[TRAIN, None], y[TRAIN])
    np.testing.assert_allclose(matrix[TEST] + y[TRAIN].mean(), encoder.transform(levels[TEST, None]))


def test_encoding_ignores_test_labels_and_depends_on_seed(rng):
    texts = [" ".join(rng.choice([f"word{index}" for index in range(100)], 10)) for _ in range(ROW_COUNT)]
    columns, y = {"level": rng.choice(list("abcdefgh"), ROW_COUNT), "text": texts}, rng.normal(size=ROW_COUNT)

    def encode_sample(y, seed):
        return encode_features(make_sample(**columns, y=y), list(columns), TRAIN, one_hot=False, seed=seed)

    np.testing.assert_array_equal(encode_sample(y, 0), encode_sample(np.r_[y[TRAIN], -y[TEST]], 0))
    assert not np.array_equal(encode_sample(y, 0), encode_sample(y, 1))


@pytest.mark.parametrize("seed", range(3))
def test_grouped_folds_test_each_row_once_and_split_no_cluster(rng, seed):
    clusters = rng.integers(-30, 30, size=ROW_COUNT)
    folds = make_grouped_folds(clusters, 4, seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(ROW_COUNT))
    for train, test in folds:
        assert set(clusters[train]).isdisjoint(clusters[test])
        assert len(test) == pytest.approx(ROW_COUNT / 4, abs=15)


def test_only_informative_feature_has_importance_and_drop_column_error(rng):
    signal, noise = rng.normal(size=(2, ROW_COUNT))
    sample, features = make_sample(signal=signal, noise=noise, y=rng.normal(signal, 0.3)), ["signal", "noise"]
    assert compute_permutation_importance(ReferenceModel(), sample, features, FOLD, features)["signal"] > 0.95
    assert compute_drop_column_error_increase(sample, ["noise"], "signal", seed=0) > 1
    assert compute_drop_column_error_increase(sample, ["signal"], "noise", seed=0) == 0


def test_grouping_increases_error_only_for_memorized_clusters(rng):
    clusters = np.arange(ROW_COUNT) % 40
    sample = make_sample(x=rng.normal(size=40)[clusters], y=rng.normal(size=40)[clusters])
    assert compute_grouped_cv_error_increase(sample, ["x"], clusters, seed=0) > 1
    assert compute_grouped_cv_error_increase(sample, ["x"], rng.permutation(clusters), seed=0) == 0


@pytest.mark.parametrize(
    ("model", "message"), [("boostin", "boosting"), (3, "model=3 is not"), ("absent.py:model", "no file absent.py")]
)
def test_invalid_model_raises_error_with_value(model, message):
    with pytest.raises(LeaktightError, match=message):
        resolve_model(model, 0)
