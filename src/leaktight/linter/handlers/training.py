"""Training a model: with validation data, early stopping, a hyperparameter search or cross-validation."""

import re
from dataclasses import replace

from leaktight.dataflow import (
    FitEvent,
    ModelInput,
    ResampleEvent,
    ScoreEvent,
    ScoreKind,
    SelectionEvent,
    SplitEvent,
    TransformKind,
)
from leaktight.dataflow.semantics import arguments
from leaktight.dataflow.semantics import estimators as catalog
from leaktight.dataflow.semantics.estimators import EstimatorRole
from leaktight.linter.domain.conversion import as_table, extract_frame, flatten_values
from leaktight.linter.domain.frame import AbstractFrame, ColumnSelection, create_number, create_summary
from leaktight.linter.domain.lineage import LineageFlag
from leaktight.linter.domain.rows import RowPartition, get_next_sequence_number
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import (
    NONE,
    AbstractEstimator,
    BoundMethod,
    Constant,
    Container,
    PartialCall,
    UserFunction,
    UserInstance,
    Value,
)
from leaktight.linter.handlers import input_columns, pipelines, scoring, selection, splits

_REGRESSOR_NAME = re.compile(r"Regressor|LinearRegression|SVR|(Ridge|Lasso|ElasticNet)(CV)?$")


def train_model(call: AbstractCall, model: AbstractEstimator, features: AbstractFrame, name: str) -> None:
    """Emit the fit of `model`, which the code calls `name`, and the scores that `call` computes while fitting."""
    model.fit = fit = _emit_model_fit(call, model, features, name)
    if model.role is EstimatorRole.SEARCH:
        splits.emit_internal_folds(call, features, model.options.get("cv"))
        model.search = scoring.emit_score(call, fit, features, ScoreKind.SEARCH, fit.inputs.name)
    if call.get_constant("validation_split") and "validation_data" not in call.keywords:
        _emit_validation_split(call, fit)
    _emit_validation_scores(call, model, fit)


def _emit_model_fit(call: AbstractCall, model: AbstractEstimator, features: AbstractFrame, name: str) -> FitEvent:
    labels = extract_frame(call.get_argument(arguments.LABELS))
    if features.selection is ColumnSelection.NUMERIC and labels and _is_numeric_target(labels, model):
        features = features.copy_with(selection=ColumnSelection.ALL)
    if input_columns.can_drop_columns(model):
        features = features.with_unknown_selection()
    if model.name in catalog.NETWORK_CLASSES:  # An adapted preprocessing layer keeps its fitted state.
        layer_fits = {layer.transform_fit for layer in model.library_estimators if layer.transform_fit}
        features = features.with_steps(layer_fits)
    fit = scoring.emit_fit(call, name, features, labels)
    if model.search and model.role is not EstimatorRole.SEARCH:
        call.state.searches[fit] = model.search
    return fit


def _is_numeric_target(labels: AbstractFrame, model: AbstractEstimator) -> bool:
    """Return whether the source column of `labels` must be numeric, because a regressor takes it unconverted."""
    while model.role is not EstimatorRole.MODEL and model.nested_estimators:
        if not isinstance(final_step := model.final_step, AbstractEstimator):
            return False
        model = final_step
    is_encoded = any(step.kind is TransformKind.CODES for step in labels.lineage.transform_fits)
    is_converted = is_encoded or labels.lineage.has_flag(LineageFlag.COARSENED | LineageFlag.CONVERTED)
    return not is_converted and bool(_REGRESSOR_NAME.search(model.name))


def _emit_validation_split(call: AbstractCall, fit: FitEvent) -> None:
    """Emit the events of Keras' `validation_split`. Every step of the features precedes this split."""
    rows = scoring.get_training_rows(fit)
    validation_rows = scoring.emit_internal_score(call, fit, ScoreKind.VALIDATION).inputs.rows
    call.state.events.append(SplitEvent(call.span, rows, rows, validation_rows))
    oversampling_steps = (
        step for _, step in rows.selection_steps if isinstance(step, ResampleEvent) and step.adds_rows
    )
    if steps := fit.inputs.steps.union(oversampling_steps):
        partition = RowPartition(rows, call.span, is_random=True)
        inner_fit = replace(fit, inputs=ModelInput(rows.select_subset(partition), steps, fit.inputs.name))
        validation_inputs = ModelInput(rows.select_subset(partition, 1), steps, "X_valid")
        score = ScoreEvent(call.span, inner_fit, validation_inputs, ScoreKind.VALIDATION, is_internal_split=True)
        call.state.events.append(score)
        call.state.provisional_scores.append(score)


def _emit_validation_scores(call: AbstractCall, model: AbstractEstimator, fit: FitEvent) -> None:
    keyword = next((name for name in call.keywords if _strip_step_prefix(name) in catalog.VALIDATION_KEYWORDS), None)
    if keyword is None or call.keywords[keyword] == NONE:
        return
    name = _extract_first_variable(call.get_argument_text(keyword, default="X_valid"))
    tables = _get_validation_tables(call.keywords[keyword], can_be_list=keyword != "validation_data")
    scores = [scoring.emit_score(call, fit, table, ScoreKind.VALIDATION, name) for table in tables]
    held_out_scores = [score for score in scores if score.is_held_out]
    if held_out_scores and _uses_early_stopping(call, model):
        call.state.events.append(SelectionEvent(call.span, (held_out_scores[-1],), "the stopping point"))


