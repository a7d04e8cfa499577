"""Interpreting a program, and the modules of its own project that it imports, into events."""

import ast
import os
import sys
from pathlib import Path

from leaktight.core import LeaktightError
from leaktight.dataflow import Event
from leaktight.dataflow.semantics.estimators import BOOSTING_PACKAGES
from leaktight.linter.domain.state import AbstractCall, AnalysisState
from leaktight.linter.domain.values import BoundMethod, Constant, UserFunction, Value, VariableScope
from leaktight.linter.handlers.opaque import ROW_PRESERVING_PACKAGES
from leaktight.linter.interpreter.calls import invoke_value
from leaktight.linter.interpreter.context import (
    MAX_EXPRESSION_COUNT,
    ExecutionContext,
    ExpressionLimitError,
    InterpreterSession,
)
from leaktight.linter.interpreter.statements import execute_block
from leaktight.linter.source import Program, SourceUnit, read_program

MAX_UNCALLED_FUNCTION_DEPTH = 5  # Calls. With unknown arguments, deeper calls add work but little information.
MAX_PROJECT_ROOT_DISTANCE = 3  # Parent directories searched for a project root, as for `root/a/b/c/train.py`.
_PROJECT_ROOT_MARKERS = ("pyproject.toml", "setup.py", ".git")
# A directory of experiments that is named after a library does not shadow that library.
_LIBRARY_PACKAGES = sys.stdlib_module_names | ROW_PRESERVING_PACKAGES | BOOSTING_PACKAGES


class Interpreter:
    """Interprets one program. `source_units` has all the code that was read, and `skipped` describes what was not."""

    def __init__(self) -> None:
        self.source_units: list[SourceUnit] = []
        self.skipped: list[str] = []
        self._modules: dict[Path, VariableScope] = {}
        self._import_roots: list[Path] = []
        self._session = InterpreterSession(AnalysisState(self._invoke_value), self._find_module)

    def collect_events(self, path: Path, program: Program) -> list[Event]:
        """Return the events of `program`, which was read from `path`, in execution order."""
        session = self._session
        session.path, self._import_roots = str(path), _find_import_roots(path.parent)
        self._modules[path.resolve()] = main_scope = VariableScope({"__name__": Constant("__main__")})
        try:
            self._execute_program(program, main_scope)
            session.max_call_depth = MAX_UNCALLED_FUNCTION_DEPTH
            for function in session.defined_functions:
                if function.source_unit in program.source_units and function.node not in session.call_counts:
                    self._call_with_unknown_arguments(function)
        except ExpressionLimitError:
            self.skipped.append(f"{path} was only partly analysed: it exceeds {MAX_EXPRESSION_COUNT:,} evaluations")
        return session.state.events

    def _invoke_value(self, callee: Value, call: AbstractCall) -> Value:
        return invoke_value(self._session, callee, call)

    def _execute_program(self, program: Program, scope: VariableScope) -> None:
        self.source_units += program.source_units
        for source_unit in program.source_units:
            for statement in source_unit.body:
                try:
                    execute_block(ExecutionContext(self._session, source_unit, scope), [statement])
                except RecursionError:
                    self._skip_nested_code(source_unit, statement)

    def _skip_nested_code(self, source_unit: SourceUnit, node: ast.stmt | ast.expr) -> None:
        self.skipped.append(f"{source_unit.get_span(node).location} nests too deeply to be analysed")
        state = self._session.state
        for stack in (self._session.call_stack, state.loops, state.conditions, state.branches):
            stack.clear()

    def _call_with_unknown_arguments(self, function: UserFunction) -> None:
        node = ast.copy_location(ast.Constant(None), function.node)
        call = AbstractCall(self._session.state, function.source_unit, node)
        try:
            if function.owner is None:
                call.call_function(function)
            elif getattr(function.node, "name", "") != "__init__":
                call.call_function(BoundMethod(call.call_function(function.owner), function))
        except RecursionError:
            self._skip_nested_code(function.source_unit, node)

    def _find_module(self, dotted_name: str, level: int, importer: SourceUnit) -> VariableScope | None:
        """Return the user's module `dotted_name`, or None for a library. `level` is that of a relative import."""
        if not level and dotted_name.partition(".")[0] in _LIBRARY_PACKAGES:
            return None
        relative_root = Path(importer.path).parent.joinpath(*[".."] * (level - 1))
        for root in [relative_root] if level else self._import_roots:
            stem = root.joinpath(*dotted_name.split("."))
            for path in (Path(f"{stem}.py"), stem / "__init__.py"):
                if os.path.exists(path):
                    return self._load_module(path, dotted_name)
            if os.path.exists(stem) and (level or any(stem.glob("*.py"))):  # A namespace package.
                return self._modules.setdefault(stem, VariableScope())
        return None

    def _load_module(self, path: Path, name: str) -> VariableScope | None:
        resolved_path, state = path.resolve(), self._session.state
        if resolved_path not in self._modules:
            try:
                program = read_program(path)
            except LeaktightError as error:
                self.skipped.append(str(error))
                return None
            self._modules[resolved_path] = scope = VariableScope({"__name__": Constant(name)})
            outer_loops, outer_conditions = state.loops, state.conditions
            state.loops, state.conditions = [], []
            self._execute_program(program, scope)
            state.loops, state.conditions = outer_loops, outer_conditions
        return self._modules[resolved_path]


def _find_import_roots(directory: Path) -> list[Path]:
    """Return `directory`, and its project's root and `src`, which scripts commonly add to `sys.path`."""
    distances = range(MAX_PROJECT_ROOT_DISTANCE + 1)
    ancestors = [Path(os.path.normpath(directory.joinpath(*[".."] * distance))) for distance in distances]
    roots = (path for path in ancestors if any(os.path.exists(path / marker) for marker in _PROJECT_ROOT_MARKERS))
    project_root = next(roots, ancestors[1])
    return [root for root in dict.fromkeys([directory, project_root, project_root / "src"]) if root.is_dir()]
