"""Comparisons of predictions with labels outside a library's metric functions."""

from dataclasses import replace

import numpy as np

from leaktight.dataflow import ScoreKind
from leaktight.tracing.handlers.scoring import handle_metric
from leaktight.tracing.provenance.event_log import PredictionTaint, TracedFit, TracedInput, TracedScore
from leaktight.tracing.provenance.operation import Operand, Operation
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.row_ids import RowIds
from leaktight.tracing.provenance.taints import TaintFlag, Taints, filter_by_type, get_source_columns, union_taints


def mark_comparison(operation: Operation, provenance: Provenance) -> Provenance:
    """Add `TaintFlag.COMPARED` if `operation` compares predictions with a column that is not a prediction."""
    tables = [operand for operand in operation.operands if operand.rows is not None or type(operand.value) is list]
    is_prediction = [bool(filter_by_type(table.taints, PredictionTaint)) for table in tables]
    return provenance.with_taints({TaintFlag.COMPARED}) if any(is_prediction) and not all(is_prediction) else provenance


def mark_compared_predictions(operation: Operation) -> None:
    """Mark each prediction that `operation` combines with its labels, since the result may be a custom metric."""
    taints = union_taints(operand.provenance.all_taints for operand in operation.operands)
    for prediction in filter_by_type(taints, PredictionTaint):
        if _contains_labels(taints, prediction.score.fit):
            prediction.score.is_compared = True


def _contains_labels(taints: Taints, fit: TracedFit) -> bool:
    return bool(taints & (get_source_columns(fit.label_taints) | fit.target_columns))


def handle_association_metric(operation: Operation) -> Provenance | None:
    """Handle a correlation or a contingency table as a metric, if it pairs predictions with their labels."""
    predictions = [filter_by_type(operand.taints, PredictionTaint) for operand in operation.args]
    if len(predictions) != 2 or all(predictions) or not any(predictions):
        return None
    fit, labels = max(predictions, key=len)[0].score.fit, operation.args[1 if predictions[0] else 0]
    return handle_metric(operation) if _contains_labels(labels.taints, fit) else None


def handle_grouped_metric(operation: Operation, groups: Operand, rows: RowIds, codes: RowIds) -> Provenance | None:
    """Handle a metric per group. Groups with no training row, such as one named "test", give a separate score."""
    for prediction in filter_by_type(groups.taints, PredictionTaint)[:1]:
        is_train = prediction.score.fit.inputs.rows.contains_each(rows)
        if is_train.any() and (is_held_out := ~np.isin(codes, codes[is_train])).any():
            held_out_groups = Operand(operation, groups.value)
            held_out_groups.provenance = replace(groups.provenance, rows=rows[is_held_out])
            handle_metric(operation, [held_out_groups])
    return handle_metric(operation, [groups])


def record_out_of_bag_score(operation: Operation, fit: TracedFit) -> None:
    """Record a forest's out-of-bag score, with no lineage steps, since the rows of each tree are unknown."""
    inputs = TracedInput(fit.inputs.rows, name=fit.inputs.name)
    score = TracedScore(operation.hook.span, replace(fit, inputs=inputs), inputs, ScoreKind.FOLDS)
    operation.state.log.add_event(score)
