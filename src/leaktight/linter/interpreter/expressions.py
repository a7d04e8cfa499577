"""Evaluating expressions, and assigning to targets."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from leaktight.dataflow import LineageStep
from leaktight.dataflow.semantics import arguments, split_names
from leaktight.dataflow.semantics.estimators import PLOTTING_PACKAGES
from leaktight.linter.domain.conversion import extract_frame, extract_frames, get_named_items, merge_branch_values
from leaktight.linter.domain.frame import AbstractFrame, ValueKind
from leaktight.linter.domain.joins import join_elementwise
from leaktight.linter.domain.rows import get_next_sequence_number
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import (
    NONE,
    BoundMethod,
    ColumnExpression,
    Constant,
    Container,
    ImportedName,
    SliceValue,
    UserFunction,
    Value,
    VariableScope,
)
from leaktight.linter.handlers import indexing, reshaping, selection, statistics
from leaktight.linter.handlers.functions import AXES_METHODS
from leaktight.linter.interpreter import attributes, containers, operators, subscripts
from leaktight.linter.interpreter.context import MAX_EXPRESSION_COUNT, ExecutionContext, ExpressionLimitError

type _Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp

MAX_FORMATTED_FIELD_LENGTH = 200  # Characters. It bounds the growth of nested constant f-strings.
_QUERY_VARIABLE = re.compile(r"@(\w+)")
_ROW_INDEXERS = split_names("loc iloc ix at iat")
# In the arguments of these methods, `col("a")` is a column of the receiver.
_EXPRESSION_METHODS = split_names("with_columns withColumn select filter where agg")


def evaluate_expression(context: ExecutionContext, node: ast.expr) -> Value:
    context.session.expression_count += 1
    if context.session.expression_count > MAX_EXPRESSION_COUNT:
        raise ExpressionLimitError
    return _EVALUATORS[type(node)](context, node)


def _evaluate_name(context: ExecutionContext, node: ast.Name) -> Value:
    value = context.resolve_name(node.id)
    if isinstance(value, ColumnExpression):
        return evaluate_expression(ExecutionContext(context.session, value.source_unit, value.scope), value.node)
    return value


def _evaluate_as_data(context: ExecutionContext, node: ast.expr) -> Value:
    """Evaluate `node` where it is indexed or iterated. There, a name from an unknown module may be a table."""
    value = evaluate_expression(context, node)
    if isinstance(value, ImportedName) and isinstance(node, ast.Name) and "builtins" not in value.path:
        return context.session.imported_frames.setdefault(value.path, AbstractFrame())
    return value


def _evaluate_attribute(context: ExecutionContext, node: ast.Attribute) -> Value:
    return attributes.get_attribute(context.create_call(node), evaluate_expression(context, node.value), node.attr)


def _evaluate_call(context: ExecutionContext, node: ast.Call) -> Value:
    callee, state = _evaluate_callee(context, node.func), context.state
    outer_frame, was_plotting = state.expression_frame, state.is_plotting
    if isinstance(callee, BoundMethod) and isinstance(callee.receiver, AbstractFrame):
        if callee.function in _EXPRESSION_METHODS:
            state.expression_frame = callee.receiver
        state.is_plotting |= callee.function in AXES_METHODS
    elif isinstance(callee, ImportedName):
        state.is_plotting |= callee.path.partition(".")[0] in PLOTTING_PACKAGES
    call = _evaluate_arguments(context, node)
    if isinstance(callee, BoundMethod) and callee.function == "query":
        query = str(call.get_constant(arguments.EXPRESSION))
        call.args += map(context.resolve_name, _QUERY_VARIABLE.findall(query))
    state.expression_frame, state.is_plotting = outer_frame, was_plotting
    return state.invoke(callee, call)


def _evaluate_arguments(context: ExecutionContext, node: ast.Call) -> AbstractCall:
    call = context.create_call(node)
    for argument in node.args:
        if not isinstance(argument, ast.Starred):
            call.argument_nodes[len(call.args)] = argument
        call.args += _evaluate_element(context, argument)
    for keyword in node.keywords:
        value = evaluate_expression(context, keyword.value)
        if keyword.arg:
            call.keywords[keyword.arg], call.argument_nodes[keyword.arg] = value, keyword.value
        else:
            call.keywords.update([("**", value)] if isinstance(value, AbstractFrame) else get_named_items(value))
    return call


def _evaluate_element(context: ExecutionContext, node: ast.expr) -> list[Value]:
    """Return the value of an argument or a list element, or the items of a starred one."""
    value = evaluate_expression(context, node)
    return containers.get_iteration_values(value) if isinstance(node, ast.Starred) else [value]


def _evaluate_callee(context: ExecutionContext, node: ast.expr) -> Value:
    if isinstance(node, ast.Name):
        return context.resolve_name(node.id, is_called=True)
    if not isinstance(node, ast.Attribute):
        return evaluate_expression(context, node)
    if isinstance(node.value, ast.Call) and getattr(node.value.func, "id", None) == "super":
        return attributes.get_super_member(context, node.attr)
    owner = evaluate_expression(context, node.value)
    if isinstance(owner, ImportedName):
        return ImportedName(f"{owner.path}.{node.attr}")
    return attributes.find_user_member(owner, node.attr) or BoundMethod(owner, node.attr)


def _evaluate_subscript_operands(context: ExecutionContext, node: ast.Subscript) -> tuple[Value, indexing.Subscript]:
    """Return the indexed value, without any `.loc`, and the subscript."""
    owner_node = node.value
    if isinstance(owner_node, ast.Attribute) and owner_node.attr in _ROW_INDEXERS:
        owner_node = owner_node.value
    owner = _evaluate_as_data(context, owner_node)
    selector_nodes = node.slice.elts if isinstance(node.slice, ast.Tuple) and node.slice.elts else [node.slice]
    selectors = [evaluate_expression(context, selector_node) for selector_node in selector_nodes]
    is_row_indexer = owner_node is not node.value
    return owner, subscripts.build_subscript(context, selector_nodes[0], selectors, is_row_indexer=is_row_indexer)


def _evaluate_subscript(context: ExecutionContext, node: ast.Subscript) -> Value:
    return subscripts.read_item(context.create_call(node), *_evaluate_subscript_operands(context, node))


def _evaluate_slice(context: ExecutionContext, node: ast.Slice) -> Value:
    bounds = node.lower, node.upper, node.step
    return SliceValue(*(evaluate_expression(context, bound) if bound else None for bound in bounds))


def _evaluate_sequence(context: ExecutionContext, node: ast.List | ast.Tuple | ast.Set) -> Value:
    return Container([value for element in node.elts for value in _evaluate_element(context, element)])


def _evaluate_dict(context: ExecutionContext, node: ast.Dict) -> Value:
    result = Container([], [])
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        value = evaluate_expression(context, value_node)
        if key_node:
            result.add_item(value, evaluate_expression(context, key_node))
        elif isinstance(value, Container) and value.keys:
            for item, key in zip(value.values, value.keys, strict=True):
                result.add_item(item, key)
    return result


def _evaluate_comprehension(context: ExecutionContext, node: _Comprehension) -> Value:
    container = Container([], [] if isinstance(node, ast.DictComp) else None)
    inner_context = replace(context, scope=VariableScope(parent=context.scope), nonlocal_names=set())
    result = _run_generator(inner_context, node, 0, container) or container
    variables = inner_context.scope.variables
    for child in ast.walk(node):  # `:=` binds in the scope that contains the comprehension.
        if isinstance(child, ast.NamedExpr) and child.target.id in variables:
            context.bind_variable(child.target.id, variables[child.target.id])
    return result


def _run_generator(context: ExecutionContext, node: _Comprehension, index: int, result: Container) -> Value | None:
    """Fill `result` from the `for` clauses from `index` on. A filter of column names is returned instead."""
    if index == len(node.generators):
        _add_element(context, node, result)
        return None
    generator, state = node.generators[index], context.state
    iterable = _evaluate_as_data(context, generator.iter)
    if column_names := _filter_column_names(context, node, iterable):
        return column_names
    state.loops.append(get_next_sequence_number())
    result.has_known_items &= containers.is_unrolled(iterable)
    for value in containers.get_iteration_values(iterable):
        assign_target(context, generator.target, value)
        tests = [evaluate_expression(context, test) for test in generator.ifs]
        if all(test.value for test in tests if isinstance(test, Constant)):
            unknown_conditions = [get_condition_steps(test) for test in tests if not isinstance(test, Constant)]
            result.has_known_items &= not unknown_conditions
            outer_conditions, state.conditions = state.conditions, unknown_conditions
            _run_generator(context, node, index + 1, result)
            state.conditions = outer_conditions
    state.loops.pop()
    return None


def _add_element(context: ExecutionContext, node: _Comprehension, result: Container) -> None:
    """Add one iteration's items to `result`: several for `*iterable` and `**mapping`."""
    entries: Iterable[tuple[Value | None, Value]]
    if isinstance(node, ast.DictComp):
        key = evaluate_expression(context, node.key)
        if node.value:
            entries = [(key, evaluate_expression(context, node.value))]
        elif isinstance(key, Container) and key.keys is not None:
            entries = zip(key.keys, key.values, strict=True)
            result.has_known_items &= key.has_known_items
        else:
            entries, result.has_known_items = [(AbstractFrame(), key)], False
    elif isinstance(node.elt, ast.Starred):
        iterable = evaluate_expression(context, node.elt.value)
        entries = [(None, item) for item in containers.get_iteration_values(iterable)]
        result.has_known_items &= containers.is_unrolled(iterable)
    else:
        entries = [(None, evaluate_expression(context, node.elt))]
    for entry_key, value in entries:
        result.add_item(context.create_call(node).to_collection_item(value), entry_key)


