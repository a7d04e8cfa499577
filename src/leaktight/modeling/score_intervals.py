"""The confidence interval of one score, over rows that may be linked or ordered in time."""

import numpy as np

from leaktight.modeling.bootstrap import bootstrap_scores, compute_confidence_interval
from leaktight.modeling.metrics import Metric
from leaktight.stats.descriptive import bin_by_quantile, count_distinct
from leaktight.tables import FloatArray, IntArray

_TIME_BLOCK_COUNT = 20  # Blocks are long enough to be nearly independent, and numerous enough to resample.
_MIN_TIME_BLOCK_COUNT = 4  # With fewer blocks, the t correction makes the interval uninformative.


def assign_resampling_units(clusters: IntArray, times: IntArray | None) -> IntArray:
    """Return each row's block of `times`, or else its cluster if `times` is None or has too few values.

    Resampling a single cluster gives zero variance, so its rows are resampled instead.
    """
    if times is not None:
        blocks = bin_by_quantile(times.astype(float), _TIME_BLOCK_COUNT)
        if count_distinct(blocks) >= _MIN_TIME_BLOCK_COUNT:
            return blocks
    return clusters if np.ptp(clusters) else np.arange(len(clusters))


def compute_score_interval(
    metric: Metric, y: FloatArray, predictions: FloatArray, units: IntArray, seed: int, widening: float = 1
) -> tuple[float, float]:
    """Return a 95% confidence interval from resampling `units`, with its width multiplied by `widening`."""
    replicates = widening * bootstrap_scores(metric, y, predictions, clusters=units, seed=seed)
    return metric.clip_interval(*compute_confidence_interval(metric(y, predictions), replicates, count_distinct(units)))
