"""Convert the pending operations of hooks into `Operation`s, and dispatch them to their handlers."""

from dataclasses import replace
from typing import Any

import numpy as np

from leaktight.dataflow.semantics import split_names
from leaktight.tracing.handlers import dispatch, loops
from leaktight.tracing.instrumentation import hooks
from leaktight.tracing.instrumentation.hooks import OperationHook, PendingOperation
from leaktight.tracing.provenance.entities import EntityColumns
from leaktight.tracing.provenance.operation import Operand, Operation, TraceState
from leaktight.tracing.provenance.value_types import get_kind, is_container

_IGNORED_BUILTINS = split_names("print len range isinstance type repr str format hasattr id open super")
_PROCESS_POOL_CLASSES = split_names("Pool ProcessPoolExecutor")
_SCALAR_TYPES = frozenset({int, float, bool, str, type(None)})
# Callback results stored per operation. It bounds memory where a guard is reset before it becomes hot.
_MAX_CALLBACK_RESULTS = 2 * hooks.MAX_IDLE_ITERATIONS


class ProvenanceTracker:
    """Updates `state` from the hook calls that a `Tracer` forwards."""

    def __init__(self, groups: tuple[str, ...]) -> None:
        self.state = TraceState(EntityColumns(groups))

    def on_call_start(self, pending: PendingOperation) -> None:
        callee = pending.callee
        assert callee
        if callee.package == "builtins" and callee.name in _IGNORED_BUILTINS and callee.receiver is None:
            return
        if callee.name == "resize" and get_kind(callee.receiver) == "array":
            # NumPy refuses to resize an array that anything else refers to, even weakly.
            self.state.store.remove_value(callee.receiver)
            pending.callee, pending.values[:] = None, []
            return
        pending.operation = operation = self._create_operation(pending.hook, pending.enclosing)
        if callee.name in _PROCESS_POOL_CLASSES and callee.receiver is None:
            operation.report_untracked("these processes are not traced; joblib's workers are")
        operation.set_operands(pending.values, callee)
        with np.errstate(all="ignore"):
            pending.is_opaque = dispatch.prepare_call(operation)

    def on_operation_end(self, pending: PendingOperation, result: Any) -> None:
        hook, operation = pending.hook, pending.operation
        is_ignored_call = hook.form == "call" and hook.mutated_index is None
        if operation is None and (self._has_only_untainted_scalars(pending) or is_ignored_call):
            self.state.store.remove_keys((hook, *hook.targets))
            self.state.latest_results.pop(hook, None)
            return
        operation = operation or self._create_operation(hook, pending.enclosing)
        if not operation.callee:
            operation.set_operands(pending.values, pending.callee)
        operation.result = result
        with np.errstate(all="ignore"):
            dispatch.dispatch_operation(operation)

    def _has_only_untainted_scalars(self, pending: PendingOperation) -> bool:
        store, operands = self.state.store, zip(pending.values, pending.hook.slots, strict=True)
        return all(
            type(value) in _SCALAR_TYPES and not store.get_provenance(value, slot.key) for value, slot in operands
        )

    def on_callback_return(self, pending: PendingOperation, value: Any) -> None:
        if (operation := self._get_operation(pending)) and len(operation.callback_results) < _MAX_CALLBACK_RESULTS:
            operand = Operand(operation, value)
            operand.enclosing = operation
            provenance = operand.provenance
            if type(value) is hooks.UnpackedIterable:
                operation.unpacked_tables.append(Operand(operation, value[0]).provenance)
            if is_container(value):
                provenance = replace(provenance, rows=None, taints=operand.taints)
            operation.callback_results.append(provenance)

    def on_loop_start(self, hook: OperationHook, iterable: Any) -> None:
        operation = self._create_operation(hook, hooks.find_enclosing_operation())
        loops.record_iterable(operation, Operand(operation, iterable, hook.slots[0]))

    def on_variables_bound(self, hook: OperationHook, values: tuple[Any, ...]) -> None:
        loops.bind_variables(self._create_operation(hook, hooks.find_enclosing_operation()), values)

    def _create_operation(self, hook: OperationHook, enclosing: PendingOperation | None) -> Operation:
        return Operation(self.state, hook, self._get_operation(enclosing) if enclosing else None)

    def _get_operation(self, pending: PendingOperation) -> Operation | None:
        """Return the operation of `pending`. That of a comprehension is created on first use."""
        if pending.hook.form == "comprehension" and not pending.operation:
            pending.operation = self._create_operation(pending.hook, pending.enclosing)
        operation: Operation | None = pending.operation
        return operation
