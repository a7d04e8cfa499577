"""Loop variables, unpacking assignments and comprehensions."""

from dataclasses import replace
from typing import Any

import numpy as np

from leaktight.dataflow import TransformKind
from leaktight.tracing.handlers.cross_validation import record_fold
from leaktight.tracing.instrumentation.hooks import OperationHook
from leaktight.tracing.provenance import row_matching, value_types
from leaktight.tracing.provenance.operation import Operand, Operation
from leaktight.tracing.provenance.propagation import propagate_provenance
from leaktight.tracing.provenance.record import NO_PROVENANCE, Provenance
from leaktight.tracing.provenance.roles import FoldsRole, GroupByRole, TransposedRole
from leaktight.tracing.provenance.row_ids import RowSet
from leaktight.tracing.provenance.taints import (
    NO_TAINTS,
    ConcatenatedRows,
    SingleGroup,
    Taints,
    get_fitted_steps,
    get_selection_steps,
    union_taints,
)


def record_iterable(operation: Operation, iterable: Operand) -> None:
    needs_rows = operation.name == "generator" and iterable.is_row_list
    provenance = iterable.ensure_rows() if needs_rows else iterable.provenance
    if iterable.kind == "frame":  # Iterating over a frame yields its column names.
        provenance = Provenance(taints=get_selection_steps(provenance.all_taints))
    operation.state.latest_results[operation.hook] = provenance


def bind_variables(operation: Operation, values: tuple[Any, ...]) -> None:
    """Set the provenance of the `values` that one iteration, or one unpacking assignment, binds."""
    iterable, store = operation.state.latest_results.get(operation.hook, NO_PROVENANCE), operation.state.store
    role = iterable.role
    store.remove_keys(operation.hook.targets)
    if type(role) is FoldsRole:
        record_fold(operation, role, values)
    elif type(role) is GroupByRole:
        _bind_group(operation, iterable, values)
    elif type(role) is TransposedRole and role.transpose.has_row_count(value_types.get_row_count(values[0])):
        operation.set_provenance(values[0], role.transpose.flatten_columns())
    elif iterable.all_taints:
        for name, value in zip(operation.hook.targets, values, strict=False):
            if not store.get_provenance(value) and not callable(value):
                parent_rows = None if iterable.rows is None else RowSet(iterable.rows)
                provenance = Provenance(None, iterable.taints, iterable.column_taints, role=parent_rows)
                store.set_provenance(value, provenance, [name])


def _bind_group(operation: Operation, groups: Provenance, values: tuple[Any, ...]) -> None:
    for value in values:
        if (positions := row_matching.match_by_index(groups.index, value_types.get_index(value))) is not None:
            rows = row_matching.select_rows(groups, positions)
            row_taints = groups.row_taints | {SingleGroup(RowSet(groups.rows))}
            operation.set_provenance(value, replace(groups, rows=rows, row_taints=row_taints, role=None))


def handle_comprehension(operation: Operation) -> Provenance:
    """Handle a comprehension. A list with one item per row of its iterable has those rows."""
    [iterable], result, elements = operation.args, operation.result, operation.callback_results
    if type(result) is list and (unpacked := _concat_unpacked_rows(operation.unpacked_tables, result)):
        return unpacked
    taints = operation.callback_taints.union(*(element.all_taints for element in elements if element.rows is None))
    if type(result) is not list or len(result) < value_types.MIN_ROW_LIST_LENGTH:
        vocabularies = get_fitted_steps(NO_TAINTS if iterable.kind else iterable.taints, TransformKind.VOCABULARY)
        return Provenance(taints=taints | get_selection_steps(iterable.provenance.all_taints) | vocabularies)
    indexed_list: Provenance | None = operation.saved_state  # `texts` in `[texts[i] for i in positions]`
    positions = value_types.to_array(iterable.value) if iterable.kind != "frame" and indexed_list else None
    if indexed_list and positions is not None and positions.dtype.kind == "i" and len(positions) == len(result):
        return replace(indexed_list, rows=indexed_list.require_rows()[positions])
    yields_rows = iterable.kind in value_types.TABLE_KINDS - value_types.FRAME_KINDS or type(iterable.value) is list
    if yields_rows and len(iterable.value) == len(result) and not any(element.role for element in elements):
        source = iterable.ensure_rows()
        return Provenance(source.rows, taints | source.all_taints, row_taints=source.row_taints)
    is_flattened = yields_rows and len(result) > len(iterable.value)
    return Provenance(taints=taints | (find_concatenated_rows(operation, iterable) if is_flattened else NO_TAINTS))


def handle_unpacking(operation: Operation) -> Provenance:
    """Handle `[*iterable, ...]`. The list has the rows of its iterables if they account for all of its items."""
    tables = [operand.provenance for operand in operation.args]
    if any(operand.kind in value_types.FRAME_KINDS for operand in operation.args):  # A frame yields its column names.
        return Provenance(taints=get_selection_steps(union_taints(table.all_taints for table in tables)))
    return _concat_unpacked_rows(tables, operation.result) or propagate_provenance(operation)


def _concat_unpacked_rows(tables: list[Provenance], items: list[Any]) -> Provenance | None:
    """Return the provenance of `items` if they are exactly the rows of `tables`, and None otherwise."""
    row_arrays = [table.rows for table in tables if table.rows is not None]
    if not items or sum(map(len, row_arrays)) != len(items):
        return None
    taints = union_taints(table.all_taints for table in tables)
    return Provenance(np.concatenate(row_arrays), taints, row_taints=union_taints(table.row_taints for table in tables))


def handle_flatten(operation: Operation) -> Provenance:
    """Handle `str.join` and `chain.from_iterable`."""
    taints = union_taints(find_concatenated_rows(operation, operand) for operand in operation.args)
    return propagate_provenance(operation).with_taints(taints)


def find_concatenated_rows(operation: Operation, iterable: Operand) -> Taints:
    """Return the taint for flattening `iterable`: a column, a list of rows, or a generator over either."""
    producer = iterable.slot.key if iterable.slot else None
    source = iterable.ensure_rows() if iterable.is_row_list else iterable.provenance
    if isinstance(producer, OperationHook) and producer.name == "generator":
        source = operation.state.latest_results.get(producer, NO_PROVENANCE)
    return NO_TAINTS if source.rows is None else frozenset({ConcatenatedRows(RowSet(source.rows))})
