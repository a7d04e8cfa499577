"""Statistics within groups of rows."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from leaktight.dataflow.semantics import Effect, arguments, get_names, split_names
from leaktight.tracing.handlers.aggregation import STATISTIC_EFFECTS, create_group_statistic, find_excluded_rows
from leaktight.tracing.handlers.custom_metrics import handle_association_metric, handle_grouped_metric
from leaktight.tracing.handlers.polars_expressions import compute_output_taints, drop_deferred_statistics
from leaktight.tracing.handlers.scoring import handle_metric
from leaktight.tracing.instrumentation.callees import get_class_attribute
from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.operation import Operand, Operation, collect_taints
from leaktight.tracing.provenance.propagation import propagate_provenance
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.roles import GroupByRole
from leaktight.tracing.provenance.row_ids import RowIds, RowSet, allocate_row_ids
from leaktight.tracing.provenance.taints import (
    NO_TAINTS,
    AggregatedTable,
    GroupMembership,
    TaintFlag,
    Taints,
    drop_time_taints,
    get_fitted_steps,
    get_origin_columns,
    union_taints,
)

_COUNT_METHODS = get_names(Effect.COUNT, Effect.COUNT_DISTINCT) | split_names("size len value_counts")
_STATISTIC_METHODS = get_names(*STATISTIC_EFFECTS, Effect.AGGREGATE, Effect.RANK) | _COUNT_METHODS | {"transform"}
_OWN_PERIOD_QUESTION = "Does any row receive the value of its own period, or of a later one?"


def handle_group_by(operation: Operation) -> Provenance | None:
    """Handle `groupby`, `group_by` and pandas' `resample`."""
    table, by = operation.receiver, operation.get_argument(arguments.BY)
    if table is None or table.rows is None:
        return None
    key_operands: list[Operand] = []
    if by:
        key_operands = operation.wrap_values(by.value) if type(by.value) is list else operation.args or [by]
    keys = tuple(operand.value for operand in key_operands if type(operand.value) is str)
    key_taints = union_taints(map(table.provenance.get_column_taints, keys)) | collect_taints(key_operands)
    has_only_column_keys = operation.name == "group_by" and keys and len(keys) == len(key_operands)
    key_hashes = table.value.select(keys).hash_rows().to_numpy() if has_only_column_keys else None
    return replace(table.provenance, role=GroupByRole(keys, key_taints, key_hashes))


def handle_grouped_method(operation: Operation) -> Provenance | None:
    groups, row_count = operation.require_receiver(), operation.result_row_count
    table, role, is_transform = groups.provenance, groups.role, operation.name == "transform"
    function = operation.get_option(arguments.FUNCTION) if is_transform else operation.name
    function_name = function if type(function) is str else operation.name
    has_user_function = is_transform and operation.callback_results
    if function_name not in _STATISTIC_METHODS or row_count is None or has_user_function:
        return propagate_provenance(operation)
    if function_name == "min" and value_types.is_temporal(operation.result):  # It only sets each group's time origin.
        return Provenance(table.rows if is_transform else allocate_row_ids(row_count))
    rows, labels = table.require_rows(), value_types.get_column_labels(operation.result)
    has_ngroup = bool(get_class_attribute(groups.value, "ngroup"))  # False for Polars and for `resample`.
    codes = groups.value.ngroup().to_numpy() if has_ngroup else role.key_hashes
    if TaintFlag.COMPARED in table.taints:
        if has_ngroup:
            return handle_grouped_metric(operation, groups, rows, codes)
        return handle_metric(operation, [groups])
    keeps_rows = operation.name in ("transform", "rank")
    result = Provenance(rows, row_taints=table.row_taints) if keeps_rows else Provenance(allocate_row_ids(row_count))
    template = create_group_statistic(operation, population := RowSet(rows), frozenset())
    template.population, template.group_keys = population, role.keys
    template.membership = None if codes is None else (rows, codes)
    template.key_values = groups.value.size().index if has_ngroup and groups.value.as_index else role.key_hashes
    if has_ngroup and function_name != "size":
        template.excluded_rows = find_excluded_rows(operation, groups.value.obj, rows)
    if not keeps_rows:
        template.aggregate = _create_aggregated_table(operation, groups, result.require_rows(), template.membership)
    if type(groups.value).__name__ == "DynamicGroupBy":  # It does not expose the period of each row.
        template.is_certain, template.question = False, _OWN_PERIOD_QUESTION
    keeps_time_order = keeps_rows or _has_time_key(operation.result, role.keys)

    def aggregate_taints(taints: Taints) -> Taints:
        taints = NO_TAINTS if function_name in _COUNT_METHODS else taints
        statistic = replace(template, columns=get_origin_columns(taints))
        taints = taints if keeps_time_order else drop_time_taints(taints)
        return (taints or frozenset({TaintFlag.COUNTS})) | {statistic} | get_fitted_steps(role.key_taints)

    if labels is None:
        return result.with_taints(aggregate_taints(table.all_taints))
    value_labels = [label for label in labels if label not in role.keys]
    column_taints = {label: aggregate_taints(_get_input_taints(operation, table, label)) for label in value_labels}
    return replace(result, column_taints=column_taints)


