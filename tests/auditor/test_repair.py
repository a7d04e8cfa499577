"""`split` accepts every repair that `audit` prints."""

import numpy as np
import pandas as pd
import pytest

import leaktight


def make_leaky_table(date_count):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(400, 3)), columns=["a", "b", "y"])
    days = pd.to_timedelta(np.arange(400) * date_count // 400, "D")
    return table.assign(target_copy=2 * table["y"], date=pd.Timestamp("2024-03-01") + days)


def run_repair(report, train, test):
    return eval(report.repair, {"leaktight": leaktight, "train": train, "test": test})


@pytest.mark.parametrize("time", [None, "date"])
@pytest.mark.parametrize("date_count", [1, 2, 3, 50])
def test_repair_runs_with_few_distinct_dates(date_count, time):
    table = make_leaky_table(date_count)
    train, test = table[:200], table[200:]
    report = leaktight.audit(train, test=test, target="y", time=time, cost=False)
    parts = run_repair(report, train, test)
    assert "target_copy" not in parts.train
    assert (parts.train["date"].max() < parts.test["date"].min()) == (date_count > 1)


def test_repair_runs_with_two_groups():
    table = make_leaky_table(1).assign(site=["north", "south"] * 200)
    train, test = table[:300], table[300:]
    report = leaktight.audit(train, test=test, target="y", group="site", cost=False)
    parts = run_repair(report, train, test)
    assert set(parts.train["site"]).isdisjoint(parts.test["site"])


def test_no_repair_is_printed_if_no_split_can_separate_the_groups():
    table = make_leaky_table(1).assign(site="north")
    report = leaktight.audit(table[:300], test=table[300:], target="y", group="site", cost=False)
    assert report.findings
    assert report.repair is None
