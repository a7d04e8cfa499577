"""`evaluate` and `experiment` score the estimator output that each metric is defined on."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from leaktight import LeaktightError, evaluate, experiment
from leaktight.core import get_rules
from leaktight.modeling import predict_response


def make_table(cutoffs=(1.2,), row_count=200):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["a", "b"])
    return table.assign(y=np.digitize(table["a"] + rng.normal(0, 0.4, row_count), cutoffs))


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "f1"])
def test_label_metrics_use_decision_threshold(metric):
    table, model = make_table(), FixedThresholdClassifier(LogisticRegression(), threshold=0.0)
    rate = table["y"].mean()
    expected = {"accuracy": rate, "balanced_accuracy": 0.5, "f1": 2 * rate / (1 + rate)}
    result = evaluate(model, table, target="y", metric=metric, skip=get_rules())
    assert result.score.honest == pytest.approx(expected[metric])


def test_experiment_uses_threshold_for_accuracy_and_probabilities_for_roc_auc():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.0)
    result = experiment(make_table(), target="y", model=model, repeats=1, audit=False, skip=get_rules())
    assert result["clean"].mean("accuracy") < 0.3
    assert result["clean"].mean("roc_auc") > 0.8


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
@pytest.mark.parametrize("cutoffs", [(-0.5, 0.5), (-0.7, 0, 0.7)])
def test_one_versus_one_scores_equal_one_versus_rest(metric, cutoffs):
    def compute_score(shape):
        model = make_pipeline(StandardScaler(), SVC(decision_function_shape=shape))
        return evaluate(model, make_table(cutoffs), target="y", metric=metric, skip=get_rules()).score

    assert compute_score("ovo").honest == compute_score("ovr").honest


def test_large_margins_keep_their_ranking():
    table = make_table()
    features = table[["a", "b"]] * 1000
    model = SGDClassifier(random_state=0).fit(features, table["y"])
    scores = predict_response(model, features, np.arange(2), "ranking")
    expected = roc_auc_score(table["y"], model.decision_function(features))
    assert roc_auc_score(table["y"], scores[:, 1]) == expected


def test_log_loss_requires_probabilities():
    with pytest.raises(LeaktightError, match="predict_proba"):
        evaluate(LinearSVC(), make_table(), target="y", metric="log_loss", skip=get_rules())


@pytest.mark.parametrize(
    ("metric", "cutoffs"), [("roc_auc", (-0.5, 0.5)), ("average_precision", (1.2,)), ("f1", (1.2,))]
)
def test_tune_scores_every_candidate(metric, cutoffs):
    table = make_table(cutoffs)
    table["y"] = "class " + table["y"].astype(str)
    result = evaluate(LinearSVC(), table, target="y", metric=metric, tune=True, folds=2, skip=get_rules())
    search = pickle.loads(pickle.dumps(result.pipeline))[-1]
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_score_ == pytest.approx(result.score.honest, abs=0.15)


def test_search_with_only_nan_scores_is_rejected():
    search = GridSearchCV(LinearSVC(), {"C": [1e-6, 1]}, scoring="neg_log_loss", cv=2)
    with pytest.raises(LeaktightError, match="NaN score"):
        evaluate(make_pipeline(StandardScaler(), search), make_table(), target="y", skip=get_rules())


def test_search_omits_inner_folds_with_one_class():
    table = make_table((0,), 400).assign(day=range(400))
    table.loc[100:199, "y"] = 0
    search = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, scoring="roc_auc", cv=3)
    result = evaluate(search, table, target="y", time="day", folds=2, skip=get_rules())
    assert np.isfinite(result.pipeline[-1].best_score_)


def test_evaluation_survives_pickling():
    result = evaluate("logistic", make_table(), target="y", folds=2, skip=get_rules())
    restored = pickle.loads(pickle.dumps(result))
    assert restored.to_dict() == result.to_dict()
    assert restored.pipeline.predict(make_table()).shape == (200,)
