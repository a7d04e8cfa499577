"""The leaks that `experiment` injects. Each changes one aspect of a clean split."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler, TargetEncoder

from leaktight.core import CheckSkipped, Rule
from leaktight.evaluation.injection.experiment_split import ExperimentSplit, make_clean_fold
from leaktight.evaluation.pipelines import build_feature_selector, build_resampler
from leaktight.evaluation.task import EvaluationTask
from leaktight.rules import (
    duplicate_rows,
    fitted_before_split,
    giveaway_feature,
    group_overlap,
    near_duplicates,
    resampled_before_split,
    scored_on_training,
    target_encoding,
    target_in_features,
    time_overlap,
    tuned_on_test,
)
from leaktight.splitting.fold_constraints import FoldConstraints

# Percentages of the test rows, and the fraction of all rows, in Pavlova and Makarenkova's Titanic study.
_OVERLAP_PERCENTAGES = (25, 50, 90)
_DUPLICATED_FRACTION = 0.7
_PROXY_NOISE_RATE = 0.1  # Fraction of rows on which the injected feature differs from the target.
_MAX_SELECTED_FEATURES = 20  # Few enough that selection on a wide table of noise inflates the score.
_BALANCED_CLASS_RATIO = 0.9  # Smallest over largest class size. From here on, nobody would resample.


@dataclass(frozen=True)
class LeakInjector:
    """`inject_leak` raises `CheckSkipped` if the leak does not apply to the table.

    `rules` are those by which an audit should detect the leak. There are none if it leaves no trace in the data.
    """

    name: str
    label: str
    inject_leak: Callable[[ExperimentSplit], ExperimentSplit]
    rules: tuple[Rule, ...] = ()


def list_injectors(task: EvaluationTask) -> list[LeakInjector]:
    """Return the clean run, and then every leak. The names are public, as JSON values."""
    duplicates, preprocessing = (duplicate_rows.RULE,), (fitted_before_split.RULE,)
    proxy_rules = (target_in_features.RULE, giveaway_feature.RULE)
    overlaps = [
        LeakInjector(
            f"{action}-{percentage}",
            f"{percentage}% of test {action} to training",
            partial(_add_test_rows_to_train, fraction=percentage / 100, remove_from_test=action == "moved"),
            duplicates if action == "copied" else (),
        )
        for action in ("copied", "moved")
        for percentage in _OVERLAP_PERCENTAGES
    ]
    return [
        LeakInjector("clean", "Clean", lambda split: split),
        *overlaps,
        LeakInjector("duplicates", f"{_DUPLICATED_FRACTION:.0%} of rows duplicated", _add_duplicates, duplicates),
        LeakInjector("target-feature", "A feature points to the target", _add_target_proxy, proxy_rules),
        LeakInjector("scaling", "Scaled before the split", _scale_all_rows, preprocessing),
        LeakInjector("imputing", "Imputed before the split", _impute_all_rows, preprocessing),
        LeakInjector(
            target_encoding.RULE.name, "Target-encoded before the split", _encode_all_rows, (target_encoding.RULE,)
        ),
        LeakInjector("selection", "Selected before the split", _select_features_on_all_rows),
        LeakInjector("oversampling", "SMOTE before the split", _apply_smote, (resampled_before_split.RULE,)),
        LeakInjector("undersampling", "Undersampled before the split", _apply_undersampling),
        LeakInjector(
            scored_on_training.RULE.name, "Scored on training rows", lambda split: replace(split, test=split.train)
        ),
        LeakInjector(tuned_on_test.RULE.name, "Tuned on the test rows", partial(replace, tunes_on_test=True)),
        *_iter_constraint_injectors(task),
    ]


def _iter_constraint_injectors(task: EvaluationTask) -> Iterator[LeakInjector]:
    """Yield the leaks that ignore the table's own time order or groups."""
    constraints = task.constraints
    if constraints.times is not None:
        ignore_times = partial(_replace_fold, constraints=replace(constraints, times=None))
        yield LeakInjector("shuffled-time", "Time series shuffled", ignore_times, (time_overlap.RULE,))
    ignore_groups = partial(_replace_fold, constraints=replace(constraints, groups=np.arange(len(constraints.y))))
    if task.entity_columns:
        yield LeakInjector("split-entities", "Entities split", ignore_groups, (group_overlap.RULE,))
    elif task.links:
        rules = (duplicate_rows.RULE, near_duplicates.RULE, group_overlap.RULE)
        yield LeakInjector("split-copies", "The table's own duplicates split", ignore_groups, rules)


