"""The fixes of code findings: one line of advice, then corrected code that uses the user's variable names."""

import re

from leaktight.dataflow.events import FitEvent, ResampleEvent, ScoreEvent, ScoreKind, TransformFitEvent, TransformKind

CLASS_CONDITIONAL_FIX = (
    "compute it on the training rows only, and do not choose a row's value by its target, which a new row does not have"
)
_VARIABLE = re.compile(r"(?<![\w.])(?:self\.)?[^\W\d]\w*\b(?![(=])")  # Not an attribute, a function or a keyword.
_SUBSCRIPT_OR_STRING = re.compile(r"\[.*?]|'.*?'|\".*?\"")
_TRUNCATION_SUFFIX = "..."  # Long source text is cut, and then cannot be used as code.
_TRAIN_INDEX, _TEST_INDEX = 0, 1  # Indices into a (train, test) pair of names.


def _join_lines(*lines: str) -> str:
    return "\n".join(lines)


def _is_assignable(source_text: str) -> bool:
    return all(name.isidentifier() for name in source_text.split("."))


def _get_assignable_name(source_text: str, default: str) -> str:
    return source_text if _is_assignable(source_text) else default


def _get_feature_variables(score: ScoreEvent) -> tuple[str, str]:
    """Return distinct variable names for the training and test features of `score`."""
    train = _get_assignable_name(score.fit.inputs.name, "X_train")
    test = _get_assignable_name(score.inputs.name, "X_test")
    return ("X_train", "X_test") if train == test else (train, test)


def _get_feature_expressions(score: ScoreEvent) -> tuple[str, str]:
    """Return the source text of the training and test features of `score`, if it is usable as code."""
    train, test = score.fit.inputs.name, score.inputs.name
    is_usable = train != test and not any(text.endswith(_TRUNCATION_SUFFIX) for text in (train, test))
    return (train, test) if is_usable and not score.is_internal_split else _get_feature_variables(score)


def _get_table_names(score: ScoreEvent) -> tuple[str, str]:
    """Return the tables that the training and test features come from: `train` for `train[columns]`."""
    texts = score.fit.inputs.name, score.inputs.name
    if all(map(_is_assignable, texts)):
        return _get_feature_variables(score)
    train_names, test_names = (_VARIABLE.findall(_SUBSCRIPT_OR_STRING.sub(" ", text)) for text in texts)
    train = next((name for name in train_names if name not in test_names), None)
    test = next((name for name in test_names if name not in train_names), None)
    return (train, test) if train and test else _get_feature_expressions(score)


def _format_explicit_split(score: ScoreEvent) -> list[str]:
    """Return the lines that replace Keras' `validation_split`, if `score` comes from one."""
    if not score.is_internal_split:
        return []
    (train, test), fit = _get_feature_variables(score), score.fit
    labels = _get_assignable_name(fit.target_name, "y_train")
    return [
        f"# Fit with `validation_data=({test}, y_valid)` instead of `validation_split`.",
        f"{train}, {test}, {labels}, y_valid = train_test_split({fit.inputs.name}, {fit.target_name})",
    ]


def _format_pipeline(transformer: str, score: ScoreEvent, package: str) -> list[str]:
    """Return the lines that move `transformer` inside the folds of `score`, with the pipeline of `package`."""
    if score.kind is not ScoreKind.SEARCH:
        pipeline = f"make_pipeline({transformer}, {score.fit.name})"
        return [
            f"from {package}.pipeline import make_pipeline",
            f"cross_val_score({pipeline}, {score.inputs.name}, {score.fit.target_name})",
        ]
    model = f"{_get_assignable_name(score.fit.name, 'search')}.estimator"
    return [
        f"from {package}.pipeline import Pipeline",
        "# Prefix the name of each searched hyperparameter with `model__`.",
        f'{model} = Pipeline([("step", {transformer}), ("model", {model})])',
    ]


def _format_manual_fit(step: TransformFitEvent, score: ScoreEvent) -> list[str]:
    """Return the lines that compute the manual statistic `step` on the training rows."""
    if not step.table_name or step.name.endswith(_TRUNCATION_SUFFIX):
        return []
    train = _get_table_names(score)[_TRAIN_INDEX]
    if train == score.fit.inputs.name and step.columns & score.fit.target_columns:
        train = f"{step.table_name}.loc[{train}.index]"  # The features lack the target column.
    # `transform` returns one value per training row, which cannot be applied to other rows.
    code = re.sub(r"""\.transform\(["'](\w+)["']\)$""", r".\1()", step.name)
    table_pattern = rf"(?<![\w.'\"]){re.escape(step.table_name)}(?![\w'\"])"
    return [*_format_explicit_split(score), f"learned = {re.sub(table_pattern, lambda _: train, code)}"]


def _format_transform_call(
    step: TransformFitEvent, method: str, score: ScoreEvent, subset_index: int, suffix: str = ""
) -> str:
    """Return the line that applies `method` to subset `subset_index` of the split. `suffix` holds further arguments."""
    subscript = step.column_subscript
    argument = (
        _get_table_names(score)[subset_index] + subscript
        if subscript
        else _get_feature_expressions(score)[subset_index]
    )
    preserves_columns = step.kind in (TransformKind.SCALE, TransformKind.FILL, TransformKind.TARGET_MEANS)
    encodes_one_column = step.kind is TransformKind.CODES and subscript.startswith(("['", '["'))
    overwrites_argument = subscript and (preserves_columns or encodes_one_column)
    target = argument if overwrites_argument else _get_feature_variables(score)[subset_index]
    return f"{target} = {method}({argument}{suffix})"


