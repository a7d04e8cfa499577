"""Combining frames: element-wise, vertically and horizontally."""

from collections.abc import Iterable

from leaktight.linter.domain.frame import AbstractFrame, ColumnSelection, ValueKind
from leaktight.linter.domain.lineage import Lineage
from leaktight.linter.domain.rows import stack_rows


def find_row_source_operand(operands: Iterable[AbstractFrame]) -> AbstractFrame:
    """Return the operand whose rows the result of an operation has."""
    return max(operands, key=lambda operand: (operand.kind, bool(operand.lineage.steps) and operand.has_rows))


def join_elementwise(operands: list[AbstractFrame]) -> AbstractFrame:
    """Return the result of a row-wise operation on `operands`. Columns are aligned by name."""
    row_source_operand = find_row_source_operand(operands) if len(operands) > 1 else operands[0]
    result = row_source_operand.copy_with()
    for operand in operands:
        if operand is not row_source_operand and operand.kind > ValueKind.COLUMN_NAMES:
            _merge_into(result, operand)
    return result


def _merge_into(result: AbstractFrame, operand: AbstractFrame) -> None:
    def merge_lineages(result_lineage: Lineage, operand_lineage: Lineage) -> Lineage:
        merged = result_lineage.merge_with(operand_lineage)
        return merged if operand.has_rows else merged._replace(sole_origin_column=result_lineage.sole_origin_column)

    is_aligned = result.column_name is None and operand.column_name is None
    aligned_columns = operand.columns if is_aligned else {}
    default_lineage = operand.other_columns if is_aligned and operand.other_columns else operand.lineage
    if result.other_columns:
        for name in aligned_columns.keys() - result.columns.keys() - result.dropped_columns:
            result.columns[name] = result.get_column(name)
        result.other_columns = merge_lineages(result.other_columns, default_lineage.detach_from_row())
    for name, lineage in result.columns.items():
        result.columns[name] = merge_lineages(lineage, aligned_columns.get(name, default_lineage))


def concat_rows(frames: list[AbstractFrame]) -> AbstractFrame:
    """Return the vertical concatenation of `frames`."""
    result = join_elementwise(frames)
    tables = [frame for frame in frames if frame.has_rows]
    if len(tables) > 1:
        result.rows = stack_rows([table.rows for table in tables])
        result.dropped_columns = frozenset().union(*(table.dropped_columns for table in tables))
        is_unknown = any(table.has_unknown_selection for table in tables)
        result.selection = ColumnSelection.UNKNOWN if is_unknown else ColumnSelection.ALL
    return result


def concat_columns(tables: list[AbstractFrame]) -> AbstractFrame:
    """Return the horizontal concatenation of `tables`."""
    row_source_operand = find_row_source_operand(tables)
    result = row_source_operand.copy_with()
    for table in tables:
        if table is row_source_operand or table.kind < ValueKind.SUMMARY:
            continue
        for name, lineage in table.columns.items():
            result.columns[name] = result.columns.get(name, lineage).merge_with(lineage)
        result.dropped_columns -= table.columns.keys()
        result.selection |= table.selection
        if table.other_columns is not None:
            if result.other_columns is None:
                result.source_columns = table.source_columns
                result.dropped_columns = table.dropped_columns - result.columns.keys()
            result.other_columns = (result.other_columns or table.other_columns).merge_with(table.other_columns)
        if table.has_rows and table.lineage.steps and not table.rows.sources & row_source_operand.rows.sources:
            result.rows = stack_rows([result.rows, table.rows]).discard_order()
    return result
