"""Fast, unstratified grouped folds for the fits inside detectors. Reported scores use `splitting.folds`."""

import numpy as np

from leaktight.tables import IntArray

Fold = tuple[IntArray, IntArray]  # Indices of the training rows and of the test rows.


def make_grouped_folds(clusters: IntArray, fold_count: int, seed: int) -> list[Fold]:
    """Return up to `fold_count` folds of similar size that split no cluster. Empty folds are omitted."""
    _, codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    # Lay the shuffled clusters end to end, and assign each to the fold that contains its midpoint.
    midpoints = np.empty(len(sizes))
    midpoints[order] = np.cumsum(sizes[order]) - sizes[order] / 2
    fold_ids = (midpoints * fold_count / len(clusters)).astype(np.int64)[codes]
    folds = [(np.flatnonzero(fold_ids != index), np.flatnonzero(fold_ids == index)) for index in range(fold_count)]
    return [(train, test) for train, test in folds if len(train) and len(test)]
