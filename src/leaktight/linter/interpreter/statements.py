"""Executing statements. Every branch of an unknown condition runs, and a loop runs once per representative item."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from leaktight.linter.domain.conversion import extract_frame, merge_branch_values
from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_number
from leaktight.linter.domain.rows import get_next_sequence_number
from leaktight.linter.domain.state import OpenBranch
from leaktight.linter.domain.values import (
    NONE,
    ColumnExpression,
    Constant,
    Container,
    UserClass,
    UserFunction,
    Value,
    VariableScope,
)
from leaktight.linter.handlers import reshaping, selection, statistics
from leaktight.linter.interpreter import containers, imports, operators
from leaktight.linter.interpreter.context import ExecutionContext
from leaktight.linter.interpreter.expressions import assign_target, evaluate_expression, get_condition_steps
from leaktight.linter.interpreter.patterns import bind_pattern

MAX_UNROLLED_LOOP_DEPTH = 3  # A loop nested more deeply runs once, because iteration counts multiply.


def execute_block(context: ExecutionContext, body: list[ast.stmt]) -> bool:
    """Execute `body`, and return whether every path exits it early, by `return`, `raise`, `break` or `continue`."""
    return any(_EXECUTORS[type(node)](context, node) is True for node in body)


def _execute_assignment(context: ExecutionContext, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value:
        value = evaluate_expression(context, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Name) and _is_column_expression(context, value):
                scope = VariableScope(dict(context.scope.variables), context.scope.parent)
                context.bind_variable(target.id, ColumnExpression(node.value, scope, context.source_unit))
            else:
                assign_target(context, target, value)


def _is_column_expression(context: ExecutionContext, value: Value) -> bool:
    """Return whether `value` was computed from `col(...)` outside any table's method."""
    placeholder = context.state.placeholder_frame
    if not placeholder or not (frame := extract_frame(value)):
        return False
    fitted_rows = [] if frame.has_rows else [step.rows for step in frame.lineage.transform_fits]
    return placeholder.rows in (frame.rows, *fitted_rows)


def _execute_augmented_assignment(context: ExecutionContext, node: ast.AugAssign) -> None:
    current, operand = evaluate_expression(context, node.target), evaluate_expression(context, node.value)
    if isinstance(operand, AbstractFrame) and _is_sum_by_key(context, node.target, operand):
        current, operand = Constant(0), statistics.aggregate_by_group(context.create_call(node.target), operand)
    result = operators.apply_binary_operator(node.op, current, operand)
    match node.target, current, result:
        case ast.Name(), AbstractFrame(kind=ValueKind.TABLE, loop_sequence_number=0) as table, AbstractFrame() as frame:
            table.update_from(frame)
        case _:
            assign_target(context, node.target, result)


def _is_sum_by_key(context: ExecutionContext, target: ast.expr, term: AbstractFrame) -> bool:
    """Return whether `totals[key] += term` sums rows into a dict that was created before their loop."""
    if not isinstance(target, ast.Subscript) or not term.has_rows or term.lineage.scores:
        return False
    totals = evaluate_expression(context, target.value)
    if not isinstance(totals, Container) or totals.keys is None:
        return False
    return totals.sequence_number < term.loop_sequence_number


def _execute_return(context: ExecutionContext, node: ast.Return) -> bool:
    value = evaluate_expression(context, node.value) if node.value else NONE
    context.returned_values.append(context.state.apply_conditions(value) if value != NONE else value)
    return True


def _execute_if(context: ExecutionContext, node: ast.If) -> bool:
    test = evaluate_expression(context, node.test)
    if isinstance(test, Constant):
        return execute_block(context, node.body if test.value else node.orelse)
    scores = selection.get_metric_scores(test) if isinstance(test, AbstractFrame) else []
    if scores and _is_best_score_update(node, compares_models=len({score.fit for score in scores}) > 1):
        selection.emit_running_best(context.state, context.source_unit.get_span(node.test), scores)
    context.state.conditions.append(get_condition_steps(test))
    has_exited = _execute_branches(context, node, [node.orelse, node.body])
    context.state.conditions.pop()
    return has_exited


def _is_best_score_update(node: ast.If, *, compares_models: bool) -> bool:
    """Return whether `node` updates the best score that it tests, assigns a winning model, or ends a search."""
    test_nodes = list(ast.walk(node.test))
    if not any(isinstance(child, ast.Lt | ast.Gt | ast.LtE | ast.GtE) for child in test_nodes):
        return False
    has_fixed_threshold = any(isinstance(child, ast.Constant) for child in test_nodes)
    if isinstance(node.body[-1], ast.Break) or (isinstance(node.body[-1], ast.Continue) and not has_fixed_threshold):
        return True
    assigned_targets = {
        ast.unparse(child)
        for statement in node.body + node.orelse
        for child in ast.walk(statement)
        if isinstance(getattr(child, "ctx", None), ast.Store)
    }
    tested_variables = (ast.unparse(child) for child in test_nodes if hasattr(child, "ctx"))
    return bool(assigned_targets) and (compares_models or not assigned_targets.isdisjoint(tested_variables))


def _execute_branches(
    context: ExecutionContext,
    node: ast.stmt,
    bodies: list[list[ast.stmt]],
    enter_branch: Callable[[int], None] | None = None,
) -> bool:
    """Execute each of `bodies` from the same variables, merge the results, and return whether all of them exit.

    `enter_branch` is called with the index of each body, before that body is executed.
    """
    variables = context.scope.variables
    initial_variables, outcomes = dict(variables), []
    for index, body in enumerate(bodies):
        context.state.branches.append(OpenBranch(get_next_sequence_number(), node, index))
        if enter_branch:
            enter_branch(index)
        if not execute_block(context, body):
            outcomes.append(dict(variables) if body else initial_variables)
        context.state.branches.pop()
        if body:
            variables.update(initial_variables)
    merged: dict[str, Value] = {}
    for outcome in outcomes:
        for name, value in outcome.items():
            previous = merged.get(name, value)
            merged[name] = value if previous is value else merge_branch_values(previous, value)
    variables.update(merged)
    return not outcomes


