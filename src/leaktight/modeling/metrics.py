"""Metrics, each computed for many weightings of the rows at once.

A bootstrap scores the same predictions hundreds of times. scikit-learn's functions validate and sort
their input on each call, which would take longer than fitting the model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from leaktight.core import validate_choice
from leaktight.core.formatting import ERROR_METRICS
from leaktight.tables import FloatArray, TaskType

# Maps the target, the predictions and a matrix of row weights to one score per row of that matrix.
type _ScoreFunction = Callable[[FloatArray, FloatArray, FloatArray], FloatArray]
type Response = Literal["value", "label", "ranking", "probability"]

# The estimator output that each metric is defined on. The first metric of a task is its default.
_REGRESSION_METRICS: dict[str, Response] = {"r2": "value", "mae": "value", "rmse": "value"}
_CLASSIFICATION_METRICS: dict[str, Response] = {
    "roc_auc": "ranking",
    "accuracy": "label",
    "balanced_accuracy": "label",
    "f1": "label",
    "average_precision": "ranking",
    "log_loss": "probability",
}


@dataclass(frozen=True)
class Metric:
    """A metric on `predictions` with one column per class or, for regression, one value per row.

    The predicted label is the class with the largest value, and the first such class in a tie.
    `positive` is the index of the positive class of a binary target. Saved pipelines contain these fields.
    """

    name: str
    positive: int | None = None

    @property
    def response(self) -> Response:
        return (_REGRESSION_METRICS | _CLASSIFICATION_METRICS)[self.name]

    @property
    def higher_is_better(self) -> bool:
        return self.name not in ERROR_METRICS

    def __call__(self, y: FloatArray, predictions: FloatArray, weights: FloatArray | None = None) -> float:
        """Return the score, or NaN where it is undefined, as ROC AUC is on one class."""
        weights = np.ones(len(y)) if weights is None else weights
        return float(self.compute_weighted_scores(y, predictions, weights[None])[0])

    def clip_interval(self, low: float, high: float) -> tuple[float, float]:
        """Clip the interval from `low` to `high` to the range of the metric."""
        return max(low, -np.inf if self.name == "r2" else 0), min(high, 1 if self.higher_is_better else np.inf)

    def is_valid_score(self, score: float) -> bool:
        return self.clip_interval(score, score) == (score, score)

    def resolve_positive_class(self, y: FloatArray, weights: FloatArray | None = None) -> Self:
        """Default `positive` to the minority class, so that the label names do not matter."""
        if self.positive is not None:
            return self
        weights = np.ones(len(y)) if weights is None else weights
        return replace(self, positive=int(weights[y == 1].sum() <= weights[y == 0].sum()))

    def compute_weighted_scores(self, y: FloatArray, predictions: FloatArray, weights: FloatArray) -> FloatArray:
        """Return one score for each row of `weights`."""
        if not len(y) or np.isnan(predictions).any():
            return np.full(len(weights), np.nan)
        with np.errstate(all="ignore"):
            scores = _ROW_AVERAGES.get(self.name, self._compute_macro_average)(y, predictions, weights)
        return np.where(np.isfinite(scores), scores, np.nan)

    def _compute_macro_average(self, y: FloatArray, predictions: FloatArray, weights: FloatArray) -> FloatArray:
        labels = predictions.argmax(axis=1)
        classes = np.unique(np.r_[y, labels] if self.name == "f1" else y).astype(int)
        if predictions.shape[1] == 2 and self.name == "roc_auc":
            classes = np.array([1])  # Symmetric in the classes, and 1 - p rounds small p to ties.
        elif predictions.shape[1] == 2 and self.name != "balanced_accuracy":
            classes = np.array([self.resolve_positive_class(y, weights.sum(axis=0)).positive])
        scores = np.empty((len(classes), len(weights)))
        for index, label in enumerate(classes):
            responses = 1.0 * (labels == label) if self.response == "label" else predictions[:, label]
            scores[index] = _CLASS_SCORES[self.name](1.0 * (y == label), responses, weights)
        return np.asarray(np.nansum(scores, axis=0) / np.sum(~np.isnan(scores), axis=0))


def _compute_mean(values: FloatArray, weights: FloatArray) -> FloatArray:
    return np.asarray(weights @ values / weights.sum(axis=1))


def _sum_by_threshold(y: FloatArray, predictions: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the weight of positive and of negative rows at each distinct prediction, in descending order."""
    order = np.argsort(-predictions, kind="stable")
    sorted_predictions, sorted_weights = predictions[order], weights[:, order]
    starts = np.flatnonzero(np.r_[True, sorted_predictions[1:] != sorted_predictions[:-1]])
    positive = np.add.reduceat(sorted_weights * y[order], starts, axis=1)
    return positive, np.add.reduceat(sorted_weights, starts, axis=1) - positive


def _compute_roc_auc(y: FloatArray, predictions: FloatArray, weights: FloatArray) -> FloatArray:
    positive, negative = _sum_by_threshold(y, predictions, weights)
    concordant_weight = (negative * (positive.cumsum(axis=1) - positive / 2)).sum(axis=1)
    return np.asarray(concordant_weight / (positive.sum(axis=1) * negative.sum(axis=1)))


def _compute_average_precision(y: FloatArray, predictions: FloatArray, weights: FloatArray) -> FloatArray:
    positive, negative = _sum_by_threshold(y, predictions, weights)
    precision = positive.cumsum(axis=1) / (positive + negative).cumsum(axis=1)
    return np.asarray(np.nansum(precision * positive, axis=1) / positive.sum(axis=1))


def _compute_log_loss(y: FloatArray, predictions: FloatArray, weights: FloatArray) -> FloatArray:
    epsilon = np.finfo(np.float64).eps
    likelihoods = predictions[np.arange(len(y)), y.astype(int)].clip(epsilon, 1 - epsilon)
    return _compute_mean(-np.log(likelihoods), weights)


def _compute_r2(y: FloatArray, predictions: FloatArray, weights: FloatArray) -> FloatArray:
    centered = y - np.median(y)  # Exactly zero for a constant target, unlike y - y.mean().
    variance = _compute_mean(centered**2, weights) - _compute_mean(centered, weights) ** 2
    return 1 - _compute_mean((y - predictions) ** 2, weights) / np.where(variance > 0, variance, np.nan)


_ROW_AVERAGES: dict[str, _ScoreFunction] = {
    "r2": _compute_r2,
    "mae": lambda y, predictions, weights: _compute_mean(np.abs(y - predictions), weights),
    "rmse": lambda y, predictions, weights: np.sqrt(_compute_mean((y - predictions) ** 2, weights)),
    "accuracy": lambda y, predictions, weights: _compute_mean(1.0 * (predictions.argmax(axis=1) == y), weights),
    "log_loss": _compute_log_loss,
}
# One-versus-rest scores of a single class, whose indicator is `y`. They are macro-averaged.
_CLASS_SCORES: dict[str, _ScoreFunction] = {
    "roc_auc": _compute_roc_auc,
    "average_precision": _compute_average_precision,
    "balanced_accuracy": lambda y, predictions, weights: _compute_mean(predictions, weights * y),  # Recall.
    "f1": lambda y, predictions, weights: 2 * (weights @ (y * predictions)) / (weights @ (y + predictions)),
}


def resolve_metric(name: str | None, task: TaskType, positive: int | None = None) -> Metric:
    """Return the metric `name`, or the default for `task`. `positive` is a class index of a binary target."""
    names = _REGRESSION_METRICS if task == "regression" else _CLASSIFICATION_METRICS
    return Metric(validate_choice(f"For {task}, metric", name or next(iter(names)), names), positive)
