"""The steps of `experiment`: prepare clean splits, inject each leak into each, and collect the scores."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer

from leaktight.core import CheckSkipped
from leaktight.core.formatting import format_count, format_names
from leaktight.evaluation.estimator_specs import build_final_estimator
from leaktight.evaluation.injection.experiment_split import ExperimentSplit, make_clean_fold
from leaktight.evaluation.injection.injectors import LeakInjector, list_injectors
from leaktight.evaluation.injection.result import Experiment, Outcome
from leaktight.evaluation.injection.scoring import SplitScores, audit_split, score_split
from leaktight.evaluation.inputs import compute_vector_widths, flatten_columns
from leaktight.evaluation.parallel import run_parallel, validate_jobs
from leaktight.evaluation.task import EvaluationTask, TaskOptions, prepare_task
from leaktight.modeling import Metric, resolve_metric, resolve_model
from leaktight.splitting.arguments import validate_integer

DEFAULT_REPEAT_COUNT = 10
_MAX_ROWS = 5_000  # Each repeat fits about 25 models. This many rows resolve a score inflation of 0.02.
_MIN_SAMPLED_CLUSTERS = 25  # Groups or distinct times. A sample with fewer takes random rows of all of them.


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions:
    """The arguments of `experiment`, merged with the settings."""

    task: TaskOptions
    model: Any
    repeat_count: int
    audit: bool
    jobs: int | None

    def __post_init__(self) -> None:
        validate_integer("repeats", self.repeat_count, 1)
        validate_jobs(self.jobs)


def run_experiment(source: Any, options: ExperimentOptions) -> Experiment:
    """Score `options.model` on `source`, a path or a table, with each leak injected."""
    model = resolve_model(options.model, options.task.seed)
    full_task = prepare_task(source, options.task, model.estimator)
    task = _subsample_task(full_task)
    estimator = build_final_estimator(model, task) if model.estimator is None else _strip_encoders(model.estimator)
    injectors, metrics = list_injectors(task), _list_metrics(task)
    splits = _make_clean_splits(task, options.repeat_count)
    argument_tuples = [(split, injectors, estimator, metrics) for split in splits]
    repeats = run_parallel(_run_repeat, argument_tuples, options.jobs, "repeat")
    outcomes = []
    for injector, results in zip(injectors, zip(*repeats, strict=True), strict=True):
        outcome = _build_outcome(injector, results, metrics)
        if options.audit and injector.rules and not outcome.skipped:
            logging.getLogger("leaktight").info("Auditing: %s", injector.label)
            with warnings.catch_warnings(action="ignore"):
                outcome = replace(outcome, caught_by=audit_split(injector.inject_leak(splits[0]), injector.rules, task))
        outcomes.append(outcome)
    subject, notices = task.format_subject(model.name), _build_notices(task, len(full_task.sample), len(splits))
    return Experiment(subject, model.name, len(task.sample), len(splits), outcomes, options.audit, notices)


def _subsample_task(task: EvaluationTask) -> EvaluationTask:
    """Return about `_MAX_ROWS` rows: the latest ones if there are times, or else random groups."""
    constraints, row_count = task.constraints, len(task.sample)
    if row_count <= _MAX_ROWS:
        return task
    rng = np.random.default_rng(task.dataset.seed)
    if constraints.times is not None:
        is_recent = constraints.times >= np.sort(constraints.times)[-_MAX_ROWS]
        if len(np.unique(constraints.times[is_recent])) >= _MIN_SAMPLED_CLUSTERS:
            return task.select_rows(np.flatnonzero(is_recent))
    elif constraints.group_count * _MAX_ROWS / row_count >= _MIN_SAMPLED_CLUSTERS:
        group_keys = rng.random(constraints.groups.max() + 1)
        order = np.argsort(group_keys[constraints.groups], kind="stable")
        return task.select_rows(np.sort(order[:_MAX_ROWS]))
    order = rng.permutation(row_count)
    return task.select_rows(np.sort(order[:_MAX_ROWS]))


def _strip_encoders(estimator: Any) -> Any:
    """Return the steps of a pipeline after its last `ColumnTransformer`, since the input is already encoded."""
    steps = getattr(estimator, "steps", ())
    indices = [index for index, (_, step) in enumerate(steps) if isinstance(step, ColumnTransformer)]
    return estimator[indices[-1] + 1 :] if indices else estimator


def _list_metrics(task: EvaluationTask) -> list[Metric]:
    if not task.target.has_classes:
        return [resolve_metric(name, task.target.task) for name in ("r2", "mae")]
    # Resampling balances the classes, so the positive class of F1 is fixed beforehand.
    metrics = (resolve_metric(name, task.target.task) for name in ("accuracy", "f1", "roc_auc"))
    return [metric.resolve_positive_class(task.constraints.y) for metric in metrics]


def _make_clean_splits(task: EvaluationTask, repeat_count: int) -> list[ExperimentSplit]:
    columns, y = task.list_honest_columns(), task.constraints.y
    table = task.sample.to_named_frame([column.name for column in columns])
    X, indices = flatten_columns(table, columns, compute_vector_widths(table)), np.arange(len(y))
    seeds = np.random.default_rng(task.dataset.seed).integers(2**31, size=repeat_count).tolist()
    return [
        ExperimentSplit(X, y, indices, *make_clean_fold(task.constraints, seed), columns, task.target, seed)
        for seed in seeds
    ]


def _run_repeat(
    split: ExperimentSplit, injectors: list[LeakInjector], estimator: Any, metrics: list[Metric]
) -> list[SplitScores | str]:
    """Return, for each of `injectors`, its scores or the reason why it does not apply."""
    results: list[SplitScores | str] = []
    for injector in injectors:
        try:
            with warnings.catch_warnings(action="ignore"):
                results.append(score_split(injector.inject_leak(split), estimator, metrics))
        except CheckSkipped as reason:
            results.append(str(reason))
    return results


def _build_outcome(injector: LeakInjector, results: Sequence[SplitScores | str], metrics: list[Metric]) -> Outcome:
    if skip_reasons := [result for result in results if isinstance(result, str)]:
        return Outcome(injector.name, injector.label, skipped=skip_reasons[0])
    completed = [result for result in results if isinstance(result, SplitScores)]
    by_metric = np.array([result.scores for result in completed]).T
    scores = {
        metric.name: values[~np.isnan(values)].tolist() for metric, values in zip(metrics, by_metric, strict=True)
    }
    return Outcome(injector.name, injector.label, scores, completed[0].test_row_count)


def _build_notices(task: EvaluationTask, total_row_count: int, repeat_count: int) -> list[str]:
    splits = f"{format_count(repeat_count, 'split')} {task.describe_folds()}"
    notices = [f"Each score is the mean ± the standard deviation over {splits}."]
    if len(task.sample) < total_row_count:
        notices.append(f"It uses {len(task.sample):,} of the {total_row_count:,} rows.")
    if task.leaky_features:
        notices.append(
            f"Every run excludes {format_names(task.leaky_features)}, which may leak the target. "
            "Declare with --available what is known at prediction time."
        )
    return [*notices, *task.notices]
