"""Select and run the handler of each operation."""

import weakref

from leaktight.dataflow.semantics import CallForm, Effect, get_effect, split_names
from leaktight.dataflow.semantics.estimators import BOOSTING_PACKAGES, PLOTTING_PACKAGES, SCORE_DISPLAYS, EstimatorRole
from leaktight.tracing.handlers import (
    assignment,
    combining,
    cross_validation,
    custom_metrics,
    files,
    fitting,
    grouping,
    indexing,
    loops,
    operators,
    polars_expressions,
    random_sampling,
    registry,
    scoring,
    simple_calls,
    windows,
)
from leaktight.tracing.handlers.registry import Handler
from leaktight.tracing.instrumentation.callees import get_class_attribute, get_package
from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.estimator_introspection import can_predict, get_role, has_user_class
from leaktight.tracing.provenance.operation import Operand, Operation
from leaktight.tracing.provenance.propagation import propagate_provenance
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.roles import DatasetRole, GroupByRole, LazyGroupByRole, WindowRole
from leaktight.tracing.provenance.taints import get_fitted_steps

_NUMERICAL_PACKAGES = split_names("numpy scipy pandas polars sklearn imblearn statistics builtins")
_IGNORED_PACKAGES = PLOTTING_PACKAGES | {"logging"}
_REPLAYED_CALLS = split_names("train_test_split shuffle permutation resample sample")
_CONTAINER_MUTATORS = split_names("append add extend insert update setdefault remove")
# Methods of grouped rows that return rows, not a statistic per group.
_UNAGGREGATED_EFFECTS = (*windows.ORDERED_EFFECTS, Effect.WINDOW, Effect.SAMPLE)


def prepare_call(operation: Operation) -> bool:
    """Save the state that the handler needs from before the call. Return whether the call is opaque.

    User code that runs inside an opaque call, such as a pipeline step during cross-validation, is not traced.
    """
    receiver = operation.receiver
    if operation.name in _REPLAYED_CALLS and operation.package in ("numpy", "random", "pandas", "sklearn"):
        random_sampling.save_generator(operation)
    if receiver and operation.effect is Effect.POP:
        receiver.provenance  # noqa: B018 (cache it before the call removes the column)
    if operation.effect in (Effect.CROSS_VALIDATE, Effect.PERMUTATION_IMPORTANCE):
        return operation.package == "sklearn"
    if not (receiver and _is_estimator(receiver.value)):
        return False
    operation.saved_state = operation.state.log.counts.total()
    return can_predict(receiver.value) and not has_user_class(receiver.value)


def dispatch_operation(operation: Operation) -> None:
    """Run the handler of a completed `operation`, and store the provenance of its result."""
    state, hook, receiver = operation.state, operation.hook, operation.receiver
    state.store.remove_keys((hook, *hook.targets))
    if receiver:
        is_mutating = hook.mutated_index == 0 and receiver.kind
        if is_mutating or (operation.name == "sort" and operation.result is None):
            operation.result = receiver.value
    result, handler = operation.result, _select_handler(operation)
    for operand in operation.operands[:2]:
        if operand.kind in value_types.FRAME_KINDS and operand.rows is not None:
            state.entities.record_frame(operand.value, operand.rows, operand.provenance.labels)
            state.last_frame = weakref.ref(operand.value) if operand.kind == "frame" else None
    if state.has_predictions and hook.form in ("call", "operator", "item") and not operation.is_user_call:
        custom_metrics.mark_compared_predictions(operation)
    provenance = handler(operation) if handler else None
    is_table = value_types.get_row_count(result) is not None
    returns_argument = not is_table and any(result is operand.value for operand in operation.args)
    if provenance is None or returns_argument:
        return
    operation.set_provenance(result, provenance)
    if hook.form == "operator" and result is operation.args[0].value:
        assignment.propagate_to_base_array(operation, result, provenance.all_taints)
    if hook.form == "operator" and provenance.rows is None:
        state.latest_results[hook] = provenance
        if operation.enclosing and not is_table:
            operation.enclosing.callback_taints |= get_fitted_steps(provenance.taints)


def _select_handler(operation: Operation) -> Handler | None:
    if operation.result_kind == "expression":
        return polars_expressions.handle_expression
    return _select_call_handler(operation) if operation.hook.form == "call" else _FORM_HANDLERS[operation.hook.form]


def _handle_item(operation: Operation) -> Provenance | None:
    base, key = operation.args
    if type(base.value).__name__ in ("RClass", "CClass") and type(key.value) is tuple:  # `np.r_` and `np.c_`
        return combining.handle_concat(operation, operation.wrap_values(key.value))
    return indexing.handle_subscript(operation)


