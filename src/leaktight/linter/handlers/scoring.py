"""Emitting the events of fits, predictions and metrics."""

from dataclasses import replace
from typing import cast

from leaktight.dataflow import (
    FitEvent,
    LineageStep,
    LookAheadEvent,
    ModelInput,
    ResampleEvent,
    ScoreEvent,
    ScoreKind,
    SelectionEvent,
    SplitEvent,
    TransformFitEvent,
    TransformKind,
)
from leaktight.dataflow.semantics import arguments
from leaktight.linter.domain.conversion import extract_frame
from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_summary
from leaktight.linter.domain.lineage import Lineage, LineageFlag
from leaktight.linter.domain.rows import RowPartition, SymbolicRows
from leaktight.linter.domain.state import AbstractCall, AnalysisState
from leaktight.linter.handlers.targets import compare_with_target, find_label_only_steps


def get_training_rows(fit: FitEvent) -> SymbolicRows:
    return cast("SymbolicRows", fit.inputs.rows)


def emit_fit(call: AbstractCall, name: str, features: AbstractFrame, labels: AbstractFrame | None) -> FitEvent:
    """Emit the fit of model `name`. The first two arguments of `call`, if any, name the features and the labels."""
    state, labels = call.state, labels or features.labels
    is_autoencoder = call.get_argument_text(0, default="X") == call.get_argument_text(1, default="y")
    comparison = compare_with_target(features, None if is_autoencoder else labels)
    features_name = call.get_argument_text(0, "X", "x", default=state.variable_names.get(features.rows, "X"))
    fit = FitEvent(
        call.span,
        ModelInput(features.rows, comparison.steps, features_name),
        name,
        target_columns=labels.column_names if labels else frozenset(),
        target_name=call.get_argument_text(arguments.LABELS, default="y"),
        target_features=comparison.target_features,
        has_exact_target=comparison.has_exact_target,
    )
    state.enclosing_loops[fit] = set(state.loops)
    state.label_steps[fit] = labels.lineage.steps if labels else frozenset()
    state.events.append(fit)
    return fit


def emit_score(call: AbstractCall, fit: FitEvent, features: AbstractFrame, kind: ScoreKind, name: str) -> ScoreEvent:
    """Emit that the model of `fit` was applied to `features`, which the code calls `name`."""
    state, rows, steps = call.state, features.rows, features.lineage.steps
    if features.has_unknown_selection:  # Assume that it excludes the same columns as in training, such as the labels.
        steps = frozenset(step for step in steps if step in fit.inputs.steps or _is_refit(step, fit))
    harmless_steps = _find_within_group_fits(call, fit, rows)
    harmless_steps |= find_label_only_steps(features, fit.target_columns, state.label_steps[fit])
    fit.inputs.steps -= harmless_steps
    row_selection_steps = _find_row_selection_steps(fit, rows) - _find_unsplit_duplications(state, rows)
    is_batch = features.is_loop_item
    name = state.variable_names.get(rows, name) if is_batch else name
    inputs = ModelInput(rows, (steps - harmless_steps) | row_selection_steps, name)
    if not is_batch:
        _emit_implicit_split(state, get_training_rows(fit), rows)
    return _record_score(state, ScoreEvent(call.span, fit, inputs, kind), is_batch=is_batch)


def emit_internal_score(call: AbstractCall, fit: FitEvent, kind: ScoreKind) -> ScoreEvent:
    """Emit a score on rows that the library holds out itself, such as an out-of-bag score."""
    call.state.events.append(score := ScoreEvent(call.span, fit, ModelInput(SymbolicRows.create_source()), kind))
    return score


def _find_within_group_fits(call: AbstractCall, fit: FitEvent, test_rows: SymbolicRows) -> set[LineageStep]:
    """Return the group statistics of features whose groups the split keeps intact. They never cross the split."""
    subsets = test_rows.find_extra_subsets(get_training_rows(fit))
    intact_columns = {name for partition, _ in subsets for name in partition.group_columns}
    if groups := extract_frame(call.get_argument("groups")):
        intact_columns |= groups.column_names
    return {
        step
        for step, keys in call.state.group_keys.items()
        if keys & intact_columns and not step.columns & fit.target_columns
    }


