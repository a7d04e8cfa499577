"""Calling any value. The user's functions and classes are interpreted, and library calls go to their handlers."""

import ast
from functools import reduce

from leaktight.dataflow import FitEvent
from leaktight.dataflow.semantics.estimators import EstimatorRole
from leaktight.linter.domain.conversion import merge_branch_values
from leaktight.linter.domain.frame import AbstractFrame, ValueKind
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import (
    NONE,
    AbstractEstimator,
    BoundMethod,
    Constant,
    Container,
    ImportedName,
    PartialCall,
    UserClass,
    UserFunction,
    UserInstance,
    Value,
    VariableScope,
)
from leaktight.linter.handlers import estimators, frames, functions, networks, opaque, statistics
from leaktight.linter.interpreter import containers
from leaktight.linter.interpreter.attributes import find_user_member
from leaktight.linter.interpreter.builtin_functions import BUILTIN_HANDLERS, PACKAGE_INDEPENDENT_HANDLERS
from leaktight.linter.interpreter.context import ExecutionContext, InterpreterSession
from leaktight.linter.interpreter.expressions import evaluate_expression
from leaktight.linter.interpreter.statements import execute_block

MAX_IMPORTED_FUNCTION_CALLS = 30  # Per function of another file. Calls multiply in a large project.
_BUILTIN_PACKAGES = ("builtins", "tqdm", "collections", "itertools", "functools")


def invoke_value(session: InterpreterSession, callee: Value, call: AbstractCall) -> Value:
    match callee:
        case ImportedName(path):
            return _call_library(path, call)
        case PartialCall(function, args, keywords):
            call.argument_nodes = {} if args else call.argument_nodes
            call.args, call.keywords = args + call.args, keywords | call.keywords
            return invoke_value(session, function, call)
        case BoundMethod(receiver, str(name)):
            call.name = name
            return _call_named_method(session, receiver, call)
        case BoundMethod(receiver, UserFunction() as function):
            return _call_user_method(session, receiver, function, call)
        case UserFunction():
            return _call_user_function(session, callee, call, call.args)
        case UserClass():
            return _create_instance(session, callee, call)
        case UserInstance():
            if method := find_user_member(callee, "__call__"):
                return invoke_value(session, method, call)
            return networks.call_network(call, _infer_estimator(call, callee, EstimatorRole.MODEL))
        case AbstractEstimator():
            return networks.call_network(call, callee)
        case AbstractFrame(kind=ValueKind.UNKNOWN) if not callee.lineage.steps:
            return networks.call_network(call, _infer_estimator(call, callee))
    return opaque.call_opaque_function(call)


def _call_library(path: str, call: AbstractCall) -> Value:
    call.package, call.name = path.partition(".")[0], path.rpartition(".")[2]
    if ".random." in path:
        call.package = "random"
    elif path.startswith("polars.selectors.") or (path == "polars.all" and not call.args):
        call = call.with_arguments(name="col")
    if call.name in PACKAGE_INDEPENDENT_HANDLERS:
        return PACKAGE_INDEPENDENT_HANDLERS[call.name](call)
    is_builtin = call.package in _BUILTIN_PACKAGES or call.package == call.name  # The latter was never imported.
    if is_builtin and call.name in BUILTIN_HANDLERS and (result := BUILTIN_HANDLERS[call.name](call)):
        return result
    return functions.call_library_function(call)


def _call_named_method(session: InterpreterSession, receiver: Value, call: AbstractCall) -> Value:
    if member := find_user_member(receiver, call.name):
        return invoke_value(session, member, call)
    match receiver:
        case Container():
            return containers.call_container_method(call, receiver)
        case Constant(value):
            return containers.call_string_method(call, value) if isinstance(value, str) else NONE
        case UserInstance():
            return _call_inherited_method(session, receiver, call)
        case AbstractEstimator():
            return estimators.call_estimator_method(call, receiver) or _call_opaque_method(call, None)
        case AbstractFrame():
            return _call_frame_or_unknown_method(call, receiver)
    return opaque.call_opaque_function(call)


def _call_frame_or_unknown_method(call: AbstractCall, receiver: AbstractFrame) -> Value:
    """Call a method of `receiver`. If its kind is unknown, the method's name shows what it is."""
    if call.name == "backward":
        return networks.handle_backward(call)
    is_estimator = call.name in estimators.ESTIMATOR_METHODS or receiver in call.state.inferred_estimators
    if is_estimator and (result := estimators.call_estimator_method(call, _infer_estimator(call, receiver))):
        return result
    if receiver.kind is ValueKind.UNKNOWN and not receiver.is_loop_item:
        if call.name == "transform" and call.operands:
            return call.get_table(0).with_unknown_selection()
        if call.name == "split" and call.operands:
            return estimators.call_estimator_method(call, _infer_estimator(call, receiver)) or NONE
        if not (frames.is_frame_method(call.name) or statistics.is_statistic(call.name, receiver)):
            return _call_opaque_method(call, receiver)
    return frames.call_frame_method(call, receiver)


