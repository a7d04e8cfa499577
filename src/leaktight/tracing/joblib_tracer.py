"""A tracer that also traces the tasks of `joblib.Parallel`, in whichever process they run."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from typing import Any

from leaktight.tracing.instrumentation.hooks import HookState, PendingOperation
from leaktight.tracing.instrumentation.import_hook import InstrumentingFinder
from leaktight.tracing.tracer import Tracer
lazy from leaktight.tracing.provenance import serialization

_remote_tasks: dict[int, tuple[Tracer, list[Any]]] = {}  # The tracer and the shared events, by task id.
_task_ids = count()


class JoblibTracer(Tracer):
    def on_call_start(self, pending: PendingOperation) -> None:
        super().on_call_start(pending)
        callee = pending.callee
        is_parallel = callee and callee.package == "joblib" and type(callee.receiver).__name__ == "Parallel"
        if not is_parallel or len(pending.values) != 2 or pending.hook.slots[1].keyword or not self.tracker:
            return
        tasks = pending.values[1]
        if type(tasks) in (list, tuple):
            pending.last_operand_replacement = list(map(self._wrap_task, tasks))
        elif hasattr(type(tasks), "__iter__") and not hasattr(type(tasks), "__len__"):
            pending.last_operand_replacement = map(self._wrap_task, tasks)
        HookState.parallel_call_count += 1
        pending.exit_callbacks.append(_finish_parallel_call)

    def _wrap_task(self, task: Any) -> Any:
        """Wrap a `(function, arguments, keywords)` tuple, as `joblib.delayed` returns."""
        if type(task) is not tuple or len(task) != 3 or not callable(task[0]):
            return task
        function, arguments, keywords = task
        local_task = _LocalTask(function, *arguments, **keywords)
        local_task.tracer = self
        return local_task, (), {}


def _finish_parallel_call() -> None:
    HookState.parallel_call_count -= 1


@dataclass
class _CallOnUnpickle:
    """An object that unpickles as `function(*arguments)`."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> Any:
        return self.function, self.arguments


class _LocalTask(partial[Any]):
    """A task that adds no stack frame in this process, and unpickles as a `_RemoteTask`."""

    tracer: Tracer

    def __reduce__(self) -> Any:
        call, tracker = partial(self.func, *self.args, **self.keywords), self.tracer.tracker
        assert tracker
        try:
            values, records = serialization.collect_provenance(tracker.state, call, allocate_ids=True)
            request, shared_events = serialization.serialize_request(records)
        except Exception as error:
            self.tracer.on_hook_error(None, error)
            return call.__reduce__()
        _remote_tasks[task_id := next(_task_ids)] = self.tracer, shared_events
        # The directory is unpickled first, so that the import hook instruments the modules that `call` imports.
        base_directory = _CallOnUnpickle(_install_import_hook, (self.tracer.base_directory,))
        return _RemoteTask, (base_directory, task_id, call, values, request)


@cache
def _install_import_hook(base_directory: str) -> str:
    if base_directory not in sys.path:  # joblib reuses workers that started before the script did.
        sys.path.append(base_directory)
    sys.meta_path.insert(0, InstrumentingFinder(Tracer(base_directory).instrument_module))
    return base_directory


@dataclass
class _RemoteTask:
    """A task in a worker process. `request` holds the provenance of `values`, which `call` refers to."""

    base_directory: str
    task_id: int
    call: partial[Any]
    values: list[Any]
    request: bytes

    def __call__(self) -> Any:
        tracer = JoblibTracer(self.base_directory)
        assert tracer.tracker
        state, (records, shared_events) = tracer.tracker.state, pickle.loads(self.request)
        for value, provenance in zip(self.values, records, strict=True):
            state.store.set_provenance(value, provenance)
        with tracer.enable_hooks():
            try:
                result = self.call()
            except BaseException as error:
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # Omit this frame.
                raise
        try:
            values, records = serialization.collect_provenance(state, result, allocate_ids=False)
            response = serialization.serialize_response(state.log, records, shared_events)
        except Exception as error:
            tracer.on_hook_error(None, error)
            values, response = [], b""
        return _CallOnUnpickle(_receive_result, (self.task_id, result, values, response, tracer.internal_errors))


def _receive_result(task_id: int, result: Any, values: list[Any], response: bytes, internal_errors: Any) -> Any:
    """In the main process, merge a worker's `response` into the tracer, and return the task's own `result`."""
    tracer, shared_events = _remote_tasks.pop(task_id)
    tracer.internal_errors |= internal_errors
    try:
        if response and tracer.tracker:
            serialization.merge_response(tracer.tracker.state, response, values, shared_events)
    except Exception as error:
        tracer.on_hook_error(None, error)
    return result
