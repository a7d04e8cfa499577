"""The output of a fitted classifier that a metric is defined on."""

from typing import Any

import numpy as np
lazy from sklearn.pipeline import Pipeline

from leaktight.core import LeaktightError
from leaktight.modeling.many_classes import MAX_DENSE_CLASS_COUNT
from leaktight.modeling.metrics import Metric, Response
from leaktight.tables import FloatArray


def predict_response(classifier: Any, table: Any, labels: Any, response: Response) -> FloatArray:
    """Return a column for each of `labels`: one-hot predictions, probabilities or margins.

    Labels come from `predict`, which differs from the most probable class if the classifier has
    its own decision threshold or voting rule.
    """
    if response != "label" and hasattr(classifier, "predict_proba"):
        return _align_columns(classifier.predict_proba(table), classifier.classes_, labels, 0)
    if response == "probability":
        raise LeaktightError(
            'metric="log_loss" requires `predict_proba`, which the model does not have. Wrap it '
            "in CalibratedClassifierCV, or choose another metric."
        )
    if response == "ranking" and hasattr(classifier, "decision_function"):
        return _align_columns(_compute_margins(classifier, table), classifier.classes_, labels, -np.inf)
    indices = _get_class_indices(np.ravel(classifier.predict(table)), labels)
    return np.equal.outer(indices, np.arange(len(labels))).astype(get_prediction_dtype(len(labels)))


def compute_search_score(classifier: Any, table: Any, y: Any, *, metric: Metric, labels: Any) -> float:
    """Score `classifier` as a scikit-learn scorer does."""
    predictions = predict_response(classifier, table, labels, metric.response)
    score = metric(np.asarray(_get_class_indices(np.ravel(y), labels), np.float64), predictions)
    return score if metric.higher_is_better else -score


def get_prediction_dtype(class_count: int) -> type[np.floating[Any]]:
    """Return float32 where the rows-by-classes matrices dominate memory use."""
    return np.float32 if class_count > MAX_DENSE_CLASS_COUNT else np.float64


def _compute_margins(classifier: Any, table: Any) -> Any:
    """Return one-versus-rest margins. One-versus-one columns are class pairs, not classes."""
    final_estimator = _get_final_estimator(classifier)
    if getattr(final_estimator, "decision_function_shape", None) == "ovo":
        final_estimator.decision_function_shape = "ovr"
        try:
            return _compute_margins(classifier, table)
        finally:
            final_estimator.decision_function_shape = "ovo"
    margins = np.asarray(classifier.decision_function(table))
    return np.c_[-margins, margins] / 2 if margins.ndim == 1 else margins


def _get_final_estimator(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return _get_final_estimator(estimator[-1])
    for attribute in ("best_estimator_", "estimator_"):
        if hasattr(estimator, attribute):
            return _get_final_estimator(getattr(estimator, attribute))
    return estimator


def _align_columns(scores: Any, fitted_labels: Any, labels: Any, fill_value: float) -> FloatArray:
    """Return `scores` in the order of `labels`. A class that is not in `fitted_labels` gets `fill_value`."""
    aligned: FloatArray = np.full((len(scores), len(labels)), fill_value, get_prediction_dtype(len(labels)))
    aligned[:, _get_class_indices(np.asarray(fitted_labels), labels)] = scores
    return aligned


def _get_class_indices(values: Any, labels: Any) -> list[int]:
    indices = {label: index for index, label in enumerate(labels.tolist())}
    try:
        return [indices[value] for value in values.tolist()]
    except KeyError as error:
        raise ValueError(f"The prediction {error} is not a class of the target.") from None
