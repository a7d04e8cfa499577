"""Preprocessing that was fitted separately on the test set is reported."""

import pytest
from helpers.preprocessing import SCALINGS, add_missing_values, make_table_with_test_maximum
from helpers.single_rule import NUMERIC_COLUMNS, find_rule_alarms, get_train_mask, split_by_position

RULE, POOLED_RULE = "refitted-on-test", "fitted-before-split"


@pytest.fixture
def table(rng):
    return make_table_with_test_maximum(rng)


@pytest.fixture
def incomplete(table, rng):
    return add_missing_values(table, rng)


@pytest.mark.parametrize("scaling", ["standard", "robust", "min-max", "by the mean"])
def test_scaling_each_partition_separately_is_refit(table, scaling):
    partitions = [
        part.assign(**SCALINGS[scaling](part[NUMERIC_COLUMNS], part[NUMERIC_COLUMNS]))
        for part in split_by_position(table)
    ]
    assert [finding.rule for finding in find_rule_alarms([POOLED_RULE, RULE], partitions)] == [RULE]


def test_clipping_to_training_range_is_not_refit(table):
    scaled = SCALINGS["min-max"](table[NUMERIC_COLUMNS], table[NUMERIC_COLUMNS][get_train_mask(table)])
    assert find_rule_alarms([POOLED_RULE, RULE], table.assign(**scaled.clip(0, 1))) == []


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_imputing_each_partition_separately_is_refit(incomplete, statistic):
    partitions = [part.fillna(part[NUMERIC_COLUMNS].agg(statistic)) for part in split_by_position(incomplete)]
    assert [finding.rule for finding in find_rule_alarms([POOLED_RULE, RULE], partitions)] == [RULE]


def test_refit_is_not_also_reported_as_sampling_bias(table, rng):
    table = table.assign(age=rng.integers(3, size=len(table)) + 0.5)
    partitions = [
        part.assign(**SCALINGS["standard"](*[part[NUMERIC_COLUMNS]] * 2)) for part in split_by_position(table)
    ]
    assert [finding.rule for finding in find_rule_alarms([RULE, "sampling-bias"], tuple(partitions))] == [RULE]