def _is_refit(step: LineageStep, fit: FitEvent) -> bool:
    return isinstance(step, TransformFitEvent) and not step.rows.has_overlap(fit.inputs.rows)


def _record_score(state: AnalysisState, score: ScoreEvent, *, is_batch: bool, is_adjusted: bool = False) -> ScoreEvent:
    """Append `score` to the events, and determine whether it represents many candidates.

    `is_batch` means that each loop iteration scores only some of the rows. `is_adjusted` means that the predictions
    were thresholded or ensembled.
    """
    state.events.append(score)
    score_loops = state.find_loops_reusing(cast("SymbolicRows", score.inputs.rows))
    fit_loops = state.enclosing_loops[score.fit]
    score.is_repeated = bool(score_loops & fit_loops)
    varies_by_iteration = is_adjusted or fit_loops.difference(state.loops)
    if score.is_repeated or (score_loops and not is_batch and varies_by_iteration):
        state.candidate_scores.add(score)
    if state.provisional_scores and score.is_held_out:
        _supersede_provisional_scores(state, score)
    search = state.searches.get(score.fit)
    if search and score.kind is ScoreKind.METRIC and search.inputs.rows.has_overlap(score.inputs.rows):
        state.events.append(SelectionEvent(search.span, (score,), "a hyperparameter"))
    return score


def _supersede_provisional_scores(state: AnalysisState, test_score: ScoreEvent) -> None:
    """Drop all but resampling steps from `validation_split` scores: beside `test_score`, they only guide training."""
    train_rows = get_training_rows(test_score.fit)
    has_same_source = cast("SymbolicRows", test_score.inputs.rows).sources & train_rows.sources
    if test_score.kind is not ScoreKind.METRIC and not (test_score.kind is ScoreKind.PREDICTION and has_same_source):
        return
    for score in list(state.provisional_scores):
        if test_score.fit.inputs.rows.has_overlap(score.inputs.rows):
            state.provisional_scores.remove(score)
            resampling_steps = frozenset(step for step in score.steps if isinstance(step, ResampleEvent))
            score.fit.inputs.steps = score.inputs.steps = resampling_steps
            if not resampling_steps and score in state.events:
                state.events.remove(score)


def _find_unsplit_duplications(state: AnalysisState, test_rows: SymbolicRows) -> set[LineageStep]:
    """Return the steps whose duplicates stay in one subset: all under a grouped split, adjacent ones if unshuffled."""
    events = state.events if state.row_duplication_steps else []
    splits = [event for event in events if isinstance(event, SplitEvent) and event.test.contains_all(test_rows)]
    if any(split.is_grouped for split in splits):
        return set(state.row_duplication_steps)
    is_shuffled = any(split.is_shuffled for split in splits)
    return {step for step, is_adjacent in state.row_duplication_steps.items() if is_adjacent and not is_shuffled}


def _find_row_selection_steps(fit: FitEvent, test_rows: SymbolicRows) -> set[LineageStep]:
    """Return the steps that selected the training or test rows, except for one that defines the split itself."""
    train_rows = get_training_rows(fit)

    def is_train_test_split(partition: RowPartition) -> bool:
        subsets = train_rows.find_extra_subsets(test_rows) | test_rows.find_extra_subsets(train_rows)
        contains_both = partition.parent.contains_all(train_rows) and partition.parent.contains_all(test_rows)
        return contains_both and any(partition is other for other, _ in subsets)

    def can_leak(partition: RowPartition | None, step: LineageStep) -> bool:
        if partition is None or isinstance(step, LookAheadEvent):
            return partition is None
        if isinstance(step, ResampleEvent):
            return bool(partition.class_columns & fit.target_columns)
        if step.columns & fit.target_columns and "value_counts" in step.name:
            return False  # Dropping rare classes defines the task.
        return not is_train_test_split(partition)

    test_steps = {step for partition, step in test_rows.selection_steps if can_leak(partition, step)}
    train_steps = (step for partition, step in train_rows.selection_steps if can_leak(partition, step))
    # Undersampling only the training rows does not select test rows by their labels.
    return test_steps | {step for step in train_steps if not isinstance(step, ResampleEvent) or step.adds_rows}