def _filter_column_names(context: ExecutionContext, node: _Comprehension, names: Value) -> AbstractFrame | None:
    """Return the exact result of `[name for name in df.columns if name not in (...)]`, or None for another form."""
    if not isinstance(names, AbstractFrame) or names.kind is not ValueKind.COLUMN_NAMES:
        return None
    if not isinstance(getattr(node, "elt", None), ast.Name):
        return None
    match node.generators:
        case [ast.comprehension(ifs=[ast.Compare(ast.Name(), [ast.NotIn() | ast.NotEq()], [excluded])])]:
            return reshaping.drop_columns(context.create_call(node), names, evaluate_expression(context, excluded))
    return None


def get_condition_steps(test: Value) -> frozenset[LineageStep]:
    """Return the steps on which the outcome of `test` depends."""
    frame = extract_frame(test)
    return frame.lineage.steps if frame and frame.kind > ValueKind.COLUMN_NAMES else frozenset()


def _evaluate_conditional(context: ExecutionContext, node: ast.IfExp) -> Value:
    test = evaluate_expression(context, node.test)
    if isinstance(test, Constant):
        return evaluate_expression(context, node.body if test.value else node.orelse)
    if isinstance(test, AbstractFrame) and len(scores := selection.get_metric_scores(test)) > 1:
        selection.emit_selection(context.state, context.source_unit.get_span(node.test), scores)
    result = merge_branch_values(evaluate_expression(context, node.orelse), evaluate_expression(context, node.body))
    if isinstance(test, AbstractFrame) and test.kind > ValueKind.COLUMN_NAMES and test.is_loop_item:
        return join_elementwise(extract_frames([test, result]))  # A test of one row makes the result a feature of it.
    return result


