"""Methods that apply a function, a mapping or a statistic to rows, columns or groups."""

from leaktight.dataflow.semantics import arguments
from leaktight.linter.domain.conversion import extract_frame, get_strings
from leaktight.linter.domain.frame import AbstractFrame, ValueKind
from leaktight.linter.domain.joins import join_elementwise
from leaktight.linter.domain.lineage import LineageFlag
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import Constant, Container, Value
from leaktight.linter.handlers import indexing, statistics, windows


def handle_apply(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `apply`, `map`, `transform` and `agg`, given a function, the name of a statistic or a mapping."""
    function = call.get_argument(arguments.FUNCTION)
    if function is not None and not isinstance(function, Constant | Container | AbstractFrame):
        return _apply_function(call, frame, function)
    if frame.kind is ValueKind.GROUPS and not isinstance(function, AbstractFrame):
        summaries = [operand for operand in call.operands if operand.kind is ValueKind.SUMMARY]
        return join_elementwise(summaries) if summaries else _apply_named_function(call, frame, function)
    if call.name in ("agg", "aggregate"):
        if isinstance(function, Constant | Container):
            return statistics.handle_statistic(call.with_arguments(name="mean"), frame)
        if call.operands:
            return join_elementwise(call.operands)
    # The key order of a mapping may come from a statistic, as when levels are ranked by their mean.
    keys = extract_frame(Container(function.keys or [])) if isinstance(function, Container) else None
    if keys and keys.kind is ValueKind.SUMMARY:
        frame = frame.with_steps(keys.lineage.steps)
    return join_elementwise([frame, *call.operands]).with_flag(LineageFlag.COARSENED)


def _apply_named_function(call: AbstractCall, groups: AbstractFrame, function: Value | None) -> Value:
    name = str(function.value) if isinstance(function, Constant) else "agg"
    if result := windows.apply_ordered_operation(call.with_arguments(name=name), groups):
        return result
    summary = statistics.handle_statistic(call, groups)
    if call.name != "transform":
        return summary
    return groups.copy_with(kind=ValueKind.TABLE, columns=summary.columns, other_columns=summary.other_columns)


def _apply_function(call: AbstractCall, frame: AbstractFrame, function: Value) -> Value:
    is_grouped = frame.kind is ValueKind.GROUPS
    receives_columns = call.name in ("transform", "agg") or (call.name == "apply" and frame.column_name is None)
    is_row_wise = statistics.is_row_wise(call, 1) or not (receives_columns or is_grouped)
    argument = frame.to_loop_item() if is_row_wise else frame
    extra_args = call.get_argument("args")
    callback = call.with_arguments(argument, *(extra_args.values if isinstance(extra_args, Container) else []))
    callback.keywords = {name: value for name, value in call.keywords.items() if name not in ("axis", "args", "func")}

    result = extract_frame(call.state.invoke(function, callback))
    if result is None or result.kind < ValueKind.SUMMARY:
        return frame.to_series(frame.lineage).with_flag(LineageFlag.COARSENED)
    if result.kind is ValueKind.SUMMARY and not is_row_wise and call.name != "transform":
        return result
    if not result.has_rows:
        result = frame.to_series(frame.lineage.merge_with(result.lineage))
    may_filter_rows = is_grouped and call.name == "apply" and result.column_name is None
    rows = result.rows if may_filter_rows and frame.rows.contains_all(result.rows) else frame.rows
    return result.copy_with(
        rows=rows, kind=min(frame.kind, ValueKind.TABLE), loop_sequence_number=frame.loop_sequence_number
    )


def handle_pipe(call: AbstractCall, frame: AbstractFrame) -> Value:
    callback = call.to_method_call()
    callback.args, callback.argument_nodes = [frame, *callback.args], {}
    return call.state.invoke(call.args[0], callback) if call.args else frame


def handle_group_by(call: AbstractCall, frame: AbstractFrame) -> Value:
    if not frame.has_rows:
        return frame
    by = call.get_argument(arguments.BY)
    if by is None or get_strings(by):
        frame.assume_table()
    # If the key column has another source than `frame`, as labels may, the groups take the key's rows.
    keys = [key for key in call.operands if key.kind is ValueKind.TABLE and key.column_name is not None]
    rows = keys[0].rows if keys and not keys[0].rows.sources & frame.rows.sources else frame.rows
    return frame.copy_with(kind=ValueKind.GROUPS, rows=rows, group_keys=frozenset(get_strings(by) or ()))


def handle_pivot_table(call: AbstractCall, frame: AbstractFrame) -> Value:
    selector = call.get_argument(arguments.PIVOT_VALUES)
    values = indexing.select_columns(frame, selector) if selector else frame
    return statistics.handle_statistic(call.with_arguments(name="mean"), values.copy_with(kind=ValueKind.GROUPS))


def handle_rank(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `rank`. A rank within groups, such as among the assets of one day, is not a fitted step."""
    return frame.to_table() if frame.kind is ValueKind.GROUPS else statistics.handle_fitting_function(call, frame)
