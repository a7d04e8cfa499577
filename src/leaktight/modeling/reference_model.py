"""The model that scores are measured with: a built-in estimator or the user's."""

import runpy
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
lazy from joblib import cpu_count
lazy from scipy.special import softmax
lazy from threadpoolctl import ThreadpoolController

from leaktight.core import LeaktightError, validate_choice
from leaktight.modeling.baseline import predict_dummy_baseline
from leaktight.modeling.encoding import encode_features
from leaktight.modeling.estimators import LINEAR_MODEL_NAMES, MODEL_NAMES, build_estimator, clone_with_seed
from leaktight.modeling.folds import Fold
from leaktight.modeling.responses import get_prediction_dtype, predict_response
from leaktight.stats.descriptive import MIN_DIVISOR
from leaktight.tables import FloatArray, IntArray, Sample

_MAX_LINEAR_RESIDUAL = 0.02  # Fraction of the target's variance. Separates a linear identity from a good predictor.
_MIN_ROWS_PER_COEFFICIENT = 5  # With fewer rows, a close linear fit may be overfitted.
_MIN_THREADED_CELLS = 100_000  # Rows times features. A smaller fit mostly runs Python code, which holds the GIL.
_MAX_THREADS = 4  # Each thread holds its own feature matrix.
FitJob = tuple[Sample, Sequence[str], Fold]  # The arguments of `ReferenceModel.fit_predict`.


@dataclass(frozen=True)
class ReferenceModel:
    """The built-in model `name`, or the user's `estimator`, which receives the columns without encoding.

    With `predicts_labels`, the user's classifier gives its own `predict`, one-hot encoded, which
    differs from the most probable class if it has a decision threshold or a voting rule.
    """

    name: str = "boosting"
    seed: int = 0
    estimator: Any = None
    predicts_labels: bool = False

    def fit_predict(self, sample: Sample, features: Sequence[str], fold: Fold) -> FloatArray:
        """Fit on the training rows of `fold`, and return probabilities or values for its test rows."""
        assert sample.target is not None
        train, test = fold
        y, class_count = sample.y[train], len(sample.target.classes)
        if self.estimator is not None and features:
            return self._fit_predict_user_estimator(sample, features, fold, class_count)
        matrix = encode_features(sample, features, train, one_hot=self.name in LINEAR_MODEL_NAMES, seed=self.seed)
        if matrix.shape[1] == 0 or np.ptp(y) == 0:
            return predict_dummy_baseline(sample.y, class_count, [fold])
        if self.name in LINEAR_MODEL_NAMES:  # StandardScaler's variance overflows above 1e154.
            matrix = matrix / np.fmax.reduce(np.abs(matrix[train])).clip(min=1)
        estimator = build_estimator(self.name, self.seed, len(train), class_count)
        if class_count:
            probabilities = _fit_predict(estimator, matrix[train], y, matrix[test], class_count)
            return _adjust_class_priors(probabilities, y, sample.weights[train])
        offsets = _fit_linear_offsets(matrix, train, y) if self.name == "boosting" else np.zeros(len(matrix))
        return offsets[test] + _fit_predict(estimator, matrix[train], y - offsets[train], matrix[test], 0)

    def fit_predict_jobs(self, jobs: Sequence[FitJob]) -> list[FloatArray]:
        """Call `fit_predict` for each of `jobs`. Large fits of a built-in model run in threads."""
        cell_count = sum(len(train) * len(features) for _, features, (train, _) in jobs)
        if self.estimator is not None or len(jobs) < 2 or cell_count < _MIN_THREADED_CELLS * len(jobs):
            return [self.fit_predict(*job) for job in jobs]
        # Import scikit-learn and set the process-wide limits first, so that threads cannot race to do either.
        build_estimator(self.name, self.seed, 0, 2)
        with _limit_threads_and_warnings(), ThreadPoolExecutor(min(cpu_count(), _MAX_THREADS)) as pool:
            futures = [pool.submit(copy_context().run, partial(self.fit_predict, *job)) for job in jobs]
            try:
                return [future.result() for future in futures]
            finally:
                pool.shutdown(cancel_futures=True)

    def predict_out_of_fold(self, sample: Sample, features: Sequence[str], folds: Sequence[Fold]) -> FloatArray:
        """Return each row's prediction from the fold that tests it, or NaN if no fold does."""
        jobs = [(sample, features, fold) for fold in folds]
        return merge_fold_predictions(sample, folds, self.fit_predict_jobs(jobs))

    def _fit_predict_user_estimator(
        self, sample: Sample, features: Sequence[str], fold: Fold, class_count: int
    ) -> FloatArray:
        table, estimator = sample.to_named_frame(features), clone_with_seed(self.estimator, self.seed)
        try:
            train, test = (table[rows].to_pandas() if find_spec("pandas") else table[rows] for rows in fold)
            return _fit_predict(estimator, train, sample.y[fold[0]], test, class_count, self.predicts_labels)
        except Exception as error:
            raise LeaktightError(
                f"The model {self.name} failed with {type(error).__name__}: {error}\n"
                "It receives the features as they were read, including missing values and strings. "
                f"Pass a pipeline that imputes and encodes them, or one of: {', '.join(MODEL_NAMES)}."
            ) from error


