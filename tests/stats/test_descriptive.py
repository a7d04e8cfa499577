import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression

from leaktight.stats import descriptive
from leaktight.tables import load_dataset


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def make_values(rng, row_count=200):
    """Return normal values with ties, of which 10% are NaN."""
    return np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count).round(1))


def make_sample(**columns):
    return load_dataset(pd.DataFrame(columns), target="y").sample


def test_ranks_equal_scipy_mid_ranks(rng):
    values = make_values(rng)
    expected = (stats.rankdata(values, nan_policy="omit") - 0.5) / np.isfinite(values).sum()
    np.testing.assert_allclose(descriptive.compute_ranks(values), expected)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_correlation_and_deviation_equal_scipy_at_any_scale(rng, scale):
    left = make_values(rng)
    right = left + make_values(rng)
    is_valid = np.isfinite(right)
    expected = stats.pearsonr(left[is_valid], right[is_valid]).statistic
    assert descriptive.compute_correlation(scale * left, right) == pytest.approx(expected)
    assert descriptive.compute_standard_deviation(scale * left) / scale == pytest.approx(np.nanstd(left))


@pytest.mark.parametrize("values", [[], [np.nan] * 5, [0.0] * 5, [0.1] * 5])
def test_degenerate_input_has_zero_correlation_and_deviation(values):
    values = np.array(values)
    assert descriptive.compute_correlation(values, np.arange(len(values), dtype=float)) == 0
    assert descriptive.compute_standard_deviation(values) == 0


def test_normalized_rows_multiply_to_correlation_matrix(rng):
    matrix = rng.normal(5, 2, size=(4, 50))
    normalized = descriptive.normalize_rows(matrix)
    np.testing.assert_allclose(normalized @ normalized.T, np.corrcoef(matrix))


def test_residuals_equal_linear_regression(rng):
    matrix = rng.normal(size=(80, 4)) @ rng.normal(size=(4, 4))
    design, values = matrix[:, :3], matrix[:, 3]
    expected = values - LinearRegression().fit(design, values).predict(design)
    np.testing.assert_allclose(descriptive.compute_residuals(np.c_[design, np.ones(80)], values), expected)
    assert descriptive.compute_residual_fractions(matrix)[[0, 3]] == pytest.approx([1, expected.std() / values.std()])


def test_quantile_bins_are_balanced_and_keep_ties_together(rng):
    assert np.bincount(descriptive.bin_by_quantile(rng.random(100), 4)).tolist() == [0, 25, 25, 25, 25]
    values = make_values(rng)
    bins = descriptive.bin_by_quantile(values, 7)
    assert pd.Series(bins).groupby(values).nunique().max() == 1
    np.testing.assert_array_equal(bins == 0, np.isnan(values))


def test_demeaned_values_equal_pandas(rng):
    values, groups = pd.Series(make_values(rng)), rng.integers(10, size=200)
    expected = values - values.groupby(groups).transform("mean")
    np.testing.assert_allclose(descriptive.demean_by_group(values.to_numpy(), groups), expected, atol=1e-12)


def test_distinct_count_and_collision_probability_equal_brute_force(rng):
    codes = rng.integers(30, size=40)
    assert descriptive.count_distinct(codes) == len(set(codes))
    assert descriptive.count_distinct(codes[:0]) == 0
    assert descriptive.compute_collision_probability(codes) == pytest.approx(np.mean(codes[:, None] == codes))


def test_explained_variance_of_numeric_target_equals_kruskal_wallis(rng):
    groups = rng.integers(5, size=400)
    y = rng.normal(0.15 * groups)
    test = stats.kruskal(*(y[groups == group] for group in range(5)))
    fraction, z_score = descriptive.compute_explained_variance(make_sample(x=groups, y=y), groups)
    assert fraction == pytest.approx((test.statistic - 4) / (400 - 5))
    assert z_score == pytest.approx(stats.norm.isf(test.pvalue), abs=0.15)


def test_explained_variance_of_binary_target_equals_chi_squared(rng):
    groups = rng.integers(5, size=400)
    y = rng.random(400) < 0.2 + 0.1 * groups
    statistic = stats.chi2_contingency(pd.crosstab(groups, y)).statistic
    fraction, _ = descriptive.compute_explained_variance(make_sample(x=groups, y=y), groups)
    assert fraction == pytest.approx((statistic * 399 / 400 - 4) / (400 - 5))


def test_univariate_score_detects_non_monotonic_dependence(rng):
    x, noise = rng.normal(size=(2, 1000))
    sample = make_sample(x=x, noise=noise, y=x**2)
    assert descriptive.compute_univariate_score(sample, "x")[0] > 0.95
    assert descriptive.compute_univariate_score(sample, "noise")[0] < 0.03


@pytest.mark.parametrize("repeated_count", [4, 100, 400])
@pytest.mark.parametrize("is_numeric", [False, True])
def test_levels_with_one_row_explain_no_variance(rng, repeated_count, is_numeric):
    levels = np.r_[np.arange(400), np.arange(repeated_count)]
    y = (rng.normal(size=400) if is_numeric else rng.integers(2, size=400))[levels]
    fraction, _ = descriptive.compute_univariate_score(
        make_sample(key=[f"k:{level:x}" for level in levels], y=y), "key"
    )
    assert fraction == pytest.approx(2 * repeated_count / len(levels))


def test_unexplained_variance_ignores_rare_placeholders(rng):
    y = rng.normal(size=1000)
    assert descriptive.compute_unexplained_variance(y, np.r_[999, 999, -2 * y[2:]]) < 1e-3
    assert descriptive.compute_unexplained_variance(y, rng.normal(size=1000)) > 0.95


def test_subsamples_depend_only_on_seed():
    groups = np.arange(100) % 10
    sample = make_sample(x=groups, y=groups % 2)
    for draw_rows in (
        lambda seed: descriptive.sample_one_per_group(groups, seed=seed).tolist(),
        lambda seed: descriptive.subsample_rows(sample, 10, seed=seed).row_ids.tolist(),
    ):
        assert draw_rows(1) == sorted(draw_rows(1)) != draw_rows(2)
    assert sorted(groups[descriptive.sample_one_per_group(groups, seed=1)]) == list(range(10))
