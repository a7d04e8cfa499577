"""Columns that are a finer or a coarser version of the label. They are reported however easy the task is."""

import numpy as np

from leaktight.rules.common.levels import ColumnLevels
from leaktight.rules.common.messages import format_target
from leaktight.tables import IntArray

MIN_ROWS_PER_LEVEL = 20  # With fewer, a functional dependency or a level's mean can be chance.
MAX_DEPENDENCY_ERROR = 0.01  # Relative to the errors of always predicting the mode.
MAX_RUNS_PER_BAND = 1.5  # Runs of a level along a numeric target. Above 1, since a few values are misfiled.


def describe_dependency(column: ColumnLevels, target: ColumnLevels) -> str | None:
    """Describe how `column` determines `target` or is determined by it, or return None if neither holds."""
    sample = column.sample
    assert sample.target is not None
    level_count, class_count = np.count_nonzero(column.sizes), np.count_nonzero(target.sizes)
    if level_count < 2 or max(level_count, class_count) > len(sample) / MIN_ROWS_PER_LEVEL:
        return None
    counts = np.zeros((len(column.sizes), len(target.sizes)), np.int64)
    np.add.at(counts, (column.codes, target.codes), 1)
    level_by_class = counts.argmax(axis=0)[target.sizes > 0]
    # Only bands of a number count: a number that is constant per group determines all of the group's attributes.
    run_count = np.count_nonzero(np.diff(level_by_class)) + 1
    if not sample.target.has_classes and run_count > min(MAX_RUNS_PER_BAND * level_count, class_count / 2):
        return None
    if not column.is_ordered and _is_function(counts):
        return f"Each of its {level_count} values determines {format_target(sample)}: it is a finer label."
    # The indicator of one class can be a legitimate attribute, as feathers are of birds.
    if np.bincount(level_by_class).max() < class_count - 1 and _is_function(counts.T):
        return f"{format_target(sample)} determines its value: it is a coarser label."
    return None


def _is_function(counts: IntArray) -> bool:
    """Return whether the row of a contingency table determines its column."""
    mode_error_count = counts.sum() - counts.sum(axis=0).max()
    error_count = counts.sum() - counts.max(axis=1).sum()
    return bool(mode_error_count >= MIN_ROWS_PER_LEVEL and error_count <= MAX_DEPENDENCY_ERROR * mode_error_count)
