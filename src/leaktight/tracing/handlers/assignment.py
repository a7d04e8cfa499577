"""Assignments to a table, a container or an attribute."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from leaktight.dataflow.semantics import arguments
from leaktight.tracing.handlers.indexing import SUBSCRIPTABLE_KINDS, TableSubscript
from leaktight.tracing.handlers.lookups import find_earlier_statistics, find_level_lookups
from leaktight.tracing.handlers.windows import drop_period_statistics
from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.event_log import PredictionTaint
from leaktight.tracing.provenance.operation import Operand, Operation, collect_taints
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.row_ids import RowIds
from leaktight.tracing.provenance.row_matching import link_aligned_rows
from leaktight.tracing.provenance.taints import (
    GroupStatistic,
    TaintFlag,
    Taints,
    drop_origins,
    filter_by_type,
    get_fitted_steps,
    get_origin_columns,
    union_taints,
)

# Flags that describe an intermediate value, and do not apply once it is a named column.
_TRANSIENT_FLAGS = {TaintFlag.NULL_MASK, TaintFlag.COUNTS, TaintFlag.RANDOM_INDICES, TaintFlag.LEVEL_MASK}


def handle_store(operation: Operation) -> None:
    """Handle `base[key] = value` and `base.name = value`, and their augmented forms."""
    is_update = operation.hook.form == "update"  # Then Python evaluates `value` last, not first.
    value, base, *keys = operation.args[-1:] + operation.args[:-1] if is_update else operation.args
    if not keys:
        _store_attribute(operation, base, value, is_update=is_update)
    elif value_types.is_container(base.value):
        add_to_container(operation, base, [value, *keys])
    elif base.kind in SUBSCRIPTABLE_KINDS and base.rows is None:
        operation.set_provenance(base.value, base.provenance.with_taints(value.taints))
    elif base.kind in SUBSCRIPTABLE_KINDS:
        _store_subscript(operation, TableSubscript.from_operands(operation, base, keys[0]), value, is_update=is_update)


def add_to_container(operation: Operation, container: Operand, items: Sequence[Operand]) -> None:
    """Give `container` the taints of the `items` that are not stored by identity, and of the enclosing conditions."""
    store = operation.state.store
    item_taints = union_taints(item.provenance.all_taints for item in items if not store.get_provenance(item.value))
    if new_taints := (item_taints | operation.condition_selection_steps) - container.provenance.taints:
        store.set_provenance(container.value, container.provenance.with_taints(new_taints))


def handle_dict_literal(operation: Operation) -> Provenance:
    """Keep the taints of string and integer values by key, since those are not stored by identity."""
    items = zip(operation.result, operation.args, strict=False)
    taints_by_key = {key: value.taints for key, value in items if type(value.value) in (str, int) and value.taints}
    return Provenance(column_taints=taints_by_key)


def _store_attribute(operation: Operation, base: Operand, value: Operand, *, is_update: bool) -> None:
    table, labels, name = base.provenance, value_types.get_column_labels(base.value), operation.name
    if name == "columns" and labels is not None and table.labels:
        column_taints = {new: table.get_column_taints(old) for old, new in zip(table.labels, labels, strict=True)}
        operation.set_provenance(base.value, replace(table, column_taints=column_taints))
    elif name == "index" and base.kind in value_types.PANDAS_KINDS:
        operation.set_provenance(base.value, table)
    elif labels is not None and name in labels:
        table = write_columns(table, [name], value.provenance, value.taints, is_overwrite=not is_update)
        operation.set_provenance(base.value, table)
    elif is_update and value_types.get_kind(member := getattr(base.value, "__dict__", {}).get(name)):
        operation.set_provenance(member, Operand(operation, member).provenance.with_taints(value.taints))


def _store_subscript(operation: Operation, target: TableSubscript, value: Operand, *, is_update: bool) -> None:
    table, taints, row_key, column_key = target.table.provenance, value.taints, target.row_key, target.column_key
    if row_key:
        if TaintFlag.LEVEL_MASK in row_key.taints:
            taints = (taints | find_level_lookups(operation, row_key, taints)) - find_earlier_statistics(taints, target)
        taints |= get_fitted_steps(row_key.taints)
    is_overwrite = not is_update and row_key is None
    copies_rows = filter_by_type(taints, PredictionTaint) or (column_key is None and target.table.column_count)
    if copies_rows and target.table.kind == "array" and not is_update and value.rows is not None:
        table = _replace_row_ids(target, value.rows)
    labels = target.resolve_column_labels() if column_key and target.table.column_count else None
    if labels is not None and column_key and column_key.kind != "frame":
        table = write_columns(table, labels, value.provenance, taints, is_overwrite=is_overwrite)
    elif is_overwrite and column_key is None and value.rows is not None:
        table = replace(value.provenance.flatten_columns(), rows=table.rows)
    else:
        table = table.with_taints(taints)
    if labels is not None and len(labels) == 1:
        table = _apply_key_increment(table, labels[0], operation.hook.source_text)
    operation.set_provenance(target.table.value, table)
    propagate_to_base_array(operation, target.table.value, taints)


def _apply_key_increment(table: Provenance, label: Hashable, source_text: str) -> Provenance:
    """Treat an increment of a group key, such as `totals["month"] += 1`, as a lag for a later join on that key."""
    statistics = filter_by_type(table.all_taints, GroupStatistic)
    if "+" not in source_text or not any(label in statistic.group_keys for statistic in statistics):
        return table
    column_taints = {name: drop_period_statistics(taints, table.rows) for name, taints in table.column_taints.items()}
    return replace(table, column_taints=column_taints)


def handle_write_into(operation: Operation) -> None:
    """Handle the NumPy functions that modify their first argument."""
    if (array := operation.first_operand) and array.kind == "array":
        steps = get_fitted_steps(collect_taints(operation.operands[1:]))
        operation.set_provenance(array.value, array.provenance.with_taints(steps))
        propagate_to_base_array(operation, array.value, steps)


def propagate_to_base_array(operation: Operation, view: Any, taints: Taints) -> None:
    """Add the fitted steps in `taints`, which were written to `view`, to the array that owns its memory."""
    is_array = value_types.get_kind(view) == "array" and value_types.get_row_count(view)
    if is_array and value_types.get_row_count(view.base) == len(view):
        base = Operand(operation, view.base).provenance
        operation.set_provenance(view.base, base.with_taints(get_fitted_steps(taints)))


def _replace_row_ids(target: TableSubscript, rows: RowIds) -> Provenance:
    """Give the assigned positions of an array the ids `rows`, as for an array of out-of-fold predictions."""
    ids = target.table.provenance.require_rows().copy()
    positions = target.resolve_row_positions() if target.row_key else slice(None)
    if positions is not None and len(ids[positions]) == len(rows):
        ids[positions] = rows
    return replace(target.table.provenance, rows=ids)


def write_columns(
    table: Provenance, labels: Sequence[Hashable], value: Provenance, taints: Taints, *, is_overwrite: bool = True
) -> Provenance:
    """Return `table` after `value`, whose taints are `taints`, is assigned to its columns `labels`."""
    value_labels = value.labels or range(len(labels))
    is_column_wise = bool(value.column_taints) and len(value_labels) == len(labels)
    column_taints = dict(table.column_taints)
    for index, label in enumerate(labels):
        written = taints
        if is_column_wise:
            written = value.get_column_taints(value_labels[index]) | (taints - value.all_taints)
        if not is_overwrite and label in column_taints:
            written = column_taints[label] | drop_origins(written)
        column_taints[label] = written if table.labels is None else resolve_origin(written - _TRANSIENT_FLAGS, label)
    if value.rows is not None and (value.index is None or value.index.equals(table.index)):
        link_aligned_rows(value.rows, table.require_rows(), taints)
    return replace(table, column_taints=column_taints)


def resolve_origin(taints: Taints, label: Hashable) -> Taints:
    """Return the `taints` of the new column `label`. Unless it has exactly one origin, it becomes its own origin."""
    return taints if len(get_origin_columns(taints)) == 1 else drop_origins(taints) | {str(label)}


def handle_assign(operation: Operation) -> Provenance | None:
    table, callback_results = operation.require_receiver().provenance, iter(operation.callback_results)
    if table.rows is None:
        return None
    for label, value in operation.keywords.items():
        column = next(callback_results, value.provenance) if callable(value.value) else value.provenance
        table = write_columns(table, [label], column, column.all_taints | value.taints)
        table = _apply_key_increment(table, label, value.source_text)
    return table


def handle_insert(operation: Operation) -> None:
    frame, label = operation.require_receiver(), operation.get_option(arguments.INSERTED_COLUMN)
    if (value := operation.get_argument(arguments.INSERTED_VALUE)) and frame.rows is not None:
        operation.set_provenance(frame.value, write_columns(frame.provenance, [label], value.provenance, value.taints))
