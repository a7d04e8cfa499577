"""Values that rows receive from an aggregated table, through a join, a `map` or a masked assignment."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from leaktight.dataflow.fixes import CLASS_CONDITIONAL_FIX
from leaktight.tracing.handlers.indexing import TableSubscript
from leaktight.tracing.provenance.operation import Operand, Operation
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.row_ids import RowIds, RowSet, get_row_set, get_table_number
from leaktight.tracing.provenance.taints import (
    NO_TAINTS,
    CurrentRowRead,
    GroupStatistic,
    ManualStatistic,
    Taints,
    TracedLookAhead,
    filter_by_type,
    get_origin_columns,
)

_IdentifiedValues = tuple[RowIds, Any]  # The row ids of a column, and its values.

_MAX_CHECKED_ROWS = 500  # If rows receive the value of their own period, an evenly spaced sample shows it.


def find_level_lookups(operation: Operation, levels: Operand, value_taints: Taints) -> Taints:
    """Return the taints for choosing statistics of other rows by `levels`, which leaks if that is the target.

    A statistic that was fitted on the rows of `levels` is reported as a step, so it needs no second finding.
    """
    statistics = filter_by_type(value_taints, ManualStatistic)
    rows = RowSet(levels.rows)
    if not statistics or levels.rows is None or any(statistic.rows.has_overlap(rows) for statistic in statistics):
        return NO_TAINTS
    description = "is selected by the target of the current row"
    look_ahead = TracedLookAhead(operation.hook.span, operation.hook.source_text, description, CLASS_CONDITIONAL_FIX)
    return frozenset(
        CurrentRowRead(look_ahead, origin, is_selector=True) for origin in get_origin_columns(levels.taints)
    )


def refine_joined_column(operation: Operation, taints: Taints, label: Hashable, table: Operand, rows: RowIds) -> Taints:
    """Return the `taints` of the result column `label`, which a join took from `table`, possibly with a suffix."""
    if table.rows is None or not (_has_aggregate(taints) or get_table_number(table.rows) == get_table_number(rows)):
        return taints
    column, labels = table.value, table.provenance.labels
    if labels is not None:
        source_label = label if label in labels else str(label).rpartition("_")[0]
        if source_label not in labels or table.provenance.get_column_taints(source_label) != taints:
            return taints
        column = column[source_label]
    return _drop_lagged_taints(taints, (table.rows, column), (rows, operation.result[label]))


def refine_lookup(operation: Operation, provenance: Provenance, table: Operand, keys: Operand) -> Provenance:
    """Return the `provenance` of the values that `map` or `reindex` took from `table` for `keys`."""
    if keys.rows is None or not _has_aggregate(taints := table.taints):
        return provenance
    rows, values = table.rows, table.value
    if type(values) is dict:  # A dict has no row ids, but preserves the order of the rows.
        aggregates = (statistic.aggregate for statistic in filter_by_type(taints, GroupStatistic))
        rows = next((table.rows for table in aggregates if table and len(table.rows) == len(values)), None)
        values = [value for value in values.values() if isinstance(value, int | float)]
    if rows is None or len(rows) != len(values):
        return provenance
    dropped_taints = taints - _drop_lagged_taints(taints, (rows, values), (keys.rows, operation.result))
    return replace(provenance, taints=provenance.taints - (dropped_taints - keys.taints))


def find_earlier_statistics(taints: Taints, target: TableSubscript) -> Taints:
    """Return the single-group statistics in `taints` whose rows all precede the rows that `target` assigns to."""
    statistics = [statistic for statistic in filter_by_type(taints, GroupStatistic) if not statistic.membership]
    if not statistics or (positions := target.resolve_row_positions()) is None:
        return NO_TAINTS
    assigned_rows = RowSet(target.table.provenance.require_rows()[positions])
    return frozenset(statistic for statistic in statistics if get_row_set(statistic).is_before(assigned_rows))


def _has_aggregate(taints: Taints) -> bool:
    return any(statistic.aggregate for statistic in filter_by_type(taints, GroupStatistic))


def _drop_lagged_taints(taints: Taints, source: _IdentifiedValues, result: _IdentifiedValues) -> Taints:
    """Remove the `taints` of `source` that do not apply, because each `result` row got an earlier period's value."""
    (source_rows, source_column), (rows, column) = source, result
    stride = 1 + len(rows) // _MAX_CHECKED_ROWS
    rows, values = rows[::stride], np.asarray(column[::stride])
    if not _is_numeric_vector(values) or not _is_numeric_vector(source_values := np.asarray(source_column)):
        return taints
    for statistic in filter_by_type(taints, GroupStatistic):
        if aggregate := statistic.aggregate:
            member_ids, member_codes = aggregate.members
            member_positions = _find_positions(member_ids, rows)
            periods = _find_positions(aggregate.codes, member_codes[member_positions])
            row_periods = np.where(member_positions < 0, -1, periods)
            if _are_earlier_values(_find_positions(aggregate.rows, source_rows), source_values, row_periods, values):
                taints -= {statistic}
    own_positions = _find_positions(source_rows, rows)
    is_from_other_row = (own_positions >= 0) & ~np.isnan(values) & (source_values[own_positions] != values)
    if not is_from_other_row.any():
        return taints
    if _are_earlier_values(np.arange(len(source_values)), source_values, own_positions, values):
        taints -= frozenset(filter_by_type(taints, CurrentRowRead))
    origins = get_origin_columns(taints)
    return (taints - origins) | {f"{origin}, of another row" for origin in origins}


def _is_numeric_vector(values: Any) -> bool:
    return bool(values.ndim == 1 and values.dtype.kind in "fiu" and len(values))


def _are_earlier_values(periods: RowIds, period_values: Any, row_periods: RowIds, row_values: Any) -> bool:
    """Return whether each of `row_values` is the value of a period before the row's own in `row_periods`."""
    order = np.argsort(periods, kind="stable")
    periods, period_values = periods[order], period_values[order]
    value_positions = _find_positions(period_values, row_values)
    is_matched = (value_positions >= 0) & (row_periods >= 0)
    value_positions = value_positions[is_matched]
    if not is_matched.any() or periods[0] < 0:
        return False
    row_periods, row_values = row_periods[is_matched], row_values[is_matched]
    own_positions = _find_positions(periods, row_periods)
    # A value that equals that of the row's own period may have come from either period.
    differs_from_own = (own_positions < 0) | (period_values[own_positions] != row_values)
    return bool(differs_from_own.any() and (periods[value_positions] < row_periods).all())


def _find_positions(values: Any, queries: Any) -> RowIds:
    """Return the first position in `values` of each of `queries`, or -1."""
    if not len(values):
        return np.full(len(queries), -1)
    order = np.argsort(values, kind="stable")
    sorted_positions = np.searchsorted(values, queries, sorter=order).clip(max=len(values) - 1)
    positions = order[sorted_positions]
    matched_positions: RowIds = np.where(values[positions] == queries, positions, -1)
    return matched_positions
