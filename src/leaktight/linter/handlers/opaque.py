"""Functions that have neither readable source code nor a handler."""

from leaktight.dataflow import ScoreKind
from leaktight.dataflow.semantics import split_names
from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_summary
from leaktight.linter.domain.joins import find_row_source_operand, join_elementwise
from leaktight.linter.domain.lineage import LineageFlag
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import AbstractEstimator
from leaktight.linter.handlers import scoring

# An unknown function of these packages is assumed to return the same rows as its arguments.
ROW_PRESERVING_PACKAGES = split_names(
    """builtins numpy pandas polars pyspark scipy sklearn statsmodels torch tensorflow keras math copy statistics tqdm
    re nltk cv2 skimage PIL"""
)


def call_opaque_function(call: AbstractCall, receiver: AbstractFrame | None = None) -> AbstractFrame:
    """Return a frame with the steps of the arguments, on an unknown subset of their rows and columns."""
    if score := _try_emit_score(call):
        return score
    operands = [operand for operand in call.operands if operand.kind >= ValueKind.SUMMARY]
    if not operands:
        return AbstractFrame(other_columns=receiver.lineage.detach_from_row()) if receiver else AbstractFrame()
    joined = join_elementwise(operands).with_flag(LineageFlag.COARSENED)
    result = joined.clear_sole_origin_columns().with_unknown_selection()
    if call.package in ROW_PRESERVING_PACKAGES or result.is_loop_item or not result.has_rows:
        return result
    row_source_operand = find_row_source_operand(operands)
    other_arguments = (value for value in call.argument_values if value is not row_source_operand)
    return call.select_subset(result, (call.name, *other_arguments))


def _try_emit_score(call: AbstractCall) -> AbstractFrame | None:
    """Assume that a function computes a score if it receives a fitted model, held-out rows and a second table."""
    fits = [value.fit for value in call.argument_values if isinstance(value, AbstractEstimator) and value.fit]
    tables = [operand for operand in call.operands if operand.kind is ValueKind.TABLE]
    if not fits or len(tables) < 2:
        return None
    train_rows = scoring.get_training_rows(fits[0])
    if not (test_table := next((table for table in tables if not train_rows.has_overlap(table.rows)), None)):
        return None
    name = call.get_argument_text(1, default="X_test")
    return create_summary(scores=[scoring.emit_score(call, fits[0], test_table, ScoreKind.METRIC, name)])
