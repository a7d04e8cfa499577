"""Model inputs, predictions, and the metrics computed from them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leaktight.dataflow import ScoreEvent, ScoreKind, SelectionEvent, TransformKind
from leaktight.dataflow.semantics import Effect, arguments
from leaktight.tracing.handlers.model_selection import record_selection
from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.estimator_introspection import find_used_columns
from leaktight.tracing.provenance.event_log import (
    FinalEvaluation,
    MetricTaint,
    PredictionTaint,
    TracedFit,
    TracedInput,
    TracedScore,
)
from leaktight.tracing.provenance.operation import Operand, Operation
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.roles import DatasetRole, FittedRole
from leaktight.tracing.provenance.row_ids import RowSet, are_later_rows
from leaktight.tracing.provenance.row_matching import link_aligned_rows
from leaktight.tracing.provenance.taints import (
    NO_TAINTS,
    CurrentRowRead,
    GroupStatistic,
    LabelFingerprint,
    ModelTables,
    PermutationImportance,
    SourceColumn,
    Taints,
    filter_by_type,
    get_fitted_steps,
    get_origin_columns,
    union_taints,
)

UNTRACKED_INPUT_REASON = "the input rows of this model could not be tracked"
_FINGERPRINT_ROW_COUNT = 50  # Leading rows. Two different label columns rarely agree on this many.
_MIN_NEAR_PERFECT_SCORE = 0.99  # On a 0 to 1 scale. From here, the post-run audit also fits its own model.


def capture_tables(features: Operand, labels: Operand | None) -> ModelTables:
    """Return the tables of a model call. A frame is copied shallowly, so that columns added later are excluded."""
    if type(features.role) is DatasetRole:
        return features.role.tables
    table = features.value.copy(deep=False) if features.kind == "frame" else features.value
    return ModelTables(table, labels and labels.value, features.provenance)


def record_fit(
    operation: Operation, estimator: Any, name: str, features: Operand, labels: Operand | None
) -> tuple[TracedFit, ModelTables]:
    dataset = features.role if type(features.role) is DatasetRole else None
    labels = labels if labels and labels.ensure_rows().rows is not None else None
    label_taints = dataset.label_taints if dataset else labels.taints if labels else NO_TAINTS
    if labels and labels.rows is not None and features.rows is not None:
        link_aligned_rows(labels.rows, features.rows, features.taints)
    origins = get_origin_columns(label_taints)
    is_surrogate = not origins and bool(filter_by_type(label_taints, PredictionTaint))  # It fits predictions.
    fit = TracedFit(
        operation.hook.span,
        TracedInput(RowSet()),
        name or "model",
        origins if len(origins) == 1 else frozenset(),
        (labels and labels.source_text) or "y",
        used_columns=find_used_columns(estimator, features.provenance.labels),
        label_taints=label_taints,
        is_supervised=bool(labels or dataset) and not is_surrogate,
        is_baseline=type(estimator).__name__.startswith("Dummy"),
        label_fingerprint=_compute_label_fingerprint(features, labels),
        has_later_labels=labels is not None and are_later_rows(labels.rows, features.rows),
    )
    fit.inputs = create_model_input(features, fit)
    operation.state.log.add_event(fit)
    operation.state.store.collect_garbage()
    return fit, capture_tables(features, labels)


def _compute_label_fingerprint(table: Operand, labels: Operand | None) -> LabelFingerprint | None:
    """Return the leading row ids and label ranks. Ranks stay equal if a candidate recodes or rescales its labels."""
    if table.rows is None or labels is None or labels.rows is None or labels.kind == "sparse":
        return None
    indexer = labels.value.iloc if labels.kind in value_types.PANDAS_KINDS else labels.value
    head = np.asarray(indexer[:_FINGERPRINT_ROW_COUNT])
    _, ranks = np.unique(head.astype(str) if head.dtype == object else head, return_inverse=True)
    return table.rows[:_FINGERPRINT_ROW_COUNT].tobytes(), ranks.tobytes()


def create_model_input(features: Operand, fit: TracedFit) -> TracedInput:
    """Return the rows and taints that the model of `fit` receives from `features`."""
    table = features.ensure_rows()
    labels: Sequence[Hashable] = fit.used_columns or list(table.column_taints)
    column_taints = (_drop_label_steps(table.column_taints.get(label, NO_TAINTS), fit) for label in labels)
    taints = table.taints | union_taints(column_taints)
    if not fit.has_later_labels:
        reads = filter_by_type(taints, CurrentRowRead)
        taints |= {read.look_ahead for read in reads if read.uses_target(fit.target_columns)}
    name = table.role.name if type(table.role) is DatasetRole else features.source_text
    taints = frozenset(taint for taint in taints if not isinstance(taint, PredictionTaint | SourceColumn | str))
    return TracedInput(RowSet(table.rows), name=name or "X", taints=taints, row_taints=table.row_taints)


def _drop_label_steps(taints: Taints, fit: TracedFit) -> Taints:
    """Remove the steps that define the labels from the `taints` of a feature that derives from the labels."""
    origins = get_origin_columns(taints).union(
        *(statistic.columns for statistic in filter_by_type(taints, GroupStatistic))
    )
    derives_from_labels = any(origin.partition(",")[0] in fit.target_columns for origin in origins)
    return taints - get_fitted_steps(fit.label_taints) if derives_from_labels else taints


def handle_predict(operation: Operation) -> Provenance | None:
    model, features = operation.require_receiver(), operation.get_argument(arguments.FEATURES)
    score = _create_score(operation, model, features, ScoreKind.PREDICTION)
    if score is None or features is None:
        return None
    # A prediction on held-out rows is a valid feature. One on training rows depends on the fit.
    taints = NO_TAINTS if score.is_held_out else model.provenance.taints
    if score.is_held_out or score.fit.is_supervised:
        operation.state.log.add_event(score)
        operation.state.has_predictions = True
        taints |= {PredictionTaint(score, model.role.tables, capture_tables(features, None))}
    return Provenance(features.rows if operation.result_row_count else None, taints)


def handle_score(operation: Operation) -> Provenance | None:
    """Handle a model's `score` method."""
    model, features = operation.receiver, operation.get_argument(arguments.FEATURES)
    labels = operation.get_argument(arguments.LABELS)
    score = _create_score(operation, model, features, ScoreKind.METRIC)
    if not (score and model and features) or not (score.fit.is_supervised or (labels and score.is_held_out)):
        return None
    record_evaluation(operation, score, model.role.tables, capture_tables(features, labels))
    return Provenance.from_taint(MetricTaint((score,), optimum=_infer_optimum(operation.name)))


