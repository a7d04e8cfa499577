import numpy as np
import pytest
from scipy.stats import chi2, chi2_contingency
from scipy.stats.contingency import crosstab

from leaktight.stats.independence import compute_independence_neg_log_p


def compute_scipy_statistics(left, right):
    table = crosstab(left, right).count
    results = [chi2_contingency(table, correction=False, lambda_=name) for name in ("pearson", "log-likelihood")]
    return np.array([results[0].statistic, results[1].statistic, results[0].dof])


@pytest.mark.parametrize("stratum_count", [1, 3])
def test_matches_scipy_summed_over_strata(stratum_count):
    generator = np.random.default_rng(0)
    left, strata = generator.integers(-1, 3, 600), generator.integers(stratum_count, size=600)
    right = np.where(generator.random(600) < 0.1, left % 3, generator.integers(3, size=600))
    masks = [strata == stratum for stratum in range(stratum_count)]
    pearson, g_statistic, degrees = sum(compute_scipy_statistics(left[mask], right[mask]) for mask in masks)
    expected = -chi2.logsf(min(pearson, g_statistic), degrees)
    assert compute_independence_neg_log_p(left, right, strata) == pytest.approx(expected)


def test_variable_that_the_strata_determine_gives_no_evidence():
    codes = np.arange(100) % 4
    assert compute_independence_neg_log_p(codes, codes, strata=codes) == 0
