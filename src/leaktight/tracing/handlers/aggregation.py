"""Statistics and transformations that are computed across rows without an estimator."""

from dataclasses import replace
from types import FunctionType
from typing import Any

from leaktight.dataflow import ExplorationEvent, TransformFitEvent, TransformKind
from leaktight.dataflow.semantics import Argument, CallForm, Effect, arguments, get_effect
from leaktight.dataflow.semantics.calls import FITTED_KINDS
from leaktight.tracing.handlers.custom_metrics import handle_association_metric
from leaktight.tracing.handlers.loops import find_concatenated_rows
from leaktight.tracing.handlers.scoring import handle_metric
from leaktight.tracing.instrumentation.callees import is_user_function
from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.event_log import MetricTaint
from leaktight.tracing.provenance.operation import Operand, Operation, collect_taints
from leaktight.tracing.provenance.propagation import propagate_provenance
from leaktight.tracing.provenance.record import NO_PROVENANCE, Provenance
from leaktight.tracing.provenance.roles import TransposedRole
from leaktight.tracing.provenance.row_ids import RowIds, RowSet, get_row_set
from leaktight.tracing.provenance.taints import (
    ConcatenatedRows,
    GroupStatistic,
    ManualStatistic,
    RowFilter,
    SingleGroup,
    TaintFlag,
    drop_time_taints,
    filter_by_type,
    get_origin_columns,
    union_taints,
)

STATISTIC_EFFECTS = (Effect.STATISTIC, Effect.EXTREMUM)
_ROW_WEIGHTS = Argument(None, ("weights", "where"))
_POWER_PARAMETER = Argument(1, ("lmbda",))  # Of `boxcox` and `yeojohnson`, which fit nothing if it is given.


def handle_statistic(operation: Operation) -> Provenance | None:
    operand = operation.first_operand
    if operand is None or operand.rows is None or _is_row_wise(operation, operand):
        role = operand.role if operand else None
        if type(role) is TransposedRole and role.transpose.has_row_count(operation.result_row_count):
            return role.transpose.flatten_columns()
        result = propagate_provenance(operation)
        return replace(result, taints=drop_time_taints(result.taints)) if result.rows is None else result
    table = operand.provenance
    if TaintFlag.COMPARED in table.all_taints:
        return handle_metric(operation, [operand])
    taints = table.taints | collect_taints(operation.data_operands[1:])
    is_metadata = filter_by_type(table.all_taints, MetricTaint) or TaintFlag.NULL_MASK in table.all_taints
    is_time_origin = operation.effect is Effect.EXTREMUM and value_types.is_temporal(operand.value)
    if not (is_metadata or is_time_origin):
        statistic = _create_column_statistic(operation, table)
        statistic.excluded_rows = find_excluded_rows(operation, operand.value, operand.rows)
        taints |= {statistic}
    if operation.name == "value_counts":
        taints |= {TaintFlag.COUNTS}
    if operand.kind not in value_types.FRAME_KINDS or operation.result_kind == "array":
        return Provenance(taints=drop_time_taints(taints | table.all_taints))
    column_taints = {label: drop_time_taints(column) for label, column in table.column_taints.items()}
    return Provenance(taints=drop_time_taints(taints), column_taints=column_taints)


def find_excluded_rows(operation: Operation, values: Any, rows: RowIds) -> RowSet:
    """Return the `rows` that do not contribute to a statistic of `values`: those with zero weight or no value."""
    weights = value_types.to_array(operation.get_option(_ROW_WEIGHTS))
    is_excluded = value_types.find_null_rows(values) if weights is None else weights.ravel() == 0
    return RowSet(rows[is_excluded] if is_excluded is not None and len(is_excluded) == len(rows) else None)


def _is_row_wise(operation: Operation, table: Operand) -> bool:
    """Return whether the statistic has one value per row. For a square table, the `axis` argument decides."""
    if table.column_count is None or not table.provenance.has_row_count(operation.result_row_count):
        return False
    axis = operation.get_option(replace(arguments.AXIS, position=0 if operation.receiver else 1))
    return operation.result_row_count != table.column_count or (type(axis) in (int, str) and axis not in (0, "index"))


def _create_column_statistic(operation: Operation, table: Provenance) -> ManualStatistic:
    """Return the step for a statistic of `table`. It is a group statistic if `table` is one group or level."""
    rows, columns = table.require_rows(), get_origin_columns(table.all_taints)
    if operation.effect is Effect.BIN_COUNT and (weights := operation.get_argument(arguments.WEIGHTS)):
        return operation.create_statistic(TransformKind.GROUP_STATISTIC, rows, get_origin_columns(weights.taints))
    row_filters = filter_by_type(table.row_taints, RowFilter) if operation.hook.is_in_loop else []
    level_filters = [row_filter for row_filter in row_filters if TaintFlag.LEVEL_MASK in row_filter.condition]
    populations = [group.population for group in filter_by_type(table.row_taints, SingleGroup)]
    populations += [level_filter.input_rows for level_filter in level_filters]
    if not populations:
        return operation.create_statistic(TransformKind.STATISTIC, rows, columns)
    statistic = create_group_statistic(operation, RowSet(rows), columns)
    statistic.population = max(populations, key=lambda population: population.row_count)
    statistic.group_keys = tuple(
        name for level_filter in level_filters for name in get_origin_columns(level_filter.condition)
    )
    return statistic


