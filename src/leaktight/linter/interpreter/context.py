"""The interpreter's current scope, and its limits on work."""

import ast
import builtins
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from leaktight.linter.domain.frame import AbstractFrame
from leaktight.linter.domain.state import AbstractCall, AnalysisState
from leaktight.linter.domain.values import ImportedName, UserFunction, Value, VariableScope
from leaktight.linter.source import SourceUnit

MAX_EXPRESSION_COUNT = 300_000  # Evaluations per program. A long notebook takes about 10,000.
MAX_CALL_DEPTH = 16  # Nested user functions. Each takes many frames of Python's own limited stack.
# Aliases that notebooks use without a visible import, after `%pylab` or a star import.
_CONVENTIONAL_ALIASES = {"pd": "pandas", "np": "numpy", "pl": "polars", "plt": "matplotlib.pyplot", "sns": "seaborn"}


class ExpressionLimitError(Exception):
    """Interpreting the program takes more than `MAX_EXPRESSION_COUNT` evaluations."""


@dataclass
class InterpreterSession:
    """What all modules of one program share."""

    state: AnalysisState
    find_module: Callable[[str, int, SourceUnit], VariableScope | None]  # By dotted name, import level and importer.
    path: str = ""
    max_call_depth: int = MAX_CALL_DEPTH
    expression_count: int = 0
    defined_functions: list[UserFunction] = field(default_factory=list)
    call_counts: Counter[ast.AST] = field(default_factory=Counter)
    call_stack: list[ast.AST] = field(default_factory=list)
    imported_frames: dict[str, AbstractFrame] = field(default_factory=dict)


@dataclass(slots=True)
class ExecutionContext:
    """The execution of one module or function body."""

    session: InterpreterSession
    source_unit: SourceUnit
    scope: VariableScope
    function: UserFunction | None = None
    returned_values: list[Value] = field(default_factory=list)
    yielded_values: list[Value] = field(default_factory=list)
    nonlocal_names: set[str] = field(default_factory=set)  # Declared `global` or `nonlocal`.

    @property
    def state(self) -> AnalysisState:
        return self.session.state

    def create_call(self, node: ast.expr, name: str = "", *args: Value) -> AbstractCall:
        return AbstractCall(self.session.state, self.source_unit, node, name, list(args))

    def find_variable(self, name: str) -> Value | None:
        scope: VariableScope | None = self.scope
        while scope:
            if name in scope.variables:
                return scope.get_variable(name)
            scope = scope.parent
        return None

    def resolve_name(self, name: str, *, is_called: bool = False) -> Value:
        """Return the value of `name`. An undefined name is a library function if `is_called`, and otherwise data."""
        if (value := self.find_variable(name)) is not None:
            return value
        if hasattr(builtins, name):
            return ImportedName(f"builtins.{name}")
        if is_called or name in _CONVENTIONAL_ALIASES:
            return ImportedName(_CONVENTIONAL_ALIASES.get(name, name))
        self.scope.variables[name] = unknown = AbstractFrame()
        return unknown

    def bind_variable(self, name: str, value: Value) -> None:
        scope = self.scope
        while name in self.nonlocal_names and scope.parent:
            scope = scope.parent
            if name in scope.variables:
                break
        scope.variables[name] = value
