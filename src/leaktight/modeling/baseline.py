"""The dummy baseline: predictions that use no feature."""

from collections.abc import Sequence

import numpy as np

from leaktight.modeling.folds import Fold
from leaktight.tables import FloatArray


def predict_dummy_baseline(y: FloatArray, class_count: int, folds: Sequence[Fold]) -> FloatArray:
    """Return read-only predictions for the test rows of `folds`, concatenated.

    With `class_count=0`, each fold predicts its training mean. Otherwise all folds predict the pooled class
    frequencies: frequencies that differed by fold would rank the rows, and push ROC AUC below 0.5.
    """
    if not class_count:
        return np.concatenate([np.full(len(test), y[train].mean()) for train, test in folds])
    labels = np.concatenate([y[train] for train, _ in folds]).astype(int)
    frequencies = np.bincount(labels, minlength=class_count) / len(labels)
    return np.broadcast_to(frequencies, (sum(len(test) for _, test in folds), class_count))