def _evaluate_boolean(context: ExecutionContext, node: ast.BoolOp) -> Value:
    is_or = isinstance(node.op, ast.Or)
    unknown_values: list[Value] = []
    for operand in node.values:
        value = evaluate_expression(context, operand)
        if not isinstance(value, Constant):
            unknown_values.append(value)
        elif bool(value.value) == is_or and not (is_or and unknown_values):  # It short-circuits.
            return value
    if not unknown_values:
        return value
    frames = [unknown for unknown in unknown_values if isinstance(unknown, AbstractFrame)]
    return join_elementwise(frames) if len(frames) == len(unknown_values) else unknown_values[0]


def _evaluate_binary(context: ExecutionContext, node: ast.BinOp) -> Value:
    left, right = evaluate_expression(context, node.left), evaluate_expression(context, node.right)
    is_transposed_product = isinstance(node.op, ast.MatMult) and getattr(node.left, "attr", None) == "T"
    if is_transposed_product and isinstance(left, AbstractFrame):  # `X.T @ y` sums over the rows.
        return statistics.handle_statistic(context.create_call(node, "cov", right), left)
    return operators.apply_binary_operator(node.op, left, right)


def _evaluate_unary(context: ExecutionContext, node: ast.UnaryOp) -> Value:
    return operators.apply_unary_operator(node.op, evaluate_expression(context, node.operand))