def handle_scorer(operation: Operation) -> Provenance | None:
    """Handle a scorer or a score display, which takes the model as its first argument."""
    operation.receiver, operation.args = operation.get_argument(arguments.ESTIMATOR), operation.args[1:]
    return handle_score(operation)


def _create_score(
    operation: Operation, model: Operand | None, features: Operand | None, kind: ScoreKind
) -> TracedScore | None:
    """Return the event of applying `model` to `features`, and record any selection made on those rows."""
    role = model and model.role
    if type(role) is not FittedRole or role.fit is None:
        if not operation.is_user_call:
            operation.report_untracked("the fit of this model was not traced")
        return None
    if features is None or features.ensure_rows().rows is None:
        operation.report_untracked(UNTRACKED_INPUT_REASON)
        return None
    score = TracedScore(operation.hook.span, role.fit, create_model_input(features, role.fit), kind)
    searches = (step for step in get_fitted_steps(role.parameter_taints) if not step.is_manual)
    subjects = dict.fromkeys(searches, "each hyperparameter")
    subjects |= dict.fromkeys(filter_by_type(features.taints, PermutationImportance), "the set of features")
    for step, subject in subjects.items():
        if score.is_held_out and step.rows.contains_all(score.inputs.rows):
            operation.state.log.add_event(SelectionEvent(step.span, (score,), subject))
    for base_prediction in filter_by_type(features.taints | role.fit.label_taints, PredictionTaint):
        base_prediction.score.ensemble_fit = role.fit
    return score


