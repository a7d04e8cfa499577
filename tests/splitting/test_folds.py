"""The in-memory folds that the splitters, `evaluate` and the audit's scores share."""

import numpy as np
import pytest

from leaktight import LinkedKFold, WalkForward
from leaktight.splitting.folds import make_chronological_fold, make_linked_folds, purge_linked_rows


def to_index_lists(folds):
    return [(train.tolist(), test.tolist()) for train, test in folds]


@pytest.mark.parametrize("value_count", [2, 1000])
def test_linked_folds_equal_linked_kfold(value_count):
    rng = np.random.default_rng(0)
    y, groups = rng.integers(value_count, size=300).astype(float), rng.integers(-40, 40, size=300)
    expected = LinkedKFold(4, find_links=False, seed=3).split(y, y, groups)
    assert to_index_lists(make_linked_folds(y, groups, 4, seed=3)) == to_index_lists(expected)


@pytest.mark.parametrize(("group_count", "expected_count"), [(1, 0), (3, 3), (10, 5)])
def test_fold_count_is_capped_at_group_count(group_count, expected_count):
    assert len(make_linked_folds(np.arange(30.0) % 2, np.arange(30) % group_count, 5, seed=0)) == expected_count


def test_chronological_fold_equals_walk_forward():
    times = np.random.default_rng(0).integers(30, size=100).astype(float)
    expected = WalkForward(1).split(times, time=times)
    assert to_index_lists([make_chronological_fold(times, 0.5)]) == to_index_lists(expected)


@pytest.mark.parametrize(
    ("times", "expected"),
    [([3, np.nan, 1, 1, 2], ([2, 3, 4], [0])), ([1, 1, np.nan], ([0, 1], [])), ([np.nan], ([], []))],
)
def test_chronological_fold_omits_missing_times(times, expected):
    assert to_index_lists([make_chronological_fold(np.array(times), 0.75)]) == [expected]


def test_purge_removes_rows_of_test_groups():
    assert purge_linked_rows(np.arange(4), np.array([4]), np.array([7, 8, 7, 9, 7])).tolist() == [1, 3]
