"""The abstract values other than frames."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from leaktight.dataflow import FitEvent, ScoreEvent, TransformFitEvent
from leaktight.dataflow.semantics.estimators import EstimatorRole
from leaktight.linter.domain.frame import AbstractFrame
from leaktight.linter.domain.rows import get_next_sequence_number
from leaktight.linter.source import SourceUnit

MAX_ITEM_COUNT = 200  # Bounds the work per container. Beyond it, `has_known_items` becomes False.


@dataclass(frozen=True, slots=True)
class Constant:
    value: object


@dataclass(frozen=True, slots=True)
class ImportedName:
    """The dotted `path` of a library's or a built-in object."""

    path: str


@dataclass(frozen=True, slots=True)
class SliceValue:
    lower: Value | None
    upper: Value | None
    step: Value | None


@dataclass(eq=False, slots=True)
class Container:
    """A list, tuple, set or dict. Only a dict has `keys`. Unless `has_known_items`, `values` are representatives."""

    values: list[Value]
    keys: list[Value] | None = None
    has_known_items: bool = True
    sequence_number: int = field(default_factory=get_next_sequence_number)
    literal_table: AbstractFrame | None = None  # Set when a container of constants is first used as a table.

    def copy_items(self) -> Container:
        return Container(list(self.values), None if self.keys is None else list(self.keys), self.has_known_items)

    def add_item(self, value: Value, key: Value | None = None) -> None:
        if self.keys is not None and key in self.keys:
            self.values[self.keys.index(key)] = value
        elif len(self.values) >= MAX_ITEM_COUNT:
            self.has_known_items = False
        else:
            self.values.append(value)
            if self.keys is not None:
                self.keys.append(key or NONE)


@dataclass(eq=False, slots=True)
class LazyImport:
    """An imported name, which `load` resolves on first use."""

    load: Callable[[], Value] | None
    value: Value | None = None

    def resolve_value(self) -> Value | None:
        """Return the imported value, or None during a circular import."""
        load, self.load = self.load, None
        if load:
            self.value = load()
        return self.value


@dataclass(eq=False, slots=True)
class VariableScope:
    """The variables of a module, class, instance or call."""

    variables: dict[str, Value] = field(default_factory=dict)
    parent: VariableScope | None = None

    def get_variable(self, name: str) -> Value | None:
        value = self.variables.get(name)
        return value.resolve_value() if isinstance(value, LazyImport) else value


@dataclass(eq=False, slots=True)
class UserFunction:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: VariableScope
    source_unit: SourceUnit
    owner: UserClass | None = None


@dataclass(eq=False, slots=True)
class ColumnExpression:
    """A Polars or Spark expression. It is evaluated again at each use, because its rows depend on the table."""

    node: ast.expr
    scope: VariableScope
    source_unit: SourceUnit


@dataclass(eq=False, slots=True)
class BoundMethod:
    """A user's function, or the name of a library's method, bound to `receiver`."""

    receiver: Value
    function: UserFunction | str


@dataclass(eq=False, slots=True)
class PartialCall:
    function: Value
    args: list[Value]
    keywords: dict[str, Value]


@dataclass(eq=False, slots=True)
class UserClass:
    name: str
    scope: VariableScope
    bases: list[Value]
    fields: list[str] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class UserInstance:
    user_class: UserClass
    scope: VariableScope = field(default_factory=VariableScope)


@dataclass(eq=False, slots=True)
class AbstractEstimator:
    """A library's model, transformer, sampler or splitter, with the state of its latest fit."""

    name: str
    role: EstimatorRole | None = None
    package: str = ""
    options: dict[str, Value] = field(default_factory=dict)
    # The steps of a pipeline, or a wrapped estimator.
    nested_estimators: list[AbstractEstimator | UserInstance] = field(default_factory=list)
    constructor_data: AbstractFrame | None = None  # statsmodels takes its data in the constructor.
    transform_fit: TransformFitEvent | None = None
    fit: FitEvent | None = None
    search: ScoreEvent | None = None  # The search that it ran, or that chose its hyperparameters.
    input_columns: list[str] | None = None  # The only columns that it reads, as in a formula or a column transformer.

    @property
    def final_step(self) -> AbstractEstimator | UserInstance | None:
        return self.nested_estimators[-1] if self.nested_estimators else None

    @property
    def library_estimators(self) -> list[AbstractEstimator]:
        """The `nested_estimators` that are not instances of the user's classes."""
        return [member for member in self.nested_estimators if isinstance(member, AbstractEstimator)]


type Value = (
    AbstractFrame
    | Constant
    | ImportedName
    | SliceValue
    | Container
    | LazyImport
    | VariableScope
    | UserFunction
    | ColumnExpression
    | BoundMethod
    | PartialCall
    | UserClass
    | UserInstance
    | AbstractEstimator
)
NONE = Constant(None)
