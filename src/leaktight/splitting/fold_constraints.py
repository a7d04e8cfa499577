"""The groups and times that cross-validation folds must respect, and the splitter that each implies."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from leaktight.modeling import Fold
from leaktight.splitting.durations import DurationLike
from leaktight.splitting.splitters import BlockKFold, LinkedKFold, WalkForward
from leaktight.splitting.splitters.base import DEFAULT_FOLD_COUNT
from leaktight.tables import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class FoldConstraints:
    """Rows with equal `groups` stay in one fold. With `times`, training rows precede test rows.

    `y` holds each row's class index or target value, by which grouped folds are stratified.
    """

    y: FloatArray
    groups: IntArray
    times: Any = None
    label_ends: Any = None
    gap: DurationLike | None = None

    @classmethod
    def from_independent_rows(cls, y: FloatArray) -> Self:
        """Return the constraints of shuffled folds: no groups and no times."""
        return cls(y, np.arange(len(y)))

    @property
    def group_count(self) -> int:
        return len(np.unique(self.groups))

    @property
    def is_grouped(self) -> bool:
        return self.group_count < len(self.groups)

    @property
    def is_constrained(self) -> bool:
        """Whether shuffled folds would leak."""
        return self.times is not None or self.is_grouped

    @property
    def min_fold_count(self) -> int:
        return 2 if self.times is None else 1

    @property
    def max_fold_count(self) -> int:
        return self.group_count if self.times is None else len(np.unique(self.times)) - 1

    def select_rows(self, indices: IntArray) -> Self:
        arrays = {"y": self.y, "groups": self.groups, "times": self.times, "label_ends": self.label_ends}
        return replace(self, **{name: array[indices] for name, array in arrays.items() if array is not None})

    def limit_fold_count(self, fold_count: int) -> int:
        return max(self.min_fold_count, min(fold_count, self.max_fold_count))

    def make_folds(self, fold_count: int | None, seed: int) -> list[Fold]:
        """Return `fold_count` folds. The default is five, or as many as the groups or distinct times allow."""
        fold_count = fold_count or self.limit_fold_count(DEFAULT_FOLD_COUNT)
        if self.times is None:
            return self.apply_splitter(LinkedKFold(fold_count, find_links=False, seed=seed), self.y)
        return self.apply_splitter(WalkForward(fold_count, gap=self.gap), self.y)

    def apply_splitter(self, splitter: Any, X: Any) -> list[Fold]:
        """Return the folds of `splitter`, which receives the groups and, if it accepts them, the times."""
        if not isinstance(splitter, BlockKFold | WalkForward):
            return list(splitter.split(X, self.y, self.groups))
        groups = self.groups if self.is_grouped else None
        return list(splitter.split(X, self.y, groups, self.times, self.label_ends))
