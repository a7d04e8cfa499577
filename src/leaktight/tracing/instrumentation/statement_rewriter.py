"""Rewrite assignments, conditions, and the bodies of functions and loops."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from leaktight.tracing.instrumentation.expression_rewriter import ExpressionRewriter, can_suspend, copy_node
from leaktight.tracing.instrumentation.hooks import HotPathGuard, OperandSlot, OperationHook
from leaktight.tracing.instrumentation.source import ByteRange, SourceText, get_byte_range

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

# Decorators that compile a function's bytecode, or send it to another process.
_BYTECODE_DECORATOR = re.compile(
    r"(\w*jit\w*|\w*vectorize|compile|script|cfunc|stencil|\w*udf|remote|overload|function)$"
)


class StatementRewriter(ExpressionRewriter):
    """`functions` lists the guard, name, first line and byte range of each instrumented function."""

    def __init__(self, source: SourceText) -> None:
        super().__init__(source)
        self.functions: list[tuple[HotPathGuard, str, int, ByteRange]] = []

    def _build_notification(self, hook: OperationHook | HotPathGuard, method_name: str, location: ast.AST) -> ast.stmt:
        """Return a statement that calls `hook.method_name(None)`."""
        argument = ast.copy_location(ast.Constant(None), location)
        return _to_statement(self.build_hook_call(hook, method_name, argument))

    def _build_value_notification(self, hook: OperationHook, method_name: str, value: ast.expr) -> ast.stmt:
        """Return a statement that calls `hook.method_name(value)` without testing the truth of `value`."""
        is_none = ast.Compare(self.build_hook_call(hook, method_name, value), [ast.Is()], [ast.Constant(None)])
        return _to_statement(ast.copy_location(is_none, value))

    def _build_recovery(self, location: ast.AST) -> ast.stmt:
        return self._build_notification(HotPathGuard(), "discard_interrupted_operations", location)

    def _guard_body(self, guard: HotPathGuard, body: list[ast.stmt], count_statement: ast.stmt) -> ast.stmt:
        """Return a statement that runs `body` unchanged if `guard` is hot, and instrumented otherwise."""
        instrumented = [count_statement, *self.visit_field(_remove_declarations(body))]
        is_hot = self.build_hook_attribute(guard, "is_hot", body[0])
        return ast.copy_location(ast.If(is_hot, body, instrumented), body[0])

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> Any:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        target, has_several_targets = targets[0], len(targets) > 1
        if isinstance(target, ast.Tuple | ast.List) and node.value and not has_several_targets:
            hook, bindings = self.instrument_bindings(target)
            unpacking = copy_node(node, value=self.instrument_iterable(hook, node.value))
            has_star = any(isinstance(element, ast.Starred) for element in target.elts)
            elements = enumerate(() if has_star else target.elts)
            return [*self._append_store_hooks(unpacking, elements), _to_statement(bindings)]
        is_store = isinstance(target, ast.Subscript | ast.Attribute)
        if node.value is None or can_suspend(node) or has_several_targets or not is_store:
            assignment = self.generic_visit(node)
            if (value_hook := self.hook_by_node.get(node.value or node)) and value_hook.form != "loop":
                value_hook.targets = tuple(name.id for name in targets if isinstance(name, ast.Name))
            return self._append_store_hooks(assignment, ((None, store) for store in targets if has_several_targets))
        hook = self.create_hook("store", getattr(target, "attr", ""), node)
        hook.mutated_index = 1
        value = self.instrument_operand(hook, node.value)
        target = self._instrument_target(hook, target)
        fields = {"targets": [target]} if isinstance(node, ast.Assign) else {"target": target}
        return [copy_node(node, value=value, **fields), self._build_notification(hook, "finish_operation", node)]

    visit_AnnAssign = visit_Assign

    def _append_store_hooks(self, assignment: Any, targets: Iterable[tuple[int | None, ast.expr]]) -> list[ast.stmt]:
        """Return `assignment`, followed by hooks for each of its several `targets` that is safe to re-evaluate."""
        statements: list[ast.stmt] = []
        for unpack_index, target in targets:
            if isinstance(target, ast.Subscript) and _is_side_effect_free(target) and not can_suspend(assignment):
                hook = self.create_hook("store", "", target)
                hook.unpack_index, hook.slots = unpack_index, (OperandSlot(get_byte_range(assignment.value)),)
                method_name = "start_operation" if unpack_index is None else "start_unpacked_store"
                assignment.value = self.build_hook_call(hook, method_name, assignment.value)
                operands = [self.add_slot(hook, operand) for operand in (target.value, target.slice)]
                calls = [self._build_value_notification(hook, "add_operand", operand) for operand in operands]
                statements = [*calls, self._build_notification(hook, "finish_operation", target), *statements]
        return [assignment, *statements]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if can_suspend(node):
            return self.generic_visit(node)
        if isinstance(node.target, ast.Name):
            hook = self.create_hook("operator", type(node.op).__name__, node)
            hook.targets = (node.target.id,)
            variable = copy_node(node.target, ctx=ast.Load())
            self.add_slot(hook, variable)
            update = copy_node(node, value=self.instrument_operand(hook, node.value))
            start = self._build_value_notification(hook, "start_operation", variable)
            return [start, update, self._build_value_notification(hook, "finish_operation", variable)]
        hook = self.create_hook("update", getattr(node.target, "attr", ""), node)
        hook.mutated_index = 0
        target = self._instrument_target(hook, node.target)
        update = copy_node(node, target=target, value=self.instrument_operand(hook, node.value))
        return [update, self._build_notification(hook, "finish_operation", node)]

    def _instrument_target(self, hook: OperationHook, target: Any) -> Any:
        instrumented = copy_node(target, value=self.instrument_operand(hook, target.value))
        if isinstance(target, ast.Subscript):
            instrumented.slice = self.instrument_operand(hook, target.slice)
        return instrumented

    def visit_If(self, node: ast.If) -> ast.If:
        test = self.visit(node.test)
        is_decision = any(isinstance(child, ast.Assign) and not _is_message(child.value) for child in node.body)
        conditions = (*self.conditions, *self._mark_comparisons(node.test, is_decision=is_decision))
        with self.enter_scope(conditions, is_in_loop=self.is_in_loop):
            return copy_node(node, test=test, body=self.visit_field(node.body), orelse=self.visit_field(node.orelse))

    def visit_IfExp(self, node: ast.IfExp) -> ast.IfExp:
        instrumented = self.generic_visit(node)
        self._mark_comparisons(node.test, is_decision=not _is_message(node.body))
        return instrumented

    def _mark_comparisons(self, test: ast.expr, *, is_decision: bool) -> list[OperationHook]:
        comparisons = (node for node in ast.walk(test) if isinstance(node, ast.Compare))
        hooks = [self.hook_by_node[node] for node in comparisons if node in self.hook_by_node]
        for hook in hooks:
            hook.is_decision = is_decision
        return hooks

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        guard = self.create_guard(node.body)
        hook, bindings = self.instrument_bindings(node.target)
        loop = copy_node(node, iter=self.instrument_iterable(hook, node.iter))
        return self._rewrite_loop(loop, guard, _to_statement(self.build_hook_call(guard, "count_iteration", bindings)))

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        guard, test = self.create_guard(node.body), node.test
        if not isinstance(test, ast.Constant):
            test = self.guard_expression(guard, test, self.visit(test))
        count_statement = self._build_notification(guard, "count_iteration", node.test)
        return self._rewrite_loop(copy_node(node, test=test), guard, count_statement)

    def _rewrite_loop(
        self, node: ast.For | ast.While, guard: HotPathGuard, count_statement: ast.stmt
    ) -> list[ast.stmt]:
        with self.enter_scope(self.conditions, is_in_loop=True):
            body = self._guard_body(guard, node.body, count_statement)
        return [copy_node(node, body=[body], orelse=self.visit_field(node.orelse)), self._build_recovery(node)]

    def visit_With(self, node: ast.With) -> list[ast.stmt]:
        return [self.generic_visit(node), self._build_recovery(node)]

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.ExceptHandler:
        return copy_node(node, body=[self._build_recovery(node.body[0]), *self.visit_field(node.body)])

    def visit_Return(self, node: ast.Return) -> ast.Return:
        value = node.value and self.build_hook_call(HotPathGuard(), "record_return", self.visit(node.value))
        return copy_node(node, value=value)

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        guard = self.create_guard([node.body])
        self.functions.append((guard, "<lambda>", node.lineno, get_byte_range(node.body)))
        with self.enter_scope((), is_in_loop=False):
            body = self.build_hook_call(guard, "count_iteration", self.visit(node.body))
        guarded_body = self.guard_expression(guard, node.body, self.build_hook_call(guard, "record_return", body))
        function = copy_node(node, args=self.visit(node.args), body=guarded_body)
        return self.build_hook_call(guard, "register_function", function)

    def visit_FunctionDef(self, node: FunctionNode) -> FunctionNode:
        has_docstring = ast.get_docstring(node, clean=False) is not None
        body = node.body[has_docstring:]
        decorators = (ast.unparse(getattr(decorator, "func", decorator)) for decorator in node.decorator_list)
        if not body or any(_BYTECODE_DECORATOR.match(name.split(".")[-1]) for name in decorators):
            return node
        guard = self.create_guard(body)
        first_node = node.decorator_list[0] if node.decorator_list else node
        self.functions.append((guard, node.name, first_node.lineno, get_byte_range(node)))
        with self.enter_scope((), is_in_loop=False):
            guarded_body = self._guard_body(guard, body, self._build_notification(guard, "count_iteration", body[0]))
        header = ast.copy_location(ast.Pass(), node)
        header.end_lineno, header.end_col_offset = node.lineno, node.col_offset
        return copy_node(
            node,
            args=self.visit(node.args),
            body=[*node.body[:has_docstring], guarded_body],
            decorator_list=[*node.decorator_list, self.build_hook_attribute(guard, "register_function", header)],
        )

    visit_AsyncFunctionDef = visit_FunctionDef


def _to_statement(expression: ast.expr) -> ast.stmt:
    """Return `if expression: pass`. An interactive shell would display the value of an expression statement."""
    body: list[ast.stmt] = [ast.copy_location(ast.Pass(), expression)]
    return ast.copy_location(ast.If(expression, body, []), expression)


def _is_message(value: ast.expr) -> bool:
    """Return whether `value` is a string or boolean literal, which only describes the outcome of a comparison."""
    is_literal = isinstance(value, ast.Constant) and isinstance(value.value, str | bool)
    return is_literal or isinstance(value, ast.JoinedStr)


def _remove_declarations(body: list[Any]) -> list[Any]:
    """Return `body` without `global` and `nonlocal`, which its uninstrumented copy has already declared."""

    def rewrite_statement(node: Any) -> Any:
        if isinstance(node, ast.Global | ast.Nonlocal):
            return ast.copy_location(ast.Pass(), node)
        if isinstance(node, FunctionNode | ast.ClassDef):
            return node
        block_names = [name for name in ("body", "orelse", "handlers", "finalbody", "cases") if name in vars(node)]
        return copy_node(node, **{name: _remove_declarations(getattr(node, name)) for name in block_names})

    return [rewrite_statement(node) for node in body]


def _is_side_effect_free(target: ast.Subscript) -> bool:
    nodes = (node for operand in (target.value, target.slice) for node in ast.walk(operand))
    return all(isinstance(node, ast.Name | ast.Constant | ast.List | ast.Load) for node in nodes)
