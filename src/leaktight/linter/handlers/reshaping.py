"""Dropping, adding and renaming columns, and combining tables."""

import re

from leaktight.dataflow import TransformKind
from leaktight.dataflow.semantics import arguments
from leaktight.linter.domain.conversion import (
    as_table,
    extract_frame,
    extract_frames,
    flatten_values,
    get_named_items,
    get_strings,
)
from leaktight.linter.domain.frame import UNNAMED_COLUMN, AbstractFrame, ColumnSelection, ValueKind, create_number
from leaktight.linter.domain.joins import concat_columns, join_elementwise
from leaktight.linter.domain.lineage import EMPTY_LINEAGE, Lineage
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import NONE, Constant, Container, ImportedName, UserFunction, Value
from leaktight.linter.handlers import assignment, indexing, splits, statistics, windows

_EVAL_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=(?!=)")
_EVAL_COLUMN = re.compile(r"(?<![\w@.])[^\W\d]\w*\b(?!\()")  # Not a `@variable`, an attribute or a function.
_TEXT_DTYPES = {"object", "O", "category", "string", "str"}


def handle_drop(call: AbstractCall, frame: AbstractFrame) -> Value:
    selector = call.get_argument("columns", 0, "labels", "index") or NONE
    if get_strings(Container(call.args)):  # Polars and Spark take each name as a separate argument.
        selector = Container(call.args)
    if frame.kind is ValueKind.SUMMARY:
        return join_elementwise([frame, *call.operands])
    frame.assume_table()
    dropped = extract_frame(selector)
    is_column_axis = "columns" in call.keywords or statistics.is_row_wise(call, 1)
    are_column_names = get_strings(selector) or (dropped and not dropped.has_rows)
    if is_column_axis or are_column_names or frame.kind is ValueKind.COLUMN_NAMES:
        return drop_columns(call, frame, selector)
    return indexing.drop_rows(call, frame, dropped) if dropped else frame.copy_with()


def drop_columns(call: AbstractCall, frame: AbstractFrame, selector: Value) -> AbstractFrame:
    """Return `frame` without the columns in `selector`. A statistic that chose them is a feature selection step."""
    if (names := get_strings(selector)) is not None:
        result = frame.drop_columns(names)
    else:
        literal_names = (name for leaf in flatten_values([selector]) for name in get_strings(leaf) or [])
        result = frame.drop_columns(literal_names).with_unknown_selection()
    summary = extract_frame(call.state.apply_conditions(selector))
    if summary and summary.kind is ValueKind.SUMMARY:
        result = result.with_steps(statistics.reclassify_statistics(summary.lineage.steps, TransformKind.SELECTION))
        if frame.kind is ValueKind.COLUMN_NAMES:
            result.kind = ValueKind.SUMMARY
    return result


