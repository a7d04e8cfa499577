"""Pairs of rows that resemble each other, and the test of whether their labels agree too."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from leaktight.stats.descriptive import compute_standard_deviation, find_first_occurrences
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import BoolArray, FloatArray, IntArray, Sample

_NUMERIC_LABEL_TOLERANCE = 0.02  # Standard deviations. Allows for rounding and jitter of a numeric target.
_MAX_DISAGREEMENT_RATIO = 0.5  # Relative to the control rows. Merely similar rows give about 1.
MAX_LABEL_NOISE = 0.05  # Fraction of duplicates whose labels may differ through annotation errors.


@dataclass(frozen=True)
class MatchSummary:
    """Measurements of the near-duplicates. Each search method sets only the fields that apply to it."""

    duplicate_distance: float | None = None  # Median distance to the near-duplicate, in standard deviations.
    next_distance: float | None = None  # Median distance to the nearest row that is not a near-duplicate.
    nearest_distances: tuple[float, ...] = ()  # From a subsample of all queries to their nearest rows.
    text_similarity: float | None = None  # Median Jaccard similarity of words and word pairs.
    static_attributes: tuple[str, ...] = ()  # Columns in which the rows are exactly equal.
    label_agreement: float | None = None  # Fraction of pairs with the same label.
    baseline_label_agreement: float | None = None  # The same fraction for control rows.
    is_only_across_split: bool | None = None  # Whether training rows have no such pairs among themselves.

    def with_label_agreement(self, agrees: BoolArray, baseline_rates: FloatArray) -> Self:
        if not len(agrees):
            return self
        return replace(
            self, label_agreement=float(agrees.mean()), baseline_label_agreement=float(baseline_rates.mean())
        )

    def to_dict(self) -> dict[str, Any]:
        distance_label = "distance to the nearest training row, in standard deviations"
        evidence = {
            "distance_to_copy": self.duplicate_distance,
            "distance_to_next": self.next_distance,
            "distances": {"test": list(self.nearest_distances)} if self.nearest_distances else None,
            "distance_label": distance_label if self.nearest_distances else None,
            "shared_wording": self.text_similarity,
            "traits": list(self.static_attributes) or None,
            "same_label": self.label_agreement,
            "same_label_usual": self.baseline_label_agreement,
            "only_across_split": self.is_only_across_split,
        }
        return {key: value for key, value in evidence.items() if value is not None}


@dataclass(frozen=True, eq=False)
class RowMatches:
    """`rows[i]` is a near-duplicate of `partners[i]`. Both index the sample, and a row may occur several times."""

    rows: IntArray
    partners: IntArray
    summary: MatchSummary


@dataclass(frozen=True, eq=False)
class RowLabels:
    """The target of each row. Without a target, all `values` are NaN and no two rows agree."""

    values: FloatArray
    tolerance: float
    has_classes: bool

    @classmethod
    def from_sample(cls, sample: Sample) -> Self:
        is_numeric = sample.target and not sample.target.has_classes and not np.isnan(sample.y).all()
        tolerance = _NUMERIC_LABEL_TOLERANCE * compute_standard_deviation(sample.y) if is_numeric else 0
        return cls(sample.y, tolerance, not is_numeric)

    def are_equal(self, left: IntArray, right: IntArray) -> BoolArray:
        return np.abs(self.values[left] - self.values[right]) <= self.tolerance

    def are_valid(self, rows: IntArray) -> BoolArray:
        return ~np.isnan(self.values[rows])

    def compute_differences(self, left: IntArray, right: IntArray) -> FloatArray:
        """Return absolute differences of a numeric target, or 0 and 1 for equal and different classes."""
        differences = np.abs(self.values[left] - self.values[right])
        return differences if self.tolerance else np.sign(differences)

    def count_class_rows(self, rows: IntArray) -> FloatArray:
        """Return the size of the class of each of `rows`, or infinity for a row without a class."""
        if not self.has_classes:
            return np.full(len(rows), np.inf)
        codes = np.nan_to_num(self.values + 1).astype(np.int64)
        return np.where(self.are_valid(rows), np.bincount(codes)[codes[rows]], np.inf)


def is_agreement_significant(agrees: BoolArray, baseline_rates: FloatArray, test_count: int) -> bool:
    """Return whether labels agree materially and significantly more often than the controls' `baseline_rates`."""
    if not len(agrees) or 1 - agrees.mean() > _MAX_DISAGREEMENT_RATIO * (1 - baseline_rates.mean()):
        return False
    rate = (baseline_rates.sum() + 0.5) / (len(baseline_rates) + 1)  # The Jeffreys estimate is never 0 or 1.
    return bool(
        compute_binomial_neg_log_p(agrees.sum(), len(agrees), rate) >= compute_significance_threshold(test_count)
    )


def select_one_per_cluster(is_selected: BoolArray, clusters: IntArray) -> IntArray:
    """Return the first selected index of each cluster, since a cluster's rows are not independent evidence."""
    indices = np.flatnonzero(is_selected)
    return indices[find_first_occurrences(clusters[indices])]


def match_by_key(keys: npt.NDArray[np.uint64], queries: IntArray, candidates: IntArray) -> tuple[IntArray, IntArray]:
    """Return the `queries` whose key first occurs at another row among `candidates`, and those rows."""
    distinct_keys, first_indices = np.unique(keys[candidates], return_index=True)
    key_indices = np.searchsorted(distinct_keys, keys[queries]).clip(max=len(distinct_keys) - 1)
    partners = candidates[first_indices[key_indices]]
    is_match = (keys[partners] == keys[queries]) & (partners != queries)
    return queries[is_match], partners[is_match]
