"""Each bound is compared with SciPy's exact tail probability."""

import numpy as np
import pytest
from scipy import stats

from leaktight.stats.significance import (
    compute_binomial_neg_log_p,
    compute_normal_neg_log_p,
    compute_poisson_neg_log_p,
    compute_significance_threshold,
)


@pytest.mark.parametrize("trials", [5, 100, 2000])
@pytest.mark.parametrize("rate", [0.01, 0.3, 0.9])
def test_binomial_bound_is_conservative_and_tight(trials, rate):
    successes = np.arange(trials + 1)
    exact = -stats.binom.logsf(successes - 1, trials, rate)
    bound, is_finite = compute_binomial_neg_log_p(successes, trials, rate), np.isfinite(exact)
    assert (bound <= exact + 1e-6).all()
    assert (exact - bound)[is_finite].max() <= np.log(2 * trials) / 2  # Ash's lower bound on the tail probability.
    assert not bound[successes < rate * trials].any()


@pytest.mark.parametrize(("count", "expected"), [(3, 0.1), (20, 8), (150, 100)])
def test_poisson_bound_is_conservative_and_tight(count, expected):
    slack = -stats.poisson.logsf(count - 1, expected) - compute_poisson_neg_log_p(count, expected)
    assert 0 <= slack <= np.log(8 * count) / 2
    assert compute_poisson_neg_log_p(expected, count) == 0


@pytest.mark.parametrize("z_score", [-3, 0, 1.96, 10, 35, 100])
def test_normal_tail_equals_scipy(z_score):
    tolerance = 0.002 if z_score == 100 else 1e-9  # The probability underflows, so the leading term is used.
    assert compute_normal_neg_log_p(z_score) == pytest.approx(-stats.norm.logsf(z_score), rel=tolerance)


def test_threshold_keeps_family_wise_error_rate_constant():
    rates = [test_count * np.exp(-compute_significance_threshold(test_count)) for test_count in (1, 10, 1000)]
    assert rates == pytest.approx([0.0005] * 3)
