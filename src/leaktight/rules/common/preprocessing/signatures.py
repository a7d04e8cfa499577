"""The types that all detectors of preprocessing steps share."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from leaktight.core import Finding, Severity
from leaktight.core.formatting import format_names
from leaktight.rules.common.preprocessing.column_statistics import ColumnStatistics
from leaktight.tables import PARTITION, TEST, Dataset, FloatArray, IntArray, Sample

MAX_COLUMN_P_VALUE = 0.01  # For one column to count as a match; the joint test then corrects for multiplicity.
MAX_EVIDENCE_ITEMS = 20  # Columns or values listed in a finding's evidence, which keeps the report small.
_MIN_P_VALUE = 1e-300  # Keeps the logarithm finite.


@dataclass(frozen=True, eq=False)
class PreprocessingSignature:
    """A step that was applied to `columns`.

    `action` completes "the columns were ...", and `observation` states what was measured. `severity` is None if
    the data cannot show which rows the step was fitted on. `refit` repeats the step on the given training indices.
    """

    columns: tuple[str, ...]
    action: str
    observation: str
    severity: Severity | None
    evidence: dict[str, Any]
    refit: Callable[[Sample, IntArray], Sample]

    @property
    def description(self) -> str:
        return f"{format_names(self.columns)} {'was' if len(self.columns) == 1 else 'were'} {self.action}"

    def build_finding(self, rule_name: str, dataset: Dataset, message: str, fix: str, question: str) -> Finding:
        """Return the finding of a signature that has a `severity`. Only a suspect asks `question`."""
        assert self.severity
        return Finding(
            rule_name,
            self.severity,
            message,
            fix,
            question=None if self.severity == "leak" else question,
            columns=self.columns,
            test_rows=dataset.partition_sizes.get(TEST),
            evidence=self.evidence,
        )


@dataclass(frozen=True, eq=False)
class FitScope:
    """The rows that a step may have been fitted on: those in `partitions`, or all rows if it is None."""

    dataset: Dataset
    partitions: tuple[int, ...] | None = None

    def __len__(self) -> int:
        sizes = self.dataset.partition_sizes
        return sum(sizes.get(partition, 0) for partition in self.partitions or sizes)

    @property
    def numeric_features(self) -> list[str]:
        return [column for column in self.dataset.features if self.dataset.columns[column].kind == "number"]

    @cached_property
    def sample(self) -> Sample:
        return self.dataset.sample if self.partitions is None else self.dataset.sample.select_rows(self._indices)

    @cached_property
    def frame(self) -> nw.LazyFrame[Any]:
        """All rows of the scope, including those that are not in `sample`."""
        if not self.dataset.is_sampled:
            return nw.from_native(self.sample.table.lazy())
        frame = self.dataset.frame
        return frame if self.partitions is None else frame.filter(nw.col(PARTITION).is_in(self.partitions))

    @cached_property
    def sample_statistics(self) -> ColumnStatistics:
        return ColumnStatistics(self.dataset, self.sample)

    @cached_property
    def exact_statistics(self) -> ColumnStatistics:
        return ColumnStatistics(self.dataset, self.frame) if self.dataset.is_sampled else self.sample_statistics

    def get_valid_values(self, column: str) -> FloatArray:
        """Return the non-missing values of `column` in `sample`."""
        values = self.dataset.sample.get_values(column)
        values = values if self.partitions is None else values[self._indices]
        is_missing = np.isnan(values)
        return values[~is_missing] if is_missing.any() else values

    @cached_property
    def _indices(self) -> IntArray:
        return np.flatnonzero(np.isin(self.dataset.sample.partitions, self.partitions or ()))


def compute_joint_neg_log_p(p_values: Iterable[float], test_count: int) -> float:
    """Return -ln p of the most significant subset of `p_values`, corrected for its choice among `test_count` tests.

    The k smallest p-values are multiplied, and the product is multiplied by the binomial coefficient (test_count, k).
    """
    neg_log_p = -np.log(np.clip(sorted(p_values), _MIN_P_VALUE, 1))
    penalties = [math.log(max(test_count - rank, 1) / (rank + 1)) for rank in range(len(neg_log_p))]
    return float(np.cumsum(neg_log_p - np.maximum(penalties, 0)).max(initial=0))
