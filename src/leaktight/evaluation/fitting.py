"""Fitting a clone of an estimator on some rows, and predicting others."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from leaktight.core import LeaktightError
from leaktight.evaluation.inner_folds import patch_inner_cv
from leaktight.evaluation.persistence import TableReader
from leaktight.modeling import Metric, clone_with_seed, predict_response
from leaktight.splitting.fold_constraints import FoldConstraints
from leaktight.tables import FloatArray, IntArray, Target


class EstimatorError(LeaktightError):
    """The estimator failed. `__cause__` is its own exception, if it raised one."""


@dataclass(frozen=True, eq=False)
class EstimatorSpec:
    """An unfitted `estimator` and its input `X` for all rows. `reader` converts new rows to that format."""

    estimator: Any
    X: Any
    target: Target
    seed: int
    reader: TableReader | None = None

    @property
    def class_labels(self) -> Any:
        """The classes in a dtype that scikit-learn accepts. Non-integer floats and dates become strings."""
        labels = np.array(self.target.classes)
        if labels.dtype.kind == "f" and not (labels % 1).any():
            return labels.astype(np.int64)
        return labels if labels.dtype.kind in "iub" else labels.astype(str)

    def fit_rows(self, rows: IntArray, constraints: FoldConstraints) -> Any:
        """Return a clone fitted on `rows`. It is fitted on the user's labels, so that it predicts those."""
        estimator, constraints = clone_with_seed(self.estimator, self.seed), constraints.select_rows(rows)
        X = _safe_indexing(self.X, rows)
        y = self.class_labels[constraints.y.astype(int)] if self.target.has_classes else constraints.y
        with patch_inner_cv(estimator, X, constraints, self.seed), _translate_errors("fitted"):
            estimator.fit(X, y)
        _validate_search_scores(estimator)
        return estimator

    def predict_rows(self, fitted: Any, rows: IntArray, metric: Metric) -> FloatArray:
        """Return the output of `fitted` that `metric` is defined on: a column per class, or a value per row."""
        X = _safe_indexing(self.X, rows)
        with _translate_errors("scored"):
            if self.target.has_classes:
                return predict_response(fitted, X, self.class_labels, metric.response)
            return np.asarray(fitted.predict(X), np.float64).ravel()

    def fit_final_pipeline(self, constraints: FoldConstraints) -> Any:
        """Return the estimator fitted on all rows, with `reader` as its first step."""
        fitted = self.fit_rows(np.arange(len(constraints.y)), constraints)
        if self.reader is None:
            return fitted
        if isinstance(fitted, Pipeline) and "read" not in fitted.named_steps:
            return type(fitted)([("read", self.reader), *fitted.steps])
        return Pipeline([("read", self.reader), ("model", fitted)])


def _validate_search_scores(component: Any) -> None:
    """Reject a search whose scores are all NaN: scikit-learn selects its first candidate."""
    if isinstance(component, list | tuple):
        for child in component:
            _validate_search_scores(child)
    elif isinstance(component, BaseEstimator):
        attributes = vars(component)
        if "cv_results_" in attributes and np.isnan(attributes.get("best_score_", 0)):
            raise EstimatorError(
                f"Every candidate of {type(component).__name__} has a NaN score, so none can be selected. Check "
                "that `scoring` supports the estimator, and that each inner fold has rows of every class."
            )
        _validate_search_scores(list(attributes.values()))


@contextmanager
def _translate_errors(action: str) -> Iterator[None]:
    """Suppress the estimator's warnings, and raise its exceptions as `EstimatorError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except LeaktightError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip()}"
        raise EstimatorError(f"The model could not be {action}. {cause}") from error
