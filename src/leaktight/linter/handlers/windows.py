"""Operations along the row order: shifts, rolling windows, and imputation from neighbouring rows."""

import ast
from collections.abc import Callable

from leaktight.dataflow import LookAheadEvent
from leaktight.dataflow.semantics import Argument, CallForm, Effect, arguments, get_effect, get_names, look_ahead
from leaktight.dataflow.semantics.look_ahead import LookAheadMessage
from leaktight.linter.domain.conversion import extract_frame
from leaktight.linter.domain.frame import AbstractFrame, ValueKind
from leaktight.linter.domain.joins import join_elementwise
from leaktight.linter.domain.lineage import Lineage, LineageFlag
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import Value

_BACKWARD_STRATEGIES = get_names(Effect.BACKWARD_FILL) | {"backward"}


def apply_ordered_operation(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame | None:
    """Return the result of a method that reads neighbouring rows, or None if `call` does not read them."""
    if not frame.has_rows or frame.is_loop_item or call.get_constant("axis") in (1, "columns"):
        return None
    effect = get_effect(call.name, CallForm.METHOD)
    # For an as-of join, "backward" means earlier rows. For imputation it means later rows.
    if effect is not Effect.JOIN and call.get_constant(arguments.FILL_STRATEGY) in _BACKWARD_STRATEGIES:
        effect = Effect.BACKWARD_FILL
    return ORDERED_HANDLERS[effect](call, frame) if effect in ORDERED_HANDLERS else None


def is_time_series(frame: AbstractFrame) -> bool:
    return any(source.is_time_series for source in frame.rows.sources) or frame.lineage.has_flag(LineageFlag.LAGGED)


def _is_time_ordered(frame: AbstractFrame) -> bool:
    return is_time_series(frame) or any(source.is_time_ordered for source in frame.rows.sources)


def mark_time_order(frame: AbstractFrame, *, is_time_series: bool = True) -> None:
    for source in frame.rows.sources:
        source.is_time_ordered = True
        source.is_time_series |= is_time_series


def mark_date_index(frame: AbstractFrame, index: Value | None) -> None:
    """Mark `frame` as a time series if its new `index` holds dates."""
    if (dates := extract_frame(index)) and dates.lineage.has_flag(LineageFlag.DATE):
        mark_time_order(frame)


def mark_calendar_feature(source: AbstractFrame, result: AbstractFrame) -> AbstractFrame:
    """Return `result`, a function of `source`, with the `CALENDAR` flag if `source` is each row's own date."""
    lineage = source.lineage
    is_same_row = lineage.sole_origin_column and not lineage.has_flag(LineageFlag.LAGGED)
    is_own_date = is_same_row and lineage.has_flag(LineageFlag.DATE)
    return result.with_flag(LineageFlag.CALENDAR) if is_own_date else result


def _has_negative_offset(call: AbstractCall) -> bool:
    if isinstance(offset := call.get_constant(arguments.OFFSET), int | float):
        return offset < 0
    node = call.get_argument_node(arguments.OFFSET)
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)


def _get_row_count(call: AbstractCall, argument: Argument) -> int:
    """Return the absolute value of `argument`, or 0 if it is unknown."""
    value = call.get_constant(argument) if call.argument_values else argument.default
    return abs(value) if isinstance(value, int) else 0


