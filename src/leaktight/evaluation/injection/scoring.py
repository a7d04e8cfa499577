"""Scoring of one split of an experiment, and its audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from leaktight.auditor.alarms import find_alarms
from leaktight.core import CheckSkipped, Rule, get_rules
from leaktight.evaluation.fitting import EstimatorSpec
from leaktight.evaluation.injection.experiment_split import ExperimentSplit
from leaktight.evaluation.pipelines import list_parameter_candidates
from leaktight.evaluation.task import EvaluationTask
from leaktight.modeling import Metric
from leaktight.splitting.fold_constraints import FoldConstraints
from leaktight.tables import FloatArray, IntArray, load_dataset

# Tuning on the test set simulates a short manual search: this many extra fits, each on a random subset of features.
_CANDIDATE_COUNT = 8
_CANDIDATE_FEATURE_FRACTION = 0.7


@dataclass(frozen=True)
class SplitScores:
    scores: tuple[float, ...]  # One per metric.
    test_row_count: int


def score_split(split: ExperimentSplit, estimator: Any, metrics: list[Metric]) -> SplitScores:
    """Fit the encoders and `estimator` on the training rows. With `tunes_on_test`, return each metric's best score."""
    y_train, y_test = split.y[split.train], split.y[split.test]
    if not len(y_test) or len(np.unique(y_train)) < 2:
        raise CheckSkipped("too few rows are left")
    encoder = split.build_encoder()
    X_train = encoder.fit_transform(split.X[split.train], y_train)
    X = np.vstack([X_train, encoder.transform(split.X[split.test])])
    train, test = np.split(np.arange(len(X)), [len(X_train)])
    constraints = FoldConstraints.from_independent_rows(np.r_[y_train, y_test])

    def compute_scores(candidate: Any, features: FloatArray) -> tuple[float, ...]:
        spec = EstimatorSpec(candidate, features, split.target, split.seed)
        fitted = spec.fit_rows(train, constraints)
        return tuple(metric(y_test, spec.predict_rows(fitted, test, metric)) for metric in metrics)

    candidate_scores = [compute_scores(estimator, X)]
    if split.tunes_on_test:
        candidates = _list_candidates(estimator, X.shape[1], split.create_rng())
        candidate_scores += [compute_scores(candidate, X[:, columns]) for candidate, columns in candidates]
    by_metric = zip(metrics, zip(*candidate_scores, strict=True), strict=True)
    best_scores = tuple(max(scores) if metric.higher_is_better else min(scores) for metric, scores in by_metric)
    return SplitScores(best_scores, len(test))


def audit_split(split: ExperimentSplit, rules: Sequence[Rule], task: EvaluationTask) -> list[str]:
    """Return the names of those `rules` that raise an alarm on `split`, with no group or time declared."""
    target = task.target
    table = _restore_original_columns(split, task).with_columns(pl.Series(target.name, split.y))
    train, test = table[split.train], table[split.test]
    dataset = load_dataset(train, test=test, target=target.name, task=target.task, seed=split.seed)
    alarm_rules = {finding.rule for finding in find_alarms(dataset, get_rules())}
    return [rule.name for rule in rules if rule.name in alarm_rules]


def _list_candidates(estimator: Any, column_count: int, rng: np.random.Generator) -> list[tuple[Any, IntArray]]:
    """Return clones of `estimator` with other hyperparameters, each with the indices of its feature columns."""
    grid = list_parameter_candidates(estimator) or [{}]
    subset_size = max(1, round(column_count * _CANDIDATE_FEATURE_FRACTION))
    return [
        (clone(estimator).set_params(**grid[index % len(grid)]), rng.permutation(column_count)[:subset_size])
        for index in range(_CANDIDATE_COUNT)
    ]


def _restore_original_columns(split: ExperimentSplit, task: EvaluationTask) -> pl.DataFrame:
    """Return `split.X` with dates and vectors unflattened, and with the entity and time columns."""
    if (split.source_indices < 0).any():  # Synthetic rows have no original values.
        return split.X
    flattened = [column.name for column in split.columns if column.name not in split.X]
    restored = dict.fromkeys([*flattened, *task.entity_columns, *filter(None, [task.time_column])])
    prefixes = tuple(f"{name}[" for name in flattened)
    table = split.X.drop(name for name in split.X.columns if name.startswith(prefixes))
    return table.with_columns(
        task.sample.get_series(name).gather(split.source_indices).alias(name) for name in restored
    )
