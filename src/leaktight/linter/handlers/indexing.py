"""Reading a subscript of a frame: by column, slice, mask or index."""

import re
import sys
from collections.abc import Hashable
from dataclasses import dataclass

from leaktight.dataflow import ResampleEvent, TransformFitEvent, TransformKind
from leaktight.dataflow.semantics import arguments
from leaktight.linter.domain.conversion import extract_frame, extract_frames, get_strings
from leaktight.linter.domain.frame import POSITIONAL_PREFIX, AbstractFrame, ColumnSelection, ValueKind, create_number
from leaktight.linter.domain.joins import join_elementwise
from leaktight.linter.domain.lineage import Lineage, LineageFlag
from leaktight.linter.domain.rows import SymbolicRows, get_next_sequence_number, stack_rows
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import Constant, SliceValue, Value
from leaktight.linter.handlers import selection, statistics

FULL_SELECTORS = (SliceValue(None, None, None), Constant(...), Constant(None))  # These select a whole axis.
_EQUALITY_QUERY = re.compile(r"""\s*(?P<column>\w+)\s*(?P<operator>[=!]=)\s*["']?(?P<value>\w+)["']?\s*""")


@dataclass(frozen=True)
class Subscript:
    """The contents of a pair of brackets."""

    selectors: list[Value]  # One for each axis.
    key: Hashable  # Subscripts with equal keys select the same rows.
    is_row_indexer: bool = False  # After `.loc` and similar, the first selector is always for rows.
    class_columns: frozenset[str] = frozenset()  # The columns that a mask compares with one value.


def read_subscript(call: AbstractCall, frame: AbstractFrame, subscript: Subscript) -> AbstractFrame:
    selector = subscript.selectors[0]
    if frame.kind is ValueKind.SIZE:
        return frame if selector == Constant(0) else create_number()
    if frame.kind is ValueKind.COLUMN_NAMES:
        if (summary := extract_frame(selector)) and summary.kind is ValueKind.SUMMARY:
            return summary.with_unknown_names()
        return frame.with_unknown_selection()
    if not frame.has_rows:
        return _read_summary(call, frame, subscript.selectors)
    if frame.kind is ValueKind.UNKNOWN and isinstance(selector, Constant) and isinstance(selector.value, str):
        return get_member(call, frame, selector.value)
    if len(subscript.selectors) > 1:
        return _select_rows(call, select_columns(frame, subscript.selectors[-1]), subscript)
    if not subscript.is_row_indexer and is_column_selector(frame, selector):
        return select_columns(frame, selector)
    return _select_rows(call, frame, subscript)


def get_member(call: AbstractCall, frame: AbstractFrame, name: str) -> AbstractFrame:
    """Return column `name`. If `frame` may be a dict of tables, the result has an unknown subset of its rows."""
    column = frame.to_series(frame.get_column(name), name)
    if frame.kind is ValueKind.UNKNOWN:
        column = call.select_subset(column, name)
    column.selection, column.parent_column = ColumnSelection.ALL, (frame, name)
    return column


def _read_summary(call: AbstractCall, summary: AbstractFrame, selectors: list[Value]) -> AbstractFrame:
    selection.emit_top_rank_selection(call, summary, selectors[0])
    if names := get_strings(selectors[-1]):
        statistics.set_summarized_columns(summary, names)
        if len(names) == 1 and names[0] in summary.columns:
            summary = summary.to_series(summary.columns[names[0]], names[0])
        elif summary.columns.keys() >= set(names):
            summary = summary.copy_with(columns={name: summary.columns[name] for name in names}, other_columns=None)
    return join_elementwise([summary, *extract_frames(selectors)])


def is_column_selector(table: AbstractFrame, selector: Value) -> bool:
    """Return whether `table[selector]` selects columns and not rows."""
    if get_strings(selector) is not None:
        return True
    frame = extract_frame(selector)
    if frame is None or (table.column_name is not None and table.kind is not ValueKind.UNKNOWN):
        return False
    # Iterating over a data frame yields its column names.
    is_table_item = frame.kind is ValueKind.TABLE and frame.is_loop_item and not frame.column_name
    return frame.kind in (ValueKind.COLUMN_NAMES, ValueKind.SUMMARY) or (is_table_item and frame.rows == table.rows)


