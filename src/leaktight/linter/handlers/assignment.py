"""Assigning to a subscript of a frame."""

from leaktight.dataflow import TransformKind
from leaktight.linter.domain.conversion import extract_frame, get_strings
from leaktight.linter.domain.frame import UNNAMED_COLUMN, AbstractFrame, ValueKind, create_number
from leaktight.linter.domain.joins import join_elementwise
from leaktight.linter.domain.lineage import EMPTY_LINEAGE, Lineage, LineageFlag
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import Constant, Value
from leaktight.linter.handlers.indexing import FULL_SELECTORS, Subscript, is_column_selector


def write_subscript(call: AbstractCall, table: AbstractFrame, subscript: Subscript, value: Value) -> None:
    """Apply `table[subscript] = value` in place."""
    selector, *other_selectors = subscript.selectors
    frame = extract_frame(call.state.apply_conditions(value)) or create_number()
    is_by_column = not other_selectors and not subscript.is_row_indexer and is_column_selector(table, selector)
    column_selector = subscript.selectors[-1] if is_by_column or other_selectors else None
    replaces_all_rows = is_by_column or selector in FULL_SELECTORS
    if table.kind is ValueKind.UNKNOWN and not is_by_column and frame.has_rows:
        table.rows = frame.rows  # A preallocated array is being filled.
    if not replaces_all_rows:
        _mark_cross_fitted(frame)
        mask = extract_frame(selector)
        if mask and mask.kind is ValueKind.TABLE and not mask.is_loop_item:
            frame = join_elementwise([mask.to_series(mask.lineage), frame.to_series(frame.lineage)])
    elif isinstance(value, Constant) and frame.kind is ValueKind.NUMBER:
        frame = frame.to_series(Lineage(constants=frozenset({(value.value, table.rows)})))

    if names := get_strings(column_selector):
        for name in names:
            lineage = frame.columns.get(name, frame.lineage) if len(names) > 1 else frame.lineage
            if replaces_all_rows and _is_own_statistic(frame, name):
                lineage = EMPTY_LINEAGE
            set_column(table, name, lineage, replaces_all_rows=replaces_all_rows)
    elif (column := extract_frame(column_selector)) and column.lineage.has_flag(LineageFlag.DERIVED_NAME):
        set_column(table, UNNAMED_COLUMN, frame.lineage, replaces_all_rows=False)
    elif frame.kind > ValueKind.COLUMN_NAMES:
        # The highest kind makes `table` the row source operand, so it keeps its rows.
        operands = [table.copy_with(kind=max(ValueKind)), frame.copy_with(kind=min(frame.kind, ValueKind.TABLE))]
        table.update_from(join_elementwise(operands).copy_with(kind=max(table.kind, ValueKind.SUMMARY)))


def _is_own_statistic(value: AbstractFrame, name: str) -> bool:
    """Return whether `value` is a statistic of column `name`. Assigning it makes that column a constant."""
    is_ungrouped = all(step.kind is TransformKind.STATISTIC for step in value.lineage.transform_fits)
    return value.kind is ValueKind.SUMMARY and value.column_name == name and is_ungrouped


def _mark_cross_fitted(value: AbstractFrame) -> None:
    """Mark the steps that were fitted on a fold's training rows, if `value` holds only its other rows."""
    if any(partition.is_fold for partition in value.rows.partitions):
        for step in value.lineage.transform_fits:
            if not step.rows.has_overlap(value.rows):
                step.is_cross_fitted = True


def set_column(table: AbstractFrame, name: str, lineage: Lineage, *, replaces_all_rows: bool = True) -> None:
    """Set the lineage of column `name`. Unless `replaces_all_rows`, it is merged with the previous lineage."""
    table.assume_table()
    if not replaces_all_rows:
        lineage = (table.columns.get(name) or table.other_columns or EMPTY_LINEAGE).merge_with(lineage)
    elif name not in lineage.origin_columns:
        _remove_origin_column(table, name)
    table.columns[name] = lineage._replace(
        origin_columns=lineage.origin_columns | {name}, sole_origin_column=lineage.sole_origin_column or name
    )
    table.dropped_columns -= {name}


def _remove_origin_column(table: AbstractFrame, origin_column: str) -> None:
    """Remove `origin_column` from every column's lineage, because that name now refers to an unrelated column."""
    for name, lineage in table.columns.items():
        if origin_column in lineage.origin_columns:
            sole_origin_column = name if lineage.sole_origin_column == origin_column else lineage.sole_origin_column
            table.columns[name] = lineage._replace(
                origin_columns=lineage.origin_columns - {origin_column}, sole_origin_column=sole_origin_column
            )