def record_evaluation(operation: Operation, score: TracedScore, train: ModelTables, test: ModelTables | None) -> None:
    has_test_set = test and score.is_held_out and not score.is_cross_validated and test.labels is not None
    is_numeric = issubclass(type(operation.result), float) or operation.result_kind == "array"
    is_score = is_numeric and operation.name.endswith("score")
    is_near_perfect = is_score and _MIN_NEAR_PERFECT_SCORE <= np.mean(operation.result) <= 1
    operation.state.log.add_evaluation(FinalEvaluation(score, train, test if has_test_set else None, is_near_perfect))


def handle_metric(operation: Operation, operands: Sequence[Operand] | None = None) -> Provenance | None:
    """Handle a library metric, or an aggregate of predictions that were compared with labels."""
    operands = operation.operands if operands is None else operands
    predicted = next((operand for operand in operands if filter_by_type(operand.taints, PredictionTaint)), None)
    if predicted is None:
        return _handle_metric_without_predictions(operation, operands)
    labels = next((operand for operand in operands if operand is not predicted and operand.kind), None)
    # Predictions that were thresholded at a point of a curve have that curve's taint.
    curves = frozenset(metric for metric in filter_by_type(predicted.taints, MetricTaint) if metric.curve_name)
    record_selection(operation, curves)
    scored_rows = RowSet(predicted.rows)
    predictions = filter_by_type(predicted.taints, PredictionTaint)
    overlapping = [prediction for prediction in predictions if prediction.score.inputs.rows.has_overlap(scored_rows)]
    event_order = operation.state.log.get_event_order()
    predictions = sorted(overlapping or predictions, key=lambda item: event_order.get(item.score, len(event_order)))
    scores = tuple(_record_metric(operation, prediction, scored_rows, labels) for prediction in predictions)
    if len({score.fit for score in scores}) > 1:
        for score in (*scores, *(prediction.score for prediction in predictions)):
            score.ensemble_fit = scores[0].fit
    curve_name = operation.name if operation.effect is Effect.METRIC_CURVE else ""
    fingerprint = _compute_label_fingerprint(predicted, labels)
    provenance = Provenance.from_taint(MetricTaint(scores, curve_name, _infer_optimum(operation.name), fingerprint))
    for item in operation.result if type(operation.result) is tuple else ():
        operation.set_provenance(item, provenance)
    return provenance


def _handle_metric_without_predictions(operation: Operation, operands: Sequence[Operand]) -> Provenance | None:
    """Handle a metric of untraced predictions or of a feature column. The latter ranks that feature."""
    if operation.enclosing is None or not operation.enclosing.callee:
        operation.report_untracked("the predictions of this metric were not traced")
        for score in filter_by_type(operation.state.log.events, ScoreEvent):  # The metric may be of any of them.
            score.is_compared = True
    rows = next((operand.rows for operand in reversed(operands) if operand.rows is not None), None)
    if rows is None:
        return None
    return Provenance.from_taint(operation.create_statistic(TransformKind.SELECTION, rows))


def _infer_optimum(metric_name: str) -> str | None:
    if metric_name.endswith(("_error", "_loss", "_deviance")):
        return "min"
    return "max" if metric_name.endswith("score") else None


def _record_metric(
    operation: Operation, prediction: PredictionTaint, scored_rows: RowSet, labels: Operand | None
) -> TracedScore:
    inputs, predicted_rows = prediction.score.inputs, prediction.score.inputs.rows
    is_subset = predicted_rows.has_overlap(scored_rows) and not scored_rows.contains_all(predicted_rows)
    if is_subset:
        inputs = replace(inputs, rows=predicted_rows & scored_rows, steps=frozenset())
    kind = ScoreKind.FOLDS if prediction.score.is_cross_validated else ScoreKind.METRIC
    score = TracedScore(operation.hook.span, prediction.score.fit, inputs, kind)
    has_all_rows = not is_subset and scored_rows.row_count == predicted_rows.row_count
    test_tables = replace(prediction.test_tables, labels=labels.value if labels and has_all_rows else None)
    record_evaluation(operation, score, prediction.train_tables, test_tables)
    return score
