"""Selecting the best of several scores."""

from typing import Any

from leaktight.dataflow import SelectionEvent, TransformKind
from leaktight.dataflow.semantics import Effect, arguments
from leaktight.tracing.provenance.event_log import MetricTaint
from leaktight.tracing.provenance.operation import Operand, Operation, collect_taints
from leaktight.tracing.provenance.propagation import propagate_provenance
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.row_ids import RowSet
from leaktight.tracing.provenance.taints import PermutationImportance, Taints, filter_by_type


class MetricRanking(frozenset[MetricTaint]):
    """The taint of a value that is sorted by these metrics, so that its first or last item is the best one."""


def record_selection(operation: Operation, taints: Taints) -> None:
    if selection := _find_selection(operation, taints):
        operation.state.log.add_event(selection)


def _find_selection(operation: Operation, taints: Taints) -> SelectionEvent | None:
    """Return a selection if `taints` hold the metrics of competing candidates on the same held-out rows."""
    metrics = [metric for metric in filter_by_type(taints, MetricTaint) if _is_candidate(metric)]
    scores = [score for metric in metrics for score in metric.scores]
    if not scores or any(score.is_cross_validated for score in scores):
        return None
    metric_fingerprints = {metric.label_fingerprint for metric in metrics if metric.label_fingerprint}
    fit_fingerprints = {score.fit.label_fingerprint for score in scores if score.fit.label_fingerprint}
    fingerprints = metric_fingerprints | fit_fingerprints
    if len(dict(fingerprints)) < len(fingerprints):  # The same rows had other labels: another target, or a permutation.
        return None
    rows = scores[0].inputs.rows
    if other_row_sets := [score.inputs.rows for score in scores if score.inputs.rows.bitmasks != rows.bitmasks]:
        # These are folds or subgroups, unless the program keeps the best of several random splits.
        has_one_model_per_metric = len({score.fit for score in scores}) == len(scores) == len(metrics)
        is_resplit = has_one_model_per_metric and all(map(rows.has_overlap, other_row_sets))
        if not is_resplit or operation.effect is Effect.EXTREMUM:
            return None
    has_several_models = len({frozenset(score.fit for score in metric.scores) for metric in metrics}) > 1
    if not has_several_models:
        is_bootstrap = len({label_ranks for _, label_ranks in metric_fingerprints}) > 1
        is_repeated = len({metric.scores[0].span for metric in metrics}) < len(metrics)
        if is_bootstrap or not (is_repeated or any(metric.curve_name for metric in metrics)):
            return None
    event_order = operation.state.log.get_event_order()
    scores.sort(key=lambda score: event_order.get(score, len(event_order)))
    subject = "the best model" if has_several_models else "a hyperparameter"
    return SelectionEvent(operation.hook.span, tuple(scores), subject)


def _is_candidate(metric: MetricTaint) -> bool:
    return metric.scores[0].is_held_out and not metric.scores[0].fit.is_baseline


def _get_sort_key_taints(operation: Operation) -> Taints:
    """Return the taints of the values that `operation` compares."""
    if operation.callback_results:
        return operation.returned_taints
    column = operation.get_option(arguments.TOP_ROWS_COLUMNS if operation.effect is Effect.TOP_ROWS else arguments.BY)
    column = column[0] if type(column) is list and column else column
    if operation.receiver and type(column) is str and column in operation.receiver.provenance.column_taints:
        return operation.receiver.provenance.get_column_taints(column)
    return collect_taints(operation.operands)


def record_best_score(operation: Operation) -> None:
    """Record the selection, if any, made by a call such as `max` or `argmin`, or by an optimiser."""
    taints = _get_sort_key_taints(operation)
    if not (selection := _find_selection(operation, taints)):
        return
    metrics = filter_by_type(taints, MetricTaint)
    returns_score = operation.effect is Effect.EXTREMUM and "key" not in operation.keywords  # Not the candidate.
    opposite = "max" if "min" in operation.name or "small" in operation.name else "min"
    is_worst = operation.effect is not Effect.OPTIMIZE and {metric.optimum for metric in metrics} == {opposite}
    # The peak of one ROC curve is a statistic, such as Kolmogorov-Smirnov. So is its position, if both are read.
    is_roc_peak = [metric.curve_name for metric in metrics] == ["roc_curve"]
    if returns_score or is_roc_peak:
        operation.state.log.read_extremes[selection] = operation.name
    is_curve_lookup = all(metric.curve_name for metric in metrics) and _is_point_lookup(operation)
    if not (is_worst or is_curve_lookup or (returns_score and is_roc_peak)):
        operation.state.log.add_event(selection)


def _is_point_lookup(operation: Operation) -> bool:
    """Return whether it finds the first true value, or the nearest value, as for the equal error rate."""
    operand = operation.first_operand
    is_mask = operand and operand.kind == "array" and operand.value.dtype == bool
    return bool(is_mask) or ("min" in operation.name and "abs(" in operation.hook.source_text)


def handle_permutation_importance(operation: Operation) -> Provenance | None:
    features = operation.get_argument(arguments.FEATURES.with_offset(1))
    if features is None or features.rows is None:
        return None
    step = PermutationImportance(operation.hook.span, TransformKind.SELECTION, RowSet(features.rows), operation.name)
    return Provenance.from_taint(step)


def clear_optima(provenance: Provenance) -> None:
    """Mark the optimum of each metric as unknown, after a negation or a reciprocal."""
    for metric in filter_by_type(provenance.all_taints, MetricTaint):
        metric.optimum = None


def handle_sort(operation: Operation) -> Provenance:
    metrics = filter_by_type(_get_sort_key_taints(operation), MetricTaint)
    provenance = propagate_provenance(operation)
    return provenance.with_taints({MetricRanking(metrics)}) if metrics else provenance


def record_top_rank(operation: Operation, sequence: Operand, key: Any) -> None:
    """Record a selection if `key` takes the first or last item of a `sequence` that is sorted by scores."""
    index = key[0] if type(key) is tuple and key else key
    if type(index) is int and index in (0, -1):
        for ranking in filter_by_type(sequence.provenance.all_taints, MetricRanking):
            if selection := _find_selection(operation, ranking):
                operation.state.log.add_event(selection)
                operation.state.log.read_extremes[selection] = "last" if index else "first"


def drop_subtracted_metrics(operation: Operation, provenance: Provenance) -> Provenance:
    """Remove the metrics from a difference of two scores, such as a feature importance, which is not a score."""
    left, right = (frozenset(filter_by_type(operand.provenance.taints, MetricTaint)) for operand in operation.args)
    if left and right and left != right:
        return Provenance(provenance.rows, provenance.taints - left - right)
    return provenance