def _is_estimator(value: object) -> bool:
    is_booster = get_package(value) in BOOSTING_PACKAGES and get_class_attribute(value, "predict")
    return bool(is_booster or get_class_attribute(value, "fit") or get_class_attribute(value, "fit_on_texts"))


def _select_call_handler(operation: Operation) -> Handler | None:
    name, package, receiver, effect = operation.name, operation.package, operation.receiver, operation.effect
    estimator_handler = registry.ESTIMATOR_HANDLERS.get(get_effect(name, CallForm.ESTIMATOR_METHOD))
    if estimator_handler and receiver and _is_estimator(receiver.value):
        return estimator_handler
    if operation.is_user_call or package in _IGNORED_PACKAGES:
        return None
    if receiver and (handler := _select_method_handler(operation, receiver)):
        return handler
    if handler := registry.ANY_PACKAGE_HANDLERS.get(effect):
        return handler
    if name == "Booster":  # Its constructor loads a model file.
        return files.handle_read
    if package in BOOSTING_PACKAGES and (handler := registry.BOOSTER_HANDLERS.get(effect)):
        return handler
    if name in ("join", "from_iterable") and package in ("builtins", "itertools"):
        return loops.handle_flatten
    # scikit-learn's `clone` copies only the parameters, so it is a constructor.
    if effect is Effect.COPY and name != "clone" and operation.operands and operation.result_row_count is None:
        return lambda operation: operation.operands[0].provenance
    if get_class_attribute(operation.result, "fit") or (receiver and name == "set_params"):
        return fitting.handle_estimator_constructor
    if package == "sklearn" and (handler := _select_sklearn_handler(operation)):
        return handler
    if package not in _NUMERICAL_PACKAGES:
        return simple_calls.handle_default
    if name == "duplicated":
        return simple_calls.handle_untainted_rows
    return registry.NUMERICAL_HANDLERS.get(effect, simple_calls.handle_default)


def _select_sklearn_handler(operation: Operation) -> Handler | None:
    if operation.hook.source_text.partition(".from_")[0].endswith(SCORE_DISPLAYS):
        return registry.SCORE_DISPLAY_HANDLERS.get(operation.effect)
    is_scorer = operation.receiver and type(operation.receiver.value).__name__.endswith("Scorer")
    if operation.name == "__call__" and is_scorer:
        return scoring.handle_scorer
    if operation.name.startswith("make_"):
        return random_sampling.handle_synthetic_dataset
    return registry.SKLEARN_HANDLERS.get(operation.effect)


def _select_method_handler(operation: Operation, receiver: Operand) -> Handler | None:
    name, effect, role = operation.name, operation.effect, receiver.role
    if random_sampling.is_random_generator(receiver.value):
        return random_sampling.handle_generator_method
    if value_types.is_container(receiver.value):
        return simple_calls.handle_container_method if name in _CONTAINER_MUTATORS else None
    is_split = get_effect(name, CallForm.ESTIMATOR_METHOD) is Effect.GENERATE_FOLDS
    if is_split and get_role(receiver.value) is EstimatorRole.SPLITTER:
        return cross_validation.handle_splitter
    if type(role) is WindowRole or (receiver.kind == "polars series" and effect is Effect.WINDOW_STATISTIC):
        return windows.handle_ordered_operation
    if type(role) is GroupByRole and effect not in _UNAGGREGATED_EFFECTS:
        return grouping.handle_grouped_method
    if receiver.kind == "lazy frame" or (receiver.kind == "polars frame" and name in polars_expressions.FRAME_METHODS):
        return polars_expressions.handle_frame_method
    if name == "eval" and operation.package in BOOSTING_PACKAGES:
        return scoring.handle_score
    if type(role) is DatasetRole and name == "subset":
        return fitting.handle_dataset_subset
    if type(role) is LazyGroupByRole:
        return polars_expressions.handle_lazy_aggregation
    if receiver.kind == "accessor":
        return propagate_provenance
    return registry.PANDAS_HANDLERS.get(effect) if receiver.kind in value_types.PANDAS_KINDS else None


_FORM_HANDLERS: dict[str, Handler] = {
    "attribute": indexing.handle_attribute,
    "item": _handle_item,
    "operator": operators.handle_operator,
    "store": assignment.handle_store,
    "update": assignment.handle_store,
    "comprehension": loops.handle_comprehension,
    "dict": assignment.handle_dict_literal,
    "unpack": loops.handle_unpacking,
}
