"""The default propagation rule: a result has the rows of its primary operand and the taints of all operands."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from leaktight.dataflow.semantics import Argument, split_names
from leaktight.tracing.provenance import row_matching, value_types
from leaktight.tracing.provenance.event_log import PredictionTaint
from leaktight.tracing.provenance.operation import Operand, Operation, collect_taints
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.roles import FoldsRole
from leaktight.tracing.provenance.row_ids import RowIds, RowSet, allocate_row_ids, get_table_number
from leaktight.tracing.provenance.taints import NO_TAINTS, RowFilter, TaintFlag, Taints, filter_by_type, union_taints

# These sets tell how to match the rows of a result with those of its source, which `lint` never does.
_REORDERING_CALLS = split_names(
    """sort sort_values sort_index sample shuffle permutation reverse flip flipud nlargest nsmallest top_k bottom_k
    take gather reindex unique sorted"""
)
ROW_SELECTING_CALLS = _REORDERING_CALLS | split_names(
    """dropna drop_nulls drop_nans drop drop_duplicates query filter remove head tail limit slice truncate
    between_time at_time get_group xs delete compress explode asfreq nth"""
)
_REINDEXING_CALLS = split_names("reset_index set_index set_axis rename DataFrame Series shift to_period")
_LIST_CONVERSIONS = split_names("list tolist to_list sorted")
_IGNORE_INDEX = Argument(None, ("ignore_index",))


def propagate_provenance(operation: Operation, operands: Sequence[Operand] | None = None) -> Provenance:
    """Return the provenance of `operation.result`, computed from `operands` or else from its data operands."""
    if operands is None:
        operands = operation.data_operands
    result, row_count = operation.result, operation.result_row_count
    callback_taints = operation.callback_taints | operation.returned_taints
    tables = [operand for operand in operands if operand.rows is not None]
    if tables and operation.result_kind in ("loc", "iloc", "accessor"):
        return replace(tables[0].provenance, role=None)
    if tables and type(result) is list and operation.name in _LIST_CONVERSIONS:
        row_count = len(result)
    if row_count is None or not tables:
        folds = next((operand.role for operand in operands if type(operand.role) is FoldsRole), None)
        has_aggregate = any(value_types.get_row_count(operand.value) is not None for operand in operands)
        rows = None if row_count is None or has_aggregate else allocate_row_ids(row_count)
        return Provenance(rows, callback_taints | collect_taints(operands), role=folds)
    primary = _find_primary_operand(operation, tables, row_count)
    secondary = [operand for operand in operands if operand is not primary]
    source, source_row_count = primary.provenance, len(primary.provenance.require_rows())
    provenance = align_columns(source, primary.value, result, _match_result_rows(operation, primary, row_count))
    changes_rows = row_count != source_row_count or operation.name in _REORDERING_CALLS
    if _is_row_selection(operation) and primary is operation.first_operand and changes_rows:
        condition = callback_taints | collect_taints(secondary)
        return add_row_filter(provenance, source, condition if row_count < source_row_count else NO_TAINTS)
    return _merge_operands(provenance.with_taints(callback_taints), secondary, operation)


def _is_row_selection(operation: Operation) -> bool:
    return operation.name in ROW_SELECTING_CALLS and not (operation.is_along_columns and operation.result_column_count)


def _find_primary_operand(operation: Operation, tables: list[Operand], row_count: int) -> Operand:
    """Return the operand whose rows the result has. A prediction takes priority, and then a labelled table."""

    def get_priority(table: Operand) -> tuple[bool, bool]:
        is_prediction = bool(filter_by_type(table.provenance.taints, PredictionTaint))
        return is_prediction, table.kind in value_types.FRAME_KINDS | value_types.PANDAS_KINDS

    if operation.name in ROW_SELECTING_CALLS or tables[0] is operation.receiver:
        return tables[0]
    candidates = [table for table in tables if table.provenance.has_row_count(row_count)]
    return max(candidates, key=get_priority, default=tables[0])


def _match_result_rows(operation: Operation, primary: Operand, row_count: int) -> RowIds:
    source, rows = primary.provenance, primary.provenance.require_rows()
    index, is_selection = value_types.get_index(operation.result), _is_row_selection(operation)
    has_no_labels = index is None or source.index is None or operation.name in _REINDEXING_CALLS
    is_reordering = is_selection and operation.name in _REORDERING_CALLS
    if row_count == len(rows) and not is_reordering and (has_no_labels or index.equals(source.index)):
        return rows
    positions = None
    keeps_labels = operation.get_option(_IGNORE_INDEX) is not True
    if keeps_labels and (is_selection or row_count == len(rows) or operation.hook.form == "operator"):
        positions = row_matching.match_by_index(source.index, index)
    if positions is None and is_selection and primary.value is not operation.result:
        positions = row_matching.match_by_content(primary.value, operation.result)
    if positions is not None:
        return row_matching.select_rows(source, positions)
    if row_count == len(rows) and not is_selection:
        return rows
    if is_selection and operation.result_column_count:
        operation.report_untracked("the rows that this call retained could not be identified")
    return row_matching.derive_rows(RowSet(rows), row_count, source.all_taints)


def align_columns(provenance: Provenance, source: Any, result: Any, rows: RowIds | None = None) -> Provenance:
    """Return the `provenance` of `source`, with each column's taints moved to the matching column of `result`."""
    provenance = replace(provenance, rows=provenance.rows if rows is None else rows, role=None)
    labels, column_count = value_types.get_column_labels(result), value_types.get_column_count(result)
    if column_count is None or not provenance.column_taints:
        return provenance.flatten_columns()
    old_labels: Sequence[Hashable] = provenance.labels or range(value_types.get_column_count(source) or 0)
    new_labels: Sequence[Hashable] = range(column_count) if labels is None else labels
    retained = set(old_labels) & set(new_labels) if labels is not None and provenance.labels else set()
    removed_taints = [provenance.column_taints.get(label, NO_TAINTS) for label in old_labels if label not in retained]
    added = [label for label in new_labels if label not in retained]
    column_taints = {label: provenance.column_taints.get(label, NO_TAINTS) for label in retained}
    if len(removed_taints) == len(added):
        column_taints |= dict(zip(added, removed_taints, strict=True))
    else:
        column_taints |= dict.fromkeys(added, union_taints(removed_taints))
    return replace(provenance, column_taints=column_taints)


