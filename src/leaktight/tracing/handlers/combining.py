"""Tables that are concatenated, joined or constructed from other values."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leaktight.dataflow import ResampleEvent
from leaktight.dataflow.semantics import Argument, arguments
from leaktight.tracing.handlers.assignment import write_columns
from leaktight.tracing.handlers.lookups import refine_joined_column
from leaktight.tracing.handlers.resampling import separate_duplicates
from leaktight.tracing.provenance import row_matching, value_types
from leaktight.tracing.provenance.operation import Operand, Operation, collect_taints
from leaktight.tracing.provenance.propagation import align_columns, join_aligned_rows, propagate_provenance
from leaktight.tracing.provenance.record import NO_PROVENANCE, Provenance
from leaktight.tracing.provenance.roles import TransposedRole
from leaktight.tracing.provenance.row_ids import RowSet, allocate_row_ids
from leaktight.tracing.provenance.taints import NO_TAINTS, RowFilter, Taints, drop_origins, filter_by_type, union_taints

_JOIN_TYPE = Argument(None, ("how",))


def handle_concat(operation: Operation, inputs: Sequence[Operand] | None = None) -> Provenance:
    result, row_count = operation.result, operation.result_row_count
    inputs = _get_concat_inputs(operation) if inputs is None else inputs
    if row_count is None or all(operand.rows is None for operand in inputs):
        return propagate_provenance(operation)
    tables = [operand.ensure_rows() for operand in inputs]
    row_counts = [0 if table.rows is None else len(table.rows) for table in tables]
    if operation.package == "pandas" and operation.is_along_columns:
        return _concat_columns(inputs, result, row_count)
    if sum(row_counts) == row_count and (len(inputs) > 1 or operation.result_column_count):
        return _concat_rows(operation, [operand for operand in inputs if operand.rows is not None])
    if row_count in row_counts:
        return _concat_columns(inputs, result, row_count)
    if set(row_counts) == {operation.result_column_count}:
        return _concat_transposed(inputs, result)
    return propagate_provenance(operation, inputs)


def _get_concat_inputs(operation: Operation) -> list[Operand]:
    """Return the receiver, and the items of the first argument if it is a collection, or else the leading arguments."""
    collection = operation.get_option(arguments.CONCATENATED_TABLES)
    collection = list(collection.values()) if type(collection) is dict else collection
    if type(collection) in (list, tuple):
        return [*filter(None, [operation.receiver]), *operation.wrap_values(collection)]
    return [*filter(None, [operation.receiver]), *operation.args][:2]


def _concat_rows(operation: Operation, inputs: Sequence[Operand]) -> Provenance:
    tables = [align_columns(operand.provenance, operand.value, operand.value) for operand in inputs]
    column_taints: dict[Hashable, Taints] = {}
    for table in tables:
        for label, taints in table.column_taints.items():
            column_taints[label] = column_taints.get(label, NO_TAINTS) | taints
    rows = np.concatenate([table.require_rows() for table in tables])
    row_taints = union_taints(table.row_taints for table in tables)
    provenance = Provenance(rows, union_taints(table.taints for table in tables), column_taints, row_taints)
    if RowSet(rows).row_count == len(rows):
        return provenance
    # Repeating whole frames builds a panel. Repeating filtered rows balances classes.
    is_by_class = bool(filter_by_type(row_taints, RowFilter)) or operation.result_kind == "array"
    is_recorded = bool(filter_by_type(row_taints, ResampleEvent))
    return separate_duplicates(operation, provenance, is_oversampling=is_by_class and not is_recorded)


def _concat_columns(inputs: Sequence[Operand], result: Any, row_count: int) -> Provenance:
    labels = value_types.get_column_labels(result) or range(value_types.get_column_count(result) or 0)
    column_counts = [operand.column_count or 1 for operand in inputs]
    tables = [operand.provenance for operand in inputs if operand.provenance.has_row_count(row_count)]
    primary = tables[0] if tables else Provenance(allocate_row_ids(row_count))
    provenance = Provenance(primary.rows, row_taints=primary.row_taints)
    if sum(column_counts) != len(labels) or value_types.get_kind(result) == "sparse":
        provenance = replace(provenance, taints=collect_taints(inputs))
    else:
        column_taints = [
            operand.provenance.get_column_taints(label) if operand.column_count else operand.taints
            for operand, column_count in zip(inputs, column_counts, strict=True)
            for label in operand.provenance.labels or range(column_count)
        ]
        provenance = replace(provenance, column_taints=dict(zip(labels, column_taints, strict=True)))
    index = value_types.get_index(result)
    if index is not None and primary.index is not None and not index.equals(primary.index):
        positions = row_matching.match_by_index(primary.index, index)
        rows = allocate_row_ids(row_count) if positions is None else primary.require_rows()[positions]
        return replace(provenance, rows=rows)
    aligned = [table for table in tables[1:] if index is None or table.index is None or table.index.equals(index)]
    return join_aligned_rows(provenance, aligned, is_vector=index is None and column_counts[0] == 1)


def _concat_transposed(inputs: Sequence[Operand], result: Any) -> Provenance:
    """Return the provenance of a `result` that has each of the columns `inputs` as a row."""
    transpose = _concat_columns(inputs, result.T, result.shape[1])
    return Provenance(taints=transpose.all_taints, role=TransposedRole(transpose))


def handle_join(operation: Operation) -> Provenance:
    sides = [operand for operand in operation.operands if operand.kind in value_types.FRAME_KINDS | {"series"}][:2]
    row_count, labels = operation.result_row_count, value_types.get_column_labels(operation.result)
    if len(sides) < 2 or row_count is None or labels is None:
        return propagate_provenance(operation)
    left_rows, right_rows = (side.ensure_rows().rows for side in sides)
    if left_rows is None or right_rows is None:
        return propagate_provenance(operation, sides)
    is_right_primary = len(left_rows) != row_count and len(right_rows) > len(left_rows)
    primary, secondary = sides[::-1] if is_right_primary else sides
    keeps_order = operation.get_option(_JOIN_TYPE) == "left" and row_count == len(left_rows) and primary.kind == "frame"
    positions = np.arange(row_count) if keeps_order else row_matching.match_by_content(primary.value, operation.result)
    rows = row_matching.select_rows(primary.provenance, np.full(row_count, -1) if positions is None else positions)
    column_taints = {label: _get_joined_column_taints(label, sides) for label in labels}
    for label in set(labels) - set(primary.provenance.labels or ()):
        column_taints[label] = refine_joined_column(operation, column_taints[label], label, secondary, rows)
    secondary_rows = RowSet(secondary.rows)
    if len(left_rows) == len(right_rows) and not secondary_rows.has_overlap(RowSet(rows)):
        row_matching.link_derived_rows(secondary_rows, rows, secondary.provenance.all_taints)
    return Provenance(rows, NO_TAINTS, column_taints, primary.provenance.row_taints)


def _get_joined_column_taints(label: Hashable, sides: Sequence[Operand]) -> Taints:
    """Return the taints of the source of column `label`. A name on both sides is a key, or else gets a suffix."""
    suffixed_sides = sides if str(label).endswith("_x") else sides[::-1]
    for source_label, candidates in ((label, sides), (str(label).rpartition("_")[0], suffixed_sides)):
        for side in candidates:
            if source_label in (side.provenance.labels or ()):
                return side.provenance.get_column_taints(source_label)
    return collect_taints(side for side in sides if side.provenance.labels is None)


def handle_table_constructor(operation: Operation) -> Provenance:
    """Handle the construction of an array, a series or a frame from another table or from Python containers."""
    source, row_count = operation.get_argument(arguments.CONSTRUCTOR_DATA), operation.result_row_count
    if operation.package == "polars" and source and type(source.value) is str:  # `Series(name, values)`
        source = operation.get_argument(arguments.CONSTRUCTOR_DATA.with_offset(1))
    if source is None or row_count is None or (source.kind and source.rows is None):
        return propagate_provenance(operation, [source] if source else [])
    labels = value_types.get_column_labels(operation.result)
    if type(source.value) is dict and labels is not None and set(labels) == set(source.value):
        columns = {label: Operand(operation, column) for label, column in source.value.items()}
        return _construct_from_columns(operation, columns, row_count)
    if type(source.value) in (list, tuple) and source.rows is None and source.value:
        if labels is not None and type(source.value[0]) in (dict, tuple, list):
            return _construct_from_records(operation, source, labels)
        items = operation.wrap_values(value_types.get_items(source.value))
        if _are_columns(items, operation.result):
            return _concat_transposed(items, operation.result)
        source.ensure_rows()
    provenance = propagate_provenance(operation, [source])
    return provenance if provenance.rows is not None else replace(provenance, rows=allocate_row_ids(row_count))


def _are_columns(items: Sequence[Operand], result: Any) -> bool:
    """Return whether `items` are a few long columns, so that `result` has its samples along the second axis."""
    max_item_count = min(value_types.get_column_count(result) or 0, value_types.MIN_ROW_LIST_LENGTH)
    is_column = (item.rows is not None and item.role is None for item in items)
    return len(items) < max_item_count and len(result.shape) == 2 and all(is_column)


def _construct_from_columns(operation: Operation, columns: dict[Hashable, Operand], row_count: int) -> Provenance:
    full_columns = [column for column in columns.values() if column.provenance.has_row_count(row_count)]
    table = Provenance(allocate_row_ids(row_count), labels=list(columns), index=value_types.get_index(operation.result))
    # A series decides the rows. An array may be shared by several frames, like a date range in a simulation.
    if series := next((column for column in full_columns if column.kind in value_types.SERIES_KINDS), None):
        table = replace(table, rows=series.rows, row_taints=series.provenance.row_taints)
    elif arrays := [column.provenance for column in full_columns]:
        table = replace(table, rows=join_aligned_rows(arrays[0], arrays, is_vector=True).rows)
    for label, column in columns.items():
        taints = column.taints if column.kind in value_types.SERIES_KINDS else drop_origins(column.taints)
        table = write_columns(table, [label], column.provenance, taints)
    return table


def _construct_from_records(operation: Operation, records: Operand, labels: Sequence[Hashable]) -> Provenance:
    value_taints = dict.fromkeys(labels, NO_TAINTS)
    for record in value_types.get_items(records.value):
        if type(record) in (dict, tuple, list):
            for label, value in record.items() if type(record) is dict else zip(labels, record, strict=False):
                if label in value_taints:
                    value_taints[label] |= (operation.state.store.get_provenance(value) or NO_PROVENANCE).all_taints
    column_taints = {label: drop_origins(taints) | {str(label)} for label, taints in value_taints.items()}
    return Provenance(records.ensure_rows().rows, NO_TAINTS, column_taints)
