import numpy as np
import pytest
from scipy import stats

from leaktight.modeling import Metric, assign_resampling_units, bootstrap_scores, compute_score_interval

MAE = Metric("mae")


@pytest.mark.parametrize(("cluster_count", "cluster_size"), [(500, 1), (40, 25), (10, 50)])
def test_interval_approximates_t_interval_of_cluster_means(cluster_count, cluster_size):
    cluster_errors = np.random.default_rng(0).normal(10, 1, cluster_count)
    clusters = np.repeat(np.arange(cluster_count), cluster_size)
    low, high = compute_score_interval(MAE, cluster_errors[clusters], np.zeros(len(clusters)), clusters, seed=0)
    expected = stats.ttest_1samp(cluster_errors, 0).confidence_interval()
    assert low < cluster_errors.mean() < high
    assert high - low == pytest.approx(expected.high - expected.low, rel=0.15)


def test_replicates_are_paired_only_for_equal_seeds():
    y, predictions = np.random.default_rng(0).random(50), np.zeros(50)
    replicates = bootstrap_scores(MAE, y, predictions, seed=1)
    np.testing.assert_allclose(bootstrap_scores(MAE, y, predictions - 1, seed=1) - replicates, 1)
    assert not np.allclose(bootstrap_scores(MAE, y, predictions, seed=2), replicates)


def test_time_blocks_replace_clusters_unless_times_are_few():
    clusters = np.arange(200) % 7
    np.testing.assert_array_equal(assign_resampling_units(clusters, np.arange(200)), np.arange(200) // 10 + 1)
    np.testing.assert_array_equal(assign_resampling_units(clusters, np.arange(200) % 3), clusters)
