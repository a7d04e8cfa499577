"""Small linear classifiers, fitted many times on a few columns."""

import numpy as np

from leaktight.tables import BoolArray, FloatArray


def standardize_columns(matrix: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the standardized matrix, and its columns' means and standard deviations."""
    means, scales = matrix.mean(axis=0), matrix.std(axis=0)
    scales = np.where(scales > 0, scales, 1)
    return (matrix - means) / scales, means, scales


def fit_logistic(matrix: FloatArray, labels: BoolArray) -> tuple[FloatArray, float]:
    """Return the best Newton iterate, with the constant last, and its negative log-likelihood."""
    columns, means, scales = standardize_columns(matrix)
    design = np.column_stack([columns, np.ones(len(columns))])
    best = weights = np.zeros(design.shape[1])
    best_loss, margins = np.inf, np.zeros(len(design))
    for _ in range(20):
        probabilities = 1 / (1 + np.exp(-margins.clip(-40, 40)))
        hessian = design.T @ (design * (probabilities * (1 - probabilities))[:, None])
        gradient = design.T @ (labels - probabilities)
        weights = weights + np.linalg.solve(hessian + 1e-9 * np.eye(len(weights)), gradient)
        margins = design @ weights
        loss = float(np.logaddexp(0, np.where(labels, -margins, margins)).sum())
        if not loss < best_loss - 1e-3:
            break
        best, best_loss = weights, loss
    return np.append(best[:-1] / scales, best[-1] - best[:-1] / scales @ means), best_loss


def compute_balanced_error(predicted: BoolArray, labels: BoolArray) -> float:
    return float(1 - predicted[labels].mean() + predicted[~labels].mean()) / 2
