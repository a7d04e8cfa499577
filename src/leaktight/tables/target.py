"""The column to predict, and its task."""

from dataclasses import dataclass
from typing import Any, Literal

TaskType = Literal["binary", "multiclass", "regression"]


@dataclass(frozen=True)
class Target:
    """`classes` are the typed labels, sorted. `Sample.y` holds indices into them."""

    name: str
    task: TaskType
    classes: tuple[Any, ...] = ()

    @property
    def has_classes(self) -> bool:
        return self.task != "regression"
