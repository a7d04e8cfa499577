"""Dispatch of the methods and attributes of data frames and arrays: pandas, NumPy, Polars and Spark."""

from collections.abc import Callable
from functools import partial

from leaktight.dataflow.semantics import CallForm, Effect, arguments, get_effect, get_names, split_names
from leaktight.linter.domain.conversion import extract_frame, flatten_values, get_strings
from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_number
from leaktight.linter.domain.joins import join_elementwise
from leaktight.linter.domain.lineage import EMPTY_LINEAGE, LineageFlag
from leaktight.linter.domain.rows import get_next_sequence_number
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import NONE, Constant, Container, Value
from leaktight.linter.handlers import (
    application,
    elementwise,
    files,
    indexing,
    reshaping,
    scoring,
    selection,
    splits,
    statistics,
    windows,
)

type MethodHandler = Callable[[AbstractCall, AbstractFrame], Value]

_ACCESSORS = split_names("values T str dt cat array A na stat")  # Attributes that hold the same values.
_CALENDAR_NAMES = get_names(Effect.MEMBERSHIP_TEST) | split_names(
    """year quarter month week day weekday dayofweek day_of_week dayofyear day_of_year day_name hour is_month_start
    is_month_end is_quarter_end is_year_end"""
)
# The `TABLE_HANDLERS` that also apply to a function of the same name.
_FUNCTION_LIKE_EFFECTS = {Effect.COUNT, Effect.PIVOT_TABLE, Effect.TAKE, Effect.TO_DATETIME, Effect.UNIQUE}


def get_frame_attribute(call: AbstractCall, frame: AbstractFrame, name: str) -> Value:
    if name in ("shape", "height"):
        return AbstractFrame(frame.rows, ValueKind.SIZE)
    if name in ("size", "ndim", "empty", "dtype", "name", "width", "plot", "style"):
        return create_number()
    if not frame.has_rows:
        if name in _ACCESSORS or name in ("index", "columns"):
            return frame
        return indexing.read_subscript(call, frame, indexing.Subscript([Constant(name)], name))
    if name in ("columns", "dtypes"):
        return _get_column_names(frame)
    if name == "index":
        return AbstractFrame(frame.rows, ValueKind.ROW_INDICES, loop_sequence_number=frame.loop_sequence_number)
    if name == "frame" and frame.kind is ValueKind.UNKNOWN:  # Of a scikit-learn `Bunch`.
        return AbstractFrame(frame.rows, ValueKind.TABLE)
    if name in ("list", "arr") and frame.column_name is not None:  # These Polars namespaces work within each value.
        return frame.copy_with(loop_sequence_number=get_next_sequence_number())
    is_column = frame.column_name is not None and frame.kind is not ValueKind.UNKNOWN
    if name in _CALENDAR_NAMES and frame.kind is ValueKind.ROW_INDICES:
        return frame.to_series(EMPTY_LINEAGE.with_flag(LineageFlag.CALENDAR), name)
    if name in _CALENDAR_NAMES and is_column:
        return windows.mark_calendar_feature(frame, frame)
    return frame if name in _ACCESSORS or is_column else indexing.get_member(call, frame, name)


def _get_column_names(frame: AbstractFrame) -> AbstractFrame:
    frame.assume_table()
    return frame.map_lineage(lambda _: EMPTY_LINEAGE).copy_with(kind=ValueKind.COLUMN_NAMES)


def is_frame_method(name: str) -> bool:
    """Return whether calling method `name` shows that its receiver is a table."""
    effect = get_effect(name, CallForm.METHOD)
    return effect in TABLE_HANDLERS or effect in VALUE_HANDLERS


def is_method_only(name: str) -> bool:
    """Return whether a function called `name`, such as `numpy.insert`, differs from the method of that name."""
    effect = get_effect(name, CallForm.METHOD)
    return effect in TABLE_HANDLERS and effect not in _FUNCTION_LIKE_EFFECTS


def call_frame_method(call: AbstractCall, frame: AbstractFrame) -> Value:
    result = _dispatch_method(call, frame)
    if not isinstance(result, AbstractFrame):
        return result
    # A mapping that is itself data may hold measurements, so its result is not a calendar feature.
    if call.name in _CALENDAR_NAMES or (call.name in ("map", "apply") and not call.operands):
        result = windows.mark_calendar_feature(frame, result)
    mutates_names = frame.kind is ValueKind.COLUMN_NAMES and call.name in ("remove", "discard")
    if call.get_constant("inplace") is True or call.name in ("insert", "update") or mutates_names:
        frame.update_from(result)
    if isinstance(output := call.get_argument("out"), AbstractFrame):
        output.update_from(result)
    return result