def add_row_filter(provenance: Provenance, source: Provenance, condition: Taints) -> Provenance:
    """Return `provenance`, recording that its rows were filtered from `source` by a mask with taints `condition`."""
    if TaintFlag.COUNTS in condition or not condition:  # Dropping rare levels is not outlier removal.
        return provenance
    row_filter = RowFilter(condition, RowSet(source.rows), RowSet(provenance.rows))
    return replace(provenance, row_taints=provenance.row_taints | {row_filter})


def _merge_operands(provenance: Provenance, operands: Sequence[Operand], operation: Operation) -> Provenance:
    """Add the taints of `operands`: per column where their labels match the result's, and otherwise to all."""
    column_taints, shared_taints = dict(provenance.column_taints), provenance.taints
    labels = set(value_types.get_column_labels(operation.result) or ())
    for operand in operands:
        by_label = operand.provenance.column_taints
        if type(operand.value) is dict and labels and labels.issuperset(operand.value):
            store, items = operation.state.store, operand.value.items()
            by_label = {label: by_label.get(label) or store.collect_taints(value) for label, value in items}
        elif not (labels and operand.kind in value_types.PANDAS_KINDS and labels & by_label.keys()):
            by_label = {}
        shared_taints |= operand.provenance.taints if by_label else operand.taints
        for label in labels & by_label.keys():
            column_taints[label] = column_taints.get(label, NO_TAINTS) | by_label[label]
    row_count = len(provenance.require_rows())
    aligned = [operand.provenance for operand in operands if operand.provenance.has_row_count(row_count)]
    is_vector = operation.result_kind == "array" and (operation.result_column_count or 1) == 1
    merged = replace(provenance, taints=shared_taints, column_taints=column_taints)
    return join_aligned_rows(merged, aligned, is_vector=is_vector)


def join_aligned_rows(provenance: Provenance, aligned: Sequence[Provenance], *, is_vector: bool) -> Provenance:
    """Return `provenance` for a result whose rows correspond one to one with those of the `aligned` tables.

    An unlabelled single column `is_vector`. Combined with newer random values it yields new rows, as in a simulation.
    """

    def get_random_table_number(ids: RowIds) -> int:
        return get_table_number(ids) if get_table_number(ids) % 2 else 0

    rows = provenance.require_rows()
    all_rows = [rows, *(table.require_rows() for table in aligned)]
    newest_rows = max(all_rows, key=get_random_table_number)
    if is_vector and not filter_by_type(provenance.taints, PredictionTaint):
        rows = max(rows, newest_rows, key=get_table_number)
    for ids in all_rows:
        row_matching.link_aligned_rows(ids, rows, provenance.all_taints)
    row_taints = provenance.row_taints.union(*(table.row_taints for table in aligned))
    return replace(provenance, rows=rows, row_taints=row_taints)