def _emit_implicit_split(state: AnalysisState, train_rows: SymbolicRows, test_rows: SymbolicRows) -> None:
    """Emit the slice or mask that separates `test_rows` from `train_rows`. Only this use shows that it is a split."""
    for partition, _ in test_rows.find_extra_subsets(train_rows):
        if not partition.is_random and partition.parent.contains_all(train_rows):
            split = SplitEvent(partition.span, partition.parent, train_rows, test_rows)
            split.is_shuffled = split.is_time_series = partition.is_after_shuffle
            state.events.append(split)
            return


def emit_prediction(call: AbstractCall, fit: FitEvent, features: AbstractFrame, name: str) -> AbstractFrame:
    """Emit a prediction and return it. Unless it is out-of-fold, the model is a fitted step in its lineage."""
    score = emit_score(call, fit, features, ScoreKind.PREDICTION, name)
    prediction = create_prediction_frame(features, score)
    partitions = get_training_rows(fit).partitions
    if score.is_held_out and any(partition.is_fold or partition.is_moving for partition in partitions):
        return prediction
    return prediction.with_steps({TransformFitEvent(fit.span, TransformKind.MODEL, fit.inputs.rows, fit.name)})


def create_prediction_frame(features: AbstractFrame, score: ScoreEvent) -> AbstractFrame:
    lineage = Lineage(scores=frozenset({score}))
    return AbstractFrame(
        features.rows, ValueKind.TABLE, other_columns=lineage, loop_sequence_number=features.loop_sequence_number
    )


def emit_metric(call: AbstractCall, lineage: Lineage, *, is_curve: bool = False) -> AbstractFrame:
    """Emit a metric of each prediction in `lineage`. If `is_curve`, every threshold is a candidate."""
    metrics = set()
    is_adjusted = lineage.has_flag(LineageFlag.COARSENED) or len(lineage.scores) > 1
    predictions = [operand for operand in call.operands if operand.lineage.scores]
    for source in sorted(lineage.scores, key=lambda score: score.span.location.line):
        if source.kind is ScoreKind.PREDICTION:
            metric = ScoreEvent(call.span, source.fit, _get_scored_inputs(source, predictions), ScoreKind.METRIC)
            is_batch = any(frame.is_loop_item or frame.rows != source.inputs.rows for frame in predictions)
            metrics.add(_record_score(call.state, metric, is_batch=is_batch, is_adjusted=is_adjusted))
        elif source.is_cross_validated:
            call.state.events.append(ScoreEvent(call.span, source.fit, source.inputs, source.kind))
    if is_curve:
        call.state.candidate_scores |= metrics
    return create_summary(scores=metrics)


def _get_scored_inputs(source: ScoreEvent, predictions: list[AbstractFrame]) -> ModelInput:
    """Return the inputs of `source`, narrowed to the rows of `predictions` if all rows were predicted."""
    if source.is_held_out or not predictions or not source.inputs.rows.contains_all(predictions[0].rows):
        return source.inputs
    return replace(source.inputs, rows=predictions[0].rows)


def mark_absolute_errors(frame: AbstractFrame) -> AbstractFrame:
    """Return the absolute value or square of `frame`, which turns residuals into errors."""
    return frame.with_flag(LineageFlag.ERRORS) if frame.lineage.has_flag(LineageFlag.RESIDUALS) else frame


def mark_comparison(
    result: AbstractFrame, left: AbstractFrame, right: AbstractFrame, flag: LineageFlag
) -> AbstractFrame:
    """Return `result` with `flag` if exactly one operand holds predictions. The other is assumed to hold labels."""
    has_one_prediction = bool(left.lineage.scores) != bool(right.lineage.scores)
    return result.with_flag(flag) if left.has_rows and right.has_rows and has_one_prediction else result