def _dispatch_method(call: AbstractCall, frame: AbstractFrame) -> Value:
    if frame.kind is ValueKind.NUMBER:
        return join_elementwise([frame, *call.operands])
    if frame.kind is ValueKind.WINDOWS:
        return windows.aggregate_window(call, frame)
    if call.name in ("cumcount", "ngroup") and frame.group_keys:  # These read only the key columns.
        key_steps = (step for key in frame.group_keys for step in frame.get_column(key).steps)
        frame = frame.to_series(EMPTY_LINEAGE.with_steps(key_steps))
    if result := windows.apply_ordered_operation(call, frame):
        return result
    effect = get_effect(call.name, CallForm.METHOD)
    if effect in (Effect.SORT, Effect.ARGSORT) and frame.lineage.scores:
        return selection.mark_ranked(frame, call.get_argument(arguments.BY))
    if effect in TABLE_HANDLERS:
        return TABLE_HANDLERS[effect](call, frame)
    if statistics.is_statistic(call.name, frame):
        return statistics.handle_statistic(call, frame)
    if effect in statistics.FITTING_EFFECTS:
        return statistics.handle_fitting_function(call, frame)
    if effect in VALUE_HANDLERS:
        return VALUE_HANDLERS[effect](call, frame)
    return elementwise.handle_unknown_method(call, frame)


def _handle_filter(call: AbstractCall, frame: AbstractFrame) -> Value:
    if frame.kind is ValueKind.GROUPS:
        return call.select_subset(frame.to_table(), call.source_text)
    operands = call.operands
    has_mask = any(operand.has_rows for operand in operands)
    is_pandas_filter = call.name == "filter" and not has_mask and call.package != "pyspark"  # It selects columns.
    if is_pandas_filter and (call.keywords or isinstance(call.get_argument(0), Container)):
        return indexing.select_columns(frame, call.get_argument(0, "items") or create_number())
    mask = join_elementwise(operands) if operands else indexing.evaluate_query(call, frame)
    arguments_text = call.source_unit.get_source_text(call.node).partition(f".{call.name}")[2]
    key = arguments_text, *flatten_values(call.argument_values)
    return indexing.apply_mask(call, frame, mask, key) if frame.has_rows else join_elementwise([frame, mask])


