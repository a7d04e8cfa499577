"""The state of the analysis, and the call object that handlers receive."""

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from leaktight.dataflow import Event, FitEvent, LineageStep, ScoreEvent, SelectionEvent, SourceSpan, TransformFitEvent
from leaktight.dataflow.semantics import Argument
from leaktight.linter.domain.conversion import as_table, extract_frames
from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_summary
from leaktight.linter.domain.rows import RowPartition, SymbolicRows
from leaktight.linter.domain.values import AbstractEstimator, Constant, Value
from leaktight.linter.source import SourceUnit

RECEIVER_POSITION = -1  # The key in `argument_nodes` of the argument that `to_method_call` made the receiver.

type ArgumentKey = Argument | int | str  # A shared definition, a position or a keyword.


class OpenBranch(NamedTuple):
    """Branch `branch_index` of `statement`, whose condition is unknown."""

    start_sequence_number: int
    statement: ast.stmt
    branch_index: int


class ForwardPass(NamedTuple):
    """A `call` of `network`, made when there were `event_count` events."""

    network: AbstractEstimator
    call: AbstractCall
    event_count: int


@dataclass
class AnalysisState:
    """The events emitted so far, and what handlers remember between calls."""

    invoke: Callable[[Value, AbstractCall], Value]
    events: list[Event] = field(default_factory=list)
    loops: list[int] = field(default_factory=list)  # The starting sequence number of each enclosing loop.
    conditions: list[frozenset[LineageStep]] = field(default_factory=list)  # The steps of each enclosing condition.
    branches: list[OpenBranch] = field(default_factory=list)
    candidate_scores: set[ScoreEvent] = field(default_factory=set)  # Each represents the scores of many candidates.
    enclosing_loops: dict[FitEvent, set[int]] = field(default_factory=dict)
    label_steps: dict[FitEvent, frozenset[LineageStep]] = field(default_factory=dict)
    searches: dict[FitEvent, ScoreEvent] = field(default_factory=dict)  # The search that chose a fit's hyperparameters.
    provisional_scores: list[ScoreEvent] = field(default_factory=list)  # Validation scores with no test score yet.
    # For each step, whether its duplicates are adjacent to their originals.
    row_duplication_steps: dict[LineageStep, bool] = field(default_factory=dict)
    extremum_selections: dict[Hashable, SelectionEvent] = field(default_factory=dict)
    partitions: dict[Hashable, RowPartition] = field(default_factory=dict)
    keyed_blocks: dict[Hashable, SymbolicRows] = field(default_factory=dict)  # From `concat(keys=...)`.
    horizons: dict[LineageStep, int] = field(default_factory=dict)  # Rows read ahead. Below 1 if unknown.
    group_keys: dict[TransformFitEvent, frozenset[str]] = field(default_factory=dict)
    files: dict[Hashable, Value] = field(default_factory=dict)
    variable_names: dict[SymbolicRows, str] = field(default_factory=dict)  # The first variable that held the rows.
    inferred_estimators: dict[Value, AbstractEstimator] = field(default_factory=dict)  # For objects of unknown class.
    expression_frame: AbstractFrame | None = None  # The table that `col("a")` refers to.
    placeholder_frame: AbstractFrame | None = None  # What `col("a")` refers to outside any table's method.
    last_forward_pass: ForwardPass | None = None
    is_plotting: bool = False

    def get_partition(
        self, rows: SymbolicRows, key: Hashable, span: SourceSpan, *, is_random: bool = False
    ) -> RowPartition:
        """Return the partition of `rows` that `key` identifies, and create it on first use."""
        if (rows, key) not in self.partitions:
            self.partitions[rows, key] = RowPartition(rows, span, is_random)
        return self.partitions[rows, key]

    def find_loops_reusing(self, rows: SymbolicRows) -> set[int]:
        """Return the enclosing loops in which `rows` are the same in every iteration."""
        partitions = rows.partitions
        return {
            start_sequence_number
            for start_sequence_number in self.loops
            if all(
                partition.sequence_number < start_sequence_number and not partition.is_fold for partition in partitions
            )
        }

    def apply_conditions(self, value: Value) -> Value:
        """Return `value` with the steps of the enclosing conditions, which selected it."""
        steps = frozenset().union(*self.conditions)
        if not steps or not isinstance(value, Constant | AbstractFrame):
            return value
        if isinstance(value, Constant) or value.kind <= ValueKind.COLUMN_NAMES:
            return create_summary(steps=steps)
        return value if value.has_rows and not value.is_loop_item else value.with_steps(steps)


