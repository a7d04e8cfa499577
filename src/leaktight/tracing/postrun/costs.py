"""The score inflation of each code finding whose leak can be removed from the tables of the final evaluation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leaktight.core import CheckSkipped, Finding, LeaktightError, Score
from leaktight.dataflow import LookAheadEvent, ResampleEvent, TransformFitEvent
from leaktight.rules import (
    fitted_before_split,
    group_overlap,
    refitted_on_test,
    resampled_before_split,
    scored_on_training,
    time_overlap,
    tuned_on_test,
)
from leaktight.tracing.options import RunOptions
from leaktight.tracing.postrun.datasets import NO_TABLES_REASON, add_entity_column, audit_features, load_evaluation
from leaktight.tracing.provenance.entities import EntityColumns
from leaktight.tracing.provenance.event_log import FinalEvaluation
from leaktight.tracing.provenance.row_ids import RowSet
from leaktight.tracing.provenance.taints import CurrentRowRead, Taints, filter_by_type, union_taints
lazy from leaktight.cost import Detection, Mitigation, MitigationScorer, estimate_costs
lazy from leaktight.modeling import make_grouped_folds, resolve_metric, resolve_model
lazy from leaktight.tables import Dataset

type _Measurement = tuple[Score | None, Finding]  # The scores, and a finding with the `cost` or `cost_reason`.

_FOLD_COUNT = 5  # Without a test set. It is scikit-learn's default, and thus the most likely in the program.
_NEEDS_RAW_ROWS = "it would need the rows as they were before that step"
_NO_COST_REASONS = {
    fitted_before_split.RULE.name: _NEEDS_RAW_ROWS,
    refitted_on_test.RULE.name: _NEEDS_RAW_ROWS,
    scored_on_training.RULE.name: "it would need a score on rows that the model was not fitted on",
    tuned_on_test.RULE.name: "it would need test rows that were not used for the selection",
    time_overlap.RULE.name: "it would need the time column, which `leaktight audit --time` reads",
}
_OTHER_MODEL_REASON = "only the last model's tables are kept, and this leak is not in them"


def estimate_code_costs(
    findings: Sequence[Finding], evaluation: FinalEvaluation | None, entities: EntityColumns, options: RunOptions
) -> tuple[list[Finding], list[Score]]:
    """Return `findings` with a `cost` or a `cost_reason` on each alarm, and the scores behind the costs."""
    updated_findings, scores = [], []
    for finding in findings:
        try:
            if finding.is_alarm:
                score, measured = _measure_finding(finding, evaluation, entities, options)
                finding = replace(finding, cost=measured.cost, cost_reason=measured.cost_reason)
                scores += [score] if score and measured.cost else []
        except (CheckSkipped, LeaktightError) as reason:
            finding = replace(finding, cost_reason=str(reason))
        updated_findings.append(finding)
    return updated_findings, scores


def _measure_finding(
    finding: Finding, evaluation: FinalEvaluation | None, entities: EntityColumns, options: RunOptions
) -> _Measurement:
    if finding.rule in _NO_COST_REASONS:
        raise CheckSkipped(_NO_COST_REASONS[finding.rule])
    if evaluation is None or evaluation.train.provenance is None:
        raise CheckSkipped(NO_TABLES_REASON)
    if evaluation.score.span.location not in finding.affects:
        evaluation = replace(evaluation, test=None)  # Only folds of the training rows are contaminated.
    if finding.rule == group_overlap.RULE.name:
        return _measure_group_overlap(finding, evaluation, entities, options)
    if finding.rule == resampled_before_split.RULE.name:
        return _measure_oversampling(finding, evaluation, options)
    return _measure_leaky_columns(finding, evaluation, options)


def _measure_group_overlap(
    finding: Finding, evaluation: FinalEvaluation, entities: EntityColumns, options: RunOptions
) -> _Measurement:
    """Compare with a split that keeps each group on one side."""
    name = next((name for name in entities.names if (name,) == finding.columns), None)
    if name is None:
        raise CheckSkipped("it would need the groups; pass their column as `--group`")
    if extended := add_entity_column(evaluation, entities, name):
        dataset, _ = load_evaluation(extended, options, groups=(str(name),))
        report = audit_features(dataset, [finding.rule], options, measures_cost=True)
        for audited in report.findings:
            if audited.columns == finding.columns:
                return report.score, audited
    raise CheckSkipped(_OTHER_MODEL_REASON)


def _measure_oversampling(finding: Finding, evaluation: FinalEvaluation, options: RunOptions) -> _Measurement:
    """Compare with training without the synthetic rows. Both models are scored on original rows only."""
    tables = [partition.provenance for partition in evaluation.partitions]
    steps = filter_by_type(union_taints(table.row_taints for table in tables), ResampleEvent)
    steps = [step for step in steps if step.span.location == finding.location]
    synthetic_row_sets = filter_by_type((step.synthetic_rows for step in steps), RowSet)
    if not synthetic_row_sets:
        raise CheckSkipped("it would need the rows that were dropped" if steps else _OTHER_MODEL_REASON)
    ids = np.concatenate([table.rows for table in tables])
    is_synthetic = np.any([rows.contains_each(ids) for rows in synthetic_row_sets], axis=0)
    positions, train_count = np.arange(len(ids)), len(tables[0].rows)
    folds = [(positions[:train_count], positions[train_count:])]
    if not evaluation.test:
        folds = make_grouped_folds(positions, _FOLD_COUNT, options.seed)
    dataset, _ = load_evaluation(evaluation, options)
    dataset = replace(dataset, folds=tuple((train, test[~is_synthetic[test]]) for train, test in folds))
    return _measure_mitigation(finding, dataset, Mitigation(drop_rows=positions[is_synthetic]), options)


def _measure_leaky_columns(finding: Finding, evaluation: FinalEvaluation, options: RunOptions) -> _Measurement:
    """Compare with training without the columns that depend on the step of `finding`."""

    def has_leaky_step(taints: Taints) -> bool:
        target_columns, reads = evaluation.score.fit.target_columns, filter_by_type(taints, CurrentRowRead)
        spans = [taint.span for taint in taints if isinstance(taint, TransformFitEvent | LookAheadEvent)]
        spans += [read.look_ahead.span for read in reads if read.uses_target(target_columns)]
        return any(span.location == finding.location for span in spans)

    table = evaluation.train.provenance
    if not has_leaky_step(table.all_taints):
        raise CheckSkipped(_OTHER_MODEL_REASON)
    if leaky_names := {str(label) for label in table.labels or () if has_leaky_step(table.get_column_taints(label))}:
        dataset, _ = load_evaluation(evaluation, options)
        if leaky_features := tuple(name for name in dataset.features if name in leaky_names):
            return _measure_mitigation(finding, dataset, Mitigation(drop_columns=leaky_features), options)
    raise CheckSkipped("the features that contain this leak are unknown")


def _measure_mitigation(
    finding: Finding, dataset: Dataset, mitigation: Mitigation, options: RunOptions
) -> _Measurement:
    assert dataset.target
    metric = resolve_metric(options.metric, dataset.target.task)
    model = resolve_model(options.model, dataset.seed)
    model = replace(model, predicts_labels=metric.response == "label")
    scorer = MitigationScorer(dataset, model, [mitigation], [])
    score, [detection] = estimate_costs(scorer, [Detection(finding, mitigation)], metric)
    return score, detection.finding