def _has_time_key(aggregate: Any, keys: tuple[Hashable, ...]) -> bool:
    """Return whether a key column or an index level of `aggregate` holds dates."""
    labels, index = value_types.get_column_labels(aggregate) or (), value_types.get_index(aggregate)
    index_levels = [] if index is None else getattr(index, "levels", [index])
    key_columns = [aggregate[key] for key in keys if key in labels]
    return any(map(value_types.is_temporal, [*key_columns, *index_levels]))


def _create_aggregated_table(
    operation: Operation, groups: Operand, rows: RowIds, members: GroupMembership | None
) -> AggregatedTable | None:
    """Return the aggregated table of `groups`, whose row ids are `rows`, if its groups are known."""
    table, key_labels = groups.provenance, groups.role.keys
    if operation.package == "polars":  # Polars returns groups in arbitrary order.
        if members is None or not set(key_labels) <= set(operation.result.columns):
            return None
        keys = operation.result.select(key_labels)
        order = keys.with_row_index("\0").sort(key_labels).to_series().to_numpy()
        return AggregatedTable(rows[order], keys.hash_rows().to_numpy()[order], members)
    codes = np.arange(len(rows))
    if members is None and table.index is not None and table.index.is_monotonic_increasing:
        group_sizes = groups.value.size().to_numpy()  # The groups of `resample` are consecutive in a sorted table.
        if group_sizes.shape == codes.shape and table.has_row_count(group_sizes.sum()):
            members = table.require_rows(), codes.repeat(group_sizes)
    return members and AggregatedTable(rows, codes, members)


def _get_input_taints(operation: Operation, table: Provenance, label: Any) -> Taints:
    """Return the taints of the columns of `table` that were aggregated into the result column `label`."""
    if operation.package == "polars":
        return drop_deferred_statistics(compute_output_taints(operation, table).get(label, NO_TAINTS))
    keyword = operation.keywords.get(label)  # A named aggregation: `label=(column, function)`.
    candidates: list[Hashable] = [keyword.value[0] if keyword and isinstance(keyword.value, tuple) else label]
    candidates += [label[0]] if type(label) is tuple else []
    source_label = next((candidate for candidate in candidates if candidate in table.column_taints), None)
    return table.all_taints if source_label is None else table.get_column_taints(source_label)


def handle_pivot_table(operation: Operation) -> Provenance:
    """Handle `pivot_table` and `crosstab`."""
    if metric := handle_association_metric(operation):
        return metric
    tables = [operand for operand in operation.operands if operand.rows is not None]
    if not tables or (row_count := operation.result_row_count) is None:
        return propagate_provenance(operation)
    table = tables[0].provenance
    values = operation.get_option(arguments.PIVOT_VALUES.with_offset(not operation.receiver))
    taints = table.get_column_taints(values) if type(values) is str else collect_taints(tables)
    statistic = create_group_statistic(operation, RowSet(table.rows), get_origin_columns(taints))
    statistic.group_keys = tuple(getattr(value_types.get_index(operation.result), "names", ()))
    return Provenance(allocate_row_ids(row_count), taints | {statistic})