def select_columns(table: AbstractFrame, selector: Value) -> AbstractFrame:
    table.assume_table()
    if selector in FULL_SELECTORS:
        return table
    if (names := get_strings(selector)) is not None:
        columns = {name: table.get_column(name) for name in names}
        parent = (table, names[0]) if isinstance(selector, Constant) else None
        return table.copy_with(columns=columns, other_columns=None, selection=ColumnSelection.ALL, parent_column=parent)
    if isinstance(selector, Constant) and isinstance(selector.value, int):
        if table.column_name is not None:
            return table.copy_with()
        name = f"{POSITIONAL_PREFIX}{selector.value}"
        table.source_columns.add(name)
        return table.to_series(table.lineage._replace(origin_columns=frozenset({name}), sole_origin_column=name), name)
    frame = extract_frame(selector)
    if frame and frame.kind is ValueKind.COLUMN_NAMES:
        return _select_by_column_names(table, frame)
    if frame and frame.kind is ValueKind.SUMMARY:
        table = table.with_steps(statistics.reclassify_statistics(frame.lineage.steps, TransformKind.SELECTION))
    return table.with_unknown_selection()


def _select_by_column_names(table: AbstractFrame, names: AbstractFrame) -> AbstractFrame:
    """Return `table[names]`, where `names` derives from the `columns` of some table."""
    if names.selection is ColumnSelection.NUMERIC:
        is_same_table = names.source_columns is table.source_columns and not table.has_unknown_selection
        result = table.drop_columns(names.dropped_columns)
        return result.copy_with(selection=ColumnSelection.NUMERIC if is_same_table else ColumnSelection.UNKNOWN)
    if names.has_unknown_selection:
        return table.with_unknown_selection()
    if names.other_columns is None:
        return table.copy_with(columns={name: table.get_column(name) for name in names.columns}, other_columns=None)
    added_columns = table.columns.keys() - names.columns.keys() - names.source_columns
    result = table.drop_columns(names.dropped_columns | added_columns)
    # The names of another file may lack any column, as a competition's test file lacks the target.
    return result if names.rows.sources & table.rows.sources else result.with_unknown_selection()


def _select_rows(call: AbstractCall, table: AbstractFrame, subscript: Subscript) -> AbstractFrame:
    selector = subscript.selectors[0]
    if selector in FULL_SELECTORS:
        return table
    if block := select_keyed_block(call, table, selector):
        return block
    selection.emit_top_rank_selection(call, table, selector)
    if isinstance(selector, SliceValue):
        return _slice_rows(call, table, selector, subscript.key)
    frame = extract_frame(selector)
    if frame and frame.kind is ValueKind.ROW_INDICES:
        return table.copy_with(
            rows=_take_indices(table.rows, frame.rows), loop_sequence_number=frame.loop_sequence_number
        )
    if frame and frame.has_rows and not frame.is_loop_item:
        return apply_mask(call, table, frame, subscript.key, subscript.class_columns)
    is_column = table.column_name is not None and table.kind is ValueKind.TABLE
    if isinstance(selector, Constant) and is_column and not table.is_loop_item:
        return AbstractFrame(kind=ValueKind.SUMMARY, other_columns=table.lineage.detach_from_row())
    row = call.select_subset(table, subscript.key)
    if isinstance(selector, Constant):
        row.loop_sequence_number = table.loop_sequence_number or get_next_sequence_number()
    elif isinstance(selector, AbstractFrame) and selector.kind is not ValueKind.SUMMARY:
        row.loop_sequence_number = (
            table.loop_sequence_number or selector.loop_sequence_number or get_next_sequence_number()
        )
    return row


def _slice_rows(call: AbstractCall, table: AbstractFrame, selector: SliceValue, key: Hashable) -> AbstractFrame:
    if selector == SliceValue(None, None, Constant(-1)):
        return table.copy_with(rows=table.rows.discard_order())
    if block := _find_sliced_block(table.rows, selector):
        return _extract_block(table, block)
    partition = call.state.get_partition(table.rows, key, call.span)
    bounds = selector.lower, selector.upper
    is_loop_counter = [isinstance(bound, AbstractFrame) and bound.is_loop_item for bound in bounds]
    partition.is_moving, partition.is_sliding = any(is_loop_counter), all(is_loop_counter)
    partition.bounds = _get_literal_bounds(selector)
    partition.is_after_shuffle = table.lineage.has_flag(LineageFlag.SHUFFLED)
    result = table.copy_with(rows=table.rows.select_subset(partition))
    return result.with_flag(LineageFlag.LAGGED) if partition.is_sliding and not table.is_loop_item else result


def select_keyed_block(call: AbstractCall, table: AbstractFrame, key: Value | None) -> AbstractFrame | None:
    """Return the table that `concat(keys=...)` put into `table` under `key`, if there is one."""
    block = call.state.keyed_blocks.get((table.rows, key)) if isinstance(key, Constant) else None
    return table.copy_with(rows=block.with_selection_steps(table.rows.selection_steps)) if block else None


def _get_literal_bounds(selector: SliceValue) -> range | None:
    bounds = selector.lower or Constant(0), selector.upper or Constant(sys.maxsize)
    numbers = [bound.value for bound in bounds if isinstance(bound, Constant) and isinstance(bound.value, int)]
    return range(*numbers) if len(numbers) == 2 and min(numbers) >= 0 and not selector.step else None


