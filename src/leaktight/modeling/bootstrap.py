"""The Bayesian cluster bootstrap."""

import numpy as np
lazy from scipy.special import stdtrit

from leaktight.modeling.metrics import Metric
from leaktight.stats.descriptive import encode_as_codes
from leaktight.tables import FloatArray, IntArray

_REPLICATE_COUNT = 200  # Leaves 5 replicates in each tail of a 95% interval.
_MAX_BATCH_CELLS = 1_000_000  # Replicates times rows: 8 MB of weights.


def bootstrap_scores(
    metric: Metric,
    y: FloatArray,
    predictions: FloatArray,
    *,
    clusters: IntArray | None = None,
    weights: FloatArray | None = None,
    seed: int,
) -> FloatArray:
    """Return the scores under random reweightings of `clusters` (by default, of the rows).

    Equal `clusters` and `seed` give equal weights, so two results can be subtracted for a paired
    comparison. No weight is zero, so no replicate loses a rare class.
    """
    codes = np.arange(len(y)) if clusters is None else encode_as_codes(clusters)
    metric = metric.resolve_positive_class(y, weights)
    rng = np.random.default_rng(seed)
    batch_size = max(1, _MAX_BATCH_CELLS // len(y))
    scores = []
    for start in range(0, _REPLICATE_COUNT, batch_size):
        shape = min(batch_size, _REPLICATE_COUNT - start), codes.max() + 1
        row_weights = rng.exponential(size=shape)[:, codes] * (1 if weights is None else weights)
        scores.append(metric.compute_weighted_scores(y, predictions, row_weights))
    return np.concatenate(scores)


def compute_confidence_interval(estimate: float, replicates: FloatArray, cluster_count: int) -> tuple[float, float]:
    """Return a 95% percentile interval around `estimate`, widened by Student's t for a small `cluster_count`."""
    low, median, high = np.nanquantile(replicates, [0.025, 0.5, 0.975])
    degrees_of_freedom = max(cluster_count - 1, 1)
    widening = stdtrit(degrees_of_freedom, 0.975) / 1.96 * np.sqrt((cluster_count + 1) / degrees_of_freedom)
    return float(estimate - widening * (median - low)), float(estimate + widening * (high - median))
