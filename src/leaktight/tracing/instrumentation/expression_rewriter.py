"""Rewrite expressions so that hooks receive their operands and results.

No node is mutated, because the original tree is the body that runs while a `HotPathGuard` is hot.
"""

import ast
import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from leaktight.dataflow.semantics import Effect, get_names
from leaktight.tracing.instrumentation.hooks import HotPathGuard, OperandSlot, OperationForm, OperationHook
from leaktight.tracing.instrumentation.source import SourceText, get_byte_range

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_UNINSTRUMENTED_FIELDS = {"annotation", "returns", "pattern", "type_params"}
_EVALUATION_NAMES = get_names(Effect.FIT, Effect.SCORE, Effect.METRIC, Effect.METRIC_CURVE)
# Replaces MAX_IDLE_ITERATIONS for a body that names a fit or a score, since it may run them only rarely.
_MAX_IDLE_EVALUATION_ITERATIONS = 5_000


def copy_node[Node: ast.AST](node: Node, **fields: Any) -> Node:
    """Return a shallow copy of `node` with `fields` replaced."""
    new_node = copy.copy(node)
    vars(new_node).update(fields)
    return new_node


def can_suspend(node: ast.AST) -> bool:
    """Return whether `node` contains `yield` or `await`, so that other code may run in the middle of it."""
    return any(isinstance(child, ast.Yield | ast.YieldFrom | ast.Await) for child in ast.walk(node))