def _add_test_rows_to_train(split: ExperimentSplit, fraction: float, *, remove_from_test: bool) -> ExperimentSplit:
    leaked, remaining = np.split(split.create_rng().permutation(split.test), [int(len(split.test) * fraction)])
    return replace(split, train=np.r_[split.train, leaked], test=remaining if remove_from_test else split.test)


def _add_duplicates(split: ExperimentSplit) -> ExperimentSplit:
    used_rows = np.r_[split.train, split.test]
    duplicated = split.create_rng().permutation(used_rows)[: round(len(used_rows) * _DUPLICATED_FRACTION)]
    rows = np.r_[np.arange(len(split.y)), duplicated]
    return split.with_extended_rows(split.X[rows], split.y[rows], rows)


def _add_target_proxy(split: ExperimentSplit) -> ExperimentSplit:
    """Add a copy of the target in which some rows have another class, or another row's value."""
    rng, y, class_count = split.create_rng(), split.y, len(split.target.classes)
    wrong_values = (y + rng.integers(1, class_count, len(y))) % class_count if class_count else rng.permutation(y)
    is_wrong = rng.random(len(y)) < _PROXY_NOISE_RATE
    proxy = pl.Series(np.where(is_wrong, wrong_values, y))
    if class_count:
        proxy = "class " + proxy.cast(pl.Int64).cast(pl.String)
    name = "pointer"
    while name in split.X or name == split.target.name:
        name += "_"
    return replace(split, X=split.X.with_columns(proxy.alias(name)))


def _scale_all_rows(split: ExperimentSplit) -> ExperimentSplit:
    if not split.numeric_columns:
        raise CheckSkipped("no feature is numeric")
    # This includes the components of dates and vectors, since no later step scales them.
    names = [name for name, dtype in split.X.schema.items() if dtype.is_numeric()]
    return replace(_fit_on_all_rows(StandardScaler(), split, names), is_prescaled=True)


def _impute_all_rows(split: ExperimentSplit) -> ExperimentSplit:
    if not (names := [name for name in split.numeric_columns if split.X[name].is_nan().any()]):
        raise CheckSkipped("no number is missing")
    return _fit_on_all_rows(SimpleImputer(keep_empty_features=True), split, names)


def _encode_all_rows(split: ExperimentSplit) -> ExperimentSplit:
    if not (names := [column.name for column in split.columns if column.kind == "category"]):
        raise CheckSkipped("no feature is categorical")
    return _fit_on_all_rows(TargetEncoder(target_type="continuous", smooth=0), split, names)


def _fit_on_all_rows(transformer: Any, split: ExperimentSplit, names: list[str]) -> ExperimentSplit:
    """Replace the columns `names` by the output of `transformer`, fitted on training and test rows together."""
    values, used_rows = split.X[names].to_numpy(), np.r_[split.train, split.test]
    transformed = transformer.fit(values[used_rows], split.y[used_rows]).transform(values)
    return replace(split, X=split.X.with_columns(pl.from_numpy(transformed, schema=names, orient="row")))


def _select_features_on_all_rows(split: ExperimentSplit) -> ExperimentSplit:
    X = split.encoded_X
    if X.width < 2:
        raise CheckSkipped("there is one feature")
    selector = build_feature_selector(min(_MAX_SELECTED_FEATURES, X.width // 2), split.target.task)
    selected = selector.fit(X.to_numpy(), split.y).get_support(indices=True)
    return replace(split, X=X[:, selected], columns=())


def _apply_smote(split: ExperimentSplit) -> ExperimentSplit:
    matrix, y = _build_class_resampler("smote", split).fit_resample(split.encoded_X.to_numpy(), split.y)
    X = pl.from_numpy(matrix, schema=split.encoded_X.columns, orient="row")
    source_indices = np.r_[split.source_indices, np.full(len(y) - len(split.y), -1)]
    return replace(split.with_extended_rows(X, y, source_indices), columns=())


def _apply_undersampling(split: ExperimentSplit) -> ExperimentSplit:
    retained, _ = _build_class_resampler("under", split).fit_resample(split.source_indices[:, None], split.y)
    return replace(split, train=np.intersect1d(split.train, retained), test=np.intersect1d(split.test, retained))


def _build_class_resampler(method: str, split: ExperimentSplit) -> Any:
    if not split.target.has_classes:
        raise CheckSkipped("the target has no classes")
    class_sizes = np.unique(split.y, return_counts=True)[1]
    if class_sizes.min() >= _BALANCED_CLASS_RATIO * class_sizes.max():
        raise CheckSkipped("the classes are balanced")
    return build_resampler(method, int(class_sizes.min()), split.seed)


def _replace_fold(split: ExperimentSplit, constraints: FoldConstraints) -> ExperimentSplit:
    train, test = make_clean_fold(constraints, split.seed)
    return replace(split, train=train, test=test)
