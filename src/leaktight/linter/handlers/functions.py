"""Dispatch of the functions and classes of libraries."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from leaktight.dataflow import ExplorationEvent, LineageStep, TransformFitEvent, TransformKind
from leaktight.dataflow.semantics import CallForm, Effect, arguments, get_effect, split_names
from leaktight.dataflow.semantics import estimators as catalog
from leaktight.linter.domain.conversion import as_table, extract_frame, get_strings
from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_summary, create_synthetic_table
from leaktight.linter.domain.joins import concat_columns, join_elementwise
from leaktight.linter.domain.lineage import EMPTY_LINEAGE, LineageFlag
from leaktight.linter.domain.rows import SymbolicRows, get_next_sequence_number
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import (
    NONE,
    AbstractEstimator,
    Constant,
    Container,
    UserInstance,
    Value,
    VariableScope,
)
from leaktight.linter.handlers import (
    estimators,
    files,
    frames,
    indexing,
    opaque,
    reshaping,
    scoring,
    splits,
    statistics,
    trainers,
    training,
    windows,
)

type FunctionHandler = Callable[[AbstractCall], Value | None]  # None means that the handler does not apply.

AXES_METHODS = split_names("plot scatter annotate text set_xlim set_ylim axhline axvline hlines vlines")
# Methods of objects of unknown class, such as a random generator or an Optuna study, that are handled as functions.
OPAQUE_OBJECT_METHODS = split_names("permutation choice shuffle optimize flow csv parquet load")
_TECHNICAL_INDICATOR_PACKAGES = split_names("talib ta pandas_ta")


def call_library_function(call: AbstractCall) -> Value:
    effect = get_effect(call.name, CallForm.FUNCTION)
    if call.package in catalog.PLOTTING_PACKAGES and effect is not Effect.PAIR_PLOT:
        return NONE if call.name == "show" else AbstractFrame()
    if effect in FUNCTION_HANDLERS and (result := FUNCTION_HANDLERS[effect](call)):
        return result
    if call.name.endswith("_loss") and call.package == "torch":
        return _handle_metric(call)
    if call.package in _TECHNICAL_INDICATOR_PACKAGES and (series := [item for item in call.operands if item.has_rows]):
        return windows.apply_trailing_window(call, join_elementwise(series))
    if trainers.is_trainer(call.package, call.name):
        return estimators.create_estimator(call, catalog.EstimatorRole.MODEL)
    if (role := catalog.get_estimator_role(call.name)) or _is_constructor(call, effect):
        return estimators.create_estimator(call, role)
    return files.handle_read(call) if call.package == "yfinance" else _call_as_method(call)


def _is_constructor(call: AbstractCall, effect: Effect | None) -> bool:
    if call.package == "statsmodels":
        return call.name[:1].isupper() or isinstance(call.get_argument(0, "formula"), Constant)
    if call.name in catalog.STOPPING_CALLBACKS:
        return True
    is_class = call.name[:1].isupper() and effect is not Effect.PRESERVE_LINEAGE
    return is_class and not any(operand.kind > ValueKind.UNKNOWN for operand in call.operands)


def _call_as_method(call: AbstractCall) -> Value:
    """Handle a function, such as `numpy.mean(x)`, as the method of that name of its first argument."""
    subject, effect = call.get_argument(0), get_effect(call.name, CallForm.FUNCTION)
    table = call.state.expression_frame
    if table and call.package in ("polars", "pyspark") and subject and get_strings(subject):
        subject = indexing.select_columns(table, subject)  # As in `pl.mean("age")`.
    frame = extract_frame(subject)
    if frame and effect in (Effect.CREATE_ARRAY, Effect.STACK) and isinstance(subject, Container):
        frame = frame if subject.has_known_items else _drop_per_item_fits(subject, frame)
    has_distinctive_name = effect in statistics.FITTING_EFFECTS or effect is Effect.ASSOCIATION
    if frame and (call.package in opaque.ROW_PRESERVING_PACKAGES or has_distinctive_name):
        if effect is Effect.EXTREMUM and len(call.args) > 1 and call.package == "builtins":
            return join_elementwise(call.operands)
        if not frames.is_method_only(call.name):
            return frames.call_frame_method(call.to_method_call(), frame)
    return opaque.call_opaque_function(call)


def _drop_per_item_fits(items: Container, frame: AbstractFrame) -> AbstractFrame:
    """Remove the steps fitted on a file that the loop filling `items` read: each file is one row of `frame`."""

    def is_across_rows(step: LineageStep) -> bool:
        sources = cast("SymbolicRows", step.rows).sources if isinstance(step, TransformFitEvent) else ()
        return not sources or any(source.sequence_number < items.sequence_number for source in sources)

    return frame.map_lineage(lambda lineage: lineage._replace(steps=frozenset(filter(is_across_rows, lineage.steps))))


def _handle_allocation(call: AbstractCall) -> Value | None:
    """Handle `zeros` and similar: only the shape of the first argument is used."""
    is_shaped_like_data = call.package in opaque.ROW_PRESERVING_PACKAGES and extract_frame(call.get_argument(0))
    return AbstractFrame() if is_shaped_like_data else None


def _handle_augment(call: AbstractCall) -> Value:
    result = _call_as_method(call)
    return result.with_flag(LineageFlag.AUGMENTED) if isinstance(result, AbstractFrame) else result


def _handle_pair_plot(call: AbstractCall) -> Value:
    call.state.events.append(ExplorationEvent(call.span, call.get_table(0, "data").rows))
    return AbstractFrame()


def _handle_feature_scoring(call: AbstractCall) -> Value:
    """Handle a function that scores the features in its second argument."""
    features_argument = arguments.FEATURES.with_offset(1)
    step = statistics.create_manual_fit(call, call.get_table(features_argument), TransformKind.SELECTION)
    step.table_name = call.get_argument_text(features_argument, default="X").partition("[")[0]
    return create_summary(steps=[step])


def _handle_metric(call: AbstractCall) -> Value:
    operands = call.operands
    lineage = join_elementwise(operands).lineage if operands else EMPTY_LINEAGE
    if not lineage.scores and len(call.args) == 2 and all(operand.kind is ValueKind.TABLE for operand in operands):
        return _handle_feature_scoring(call)  # The metric compares a feature with the labels.
    is_curve = get_effect(call.name, CallForm.FUNCTION) is Effect.METRIC_CURVE
    result = scoring.emit_metric(call, lineage, is_curve=is_curve)
    # The maximum of a confusion matrix is not a selection among scores.
    return create_summary() if call.name.endswith("confusion_matrix") else result


def _handle_column_expression(call: AbstractCall) -> Value:
    state = call.state
    if state.expression_frame is None and state.placeholder_frame is None:
        state.placeholder_frame = AbstractFrame(kind=ValueKind.TABLE)
    frame = state.expression_frame or as_table(state.placeholder_frame)
    if not call.args:
        return frame.copy_with()
    if call.name == "exclude":
        return reshaping.handle_drop(call, frame)
    return indexing.select_columns(frame, Container(call.args) if len(call.args) > 1 else call.args[0]).copy_with()


def _handle_bin(call: AbstractCall) -> Value:
    """Handle `cut`. Equal-width bins are fitted to the range of the data, and explicit edges are not."""
    frame = call.get_table(0, "x").with_flag(LineageFlag.COARSENED)
    if isinstance(call.get_argument(arguments.BINS), Constant):
        return statistics.handle_fitting_function(call, frame)
    return join_elementwise([frame, *call.operands[1:]])


def _handle_normalize(call: AbstractCall) -> Value:
    frame = call.get_table(arguments.FEATURES)
    return statistics.handle_fitting_function(call, frame) if call.get_constant("axis") == 0 else frame.copy_with()


def _handle_crosstab(call: AbstractCall) -> Value:
    operands = call.operands or [AbstractFrame()]
    if (lineage := join_elementwise(operands).lineage).scores:
        scoring.emit_metric(call, lineage)
        return create_summary()
    return statistics.aggregate_by_group(call, concat_columns(operands))


def _handle_value_counts(call: AbstractCall) -> Value:
    """Handle `Counter` and `bincount`."""
    frame = extract_frame(call.get_argument("weights", 0))
    if frame is None or frame.kind is not ValueKind.TABLE or frame.is_loop_item:
        return frame.copy_with() if frame else Container([], [])
    return statistics.aggregate_by_group(call, frame)


def _handle_find_indices(call: AbstractCall) -> Value:
    """Handle `where` and `nonzero`. Given only a mask, they return the indices of its true rows."""
    mask = extract_frame(call.get_argument(0))
    if mask and mask.column_name and len(call.args) == 3 and len(call.operands) == 1:  # `where(mask, "yes", "no")`.
        return mask.to_series(mask.lineage._replace(constants=frozenset()), mask.column_name)
    if len(call.args) != 1 or mask is None or mask.kind is not ValueKind.TABLE or mask.is_loop_item:
        return opaque.call_opaque_function(call)
    rows = indexing.apply_mask(call, mask, mask, call.args[0], mask.column_names).rows
    indices = AbstractFrame(rows, ValueKind.ROW_INDICES)
    return Container([indices]) if call.name in ("where", "nonzero") else indices


def _handle_delete(call: AbstractCall) -> Value:
    frame, selector = call.get_table(0), call.get_argument(1, "obj") or NONE
    if statistics.is_row_wise(call, 2):
        return reshaping.drop_columns(call, frame, selector)
    return indexing.drop_rows(call, frame, extract_frame(selector) or AbstractFrame())


def _handle_subset(call: AbstractCall) -> Value:
    indices = call.get_argument(1, "indices") or NONE
    subscript = indexing.Subscript([indices], indices, is_row_indexer=True)
    return indexing.read_subscript(call, call.get_table(arguments.DATASET_FEATURES), subscript)


def _handle_data_loader(call: AbstractCall) -> Value:
    dataset, sampler = call.get_table(arguments.DATASET_FEATURES), call.get_argument("sampler", "batch_sampler")
    return dataset if sampler is None or sampler == NONE else _handle_subset(call.with_arguments(dataset, sampler))


def _handle_copy(call: AbstractCall) -> Value:
    original = call.get_argument(0) or NONE
    if isinstance(original, AbstractEstimator):
        members = [
            UserInstance(member.user_class, VariableScope(dict(member.scope.variables)))
            if isinstance(member, UserInstance)
            else member
            for member in original.nested_estimators
        ]
        copy = replace(original, nested_estimators=members)
        return replace(copy, fit=None, transform_fit=None) if call.name == "clone" else copy
    if isinstance(original, Container):
        return original.copy_items()
    return original.copy_with() if isinstance(original, AbstractFrame) else original


def _handle_read_image(call: AbstractCall) -> Value:
    """Treat a single image, read outside any loop, as a demonstration input and not as a test set."""
    is_in_loop = call.state.loops or any(path.is_loop_item for path in call.operands)
    return opaque.call_opaque_function(call) if is_in_loop else create_synthetic_table()


def _handle_date_range(call: AbstractCall) -> Value:
    dates = AbstractFrame(kind=ValueKind.TABLE).with_flag(LineageFlag.DATE)
    windows.mark_time_order(dates)
    return dates


def _handle_create_frame(call: AbstractCall) -> Value:
    frame = reshaping.construct_frame(call)
    windows.mark_date_index(frame, call.get_argument("index"))
    return frame


def _to_function_handler(handler: frames.MethodHandler) -> FunctionHandler:
    return lambda call: handler(call.to_method_call(), call.get_table(0, "left", "data", "dataset"))


def _limit_to_boosters(handler: FunctionHandler) -> FunctionHandler:
    return lambda call: handler(call) if call.package in catalog.BOOSTING_PACKAGES else None


FUNCTION_HANDLERS: dict[Effect, FunctionHandler] = {
    **dict.fromkeys([Effect.ALLOCATE, Effect.ALLOCATE_FILLED, Effect.ALLOCATE_LIKE], _handle_allocation),
    **dict.fromkeys([Effect.APPEND, Effect.CONCAT], reshaping.handle_concat),
    **dict.fromkeys([Effect.BIN_COUNT, Effect.COUNT_VALUES], _handle_value_counts),
    **dict.fromkeys([Effect.COPY, Effect.SERIALIZE], _handle_copy),
    **dict.fromkeys([Effect.DISPLAY_PREDICTIONS, Effect.METRIC, Effect.METRIC_CURVE], _handle_metric),
    **dict.fromkeys([Effect.FETCH_DATASET, Effect.FETCH_PRICES], files.handle_read),
    **dict.fromkeys([Effect.READ_OBJECT, Effect.READ_TABLE], files.handle_read),
    Effect.ARRAY_SPLIT: splits.handle_array_split,
    Effect.AUGMENT: _handle_augment,
    Effect.BIN: _handle_bin,
    Effect.COLUMN_EXPRESSION: _handle_column_expression,
    Effect.CREATE_DATASET: estimators.handle_dataset,
    Effect.CREATE_FRAME: _handle_create_frame,
    Effect.CREATE_GRID: lambda call: create_synthetic_table(),
    Effect.CREATE_INDICES: splits.handle_row_indices,
    Effect.CREATE_LOADER: _handle_data_loader,
    Effect.CROSS_VALIDATE: training.handle_cross_validate,
    Effect.CROSS_VALIDATE_BOOSTER: _limit_to_boosters(training.handle_cross_validate),
    Effect.CROSSTAB: _handle_crosstab,
    Effect.DATE_RANGE: _handle_date_range,
    Effect.DELETE: _handle_delete,
    Effect.DISPLAY_ESTIMATOR: estimators.handle_score_display,
    Effect.FIND_INDICES: _handle_find_indices,
    Effect.MERGE: _to_function_handler(reshaping.handle_merge),
    Effect.NORMALIZE: _handle_normalize,
    Effect.OPEN: files.handle_open,
    Effect.OPTIMIZE: training.handle_optimize,
    Effect.PAIR_PLOT: _handle_pair_plot,
    Effect.PERMUTATION_IMPORTANCE: _handle_feature_scoring,
    Effect.RANDOM_SPLIT: _to_function_handler(splits.handle_random_split),
    Effect.READ_IMAGE: _handle_read_image,
    Effect.REPEAT: _to_function_handler(splits.handle_repeat),
    Effect.RESAMPLE: splits.handle_resample,
    Effect.SHUFFLE: splits.handle_shuffle,
    Effect.SLICE_ITERATOR: lambda call: call.select_subset(
        call.get_table(0).copy_with(loop_sequence_number=0), get_next_sequence_number()
    ),
    Effect.SUBSET: _handle_subset,
    Effect.TRAIN_BOOSTER: _limit_to_boosters(training.handle_train_booster),
    Effect.TRAIN_TEST_SPLIT: splits.handle_train_test_split,
    Effect.WRITE_OBJECT: files.handle_write_function,
}
