"""One executed operation, with the provenance of its operands."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any

from leaktight.dataflow import TransformKind
from leaktight.dataflow.semantics import Argument, CallForm, Effect, arguments, get_effect, split_names
from leaktight.tracing.instrumentation.callees import Callee
from leaktight.tracing.instrumentation.hooks import OperandSlot, OperationHook
from leaktight.tracing.provenance import row_matching, value_types
from leaktight.tracing.provenance.entities import EntityColumns
from leaktight.tracing.provenance.event_log import EventLog
from leaktight.tracing.provenance.record import NO_PROVENANCE, Provenance, create_table_provenance
from leaktight.tracing.provenance.roles import GroupByRole, WindowRole
from leaktight.tracing.provenance.row_ids import RowIds, RowSet, allocate_row_ids
from leaktight.tracing.provenance.store import ProvenanceStore
from leaktight.tracing.provenance.taints import (
    NO_TAINTS,
    ManualStatistic,
    SingleGroup,
    Taints,
    get_selection_steps,
    union_taints,
)

# Keywords that give the result a name, a type or a size, and contribute no values to it.
_METADATA_KEYWORDS = split_names("index name dtype schema size shape minlength random_state")
_COMPARED_LABEL_COUNT = 9  # Leading labels compared to recognise a row of a frame. It bounds the time per row.


@dataclass
class TraceState:
    """All state of a traced run.

    `files` holds the provenance of each file that was read or written. `latest_results` holds that of each loop's
    iterable and of each operator's last scalar result. `last_frame` refers weakly to the last pandas frame used.
    """

    entities: EntityColumns = field(default_factory=EntityColumns)
    store: ProvenanceStore = field(default_factory=ProvenanceStore)
    log: EventLog = field(default_factory=EventLog)
    files: dict[Hashable, Provenance] = field(default_factory=dict)
    latest_results: dict[OperationHook, Provenance] = field(default_factory=dict)
    last_frame: Callable[[], Any] | None = None
    has_predictions: bool = False


class Operand:
    """A value that an operation received. `slot` is None if it has no expression of its own in the source."""

    def __init__(self, operation: Operation, value: Any, slot: OperandSlot | None = None) -> None:
        # `operation` is not stored, because a reference cycle would keep the user's objects alive.
        self._store, self._source = operation.state.store, operation.hook.source
        self.enclosing = operation.enclosing
        self.value, self.slot = value, slot
        self.kind = value_types.get_kind(value)

    @property
    def source_text(self) -> str:
        return self._source.get_text(self.slot.byte_range) if self.slot else ""

    @property
    def is_row_list(self) -> bool:
        """Whether it is a Python list of samples, such as texts."""
        return type(self.value) is list and len(self.value) >= value_types.MIN_ROW_LIST_LENGTH

    @property
    def column_count(self) -> int | None:
        return value_types.get_column_count(self.value)

    @cached_property
    def provenance(self) -> Provenance:
        """The stored provenance. It is created for a new table, and updated if the shape changed in place."""
        value, row_count = self.value, value_types.get_row_count(self.value)
        stored = self._store.get_provenance(value, self.slot and self.slot.key)
        if row_count is None or (stored is None and self.kind == "index"):
            if stored and type(value) is list and stored.rows is not None and len(stored.rows) != len(value):
                return replace(stored, rows=None)
            return stored or NO_PROVENANCE
        if stored is None:
            inferred = _infer_callback_argument(value, row_count, self.enclosing)
            updated = inferred or create_table_provenance(value, row_count)
        elif stored.rows is not None and len(stored.rows) != row_count:
            positions = row_matching.match_by_index(stored.index, value_types.get_index(value))
            rows = allocate_row_ids(row_count) if positions is None else row_matching.select_rows(stored, positions)
            updated = replace(stored, rows=rows).bind_to(value)
        elif stored.labels is not None and len(stored.labels) != self.column_count:
            updated = stored.bind_to(value)
        else:
            return stored
        self._store.set_provenance(value, updated)
        return updated

    @property
    def rows(self) -> RowIds | None:
        return self.provenance.rows

    @property
    def role(self) -> Any:
        return self.provenance.role

    @cached_property
    def taints(self) -> Taints:
        """The taints of all its columns, and of the items that it contains."""
        return self.provenance.all_taints | union_taints(item.all_taints for item in self._item_provenance)

    @cached_property
    def _item_provenance(self) -> list[Provenance]:
        return self._store.find_nested_provenance(self.value)

    def ensure_rows(self) -> Provenance:
        """Return its provenance, after allocating row ids if it is a sequence or an aggregate that has none."""
        row_count = len(self.value) if type(self.value) in (list, tuple) else value_types.get_row_count(self.value)
        if self.rows is None and row_count:
            parents = {item.role for item in self._item_provenance if type(item.role) is RowSet}
            taints = self.taints or create_table_provenance(self.value, 1).taints
            rows = row_matching.derive_rows(reduce(or_, parents, RowSet()), row_count, taints)
            self.provenance = Provenance(rows, taints).bind_to(self.value)
            self._store.set_provenance(self.value, self.provenance)
        return self.provenance


class Operation:
    """An executed call, operator, subscript, attribute access or store. `effect` is known only for library calls.

    `enclosing` is the library call or comprehension inside which it runs. `callback_results` are the values that
    user callbacks returned to it, and `callback_taints` the fitted steps of the scalars that they computed with.
    `unpacked_taints` are those of `**` arguments. `saved_state` is what a handler recorded before the result exists.
    """

    def __init__(self, state: TraceState, hook: OperationHook, enclosing: Operation | None) -> None:
        self.state, self.hook, self.enclosing = state, hook, enclosing
        self.name, self.package = hook.name, ""
        self.callee: Callee | None = None
        self.effect: Effect | None = None
        self.receiver: Operand | None = None
        self.args: list[Operand] = []
        self.keywords: dict[str, Operand] = {}
        self.unpacked_taints = NO_TAINTS
        self.callback_results: list[Provenance] = []
        self.unpacked_tables: list[Provenance] = []  # Each `table` of `[*table for ...]`.
        self.callback_taints = NO_TAINTS
        self.saved_state: Any = None
        self.result: Any = None

    def set_operands(self, values: list[Any], callee: Callee | None) -> None:
        pairs = list(zip(values, self.hook.slots, strict=True))
        if callee:
            self.callee, self.name, self.package = callee, callee.name, callee.package
            _, slot = pairs.pop(0)
            if callee.receiver is not None:
                self.receiver = Operand(self, callee.receiver, slot)
            self.effect = get_effect(self.name, CallForm.METHOD if self.receiver else CallForm.FUNCTION)
        for value, slot in pairs:
            if slot.keyword == "*" and issubclass(type(value), tuple):
                self.args += self.wrap_values(tuple.__iter__(value))
            elif slot.keyword == "*":
                self.args += self.wrap_values(value) if type(value) is list else []
            elif slot.keyword == "**" and issubclass(type(value), Mapping):
                items = dict.items(value) if issubclass(type(value), dict) else value.items()
                self.keywords |= {keyword: Operand(self, item) for keyword, item in items}
                self.unpacked_taints |= Operand(self, value, slot).provenance.taints
            elif slot.keyword:
                self.keywords[slot.keyword] = Operand(self, value, slot)
            else:
                self.args.append(Operand(self, value, slot))

    def wrap_values(self, values: Iterable[Any]) -> list[Operand]:
        return [Operand(self, value) for value in values]

    @property
    def operands(self) -> list[Operand]:
        """The receiver of a method, and then the arguments."""
        return [*filter(None, [self.receiver]), *self.args, *self.keywords.values()]

    @property
    def data_operands(self) -> list[Operand]:
        """The operands that contribute values to the result."""
        keywords = (operand for keyword, operand in self.keywords.items() if keyword not in _METADATA_KEYWORDS)
        return [*filter(None, [self.receiver]), *self.args, *keywords]

    @property
    def first_operand(self) -> Operand | None:
        return next(iter(self.operands), None)

    def require_receiver(self) -> Operand:
        """Return `receiver`, which the caller knows is not None."""
        assert self.receiver
        return self.receiver

    def get_argument(self, argument: Argument) -> Operand | None:
        if argument.position is not None and argument.position < len(self.args):
            return self.args[argument.position]
        return next((self.keywords[keyword] for keyword in argument.keywords if keyword in self.keywords), None)

    def get_table_argument(self, argument: Argument) -> Operand | None:
        """Return the operand of `argument` if it has rows or can be given some, and None otherwise."""
        operand = self.get_argument(argument)
        return operand if operand and operand.ensure_rows().rows is not None else None

    def get_option(self, argument: Argument) -> Any:
        """Return the value of `argument`, or its default."""
        operand = self.get_argument(argument)
        return argument.default if operand is None else operand.value

    @property
    def result_row_count(self) -> int | None:
        return value_types.get_row_count(self.result)

    @property
    def result_column_count(self) -> int | None:
        return value_types.get_column_count(self.result)

    @property
    def result_kind(self) -> str:
        return value_types.get_kind(self.result)

    @property
    def returned_taints(self) -> Taints:
        """The taints of `callback_results`."""
        return union_taints(result.all_taints for result in self.callback_results)

    @property
    def condition_selection_steps(self) -> Taints:
        """The feature selection steps that the enclosing `if` conditions depend on."""
        conditions = (self.state.latest_results.get(hook, NO_PROVENANCE) for hook in self.hook.conditions)
        return union_taints(get_selection_steps(condition.taints) for condition in conditions)

    @property
    def is_user_call(self) -> bool:
        return bool(self.callee and self.callee.is_user_code)

    @property
    def is_along_columns(self) -> bool:
        axis = self.get_option(arguments.AXIS)
        return type(axis) in (int, str) and axis in (1, -1, "columns")

    def set_provenance(self, value: Any, provenance: Provenance) -> None:
        if value_types.get_row_count(value) is not None:
            self.state.store.set_provenance(value, provenance.bind_to(value))
        elif not provenance.is_empty:
            self.state.store.set_provenance(value, provenance, (self.hook, *self.hook.targets))

    def report_untracked(self, reason: str) -> None:
        self.state.log.untracked_reasons[self.hook.span] = reason

    @property
    def table_name(self) -> str | None:
        """The variable from which the first operand is taken, such as `df` in `df["age"].mean()`."""
        text = self.first_operand.source_text if self.first_operand else ""
        name = text.partition("[")[0].partition(".")[0]
        return name if name.isidentifier() else None

    def create_statistic(
        self, kind: TransformKind, rows: RowIds, columns: frozenset[str] = frozenset()
    ) -> ManualStatistic:
        """Return the step in which this operation computes a statistic of `columns` over `rows`."""
        span, name = self.hook.span, self.hook.source_text
        return ManualStatistic(span, kind, RowSet(rows), name, True, self.table_name, columns)


def collect_taints(operands: Iterable[Operand]) -> Taints:
    return union_taints(operand.taints for operand in operands)


def _infer_callback_argument(value: Any, row_count: int, enclosing: Operation | None) -> Provenance | None:
    """Return the provenance of a table that a library call, such as `apply`, cut from its input for a callback."""
    while enclosing and not enclosing.callee:
        enclosing = enclosing.enclosing
    operands = enclosing.operands if enclosing else []
    source = next((operand.provenance for operand in operands if operand.rows is not None), None)
    if source is None or source.rows is None:
        return None
    index = value_types.get_index(value)
    has_labels = index is not None and source.labels is not None
    is_row = has_labels and index.tolist()[:_COMPARED_LABEL_COUNT] == (source.labels or [])[:_COMPARED_LABEL_COUNT]
    if is_row or isinstance(source.role, WindowRole):
        return replace(source, rows=None, role=None)
    positions = row_matching.match_by_index(source.index, index)
    if positions is None and row_count != len(source.rows):
        return None
    rows = source.rows if positions is None else row_matching.select_rows(source, positions)
    group_taints = {SingleGroup(RowSet(source.rows))} if type(source.role) is GroupByRole else NO_TAINTS
    subset = replace(source, rows=rows, row_taints=source.row_taints | group_taints, role=None)
    if value_types.get_kind(value) == "series" and value.name in source.column_taints:
        return subset.select_column(value.name).bind_to(value)
    return (subset if value_types.get_column_count(value) else subset.flatten_columns()).bind_to(value)