def merge_fold_predictions(sample: Sample, folds: Sequence[Fold], fold_predictions: Iterable[FloatArray]) -> FloatArray:
    """Return one prediction per row, NaN if no fold tests it. Consumes one item of `fold_predictions` per fold."""
    class_count = len(sample.target.classes) if sample.target else 0
    shape = (len(sample), class_count) if class_count else (len(sample),)
    merged = np.full(shape, np.nan, get_prediction_dtype(class_count))
    for (_, test), predictions in zip(folds, fold_predictions, strict=False):
        merged[test] = predictions
    return merged


def resolve_model(model: Any, seed: int) -> ReferenceModel:
    """Resolve `model`: None, a built-in name, `FILE.py:NAME`, or a scikit-learn estimator or its factory."""
    if model is None or (isinstance(model, str) and ".py:" not in model):
        return ReferenceModel(validate_choice("model", model or "boosting", MODEL_NAMES), seed)
    estimator = load_object_from_file("model", model) if isinstance(model, str) else model
    if isinstance(estimator, type) or (callable(estimator) and not hasattr(estimator, "fit")):
        estimator = estimator()
    if not all(hasattr(estimator, method) for method in ("fit", "predict", "get_params")):
        raise LeaktightError(
            f"model={model!r} is not a scikit-learn estimator. Pass an estimator, or one of: {', '.join(MODEL_NAMES)}."
        )
    return ReferenceModel(type(estimator).__name__, seed, estimator)


def load_object_from_file(parameter: str, reference: str) -> Any:
    """Run the file in `reference` (`FILE.py:NAME`), with its directory on `sys.path`, and return `NAME`."""
    path, _, name = reference.rpartition(":")
    if not Path(path).is_file():
        raise LeaktightError(f'{parameter}="{reference}": there is no file {path}.')
    if (directory := str(Path(path).resolve().parent)) not in sys.path:
        sys.path.append(directory)
    try:
        with redirect_stdout(sys.stderr):
            namespace = runpy.run_path(path)
    except Exception as error:
        raise LeaktightError(f"{path} failed with {type(error).__name__}: {error}") from error
    defined_names = [key for key in namespace if not key.startswith("__")]
    return namespace[validate_choice(f"In {path}, name", name, defined_names)]


def _fit_linear_offsets(matrix: FloatArray, train: IntArray, y: FloatArray) -> FloatArray:
    """Return linear predictions for boosting to start from if they fit `y` very closely, and otherwise zeros.

    Trees cannot extrapolate a sum or a trend, so they would underestimate the score inflation of such a leak.
    """
    scaled = matrix / np.fmax.reduce(np.abs(matrix[train])).clip(MIN_DIVISOR)
    scaled_train: FloatArray = scaled[train]
    train_means: FloatArray = np.nanmean(scaled_train, axis=0)
    centered = np.nan_to_num(scaled - train_means)
    design = np.column_stack([centered, np.ones(len(matrix))])
    train_design = design[train]
    if len(train) < _MIN_ROWS_PER_COEFFICIENT * design.shape[1] or not np.isfinite(y @ y):
        return np.zeros(len(matrix))
    gram = train_design.T @ train_design + 1e-6 * np.eye(design.shape[1])  # The ridge term keeps it invertible.
    offsets = design @ np.linalg.solve(gram, train_design.T @ y)
    return offsets if np.var(y - offsets[train]) <= _MAX_LINEAR_RESIDUAL * np.var(y) else np.zeros(len(matrix))


def _adjust_class_priors(probabilities: FloatArray, y: FloatArray, weights: FloatArray) -> FloatArray:
    """Rescale `probabilities` in place to the full table's class frequencies. A sample oversamples rare classes."""
    labels, class_count = y.astype(int), probabilities.shape[1]
    probabilities *= np.bincount(labels, weights, class_count) / np.bincount(labels, minlength=class_count).clip(1)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


@cache
def _get_threadpool_controller() -> Any:
    return ThreadpoolController()


@contextmanager
def _limit_threads_and_warnings() -> Iterator[None]:
    """Use one OpenMP thread: more gain little on a bounded sample, and stall on a busy machine."""
    with _get_threadpool_controller().limit(limits=1), warnings.catch_warnings(action="ignore"):
        yield


def _fit_predict(
    estimator: Any, train_table: Any, y: FloatArray, test_table: Any, class_count: int, predicts_labels: bool = False
) -> FloatArray:
    with _limit_threads_and_warnings():
        if not class_count:
            return np.asarray(estimator.fit(train_table, y).predict(test_table), np.float64).ravel()
        # Some classifiers, such as XGBoost's, require consecutive labels, so absent classes are skipped.
        present_classes, labels = np.unique(y.astype(int), return_inverse=True)
        estimator.fit(train_table, labels)
        fitted_labels = np.arange(len(present_classes))
        scores = predict_response(estimator, test_table, fitted_labels, "label" if predicts_labels else "ranking")
    has_only_margins = hasattr(estimator, "decision_function") and not hasattr(estimator, "predict_proba")
    predictions = np.zeros((len(test_table), class_count), get_prediction_dtype(class_count))
    predictions[:, present_classes] = softmax(scores, axis=1) if has_only_margins and not predicts_labels else scores
    return predictions
