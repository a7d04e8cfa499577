"""One-sided significance tests. Each returns -ln(p), which does not underflow as a p-value does."""

import math

import numpy as np
import numpy.typing as npt

from leaktight.tables import FloatArray

# Probability that one rule raises an alarm on pure noise. Summed over all rules, it stays under 1%.
_FALSE_ALARM_RATE = 0.0005
_EPSILON = 1e-12  # Keeps the logarithms of a rate and of its complement finite.


def compute_significance_threshold(test_count: float) -> float:
    """Return the Bonferroni-corrected -ln(p) that the best of `test_count` tests must reach."""
    return math.log(max(test_count, 1) / _FALSE_ALARM_RATE)


def compute_binomial_neg_log_p(successes: npt.ArrayLike, trials: npt.ArrayLike, rate: npt.ArrayLike) -> FloatArray:
    """Return the Chernoff bound on -ln P(X >= successes) for X ~ Binomial(trials, rate).

    The bound is conservative, and it is 0 unless `successes` exceeds the mean.
    """
    trials = np.asarray(trials, np.float64)
    observed = (np.asarray(successes) / np.maximum(trials, 1)).clip(_EPSILON, 1 - _EPSILON)
    rate = np.clip(rate, _EPSILON, 1 - _EPSILON)
    divergence = observed * np.log(observed / rate) + (1 - observed) * np.log((1 - observed) / (1 - rate))
    return np.asarray(np.where(observed > rate, trials * divergence, 0.0))


def compute_poisson_neg_log_p(count: float, expected: float) -> float:
    """Return the Chernoff bound on -ln P(X >= count) for X ~ Poisson(expected)."""
    return count * math.log(count / expected) - count + expected if count > expected else 0.0


def compute_normal_neg_log_p(z_score: float) -> float:
    """Return -ln P(Z >= z_score) for a standard normal Z, or its leading term where P underflows."""
    p_value = math.erfc(z_score / math.sqrt(2)) / 2
    return -math.log(p_value) if p_value > 0 else z_score * z_score / 2