class ExpressionRewriter(ast.NodeVisitor):
    """`hooks` maps each placeholder constant in the new tree to the hook that replaces it after compilation."""

    def __init__(self, source: SourceText) -> None:
        self.source = source
        self.hooks: dict[str, OperationHook | HotPathGuard] = {}
        self.hook_by_node: dict[ast.AST, OperationHook] = {}
        self.conditions: tuple[OperationHook, ...] = ()
        self.is_in_loop = False

    def generic_visit[Node: ast.AST](self, node: Node) -> Node:
        fields = {name: value for name, value in ast.iter_fields(node) if name not in _UNINSTRUMENTED_FIELDS}
        return copy_node(node, **{name: self.visit_field(value) for name, value in fields.items()})

    def visit_field(self, value: Any) -> Any:
        if isinstance(value, list):
            results = map(self.visit_field, value)
            return [node for result in results for node in (result if isinstance(result, list) else [result])]
        return self.visit(value) if isinstance(value, ast.AST) else value

    @contextmanager
    def enter_scope(self, conditions: tuple[OperationHook, ...], *, is_in_loop: bool) -> Iterator[None]:
        previous = self.conditions, self.is_in_loop
        self.conditions, self.is_in_loop = conditions, is_in_loop
        yield
        self.conditions, self.is_in_loop = previous

    def build_hook_attribute(self, hook: OperationHook | HotPathGuard, name: str, location: ast.AST) -> ast.expr:
        placeholder = f"\0leaktight {id(hook)}"
        self.hooks[placeholder] = hook
        constant = ast.copy_location(ast.Constant(placeholder), location)
        return ast.copy_location(ast.Attribute(constant, name, ast.Load()), location)

    def build_hook_call(self, hook: OperationHook | HotPathGuard, method_name: str, argument: ast.expr) -> ast.Call:
        method = self.build_hook_attribute(hook, method_name, argument)
        return ast.copy_location(ast.Call(method, [argument], []), argument)

    def create_guard(self, body: Iterable[ast.AST]) -> HotPathGuard:
        nodes = (node for statement in body for node in ast.walk(statement))
        names = (getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes)
        is_evaluation = not _EVALUATION_NAMES.isdisjoint(names)
        return HotPathGuard(_MAX_IDLE_EVALUATION_ITERATIONS) if is_evaluation else HotPathGuard()

    def guard_expression(self, guard: HotPathGuard, original: ast.expr, instrumented: ast.expr) -> ast.expr:
        """Return `original if guard.is_hot else instrumented`."""
        is_hot = self.build_hook_attribute(guard, "is_hot", original)
        return ast.copy_location(ast.IfExp(is_hot, original, instrumented), original)

    def create_hook(self, form: OperationForm, name: str, node: ast.AST) -> OperationHook:
        hook = OperationHook(form, name, self.source, get_byte_range(node))
        hook.conditions, hook.is_in_loop = self.conditions, self.is_in_loop
        self.hook_by_node[node] = hook
        return hook

    def instrument_operand(self, hook: OperationHook, node: ast.expr, keyword: str | None = None) -> Any:
        """Instrument the next operand of `hook`. Operands must be added in Python's evaluation order."""
        if isinstance(node, ast.Starred):
            return copy_node(node, value=self.instrument_operand(hook, node.value, "*"))
        instrumented = self.add_slot(hook, node, keyword)
        return self.build_hook_call(hook, "add_operand" if hook.slots[1:] else "start_operation", instrumented)

    def add_slot(self, hook: OperationHook, node: ast.expr, keyword: str | None = None) -> ast.expr:
        """Add a slot for `node` to `hook`, and return `node` with its subexpressions instrumented."""
        instrumented: ast.expr = self.visit(node)
        key = node.id if isinstance(node, ast.Name) else self.hook_by_node.get(node)
        hook.slots += (OperandSlot(get_byte_range(node), key, keyword),)
        return instrumented

    def instrument_iterable(self, hook: OperationHook, node: ast.expr) -> ast.expr:
        return self.build_hook_call(hook, "record_iterable", self.add_slot(hook, node))

    def _instrument_operation(self, node: ast.expr, form: OperationForm, name: str, *fields: str) -> ast.expr:
        is_store = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if is_store or can_suspend(node) or _are_constants(getattr(node, field) for field in fields):
            return self.generic_visit(node)
        hook = self.create_hook(form, name, node)
        operands = {field: self.instrument_operand(hook, getattr(node, field)) for field in fields}
        return self.build_hook_call(hook, "finish_operation", copy_node(node, **operands))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return self._instrument_operation(node, "attribute", node.attr, "value")

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self._instrument_operation(node, "item", "", "value", "slice")

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return self._instrument_operation(node, "operator", type(node.op).__name__, "left", "right")

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return self._instrument_operation(node, "operator", type(node.op).__name__, "operand")

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        if can_suspend(node) or node.ops[1:] or isinstance(node.ops[0], ast.Is | ast.IsNot):
            return self.generic_visit(node)
        hook = self.create_hook("operator", type(node.ops[0]).__name__, node)
        left, right = (self.instrument_operand(hook, operand) for operand in (node.left, *node.comparators))
        return self.build_hook_call(hook, "finish_operation", copy_node(node, left=left, comparators=[right]))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if can_suspend(node):
            return self.generic_visit(node)
        function = node.func
        if isinstance(function, ast.Attribute):
            hook = self.create_hook("call", function.attr, node)
            function = copy_node(function, value=self.instrument_operand(hook, function.value))
        else:
            hook = self.create_hook("call", "", node)
            function = self.instrument_operand(hook, function)
        if hook.name == "update" or any(keyword.arg == "inplace" for keyword in node.keywords):
            hook.mutated_index = 0
        arguments = [self.instrument_operand(hook, argument) for argument in node.args]
        keywords = [
            copy_node(keyword, value=self.instrument_operand(hook, keyword.value, keyword.arg or "**"))
            for keyword in node.keywords
        ]
        call = copy_node(node, func=function, args=arguments, keywords=keywords)
        match node.func, function:
            case ast.Attribute(ast.Name(), "resize"), ast.Attribute(instrumented_receiver):
                # NumPy resizes in place only through a borrowed reference, which no hook can return. So emit
                # `(hook.start_operation(a) is None, hook.finish_operation(a.resize(...)))[1]`.
                start = ast.Compare(instrumented_receiver, [ast.Is()], [ast.Constant(None)])
                result = self.build_hook_call(hook, "finish_operation", copy_node(call, func=node.func))
                pair = ast.Tuple([start, result])
                return ast.copy_location(ast.Subscript(pair, ast.Constant(1)), node)
        return self.build_hook_call(hook, "finish_operation", call)

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        if can_suspend(node) or None in node.keys or _are_constants(node.values):
            return self.generic_visit(node)
        hook = self.create_hook("dict", "", node)
        values = [self.instrument_operand(hook, value) for value in node.values]
        return self.build_hook_call(hook, "finish_operation", copy_node(node, values=values))

    def visit_List(self, node: ast.List | ast.Tuple) -> ast.expr:
        """Instrument the iterables of `[*iterable, ...]`. Any other element keeps its own provenance."""
        has_star = any(isinstance(element, ast.Starred) for element in node.elts)
        if not has_star or not isinstance(node.ctx, ast.Load) or can_suspend(node):
            return self.generic_visit(node)
        hook = self.create_hook("unpack", "list", node)
        elements = [
            copy_node(element, value=self.instrument_operand(hook, element.value))
            if isinstance(element, ast.Starred)
            else self.visit(element)
            for element in node.elts
        ]
        return self.build_hook_call(hook, "finish_operation", copy_node(node, elts=elements))

    visit_Tuple = visit_List

    def visit_TypeAlias(self, node: ast.TypeAlias) -> ast.stmt:
        """Leave the value uninstrumented: it is evaluated lazily, like an annotation."""
        return node

    def visit_comprehension_expression(self, node: Comprehension) -> ast.expr:
        if can_suspend(node) or any(clause.is_async for clause in node.generators):
            return self.generic_visit(node)
        guard = self.create_guard([node])
        with self.enter_scope(self.conditions, is_in_loop=True):
            clauses = [self._rewrite_clause(guard, node, clause) for clause in node.generators]
            fields = self._rewrite_element_fields(guard, node)
        instrumented = copy_node(node, generators=clauses, **fields)
        loop_target = node.generators[0].target
        loop_hook = self.hook_by_node[loop_target]
        if isinstance(node, ast.GeneratorExp):
            self.hook_by_node[node], loop_hook.name = loop_hook, "generator"
            return instrumented
        element = (node.value or node.key) if isinstance(node, ast.DictComp) else node.elt
        subscript = ast.dump(element.slice) if isinstance(element, ast.Subscript) else ""
        is_lookup = subscript == ast.dump(copy_node(loop_target, ctx=ast.Load()))  # `[texts[i] for i in indices]`
        hook = self.create_hook("comprehension", "lookup" if is_lookup else "", node)
        hook.slots = loop_hook.slots
        clauses[0].iter = self.build_hook_call(hook, "start_operation", clauses[0].iter)
        return self.build_hook_call(hook, "finish_operation", instrumented)

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_comprehension_expression

    def _rewrite_element_fields(self, guard: HotPathGuard, node: Comprehension) -> dict[str, ast.expr]:
        if not isinstance(node, ast.DictComp):
            return {"elt": self._rewrite_element(guard, node.elt)}
        if node.value is None:  # `{**mapping for ...}` has the mapping in `key`.
            return {"key": self._rewrite_element(guard, node.key)}
        key = self.guard_expression(guard, node.key, self.visit(node.key))
        return {"key": key, "value": self._rewrite_element(guard, node.value)}

    def _rewrite_element(self, guard: HotPathGuard, element: ast.expr, method_name: str = "record_return") -> ast.expr:
        if isinstance(element, ast.Starred):
            return copy_node(element, value=self._rewrite_element(guard, element.value, "record_unpacked_return"))
        instrumented = self.build_hook_call(guard, method_name, self.visit(element))
        return self.guard_expression(guard, element, instrumented)

    def instrument_bindings(self, target: ast.expr) -> tuple[OperationHook, ast.Call]:
        """Return a loop hook for `target`, and an always truthy call that passes it the bound variables."""
        hook = self.create_hook("loop", "", target)
        name_nodes = (node for node in ast.walk(target) if isinstance(node, ast.Name))
        hook.targets = tuple(node.id for node in name_nodes if isinstance(node.ctx, ast.Store))
        variables: Sequence[ast.expr] = [ast.Name(name, ast.Load()) for name in hook.targets]
        values = ast.Tuple([*variables, ast.Constant(None)], ast.Load())
        return hook, self.build_hook_call(hook, "record_bindings", ast.copy_location(values, target))

    def _rewrite_clause(self, guard: HotPathGuard, node: ast.expr, clause: ast.comprehension) -> ast.comprehension:
        hook, bindings = self.instrument_bindings(clause.target)
        iterable = self.instrument_iterable(hook, clause.iter)
        is_hot = self.build_hook_attribute(guard, "is_hot", node)
        iteration = ast.BoolOp(ast.Or(), [is_hot, self.build_hook_call(guard, "count_iteration", bindings)])
        tests = [self.guard_expression(guard, test, self.visit(test)) for test in clause.ifs]
        return copy_node(clause, iter=iterable, ifs=[ast.copy_location(iteration, node), *tests])


def _are_constants(nodes: Iterable[ast.AST]) -> bool:
    return all(isinstance(node, ast.Constant) for node in nodes)
