"""The part of an audit that fits the user's model: scores, costs, importances and the score checks."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache

from leaktight.auditor.questions import Question, measure_questions, select_strongest_features
from leaktight.auditor.runner import DataCheckResults
from leaktight.core import CheckResult, Score
from leaktight.core.formatting import is_better_than_baseline
from leaktight.cost import Detection, Mitigation, MitigationScorer, estimate_costs
from leaktight.modeling import Metric, ReferenceModel
from leaktight.modeling.encoding import MAX_ENCODED_COLUMNS
from leaktight.modeling.importance import compute_permutation_importance
from leaktight.rules.context import AuditOptions, ScoreContext
from leaktight.rules.registry import get_score_checks
from leaktight.stats.descriptive import compute_univariate_score, subsample_rows
from leaktight.tables import Dataset

_logger = logging.getLogger("leaktight")
MAX_PERMUTED_FEATURES = 30  # Each costs a prediction; the weaker features' importances are near zero.
MAX_UNIVARIATE_ROWS = 4000  # Enough to rank features, with a standard error of about 0.01.
_UNKNOWN_CAUSE = Mitigation(no_cost_reason="its cause is unknown")


@dataclass(frozen=True)
class AuditScores:
    """The detections with their costs and the score checks' own. `score` is None if none is reported."""

    detections: list[Detection]
    check_results: list[CheckResult]
    questions: list[Question]
    score: Score | None = None
    importances: dict[str, float] = field(default_factory=dict)


def compute_univariate_scores(dataset: Dataset) -> dict[str, float]:
    """Return the fraction of the target's variance that each scalar feature explains, largest first."""
    sample = subsample_rows(dataset.sample.labelled, MAX_UNIVARIATE_ROWS, seed=dataset.seed)
    features = (feature for feature in dataset.features if dataset.columns[feature].kind not in ("text", "vector"))
    scores = {feature: round(compute_univariate_score(sample, feature)[0], 4) for feature in features}
    return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0])))


def score_dataset(
    dataset: Dataset,
    results: DataCheckResults,
    model: ReferenceModel,
    metric: Metric,
    univariate_scores: dict[str, float],
    rule_names: Collection[str],
    options: AuditOptions,
) -> AuditScores:
    """Estimate the costs of `results.detections`, and run the score checks of `rule_names`."""
    selected_checks = [check for check in get_score_checks() if check.rule.name in rule_names]
    active_checks = [check for check in selected_checks if options.measures_cost or check.runs_without_cost(options)]
    check_results = {
        check.rule.name: CheckResult(check.rule.name, "skipped", "not selected") for check in get_score_checks()
    }
    for check in selected_checks:
        reason = "too few rows to score" if check in active_checks else "it needs a score, and costs are off"
        check_results[check.rule.name] = CheckResult(check.rule.name, "skipped", reason)
    alarms = [detection for detection in results.detections if detection.finding.is_alarm]
    flagged_columns = frozenset(column for alarm in alarms for column in alarm.finding.columns)
    # An identifier or a group key is known at prediction time, and its association with the target has its own rules.
    identifier_columns = (feature for feature in dataset.features if dataset.columns[feature].kind == "id")
    entity_columns = (entity.columns[0] for entity in results.structure.entities)
    exempt_columns = {*flagged_columns, *options.available, *identifier_columns, *entity_columns}
    unscored_questions = list(map(Question, select_strongest_features(univariate_scores, exempt_columns)))
    if not (options.measures_cost or active_checks):
        return AuditScores(results.detections, list(check_results.values()), unscored_questions)

    _logger.info("Measuring the score and the costs")
    mitigations = [alarm.mitigation for alarm in alarms]
    scorer = MitigationScorer(dataset, model, mitigations, results.satisfied_constraints)
    score, costed_detections = estimate_costs(scorer, results.detections, metric)
    detections = list(costed_detections if options.measures_cost else results.detections)
    if score is None:
        return AuditScores(detections, list(check_results.values()), unscored_questions)
    importances = _compute_importances(scorer, [], univariate_scores) if options.measures_cost else {}

    @cache
    def compute_honest_importances() -> dict[str, float]:
        if any(mitigation.excluded_columns for mitigation in mitigations):
            return _compute_importances(scorer, mitigations, univariate_scores)
        return importances

    context = ScoreContext(score, options, flagged_columns, compute_honest_importances)
    for check in active_checks:
        findings = [finding for finding in check.function(context) if options.measures_cost or finding.is_alarm]
        detections += [Detection(finding, _UNKNOWN_CAUSE) for finding in findings]
        check_results[check.rule.name] = CheckResult(check.rule.name, "found" if findings else "passed")
    if not options.measures_cost:
        return AuditScores(detections, list(check_results.values()), unscored_questions)
    # The importances of a model without skill are noise. A univariate score reveals correlated features,
    # whose importances hide each other.
    strengths = dict(univariate_scores)
    for feature, importance in compute_honest_importances().items() if is_better_than_baseline(score) else ():
        strengths[feature] = strengths.get(feature, 0) + importance
    questions = measure_questions(select_strongest_features(strengths, exempt_columns), scorer, mitigations, metric)
    return AuditScores(detections, list(check_results.values()), questions, score, importances)


def _compute_importances(
    scorer: MitigationScorer, mitigations: Sequence[Mitigation], univariate_scores: dict[str, float]
) -> dict[str, float]:
    """Return the permutation importances of the strongest features that `mitigations` leave."""
    sample, features = scorer.exclude_columns(mitigations)
    excluded_features = {feature for mitigation in mitigations for feature in mitigation.excluded_columns}
    remaining_features = (feature for feature in features if feature not in excluded_features)
    # Text and vector features have no univariate score, and rank first so that they are always permuted.
    ranked_features = sorted(remaining_features, key=lambda feature: (-univariate_scores.get(feature, 1), feature))
    permuted_features = ranked_features[:MAX_PERMUTED_FEATURES]
    if scorer.model.estimator is None:
        features = ranked_features[: MAX_ENCODED_COLUMNS // 2]
    folds = scorer.make_folds(mitigations)
    return (
        compute_permutation_importance(scorer.model, sample, features, folds[0], permuted_features)
        if folds and permuted_features
        else {}
    )
