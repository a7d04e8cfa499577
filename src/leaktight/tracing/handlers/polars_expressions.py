"""Polars expressions and lazy frames. A statistic in an expression gets its rows when a frame evaluates it."""

import sys
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from leaktight.dataflow import SourceSpan, TransformFitEvent, TransformKind
from leaktight.dataflow.semantics import Argument, Effect, arguments, split_names
from leaktight.tracing.handlers import windows
from leaktight.tracing.handlers.aggregation import STATISTIC_EFFECTS
from leaktight.tracing.handlers.assignment import resolve_origin
from leaktight.tracing.provenance import row_matching, value_types
from leaktight.tracing.provenance.operation import Operand, Operation, collect_taints
from leaktight.tracing.provenance.propagation import ROW_SELECTING_CALLS, add_row_filter, propagate_provenance
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.roles import LazyFrameRole, LazyGroupByRole
from leaktight.tracing.provenance.row_ids import RowIds, RowSet, allocate_row_ids
from leaktight.tracing.provenance.taints import (
    NO_TAINTS,
    GroupStatistic,
    ManualStatistic,
    TaintFlag,
    Taints,
    drop_origins,
    drop_time_taints,
    filter_by_type,
    get_origin_columns,
    union_taints,
)

_FILTER_METHODS = split_names("filter remove")
_EXPRESSION_METHODS = _FILTER_METHODS | split_names("with_columns select")
FRAME_METHODS = _EXPRESSION_METHODS | split_names("fill_null lazy")  # Of an eager frame, for `handle_frame_method`.
_SUBSET_METHODS = split_names("filter when head tail slice limit")  # Of an expression.
_OTHERWISE_VALUE = Argument(0, ("statement",))


@dataclass(frozen=True)
class DeferredStatistic:
    """A statistic of `columns` whose rows are not yet known. It may be grouped by `group_keys`, or on a `subset`."""

    span: SourceSpan
    name: str
    columns: frozenset[str]
    group_keys: tuple[str, ...] | None = None
    subset: ExpressionSubset | None = None


@dataclass(eq=False)
class ExpressionSubset:
    """The taint of an expression that covers only some rows. `positions` is an expression for their positions."""

    positions: Any


def handle_expression(operation: Operation) -> Provenance:
    """Handle any operation that returns an expression. Its origins are the columns that it names."""
    taints, receiver, effect = collect_taints(operation.operands), operation.receiver, operation.effect
    if receiver is None or receiver.kind != "expression":
        takes_column_names = receiver is None or type(receiver.value).__name__ == "Col"
        if takes_column_names and operation.hook.form == "call" and operation.name != "lit":
            taints |= {operand.value for operand in operation.args if type(operand.value) is str}
        is_statistic = receiver is None and effect in STATISTIC_EFFECTS
    else:
        is_statistic = effect in (*STATISTIC_EFFECTS, Effect.RANK, Effect.QUANTILE_BIN) or _is_fitted_fill(operation)
        if effect in (*windows.ORDERED_EFFECTS, Effect.WINDOW_STATISTIC):
            taints = windows.create_taint_transform(operation)(taints)
    subsets = filter_by_type(taints, ExpressionSubset)
    subset = subsets[0] if len(subsets) == 1 else None
    if operation.name in _SUBSET_METHODS:
        taints = (taints - {*subsets}) | _refine_subset(operation, subset)
    elif is_statistic or (operation.name == "otherwise" and operation.get_option(_OTHERWISE_VALUE) is not None):
        taints -= {*subsets}
    if is_statistic:
        span, name = operation.hook.span, operation.hook.source_text
        taints |= {DeferredStatistic(span, name, get_origin_columns(taints), subset=subset)}
    if effect is Effect.OVER:
        taints = drop_deferred_statistics(taints) | _group_statistics(taints, _get_column_names(operation))
    if effect is Effect.EVAL:  # `list.eval` computes within each row.
        taints = drop_deferred_statistics(taints)
    provenance = Provenance(taints=taints)
    return windows.drop_subtracted_current_row(operation, provenance) if operation.name == "Sub" else provenance


def _group_statistics(taints: Taints, keys: tuple[str, ...]) -> Taints:
    """Return the deferred statistics in `taints`, grouped by the columns `keys`."""
    return frozenset(replace(statistic, group_keys=keys) for statistic in filter_by_type(taints, DeferredStatistic))


