"""Constructing, fitting and applying transformers and models."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from leaktight.dataflow import ScoreKind, SelectionEvent, TransformFitEvent, TransformKind
from leaktight.dataflow.semantics import Argument, Effect, arguments, estimators, get_names
from leaktight.dataflow.semantics.estimators import EstimatorRole
from leaktight.tracing.handlers import cross_validation, scoring
from leaktight.tracing.instrumentation.callees import get_package
from leaktight.tracing.provenance import estimator_introspection as introspection
from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.event_log import TracedFit, TracedScore
from leaktight.tracing.provenance.operation import Operand, Operation
from leaktight.tracing.provenance.propagation import align_columns, propagate_provenance
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.roles import DatasetRole, FittedRole
from leaktight.tracing.provenance.row_ids import RowSet, get_row_set
from leaktight.tracing.provenance.taints import NO_TAINTS, ModelTables, get_fitted_steps, union_taints

_COLUMN_SUBSCRIPT = re.compile(r"""\w+(\[\[?["'][^][]*]?])""")  # Captures `[["age"]]` in `df[["age"]]`.
_SUBSET_INDICES = Argument(0, ("used_indices",))


def handle_fit(operation: Operation) -> Provenance | None:
    estimator, features = operation.require_receiver(), operation.get_table_argument(arguments.FEATURES)
    is_model, store = introspection.can_predict(estimator.value), operation.state.store
    if features is None:
        if is_model:
            operation.report_untracked(scoring.UNTRACKED_INPUT_REASON)
        return None
    if introspection.has_user_class(estimator.value) and operation.is_user_call:
        # Its `fit` method was traced. It counts as a model only if that produced no event, such as a library fit.
        has_inner_events = operation.state.log.counts.total() > operation.saved_state
        if has_inner_events or not is_model:
            return None
    fitted = (_fit_model if is_model else _fit_transformer)(operation, estimator, features)
    store.set_provenance(estimator.value, fitted)
    for step in introspection.iter_leaf_estimators(estimator.value):  # A pipeline refits its steps in place.
        if step is not estimator.value:
            store.remove_value(step)
    is_applied = operation.name in get_names(Effect.FIT_TRANSFORM)
    return _apply_estimator(operation, fitted, features) if is_applied else None


def _get_fitted_role(estimator: Operand) -> FittedRole:
    return estimator.role if type(estimator.role) is FittedRole else FittedRole()


def _create_transform_step(operation: Operation, estimator: Operand, features: Operand) -> TransformFitEvent | None:
    kind, is_certain = introspection.infer_transform_kind(estimator.value)
    if kind is None:
        return None
    rows = RowSet(features.rows)
    if operation.name == "partial_fit":
        for earlier_step in get_fitted_steps(estimator.provenance.taints):
            rows |= get_row_set(earlier_step)
    is_cross_fitted = any(
        estimators.is_cross_fitting(get_package(leaf), type(leaf).__name__, operation.name)
        for leaf in introspection.iter_leaf_estimators(estimator.value)
    )
    span, name = operation.hook.span, estimator.source_text or type(estimator.value).__name__
    step = TransformFitEvent(span, kind, rows, name, is_cross_fitted=is_cross_fitted, is_certain=is_certain)
    if match := _COLUMN_SUBSCRIPT.fullmatch(features.source_text):
        step.column_subscript = match[1]
    return step


def _fit_transformer(operation: Operation, estimator: Operand, features: Operand) -> Provenance:
    steps = get_fitted_steps(operation.returned_taints)
    steps |= {step for step in get_fitted_steps(_get_fitted_role(estimator).parameter_taints) if step.is_manual}
    if own_step := _create_transform_step(operation, estimator, features):
        steps |= {own_step}
    if operation.state.entities.declared and any(step.is_cross_fitted for step in steps):
        operation.report_untracked("it cross-fits on internal folds, which may divide the groups")
    return Provenance(taints=steps, role=FittedRole(rows=features.rows))


def _fit_model(operation: Operation, estimator: Operand, features: Operand) -> Provenance:
    model, previous = estimator.value, _get_fitted_role(estimator)
    labels, attributes = operation.get_argument(arguments.LABELS), introspection.get_attributes(model)
    fit, tables = scoring.record_fit(operation, model, estimator.source_text, features, labels)
    if operation.name == "partial_fit" and previous.fit:
        fit.inputs.rows |= previous.fit.inputs.rows
    if introspection.get_role(model) is EstimatorRole.SEARCH:
        split = cross_validation.create_split(operation, attributes.get("cv"), features.provenance)
        operation.state.log.add_event(split)
        cross_validation.record_fold_score(operation, fit, tables, ScoreKind.SEARCH)
    elif introspection.has_internal_split(model):
        operation.report_untracked(cross_validation.INTERNAL_SPLIT_REASON)
    _record_validation(operation, fit, attributes)
    kind, _ = introspection.infer_transform_kind(model)
    if not kind or kind is TransformKind.STATISTIC or introspection.get_role(model) is EstimatorRole.PIPELINE:
        kind = TransformKind.MODEL
    step = TransformFitEvent(operation.hook.span, kind, fit.inputs.rows, fit.name)
    return Provenance(taints=frozenset({step}), role=FittedRole(previous.parameter_taints, features.rows, fit, tables))


def handle_train_booster(operation: Operation) -> Provenance | None:
    """Handle the `train` and `cv` functions of LightGBM and XGBoost."""
    features = operation.get_argument(arguments.BOOSTER_DATASET)
    if features is None or features.rows is None:
        operation.report_untracked(scoring.UNTRACKED_INPUT_REASON)
        return None
    name = operation.hook.targets[0] if operation.hook.targets else "model"
    fit, tables = scoring.record_fit(operation, None, name, features, None)
    if operation.effect is Effect.CROSS_VALIDATE_BOOSTER:
        return Provenance.from_taint(cross_validation.record_fold_score(operation, fit, tables, ScoreKind.FOLDS))
    parameters = operation.get_option(arguments.BOOSTER_PARAMETERS)
    _record_validation(operation, fit, parameters if type(parameters) is dict else {})
    step = TransformFitEvent(operation.hook.span, TransformKind.MODEL, fit.inputs.rows, name)
    return Provenance(taints=frozenset({step}), role=FittedRole(NO_TAINTS, features.rows, fit, tables))


def handle_dataset(operation: Operation) -> Provenance | None:
    """Handle the constructor of a container such as LightGBM's `Dataset`."""
    if not (features := operation.get_table_argument(arguments.DATASET_FEATURES)):
        return None
    labels = operation.get_argument(arguments.DATASET_LABELS)
    label_taints, tables = labels.taints if labels else NO_TAINTS, scoring.capture_tables(features, labels)
    return replace(features.provenance, role=DatasetRole(features.source_text, label_taints, tables))


def handle_dataset_subset(operation: Operation) -> Provenance | None:
    dataset, positions = operation.require_receiver(), value_types.to_array(operation.get_option(_SUBSET_INDICES))
    if dataset.rows is None or positions is None:
        return None
    role = replace(dataset.role, tables=ModelTables())
    return replace(dataset.provenance, rows=dataset.rows[sorted(positions)], role=role)


def _record_validation(operation: Operation, fit: TracedFit, parameters: dict[str, Any]) -> None:
    """Record a score for each held-out validation set of `fit`, and a selection if it stops early on the last."""
    operands = [operation.keywords[keyword] for keyword in estimators.VALIDATION_KEYWORDS & operation.keywords.keys()]
    if operation.effect is Effect.TRAIN_BOOSTER:
        positional = operation.get_argument(replace(arguments.BOOSTER_VALIDATION_SETS, keywords=()))
        operands += filter(None, [positional])
    tables = [table for operand in operands for table in _iter_validation_features(operation, operand)]
    span = operation.hook.span
    scores = [TracedScore(span, fit, scoring.create_model_input(table, fit), ScoreKind.VALIDATION) for table in tables]
    scores = [score for score in scores if score.is_held_out]
    for score in scores:
        operation.state.log.add_event(score)
    options = parameters | parameters.get("_other_params", {})
    options |= {keyword: operand.value for keyword, operand in operation.keywords.items()}
    callbacks = [*(parameters.get("callbacks") or ()), *(operation.get_option(arguments.CALLBACKS) or ())]
    has_stopping_option = any(options.get(keyword) for keyword in estimators.STOPPING_KEYWORDS)
    if scores and (has_stopping_option or any("EarlyStopping" in type(callback).__name__ for callback in callbacks)):
        operation.state.log.add_event(SelectionEvent(span, (scores[-1],), "the stopping point"))


def _iter_validation_features(operation: Operation, operand: Operand) -> Iterator[Operand]:
    """Yield the feature tables in `operand`, which is a table, a pair `(X, y)`, or a sequence of either."""
    if operand.rows is not None:
        yield operand
    elif type(operand.value) in (list, tuple) and operand.value:
        items = operation.wrap_values(operand.value)
        starts_with_table = type(operand.value) is tuple and items[0].rows is not None
        is_pair = starts_with_table and (len(items) == 1 or items[1].column_count is None)
        for item in items[:1] if is_pair else items:
            yield from _iter_validation_features(operation, item)


def handle_transform(operation: Operation) -> Provenance | None:
    estimator, features = operation.require_receiver(), operation.get_table_argument(arguments.FEATURES)
    if features is None:
        return propagate_provenance(operation)
    if introspection.has_user_class(estimator.value) and operation.state.store.get_provenance(operation.result):
        return None
    return _apply_estimator(operation, estimator.provenance, features)


def _apply_estimator(operation: Operation, estimator: Provenance, features: Operand) -> Provenance:
    table, row_count = features.provenance, operation.result_row_count
    if row_count is None:
        return Provenance(taints=estimator.taints | table.all_taints)
    if not table.has_row_count(row_count):
        return propagate_provenance(operation)
    if used_columns := introspection.find_used_columns(operation.require_receiver().value, table.labels):
        table = replace(table, taints=union_taints(map(table.get_column_taints, used_columns)), column_taints={})
    elif get_fitted_steps(estimator.taints, TransformKind.PROJECTION):
        table = table.flatten_columns()
    taints = estimator.taints | get_fitted_steps(operation.returned_taints)
    return align_columns(table, features.value, operation.result).with_taints(taints)


def handle_estimator_constructor(operation: Operation) -> Provenance | None:
    """Handle an estimator that wraps a fitted one, or whose hyperparameters come from a search or a statistic."""
    if operation.get_option(arguments.PREFIT) is True or operation.name == "FrozenEstimator":
        return next((operand.provenance for operand in operation.operands if type(operand.role) is FittedRole), None)
    parameter_taints = union_taints(operand.provenance.taints for operand in operation.operands if not operand.role)
    steps = get_fitted_steps(parameter_taints | operation.unpacked_taints)
    return Provenance(role=FittedRole(steps)) if steps else None
