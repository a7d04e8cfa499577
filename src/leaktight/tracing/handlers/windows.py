"""Operations along the row order: shifts, windows, smoothers and backward fills."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from leaktight.dataflow.semantics import Effect, arguments, look_ahead
from leaktight.tracing.instrumentation.callees import get_class_attribute, get_package
from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.operation import Operand, Operation
from leaktight.tracing.provenance.propagation import propagate_provenance
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.roles import WindowRole
from leaktight.tracing.provenance.row_ids import RowIds, RowSet
from leaktight.tracing.provenance.taints import (
    NO_TAINTS,
    CurrentRowRead,
    GroupStatistic,
    TaintFlag,
    Taints,
    TracedLookAhead,
    filter_by_type,
    get_fitted_steps,
    get_origin_columns,
    get_source_columns,
)

ORDERED_EFFECTS = (Effect.SHIFT, Effect.DIFFERENCE, Effect.CUMULATIVE)
# Backward time steps per forward step in a table sorted newest first. A panel steps forward at each new entity.
_MIN_BACKWARD_STEP_RATIO = 5
_FLAG_SAMPLE_ROW_COUNT = 500  # Leading rows, enough to distinguish a binary flag from a measurement.
_SMOOTHER_HORIZON = 2  # Rows. The actual horizon is unknown, and no useful smoother has a shorter one.


def handle_window(operation: Operation) -> Provenance | None:
    if operation.receiver is None or operation.receiver.rows is None:
        return None
    return replace(operation.receiver.provenance, role=_parse_window(operation))


def _parse_window(operation: Operation) -> WindowRole:
    horizon = 0
    if operation.get_option(arguments.CENTER) is True:
        window_size = operation.get_option(arguments.WINDOW_SIZE)
        horizon = (window_size - 1) // 2 if value_types.is_integer(window_size) else 1
    return WindowRole(horizon, operation.get_option(arguments.CLOSED) in arguments.CLOSED_BEFORE_CURRENT_ROW)


def handle_ordered_operation(operation: Operation) -> Provenance:
    """Handle a shift, a difference, a cumulative statistic, or a statistic of a window."""
    table = propagate_provenance(operation, operation.operands[:1])
    if operation.result_column_count and (operation.package == "numpy" or operation.is_along_columns):
        return table
    transform_taints = create_taint_transform(operation)
    if not table.column_taints:
        return replace(table, taints=transform_taints(table.taints))
    column_taints = {label: transform_taints(table.get_column_taints(label)) for label in table.column_taints}
    return replace(table, taints=NO_TAINTS, column_taints=column_taints)


def _get_offset(operation: Operation) -> int:
    """Return the number of rows by which `operation` shifts. For a list of offsets, return the smallest."""
    offset: Any = 0
    if operation.name == "roll":
        offset = operation.get_option(arguments.OFFSET.with_offset(1))
    elif operation.effect in (Effect.SHIFT, Effect.DIFFERENCE) and operation.receiver:
        offset = operation.get_option(arguments.OFFSET)
    offsets: Any = offset if type(offset) is list else [offset]
    return min(offsets, default=0) if all(map(value_types.is_integer, offsets)) else 0


def create_taint_transform(operation: Operation) -> Callable[[Taints], Taints]:
    """Return a function that maps the taints of a column to its taints after the ordered `operation`."""
    operand, offset = operation.first_operand, _get_offset(operation)
    window = operand.role if operand and type(operand.role) is WindowRole else _parse_window(operation)
    horizon = window.horizon
    if _is_newest_first(operation):  # Then a trailing window reads later rows.
        offset, horizon = -offset, horizon or int(not offset)
    horizon = max(-offset, horizon)
    is_lagged = window.is_lagged or (operation.effect is Effect.SHIFT and offset > 0)
    span, name = operation.hook.span, operation.hook.source_text
    later_rows_read = TracedLookAhead(span, name, *look_ahead.LATER_ROWS, horizon=horizon)
    if offset < 0 and operation.effect is Effect.SHIFT and operand and operation.result_kind == "series":
        if _is_calendar_feature(operation, operand):
            horizon = 0
        elif value_types.is_temporal(operation.result) or _is_binary_flag(operation.result):
            later_rows_read.plannable_sources = get_source_columns(operand.taints)
    current_row_read = TracedLookAhead(span, name, *look_ahead.CURRENT_TARGET)
    implies_time_order = not (operation.effect is Effect.CUMULATIVE and get_package(operation.result) == "numpy")
    added_taints: Taints = frozenset({TaintFlag.TIME_ORDERED}) if implies_time_order else NO_TAINTS
    added_taints |= {later_rows_read} if horizon else NO_TAINTS

    def transform_taints(taints: Taints) -> Taints:
        origins = get_origin_columns(taints)
        if is_lagged:
            taints = drop_period_statistics(taints, operand.rows if operand else None)
            taints = (taints - _find_lagged_statistics(operation, taints)) | {TaintFlag.LAGGED}
        if is_lagged or offset < 0:
            reads = filter_by_type(taints, TracedLookAhead)
            taints -= {*origins, *reads, *filter_by_type(taints, CurrentRowRead)}
            taints |= {replace(read, horizon=read.horizon - offset) for read in reads if read.horizon > offset > 0}
            taints |= {f"{origin}, shifted by {offset}" for origin in origins}
        elif len(origins) == 1 and implies_time_order:
            taints |= {CurrentRowRead(current_row_read, min(origins), is_difference=operation.name == "diff")}
        return taints | added_taints

    return transform_taints


def _get_last_frame(operation: Operation) -> tuple[Any, Provenance | None]:
    frame = operation.state.last_frame and operation.state.last_frame()
    return frame, None if frame is None else operation.state.store.get_provenance(frame)


def _is_calendar_feature(operation: Operation, column: Operand) -> bool:
    """Return whether `column` derives only from its row's date, as a holiday flag does, on evenly spaced dates.

    In an event log, the next row's weekday reveals when that event will occur.
    """
    frame, frame_provenance = _get_last_frame(operation)
    if frame_provenance is None or value_types.is_temporal(operation.result):
        return False
    if TaintFlag.TIME_ORDERED in column.taints or get_fitted_steps(column.taints):
        return False
    sources = _get_sources(column.taints)
    for index, (label, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind == "M" and sources and sources == _get_sources(frame_provenance.get_column_taints(label)):
            timestamps, counts = np.unique(frame.iloc[:, index].array.asi8, return_counts=True)
            return len(np.unique(np.diff(timestamps))) == 1 and counts.min() == counts.max()
    return False


def _get_sources(taints: Taints) -> Taints:
    return get_source_columns(taints) | get_origin_columns(taints)


def _is_binary_flag(column: Any) -> bool:
    values = np.asarray(column.head(_FLAG_SAMPLE_ROW_COUNT).to_numpy())
    if values.dtype.kind == "O":  # A shift adds a missing value, which makes a boolean column an object column.
        return any(value is True or value is False for value in values)
    return values.dtype.kind in "bfiu" and bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def drop_period_statistics(taints: Taints, rows: RowIds | None) -> Taints:
    """Remove the per-period statistics from a lagged aggregate with `rows`: none covers the period it is joined to."""
    if rows is None:
        return taints
    statistics = filter_by_type(taints, GroupStatistic)
    return taints - {statistic for statistic in statistics if not statistic.population.has_overlap(RowSet(rows))}


def _find_lagged_statistics(operation: Operation, taints: Taints) -> set[GroupStatistic]:
    """Return the per-period statistics that a grouped shift lags, because each entity has one row per period."""
    statistics, groups = filter_by_type(taints, GroupStatistic), operation.receiver
    if not (statistics and groups and get_class_attribute(groups.value, "ngroup")):
        return set()
    rows, entities = groups.provenance.require_rows(), groups.value.ngroup().to_numpy()

    def has_one_row_per_period(ids: RowIds, periods: RowIds) -> bool:
        return np.array_equal(ids, rows) and len(np.unique(periods * len(rows) + entities)) == len(rows)

    return {step for step in statistics if step.membership and has_one_row_per_period(*step.membership)}


def _is_newest_first(operation: Operation) -> bool:
    """Return whether the first operand has the rows of the last frame used, in descending time order."""
    frame, frame_provenance = _get_last_frame(operation)
    rows = operation.first_operand.rows if operation.first_operand else None
    if frame_provenance is None or frame_provenance.rows is None or rows is None or len(rows) < 2:
        return False
    time_columns = (frame.iloc[:, index] for index, dtype in enumerate(frame.dtypes) if dtype.kind == "M")
    timestamps = frame.index if frame.index.dtype.kind == "M" else next(time_columns, None)
    for direction in (1, -1):
        if timestamps is not None and np.array_equal(frame_provenance.rows[::direction], rows):
            steps = np.diff(timestamps.array.asi8[::direction])
            return bool((steps < 0).sum() > _MIN_BACKWARD_STEP_RATIO * (steps > 0).sum())
    return False


def _create_uncertain_look_ahead(operation: Operation, message: tuple[str, str], rows: RowIds) -> TracedLookAhead:
    """Return a read of later rows that leaks only if `rows` are in time order."""
    span, name = operation.hook.span, operation.hook.source_text
    return TracedLookAhead(span, name, *message, is_certain=False, rows=RowSet(rows))


def handle_smoother(operation: Operation) -> Provenance:
    """Handle a two-sided filter of a series. An array is exempt, because it may be the signal of a single sample."""
    provenance = propagate_provenance(operation)
    if provenance.rows is None or not any(operand.kind in value_types.SERIES_KINDS for operand in operation.operands):
        return provenance
    read = _create_uncertain_look_ahead(operation, look_ahead.SMOOTHING, provenance.rows)
    return provenance.with_taints({replace(read, horizon=_SMOOTHER_HORIZON)})


def drop_subtracted_current_row(operation: Operation, provenance: Provenance) -> Provenance:
    """Remove the reads of the current row that a subtraction cancels, as in `x.cumsum() - x` and `x - x.diff()`."""
    left, right = (operand.provenance.taints for operand in operation.args)
    cancelled = {read for read in filter_by_type(left, CurrentRowRead) if read.origin in right}
    cancelled |= {read for read in filter_by_type(right, CurrentRowRead) if read.is_difference and read.origin in left}
    return replace(provenance, taints=provenance.taints - cancelled)


def handle_backward_fill(operation: Operation) -> Provenance:
    """Handle pandas' `bfill` and `interpolate`."""
    provenance, table = propagate_provenance(operation), operation.require_receiver()
    if (rows := table.rows) is None:
        return provenance
    is_missing = table.value.isna().to_numpy().reshape(len(rows), -1)
    if operation.is_along_columns or not is_missing.any() or _is_newest_first(operation):
        return provenance
    message = look_ahead.INTERPOLATION if operation.effect is Effect.INTERPOLATE else look_ahead.BACKWARD_FILL
    reads = [_create_uncertain_look_ahead(operation, message, rows[mask]) for mask in is_missing.T]
    if table.provenance.labels is None:
        return provenance.with_taints({reads[0]})
    pairs = zip(table.provenance.labels, reads, strict=True)
    column_taints = {label: provenance.get_column_taints(label) | {read} for label, read in pairs}
    return replace(provenance, column_taints=column_taints)
