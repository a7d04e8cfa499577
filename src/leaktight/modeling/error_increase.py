"""The increase in cross-validated error when folds are grouped or a feature is dropped."""

from collections.abc import Sequence

import numpy as np

from leaktight.modeling.baseline import predict_dummy_baseline
from leaktight.modeling.folds import make_grouped_folds
from leaktight.modeling.reference_model import ReferenceModel
from leaktight.stats.descriptive import MIN_DIVISOR, encode_as_codes
from leaktight.tables import FloatArray, IntArray, Sample

_FOLD_COUNT = 4
_MIN_ERROR_INCREASE = 0.05  # Relative. A smaller increase does not justify a new split.
_MIN_Z_SCORE = 3  # Chance exceeds it in about 1 of 700 tests.
# Floor on the reference error, as a fraction of the dummy baseline's: a near-perfect model's error can double
# while its score barely changes.
_MIN_REFERENCE_ERROR = 0.2


def compute_row_errors(sample: Sample, predictions: FloatArray) -> FloatArray:
    """Return each row's Brier score or, for regression, its absolute error, which is robust to heavy tails."""
    if predictions.ndim == 1:
        return np.abs(sample.y - predictions)
    true_class_probabilities = predictions[np.arange(len(sample)), sample.y.astype(int)]
    return np.asarray(np.einsum("ij,ij->i", predictions, predictions) - 2 * true_class_probabilities + 1, float)


def compute_grouped_cv_error_increase(sample: Sample, features: Sequence[str], clusters: IntArray, seed: int) -> float:
    """Return the relative error increase from shuffled folds to folds that split none of `clusters`.

    Both score the same rows. The result is 0 unless the increase is material and significant.
    """
    if len(make_grouped_folds(clusters, _FOLD_COUNT, seed)) < 2:
        return 0.0
    return _compute_error_increase(sample, features, features, clusters, seed)


def compute_drop_column_error_increase(sample: Sample, features: Sequence[str], column: str, seed: int) -> float:
    """Return the relative error increase from `features` with `column` to `features` alone, or 0 as above."""
    return _compute_error_increase(sample, (*features, column), features, np.arange(len(sample)), seed)


def _compute_error_increase(
    sample: Sample, features_before: Sequence[str], features_after: Sequence[str], clusters: IntArray, seed: int
) -> float:
    """Compare `features_before` in shuffled folds with `features_after` in folds grouped by `clusters`."""
    assert sample.target is not None
    rows = np.arange(len(sample))
    baseline = predict_dummy_baseline(sample.y, len(sample.target.classes), [(rows, rows)])
    baseline_error = compute_row_errors(sample, baseline).sum()
    errors_before = _compute_fold_errors(sample, features_before, rows, seed)
    if not errors_before.sum() < baseline_error:  # A model without skill has not benefited from a leak.
        return 0.0
    codes = encode_as_codes(clusters)
    increases = np.bincount(codes, _compute_fold_errors(sample, features_after, clusters, seed) - errors_before)
    standard_error = np.linalg.norm(increases - np.bincount(codes) * increases.sum() / len(sample))
    relative_increase = increases.sum() / max(errors_before.sum(), _MIN_REFERENCE_ERROR * baseline_error, MIN_DIVISOR)
    is_significant = increases.sum() >= _MIN_Z_SCORE * standard_error
    return float(relative_increase) if is_significant and relative_increase >= _MIN_ERROR_INCREASE else 0.0


def _compute_fold_errors(sample: Sample, features: Sequence[str], clusters: IntArray, seed: int) -> FloatArray:
    """Return each row's error in folds grouped by `clusters`, or NaN if no fold tests the row."""
    folds = make_grouped_folds(clusters, _FOLD_COUNT, seed)
    errors = np.full(len(sample), np.nan)
    fold_predictions = ReferenceModel(seed=seed).fit_predict_jobs([(sample, features, fold) for fold in folds])
    for (_, test), predictions in zip(folds, fold_predictions, strict=True):
        errors[test] = compute_row_errors(sample.select_rows(test), predictions)
    return errors