def _is_fitted_fill(operation: Operation) -> bool:
    return operation.get_option(arguments.FILL_STRATEGY) in arguments.FITTED_FILL_STRATEGIES


def _refine_subset(operation: Operation, subset: ExpressionSubset | None) -> Taints:
    """Repeat the call on an expression of row positions, unless evaluating that would run user code again."""
    polars, values = sys.modules["polars"], [operand.value for operand in operation.args]
    is_later_branch = operation.name == "when" and operation.receiver is not None
    if is_later_branch or operation.keywords or any("python_udf" in str(value) for value in values):
        return NO_TAINTS
    positions = subset.positions if subset else polars.int_range(polars.len())
    method = getattr(positions, "filter" if operation.name == "when" else operation.name)
    return frozenset({ExpressionSubset(method(*values))})


def _iter_flattened_arguments(operation: Operation) -> Iterator[Operand]:
    for operand in operation.args:
        yield from operation.wrap_values(operand.value) if type(operand.value) in (list, tuple) else [operand]


def _get_column_names(operation: Operation) -> tuple[str, ...]:
    return tuple(operand.value for operand in _iter_flattened_arguments(operation) if type(operand.value) is str)


def compute_output_taints(operation: Operation, table: Provenance) -> dict[Hashable, Taints]:
    """Return the taints of each column that the call computes from `table`. The key None covers unnamed columns."""
    outputs: dict[Hashable, Taints] = {}
    positional = ((None, operand) for operand in _iter_flattened_arguments(operation))
    for label, operand in [*positional, *operation.keywords.items()]:
        if type(operand.value) is str:
            outputs[label or operand.value] = table.get_column_taints(operand.value)
        elif operand.kind == "expression":
            label = label or operand.value.meta.output_name(raise_if_undetermined=False)
            outputs[label] = outputs.get(label, NO_TAINTS) | _compute_expression_taints(operand, table)
        else:
            outputs[label or (operand.value.name if operand.kind else None)] = operand.taints
            if operand.rows is not None and table.rows is not None:
                row_matching.link_aligned_rows(operand.rows, table.rows, operand.taints)
    for expression in operation.callback_results:  # A generator yielded these.
        outputs[None] = outputs.get(None, NO_TAINTS) | expression.taints
    return outputs


def _compute_expression_taints(expression: Operand, table: Provenance) -> Taints:
    input_taints = union_taints(map(table.get_column_taints, expression.value.meta.root_names()))
    if TaintFlag.LAGGED in expression.taints:
        input_taints = windows.drop_period_statistics(input_taints, table.rows)
    return expression.taints | drop_origins(input_taints)


def handle_frame_method(operation: Operation) -> Provenance | None:
    """Handle one of the `FRAME_METHODS` of an eager frame, or any method of a lazy frame."""
    frame, row_count = operation.require_receiver(), operation.result_row_count
    table = frame.provenance
    if operation.name == "lazy":
        return replace(table, role=LazyFrameRole(frame.value))
    if operation.name == "collect" and row_count is not None:
        return _collect_query(operation.result, table, row_count)
    outputs = compute_output_taints(operation, table) if operation.name in _EXPRESSION_METHODS else {}
    if operation.name == "fill_null":
        fill_value = operation.get_argument(arguments.FILL_VALUE)
        outputs = {None: fill_value.taints if fill_value else NO_TAINTS}
        if _is_fitted_fill(operation):
            outputs[None] = frozenset({DeferredStatistic(operation.hook.span, operation.hook.source_text, frozenset())})
    if frame.kind == "lazy frame":
        return _extend_query(operation, table, outputs)
    if table.rows is None or row_count is None:
        return propagate_provenance(operation)
    outputs = {label: _resolve_statistics(taints, table.rows, frame.value) for label, taints in outputs.items()}
    if operation.name in _FILTER_METHODS:
        return add_row_filter(propagate_provenance(operation, [frame]), table, union_taints(outputs.values()))
    if table.has_row_count(row_count):
        return _add_outputs(table, outputs)
    return Provenance(taints=union_taints(outputs.values()))


def _add_outputs(table: Provenance, outputs: dict[Hashable, Taints]) -> Provenance:
    named = {label: resolve_origin(taints, label) for label, taints in outputs.items() if label is not None}
    unnamed = drop_origins(outputs.get(None, NO_TAINTS))
    return replace(table, column_taints={**table.column_taints, **named}).with_taints(unnamed)


def _get_query(table: Provenance) -> LazyFrameRole:
    return table.role if type(table.role) is LazyFrameRole else LazyFrameRole()


