"""Cross-validation of the default pipeline or of the user's estimator, and assembly of the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from leaktight.core import LeaktightError, Score
from leaktight.core.formatting import format_count, format_names, join_phrases
from leaktight.evaluation import estimator_specs
from leaktight.evaluation.cross_validation import CrossValidationResult, cross_validate
from leaktight.evaluation.fitting import EstimatorError, EstimatorSpec
from leaktight.evaluation.pipelines import OptionalSteps, build_grid_search
from leaktight.evaluation.result import Evaluation
from leaktight.evaluation.task import EvaluationTask
from leaktight.modeling import Fold, Metric, ReferenceModel
from leaktight.splitting.fold_constraints import FoldConstraints
from leaktight.tables import Column


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Scores `model` on `task`."""

    task: EvaluationTask
    model: ReferenceModel
    metric: Metric
    steps: OptionalSteps
    fold_count: int | None
    tune: bool
    jobs: int | None

    def evaluate_default_pipeline(self) -> Evaluation:
        """Score a built-in model without the leaky features, and also with them on shuffled folds."""
        task = self.task
        estimator, columns = estimator_specs.build_final_estimator(self.model, task), task.list_honest_columns()
        spec = self._build_encoded_spec(columns, estimator)
        result, leaky_score = self._cross_validate(spec), None
        if (task.leaky_features or task.constraints.is_constrained) and not self.tune:
            unconstrained = FoldConstraints.from_independent_rows(task.constraints.y)
            leaky_spec = self._build_encoded_spec(task.list_columns(), estimator)
            shuffled_folds = unconstrained.make_folds(self.fold_count, self.model.seed)
            leaky_score = cross_validate(leaky_spec, unconstrained, shuffled_folds, self.metric, self.jobs).score
        names = [column.name for column in columns]
        return self._build_evaluation(spec, result, names, [self._describe_encoders()], leaky_score)

    def evaluate_user_estimator(self, source: Any) -> Evaluation:
        """Score the estimator on its unencoded columns. The default encoders are added only if it needs them."""
        task, estimator = self.task, self.model.estimator
        names = estimator_specs.list_estimator_columns(task, estimator)
        columns = [column for column in task.list_columns(excluded=task.entity_columns) if column.name in names]
        unencoded_error, notices = None, []
        if not self.steps.descriptions:
            spec = self._add_search(estimator_specs.build_unencoded_spec(task, source, estimator))
            try:
                return self._build_evaluation(spec, self._cross_validate(spec), names, [])
            except EstimatorError as error:
                if _are_complete_numbers(task, names) or not columns:
                    raise
                unencoded_error = error
                reason = str(error.__cause__ or error).strip().partition("\n")[0]
                notices.append(f"The model does not accept the unencoded columns ({reason}).")
        spec = self._build_encoded_spec(columns, estimator)
        try:
            result = self._cross_validate(spec)
        except EstimatorError as error:
            first_error = unencoded_error or error
            raise first_error from first_error.__cause__
        names = [column.name for column in columns]
        return self._build_evaluation(spec, result, names, [*notices, self._describe_encoders()])

    @cached_property
    def _all_folds(self) -> list[Fold]:
        return self.task.constraints.make_folds(self.fold_count, self.task.dataset.seed)

    @cached_property
    def _trainable_folds(self) -> list[Fold]:
        """The folds with two or more training classes. An early fold may precede a rare class's first row."""
        y, target = self.task.constraints.y, self.task.target
        if folds := [(train, test) for train, test in self._all_folds if not target.has_classes or np.ptp(y[train])]:
            return folds
        raise LeaktightError(
            f"The training rows of every fold hold one class of `{target.name}`, so no classifier can be "
            "fitted. Add rows of the other classes, or request more --folds."
        )

    def _build_encoded_spec(self, columns: Sequence[Column], estimator: Any) -> EstimatorSpec:
        return self._add_search(estimator_specs.build_encoded_spec(self.task, columns, estimator, self.steps))

    def _add_search(self, spec: EstimatorSpec) -> EstimatorSpec:
        return replace(spec, estimator=build_grid_search(spec, self.metric)) if self.tune else spec

    def _cross_validate(self, spec: EstimatorSpec) -> CrossValidationResult:
        return cross_validate(spec, self.task.constraints, self._trainable_folds, self.metric, self.jobs)

    def _describe_encoders(self) -> str:
        steps = join_phrases(["Imputation", "scaling", "encoding", *self.steps.descriptions])
        search = ", and hyperparameters were tuned by nested cross-validation" if self.tune else ""
        return f"{steps} were fitted on each fold's training rows{search}."

    def _build_evaluation(
        self,
        spec: EstimatorSpec,
        result: CrossValidationResult,
        features: list[str],
        notices: list[str],
        leaky_score: float | None = None,
    ) -> Evaluation:
        task, model = self.task, self.model
        interval, row_count = result.compute_interval(task.dataset.seed), len(result.predictions)
        score = Score(self.metric.name, leaky_score, result.score, interval, result.baseline, model.name, row_count)
        notices = [f"Scored in {format_count(len(self._trainable_folds), 'fold')} {task.describe_folds()}.", *notices]
        if skipped_count := len(self._all_folds) - len(self._trainable_folds):
            notices.append(f"Not scored: {format_count(skipped_count, 'fold')} whose training rows hold one class.")
        unused_features = [name for name in task.dataset.features if name not in features]
        if names := [name for name in unused_features if name not in task.leaky_features]:
            notices.append(f"Not used as features, since they are identifiers or times: {format_names(names)}.")
        return Evaluation(
            subject=task.format_subject(model.name),
            score=score,
            folds=result.fold_scores,
            features=features,
            left_out=[name for name in unused_features if name in task.leaky_features],
            linked_by=[str(link) for link in task.links],
            time=task.time_column,
            findings=list(task.findings),
            remarks=[*notices, *task.notices],
            fit_pipeline=partial(spec.fit_final_pipeline, task.constraints),
        )


def _are_complete_numbers(task: EvaluationTask, names: Sequence[str]) -> bool:
    """Return whether the columns `names` are numeric with no missing value, so that encoding would not help."""
    kinds = {task.dataset.columns[name].kind for name in names}
    return kinds == {"number"} and not any(task.sample.get_series(name).has_nulls() for name in names)
