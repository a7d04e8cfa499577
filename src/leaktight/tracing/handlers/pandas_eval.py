"""pandas' `query` and `eval`, whose expressions are strings and cannot be instrumented."""

import re
import sys

from leaktight.dataflow import TransformKind
from leaktight.dataflow.semantics import arguments, get_names
from leaktight.tracing.handlers.aggregation import STATISTIC_EFFECTS
from leaktight.tracing.handlers.assignment import write_columns
from leaktight.tracing.provenance.operation import Operand, Operation, collect_taints
from leaktight.tracing.provenance.propagation import add_row_filter, propagate_provenance
from leaktight.tracing.provenance.record import NO_PROVENANCE, Provenance
from leaktight.tracing.provenance.taints import NO_TAINTS, TaintFlag, Taints

_COLUMN_REFERENCE = re.compile(r"(?<![@.\w])(?:`([^`]+)`|(\w+))(?:\.(\w+)\()?")  # Quoted name, name, method.
_ASSIGNMENT = re.compile(r"^\s*`?([^`=<>!\n]+?)`?\s*=(?!=)(.*)", re.MULTILINE)  # Target, expression.


def handle_query(operation: Operation) -> Provenance:
    frame, expression = operation.require_receiver(), str(operation.get_option(arguments.EXPRESSION))
    condition = _compute_taints(operation, expression, frame.provenance)
    condition |= {TaintFlag.LEVEL_MASK} if "==" in expression else NO_TAINTS
    return add_row_filter(propagate_provenance(operation, [frame]), frame.provenance, condition)


def handle_eval(operation: Operation) -> Provenance:
    table, source_text = operation.require_receiver().provenance, str(operation.get_option(arguments.EXPRESSION))
    if operation.result_column_count is None:
        rows = None if operation.result_row_count is None else table.rows
        return Provenance(rows, _compute_taints(operation, source_text, table), row_taints=table.row_taints)
    for label, expression in _ASSIGNMENT.findall(source_text):
        table = write_columns(table, [label], NO_PROVENANCE, _compute_taints(operation, expression, table))
    return table


def _compute_taints(operation: Operation, expression: str, table: Provenance) -> Taints:
    """Return the taints of the columns and variables in `expression`, and a step for each statistic of a column."""
    taints = collect_taints(_resolve_variables(operation, expression))
    for quoted_name, name, method_name in _COLUMN_REFERENCE.findall(expression):
        if (label := quoted_name or name) in table.column_taints:
            taints |= table.get_column_taints(label)
            if method_name in get_names(*STATISTIC_EFFECTS) and table.rows is not None:
                taints |= {operation.create_statistic(TransformKind.STATISTIC, table.rows, frozenset({label}))}
    return taints


def _resolve_variables(operation: Operation, expression: str) -> list[Operand]:
    """Return the value of each `@name` in `expression`, from the user's stack frame, as pandas does."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("leaktight."):
        frame = frame.f_back
    namespace = frame.f_globals | frame.f_locals
    return operation.wrap_values(namespace[name] for name in re.findall(r"@(\w+)", expression) if name in namespace)
