"""What is fitted in each fold: the default pipeline, or the user's estimator on their own columns."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from leaktight.evaluation import inputs
from leaktight.evaluation.fitting import EstimatorSpec
from leaktight.evaluation.persistence import build_table_reader
from leaktight.evaluation.pipelines import OptionalSteps, build_pipeline
from leaktight.evaluation.task import EvaluationTask
from leaktight.modeling import ReferenceModel
from leaktight.modeling.column_transformer import build_column_transformer
from leaktight.modeling.estimators import build_estimator
from leaktight.tables import Column


def build_final_estimator(model: ReferenceModel, task: EvaluationTask) -> Any:
    """Return a built-in model without its imputer and scaler, which the default encoders replace."""
    class_count = 2 if task.target.has_classes else 0
    estimator = build_estimator(model.name, model.seed, len(task.sample), class_count)
    return estimator[-1] if hasattr(estimator, "steps") else estimator


def build_encoded_spec(
    task: EvaluationTask, columns: Sequence[Column], estimator: Any, steps: OptionalSteps
) -> EstimatorSpec:
    """Return `estimator` on `columns`, after the default encoders and the optional `steps`."""
    task_type, seed = task.target.task, task.dataset.seed
    table = task.sample.to_named_frame([column.name for column in columns])
    vector_widths = inputs.compute_vector_widths(table)
    X = inputs.flatten_columns(table, columns, vector_widths)
    encoder = build_column_transformer(X, columns, task_type, seed)
    pipeline = build_pipeline(encoder, steps, estimator, task.constraints.y, task_type, seed)
    return EstimatorSpec(pipeline, X, task.target, seed, build_table_reader("flattened", columns, vector_widths))


def build_unencoded_spec(task: EvaluationTask, source: Any, estimator: Any) -> EstimatorSpec:
    """Return `estimator` on the user's array or frame `source`, or else on the parsed columns."""
    names, row_ids = list_estimator_columns(task, estimator), task.sample.row_ids
    columns = [task.dataset.columns[name] for name in names]
    frame = nw.from_native(source, eager_only=True, pass_through=True)
    if isinstance(source, np.ndarray) and source.shape[1:] == (len(names),):
        X, reader = source[row_ids], None
    elif isinstance(frame, nw.DataFrame) and set(names) <= set(map(str, frame.columns)):
        X, reader = inputs.select_columns(frame[row_ids].to_native(), names), build_table_reader("original", columns)
    else:
        X, reader = inputs.to_estimator_frame(task.sample.to_named_frame(names)), build_table_reader("typed", columns)
    return EstimatorSpec(estimator, X, task.target, task.dataset.seed, reader)


def list_estimator_columns(task: EvaluationTask, estimator: Any) -> list[str]:
    """Return the features. A declared group or time column is included only if `estimator` selects it by name."""
    dataset = task.dataset
    components = [estimator, *estimator.get_params().values()]
    selectors = [selector for component in components for _, _, selector in getattr(component, "transformers", ())]
    selected_names = {str(name) for selector in selectors for name in np.ravel(selector)}
    role_columns = {*dataset.group_columns, dataset.time_column}
    included = (set(dataset.features) - role_columns) | (selected_names & role_columns)
    return [name for name in dataset.columns if name in included]