def _call_opaque_method(call: AbstractCall, receiver: AbstractFrame | None) -> Value:
    if call.name in functions.OPAQUE_OBJECT_METHODS:
        return functions.call_library_function(call)
    return opaque.call_opaque_function(call, receiver)


def _infer_estimator(call: AbstractCall, value: Value, role: EstimatorRole | None = None) -> AbstractEstimator:
    """Return the estimator state of `value`, which is used as an estimator but is of no known library class."""
    name = value.user_class.name if isinstance(value, UserInstance) else "model"
    return call.state.inferred_estimators.setdefault(value, AbstractEstimator(name, role))


def _call_inherited_method(session: InterpreterSession, instance: UserInstance, call: AbstractCall) -> Value:
    """Call a method that `instance` inherits from a library class, such as `TransformerMixin`."""
    if call.name == "fit_transform" and find_user_member(instance, "transform"):
        invoke_value(session, BoundMethod(instance, "fit"), call.with_arguments(*call.args))
        return invoke_value(session, BoundMethod(instance, "transform"), call.with_arguments(*call.args[:1]))
    if call.name == "fit" and find_user_member(instance, "transform"):
        return instance
    result = estimators.call_estimator_method(call, _infer_estimator(call, instance, EstimatorRole.MODEL))
    return instance if isinstance(result, AbstractEstimator) else result or opaque.call_opaque_function(call)


def _call_user_method(session: InterpreterSession, receiver: Value, method: UserFunction, call: AbstractCall) -> Value:
    """Call `method`. An object with `predict` whose `fit` fits no library model is treated as a model itself."""
    call.name = getattr(method.node, "name", "")
    model = call.state.inferred_estimators.get(receiver)
    if model and model.fit and call.name in estimators.ESTIMATOR_METHODS:
        return estimators.call_estimator_method(call, model) or NONE
    event_count = len(call.state.events)
    result = _call_user_function(session, method, call, [receiver, *call.args])
    is_model_fit = call.name == "fit" and call.args and find_user_member(receiver, "predict")
    if is_model_fit and not any(isinstance(event, FitEvent) for event in call.state.events[event_count:]):
        estimators.call_estimator_method(call, _infer_estimator(call, receiver, EstimatorRole.MODEL))
    return result


def _create_instance(session: InterpreterSession, user_class: UserClass, call: AbstractCall) -> Value:
    instance = UserInstance(user_class)
    if initializer := find_user_member(instance, "__init__"):
        invoke_value(session, initializer, call)
    else:  # A dataclass or a named tuple.
        instance.scope.variables.update(zip(user_class.fields, call.args, strict=False), **call.keywords)
        if post_initializer := find_user_member(instance, "__post_init__"):
            call.call_function(post_initializer)
    return instance


def _call_user_function(
    session: InterpreterSession, function: UserFunction, call: AbstractCall, args: list[Value]
) -> Value:
    node, state = function.node, session.state
    is_imported = function.source_unit.path != session.path
    is_over_limit = is_imported and session.call_counts[node] >= MAX_IMPORTED_FUNCTION_CALLS
    if is_over_limit or node in session.call_stack or len(session.call_stack) >= session.max_call_depth:
        return opaque.call_opaque_function(call)
    context = ExecutionContext(session, function.source_unit, VariableScope(parent=function.scope), function)
    _bind_arguments(context, node.args, args, call.keywords)
    session.call_counts[node] += 1
    session.call_stack.append(node)
    # The result depends on the conditions inside the function, not on those around the call.
    outer_conditions, state.conditions = state.conditions, []
    if isinstance(node, ast.Lambda):
        context.returned_values.append(evaluate_expression(context, node.body))
    else:
        execute_block(context, node.body)
    state.conditions = outer_conditions
    session.call_stack.pop()
    if context.yielded_values:
        return Container(context.yielded_values, has_known_items=False)
    return reduce(merge_branch_values, context.returned_values) if context.returned_values else NONE


def _bind_arguments(
    context: ExecutionContext, signature: ast.arguments, args: list[Value], keywords: dict[str, Value]
) -> None:
    positional = [*signature.posonlyargs, *signature.args]
    defaults = [None] * (len(positional) - len(signature.defaults)) + signature.defaults + signature.kw_defaults
    variables = context.scope.variables
    unbound = dict(zip((parameter.arg for parameter in positional), args, strict=False)) | keywords
    for parameter, default in zip(positional + signature.kwonlyargs, defaults, strict=True):
        value = unbound.pop(parameter.arg, None)
        variables[parameter.arg] = value or (evaluate_expression(context, default) if default else AbstractFrame())
    if signature.vararg:
        variables[signature.vararg.arg] = Container(args[len(positional) :])
    if signature.kwarg:
        variables[signature.kwarg.arg] = Container(list(unbound.values()), [Constant(name) for name in unbound])
