"""Methods that compute each value from the same row only."""

from leaktight.dataflow import TransformKind
from leaktight.dataflow.semantics import arguments
from leaktight.linter.domain.conversion import extract_frame, get_named_items
from leaktight.linter.domain.frame import AbstractFrame, ValueKind
from leaktight.linter.domain.joins import join_elementwise
from leaktight.linter.domain.lineage import Lineage, LineageFlag
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.handlers import indexing, scoring, statistics


def handle_elementwise(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    result = join_elementwise([frame, *call.operands])
    if result.kind is ValueKind.ROW_INDICES and call.name != "intersection":
        result.kind = ValueKind.TABLE
    return result


def handle_unknown_method(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    """Assume that the method preserves the rows, but may drop columns and lose information."""
    return handle_elementwise(call, frame).with_unknown_selection().with_flag(LineageFlag.COARSENED)


def mark_converted(frame: AbstractFrame) -> AbstractFrame:
    return frame.copy_with() if frame.column_name is None else frame.with_flag(LineageFlag.CONVERTED)


def handle_comparison(call: AbstractCall, frame: AbstractFrame, *, flag: LineageFlag) -> AbstractFrame:
    """Handle `eq`, `sub` and similar. The result has `flag` if it compares predictions with labels."""
    result = handle_elementwise(call, frame)
    return scoring.mark_comparison(result, frame, call.operands[0], flag) if call.operands else result


def handle_membership_test(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    if frame.kind is ValueKind.COLUMN_NAMES:
        return frame.with_unknown_selection()
    return indexing.build_membership_mask(frame, call.get_table(0)) or handle_elementwise(call, frame)


def handle_null_test(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    """Return a mask. Of two concatenated tables, assume that the second lacks the column, as with test labels."""
    is_not_null = "not" in call.name.lower() or call.name == "isfinite"
    blocks = frame.rows.blocks if len(frame.rows.blocks) == 2 else ()
    constants = frozenset(zip((is_not_null, not is_not_null), blocks, strict=False))
    return frame.map_lineage(lambda _: Lineage(constants=constants).with_flag(LineageFlag.NULL_MASK))


def handle_fill(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    if call.get_constant(arguments.FILL_STRATEGY) in arguments.FITTED_FILL_STRATEGIES:
        return statistics.fit_and_transform(call, frame, TransformKind.FILL)
    for operand in call.operands:
        if not operand.has_rows:
            statistics.reclassify_statistics(operand.lineage.steps, TransformKind.FILL)
    if not (values_by_column := get_named_items(call.get_argument(arguments.FILL_VALUE))):
        return join_elementwise([frame, *call.operands])
    result = frame.copy_with()
    for name, value in values_by_column:
        if fill_value := extract_frame(value):
            result.columns[name] = frame.get_column(name).with_steps(fill_value.lineage.steps)
    return result
