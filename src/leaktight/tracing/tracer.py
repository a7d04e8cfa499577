"""The listener of all hooks. It decides which functions are instrumented, and forwards operations to the tracker."""

import os
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

from leaktight.dataflow import SourceSpan
from leaktight.dataflow.semantics import split_names
from leaktight.tracing.instrumentation import hooks
from leaktight.tracing.instrumentation.callees import is_user_function, resolve_callee
from leaktight.tracing.instrumentation.compiler import InstrumentedFunctions, instrument_file
from leaktight.tracing.instrumentation.hooks import HookState, OperationHook, PendingOperation
from leaktight.tracing.instrumentation.import_hook import InstrumentingFinder
from leaktight.tracing.instrumentation.source import get_display_path
lazy from leaktight.tracing.tracker import ProvenanceTracker

# Calls into these packages read bytecode, so they must see the original code.
_SERIALIZING_PACKAGES = split_names("cloudpickle dill marshal dis mlflow bentoml ray dask distributed pyspark keras")
_COMPILING_PACKAGES = split_names("numba jax jaxlib tensorflow")


class Tracer:
    """Traces one program. Paths are displayed relative to `base_directory`, and `groups` are the declared entities."""

    def __init__(self, base_directory: str | None = None, groups: tuple[str, ...] = ()) -> None:
        self.base_directory, self.groups = base_directory or os.getcwd(), groups
        self.functions = InstrumentedFunctions()
        self.internal_errors: dict[SourceSpan | None, str] = {}
        self._tracker: ProvenanceTracker | None = None

    @property
    def tracker(self) -> ProvenanceTracker | None:
        """None until the program imports NumPy or Polars, so that the tracer never imports NumPy first."""
        if self._tracker is None and ("numpy" in sys.modules or "polars" in sys.modules):
            self._tracker = ProvenanceTracker(self.groups)
        return self._tracker

    @contextmanager
    def enable_hooks(self) -> Iterator[None]:
        """Receive the calls of all hooks, and instrument the user modules that are imported."""
        previous = HookState.listener, HookState.thread.stack
        HookState.listener, HookState.thread.stack = self, []
        sys.meta_path.insert(0, own_finder := InstrumentingFinder(self.instrument_module))
        hooks.reset_hot_path_guards()
        try:
            yield
        finally:
            hooks.clear_pending_operations()
            HookState.listener, HookState.thread.stack = previous
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not own_finder]

    def instrument_module(self, original_code: CodeType) -> CodeType:
        display_path = get_display_path(original_code.co_filename, self.base_directory)
        return self.call_safely(lambda: instrument_file(original_code, display_path), original_code)

    def call_safely[T](self, function: Callable[[], T], fallback: Any) -> T:
        """Return `function()`. If that raises, record an internal error and return `fallback`."""
        try:
            return function()
        except Exception as error:
            self.record_error(None, error)
            return fallback  # type: ignore[no-any-return]

    def instrument_loaded_file(self, function: FunctionType) -> None:
        """Instrument the file of `function` if it was imported before tracing began."""
        filename = function.__code__.co_filename
        if filename not in self.functions.filenames:
            self.functions.instrument_loaded_file(function, get_display_path(filename, self.base_directory))

    def instrument_user_code(self, value: Any) -> None:
        """Instrument the user files that define `value`, a function or a class, and the functions that it wraps."""
        for function in vars(value).values() if type(value) is type else [value]:
            while is_user_function(function):
                self.instrument_loaded_file(function)
                function = vars(function).get("__wrapped__")

    def record_error(self, span: SourceSpan | None, error: Exception) -> None:
        self.internal_errors.setdefault(span, f"{type(error).__name__}: {error}")

    def on_hook_error(self, span: SourceSpan | None, error: Exception) -> None:
        if not isinstance(error, RecursionError):  # The program itself is about to raise one.
            self.record_error(span, error)

    def on_function_defined(self, function: Any, original_code: CodeType | None) -> None:
        self.functions.add_function(function, original_code)

    def on_call_start(self, pending: PendingOperation) -> None:
        if pending.hook.mutated_index is not None:
            return
        pending.callee = callee = resolve_callee(pending.values[0], pending.hook.name)
        arguments = pending.values[1:]
        for value in (callee.function, *arguments):
            if type(value) in (FunctionType, type):
                self.instrument_user_code(value)
        if callee.package in _COMPILING_PACKAGES:
            for function in filter(is_user_function, arguments):
                self.functions.remove_function(function)
        elif callee.package in _SERIALIZING_PACKAGES:
            self.functions.disable_instrumentation()
            pending.exit_callbacks.append(self.functions.enable_instrumentation)
        if tracker := self.tracker:
            tracker.on_call_start(pending)

    def on_operation_end(self, pending: PendingOperation, result: Any) -> None:
        if (index := pending.hook.mutated_index) is not None:
            if type(pending.values[index]) is weakref.ref:
                pending.values[index] = pending.values[index]()
            if pending.values[index] is None:  # The mutated object was a temporary copy.
                return
            if pending.hook.form == "call":
                pending.callee = resolve_callee(pending.values[0], pending.hook.name)
        if tracker := self.tracker:
            tracker.on_operation_end(pending, result)

    def on_callback_return(self, pending: PendingOperation, value: Any) -> None:
        if tracker := self.tracker:
            tracker.on_callback_return(pending, value)

    def on_loop_start(self, hook: OperationHook, iterable: Any) -> None:
        if tracker := self.tracker:
            tracker.on_loop_start(hook, iterable)

    def on_variables_bound(self, hook: OperationHook, values: tuple[Any, ...]) -> None:
        if tracker := self.tracker:
            tracker.on_variables_bound(hook, values)
