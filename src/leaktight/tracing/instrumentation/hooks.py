"""The objects that instrumented code calls. Each hook method returns its argument, and never raises.

`a.f(b)` becomes `hook.finish_operation(hook.start_operation(a).f(hook.add_operand(b)))`, so the operation
still runs in the user's frame. Hooks are constants of the code object, and appear in no namespace.
"""

import sys
import threading
import typing
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import CodeType, FrameType
from typing import Any, Literal, Protocol

from leaktight.dataflow import SourceSpan
from leaktight.tracing.instrumentation.callees import Callee, get_package
from leaktight.tracing.instrumentation.source import ByteRange, SourceText

OperationForm = Literal[
    "call", "attribute", "item", "operator", "store", "update", "comprehension", "dict", "loop", "unpack"
]
# Iterations without a new call, fit or score after which a body runs uninstrumented. It bounds the overhead
# in numerical inner loops, and exceeds the usual number of folds, groups or hyperparameter candidates.
MAX_IDLE_ITERATIONS = 200


class HookListener(Protocol):
    def on_function_defined(self, function: Any, original_code: CodeType | None) -> None: ...
    def on_call_start(self, pending: PendingOperation) -> None: ...
    def on_operation_end(self, pending: PendingOperation, result: Any) -> None: ...
    def on_callback_return(self, pending: PendingOperation, value: Any) -> None: ...
    def on_loop_start(self, hook: OperationHook, iterable: Any) -> None: ...
    def on_variables_bound(self, hook: OperationHook, values: tuple[Any, ...]) -> None: ...
    def on_hook_error(self, span: SourceSpan | None, error: Exception) -> None: ...


class UnpackedIterable(list[Any]):
    """Holds the iterable of one iteration of `[*iterable for ...]`."""


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.stack: list[PendingOperation] = []


class HookState:
    """State shared by all hooks. While `parallel_call_count` is positive, hooks are pickled for traced workers."""

    listener: HookListener | None = None
    parallel_call_count = 0
    active_guards: typing.ClassVar[list[HotPathGuard]] = []
    thread = _ThreadState()


def reset_hot_path_guards() -> None:
    """Re-enable the hooks of every function, loop and comprehension."""
    while HookState.active_guards:
        guard = HookState.active_guards.pop()
        guard.is_hot, guard.iteration_count = False, 0


def _notify_listener(hook: OperationHook | None, method_name: str, *arguments: Any) -> None:
    if listener := HookState.listener:
        try:
            getattr(listener, method_name)(*arguments)
        except Exception as error:
            listener.on_hook_error(hook.span if hook else None, error)


class _Hook:
    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle as a standard-library no-op, so that the user's pickles load without Leaktight."""
        if HookState.parallel_call_count:
            return super().__reduce_ex__(protocol)
        identity = partial(typing.cast, None)
        stub = partial(identity)
        method_names = (name for name, member in vars(type(self)).items() if callable(member))
        vars(stub).update({name: identity for name in method_names if name[0] != "_"}, is_hot=True)
        return stub.__reduce__()


@dataclass(frozen=True)
class OperandSlot:
    """An operand in the source. `key` is the variable name or the hook that produces it.

    `keyword` is the argument's keyword, or "*" or "**" if it is unpacked.
    """

    byte_range: ByteRange
    key: Hashable = None
    keyword: str | None = None


@dataclass(eq=False, slots=True)
class PendingOperation:
    """An operation in progress. `enclosing` is the library call or comprehension inside which it runs.

    User code that runs inside an operation that `is_opaque` is not traced.
    """

    hook: OperationHook
    values: list[Any]
    frame_id: int
    enclosing: PendingOperation | None = None
    is_opaque: bool = False
    callee: Callee | None = None
    operation: Any = None
    last_operand_replacement: Any = None
    exit_callbacks: list[Callable[[], None]] = field(default_factory=list)

    @property
    def runs_callbacks(self) -> bool:
        """Whether it is a comprehension or a library call."""
        return self.hook.form == "comprehension" or not (self.callee is None or self.callee.is_user_code)


