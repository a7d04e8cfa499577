"""Cross-validation, with a dummy baseline, a confidence interval and training scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leaktight.core import LeaktightError
from leaktight.core.formatting import get_metric_label
from leaktight.evaluation.fitting import EstimatorSpec
from leaktight.evaluation.parallel import run_parallel
from leaktight.modeling import Fold, Metric, assign_resampling_units, compute_score_interval, predict_dummy_baseline
from leaktight.splitting.fold_constraints import FoldConstraints
from leaktight.tables import FloatArray

_MAX_SCORED_TRAIN_ROWS = 5_000  # Enough to estimate the gap to the test score within 0.01.


@dataclass(frozen=True)
class FoldScore:
    """One fold's row counts and scores. A score is None if it is undefined, as ROC AUC is on one class.

    The field names are keys in the JSON report.
    """

    train_rows: int
    test_rows: int
    score: float | None
    train_score: float | None


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    """Out-of-fold `predictions`. `constraints` holds the target, groups and times of the same rows."""

    metric: Metric
    constraints: FoldConstraints
    predictions: FloatArray
    baseline_predictions: FloatArray
    fold_scores: tuple[FoldScore, ...]

    @property
    def score(self) -> float:
        return self.metric(self.constraints.y, self.predictions)

    @property
    def baseline(self) -> float:
        return self.metric(self.constraints.y, self.baseline_predictions)

    def compute_interval(self, seed: int) -> tuple[float, float]:
        units = assign_resampling_units(self.constraints.groups, self.constraints.times)
        # In k-fold, the rows of two folds each train the model that predicts the other, which at
        # worst doubles the variance. Walk-forward folds have no such pairs.
        widening = math.sqrt(2) if self.constraints.times is None else 1
        return compute_score_interval(self.metric, self.constraints.y, self.predictions, units, seed, widening)


def cross_validate(
    spec: EstimatorSpec, constraints: FoldConstraints, folds: Sequence[Fold], metric: Metric, jobs: int | None
) -> CrossValidationResult:
    """Fit `spec` on each of `folds`. Raise `LeaktightError` if `metric` is undefined on the pooled predictions."""
    outputs = run_parallel(_run_fold, [(spec, constraints, fold, metric) for fold in folds], jobs, "fold")
    predictions, fold_scores = zip(*outputs, strict=True)
    test_rows = np.concatenate([test for _, test in folds])
    baseline_predictions = predict_dummy_baseline(constraints.y, len(spec.target.classes), folds)
    result = CrossValidationResult(
        metric, constraints.select_rows(test_rows), np.concatenate(predictions), baseline_predictions, fold_scores
    )
    if np.isnan(result.score):
        raise LeaktightError(
            f"{get_metric_label(metric.name)} is undefined: the test rows have one value of "
            "the target, or the model predicts NaN. Choose another --metric, or other --folds."
        )
    return result


def _run_fold(
    spec: EstimatorSpec, constraints: FoldConstraints, fold: Fold, metric: Metric
) -> tuple[FloatArray, FoldScore]:
    train, test = fold
    fitted = spec.fit_rows(train, constraints)
    predictions = spec.predict_rows(fitted, test, metric)
    train_sample = np.random.default_rng(spec.seed).permutation(train)[:_MAX_SCORED_TRAIN_ROWS]
    test_score = metric(constraints.y[test], predictions)
    train_score = metric(constraints.y[train_sample], spec.predict_rows(fitted, train_sample, metric))
    scores = (None if np.isnan(score) else score for score in (test_score, train_score))
    return predictions, FoldScore(len(train), len(test), *scores)
