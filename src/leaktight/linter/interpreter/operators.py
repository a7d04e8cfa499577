"""Arithmetic, comparison and unary operators."""

import ast
import sys
from collections.abc import Callable

from leaktight.dataflow import TransformKind
from leaktight.linter.domain.conversion import extract_frame, extract_frames
from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_number, create_unknown_names
from leaktight.linter.domain.joins import concat_rows, join_elementwise
from leaktight.linter.domain.lineage import LineageFlag
from leaktight.linter.domain.values import NONE, Constant, Container, Value
from leaktight.linter.handlers import scoring, statistics, windows
from leaktight.linter.interpreter.containers import format_string

MAX_STRING_LENGTH = 1_000  # Characters. It bounds the growth of a constant that is repeatedly added to itself.
_INTEGER_OPERATORS = {ast.Add: int.__add__, ast.Sub: int.__sub__, ast.Mult: int.__mul__}


def apply_binary_operator(operator: ast.operator, left: Value, right: Value) -> Value:
    if isinstance(operator, ast.Add) and isinstance(left, Container) and isinstance(right, Container):
        return _concat_containers(left, right)
    if isinstance(operator, ast.Mult) and isinstance(left, Container) and _contains_table(left):
        return _concat_containers(left, left)  # Two repetitions represent any number.
    if isinstance(left, Constant) and isinstance(right, Constant):
        return _fold_constants(operator, left.value, right.value)
    operands = extract_frames([left, right])
    if any(isinstance(operand, Constant) and isinstance(operand.value, str) for operand in (left, right)):
        return format_string(operands)
    if all(operand.kind <= ValueKind.SIZE for operand in operands):
        return create_number(max((operand.loop_sequence_number for operand in operands), default=0))
    if all(operand.kind <= ValueKind.COLUMN_NAMES for operand in operands):
        return create_unknown_names()
    if isinstance(operator, ast.Pow) or left is right:
        operands[0] = scoring.mark_absolute_errors(operands[0])
    if len(operands) == 1:
        return _convert_indices_to_values(operands[0].copy_with())
    return _combine_frames(operator, operands[0], operands[1])


def _combine_frames(operator: ast.operator, left: AbstractFrame, right: AbstractFrame) -> Value:
    is_subtraction = isinstance(operator, ast.Sub)
    if isinstance(operator, ast.Add) and _are_row_lists(left, right):
        return concat_rows([left, right])
    if is_subtraction and (earlier_sum := windows.subtract_current_row(left, right)):
        return earlier_sum
    is_set_difference = is_subtraction and left.kind is right.kind is ValueKind.ROW_INDICES
    if is_set_difference and (complement := left.rows.find_complement(right.rows)):
        return left.copy_with(rows=complement)
    if isinstance(operator, ast.Div) and left.has_rows and not right.has_rows:
        statistics.reclassify_statistics(left.lineage.steps | right.lineage.steps, TransformKind.SCALE)
    result = _convert_indices_to_values(join_elementwise([left, right]))
    if all(source.is_synthetic for source in result.rows.sources):
        # Each draw of noise that is added to a grid makes new rows.
        result.rows = next((frame.rows for frame in (left, right) if frame.kind is ValueKind.UNKNOWN), result.rows)
    return scoring.mark_comparison(result, left, right, LineageFlag.RESIDUALS) if is_subtraction else result


def _concat_containers(left: Container, right: Container) -> Container:
    result = Container(
        list(left.values),
        has_known_items=left.has_known_items and right.has_known_items,
        sequence_number=left.sequence_number,
    )
    for item in right.values:
        result.add_item(item)
    return result


def _contains_table(container: Container) -> bool:
    tables = (isinstance(item, AbstractFrame) and item.kind is ValueKind.TABLE for item in container.values)
    return container.has_known_items and any(tables)


def _convert_indices_to_values(frame: AbstractFrame) -> AbstractFrame:
    """Change `frame` in place: arithmetic on row indices gives a column, or a loop counter, that selects no rows."""
    if frame.kind is ValueKind.ROW_INDICES:
        frame.kind = ValueKind.NUMBER if frame.is_loop_item else ValueKind.TABLE
    return frame


def _map_constants(frame: AbstractFrame, predicate: Callable[[object], bool]) -> AbstractFrame:
    """Return `frame` with each known constant replaced by its `predicate`."""
    if not frame.lineage.constants:
        return frame
    constants = frozenset((predicate(value), rows) for value, rows in frame.lineage.constants)
    return frame.map_lineage(lambda lineage: lineage._replace(constants=constants))


def _fold_constants(operator: ast.operator, left: object, right: object) -> Value:
    if isinstance(left, str) and isinstance(right, str) and isinstance(operator, ast.Add):
        return Constant((left + right)[-MAX_STRING_LENGTH:])
    function = _INTEGER_OPERATORS.get(type(operator))
    if function and type(left) is int and type(right) is int and abs(left * right) < sys.maxsize:
        return Constant(function(left, right))
    return create_number()


def _are_row_lists(left: AbstractFrame, right: AbstractFrame) -> bool:
    """Return whether `left + right` concatenates lists. Disjoint rows cannot be added element-wise."""
    are_tables = all(frame.kind > ValueKind.UNKNOWN and not frame.is_loop_item for frame in (left, right))
    return are_tables and left.column_name == right.column_name and not left.rows.has_overlap(right.rows)


def apply_comparison(operator: ast.cmpop, left: Value, right: Value) -> Value:
    if (outcome := _fold_comparison(operator, left, right)) is not None:
        return Constant(outcome)
    operands = extract_frames([left, right])
    if isinstance(operator, ast.Is | ast.IsNot) or all(operand.kind <= ValueKind.COLUMN_NAMES for operand in operands):
        return create_number()
    result = _convert_indices_to_values(join_elementwise(operands).with_flag(LineageFlag.COARSENED))
    is_equality_test = isinstance(operator, ast.Eq | ast.NotEq)
    if is_equality_test and isinstance(right, Constant):
        return _map_constants(result, lambda value: (value == right.value) == isinstance(operator, ast.Eq))
    result = _map_constants(result, lambda value: False)
    if is_equality_test and len(operands) == 2:
        return scoring.mark_comparison(result, operands[0], operands[1], LineageFlag.ERRORS)
    return result


def _fold_comparison(operator: ast.cmpop, left: Value, right: Value) -> bool | None:
    """Return the outcome of a comparison, or None if it is unknown."""
    is_negated = isinstance(operator, ast.NotEq | ast.IsNot | ast.NotIn)
    if isinstance(operator, ast.In | ast.NotIn):
        if isinstance(left, Constant) and isinstance(right, Container) and right.has_known_items:
            items = right.keys or right.values
            if all(isinstance(item, Constant) for item in items):
                return (left in items) != is_negated
    elif isinstance(operator, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        if isinstance(left, Constant) and isinstance(right, Constant):
            return (left == right) != is_negated
        may_be_none = isinstance(left, AbstractFrame) and left.kind in (ValueKind.UNKNOWN, ValueKind.NUMBER)
        if right == NONE and not may_be_none and isinstance(operator, ast.Is | ast.IsNot):
            return is_negated
    return None


def apply_unary_operator(operator: ast.unaryop, operand: Value) -> Value:
    if isinstance(operand, Constant):
        if isinstance(operator, ast.Not):
            return Constant(not operand.value)
        if isinstance(operator, ast.USub) and isinstance(operand.value, int | float):
            return Constant(-operand.value)
    frame = extract_frame(operand)
    return _map_constants(frame.copy_with(), lambda value: not value) if frame else create_number()
