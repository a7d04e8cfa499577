"""Objects with `fit`, `transform` and `predict`."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from leaktight.dataflow import ScoreEvent, ScoreKind, TransformFitEvent, TransformKind
from leaktight.dataflow.semantics import CallForm, Effect, arguments, get_effect, get_names, split_names
from leaktight.dataflow.semantics import estimators as catalog
from leaktight.dataflow.semantics.arguments import FEATURES
from leaktight.dataflow.semantics.estimators import EstimatorRole
from leaktight.linter.domain.conversion import as_table, extract_frame, flatten_values
from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_summary
from leaktight.linter.domain.lineage import LineageFlag
from leaktight.linter.domain.rows import SymbolicRows
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import (
    NONE,
    AbstractEstimator,
    BoundMethod,
    Constant,
    Container,
    SliceValue,
    UserInstance,
    Value,
)
from leaktight.linter.handlers import input_columns, pipelines, scoring, splits, trainers, training

# An object of unknown class is an estimator if one of these is called on it.
ESTIMATOR_METHODS = get_names(Effect.FIT, Effect.FIT_TRANSFORM, Effect.FIT_RESAMPLE, Effect.PREDICT, Effect.SCORE)
_BINDABLE_METHODS = ESTIMATOR_METHODS | get_names(Effect.TRANSFORM, Effect.INVERSE_TRANSFORM)
_IMPORTANCE_ATTRIBUTES = split_names(
    "feature_importances_ coef_ feature_importance get_score get_feature_importance pvalues tvalues"
)
# These keywords name the target column of a model that takes a single table.
_TARGET_KEYWORDS = split_names("label target target_col target_column label_col duration_col")


def create_estimator(call: AbstractCall, role: EstimatorRole | None) -> AbstractEstimator:
    leaves = flatten_values(call.argument_values)
    members = [leaf for leaf in leaves if isinstance(leaf, AbstractEstimator | UserInstance)]
    estimator = AbstractEstimator(call.name, role, call.package, dict(call.keywords), members)
    if call.name == "FunctionTransformer":
        estimator.options["func"] = call.get_argument(arguments.FUNCTION) or NONE
    estimator.search = _find_source_search(call)
    if call.package == "statsmodels":
        estimator.role, estimator.constructor_data = EstimatorRole.MODEL, _get_statsmodels_data(call)
    estimator.input_columns = input_columns.infer_input_columns(call, estimator)
    if call.get_option(arguments.PREFIT) is True and members and isinstance(members[0], AbstractEstimator):
        estimator.transform_fit = _create_importance_fit(members[0])
    return estimator


def _find_source_search(call: AbstractCall) -> ScoreEvent | None:
    """Return the search that an argument of `call`, such as `**best_params_`, comes from."""
    scores = (score for operand in call.operands for score in operand.lineage.scores)
    return next((score for score in scores if score.kind is ScoreKind.SEARCH), None)


def _get_statsmodels_data(call: AbstractCall) -> AbstractFrame:
    """Return the features of a model that takes `(endog, exog)` or `(formula, data)`."""
    features = call.get_table(1, "exog", "data", 0)
    labels = call.get_argument(0, "endog", "formula")
    if isinstance(labels, AbstractFrame) and len(call.operands) > 1:
        return features.copy_with(labels=labels)
    return features.with_unknown_selection()


def get_estimator_attribute(call: AbstractCall, estimator: AbstractEstimator, name: str) -> Value:
    if name in ("best_estimator_", "bestModel", "booster_"):
        best = next(iter(estimator.library_estimators), estimator)
        role = EstimatorRole.PIPELINE if best.role is EstimatorRole.PIPELINE else EstimatorRole.MODEL
        return replace(best, role=role, fit=estimator.fit, search=estimator.search)
    if name == "best_params_" and estimator.search:
        return create_summary(scores=[estimator.search])
    if name in ("best_params_", "best_score_", "classes_", "history"):
        return create_summary()
    if name in ("alpha_", "C_") and estimator.name.endswith("CV") and (fit := estimator.fit):
        return create_summary(scores=[ScoreEvent(fit.span, fit, fit.inputs, ScoreKind.SEARCH)])
    if name == "embedding_" and (step := estimator.transform_fit):
        return AbstractFrame(cast("SymbolicRows", step.rows), ValueKind.TABLE).with_steps({step})
    if name == "oob_score_" and estimator.fit:
        scoring.emit_internal_score(call, estimator.fit, ScoreKind.METRIC)
    if name in _BINDABLE_METHODS:
        return BoundMethod(estimator, name)
    step = _create_importance_fit(estimator, is_manual=True) if name in _IMPORTANCE_ATTRIBUTES else None
    if estimator.role in (EstimatorRole.TRANSFORMER, EstimatorRole.PIPELINE) or name == "labels_":
        step = step or estimator.transform_fit
    return create_summary(steps=[step]) if step else AbstractFrame()


def slice_pipeline(pipeline: AbstractEstimator, selector: Value) -> Value:
    """Return `pipeline[selector]`. Only `[:-1]`, its preprocessing steps, is tracked."""
    if isinstance(selector, SliceValue) and selector.upper == Constant(-1):
        return replace(pipeline, nested_estimators=pipeline.nested_estimators[:-1], fit=None)
    return AbstractFrame()


def _create_importance_fit(model: AbstractEstimator, *, is_manual: bool = False) -> TransformFitEvent | None:
    """Return the feature selection step that the importances of `model` represent, if it is fitted."""
    fit = model.fit
    return TransformFitEvent(fit.span, TransformKind.SELECTION, fit.inputs.rows, fit.name, is_manual) if fit else None


def call_estimator_method(call: AbstractCall, estimator: AbstractEstimator) -> Value | None:
    """Return the result of a method of `estimator`, or None if the method is unknown."""
    if trainers.is_trainer(estimator.package, estimator.name):
        call = trainers.normalize_trainer_call(call, estimator)
    if effect := get_effect(call.name, CallForm.ESTIMATOR_METHOD):
        return ESTIMATOR_HANDLERS[effect](call, estimator)
    if call.name == "get_best_models":
        return Container([estimator], has_known_items=False)
    if call.name in _IMPORTANCE_ATTRIBUTES or call.name.startswith("get_"):
        return get_estimator_attribute(call, estimator, call.name)
    return None


def _handle_configure(call: AbstractCall, estimator: AbstractEstimator) -> Value:
    estimator.search = _find_source_search(call) or estimator.search
    return estimator


def _handle_fit(call: AbstractCall, estimator: AbstractEstimator) -> AbstractEstimator:
    features = _select_inputs(call, estimator, estimator.constructor_data or call.get_table(FEATURES))
    name = call.get_receiver_text(estimator.name)
    is_projection = estimator.role is EstimatorRole.MODEL and call.name == "fit_transform"
    kind = TransformKind.PROJECTION if is_projection else _get_transform_kind(estimator)
    has_labels = call.get_argument(arguments.LABELS) not in (None, NONE) or features.labels is not None
    has_labels |= not _TARGET_KEYWORDS.isdisjoint([*estimator.options, *call.keywords])

    estimator.transform_fit = estimator.fit = None
    wrapped_fits = [member.fit for member in estimator.library_estimators if member.fit]
    if estimator.role is None and wrapped_fits:  # A visualizer or an explainer of a model that is already fitted.
        estimator.fit = wrapped_fits[0]
        return estimator
    if kind and not features.is_loop_item:
        step = estimator.transform_fit = TransformFitEvent(call.span, kind, features.rows, name)
        step.is_cross_fitted = catalog.is_cross_fitting(estimator.package, estimator.name, call.name)
        step.column_subscript = input_columns.get_column_subscript(call, features)
        step.is_certain = estimator.role is not None or estimator.package == "sklearn"
    if _is_model(estimator, has_labels=has_labels) and call.name != "fit_transform":
        features = pipelines.add_custom_steps(call, estimator, features, is_fitting=True)
        training.train_model(call, estimator, features, name)
    elif estimator.role is EstimatorRole.PIPELINE:
        pipelines.apply_custom_steps(call, estimator.nested_estimators, features, is_fitting=True)
    return estimator


def _get_transform_kind(estimator: AbstractEstimator) -> TransformKind | None:
    """Return what `estimator` learns if it is used as a transformer, or None if it learns nothing."""
    options = estimator.options
    if estimator.role is EstimatorRole.TRANSFORMER:
        if options.get("strategy") == Constant("constant") or options.get("vocabulary") or options.get("categories"):
            return None
        if options.keys() & {"num_words", "nb_words"}:  # Keras' `Tokenizer` then keeps the most frequent words.
            return TransformKind.VOCABULARY
        return catalog.TRANSFORMER_KINDS[estimator.name]
    if estimator.role is EstimatorRole.PIPELINE:
        kinds = filter(None, map(_get_transform_kind, estimator.library_estimators))
        return max(kinds, key=_get_severity_key, default=None)
    return TransformKind.MODEL if estimator.role is None else None


def _get_severity_key(kind: TransformKind) -> tuple[bool, bool, bool]:
    return kind is TransformKind.TARGET_MEANS, kind is TransformKind.SELECTION, kind is not TransformKind.CODES


def _is_model(estimator: AbstractEstimator, *, has_labels: bool) -> bool:
    if estimator.role is EstimatorRole.PIPELINE:
        final_step = estimator.final_step
        return not isinstance(final_step, AbstractEstimator) or _is_model(final_step, has_labels=has_labels)
    if estimator.role is None:
        return has_labels or estimator.name in catalog.NETWORK_CLASSES
    return estimator.role in (EstimatorRole.MODEL, EstimatorRole.SEARCH)


def _handle_transform(call: AbstractCall, estimator: AbstractEstimator) -> Value:
    features = input_columns.select_input_columns(estimator, call.get_table(FEATURES))
    if estimator.fit and estimator.package == "pyspark":  # Spark's models predict with `transform`.
        return handle_predict(call, estimator)
    is_pipeline = estimator.role is EstimatorRole.PIPELINE
    members = estimator.nested_estimators if is_pipeline else [estimator]
    features = pipelines.apply_custom_steps(call, members, features, is_fitting=False)
    step = estimator.transform_fit or _create_importance_fit(estimator)
    if step and step.kind is TransformKind.MODEL and estimator.fit:
        step.kind = TransformKind.PROJECTION
    result = features.with_steps({step} if step else ())
    preserves_columns = step is None or step.kind in (TransformKind.SCALE, TransformKind.FILL, TransformKind.CODES)
    if is_pipeline or not preserves_columns:
        return result.with_flag(LineageFlag.COARSENED).with_unknown_selection()
    return result


def _select_inputs(call: AbstractCall, estimator: AbstractEstimator, table: AbstractFrame) -> AbstractFrame:
    return input_columns.select_input_columns(estimator, call.restrict_to_branch(table))


def _prepare_features(call: AbstractCall, model: AbstractEstimator, table: AbstractFrame) -> AbstractFrame:
    return pipelines.add_custom_steps(call, model, _select_inputs(call, model, table))


def handle_predict(call: AbstractCall, estimator: AbstractEstimator) -> Value:
    table, fit = call.get_table(FEATURES), estimator.fit
    if fit is None:  # Cluster labels and outlier flags are ordinary features.
        return table.to_series(table.lineage.detach_from_row().with_steps(filter(None, [estimator.transform_fit])))
    if call.get_argument(FEATURES) is None and estimator.constructor_data:
        if call.keywords:  # A forecast, such as `predict(start=..., end=...)`.
            return AbstractFrame()
        table = estimator.constructor_data
    name = call.get_argument_text(FEATURES, default="X")
    prediction = scoring.emit_prediction(call, fit, _prepare_features(call, estimator, table), name)
    if call.name.startswith("staged_"):
        return Container([prediction.with_flag(LineageFlag.COARSENED)], has_known_items=False)
    if not _can_be_test_set(table.rows, scoring.get_training_rows(fit)):
        call.state.events.pop()
    return prediction


def _can_be_test_set(rows: SymbolicRows, train_rows: SymbolicRows) -> bool:
    """Return False for a grid to plot, a literal example, or the single window from which a forecast starts."""
    is_windowed = any(partition.is_sliding for partition in train_rows.partitions) and rows.sources & train_rows.sources
    is_fixed_slice = rows.partitions and not any(partition.is_moving for partition in rows.partitions)
    return not (is_windowed and is_fixed_slice) and not all(source.is_synthetic for source in rows.sources)


def handle_score_display(call: AbstractCall) -> Value:
    """Handle scikit-learn's plots of a fitted model's scores, such as `RocCurveDisplay.from_estimator`."""
    model = call.get_argument(arguments.ESTIMATOR)
    plots_scores = call.name != "from_estimator" or call.get_receiver_text("").endswith(catalog.SCORE_DISPLAYS)
    if plots_scores and isinstance(model, AbstractEstimator) and model.fit:
        return _handle_score(call.to_method_call(), model)
    return AbstractFrame()


def _handle_score(call: AbstractCall, estimator: AbstractEstimator) -> Value:
    table = call.get_table(FEATURES)
    if estimator.fit is None:  # Spark's evaluators take a table of predictions.
        return scoring.emit_metric(call, table.lineage)
    features, name = _prepare_features(call, estimator, table), call.get_argument_text(FEATURES, default="X")
    return create_summary(scores=[scoring.emit_score(call, estimator.fit, features, ScoreKind.METRIC, name)])


def handle_dataset(call: AbstractCall) -> Value:
    """Handle `Dataset`, `DMatrix`, `TensorDataset` and similar, which store features with their labels."""
    first_argument = call.get_argument(arguments.DATASET_FEATURES)
    if call.name == "from_tensor_slices" and isinstance(first_argument, Container) and first_argument.has_known_items:
        return handle_dataset(call.with_arguments(*first_argument.values, name="Dataset"))
    features, labels = as_table(first_argument), extract_frame(call.get_argument(arguments.DATASET_LABELS))
    return features.copy_with(labels=labels if labels and labels.has_rows else features.labels)


ESTIMATOR_HANDLERS: dict[Effect, Callable[[AbstractCall, AbstractEstimator], Value | None]] = {
    Effect.CONFIGURE: _handle_configure,
    Effect.FIT: _handle_fit,
    Effect.FIT_RESAMPLE: splits.handle_fit_resample,
    Effect.FIT_TRANSFORM: lambda call, estimator: _handle_transform(call, _handle_fit(call, estimator)),
    Effect.GENERATE_FOLDS: splits.handle_splitter,
    Effect.INVERSE_TRANSFORM: lambda call, estimator: call.get_table(FEATURES).copy_with(),
    Effect.PREDICT: handle_predict,
    Effect.SCORE: _handle_score,
    Effect.TRANSFORM: _handle_transform,
}