def _strip_step_prefix(keyword: str) -> str:
    """Return the keyword that a pipeline passes to its step for `step__keyword`."""
    return keyword.rpartition("__")[2]


def _extract_first_variable(source_text: str) -> str:
    """Return the first name in the last tuple of `source_text`: `X_val` for `[(X, y), (X_val, y_val)]`."""
    last_tuple = source_text.rpartition("(")[2].lstrip("[")
    return last_tuple.partition(",")[0].strip("]) ") or "X_valid"


def _get_validation_tables(value: Value, *, can_be_list: bool) -> list[AbstractFrame]:
    """Return the feature tables of `(X, y)`, `[(X, y), ...]`, `[(matrix, "name"), ...]` or `[dataset, ...]`."""
    if not isinstance(value, Container):
        return [as_table(value)]
    pairs = [item for item in value.values if isinstance(item, Container) and item.values]
    if can_be_list and pairs:
        return [as_table(pair.values[0]) for pair in pairs]
    are_datasets = all(isinstance(item, AbstractFrame) and item.labels for item in value.values)
    return [as_table(item) for item in (value.values if are_datasets else value.values[:1])]


def _uses_early_stopping(call: AbstractCall, model: AbstractEstimator) -> bool:
    while model.role is EstimatorRole.PIPELINE and isinstance(final_step := model.final_step, AbstractEstimator):
        model = final_step
    options = model.options | {_strip_step_prefix(name): value for name, value in call.keywords.items()}
    for value in call.argument_values:
        if isinstance(value, Container) and value.keys:  # A booster's `params`.
            items = zip(value.keys, value.values, strict=True)
            options |= {str(key.value): item for key, item in items if isinstance(key, Constant)}
    if model.package == "catboost" and "use_best_model" not in options:
        return True  # Given validation data, CatBoost keeps its best iteration by default.
    if any(options.get(name, NONE) not in (NONE, Constant(False)) for name in catalog.STOPPING_KEYWORDS):
        return True
    return any(
        callback.name in catalog.STOPPING_CALLBACKS or callback.options.get("save_best_only") == Constant(True)
        for callback in get_callbacks(options)
    )


def get_callbacks(options: dict[str, Value]) -> list[AbstractEstimator]:
    callbacks = flatten_values([options.get("callbacks", NONE)])
    return [callback for callback in callbacks if isinstance(callback, AbstractEstimator)]


def handle_train_booster(call: AbstractCall) -> Value:
    """Handle `lightgbm.train` and `xgboost.train`."""
    model = AbstractEstimator("booster", EstimatorRole.MODEL, call.package)
    model.fit = scoring.emit_fit(call.with_arguments(), "booster", call.get_table(arguments.BOOSTER_DATASET), None)
    model.fit.inputs.name = call.get_argument_text(arguments.BOOSTER_DATASET, default="X")
    if validation_sets := call.get_argument(arguments.BOOSTER_VALIDATION_SETS):
        call.keywords.setdefault("evals", validation_sets)
    _emit_validation_scores(call, model, model.fit)
    return model


def handle_cross_validate(call: AbstractCall) -> Value:
    estimator = call.get_argument(arguments.ESTIMATOR)
    model = estimator if isinstance(estimator, AbstractEstimator) else AbstractEstimator("model")
    table = call.get_table(arguments.BOOSTER_DATASET, arguments.FEATURES.with_offset(1))
    features = input_columns.select_input_columns(model, table)
    features = pipelines.add_custom_steps(call, model, features, is_fitting=True, is_cross_validated=True)
    name = call.get_argument_text(arguments.ESTIMATOR, default="model")
    fit = _emit_model_fit(call.to_method_call(), model, features, name)
    outer_split = splits.emit_internal_folds(call, features, call.get_argument(arguments.SPLITTER))
    if model.role is EstimatorRole.SEARCH:
        splits.emit_internal_folds(call, features, model.options.get("cv"), outer_split)
    score = scoring.emit_score(call, fit, features, ScoreKind.FOLDS, fit.inputs.name)
    if call.name == "cross_val_predict":
        return scoring.create_prediction_frame(features, score)
    return create_summary(scores=[score])


def handle_optimize(call: AbstractCall) -> Value:
    """Handle the optimizers of Optuna, Hyperopt and SciPy as a loop that keeps the best value of the objective."""
    objective = call.get_argument(0, "func", "fn", "fun", "f")
    if isinstance(objective, UserFunction | PartialCall | BoundMethod | UserInstance):
        call.state.loops.append(get_next_sequence_number())
        scores = selection.get_metric_scores(call.call_function(objective, create_number()))
        selection.emit_running_best(call.state, call.span, scores)
        call.state.loops.pop()
    return AbstractFrame()
