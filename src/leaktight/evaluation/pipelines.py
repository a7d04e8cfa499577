"""The default pipeline, built from scikit-learn's and imbalanced-learn's steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
lazy import imblearn

from leaktight.core import LeaktightError, validate_choice
from leaktight.evaluation.fitting import EstimatorSpec
from leaktight.evaluation.persistence import build_search_scorer
from leaktight.modeling import Metric
from leaktight.tables import FloatArray, TaskType

_OUTLIER_FRACTION = 0.02  # Of the training rows. Small, since some of the dropped rows are valid.
_SEARCH_FOLD_COUNT = 3  # Each is fitted per candidate and per outer fold, so the count is low.
_SMOTE_NEIGHBOR_COUNT = 5  # imbalanced-learn's default.
# The hyperparameter that controls each built-in model's capacity, and values around its default.
_PARAMETER_GRIDS: dict[str, list[float]] = {
    "C": [0.01, 0.1, 1.0, 10.0],
    "alpha": [0.1, 1.0, 10.0, 100.0],
    "max_leaf_nodes": [4, 12, 31, 255],
}
_REGRESSION_SCORERS = {"r2": "r2", "mae": "neg_mean_absolute_error", "rmse": "neg_root_mean_squared_error"}


@dataclass(frozen=True)
class OptionalSteps:
    """The steps between the encoders and the model. The fields are `evaluate`'s parameters."""

    outliers: bool = False
    keep: int | None = None
    resample: str | None = None

    @property
    def descriptions(self) -> list[str]:
        steps = {"outlier removal": self.outliers, "feature selection": self.keep, "resampling": self.resample}
        return [description for description, is_enabled in steps.items() if is_enabled]

    def validate_resampling(self, task_type: TaskType) -> None:
        if self.resample is not None:
            validate_choice("resample", self.resample, ("smote", "over", "under"))
            if task_type == "regression":
                raise LeaktightError(
                    f'resample="{self.resample}" balances classes, but the target is a number. Omit it.'
                )


def build_pipeline(
    encoder: Any, options: OptionalSteps, model: Any, y: FloatArray, task_type: TaskType, seed: int
) -> Any:
    """Return an unfitted pipeline of `encoder`, the steps in `options`, and `model`."""
    steps = [("encode", encoder)]
    if options.outliers:
        steps.append(("outliers", imblearn.FunctionSampler(func=without_outliers, kw_args={"seed": seed})))
    if options.keep:
        steps.append(("select", build_feature_selector(options.keep, task_type)))
    if options.resample:
        # An inner fold may hold only half of the smallest class.
        class_sizes = np.unique(y, return_counts=True)[1]
        steps.append(("resample", build_resampler(options.resample, int(class_sizes.min()) // 2, seed)))
    if isinstance(model, Pipeline):  # imbalanced-learn does not accept a pipeline as a step.
        steps += [(f"model_{name}", step) for name, step in model.steps]
    else:
        steps.append(("model", model))
    has_sampler = any(hasattr(step, "fit_resample") for _, step in steps)
    return imblearn.pipeline.Pipeline(steps) if has_sampler else Pipeline(steps)


def build_feature_selector(feature_count: int, task_type: TaskType) -> Any:
    return SelectKBest(f_regression if task_type == "regression" else f_classif, k=feature_count)


def build_resampler(method: str, min_class_size: int, seed: int) -> Any:
    """Return the sampler for `method`. SMOTE needs two rows per class, and falls back to random oversampling."""
    if method == "under":
        return imblearn.under_sampling.RandomUnderSampler(random_state=seed)
    if method == "smote" and min_class_size > 1:
        neighbor_count = min(_SMOTE_NEIGHBOR_COUNT, min_class_size - 1)
        return imblearn.over_sampling.SMOTE(k_neighbors=neighbor_count, random_state=seed)
    return imblearn.over_sampling.RandomOverSampler(random_state=seed)


def without_outliers(X: Any, y: Any, seed: int) -> tuple[Any, Any]:
    """Drop the outliers from `X` and `y`. A sampler runs only in `fit`, so every test row is still scored.

    Saved pipelines refer to this function by its module and name, and pass `seed` by keyword.
    """
    is_inlier = IsolationForest(contamination=_OUTLIER_FRACTION, random_state=seed).fit_predict(X) == 1
    return X[is_inlier], y[is_inlier]


def list_parameter_candidates(model: Any) -> list[dict[str, Any]]:
    """Return `set_params` arguments for the first parameter of `model` that has a known grid."""
    for path in model.get_params():
        if values := _PARAMETER_GRIDS.get(path.rpartition("__")[2]):
            return [{path: value} for value in values]
    return []


def build_grid_search(spec: EstimatorSpec, metric: Metric) -> Any:
    """Return a search over the whole of `spec.estimator`, so that every step is refitted in each inner fold."""
    if not (candidates := list_parameter_candidates(spec.estimator)):
        raise LeaktightError(
            "tune=True knows no hyperparameter of this model to search. Pass your own GridSearchCV as "
            "the model: it is nested in the same way."
        )
    has_classes = spec.target.has_classes
    splitter_class = StratifiedKFold if has_classes else KFold
    return GridSearchCV(
        spec.estimator,
        [{path: [value] for path, value in candidate.items()} for candidate in candidates],
        scoring=build_search_scorer(metric, spec.class_labels) if has_classes else _REGRESSION_SCORERS[metric.name],
        cv=splitter_class(_SEARCH_FOLD_COUNT, shuffle=True, random_state=spec.seed),
    )
