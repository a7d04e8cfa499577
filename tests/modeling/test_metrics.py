"""Every metric equals scikit-learn's, on seeded random inputs with ties and weights."""

import warnings

import numpy as np
import pytest
from sklearn import metrics

from leaktight.modeling import bootstrap_scores, resolve_metric
from leaktight.modeling.score_intervals import assign_resampling_units, compute_score_interval

CLASSIFICATION_METRICS = [
    "roc_auc",
    "accuracy",
    "balanced_accuracy",
    "f1",
    "average_precision",
    "log_loss",
]


def generate_weights(rng, row_count):
    """Return uniform, integer and continuous weights."""
    return np.array([np.ones(row_count), rng.integers(1, 5, row_count), rng.exponential(size=row_count)])


def compute_expected_score(name, y, probabilities, weights, positive):
    class_count, labels = probabilities.shape[1], probabilities.argmax(axis=1)
    if name == "log_loss":
        return metrics.log_loss(y, probabilities, sample_weight=weights, labels=range(class_count))
    if name == "f1":
        options = {"pos_label": positive} if class_count == 2 else {"average": "macro"}
        return metrics.f1_score(y, labels, sample_weight=weights, **options)
    score = getattr(metrics, f"{name}_score")
    if name in ("accuracy", "balanced_accuracy"):
        with warnings.catch_warnings(action="ignore"):  # A predicted class may be absent from y.
            return score(y, labels, sample_weight=weights)
    classes = [positive] if class_count == 2 else np.unique(y)
    return np.mean([score(y == label, probabilities[:, label], sample_weight=weights) for label in classes])


@pytest.mark.parametrize("name", CLASSIFICATION_METRICS)
@pytest.mark.parametrize("class_count", [2, 3, 6])
@pytest.mark.parametrize("level_count", [1, 3, 1000], ids=["constant", "tied", "distinct"])
def test_classification_metric_equals_scikit_learn(name, class_count, level_count):
    for seed in range(4):
        rng, positive = np.random.default_rng(seed), seed % 2
        y = np.r_[0, 1, rng.integers(class_count, size=3 + 20 * seed)]
        counts = rng.multinomial(level_count, np.ones(class_count) / class_count, len(y))
        counts = np.ones_like(counts) if level_count == 1 else counts
        probabilities = counts / counts.sum(axis=1, keepdims=True)
        weights = generate_weights(rng, len(y))
        metric = resolve_metric(name, "binary" if class_count == 2 else "multiclass", positive)
        expected = [compute_expected_score(name, y, probabilities, row, positive) for row in weights]
        assert metric.compute_weighted_scores(1.0 * y, probabilities, weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("r2", metrics.r2_score),
        ("mae", metrics.mean_absolute_error),
        ("rmse", metrics.root_mean_squared_error),
    ],
)
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e-9)])
def test_regression_metric_equals_scikit_learn(name, reference, offset, scale):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        y, predictions = offset + scale * rng.normal(size=(2, 30)).round(seed)
        weights = generate_weights(rng, len(y))
        expected = [reference(y, predictions, sample_weight=row) for row in weights]
        actual = resolve_metric(name, "regression").compute_weighted_scores(y, predictions, weights)
        assert actual == pytest.approx(expected, rel=1e-6, abs=0)


def test_roc_auc_ranks_probabilities_near_zero():
    y, scores = np.array([0.0, 1, 1]), np.array([1e-40, 1e-30, 1e-20])
    assert resolve_metric("roc_auc", "binary")(y, np.c_[1 - scores, scores]) == 1


@pytest.mark.parametrize("name", CLASSIFICATION_METRICS)
def test_nan_prediction_has_no_score(name):
    assert np.isnan(resolve_metric(name, "binary")(np.arange(2.0), np.array([[1, 0], [np.nan] * 2])))


def test_r2_of_constant_target_is_undefined():
    y, weights = np.full(30, 0.1), np.random.default_rng(0).exponential(size=(50, 30))
    assert np.isnan(resolve_metric("r2", "regression").compute_weighted_scores(y, y + 1, weights)).all()


@pytest.mark.parametrize("seed", range(6))
def test_resampling_keeps_positive_class_of_balanced_target(seed):
    y, predictions = np.arange(100.0) % 2, np.tile([0.0, 1], (100, 1))
    assert bootstrap_scores(resolve_metric("f1", "binary"), y, predictions, seed=seed).min() > 0


def test_interval_of_single_group_has_nonzero_width():
    y, predictions = np.random.default_rng(0).normal(size=(2, 100))
    clusters = assign_resampling_units(np.zeros(100, int), None)
    low, high = compute_score_interval(resolve_metric("mae", "regression"), y, predictions, clusters, 0)
    assert high - low > 0.1
