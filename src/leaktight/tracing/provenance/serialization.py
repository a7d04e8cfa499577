"""Serialize provenance for joblib's worker processes, and their events for the main process."""

import io
import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from leaktight.dataflow import FitEvent, LineageStep, ModelInput, ScoreEvent, SplitEvent
from leaktight.tracing.instrumentation.callees import is_user_function
from leaktight.tracing.instrumentation.compiler import iter_nested_code
from leaktight.tracing.provenance.estimator_introspection import get_attributes, has_user_class
from leaktight.tracing.provenance.event_log import EventLog
from leaktight.tracing.provenance.operation import TraceState
from leaktight.tracing.provenance.record import Provenance, create_table_provenance
from leaktight.tracing.provenance.value_types import get_items, get_row_count, is_container

# These compare by identity, so a copy that returns from a worker must resolve to the original.
_IDENTITY_TYPES = LineageStep | ModelInput | FitEvent | ScoreEvent | SplitEvent
_MAX_REFERENCE_DEPTH = 6  # Levels, enough for task, arguments, user object, container and table.


def _iter_reachable_objects(value: Any, max_depth: int, visited_ids: set[int]) -> Iterator[Any]:
    """Yield `value` and the objects pickled with it that may have provenance."""
    if id(value) in visited_ids or not max_depth:
        return
    visited_ids.add(id(value))
    yield value
    for referent in _get_referents(value):
        yield from _iter_reachable_objects(referent, max_depth - 1, visited_ids)


def _get_referents(value: Any) -> Iterable[Any]:
    if is_container(value):
        return get_items(value)
    if type(value) is partial:
        return value.func, value.args, value.keywords
    if type(value) is MethodType:
        return value.__func__, value.__self__
    if type(value) is FunctionType:
        return _iter_captured_values(value) if is_user_function(value) else ()
    return get_attributes(value).values() if has_user_class(value) else ()


def _iter_captured_values(function: FunctionType) -> Iterator[Any]:
    if function.__module__ == "__main__":  # The worker imports the globals of any other module.
        namespace = function.__globals__
        for code in (function.__code__, *iter_nested_code(function.__code__)):
            yield from (namespace[name] for name in code.co_names if name in namespace)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable is not yet bound.
            yield cell.cell_contents


def collect_provenance(state: TraceState, root: Any, *, allocate_ids: bool) -> tuple[list[Any], list[Provenance]]:
    """Return the objects reachable from `root` that have provenance, and the provenance of each.

    With `allocate_ids`, new tables get row ids now, so that all workers use the same ones.
    """
    values, records = [], []
    for value in _iter_reachable_objects(root, _MAX_REFERENCE_DEPTH, set()):
        if allocate_ids and not state.store.get_provenance(value) and (row_count := get_row_count(value)):
            state.store.set_provenance(value, create_table_provenance(value, row_count))
        if provenance := state.store.get_provenance(value):
            values.append(value)
            records.append(provenance)
    return values, records


def serialize_request(records: list[Provenance]) -> tuple[bytes, list[Any]]:
    """Return the pickle of `(records, shared_events)`, and `shared_events`: the events that `records` refer to."""
    events_by_id: dict[int, Any] = {}

    class EventCollector(pickle.Pickler):
        def persistent_id(self, value: Any) -> None:
            if isinstance(value, _IDENTITY_TYPES):
                events_by_id[id(value)] = value

    EventCollector(io.BytesIO()).dump(records)
    shared_events = list(events_by_id.values())
    return pickle.dumps((records, shared_events)), shared_events


def serialize_response(log: EventLog, records: list[Provenance], shared_events: list[Any]) -> bytes:
    """Pickle a worker's `log` and `records`. Each of `shared_events` is pickled as its index, to keep its identity."""
    index_by_id = {id(event): index for index, event in enumerate(shared_events)}

    class ResponsePickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return index_by_id.get(id(value))

    ResponsePickler(buffer := io.BytesIO()).dump((log.events, log.untracked_reasons, records))
    return buffer.getvalue()


def merge_response(state: TraceState, response: bytes, values: list[Any], shared_events: list[Any]) -> None:
    """Add the events in a worker's `response`, and the provenance of its `values`, to `state`."""

    class ResponseUnpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return shared_events[index]

    events, untracked_reasons, records = ResponseUnpickler(io.BytesIO(response)).load()
    for event in events:
        state.log.add_event(event)
    state.log.untracked_reasons |= untracked_reasons
    for value, provenance in zip(values, records, strict=True):
        state.store.set_provenance(value, provenance)
