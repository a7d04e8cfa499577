"""Cross-validation: by a library function, inside a hyperparameter search, or in a loop over a splitter's folds."""

from dataclasses import replace
from typing import Any

from leaktight.dataflow import ScoreKind, SplitEvent
from leaktight.dataflow.semantics import arguments
from leaktight.dataflow.semantics.estimators import GROUP_SPLITTERS, SHUFFLING_SPLITTERS, EstimatorRole
from leaktight.tracing.handlers import scoring
from leaktight.tracing.handlers.random_sampling import is_time_series
from leaktight.tracing.provenance.estimator_introspection import get_attributes, get_role, has_internal_split
from leaktight.tracing.provenance.event_log import MetricTaint, PredictionTaint, TracedFit, TracedScore
from leaktight.tracing.provenance.operation import Operation
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.roles import FoldsRole
from leaktight.tracing.provenance.row_ids import RowSet
from leaktight.tracing.provenance.taints import ModelTables
from leaktight.tracing.provenance.value_types import get_kind

INTERNAL_SPLIT_REASON = "it holds out rows internally, where they cannot be tracked"


def create_split(
    operation: Operation, splitter: Any, table: Provenance, outer_split: SplitEvent | None = None
) -> SplitEvent:
    """Return the event of dividing `table` into folds with `splitter`, which may be any value of a `cv` parameter."""
    stored, class_name = operation.state.store.get_provenance(splitter), type(splitter).__name__
    is_shuffled = class_name in SHUFFLING_SPLITTERS or get_attributes(splitter).get("shuffle") is True
    is_grouped = class_name in GROUP_SPLITTERS
    if stored and type(stored.role) is FoldsRole:
        is_shuffled, is_grouped = stored.role.split.is_shuffled, stored.role.split.is_grouped
    rows, is_shuffled = RowSet(table.rows), is_shuffled and not is_grouped
    span = operation.hook.span
    return SplitEvent(span, rows, rows, rows, is_shuffled, is_grouped, is_time_series(table), outer_split)


def handle_cross_validate(operation: Operation) -> Provenance | None:
    estimator = operation.get_argument(arguments.ESTIMATOR)
    features = operation.get_table_argument(arguments.FEATURES.with_offset(1))
    if estimator is None or features is None:
        operation.report_untracked(scoring.UNTRACKED_INPUT_REASON)
        return None
    model, labels, log = estimator.value, operation.get_argument(arguments.LABELS.with_offset(1)), operation.state.log
    fit, tables = scoring.record_fit(operation, model, estimator.source_text, features, labels)
    outer_split = create_split(operation, operation.get_option(arguments.SPLITTER), features.provenance)
    log.add_event(outer_split)
    if get_role(model) is EstimatorRole.SEARCH:
        log.add_event(create_split(operation, get_attributes(model).get("cv"), features.provenance, outer_split))
    if has_internal_split(model):
        operation.report_untracked(INTERNAL_SPLIT_REASON)
    metric = record_fold_score(operation, fit, tables, ScoreKind.FOLDS)
    if operation.name != "cross_val_predict" or operation.result_row_count is None:
        return Provenance.from_taint(metric)
    return Provenance(features.rows, frozenset({PredictionTaint(metric.scores[0], tables, tables)}))


def record_fold_score(operation: Operation, fit: TracedFit, tables: ModelTables, kind: ScoreKind) -> MetricTaint:
    score = TracedScore(operation.hook.span, fit, fit.inputs, kind)
    scoring.record_evaluation(operation, score, tables, None)
    return MetricTaint((score,))


def handle_splitter(operation: Operation) -> Provenance | None:
    """Handle a splitter's `split` method."""
    if not (features := operation.get_table_argument(arguments.FEATURES)):
        return None
    split = create_split(operation, operation.require_receiver().value, features.provenance)
    return Provenance(role=FoldsRole(split, features.provenance.require_rows()))


def record_fold(operation: Operation, folds: FoldsRole, loop_values: tuple[Any, ...]) -> None:
    """Record a split if `loop_values` hold the training and test indices of one fold."""
    index_arrays = [value for value in loop_values if get_kind(value) == "array" and value.dtype.kind == "i"]
    if len(index_arrays) == 2:
        train_rows, test_rows = (RowSet(folds.rows[indices]) for indices in index_arrays)
        operation.state.log.add_event(replace(folds.split, train=train_rows, test=test_rows))