@dataclass(eq=False)
class OperationHook(_Hook):
    """The hook of one operation in the source.

    `targets` are the variables that receive its result. `conditions` are the comparisons in the enclosing `if`
    statements. A comparison `is_decision` if its `if` assigns a value. `mutated_index` is the position of an
    operand that is mutated by a method that checks its reference count. `unpack_index` is the position of a
    store among the targets of a tuple assignment.
    """

    form: OperationForm
    name: str
    source: SourceText
    byte_range: ByteRange
    slots: tuple[OperandSlot, ...] = ()
    targets: tuple[str, ...] = ()
    conditions: tuple[OperationHook, ...] = ()
    is_decision: bool = False
    is_in_loop: bool = False
    mutated_index: int | None = None
    unpack_index: int | None = None
    is_first_call: bool = True

    @cached_property
    def span(self) -> SourceSpan:
        return self.source.get_span(self.byte_range)

    @cached_property
    def source_text(self) -> str:
        return self.source.get_text(self.byte_range)

    def start_operation(self, value: Any) -> Any:
        """Push a pending operation with `value` as its first operand."""
        if HookState.listener:
            pending = PendingOperation(self, [], id(sys._getframe(1)), find_enclosing_operation(), _is_opaque())
            HookState.thread.stack.append(pending)
            self._append_operand(pending, value)
        return value

    def start_unpacked_store(self, value: Any) -> Any:
        items = dict(enumerate(value)) if type(value) in (tuple, list) else {}
        self.start_operation(items.get(self.unpack_index or 0))
        return value

    def add_operand(self, value: Any) -> Any:
        if pending := self._find_pending_operation():
            self._append_operand(pending, value)
            return value if pending.last_operand_replacement is None else pending.last_operand_replacement
        return value

    def finish_operation(self, result: Any) -> Any:
        if pending := self._find_pending_operation():
            if not pending.is_opaque or pending.operation:
                pending.is_opaque = True  # User code that the listener triggers is not traced.
                if len(pending.values) == len(self.slots):
                    _notify_listener(self, "on_operation_end", pending, result)
            _pop_operation()
        return result

    def record_iterable(self, iterable: Any) -> Any:
        if not _is_opaque():
            _notify_listener(self, "on_loop_start", self, iterable)
        return iterable

    def record_bindings(self, values: tuple[Any, ...]) -> Any:
        if not _is_opaque():
            _notify_listener(self, "on_variables_bound", self, values)
        return values

    def _append_operand(self, pending: PendingOperation, value: Any) -> None:
        # pandas detects chained assignment by reference count, so a mutated operand is held weakly. An indexer
        # such as `df.loc` is exempt: it is a temporary, and pandas counts only the references to its frame.
        is_mutated = len(pending.values) == self.mutated_index and get_package(value) == "pandas"
        is_weak = is_mutated and not type(value).__name__.endswith("Indexer") and type(value).__weakrefoffset__
        pending.values.append(weakref.ref(value) if is_weak else value)
        if self.form == "call" and len(pending.values) == len(self.slots) and not pending.is_opaque:
            if self.is_first_call:
                self.is_first_call = False
                reset_hot_path_guards()
            _notify_listener(self, "on_call_start", pending)

    def _find_pending_operation(self) -> PendingOperation | None:
        """Return this hook's pending operation, and pop those above it, which an exception interrupted."""
        stack = HookState.thread.stack
        if stack and stack[-1].hook is self:
            return stack[-1]
        if not any(pending.hook is self for pending in stack):
            return None
        while stack[-1].hook is not self:
            _pop_operation()
        return stack[-1]


@dataclass(eq=False)
class HotPathGuard(_Hook):
    """The hook of a function, loop or comprehension body. While it `is_hot`, the body runs uninstrumented."""

    max_iterations: int = MAX_IDLE_ITERATIONS
    original_code: CodeType | None = None
    is_hot: bool = False
    iteration_count: int = 0

    def __getstate__(self) -> dict[str, Any]:
        return {"max_iterations": self.max_iterations}

    def count_iteration(self, value: Any) -> Any:
        if not self.iteration_count:
            HookState.active_guards.append(self)
        self.iteration_count += 1
        self.is_hot = self.iteration_count >= self.max_iterations
        return value

    def register_function(self, function: Any) -> Any:
        _notify_listener(None, "on_function_defined", function, self.original_code)
        return function

    def record_return(self, value: Any) -> Any:
        stack = HookState.thread.stack
        if stack and stack[-1].runs_callbacks and not stack[-1].is_opaque:
            _notify_listener(stack[-1].hook, "on_callback_return", stack[-1], value)
        return value

    def record_unpacked_return(self, iterable: Any) -> Any:
        """Like `record_return`, for the iterable of `[*iterable for ...]`."""
        self.record_return(
            UnpackedIterable([iterable])
        )  # Only a container's provenance propagates to the comprehension.
        return iterable

    def discard_interrupted_operations(self, value: None) -> None:
        """Pop the operations interrupted by an exception that the calling frame has handled."""
        stack, outer_frame_ids = HookState.thread.stack, set()
        frame: FrameType | None = sys._getframe(1)
        while stack and frame and (frame := frame.f_back):
            outer_frame_ids.add(id(frame))
        while stack and stack[-1].frame_id not in outer_frame_ids:
            _pop_operation()


def find_enclosing_operation() -> PendingOperation | None:
    """Return the innermost library call or comprehension in progress on this thread."""
    if not (stack := HookState.thread.stack):
        return None
    return stack[-1] if stack[-1].runs_callbacks else stack[-1].enclosing


def clear_pending_operations() -> None:
    while HookState.thread.stack:
        _pop_operation()


def _pop_operation() -> None:
    for callback in HookState.thread.stack.pop().exit_callbacks:
        callback()


def _is_opaque() -> bool:
    stack = HookState.thread.stack
    return bool(stack) and stack[-1].is_opaque
