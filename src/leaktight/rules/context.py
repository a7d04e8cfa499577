"""What a data check or a score check receives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from leaktight.core import Score
from leaktight.cost import Detection
from leaktight.linkage import Link
from leaktight.linkage.entities import find_entities, get_declared_entities
from leaktight.linkage.time_columns import find_time_columns, find_weak_time_columns, is_chronological
from leaktight.tables import Dataset


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """The resolved options of an audit. `leaktight.audit` describes them; columns go by their exact names."""

    available: tuple[str, ...] = ()
    unavailable: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    task: str | None = None
    read: Mapping[str, Any] | None = None
    model: Any = None
    metric: str | None = None
    expected_score: float | None = None
    measures_cost: bool = True
    shows_rows: bool = False


@dataclass(frozen=True, eq=False)
class DatasetStructure:
    """The entities and time columns of `dataset`, each computed on first use and shared by the checks."""

    dataset: Dataset

    @cached_property
    def entities(self) -> list[Link]:
        return [*get_declared_entities(self.dataset), *find_entities(self.dataset)]

    @cached_property
    def time_columns(self) -> list[str]:
        return find_time_columns(self.dataset)

    @cached_property
    def chronological_column(self) -> str | None:
        """The time column along which the given split is already chronological, if any."""
        if self.dataset.has_default_split:
            return None
        for column in self.time_columns or find_weak_time_columns(self.dataset):
            is_varying = self.dataset.sample.get_series(column).drop_nulls().n_unique() > 1
            if is_varying and is_chronological(self.dataset, column):
                return column
        return None


@dataclass(frozen=True)
class AuditContext:
    """The input of a data check."""

    dataset: Dataset  # Without the features flagged so far.
    full_dataset: Dataset  # With every feature. Rows are compared on it: fewer features make more rows look equal.
    structure: DatasetStructure
    options: AuditOptions
    detections: tuple[Detection, ...]  # Of the earlier checks, less those that `available` suppresses.


@dataclass(frozen=True)
class ScoreContext:
    """The input of a score check."""

    score: Score
    options: AuditOptions
    flagged_columns: frozenset[str]
    compute_honest_importances: Callable[[], Mapping[str, float]]  # Each feature's fraction of the total.