def _handle_shift(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    result = frame.to_table().map_lineage(lambda lineage: lineage.detach_from_row().with_flag(LineageFlag.LAGGED))
    result = result.with_unknown_selection() if frame.column_name is None else result.to_series(result.lineage)
    offset = _get_row_count(call, arguments.OFFSET)
    if call.name == "lead" or _has_negative_offset(call):
        return _read_ahead(call, result, look_ahead.NEGATIVE_SHIFT, offset)
    # A lag cancels a look-ahead unless it is known to be shorter than the horizon.
    cancelled_steps = {step for step, horizon in call.state.horizons.items() if not 0 < offset < horizon}
    return result.map_lineage(lambda lineage: lineage._replace(steps=lineage.steps - cancelled_steps))


def _handle_difference(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    if _has_negative_offset(call):
        return _read_ahead(call, frame, look_ahead.NEGATIVE_SHIFT, _get_row_count(call, arguments.OFFSET))
    return apply_trailing_window(call, frame)


def _read_ahead(call: AbstractCall, frame: AbstractFrame, message: LookAheadMessage, horizon: int) -> AbstractFrame:
    """Return `frame` with a step that reads `horizon` rows ahead, unless it is a calendar feature."""
    if frame.column_name is not None and frame.lineage.has_flag(LineageFlag.CALENDAR):
        return frame.to_table()
    step = LookAheadEvent(call.span, call.source_text, *message)
    call.state.horizons[step] = horizon
    return frame.to_table().clear_sole_origin_columns().with_flag(LineageFlag.LAGGED).with_steps({step})


def _apply_window(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    if call.get_option(arguments.CENTER) is True:
        horizon = (_get_row_count(call, arguments.WINDOW_SIZE) - 1) // 2
        return _read_ahead(call, frame, look_ahead.CENTERED_WINDOW, horizon)
    if call.get_option(arguments.CLOSED) in arguments.CLOSED_BEFORE_CURRENT_ROW:
        return _handle_shift(call.with_arguments(), frame)
    return apply_trailing_window(call, frame)


def apply_trailing_window(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    """Return `frame` aggregated over a window that ends with the current row."""
    step = LookAheadEvent(call.span, call.source_text, *look_ahead.CURRENT_TARGET)

    def add_window(lineage: Lineage) -> Lineage:
        return lineage._replace(sole_origin_column=None, windows=lineage.windows | {step}).with_flag(LineageFlag.LAGGED)

    return frame.to_table().map_lineage(add_window)


def aggregate_window(call: AbstractCall, windows: AbstractFrame) -> AbstractFrame:
    """Return the result of any method of a window object: one value for each row."""
    return _mark_running_sum(call, join_elementwise([windows, *call.operands]).to_table())


def _handle_window_statistic(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    return _mark_running_sum(call, _apply_window(call, frame))


def _mark_running_sum(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    return frame.with_flag(LineageFlag.RUNNING_SUM) if call.name.endswith("sum") else frame


def subtract_current_row(total: AbstractFrame, term: AbstractFrame) -> AbstractFrame | None:
    """Return `total - term` if it has the form `y.cumsum() - y`, which sums only earlier rows."""
    is_current_row = not term.lineage.windows and total.lineage.origin_columns == term.lineage.origin_columns
    if total.lineage.has_flag(LineageFlag.RUNNING_SUM) and is_current_row:
        return total.to_series(total.lineage.detach_from_row()).clear_flag(LineageFlag.RUNNING_SUM)
    return None


def shuffle_rows(frame: AbstractFrame) -> AbstractFrame:
    result = frame.copy_with(rows=frame.rows.discard_order())
    return result.with_flag(LineageFlag.SHUFFLED) if is_time_series(frame) else result


def mark_forward_join(call: AbstractCall, right: AbstractFrame) -> AbstractFrame:
    """Return the `right` table of a join, with a look-ahead step if it is an as-of join that matches later rows."""
    is_forward = call.get_constant("direction", "strategy") in ("forward", "nearest")
    return _add_look_ahead(call, right, look_ahead.FORWARD_JOIN) if is_forward else right


def _handle_backward_fill(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    return _add_look_ahead(call, frame, look_ahead.BACKWARD_FILL, is_certain=_is_time_ordered(frame))


def _handle_interpolate(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame | None:
    reads_later_rows = call.get_constant(0, "method") not in ("pad", "ffill") and _is_time_ordered(frame)
    return _add_look_ahead(call, frame, look_ahead.INTERPOLATION) if reads_later_rows else None


def _handle_smooth(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame | None:
    is_centered = call.name != "convolve" or call.get_constant(1, "mode") == "same"
    return _add_look_ahead(call, frame, look_ahead.SMOOTHING) if is_centered and _is_time_ordered(frame) else None


def _add_look_ahead(
    call: AbstractCall, frame: AbstractFrame, message: LookAheadMessage, *, is_certain: bool = True
) -> AbstractFrame:
    return frame.to_table().with_steps({LookAheadEvent(call.span, call.source_text, *message, is_certain)})


ORDERED_HANDLERS: dict[Effect, Callable[[AbstractCall, AbstractFrame], AbstractFrame | None]] = {
    **dict.fromkeys([Effect.CONVOLVE, Effect.SMOOTH], _handle_smooth),
    **dict.fromkeys([Effect.CUMULATIVE, Effect.WINDOW_STATISTIC], _handle_window_statistic),
    Effect.BACKWARD_FILL: _handle_backward_fill,
    Effect.DIFFERENCE: _handle_difference,
    Effect.INTERPOLATE: _handle_interpolate,
    Effect.SHIFT: _handle_shift,
    Effect.WINDOW: lambda call, frame: _apply_window(call, frame).copy_with(kind=ValueKind.WINDOWS),
}
