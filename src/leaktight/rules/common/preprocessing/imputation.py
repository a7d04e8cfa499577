"""Detect mean and median imputation: a point mass at that statistic of the rows that it was fitted on."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import narwhals as nw
import numpy as np

from leaktight.core import Severity
from leaktight.core.formatting import format_names
from leaktight.rules.common.preprocessing.point_masses import PointMass, find_point_masses
from leaktight.rules.common.preprocessing.signatures import (
    MAX_EVIDENCE_ITEMS,
    FitScope,
    PreprocessingSignature,
    compute_joint_neg_log_p,
)
from leaktight.stats.significance import compute_poisson_neg_log_p, compute_significance_threshold
from leaktight.tables import IntArray, Sample, collect

STRATEGIES = ("mean", "median")
_MIN_SUSPECT_NEG_LOG_P = math.log(100)  # A point mass is already unusual, so p = 0.01 suffices for a suspect.
_MAX_TRAIN_RATE_RATIO = 0.5  # Training rate over test rate. A value as frequent in both was imputed by one fit.


@dataclass(frozen=True)
class GroupSummary:
    """The rows of one scope in the group of `mass`. `imbalance` is |rows above its value - rows below its value|."""

    mass: PointMass
    row_count: int
    mean: float
    imbalance: int

    def is_match(self, strategy: str) -> bool:
        """Return whether the point mass equals the group's statistic that `strategy` names."""
        if strategy == "mean":
            return abs(self.mean - self.mass.value) <= self.mass.tolerance
        # Some row always holds the median, so a value that occurs once is no evidence.
        return self.row_count > 0 and self.mass.row_count > 1 and self.imbalance <= self._expected_ties + 1

    def compute_match_p_value(self, strategy: str) -> float:
        """Return the probability that a point mass with another cause is as close to the statistic."""
        if strategy == "mean":
            return 2 * self.mass.tolerance / self.mass.column_std
        return 2 * (self._expected_ties + 1) / self.row_count

    def compute_mismatch_p_value(self, strategy: str) -> float:
        """Return the probability that a value fitted on these rows is as far from the statistic."""
        if strategy == "mean":
            return float(abs(self.mean - self.mass.value) <= 2 * self.mass.tolerance)
        return math.exp(-compute_poisson_neg_log_p(self.imbalance - 1, self._expected_ties))

    @property
    def _expected_ties(self) -> float:
        """The number of rows that hold the value naturally. They are indistinguishable from imputed rows."""
        return self.mass.tie_rate * self.row_count


def find_imputation(
    columns: list[str], scope: FitScope, alternatives: list[FitScope]
) -> Iterator[PreprocessingSignature]:
    """Yield a signature for each strategy whose statistic over `scope` matches point masses in `columns`."""
    masses = find_point_masses(columns, scope)
    if scope.partitions:
        masses = [mass for mass in masses if _is_rare_in_scope(mass, alternatives[0])]
    if not masses:
        return
    summaries = summarize_groups(masses, scope)
    for strategy in STRATEGIES:
        test_count, matches = len(summaries), [summary for summary in summaries if summary.is_match(strategy)]
        match_p_values = [summary.compute_match_p_value(strategy) for summary in matches]
        if not get_severity(compute_joint_neg_log_p(match_p_values, test_count)):
            continue
        matched = [summary.mass for summary in matches]
        # Each value keeps its largest p-value: that of a chance match, or of a fit on an alternative scope.
        p_values: dict[tuple[str, float], float] = {}
        for mass, p_value, *others in zip(
            matched, match_p_values, *(summarize_groups(matched, other) for other in alternatives), strict=True
        ):
            mismatch_p_values = (summary.compute_mismatch_p_value(strategy) for summary in others)
            p_values[mass.key] = max(p_values.get(mass.key, 0), p_value, *mismatch_p_values)
        summaries = [summary for summary in summaries if summary.mass.key not in p_values]
        yield _build_signature(matched, strategy, get_severity(compute_joint_neg_log_p(p_values.values(), test_count)))


def get_severity(neg_log_p: float) -> Severity | None:
    """Return the severity of matched point masses whose joint significance is `neg_log_p`."""
    if neg_log_p >= compute_significance_threshold(1):
        return "leak"
    return "suspect" if neg_log_p >= _MIN_SUSPECT_NEG_LOG_P else None


def summarize_groups(masses: list[PointMass], scope: FitScope) -> list[GroupSummary]:
    """Summarize the group of each of `masses` over all rows of `scope`, in one query."""
    aggregations = []
    for mass in masses:
        values = scope.dataset.get_expr(mass.column)
        for column, level in mass.group:
            values = nw.when(scope.dataset.get_expr(column) == level).then(values)
        signs = (values > mass.value).cast(nw.Int64) - (values < mass.value).cast(nw.Int64)
        aggregations += [values.count(), values.mean(), signs.sum()]
    query = scope.frame.select(aggregation.alias(str(index)) for index, aggregation in enumerate(aggregations))
    results = np.array(collect(query).row(0), np.float64).reshape(len(masses), -1)
    return [
        GroupSummary(mass, int(row_count), mean, abs(int(np.nan_to_num(sign_sum))))
        for mass, (row_count, mean, sign_sum) in zip(masses, results, strict=True)
    ]


def _is_rare_in_scope(mass: PointMass, scope: FitScope) -> bool:
    is_equal = scope.get_valid_values(mass.column) == mass.value
    return bool(is_equal.sum() < _MAX_TRAIN_RATE_RATIO * mass.fraction * len(is_equal))


def _build_signature(masses: list[PointMass], strategy: str, severity: Severity | None) -> PreprocessingSignature:
    # A point mass may match several groups. The true grouping explains the most point masses.
    counts = Counter(mass.group_columns for mass in masses)
    group_columns = max(counts, key=lambda columns: (counts[columns], -len(columns)))
    masses = [mass for mass in masses if mass.group_columns == group_columns]
    examples = [{"column": mass.column, "value": mass.value, "share": mass.fraction} for mass in masses]
    return PreprocessingSignature(
        tuple(dict.fromkeys(mass.column for mass in masses)),
        f"imputed with the {strategy}" + (f" per {format_names(group_columns)}" if group_columns else ""),
        f"{masses[0].fraction:.1%} of `{masses[0].column}` is {masses[0].value:.7g}, which is that {strategy}",
        severity,
        {"step": f"filled with the {strategy}", "by": list(group_columns), "fills": examples[:MAX_EVIDENCE_ITEMS]},
        partial(_refit_imputation, masses, strategy),
    )


def _refit_imputation(masses: list[PointMass], strategy: str, sample: Sample, train_indices: IntArray) -> Sample:
    """Impute again from the training rows, treating every row of a point mass as missing."""
    imputed = {mass.column: sample.get_values(mass.column).copy() for mass in masses}
    for mass in masses:
        values, is_in_group = sample.get_values(mass.column), mass.get_group_mask(sample)
        is_observed = is_in_group & (values != mass.value)
        if len(train_values := values[train_indices][is_observed[train_indices]]):
            imputed[mass.column][is_in_group & ~is_observed] = (
                train_values.mean() if strategy == "mean" else np.median(train_values)
            )
    return sample.with_values(imputed)
