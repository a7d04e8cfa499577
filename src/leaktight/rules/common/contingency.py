"""Count the rows of each class in each level of a column, and find thresholds that separate the classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leaktight.tables import FloatArray, IntArray, Sample

MAX_DISCRETE_LEVELS = 12  # A numeric column with more distinct values than a year has months is continuous.
_MIN_CLUSTER_GAP = 8  # In median spacings. The spacings of a continuous variable exceed it 0.4% of the time.
_SPACING_WINDOW = 5  # Spacings on each side of a boundary that give the local median.
_BOUNDARY_WIDTH = 0.25  # Fraction of the median distance within which a row counts as near the boundary.
_MIN_BOUNDARY_FRACTION = 0.07  # Of one side's rows. A uniform density puts 12.5% near the boundary.
_MIN_BOUNDARY_ROWS = 5  # Fewer may be outliers of a well-separated class.
_MAX_TIED_FRACTION = 0.5  # Of one side's rows. A side that is mostly one value has no density to measure.


@dataclass(frozen=True)
class ClassThreshold:
    """The threshold that best separates class `label` from the rest; `is_above` if the class lies above it."""

    label: int
    last_level_below: int
    is_above: bool
    error_count: int
    balanced_error: float


@dataclass(frozen=True, eq=False)
class ContingencyTable:
    """Levels of `column` by classes in `labels`. Levels are sorted, and the last one holds the missing values."""

    sample: Sample
    column: str
    labels: IntArray

    @cached_property
    def codes(self) -> IntArray:
        """The level index of each row. A missing value has -1, which indexes the last level."""
        return self.sample.get_codes(self.column)

    @cached_property
    def level_sizes(self) -> IntArray:
        length = self.codes.max() + 2
        return np.bincount(self.codes % length, minlength=length)

    @cached_property
    def class_sizes(self) -> IntArray:
        return np.bincount(self.labels)

    @cached_property
    def level_count(self) -> int:
        return int(np.count_nonzero(self.level_sizes))

    @cached_property
    def level_values(self) -> FloatArray:
        """The value of each non-missing level of an ordered column."""
        values = np.empty(len(self.level_sizes))
        values[self.codes] = self.sample.get_values(self.column)
        return values[:-1]

    @property
    def is_continuous(self) -> bool:
        return self.sample.is_ordered(self.column) and self.level_count > MAX_DISCRETE_LEVELS

    @cached_property
    def misclassified_count(self) -> int:
        """The number of rows that are not in the majority class of their level."""
        class_count = len(self.class_sizes)
        cells, cell_sizes = np.unique(self.codes * class_count + self.labels, return_counts=True)
        majority_sizes = np.zeros(len(self.level_sizes), np.int64)
        np.maximum.at(majority_sizes, cells // class_count, cell_sizes)
        return int(len(self.labels) - majority_sizes.sum())

    def find_best_threshold(self, label: int) -> ClassThreshold:
        """Minimize the balanced error of `label` against the rest. Missing values go to the better side."""
        length = len(self.level_sizes)
        positives = np.bincount(self.codes[self.labels == label] % length, minlength=length)
        negatives = self.level_sizes - positives
        positives_below, negatives_below = np.cumsum(positives[:-2]), np.cumsum(negatives[:-2])
        # Row 0 predicts the class below the threshold, and row 1 above it.
        false_negatives = np.array([positives[:-1].sum() - positives_below, positives_below])
        false_positives = np.array([negatives_below, negatives[:-1].sum() - negatives_below])
        if positives[-1] * negatives.sum() > negatives[-1] * positives.sum():
            false_positives += negatives[-1]
        else:
            false_negatives += positives[-1]
        balanced_errors = (false_negatives / positives.sum() + false_positives / negatives.sum()) / 2
        best = np.unravel_index(np.argmin(balanced_errors), balanced_errors.shape)
        error_count = int(false_negatives[best] + false_positives[best])
        return ClassThreshold(label, int(best[1]), bool(best[0]), error_count, float(balanced_errors[best]))

    def get_threshold_value(self, threshold: ClassThreshold) -> float:
        """Return the midpoint of the two values on either side of `threshold`."""
        return float(self.level_values[threshold.last_level_below : threshold.last_level_below + 2].mean())


def are_clusters_separated(values: FloatArray, boundaries: IntArray) -> bool:
    """Return whether the sorted, distinct `values` have unusually wide gaps after the indices in `boundaries`."""
    spacings = np.diff(values)
    windows = (spacings[max(0, index - _SPACING_WINDOW) : index + _SPACING_WINDOW + 1] for index in boundaries)
    local_medians = [np.median(window) for window in windows]
    return bool(np.median(spacings[boundaries] / local_medians) > _MIN_CLUSTER_GAP)


def count_boundary_rows(margins: FloatArray) -> int:
    """Return the number of rows near the decision boundary at 0, on its sparser side, or 0 if that side is sparse.

    The density of naturally separated classes falls towards the boundary. The density of a variable that was
    thresholded to create the label does not.
    """
    counts = []
    for distances in (margins[margins > 0], -margins[margins < 0]):
        if len(distances) and np.mean(distances == (median := np.median(distances))) <= _MAX_TIED_FRACTION:
            count = int(np.sum(distances <= _BOUNDARY_WIDTH * median))
            counts.append(count if count >= max(_MIN_BOUNDARY_ROWS, _MIN_BOUNDARY_FRACTION * len(distances)) else 0)
    return min(counts, default=0)