def _extend_query(operation: Operation, table: Provenance, outputs: dict[Hashable, Taints]) -> Provenance | None:
    query, is_join = _get_query(table), operation.effect is Effect.JOIN
    if operation.name in ("group_by_dynamic", "rolling"):
        return replace(table, role=LazyGroupByRole(LazyFrameRole(), ()))
    if operation.name == "group_by":
        return replace(table, role=LazyGroupByRole(query, _get_column_names(operation)))
    if operation.result_kind != "lazy frame":
        return None
    if is_join and (right := operation.get_argument(arguments.RIGHT_TABLE)):
        # The statistics of the right query are not computed on the rows that this query returns.
        added = {label: drop_deferred_statistics(taints) for label, taints in right.provenance.column_taints.items()}
        table = replace(table, column_taints={**added, **table.column_taints})
    if is_join or operation.name in ROW_SELECTING_CALLS:
        return replace(table, role=replace(query, has_source_rows=False))
    query = replace(query, modified_columns=query.modified_columns | {*outputs})
    return replace(_add_outputs(table, outputs), role=query)


def drop_deferred_statistics(taints: Taints) -> Taints:
    return taints - {*filter_by_type(taints, DeferredStatistic)}


def handle_lazy_aggregation(operation: Operation) -> Provenance:
    """Handle `agg` on a lazy frame. Its rows are known only if the query still has the rows of its source."""
    table, column_taints = operation.require_receiver().provenance, {}
    query, keys = table.role.query, table.role.keys
    for label, taints in compute_output_taints(operation, table).items():
        column_taints[label] = drop_time_taints(drop_deferred_statistics(taints))
        if table.rows is not None and query.has_source_rows and query.source_frame is not None:
            column_taints[label] |= _resolve_statistics(_group_statistics(taints, keys), table.rows, query.source_frame)
    return Provenance(taints=column_taints.pop(None, NO_TAINTS), column_taints=column_taints)


def _collect_query(result: Any, table: Provenance, row_count: int) -> Provenance:
    query, positions = _get_query(table), None
    if query.has_source_rows and table.has_row_count(row_count):
        rows = table.require_rows()
    else:
        if table.rows is not None and query.source_frame is not None and None not in query.modified_columns:
            unmodified = [label for label in result.columns if label not in query.modified_columns]
            positions = row_matching.match_by_content(query.source_frame, result.select(unmodified))
        rows = allocate_row_ids(row_count) if positions is None else row_matching.select_rows(table, positions)
    column_taints = {
        label: _resolve_statistics(table.get_column_taints(label), rows, result) for label in result.columns
    }
    return Provenance(rows, NO_TAINTS, column_taints, table.row_taints)


def _resolve_statistics(taints: Taints, rows: RowIds, frame: Any) -> Taints:
    steps = {_create_step(statistic, rows, frame) for statistic in filter_by_type(taints, DeferredStatistic)}
    return drop_deferred_statistics(taints) | steps


def _create_step(statistic: DeferredStatistic, rows: RowIds, frame: Any) -> TransformFitEvent:
    """Return the step in which `statistic` is evaluated on `frame`, whose row ids are `rows`."""
    span, name, columns, keys = statistic.span, statistic.name, statistic.columns, statistic.group_keys
    fitted_rows, null_rows = RowSet(rows), RowSet()
    if subset := statistic.subset:
        if not set(subset.positions.meta.root_names()) <= set(frame.columns):
            return TransformFitEvent(span, TransformKind.STATISTIC, fitted_rows, name, True, is_certain=False)
        positions = frame.select(subset.positions).to_series().to_numpy()
        fitted_rows = RowSet(rows[positions])
    if len(columns) == 1 and columns <= set(frame.columns):
        is_null = value_types.find_null_rows(frame[min(columns)])
        null_rows = RowSet(rows[is_null])
    if keys is None:
        kind = TransformKind.STATISTIC
        return ManualStatistic(span, kind, fitted_rows, name, True, None, columns, excluded_rows=null_rows)
    step = GroupStatistic(span, TransformKind.GROUP_STATISTIC, fitted_rows, name, True, None, columns)
    step.group_keys, step.excluded_rows = keys, null_rows
    if keys and set(keys) <= set(frame.columns):
        step.key_values = frame.select(keys).hash_rows().to_numpy()
        step.population, step.membership = fitted_rows, (rows, step.key_values)
    return step