def _execute_for(context: ExecutionContext, node: ast.For) -> None:
    loops, start_sequence_number = context.state.loops, get_next_sequence_number()
    iterable, outer_depth = evaluate_expression(context, node.iter), len(loops)
    items = containers.get_iteration_values(iterable)
    runs_once = isinstance(iterable, Container) and iterable.has_known_items and len(iterable.values) == 1
    if not runs_once:
        loops.append(start_sequence_number)
    for value in items if len(loops) <= MAX_UNROLLED_LOOP_DEPTH else items[-1:]:
        assign_target(context, node.target, value)
        execute_block(context, node.body)
    del loops[outer_depth:]
    execute_block(context, node.orelse)


def _execute_while(context: ExecutionContext, node: ast.While) -> None:
    for child in ast.walk(node):
        match child:  # A counter takes many values, so its initial constant must not be used.
            case ast.AugAssign(ast.Name(name)) if isinstance(context.find_variable(name), Constant):
                context.bind_variable(name, create_number(get_next_sequence_number()))
    context.state.loops.append(get_next_sequence_number())
    evaluate_expression(context, node.test)
    execute_block(context, node.body)
    if isinstance(node.test, ast.Compare):
        scores = selection.get_metric_scores(evaluate_expression(context, node.test))
        selection.emit_running_best(context.state, context.source_unit.get_span(node.test), scores)
    context.state.loops.pop()
    execute_block(context, node.orelse)


def _execute_with(context: ExecutionContext, node: ast.With) -> bool:
    for item in node.items:
        value = evaluate_expression(context, item.context_expr)
        if item.optional_vars:
            assign_target(context, item.optional_vars, value)
    return execute_block(context, node.body)


def _execute_try(context: ExecutionContext, node: ast.Try) -> bool:
    """Execute each handler as an alternative to the body. The body is last, so its values take priority."""
    body = node.body + node.orelse
    if node.handlers:
        has_exited = _execute_branches(context, node, [*(handler.body for handler in node.handlers), body])
    else:
        has_exited = execute_block(context, body)
    return has_exited | execute_block(context, node.finalbody)


def _evaluate_operands(context: ExecutionContext, node: ast.Assert | ast.Expr | ast.Raise) -> bool:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            evaluate_expression(context, child)
    return isinstance(node, ast.Raise)


def _execute_match(context: ExecutionContext, node: ast.Match) -> bool:
    subject = evaluate_expression(context, node.subject)

    def enter_case(branch_index: int) -> None:
        if branch_index:  # Branch 0 is taken when no case matches.
            case = node.cases[branch_index - 1]
            bind_pattern(context, case.pattern, subject)
            if case.guard:
                evaluate_expression(context, case.guard)

    return _execute_branches(context, node, [[], *(case.body for case in node.cases)], enter_case)


def _execute_delete(context: ExecutionContext, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            owner, key = evaluate_expression(context, target.value), evaluate_expression(context, target.slice)
            if isinstance(owner, AbstractFrame):
                owner.update_from(reshaping.drop_columns(context.create_call(target), owner, key))
            elif isinstance(owner, Container):
                owner.has_known_items = False


def _define_function(context: ExecutionContext, node: ast.FunctionDef) -> None:
    function = UserFunction(node, context.scope, context.source_unit)
    context.session.defined_functions.append(function)
    context.bind_variable(node.name, function)


def _define_class(context: ExecutionContext, node: ast.ClassDef) -> None:
    bases = [evaluate_expression(context, base) for base in node.bases]
    annotated_targets = (statement.target for statement in node.body if isinstance(statement, ast.AnnAssign))
    fields = [target.id for target in annotated_targets if isinstance(target, ast.Name)]
    user_class = UserClass(node.name, VariableScope(parent=context.scope), bases, fields)
    execute_block(replace(context, scope=user_class.scope), node.body)
    for member in user_class.scope.variables.values():
        if isinstance(member, UserFunction) and member.scope is user_class.scope:
            member.scope, member.owner = context.scope, user_class  # A method does not see the class scope.
    context.bind_variable(node.name, user_class)


# An executor returns True if its statement exits the enclosing block.
_EXECUTORS: dict[type, Callable[[ExecutionContext, Any], object]] = {
    **dict.fromkeys([ast.Assert, ast.Expr, ast.Raise], _evaluate_operands),
    **dict.fromkeys([ast.Assign, ast.AnnAssign], _execute_assignment),
    **dict.fromkeys([ast.Break, ast.Continue], lambda context, node: True),
    **dict.fromkeys([ast.For, ast.AsyncFor], _execute_for),
    **dict.fromkeys([ast.FunctionDef, ast.AsyncFunctionDef], _define_function),
    **dict.fromkeys([ast.Global, ast.Nonlocal], lambda context, node: context.nonlocal_names.update(node.names)),
    **dict.fromkeys([ast.Pass, ast.TypeAlias], lambda context, node: None),
    **dict.fromkeys([ast.Try, ast.TryStar], _execute_try),
    **dict.fromkeys([ast.With, ast.AsyncWith], _execute_with),
    ast.AugAssign: _execute_augmented_assignment,
    ast.ClassDef: _define_class,
    ast.Delete: _execute_delete,
    ast.If: _execute_if,
    ast.Import: imports.import_modules,
    ast.ImportFrom: imports.import_names,
    ast.Match: _execute_match,
    ast.Return: _execute_return,
    ast.While: _execute_while,
}