@dataclass(slots=True)
class AbstractCall:
    """A call, operator or subscript. `argument_nodes` has the syntax of the arguments, where it is known.

    The `get_*` methods take several `keys`, and read the first of those arguments that was passed.
    """

    state: AnalysisState
    source_unit: SourceUnit
    node: ast.expr
    name: str = ""
    args: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)
    argument_nodes: dict[int | str, ast.expr] = field(default_factory=dict)
    package: str = ""

    @property
    def span(self) -> SourceSpan:
        return self.source_unit.get_span(self.node)

    @property
    def source_text(self) -> str:
        return self.source_unit.get_short_source_text(self.node)

    @property
    def argument_values(self) -> list[Value]:
        return [*self.args, *self.keywords.values()]

    @property
    def operands(self) -> list[AbstractFrame]:
        return extract_frames(self.argument_values)

    def _find_key(self, keys: tuple[ArgumentKey, ...]) -> int | str | None:
        for key in keys:
            for candidate in (key.position, *key.keywords) if isinstance(key, Argument) else (key,):
                if candidate in self.keywords or (isinstance(candidate, int) and candidate < len(self.args)):
                    return candidate
        return None

    def get_argument(self, *keys: ArgumentKey) -> Value | None:
        if (key := self._find_key(keys)) is None:
            return None
        return self.args[key] if isinstance(key, int) else self.keywords[key]

    def get_table(self, *keys: ArgumentKey) -> AbstractFrame:
        return as_table(self.get_argument(*keys))

    def get_constant(self, *keys: ArgumentKey, default: object = None) -> object:
        """Return the argument's value, or `default` if it was not passed or is not a constant."""
        value = self.get_argument(*keys)
        return value.value if isinstance(value, Constant) else default

    def get_option(self, argument: Argument) -> object:
        """Return the value of `argument`, its default if it was not passed, or None if it is not a constant."""
        return argument.default if self.get_argument(argument) is None else self.get_constant(argument)

    def get_argument_node(self, *keys: ArgumentKey) -> ast.expr | None:
        return None if (key := self._find_key(keys)) is None else self.argument_nodes.get(key)

    def get_argument_text(self, *keys: ArgumentKey, default: str) -> str:
        node = self.get_argument_node(*keys)
        return self.source_unit.get_short_source_text(node) if node else default

    def get_receiver_text(self, default: str) -> str:
        function = getattr(self.node, "func", None)
        receiver = function.value if isinstance(function, ast.Attribute) else None
        return self.source_unit.get_short_source_text(receiver) if receiver else default

    def with_arguments(self, *args: Value, name: str | None = None) -> AbstractCall:
        """Return a call at the same location, with only `args` as its arguments."""
        return AbstractCall(self.state, self.source_unit, self.node, name or self.name, list(args))

    def to_method_call(self) -> AbstractCall:
        """Return this call as a method call on its first argument."""
        nodes = {key - 1 if isinstance(key, int) else key: node for key, node in self.argument_nodes.items()}
        return replace(self, args=self.args[1:], argument_nodes=nodes)

    def call_function(self, function: Value, *args: Value) -> Value:
        return self.state.invoke(function, self.with_arguments(*args))

    def to_collection_item(self, value: Value) -> Value:
        """Return `value` as an item of a list. A row that is appended under a condition is a subset of the rows."""
        if isinstance(value, AbstractFrame) and value.is_loop_item and value.has_rows and self.state.conditions:
            partition = self.state.get_partition(value.rows, self.node, self.span)
            selection_steps = ((partition, step) for steps in self.state.conditions for step in steps)
            return value.copy_with(rows=value.rows.select_subset(partition).with_selection_steps(selection_steps))
        return self.state.apply_conditions(value)

    def restrict_to_branch(self, frame: AbstractFrame) -> AbstractFrame:
        """Return the batches of `frame` that reach this call. Each batch takes only one branch of an `if`."""
        for start_sequence_number, statement, branch_index in self.state.branches:
            if 0 < frame.loop_sequence_number < start_sequence_number and isinstance(statement, ast.If | ast.Match):
                frame = self.select_subset(frame, statement, branch_index)
        return frame

    def select_subset(self, frame: AbstractFrame, key: Hashable, subset_index: int = 0) -> AbstractFrame:
        """Return an unknown subset of the rows of `frame`. The same `key` and `subset_index` select the same rows."""
        partition = self.state.get_partition(frame.rows, key, self.span)
        return frame.copy_with(rows=frame.rows.select_subset(partition, subset_index))
