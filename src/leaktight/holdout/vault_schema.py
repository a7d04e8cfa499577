"""The records of a vault: its metadata, its held-out rows, and the queries made against them."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from leaktight.modeling import Metric, resolve_metric
from leaktight.tables import FloatArray, TaskType

ID_COLUMN, PREDICTION_COLUMN = "row_id", "prediction"
INTERIM, FINAL = "interim", "final"
MIN_PARTITION_ROWS = 10  # Rows. A score on fewer is mostly noise.

# The column names are part of vault format 1.
HELD_OUT_SCHEMA = pl.Schema(
    {
        ID_COLUMN: pl.String(),
        "horizon": pl.Int64(),  # Numbered from 1.
        "part": pl.String(),  # INTERIM or FINAL.
        "unit": pl.Int64(),  # The id of the row's connected component of linked rows.
        "moment": pl.Int64(),  # Increases with time. Null if the rows have no time order.
        "label": pl.Float64(),  # The class index, or the target value.
    }
)


def normalize_header(column: str) -> str:
    """Return `column` in snake case, so that a retyped header such as "Row ID" matches `row_id`."""
    return "_".join(column.casefold().replace("-", " ").split())


def _format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class _StoredRecord:
    """A dataclass that is stored as JSON. `json_keys` maps each field to its key, which is part of vault format 1."""

    json_keys: ClassVar[dict[str, str]]

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return cls(**{name: values[key] for name, key in cls.json_keys.items()})

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, name) for name, key in self.json_keys.items()}


@dataclass(frozen=True)
class VaultMetadata(_StoredRecord):
    """The values that `seal` fixes.

    `prior` is the prediction of the dummy baseline: the class frequencies or the mean of the training labels.
    `lag_columns` reveal the labels of earlier rows, so the rows are released in `horizon_count` batches.
    """

    json_keys: ClassVar[dict[str, str]] = {
        "target": "target",
        "task": "task",
        "classes": "classes",
        "prior": "prior",
        "metric_name": "metric",
        "query_budget": "budget",
        "horizon_count": "horizons",
        "lag_columns": "lags",
        "file_suffix": "suffix",
        "seed": "seed",
        "sealed_at": "sealed_at",
    }

    target: str
    task: TaskType
    classes: list[Any]
    prior: list[float]
    metric_name: str
    query_budget: int
    horizon_count: int
    lag_columns: list[str]
    file_suffix: str
    seed: int
    sealed_at: str = field(default_factory=_format_current_time)

    @property
    def metric(self) -> Metric:
        minority_class = int(self.prior[1] <= self.prior[0]) if self.task == "binary" else None
        return resolve_metric(self.metric_name, self.task, minority_class)

    @property
    def prediction_description(self) -> str:
        if self.task == "regression":
            return f"a value of `{self.target}`"
        if self.task == "binary":
            return f"the probability that `{self.target}` is `{self.classes[1]}`, or a class"
        return f"a class of `{self.target}`, written as in the training rows"

    def expand_predictions(self, predictions: FloatArray) -> FloatArray:
        """Convert one number per row to the input of `metric`: for classification, one column per class."""
        if self.task == "multiclass":
            return np.asarray(predictions[:, None] == np.arange(len(self.classes)), np.float64)
        return np.c_[1 - predictions, predictions] if self.task == "binary" else predictions

    def predict_baseline(self, row_count: int) -> FloatArray:
        predictions = np.tile(self.prior, (row_count, 1))
        return predictions[:, 0] if self.task == "regression" else predictions


@dataclass(frozen=True)
class HoldoutQuery(_StoredRecord):
    """One call of `score`, `advance` or `final`, which the command line calls a look.

    Attributes
    ----------
    kind : {"score", "advance", "final"}
        The function that was called.
    submission : str
        The name of the predictions file.
    row_count : int
        The number of rows that were scored or locked.
    score : float or None
        None if no score was shown. A withheld score is not stored.
    low, high : float or None
        For "final", the bounds of the 95% confidence interval.
    baseline : float or None
        For "final", the score of the dummy baseline.
    claimed : float or None
        For "final", the claimed score.
    is_claim_supported : bool or None
        None if there was no claim, or if the result is inconclusive.
    timestamp : str
        The time of the call, in ISO 8601 and UTC.
    """

    json_keys: ClassVar[dict[str, str]] = {
        "kind": "kind",
        "submission": "submission",
        "row_count": "rows",
        "score": "score",
        "low": "low",
        "high": "high",
        "baseline": "baseline",
        "claimed": "claimed",
        "is_claim_supported": "stands",
        "timestamp": "at",
    }

    kind: Literal["score", "advance", "final"]
    submission: str
    row_count: int
    score: float | None = None
    low: float | None = None
    high: float | None = None
    baseline: float | None = None
    claimed: float | None = None
    is_claim_supported: bool | None = None
    timestamp: str = field(default_factory=_format_current_time)
