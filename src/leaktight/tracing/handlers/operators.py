"""Arithmetic and comparison operators. An operator's name is that of its `ast` class."""

from dataclasses import replace

from leaktight.tracing.handlers import aggregation, custom_metrics, model_selection, windows
from leaktight.tracing.provenance.operation import Operation, collect_taints
from leaktight.tracing.provenance.propagation import propagate_provenance
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.row_ids import allocate_row_ids
from leaktight.tracing.provenance.taints import TaintFlag, get_fitted_steps


def handle_operator(operation: Operation) -> Provenance:
    name, operands = operation.name, operation.args
    if name in ("In", "NotIn"):
        return Provenance(taints=get_fitted_steps(operands[-1].provenance.taints))
    if name == "Add" and type(operation.result) is list and all(operand.rows is not None for operand in operands):
        return Provenance(allocate_row_ids(len(operation.result)), collect_taints(operands))
    if name == "MatMult":
        return aggregation.handle_matrix_product(operation)
    provenance = propagate_provenance(operation)
    if name in ("USub", "Sub", "Div") or (name == "Mult" and "-" in operation.hook.source_text):
        model_selection.clear_optima(provenance)
    if name in ("Gt", "GtE", "Lt", "LtE"):
        provenance = provenance if provenance.rows is None else provenance.with_taints({TaintFlag.THRESHOLDED})
        if operation.hook.is_decision:
            model_selection.record_selection(operation, provenance.taints)
    if name in ("Eq", "NotEq") and provenance.rows is not None:
        provenance = provenance.with_taints({TaintFlag.LEVEL_MASK})
    if name == "Sub":
        provenance = _drop_subtracted_extremum(operation, provenance)
        provenance = windows.drop_subtracted_current_row(operation, provenance)
        provenance = model_selection.drop_subtracted_metrics(operation, provenance)
    return custom_metrics.mark_comparison(operation, provenance) if name in ("Eq", "NotEq", "Sub") else provenance


def _drop_subtracted_extremum(operation: Operation, provenance: Provenance) -> Provenance:
    """Remove the step from a difference such as `x - x.min()`, which only moves the origin of one column."""
    scalars = [operand for operand in operation.args if operand.rows is None]
    if len(scalars) != 1 or operation.result_column_count is not None:
        return provenance
    steps = get_fitted_steps(scalars[0].taints)
    is_extremum = scalars[0].source_text.endswith((".min()", ".max()")) and len(steps) == 1
    return replace(provenance, taints=provenance.taints - steps) if is_extremum else provenance
