"""Run the search for giveaway features on a dataset, and word its results as findings."""

from collections.abc import Iterator, Sequence
from typing import Any

from leaktight.core import Finding
from leaktight.cost import Detection, Mitigation
from leaktight.linkage.entities import drop_duplicate_rows, select_independent_rows
from leaktight.rules.common.candidates import LeakageCandidates
from leaktight.rules.common.levels import ColumnLevels
from leaktight.rules.common.messages import format_availability_question, format_drop_fix, format_percent
from leaktight.rules.giveaway_feature.candidates import find_candidates
from leaktight.rules.giveaway_feature.comparison import Comparison, Verdict, evaluate_candidates
from leaktight.rules.giveaway_feature.dependencies import describe_dependency
from leaktight.rules.giveaway_feature.thresholds import Thresholds
from leaktight.tables import Dataset

THRESHOLDS = Thresholds()


def detect_unavailable_features(rule_name: str, features: Sequence[str]) -> Iterator[Detection]:
    for name in features:
        message = "It is a feature, although it is declared unknown at the time of prediction."
        finding = Finding(rule_name, "leak", message, format_drop_fix([name]), columns=(name,))
        yield Detection(finding, Mitigation(drop_columns=(name,)))


def detect_giveaway_features(rule_name: str, dataset: Dataset, scope: LeakageCandidates) -> Iterator[Detection]:
    """Report functional dependencies, then evaluate the other candidates without those columns."""
    assert dataset.target is not None
    sample = dataset.sample.labelled
    distinct = drop_duplicate_rows(sample, dataset)
    target, features = ColumnLevels(distinct, dataset.target.name), []
    # A model that memorizes the target by entity would mask every candidate.
    entity_columns = {entity.columns[0] for entity in scope.constant_target_entities}
    other_features = set(dataset.features) - scope.identifiers - entity_columns
    for name in scope.get_remaining_features(dataset):
        if description := describe_dependency(ColumnLevels(distinct, name), target):
            other_features.remove(name)
            yield _build_detection(rule_name, name, "suspect", description, {})
        else:
            features.append(name)
    if dataset.target.has_classes:  # The rows of an entity with a constant label count as one.
        sample = select_independent_rows(sample, dataset, scope.constant_target_entities)
    identifiers = scope.identifiers.intersection(dataset.features) - scope.trusted_features
    candidates = find_candidates(sample, features, identifiers, THRESHOLDS)
    for comparison, verdict in evaluate_candidates(sample, candidates, other_features, dataset.seed, THRESHOLDS):
        yield _build_detection(rule_name, comparison.candidate.name, verdict, *_describe_comparison(comparison))


def _describe_comparison(comparison: Comparison) -> tuple[str, dict[str, Any]]:
    candidate, other_score = comparison.candidate, max(0, 1 - comparison.other_error)
    evidence: dict[str, Any] = {"alone": 1 - candidate.error, "others": other_score}
    if candidate.region is None:
        return f"{candidate.description} The other features together explain {format_percent(other_score)}.", evidence
    evidence["share_of_class"] = float(candidate.estimate[candidate.actual > 0].mean())
    evidence["share_of_others"] = float(candidate.estimate[candidate.actual == 0].mean())
    message = f"{candidate.description} The other features reach a balanced accuracy of {format_percent(other_score)}."
    return message, evidence | ({"word": candidate.word} if candidate.word else {})


def _build_detection(rule_name: str, name: str, verdict: Verdict, message: str, evidence: dict[str, Any]) -> Detection:
    is_note = verdict == "note"
    finding = Finding(
        rule_name,
        verdict,
        f"{message} Those rows barely move the score." if is_note else message,
        format_drop_fix([name]),
        question=format_availability_question([name]),
        columns=(name,),
        evidence=evidence,
    )
    return Detection(finding, Mitigation() if is_note else Mitigation(drop_columns=(name,)))
