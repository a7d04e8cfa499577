"""The leaky score, the honest score, and the score inflation (cost) of each leak.

Leaks mask each other: beside a copy of the target, no other leak raises the score. So the cost of a leak is
the difference from the honest score when every other leak is mitigated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leaktight.core import Cost, Finding, Score
from leaktight.cost.mitigation import Detection, Mitigation
from leaktight.cost.scorer import MitigationScorer
from leaktight.modeling import Metric, bootstrap_scores, compute_confidence_interval, predict_dummy_baseline
from leaktight.stats.descriptive import count_distinct
from leaktight.tables import BoolArray, FloatArray, Sample

_MAX_COST_COUNT = 12  # Each cost takes one more cross-validation.
_MAX_VARIANCE_CORRECTION = 0.5  # Ratio of scored to training rows. The uncapped correction makes intervals too wide.
_TOO_FEW_ROWS = "too few rows are left to score"
_TOO_MANY_FINDINGS = f"only the first {_MAX_COST_COUNT} findings are measured; the honest score accounts for all"


@dataclass(frozen=True, eq=False)
class _ScoredPredictions:
    predictions: FloatArray  # Of the scored rows only.
    is_scored: BoolArray
    score: float
    variance_ratio: float  # See `_compute_variance_ratio`.


def estimate_costs(
    scorer: MitigationScorer, detections: Sequence[Detection], metric: Metric
) -> tuple[Score | None, list[Detection]]:
    """Return the score, if it is defined, and `detections` with each alarm's `cost` or `cost_reason` set."""
    alarms = [detection for detection in detections if detection.finding.is_alarm]
    alarms = [alarm for alarm in alarms if not alarm.mitigation.no_cost_reason]
    measured = alarms[:_MAX_COST_COUNT]
    # The scenarios mitigate all leaks, then all but one, then none. With under two leaks, the last is already listed.
    scenarios = [[alarm.mitigation for alarm in alarms if alarm is not retained] for retained in [None, *measured]]
    scenarios += [[]] if len(alarms) > 1 else []
    results = [
        _score_predictions(scorer.sample, mitigations, predictions, metric)
        for mitigations, predictions in zip(scenarios, scorer.predict(scenarios), strict=True)
    ]
    comparison = _HonestComparison(scorer, metric, results[0])
    costs = {alarm: comparison.compute_cost(result) for alarm, result in zip(measured, results[1:], strict=False)}
    score = None if np.isnan(results[0].score) else comparison.build_score(results[-1].score, scenarios[0])
    return score, [replace(detection, finding=_attach_cost(detection, costs)) for detection in detections]


def compute_scores(
    scorer: MitigationScorer, scenarios: Sequence[Sequence[Mitigation]], metric: Metric
) -> list[float | None]:
    """Return the score under the mitigations of each scenario, or None where it is undefined."""
    results = (
        _score_predictions(scorer.sample, mitigations, predictions, metric)
        for mitigations, predictions in zip(scenarios, scorer.predict(scenarios), strict=True)
    )
    return [None if np.isnan(result.score) else result.score for result in results]


def _score_predictions(
    sample: Sample, mitigations: Sequence[Mitigation], predictions: FloatArray, metric: Metric
) -> _ScoredPredictions:
    is_scored = ~np.isnan(predictions if predictions.ndim == 1 else predictions[:, 0])
    predictions = predictions[is_scored]
    if len(predictions) < 2:
        return _ScoredPredictions(predictions, is_scored, np.nan, 1.0)
    score = metric(sample.y[is_scored], predictions, sample.weights[is_scored])
    is_rescaled = metric.name == "r2" and any(mitigation.order_by for mitigation in mitigations)
    variance_ratio = _compute_variance_ratio(sample, is_scored) if is_rescaled else 1.0
    return _ScoredPredictions(predictions, is_scored, _rescale_score(score, variance_ratio), variance_ratio)


