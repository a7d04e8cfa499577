"""The user's classifier is scored on the output that the metric is defined on."""

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import SVC

from leaktight.modeling import ReferenceModel
from leaktight.tables import load_dataset

X = np.random.default_rng(0).normal(size=200)
FOLD = np.arange(150), np.arange(150, 200)


def predict_labels(model, y):
    sample = load_dataset(pl.DataFrame({"x": X, "y": y}), target="y").sample
    return model.fit_predict(sample, ["x"], FOLD).argmax(axis=1)


def test_label_predictions_use_decision_threshold():
    estimator, y = FixedThresholdClassifier(LogisticRegression(), threshold=0.02), 1 * (X > 0)
    labels = predict_labels(ReferenceModel(estimator=estimator, predicts_labels=True), y)
    assert labels.tolist() == estimator.fit(X[:150, None], y[:150]).predict(X[150:, None]).tolist()
    assert labels.sum() > predict_labels(ReferenceModel(estimator=estimator), y).sum()


def test_one_versus_one_margins_are_not_read_as_classes():
    y = np.digitize(X, [-0.4, 0.4])
    model = ReferenceModel(estimator=SVC(decision_function_shape="ovo"))
    assert np.mean(predict_labels(model, np.array(list("abc"))[y]) == y[150:]) > 0.9
