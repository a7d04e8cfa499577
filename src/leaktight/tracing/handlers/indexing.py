"""Subscripts and attributes: row selection, column selection, and the members of objects."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leaktight.dataflow import TransformKind
from leaktight.dataflow.semantics import split_names
from leaktight.tracing.handlers.custom_metrics import record_out_of_bag_score
from leaktight.tracing.handlers.model_selection import record_top_rank
from leaktight.tracing.handlers.resampling import separate_duplicates
from leaktight.tracing.instrumentation.callees import get_class_attribute, get_package
from leaktight.tracing.provenance import row_matching, value_types
from leaktight.tracing.provenance.operation import Operand, Operation
from leaktight.tracing.provenance.propagation import add_row_filter, propagate_provenance
from leaktight.tracing.provenance.record import NO_PROVENANCE, Provenance
from leaktight.tracing.provenance.roles import ArchiveRole, FittedRole, GroupByRole, TransposedRole, WindowRole
from leaktight.tracing.provenance.row_ids import RowIds, RowSet
from leaktight.tracing.provenance.taints import (
    NO_TAINTS,
    LevelSubsample,
    TaintFlag,
    classify_statistics,
    filter_by_type,
    get_fitted_steps,
    get_selection_steps,
    union_taints,
)

SUBSCRIPTABLE_KINDS = value_types.TABLE_KINDS | value_types.INDEXER_KINDS
_METADATA_ATTRIBUTES = split_names(
    "shape ndim size dtype dtypes name empty height width classes_ n_features_in_ feature_names_in_"
)


@dataclass(frozen=True)
class TableSubscript:
    """A subscript of `table`, or of its `loc` or `iloc`. A key is None if it selects the whole axis."""

    table: Operand
    row_key: Operand | None
    column_key: Operand | None
    is_label_based: bool

    @classmethod
    def from_operands(cls, operation: Operation, base: Operand, key: Operand) -> TableSubscript:
        table = Operand(operation, base.value.obj) if base.kind in value_types.INDEXER_KINDS else base
        keys: list[Operand | None] = [key]
        items = key.value if type(key.value) is tuple else ()
        if items and base.kind == "polars frame" and type(items[0]) is str:
            keys = [None, Operand(operation, list(items))]
        elif items and base.kind != "frame":
            keys = [*operation.wrap_values(items)]
        elif base.kind in value_types.FRAME_KINDS and not _is_row_key(base.kind, key.value):
            keys = [None, key]
        row_key, column_key = (key if key and not _is_full_axis(key.value) else None for key in [*keys, None][:2])
        return cls(table, row_key, column_key, base.kind in ("loc", "frame", "series"))

    def resolve_column_labels(self) -> list[Hashable] | None:
        """Return the labels of the selected columns, or None if they are unknown."""
        labels = self.table.provenance.labels or range(self.table.column_count or 0)
        if self.column_key is None:
            return list(labels)
        key, array = self.column_key.value, value_types.to_array(self.column_key.value)
        if array is not None and array.dtype.kind == "b":
            return [label for label, is_selected in zip(labels, array.ravel(), strict=False) if is_selected]
        if type(key) is slice and all(type(bound) is not str for bound in (key.start, key.stop)):
            return list(labels[key])
        if type(key) is slice or callable(key):
            return None
        keys = [key] if array is None else key if type(key) is list else array.ravel().tolist()
        is_positional = not self.is_label_based and all(map(value_types.is_integer, keys))
        return [labels[index] for index in keys] if is_positional and labels else list(keys)

    def resolve_row_positions(self, result: Any = None) -> RowIds | None:
        """Return the positions of the selected rows, or None. Labels are matched through the index of `result`."""
        assert self.row_key
        table, key = self.table.provenance, self.row_key.value
        row_count, array = len(table.require_rows()), value_types.to_array(key)
        if type(key) is slice and not self.is_label_based:
            return np.arange(*key.indices(row_count))
        if array is not None and array.dtype.kind == "b" and array.shape[0] == array.size == row_count:
            mask_index = value_types.get_index(key)
            if mask_index is None or table.index is None or mask_index.equals(table.index):
                return np.flatnonzero(array)
        elif array is not None and not self.is_label_based:
            return array.ravel().astype(np.int64) % max(row_count, 1)  # type: ignore[no-any-return]
        positions = row_matching.match_by_index(table.index, value_types.get_index(result))
        if positions is not None or type(key) is not slice:
            return positions
        if not all(bound is None or value_types.is_integer(bound) for bound in (key.start, key.stop)):
            return None
        positions = np.arange(*key.indices(row_count))
        return positions if len(positions) == value_types.get_row_count(result) else None


def _is_full_axis(key: object) -> bool:
    if type(key) is slice:
        return key.start is None and key.stop is None and key.step is None
    return key is Ellipsis or key is None


def _is_row_key(frame_kind: str, key: Any) -> bool:
    """Return whether `frame[key]` selects rows. Polars also accepts integers as row positions."""
    array = value_types.to_array(key)
    if array is None:
        return type(key) is slice or callable(key) or (frame_kind != "frame" and value_types.is_integer(key))
    return bool(array.dtype.kind in ("b" if frame_kind == "frame" else "biu") and array.ndim == 1)


def handle_subscript(operation: Operation) -> Provenance | None:
    base, key = operation.args
    if type(key.value) is slice and base.is_row_list:
        return replace(base.ensure_rows(), rows=base.provenance.require_rows()[key.value])
    record_top_rank(operation, base, key.value)
    if isinstance(base.role, GroupByRole | WindowRole):
        return _select_by_label(base.provenance, key.value)
    if type(base.role) is ArchiveRole:
        return base.role.members.get(key.value)
    if value_types.is_container(base.value):
        return _get_container_item(operation, base, key)
    if base.kind not in SUBSCRIPTABLE_KINDS:
        return propagate_provenance(operation) if base.kind == "accessor" else _get_object_member(operation, base)
    if type(base.role) is TransposedRole and base.role.transpose.has_row_count(operation.result_row_count):
        return base.role.transpose.flatten_columns()
    if base.rows is None or key.kind == "frame" or (key.column_count or 1) > 1:
        if type(key.value) in (str, int) and key.value in base.provenance.column_taints:
            return Provenance(taints=base.provenance.get_column_taints(key.value))
        return propagate_provenance(operation)
    subscript = TableSubscript.from_operands(operation, base, key)
    provenance, row_key = _select_columns(operation, subscript), subscript.row_key
    if operation.result_row_count is None or (row_key and value_types.is_integer(row_key.value)):
        return replace(provenance, rows=None, role=RowSet(subscript.table.rows))
    return _select_rows(operation, subscript, row_key, provenance) if row_key else provenance


def _get_container_item(operation: Operation, container: Operand, key: Operand) -> Provenance | None:
    """Return the provenance of `container[key]`, or None if the item has its own."""
    enclosing = operation.enclosing
    if enclosing and not enclosing.callee and container.is_row_list:  # For `handle_comprehension`.
        enclosing.saved_state = container.ensure_rows() if enclosing.hook.name == "lookup" else None
    if operation.state.store.get_provenance(operation.result):
        return None
    taints = container.provenance.all_taints | get_fitted_steps(key.taints)
    is_fitted_result = type(container.value) is tuple and get_fitted_steps(taints)  # As in `svd(X)[2]`.
    return Provenance(taints=taints) if is_fitted_result or operation.result_row_count is None else None


def _select_by_label(table: Provenance, key: Any) -> Provenance:
    if type(key) is list:
        column_taints = {label: table.column_taints.get(label, NO_TAINTS) for label in key}
        return replace(table, column_taints=column_taints, labels=key)
    return replace(table.select_column(key), labels=None)


def _select_columns(operation: Operation, subscript: TableSubscript) -> Provenance:
    table = replace(subscript.table.provenance, role=None)
    if subscript.column_key is None:
        return table
    key_steps = get_fitted_steps(subscript.column_key.taints)
    classify_statistics(key_steps, TransformKind.SELECTION)
    result_labels = value_types.get_column_labels(operation.result)
    labels = result_labels or subscript.resolve_column_labels()
    if labels is None:
        return table.flatten_columns().with_taints(key_steps)
    if operation.result_column_count is None:
        selected = (taints for label, taints in table.column_taints.items() if _is_selected(label, labels))
        return replace(table, taints=table.taints | union_taints(selected) | key_steps, column_taints={})
    pairs = zip(result_labels or range(len(labels)), labels, strict=False)
    column_taints = {new: table.column_taints[old] for new, old in pairs if old in table.column_taints}
    return replace(table, taints=table.taints | key_steps, column_taints=column_taints)


def _is_selected(label: Hashable, selected_labels: Any) -> bool:
    """Return whether `label`, or its first level if it is a MultiIndex label, is in `selected_labels`."""
    return label in selected_labels or (type(label) is tuple and label[0] in selected_labels)


def _select_rows(operation: Operation, subscript: TableSubscript, key: Operand, table: Provenance) -> Provenance:
    row_count, positions = operation.result_row_count or 0, subscript.resolve_row_positions(operation.result)
    if positions is None and subscript.table.kind in value_types.PANDAS_KINDS:
        positions = row_matching.match_by_content(subscript.table.value, operation.result)
    if positions is None or len(positions) != row_count:
        return replace(table, rows=row_matching.derive_rows(RowSet(table.rows), row_count, table.all_taints))
    subset = replace(table, rows=row_matching.select_rows(table, positions))
    if type(key.value) is slice:
        return replace(subset, role=RowSet(table.rows)) if operation.hook.is_in_loop else subset
    is_mask = key.kind != "" and str(key.value.dtype).lower().startswith("bool")
    if not is_mask and np.bincount(positions[positions >= 0]).max(initial=0) > 1:
        return _select_repeated_rows(operation, subset, key)
    if not is_mask and table.has_row_count(row_count):
        return subset
    subset = add_row_filter(subset, table, key.taints | operation.returned_taints)
    return replace(subset, row_taints=subset.row_taints | key.provenance.row_taints)


def _select_repeated_rows(operation: Operation, subset: Provenance, key: Operand) -> Provenance:
    """Treat rows sampled with replacement as duplicates, and any other repetition as a lookup for the rows of `key`."""
    if TaintFlag.RANDOM_INDICES in key.taints and operation.result_column_count:
        return separate_duplicates(operation, subset)
    key_rows = key.ensure_rows().require_rows()
    return replace(subset, rows=key_rows) if subset.has_row_count(len(key_rows)) else subset


def handle_attribute(operation: Operation) -> Provenance | None:
    [base] = operation.args
    provenance, name = base.provenance, operation.name
    if provenance.is_empty:
        return None
    if name in _METADATA_ATTRIBUTES:
        return None if operation.result_row_count is None else NO_PROVENANCE
    if name in ("loc", "iloc", "at", "iat"):
        return provenance
    if name in provenance.column_taints and get_class_attribute(base.value, name) is None:
        return _select_by_label(provenance, name)
    if name == "T" and type(base.role) is TransposedRole:
        return base.role.transpose
    if name == "T" and base.rows is not None and base.column_count:
        return Provenance(taints=provenance.all_taints, role=TransposedRole(provenance))
    if name == "columns":
        return Provenance(taints=get_selection_steps(provenance.all_taints))
    if name == "index" and base.rows is not None:
        return _get_index_provenance(base)
    if base.kind or value_types.is_container(base.value) or get_package(base.value) == "polars":
        return propagate_provenance(operation)
    return _get_object_member(operation, base)


def _get_index_provenance(table: Operand) -> Provenance:
    """Return the provenance of `table.index`, which depends on the conditions that filtered its rows."""
    row_taints, taints = table.provenance.row_taints, union_taints(table.provenance.filter_conditions)
    if table.kind == "series":  # It may hold feature scores, with the feature names as its index.
        steps = get_fitted_steps(get_selection_steps(table.provenance.taints))
        taints |= {step for step in steps if not step.rows.has_overlap(RowSet(table.rows))}
    return Provenance(table.rows, taints, row_taints=frozenset(filter_by_type(row_taints, LevelSubsample)))


def _get_object_member(operation: Operation, base: Operand) -> Provenance | None:
    """Give a member the taints of its object. One with its own provenance keeps that, unless it is fitted (`*_`)."""
    provenance, name, role = base.provenance, operation.name, base.role
    if provenance.is_empty or (operation.state.store.get_provenance(operation.result) and not name.endswith("_")):
        return None
    if type(role) is FittedRole:
        if get_class_attribute(operation.result, "fit"):
            return provenance
        if name.startswith("oob_") and name.endswith("_") and role.fit:
            record_out_of_bag_score(operation, role.fit)
        if name == "labels_" and role.rows is not None:
            return Provenance(role.rows, provenance.taints)
    return None if callable(operation.result) else Provenance(taints=provenance.all_taints)
