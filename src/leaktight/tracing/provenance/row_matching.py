"""Find the source rows of a result, by index labels or by content, and link derived rows to fitted steps."""

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.row_ids import RowIds, RowSet, allocate_row_ids, get_row_set, get_table_number
from leaktight.tracing.provenance.taints import GroupStatistic, Taints, get_fitted_steps

_MAX_HASHED_COLUMNS = 24  # More columns rarely distinguish further rows.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio.
_HASH_SHIFT = np.uint64(31)


def match_by_index(source_index: Any, result_index: Any) -> RowIds | None:
    """Return the position in `source_index` of each label of `result_index`, or None if that is ambiguous."""
    if source_index is None or result_index is None or not source_index.is_unique:
        return None
    while result_index.nlevels > source_index.nlevels:  # A grouped operation prepends its keys.
        result_index = result_index.droplevel(0)
    if result_index.nlevels != source_index.nlevels or result_index.dtype != source_index.dtype:
        return None
    positions: RowIds = source_index.get_indexer(result_index)
    return positions if (positions >= 0).any() or not len(result_index) else None


def match_by_content(source: Any, result: Any) -> RowIds | None:
    """Return the position in `source` of each row of `result`, or None if the tables cannot be compared.

    The position is -1 for a new row, and for a duplicate row unless all of its duplicates are in `result`.
    """
    source_labels, result_labels = value_types.get_column_labels(source), value_types.get_column_labels(result)
    shared_labels = None
    if source_labels is not None and result_labels is not None:
        shared_labels = list(filter(set(result_labels).__contains__, source_labels))[:_MAX_HASHED_COLUMNS]
    if shared_labels == [] or value_types.get_kind(source) != value_types.get_kind(result):
        return None
    try:
        source_hashes, result_hashes = _hash_rows(source, shared_labels), _hash_rows(result, shared_labels)
    except TypeError, ValueError, KeyError:  # List values are unhashable, and column names may be repeated.
        return None
    if not len(source_hashes):
        return None
    if np.array_equal(source_hashes, result_hashes):
        return np.arange(len(source_hashes))
    source_order, result_order = np.argsort(source_hashes, kind="stable"), np.argsort(result_hashes, kind="stable")
    source_hashes, result_hashes = source_hashes[source_order], result_hashes[result_order]
    source_start, source_end = (np.searchsorted(source_hashes, result_hashes, side) for side in ("left", "right"))
    result_start, result_end = (np.searchsorted(result_hashes, result_hashes, side) for side in ("left", "right"))
    occurrence, source_count = np.arange(len(result_hashes)) - result_start, source_end - source_start
    is_matched = (occurrence < source_count) & (result_end - result_start >= source_count)
    sorted_positions = np.minimum(source_start + occurrence, len(source_hashes) - 1)
    positions = np.empty(len(result_hashes), np.int64)
    positions[result_order] = np.where(is_matched, source_order[sorted_positions], -1)
    return positions


def _hash_rows(table: Any, labels: Sequence[Hashable] | None) -> Any:
    kind = value_types.get_kind(table)
    if kind in value_types.PANDAS_KINDS:
        columns = table if labels is None else table[labels]
        return sys.modules["pandas"].util.hash_pandas_object(columns, index=False).to_numpy()
    if kind.startswith("polars"):
        return (table.to_frame() if labels is None else table[labels]).hash_rows().to_numpy()
    if kind == "sparse":
        return table @ np.sin(np.arange(1, table.shape[1] + 1))
    if kind != "array":
        return np.array([id(item) for item in table])
    matrix = np.asarray(table).reshape(len(table), -1)
    if matrix.dtype.kind not in "biuf":
        return np.array([hash(tuple(row)) for row in matrix.tolist()])
    hashes = np.zeros(len(matrix), np.uint64)
    for column in matrix.T[:: matrix.shape[1] // _MAX_HASHED_COLUMNS + 1]:
        hashes = (hashes ^ column.astype(np.float64).view(np.uint64)) * _HASH_MULTIPLIER
        hashes ^= hashes >> _HASH_SHIFT
    return hashes


def select_rows(source: Provenance, positions: RowIds) -> RowIds:
    """Return the row ids of `source` at `positions`, with a new id for each position that is -1."""
    source_rows, is_new = source.require_rows(), positions < 0
    rows = source_rows[positions] if len(source_rows) else np.zeros(len(positions), np.int64)
    if is_new.any():
        rows[is_new] = derive_rows(RowSet(source_rows), int(is_new.sum()), source.all_taints | source.row_taints)
    return rows


def derive_rows(parents: RowSet, row_count: int, taints: Taints) -> RowIds:
    """Return new ids for `row_count` rows that derive from unknown rows of `parents`."""
    rows = allocate_row_ids(row_count)
    link_derived_rows(parents, rows, taints)
    return rows


def link_derived_rows(parents: RowSet, rows: RowIds, taints: Taints) -> None:
    """Add `rows` to each step in `taints` that was fitted on all of their `parents`."""
    for step in get_fitted_steps(taints):
        if parents.row_count and not isinstance(step, GroupStatistic) and step.rows.contains_all(parents):
            step.rows = get_row_set(step) | RowSet(rows)


def link_aligned_rows(source_rows: RowIds, rows: RowIds, taints: Taints) -> None:
    """Add `rows[i]` to each step in `taints` that was fitted on `source_rows[i]`, the same sample in another table."""
    if len(source_rows) == len(rows) and get_table_number(source_rows) != get_table_number(rows):
        for step in get_fitted_steps(taints):
            if (is_fitted := get_row_set(step).contains_each(source_rows)).any():
                step.rows = get_row_set(step) | RowSet(rows[is_fitted])