def _find_sliced_block(rows: SymbolicRows, selector: SliceValue) -> SymbolicRows | None:
    """Assume that slicing two concatenated tables at a constant or a length separates them again."""
    if len(rows.blocks) != 2 or selector.step:
        return None
    is_prefix = selector.lower in (None, Constant(0))
    boundary = selector.upper if is_prefix else selector.lower
    is_length = isinstance(boundary, AbstractFrame) and boundary.kind is ValueKind.SIZE
    is_count = is_length or isinstance(boundary, Constant)
    return rows.blocks[0 if is_prefix else 1] if is_count and (is_prefix or selector.upper is None) else None


def _extract_block(table: AbstractFrame, block: SymbolicRows) -> AbstractFrame:
    """Return `block` of two concatenated tables. The first does not keep steps fitted on the second alone."""
    first, second = table.rows.blocks
    fits = table.lineage.transform_fits if block is first and not first.has_overlap(second) else []
    foreign_fits = {step for step in fits if step.rows == second}
    result = table.map_lineage(lambda lineage: lineage._replace(steps=lineage.steps - foreign_fits))
    return result.copy_with(rows=block.with_selection_steps(table.rows.selection_steps))


def _take_indices(rows: SymbolicRows, indices: SymbolicRows) -> SymbolicRows:
    if rows.contains_all(indices):
        return indices.with_selection_steps(rows.selection_steps)
    return rows.intersect_subsets(indices.find_extra_subsets(rows)).with_selection_steps(indices.selection_steps)


def apply_mask(
    call: AbstractCall,
    table: AbstractFrame,
    mask: AbstractFrame,
    key: Hashable,
    class_columns: frozenset[str] = frozenset(),
) -> AbstractFrame:
    """Return the rows of `table` that `mask` selects. The fitted steps of `mask` enter their `selection_steps`."""
    if true_blocks := [rows for value, rows in mask.lineage.constants if value]:
        true_rows = stack_rows(true_blocks)
        if table.rows.contains_all(true_rows) and true_rows != table.rows:
            return table.copy_with(rows=true_rows.with_selection_steps(table.rows.selection_steps))
    partition = call.state.get_partition(table.rows, key, call.span)
    partition.class_columns = class_columns
    partition.group_columns = frozenset(filter(None, [mask.lineage.sole_origin_column]))
    steps = [step for _, step in mask.rows.selection_steps - table.rows.selection_steps]
    for step in statistics.reclassify_statistics(mask.lineage.steps, TransformKind.OUTLIERS):
        if isinstance(step, TransformFitEvent) and step.kind is not TransformKind.CODES:
            steps.append(step)
    rows = table.rows.select_subset(partition).with_selection_steps((partition, step) for step in steps)
    return table.copy_with(rows=rows)


def evaluate_query(call: AbstractCall, table: AbstractFrame) -> AbstractFrame:
    """Return the mask of a query such as `"part == 'test'"`, if it is known which rows hold that value."""
    query = _EQUALITY_QUERY.fullmatch(str(call.get_constant(arguments.EXPRESSION)))
    if not query or query["column"] not in table.columns:
        return create_number()
    is_equality, constants = query["operator"] == "==", table.columns[query["column"]].constants
    truth_values = (((str(value) == query["value"]) == is_equality, rows) for value, rows in constants)
    return table.to_series(Lineage(constants=frozenset(truth_values)))


def drop_rows(call: AbstractCall, table: AbstractFrame, dropped: AbstractFrame) -> AbstractFrame:
    if complement := table.rows.find_complement(dropped.rows):
        selection_steps = (
            (partition, step) for partition, step in dropped.rows.selection_steps if not isinstance(step, ResampleEvent)
        )
        return table.copy_with(rows=complement.with_selection_steps(selection_steps))
    return apply_mask(call, table, dropped, ("without", dropped.rows))


def build_membership_mask(keys: AbstractFrame, subset: AbstractFrame) -> AbstractFrame | None:
    """Return the mask of `keys.isin(subset)`, if `subset` is a random sample of the same column or index."""
    is_random = all(partition.is_random for partition, _ in subset.rows.find_extra_subsets(keys.rows))
    is_same_column = keys.column_name is not None and keys.column_name == subset.column_name
    is_same_key = is_same_column or keys.kind is ValueKind.ROW_INDICES
    if is_same_key and is_random and (complement := keys.rows.find_complement(subset.rows)):
        constants = frozenset({(True, subset.rows), (False, complement)})
        return AbstractFrame(keys.rows, ValueKind.TABLE).to_series(Lineage(constants=constants))
    return None
