"""Calls whose provenance differs from the default propagation in one respect."""

from leaktight.dataflow import TransformKind
from leaktight.dataflow.semantics import Effect, arguments
from leaktight.tracing.handlers import aggregation, assignment, custom_metrics, lookups, model_selection
from leaktight.tracing.provenance.operation import Operation, collect_taints
from leaktight.tracing.provenance.propagation import propagate_provenance
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.taints import TaintFlag, classify_statistics


def handle_default(operation: Operation) -> Provenance | None:
    """Propagate provenance, unless the call returns an unmodified object that already has some."""
    is_mutating = operation.hook.mutated_index is not None or "out" in operation.keywords
    if operation.state.store.get_provenance(operation.result) and not is_mutating:
        return None
    return propagate_provenance(operation)


def handle_comparison(operation: Operation) -> Provenance | None:
    provenance = handle_default(operation)
    return provenance and custom_metrics.mark_comparison(operation, provenance)


def handle_extremum(operation: Operation) -> Provenance | None:
    model_selection.record_best_score(operation)
    return aggregation.handle_statistic(operation) if operation.effect is Effect.EXTREMUM else handle_default(operation)


def handle_pop(operation: Operation) -> Provenance:
    return operation.require_receiver().provenance.select_column(operation.get_option(arguments.POPPED_COLUMN))


def handle_map(operation: Operation) -> Provenance | None:
    provenance, keys = handle_default(operation), operation.require_receiver()
    if provenance and operation.args:
        mapping = operation.args[0]
        provenance = lookups.refine_lookup(operation, provenance, mapping, keys)
        return provenance.with_taints(lookups.find_level_lookups(operation, keys, mapping.taints))
    return provenance


def handle_reindex(operation: Operation) -> Provenance | None:
    provenance = handle_default(operation)
    if provenance and operation.args:
        return lookups.refine_lookup(operation, provenance, operation.require_receiver(), operation.args[0])
    return provenance


def handle_fill(operation: Operation) -> Provenance:
    classify_statistics(collect_taints(operation.operands[1:]), TransformKind.FILL)
    return propagate_provenance(operation)


def handle_null_test(operation: Operation) -> Provenance:
    return Provenance(propagate_provenance(operation).rows, frozenset({TaintFlag.NULL_MASK}))


def handle_untainted_rows(operation: Operation) -> Provenance:
    """Handle a call such as `zeros_like`, whose result has the rows of its input and none of its values."""
    return Provenance(propagate_provenance(operation).rows)


def handle_head(operation: Operation) -> Provenance:
    if operation.receiver and operation.get_option(arguments.ROW_COUNT) == 1:
        model_selection.record_top_rank(operation, operation.receiver, 0)
    return propagate_provenance(operation)


def handle_drop(operation: Operation) -> Provenance:
    return propagate_provenance(operation).with_taints(operation.condition_selection_steps)


def handle_container_method(operation: Operation) -> None:
    assignment.add_to_container(operation, operation.require_receiver(), operation.args)