def _handle_where(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `where`, which filters rows in Spark and replaces values in pandas."""
    if len(call.argument_values) == 1 and frame.column_name is None:
        return _handle_filter(call, frame)
    return join_elementwise([frame, *call.operands])


def _handle_top_rows(call: AbstractCall, frame: AbstractFrame) -> Value:
    return _handle_take(call, selection.mark_ranked(frame, call.get_argument(arguments.TOP_ROWS_COLUMNS)))


def _handle_take(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `head`, `take` and other methods that select rows by position."""
    if call.get_constant(arguments.ROW_COUNT) == 1:
        selection.emit_top_rank_selection(call, frame, Constant(0))
    if not frame.has_rows:
        return frame.copy_with()
    key = call.name, *call.argument_values
    if (indices := extract_frame(call.get_argument(0))) and indices.kind is ValueKind.ROW_INDICES:
        return indexing.read_subscript(call, frame, indexing.Subscript([indices], key, is_row_indexer=True))
    return call.select_subset(frame.to_table(), key)


def _handle_sort(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `sort_values` and `set_index`. Either shows that rows are in time order, if its key is a date."""
    names, is_indexing = get_strings(call.get_argument(arguments.BY)) or [], call.name == "set_index"
    if any(frame.columns.get(name, EMPTY_LINEAGE).has_flag(LineageFlag.DATE) for name in names):
        windows.mark_time_order(frame, is_time_series=is_indexing)
    if is_indexing:
        return frame.copy_with() if call.get_constant("drop") is False else frame.drop_columns(names)
    return frame.copy_with(rows=frame.rows.discard_order()).clear_flag(LineageFlag.SHUFFLED)


def _handle_unique(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `unique` and `nunique`. A column's set of levels is not a fitted step, and has no rows."""
    if not frame.has_rows or (frame.column_name is None and call.name == "unique"):
        return frame.copy_with()
    return statistics.handle_statistic(call, frame) if frame.kind is ValueKind.GROUPS else create_number()


def _handle_count(call: AbstractCall, frame: AbstractFrame) -> Value:
    if call.args:  # The `count` of a string or a list.
        return join_elementwise([frame, *call.operands])
    return _handle_unique(call, frame) if frame.kind is ValueKind.GROUPS else AbstractFrame(frame.rows, ValueKind.SIZE)


def _handle_iteration(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `iterrows` and `items`: return one representative of their (key, value) pairs."""
    pair: list[Value]
    if frame.kind is ValueKind.ROW_INDICES:
        pair = [frame, create_number()]
    elif not frame.has_rows:
        pair = [frame, frame]
    elif call.name == "iterrows" or frame.column_name is not None:
        sequence_number = get_next_sequence_number()
        pair = [create_number(sequence_number), frame.copy_with(loop_sequence_number=sequence_number)]
    else:
        pair = [_get_column_names(frame).with_unknown_selection(), frame.with_unknown_selection()]
    return Container([Container(pair)], has_known_items=False)


def _handle_get(call: AbstractCall, frame: AbstractFrame) -> Value:
    key = call.get_argument(0) or NONE
    return indexing.read_subscript(call, frame, indexing.Subscript([key], key))


def _handle_cross_section(call: AbstractCall, frame: AbstractFrame) -> Value:
    return indexing.select_keyed_block(call, frame, call.get_argument(0, "key")) or frame.copy_with()


def _handle_group_by_period(call: AbstractCall, frame: AbstractFrame) -> Value:
    windows.mark_time_order(frame)
    return frame.copy_with(kind=ValueKind.WINDOWS)


# Methods that depend on the structure of their receiver.
TABLE_HANDLERS: dict[Effect, MethodHandler] = {
    **dict.fromkeys([Effect.AGGREGATE, Effect.APPLY, Effect.MAP], application.handle_apply),
    **dict.fromkeys([Effect.APPEND, Effect.UNION], reshaping.handle_append),
    **dict.fromkeys([Effect.ASSIGN, Effect.INSERT], reshaping.handle_assign),
    **dict.fromkeys([Effect.COUNT_DISTINCT, Effect.UNIQUE], _handle_unique),
    **dict.fromkeys([Effect.DISCARD, Effect.DROP], reshaping.handle_drop),
    **dict.fromkeys([Effect.FILTER, Effect.QUERY], _handle_filter),
    **dict.fromkeys([Effect.HEAD, Effect.SLICE_ROWS, Effect.TAKE], _handle_take),
    **dict.fromkeys([Effect.ITERATE_ITEMS, Effect.ITERATE_ROWS], _handle_iteration),
    **dict.fromkeys([Effect.JOIN, Effect.MERGE], reshaping.handle_merge),
    **dict.fromkeys([Effect.SET_INDEX, Effect.SORT], _handle_sort),
    Effect.COUNT: _handle_count,
    Effect.CROSS_SECTION: _handle_cross_section,
    Effect.DROP_DUPLICATES: reshaping.handle_drop_duplicates,
    Effect.EVAL: reshaping.handle_eval,
    Effect.GET: _handle_get,
    Effect.GROUP_BY: application.handle_group_by,
    Effect.GROUP_BY_PERIOD: _handle_group_by_period,
    Effect.OVER: statistics.handle_over,
    Effect.PIPE: application.handle_pipe,
    Effect.PIVOT_TABLE: application.handle_pivot_table,
    Effect.POP: reshaping.handle_pop,
    Effect.RANDOM_SPLIT: splits.handle_random_split,
    Effect.RANK: application.handle_rank,
    Effect.READ_CHUNK: splits.read_next_chunk,
    Effect.REINDEX: reshaping.handle_reindex,
    Effect.RENAME: reshaping.handle_rename,
    Effect.REPEAT: splits.handle_repeat,
    Effect.SAMPLE: splits.handle_sample,
    Effect.SELECT: reshaping.handle_select,
    Effect.SELECT_DTYPES: reshaping.handle_select_dtypes,
    Effect.TO_DATETIME: lambda call, frame: frame.with_flag(LineageFlag.DATE),
    Effect.TOP_ROWS: _handle_top_rows,
    Effect.TRAIN_TEST_SPLIT: splits.handle_dataset_split,
    Effect.WHERE: _handle_where,
    Effect.WRITE_TABLE: files.handle_write_method,
}
# Methods and functions that work on each value alone.
VALUE_HANDLERS: dict[Effect, MethodHandler] = {
    **dict.fromkeys(
        [Effect.COPY, Effect.CREATE_ARRAY, Effect.ONE_HOT_ENCODE, Effect.PRESERVE_LINEAGE],
        lambda call, frame: frame.copy_with(),
    ),
    **dict.fromkeys([Effect.ELEMENTWISE, Effect.INTERPOLATE], elementwise.handle_elementwise),
    Effect.CAST: lambda call, frame: elementwise.mark_converted(frame),
    Effect.EQUALITY_TEST: partial(elementwise.handle_comparison, flag=LineageFlag.ERRORS),
    Effect.FILL: elementwise.handle_fill,
    Effect.MAGNITUDE: lambda call, frame: elementwise.handle_elementwise(call, scoring.mark_absolute_errors(frame)),
    Effect.MEMBERSHIP_TEST: elementwise.handle_membership_test,
    Effect.NULL_TEST: elementwise.handle_null_test,
    Effect.REPLACE: lambda call, frame: elementwise.handle_elementwise(call, elementwise.mark_converted(frame)),
    Effect.SUBTRACT: partial(elementwise.handle_comparison, flag=LineageFlag.RESIDUALS),
}
