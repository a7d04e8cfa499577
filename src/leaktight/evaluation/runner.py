"""The steps of `evaluate`: resolve the model, prepare the task, cross-validate and save."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from leaktight.core.atomic_write import write_atomically
from leaktight.core.output_paths import validate_output_path
from leaktight.evaluation.evaluator import Evaluator
from leaktight.evaluation.parallel import validate_jobs
from leaktight.evaluation.pipelines import OptionalSteps
from leaktight.evaluation.result import Evaluation
from leaktight.evaluation.task import TaskOptions, prepare_task
from leaktight.modeling import resolve_metric, resolve_model
from leaktight.splitting.arguments import validate_integer


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions:
    """The arguments of `evaluate`, merged with the settings."""

    task: TaskOptions
    model: Any
    metric: str | None
    fold_count: int | None
    steps: OptionalSteps
    tune: bool
    save_path: str | os.PathLike[str] | None
    jobs: int | None

    def __post_init__(self) -> None:
        if self.fold_count is not None:
            validate_integer("folds", self.fold_count, 2)
        if self.steps.keep is not None:
            validate_integer("keep", self.steps.keep, 1)
        validate_jobs(self.jobs)


def run_evaluation(source: Any, options: EvaluateOptions) -> Evaluation:
    """Evaluate `options.model` on `source`, a path or a table."""
    model = resolve_model(options.model, options.task.seed)
    task = prepare_task(source, options.task, model.estimator)
    if options.save_path is not None:
        model_file = options.model.rpartition(":")[0] if isinstance(options.model, str) else ""
        validate_output_path("--save", Path(options.save_path), [*task.dataset.files, model_file])
    options.steps.validate_resampling(task.target.task)
    metric = resolve_metric(options.metric, task.target.task).resolve_positive_class(task.constraints.y)
    evaluator = Evaluator(task, model, metric, options.steps, options.fold_count, options.tune, options.jobs)
    result = (
        evaluator.evaluate_default_pipeline() if model.estimator is None else evaluator.evaluate_user_estimator(source)
    )
    if options.save_path is not None:
        # Unlike pickle, cloudpickle serializes functions that the user defined in a script or notebook.
        write_atomically(options.save_path, cloudpickle.dumps(result.pipeline))
        result.saved = os.fspath(options.save_path)
    return result