def _evaluate_comparison(context: ExecutionContext, node: ast.Compare) -> Value:
    result = evaluate_expression(context, node.left)
    for operator, right in zip(node.ops, node.comparators, strict=True):
        result = operators.apply_comparison(operator, result, evaluate_expression(context, right))
    return result


def _evaluate_formatted_string(context: ExecutionContext, node: ast.JoinedStr | ast.TemplateStr) -> Value:
    fields = [evaluate_expression(context, field) for field in node.values]
    texts = [str(field.value)[:MAX_FORMATTED_FIELD_LENGTH] for field in fields if isinstance(field, Constant)]
    if len(texts) == len(fields):
        return Constant("".join(texts))
    return containers.format_string([field for field in fields if isinstance(field, AbstractFrame)])


def _evaluate_interpolation(context: ExecutionContext, node: ast.FormattedValue | ast.Interpolation) -> Value:
    value = evaluate_expression(context, node.value)
    if node.format_spec:
        evaluate_expression(context, node.format_spec)
    return value


def _evaluate_named_expression(context: ExecutionContext, node: ast.NamedExpr) -> Value:
    context.bind_variable(node.target.id, value := evaluate_expression(context, node.value))
    return value


def _evaluate_yield(context: ExecutionContext, node: ast.Yield | ast.YieldFrom) -> Value:
    value = evaluate_expression(context, node.value) if node.value else NONE
    context.yielded_values += containers.get_iteration_values(value) if isinstance(node, ast.YieldFrom) else [value]
    return NONE


def assign_target(context: ExecutionContext, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            context.bind_variable(name, value)
            if isinstance(value, AbstractFrame) and not value.is_loop_item:
                context.state.variable_names.setdefault(value.rows, name)
        case ast.Tuple(elements) | ast.List(elements):
            items = list(containers.unpack_value(context.create_call(target), value, len(elements)))
            for element, item in zip(elements, items, strict=True):
                assign_target(context, element, item)
        case ast.Starred(element):
            assign_target(context, element, Container([value], has_known_items=False))
        case ast.Attribute(owner, name):
            attributes.set_attribute(context.create_call(target), evaluate_expression(context, owner), name, value)
        case ast.Subscript():
            subscripts.write_item(context.create_call(target), *_evaluate_subscript_operands(context, target), value)


_EVALUATORS: dict[type, Callable[[ExecutionContext, Any], Value]] = {
    **dict.fromkeys([ast.Await, ast.Starred], lambda context, node: evaluate_expression(context, node.value)),
    **dict.fromkeys([ast.FormattedValue, ast.Interpolation], _evaluate_interpolation),
    **dict.fromkeys([ast.JoinedStr, ast.TemplateStr], _evaluate_formatted_string),
    **dict.fromkeys([ast.List, ast.Tuple, ast.Set], _evaluate_sequence),
    **dict.fromkeys([ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp], _evaluate_comprehension),
    **dict.fromkeys([ast.Yield, ast.YieldFrom], _evaluate_yield),
    ast.Attribute: _evaluate_attribute,
    ast.BinOp: _evaluate_binary,
    ast.BoolOp: _evaluate_boolean,
    ast.Call: _evaluate_call,
    ast.Compare: _evaluate_comparison,
    ast.Constant: lambda context, node: Constant(node.value),
    ast.Dict: _evaluate_dict,
    ast.IfExp: _evaluate_conditional,
    ast.Lambda: lambda context, node: UserFunction(node, context.scope, context.source_unit),
    ast.Name: _evaluate_name,
    ast.NamedExpr: _evaluate_named_expression,
    ast.Slice: _evaluate_slice,
    ast.Subscript: _evaluate_subscript,
    ast.UnaryOp: _evaluate_unary,
}