def create_group_statistic(operation: Operation, rows: RowSet, columns: frozenset[str]) -> GroupStatistic:
    span, name = operation.hook.span, operation.hook.source_text
    return GroupStatistic(span, TransformKind.GROUP_STATISTIC, rows, name, True, operation.table_name, columns)


def handle_counter(operation: Operation) -> Provenance:
    """Handle a `Counter` of the levels of a column, or of the tokens of many rows."""
    if not operation.args:
        return NO_PROVENANCE
    items = operation.args[0]
    sources = filter_by_type(items.taints, ConcatenatedRows)
    sources = sources or filter_by_type(find_concatenated_rows(operation, items), ConcatenatedRows)
    kind = TransformKind.VOCABULARY if items.rows is None else TransformKind.STATISTIC
    span, name = operation.hook.span, operation.hook.source_text
    steps = {TransformFitEvent(span, kind, source.rows, name, True, operation.table_name) for source in sources}
    return Provenance(taints=(items.taints - {*sources}) | steps | {TaintFlag.COUNTS})


def handle_curve_fit(operation: Operation) -> Provenance:
    """Handle a regression function, whose last table argument holds the dependent variable."""
    tables = [operand for operand in operation.args if operand.rows is not None]
    taints = collect_taints(operation.args)
    if tables and tables[-1] is not operation.args[0]:
        taints |= {_create_column_statistic(operation, tables[-1].provenance)}
    return Provenance(taints=taints)


def handle_decomposition(operation: Operation) -> Provenance:
    """Handle a singular value decomposition, whose first factor has the rows of the input."""
    table, factors = operation.first_operand, operation.result
    if table is None or table.rows is None:
        return propagate_provenance(operation)
    taints = table.taints | {operation.create_statistic(TransformKind.PROJECTION, table.rows)}
    if isinstance(factors, tuple) and value_types.get_row_count(factors[0]) == len(table.rows):
        operation.set_provenance(factors[0], Provenance(table.rows, taints, row_taints=table.provenance.row_taints))
    return Provenance(taints=taints)


def handle_matrix_product(operation: Operation) -> Provenance:
    """Handle a matrix product. `X.T @ X` sums over the rows, as a covariance does."""
    product, left, right = propagate_provenance(operation), operation.operands[0], operation.operands[-1]
    if type(left.role) is not TransposedRole or right.rows is None:
        return product
    return Provenance(taints=product.all_taints | {operation.create_statistic(TransformKind.PROJECTION, right.rows)})


def handle_association(operation: Operation) -> Provenance:
    """Handle a correlation or a hypothesis test, by which features may later be selected."""
    if metric := handle_association_metric(operation):
        return metric
    inputs = [operand.provenance for operand in operation.operands]
    inputs = [table.role.transpose if type(table.role) is TransposedRole else table for table in inputs]
    if not (row_arrays := [table.rows for table in inputs if table.rows is not None]):
        return propagate_provenance(operation)
    kind = TransformKind.PROJECTION if operation.name == "cov" else TransformKind.SELECTION
    statistic = operation.create_statistic(kind, row_arrays[0])
    for rows in row_arrays[1:]:
        statistic.rows = get_row_set(statistic) | RowSet(rows)
    columns = get_origin_columns(union_taints(table.all_taints for table in inputs))
    operation.state.log.add_event(ExplorationEvent(operation.hook.span, statistic.rows, columns))
    provenance = Provenance.from_taint(statistic)
    for item in operation.result if type(operation.result) is tuple else ():
        operation.set_provenance(item, provenance)
    return provenance


def handle_fitted_function(operation: Operation) -> Provenance | None:
    """Handle a function that fits on all rows of its first argument, and returns that argument transformed."""
    assert operation.effect
    operand, kind = operation.first_operand, FITTED_KINDS[operation.effect]
    is_row_wise = kind is not TransformKind.CODES and operation.is_along_columns
    has_fixed_bins = operation.effect is Effect.BIN and not value_types.is_integer(operation.get_option(arguments.BINS))
    has_fixed_power = operation.name in ("boxcox", "yeojohnson") and operation.get_argument(_POWER_PARAMETER)
    if operand is None or is_row_wise or has_fixed_bins or operand.ensure_rows().rows is None or has_fixed_power:
        return propagate_provenance(operation)
    statistic = operation.create_statistic(kind, operand.provenance.require_rows())
    if filter_by_type(operand.provenance.row_taints, SingleGroup):
        statistic = _create_column_statistic(operation, operand.provenance)
    if type(operation.result) is tuple:
        operation.result, *fitted_parameters = operation.result
        for parameter in fitted_parameters:
            operation.set_provenance(parameter, Provenance.from_taint(statistic))
    operation.set_provenance(operation.result, propagate_provenance(operation).with_taints({statistic}))
    return None


def handle_apply(operation: Operation) -> Provenance | None:
    """Handle pandas' `apply` and `transform`. With a library function such as `zscore`, they act as that function."""
    function = operation.get_option(arguments.FUNCTION)
    name = function.__name__ if type(function) is FunctionType and not is_user_function(function) else ""
    effect = get_effect(name, CallForm.FUNCTION)
    if effect not in (Effect.SCALE, Effect.QUANTILE_BIN, Effect.RANK_TRANSFORM):
        return propagate_provenance(operation)
    operation.name, operation.effect = name, effect
    return handle_fitted_function(operation)