def _format_transformer_fit(step: TransformFitEvent, score: ScoreEvent) -> list[str]:
    """Return the lines that fit the transformer of `step` on the training rows, and apply it to the test rows."""
    name = _get_assignable_name(step.name, "step")
    is_supervised = step.kind in (TransformKind.SELECTION, TransformKind.TARGET_MEANS)
    labels_argument = f", {score.fit.target_name}" if is_supervised else ""
    return [
        *_format_explicit_split(score),
        *([] if name == step.name else [f"{name} = {step.name}"]),
        _format_transform_call(step, f"{name}.fit_transform", score, _TRAIN_INDEX, labels_argument),
        _format_transform_call(step, f"{name}.transform", score, _TEST_INDEX),
    ]


def _is_grouped_by_target(step: TransformFitEvent, score: ScoreEvent) -> bool:
    return bool(score.fit.target_columns) and score.fit.target_columns <= set(step.group_keys)


def format_train_only_fix(step: TransformFitEvent, score: ScoreEvent) -> str:
    """Return the fix for a `step` that was fitted on both the training rows and the rows of `score`."""
    if _is_grouped_by_target(step, score):
        return CLASS_CONDITIONAL_FIX
    if score.is_cross_validated:
        return _format_per_fold_fix(step, score)
    train, test = _get_table_names(score)
    if step.kind is TransformKind.OUTLIERS:
        return f"split first, then find outliers in `{train}` only, and keep every row of `{test}`"
    if step.is_manual:
        advice = f"split first, compute it on `{train}` only, and use that one result for `{test}` too"
        return _join_lines(advice, *_format_manual_fit(step, score))
    advice = f"split first, then fit `{step.name}` on `{_get_feature_expressions(score)[_TRAIN_INDEX]}` only"
    return advice if step.kind is TransformKind.MODEL else _join_lines(advice, *_format_transformer_fit(step, score))


def _format_per_fold_fix(step: TransformFitEvent, score: ScoreEvent) -> str:
    if step.is_manual or step.kind in (TransformKind.OUTLIERS, TransformKind.MODEL):
        return "compute it inside each fold, from that fold's training rows, as a pipeline step"
    advice = f"move `{step.name}` into a pipeline, so that each fold fits it on its own training rows"
    return _join_lines(advice, *_format_pipeline(step.name, score, "sklearn"))


def format_reuse_fit_fix(step: TransformFitEvent, score: ScoreEvent) -> str:
    """Return the fix for a `step` that was fitted again on the rows of `score`."""
    if _is_grouped_by_target(step, score):
        return CLASS_CONDITIONAL_FIX
    if step.is_manual:
        train, test = _get_table_names(score)
        advice = f"compute it on `{train}`, and use that one result for `{test}` too"
        return _join_lines(advice, *_format_manual_fit(step, score))
    train, test = _get_feature_expressions(score)
    advice = f"keep the transformer that was fitted on `{train}`, and only apply it to `{test}`"
    code_lines = _format_transformer_fit(step, score)
    return _join_lines(advice, *(code_lines[-1:] if _is_assignable(step.name) else code_lines))


def format_resampling_fix(step: ResampleEvent, score: ScoreEvent) -> str:
    """Return the fix for a resampling `step` that precedes the split of `score`."""
    # `step.name` is a sampler variable, a sampler's constructor call, or an expression that resamples by hand.
    is_sampler = _is_assignable(step.name) or re.match(r"[\w.]*[A-Z]\w*\(", step.name)
    if score.is_cross_validated:
        advice = "resample inside each fold, with imbalanced-learn's pipeline on the raw rows"
        if is_sampler:
            return _join_lines(advice, *_format_pipeline(step.name, score, "imblearn"))
        direction = "Over" if step.adds_rows else "Under"
        import_line = f"from imblearn.{direction.lower()}_sampling import Random{direction}Sampler"
        return _join_lines(advice, import_line, *_format_pipeline(f"Random{direction}Sampler()", score, "imblearn"))
    train, test = _get_feature_expressions(score) if is_sampler else _get_table_names(score)
    labels = _get_assignable_name(score.fit.target_name, "y_train")
    outputs = f"{_get_feature_variables(score)[_TRAIN_INDEX]}, {labels}"
    inputs = outputs if score.is_internal_split else f"{train}, {score.fit.target_name}"
    return _join_lines(
        f"split first, then resample `{train}` only, and leave `{test}` as it is",
        *_format_explicit_split(score),
        *([f"{outputs} = {step.name}.fit_resample({inputs})"] if is_sampler else []),
    )


def format_drop_target_fix(fit: FitEvent, scores: list[ScoreEvent]) -> str:
    """Return the fix that drops `fit.target_features` from the inputs of `fit` and of its `scores`."""
    columns = list(fit.target_features)
    if any(re.fullmatch(r"column -?\d+", column) for column in columns):
        return "leave it out of the features"  # It was selected by position, so it has no name to drop.
    names = dict.fromkeys([fit.inputs.name, *(score.inputs.name for score in scores if score.fit is fit)])
    code_lines = (f"{name} = {name}.drop(columns={columns!r})" for name in names if _is_assignable(name))
    return _join_lines("drop it from the features", *code_lines)


def format_validation_fix(score: ScoreEvent) -> str:
    """Return the fix for a selection that was made on the test rows of `score`."""
    train, test = _get_feature_expressions(score)
    return _join_lines(
        f"choose on validation rows taken from `{train}`, then score `{test}` once",
        f"X_fit, X_valid, y_fit, y_valid = train_test_split({train}, {score.fit.target_name})",
    )