def _compute_variance_ratio(sample: Sample, is_scored: BoolArray) -> float:
    """Return the target's variance on the scored rows, over its variance on all rows.

    R² divides by the former. The last period of a trending target has less variance than a shuffled
    test set, which would count as a cost even if the errors were the same.
    """
    scored_variance = np.cov(sample.y[is_scored], aweights=sample.weights[is_scored], ddof=0)
    return float(scored_variance / np.cov(sample.y, aweights=sample.weights, ddof=0)) or 1.0


def _rescale_score(score: float, variance_ratio: float) -> float:
    return score if variance_ratio == 1 else 1 - (1 - score) * variance_ratio


def _attach_cost(detection: Detection, costs: dict[Detection, Cost | None]) -> Finding:
    if not detection.finding.is_alarm:
        return detection.finding
    if cost := costs.get(detection):
        return replace(detection.finding, cost=cost)
    reason = detection.mitigation.no_cost_reason or (_TOO_FEW_ROWS if detection in costs else _TOO_MANY_FINDINGS)
    return replace(detection.finding, cost_reason=reason)


class _HonestComparison:
    """Confidence intervals of the honest score, and of its difference from other scores."""

    def __init__(self, scorer: MitigationScorer, metric: Metric, honest: _ScoredPredictions) -> None:
        self._scorer, self._metric, self._honest = scorer, metric, honest
        self._unit_count = count_distinct(scorer.resampling_units[honest.is_scored])

    def build_score(self, leaky_score: float, mitigations: Sequence[Mitigation]) -> Score:
        sample, metric, honest = self._scorer.sample, self._metric, self._honest
        assert sample.target is not None
        train, test = self._scorer.make_folds(mitigations)[0][0], np.flatnonzero(honest.is_scored)
        # Nadeau and Bengio's correction for the variance due to the training rows, which the bootstrap holds fixed.
        widening = np.sqrt(1 + min(len(test) / len(train), _MAX_VARIANCE_CORRECTION))
        low, high = compute_confidence_interval(honest.score, self._honest_replicates * widening, self._unit_count)
        baseline_predictions = predict_dummy_baseline(sample.y, len(sample.target.classes), [(train, test)])
        baseline = metric(sample.y[test], baseline_predictions, sample.weights[test])
        return Score(
            metric.name,
            None if np.isnan(leaky_score) else leaky_score,
            honest.score,
            metric.clip_interval(low, high),
            baseline=None if np.isnan(baseline) else _rescale_score(baseline, honest.variance_ratio),
            model=self._scorer.model.name,
            rows=len(test),
        )

    def compute_cost(self, leaky: _ScoredPredictions) -> Cost | None:
        honest = self._honest
        if np.isnan(difference := leaky.score - honest.score):
            return None
        is_resampled = leaky.is_scored | honest.is_scored
        has_same_rows = np.array_equal(is_resampled, honest.is_scored)
        honest_replicates = self._honest_replicates if has_same_rows else self._bootstrap_scores(honest, is_resampled)
        differences = self._bootstrap_scores(leaky, is_resampled) - honest_replicates
        interval = compute_confidence_interval(difference, differences, self._unit_count)
        return Cost(self._metric.name, leaky.score, honest.score, interval)

    @cached_property
    def _honest_replicates(self) -> FloatArray:
        return self._bootstrap_scores(self._honest, self._honest.is_scored)

    def _bootstrap_scores(self, result: _ScoredPredictions, is_resampled: BoolArray) -> FloatArray:
        """Return replicates of the score. Calls with equal `is_resampled` get equal weights, so they are paired."""
        scorer, sample = self._scorer, self._scorer.sample
        predictions = np.zeros((is_resampled.sum(), *result.predictions.shape[1:]), result.predictions.dtype)
        predictions[result.is_scored[is_resampled]] = result.predictions  # The other rows get a weight of zero.
        return result.variance_ratio * bootstrap_scores(
            self._metric,
            sample.y[is_resampled],
            predictions,
            clusters=scorer.resampling_units[is_resampled],
            weights=(sample.weights * result.is_scored)[is_resampled],
            seed=scorer.dataset.seed,
        )