def handle_drop_duplicates(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `drop_duplicates`. With `keep=False`, a table concatenated with a subset gives the complement."""
    if call.get_constant("keep") is False and len(frame.rows.blocks) == 2:
        first, second = frame.rows.blocks
        return frame.copy_with(rows=first.find_complement(second) or second.find_complement(first) or frame.rows)
    return frame.copy_with()


def handle_pop(call: AbstractCall, frame: AbstractFrame) -> Value:
    name = call.get_argument(arguments.POPPED_COLUMN) or NONE
    column = indexing.select_columns(frame, name).copy_with()
    frame.update_from(drop_columns(call, frame, name))
    return column


def handle_assign(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `assign`, `insert`, `with_columns` and `withColumn`."""
    result = frame.copy_with()
    named_values: list[tuple[Value, Value]] = [(Constant(name), value) for name, value in call.keywords.items()]
    if call.name in ("insert", "withColumn"):
        offset = 0 if call.name == "insert" else -1  # `withColumn` lacks the `loc` argument.
        column = call.get_argument(arguments.INSERTED_COLUMN.with_offset(offset)) or NONE
        named_values = [(column, call.get_argument(arguments.INSERTED_VALUE.with_offset(offset)) or frame)]
    else:
        for expression in flatten_values(call.args):
            if isinstance(expression, AbstractFrame):
                _add_expression_columns(result, expression)
    for column, value in named_values:
        column_values = call.call_function(value, result) if isinstance(value, UserFunction) else value
        assignment.write_subscript(call, result, indexing.Subscript([column], column), column_values)
    return result


def _add_expression_columns(table: AbstractFrame, expression: AbstractFrame) -> None:
    if expression.other_columns is None:
        for name, lineage in expression.columns.items():
            assignment.set_column(table, name, lineage, replaces_all_rows=name != UNNAMED_COLUMN)
    else:
        table.update_from(join_elementwise([table, expression]))


def handle_eval(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle pandas' `eval`, given one expression or lines that each assign a column."""
    table = frame.copy_with()
    for line in str(call.get_constant(arguments.EXPRESSION, default="")).splitlines():
        target = _EVAL_ASSIGNMENT.match(line)
        names = _EVAL_COLUMN.findall(line[target.end() :] if target else line)
        if terms := [table.to_series(table.get_column(name), name) for name in names]:
            if not target:
                return join_elementwise(terms)
            assignment.set_column(table, target[1], join_elementwise(terms).lineage)
    return table


def handle_select(call: AbstractCall, frame: AbstractFrame) -> Value:
    selected: list[AbstractFrame] = []
    for value in call.argument_values:
        expressions = [leaf for leaf in flatten_values([value]) if isinstance(leaf, AbstractFrame)]
        is_computed = expressions and all(expression.kind is not ValueKind.COLUMN_NAMES for expression in expressions)
        if is_computed and (call.argument_nodes or len(expressions) > 1):
            selected += expressions
        else:
            selected.append(frame if value == Constant("*") else indexing.select_columns(frame, value))
    return concat_columns(selected) if selected else frame


def handle_reindex(call: AbstractCall, frame: AbstractFrame) -> Value:
    selector = call.get_argument("columns") or (call.get_argument(0) if statistics.is_row_wise(call) else None)
    return (indexing.select_columns(frame, selector) if selector and frame.has_rows else frame).copy_with()


def handle_select_dtypes(call: AbstractCall, frame: AbstractFrame) -> Value:
    included = _get_dtype_names(call.get_argument(0, "include"))
    excluded = _get_dtype_names(call.get_argument(1, "exclude"))
    includes_int_and_float = {"int", "float"} <= {name.removesuffix("64") for name in included}
    includes_numeric = not included or "number" in included or includes_int_and_float
    has_all_numeric = includes_numeric and excluded <= _TEXT_DTYPES and not frame.has_unknown_selection
    return frame.copy_with(selection=ColumnSelection.NUMERIC if has_all_numeric else ColumnSelection.UNKNOWN)


def _get_dtype_names(dtypes: Value | None) -> set[str]:
    """Return the names of `dtypes`, with "?" for any that is unknown."""
    return {
        dtype.path.rpartition(".")[2] if isinstance(dtype, ImportedName) else (get_strings(dtype) or ["?"])[0]
        for dtype in flatten_values([dtypes] if dtypes else [])
    }


def handle_rename(call: AbstractCall, frame: AbstractFrame) -> Value:
    mapping = call.get_argument("columns", 0, "mapping")
    if call.name == "alias" or (isinstance(mapping, Constant) and len(call.args) == 1):
        return frame.to_series(frame.lineage, (get_strings(mapping) or [UNNAMED_COLUMN])[0])
    if call.name == "withColumnRenamed":
        mapping = Container(call.args[1:2], call.args[:1])
    old_names = get_strings(mapping) if isinstance(mapping, Container) and mapping.keys else None
    new_names = get_strings(Container(mapping.values)) if isinstance(mapping, Container) else None
    if not old_names or not new_names or len(old_names) != len(new_names):
        return discard_column_names(frame)
    result = frame.drop_columns(old_names)
    for old_name, new_name in zip(old_names, new_names, strict=True):
        if old_name not in frame.dropped_columns and (old_name in frame.columns or frame.other_columns):
            assignment.set_column(result, new_name, frame.get_column(old_name))
    return result


def discard_column_names(frame: AbstractFrame) -> AbstractFrame:
    """Return `frame` under unknown column names. A step of one column is not attributed to the others."""
    if not frame.has_rows or frame.column_name is not None:
        return frame.with_unknown_names()
    common_steps = frozenset.intersection(*(lineage.steps for lineage in frame.columns.values() or [EMPTY_LINEAGE]))
    result = frame.copy_with(other_columns=frame.other_columns or Lineage(common_steps), source_columns=set())
    had_known_names = frame.source_columns or frame.columns
    return result.with_unknown_selection() if had_known_names and not frame.has_unknown_selection else result


def handle_merge(call: AbstractCall, left: AbstractFrame) -> Value:
    right = extract_frame(call.get_argument(arguments.RIGHT_TABLE))
    if right is None or left.is_loop_item:
        return left.copy_with()
    if not left.has_rows and right.has_rows:
        left, right = right, left
    result = concat_columns([left, windows.mark_forward_join(call, right)])
    result.rows = left.rows
    if call.get_constant("indicator") is True and (complement := left.rows.find_complement(right.rows)):
        result.columns["_merge"] = Lineage(constants=frozenset({("both", right.rows), ("left_only", complement)}))
    if not right.has_rows and left.has_rows:
        # Joined statistics get new column names, so the columns of `left` keep their lineage.
        untracked_names = left.source_columns - left.dropped_columns if left.other_columns else set()
        left_columns = {name: left.get_column(name) for name in untracked_names} | left.columns
        result.columns = right.columns | left_columns
        if right.other_columns or right.columns.keys() & {*left_columns, UNNAMED_COLUMN}:
            result.other_columns = (left.other_columns or EMPTY_LINEAGE).merge_with(right.lineage.detach_from_row())
    return result


def handle_append(call: AbstractCall, frame: AbstractFrame) -> Value:
    return splits.stack_with_duplicates(call, [frame, *call.operands])


def handle_concat(call: AbstractCall) -> Value:
    """Handle `concat`, `vstack`, `hstack` and similar, whose first argument lists the tables, and `numpy.append`."""
    is_append = call.name == "append"
    items = Container(call.args[:2]) if is_append else call.get_argument(arguments.CONCATENATED_TABLES)
    if not isinstance(items, Container) or not items.has_known_items:
        return extract_frame(items) or AbstractFrame()
    if not (tables := extract_frames(items.values)):
        return AbstractFrame()
    if (
        statistics.is_row_wise(call, 2 if is_append else 1)
        or isinstance(call.get_argument(arguments.AXIS), AbstractFrame)  # A computed axis is rarely 0.
        or call.name in ("hstack", "column_stack")
        or call.get_constant("how") == "horizontal"
    ):
        return concat_columns(tables)
    result = splits.stack_with_duplicates(call, tables)
    if call.get_constant("join") == "inner":  # Only the columns common to all tables remain.
        result.selection = ColumnSelection.UNKNOWN
    keys = call.get_argument("keys") or Container(items.keys or [])
    for key, table in zip(flatten_values([keys]), tables, strict=False):
        call.state.keyed_blocks[result.rows, key] = table.rows
    return result


def construct_frame(call: AbstractCall) -> AbstractFrame:
    """Return the result of `DataFrame(...)` or `Series(...)`."""
    content = call.get_argument(arguments.CONSTRUCTOR_DATA)
    if items := get_named_items(content):
        return _construct_from_columns({name: extract_frame(value) or create_number() for name, value in items})
    frame = extract_frame(content)
    if frame is None or frame.kind < ValueKind.SUMMARY:
        return as_table(content) if isinstance(content, Container) and content.values else AbstractFrame()
    is_renamed = frame.other_columns is None and call.get_argument("columns", "schema")
    loses_names = (frame.kind is ValueKind.UNKNOWN or is_renamed) and call.name != "Series"
    table = frame.with_unknown_names() if loses_names else frame.copy_with()
    if table.has_rows:
        table.kind = ValueKind.TABLE
    if table.other_columns and get_strings(call.get_argument("columns")):  # Given a data frame, `columns` selects.
        table.selection = ColumnSelection.UNKNOWN
    return table


def _construct_from_columns(columns: dict[str, AbstractFrame]) -> AbstractFrame:
    series = [column.to_series(column.lineage, name) for name, column in columns.items()]
    table = concat_columns(series).with_unknown_names()
    table.kind, table.other_columns = ValueKind.SUMMARY if table.kind is ValueKind.SUMMARY else ValueKind.TABLE, None
    for name, column in columns.items():
        assignment.set_column(table, name, column.lineage)
    return table
