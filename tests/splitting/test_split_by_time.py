from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import leaktight
from leaktight import LeaktightError

DAY = pd.Timedelta(days=1)


@pytest.fixture
def sales():
    """Five shops on each of 200 days, in no order."""
    rng = np.random.default_rng(0)
    day, shop = np.divmod(rng.permutation(1000), 5)
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D")
    paid = dates + pd.to_timedelta(rng.integers(0, 15, 1000), "D")
    columns = {"date": dates, "paid": paid, "shop": shop, "sign": [f"S{n}" for n in shop]}
    numbers = {name: rng.normal(size=1000) for name in "wxy"}
    return pd.DataFrame(columns | numbers)


def split_sales(table, **options):
    return leaktight.split(table, **{"target": "y", "time": "date", **options})


def test_partitions_are_consecutive_and_days_are_intact(sales):
    parts = split_sales(sales)
    assert parts.sizes == {"train": 600, "validation": 200, "test": 200}
    assert parts.train["date"].max() + DAY == parts.validation["date"].min()
    assert parts.validation["date"].max() + DAY == parts.test["date"].min()


@pytest.mark.parametrize("gap", ["25d", "25 days", "3w4d", timedelta(days=25), 25 * DAY])
def test_gap_rows_are_dropped_and_sizes_hold(gap, sales):
    parts = split_sales(sales, gap=gap)
    assert parts.validation["date"].min() - parts.train["date"].max() == 26 * DAY
    assert parts.test["date"].min() - parts.validation["date"].max() == 26 * DAY
    assert parts.sizes == {"train": 450, "validation": 150, "test": 150}
    assert parts.reasons == {"lies in the gap before the next partition": 250}


def test_gap_longer_than_partition_leaves_rows(sales):
    assert split_sales(sales, gap="75d").sizes == {"train": 150, "validation": 50, "test": 50}


@pytest.mark.parametrize(
    "cutoff",
    ["2023-06-01", "2023-06", date(2023, 6, 1), datetime(2023, 6, 1), np.datetime64("2023-06-01")],
)
def test_cutoff_is_start_of_test_set(cutoff, sales):
    parts = split_sales(sales, cutoff=cutoff)
    assert parts.test.equals(sales[sales["date"] >= "2023-06-01"])
    assert len(parts.train) / len(parts.validation) == pytest.approx(3, abs=0.1)


def test_two_cutoffs_bound_validation_set(sales):
    parts = split_sales(sales, cutoff=["2023-03-01", "2023-04-01"])
    assert set(parts.validation["date"].dt.month) == {3}
    assert parts.to_dict()["cutoffs"] == ["2023-03-01T00:00:00", "2023-04-01T00:00:00"]


def test_cutoff_uses_time_zone_of_column(sales):
    sales["date"] = sales["date"].dt.tz_localize("Asia/Tokyo")
    for cutoff in ("2023-06-01", pd.Timestamp("2023-06-01", tz="Asia/Tokyo")):
        assert split_sales(sales, cutoff=cutoff).test.equals(sales[sales["date"] >= "2023-06-01"])


def test_only_late_labels_are_purged(sales):
    parts = split_sales(sales, cutoff="2023-06-01", label_end="paid", gap="2d", sizes=(0.8, 0.2))
    assert parts.train.equals(sales[sales["paid"] < "2023-05-30"])
    assert parts.test.equals(sales[sales["date"] >= "2023-06-01"])


def test_declared_groups_are_disjoint_and_chronological(sales):
    sales["shop"] = np.random.default_rng(1).integers(0, 40, len(sales))
    parts = split_sales(sales, group="shop")
    shops = [set(part["shop"]) for part in (parts.train, parts.validation, parts.test)]
    assert sum(map(len, shops)) == len(set.union(*shops)) == 40
    assert parts.train["date"].max() < parts.validation["date"].min()
    shares = [part["share"] for part in parts.to_dict()["parts"].values()]
    assert shares == pytest.approx([0.6, 0.2, 0.2], abs=0.04)
    assert list(parts.reasons) == ["shares its `shop` with a row in another partition"]


def test_rows_with_missing_time_are_dropped(sales):
    sales.loc[:4, "date"] = pd.NaT
    parts = split_sales(sales)
    assert parts.reasons == {"has no `date`": 5}
    assert parts.dropped.index.tolist() == [0, 1, 2, 3, 4]


def test_keep_order_uses_row_order(sales):
    parts = split_sales(sales[["w", "x", "y"]][:110], time=None, keep_order=True, gap=5)
    assert [(p.index[0], p.index[-1]) for p in (parts.train, parts.validation, parts.test)] == [
        (0, 59),
        (65, 84),
        (90, 109),
    ]


def test_later_duplicates_are_dropped(sales):
    table = sales[["w", "x", "y"]][:300]
    parts = split_sales(pd.concat([table, table[:10]], ignore_index=True), time=None, keep_order=True)
    assert parts.reasons == {"is a duplicate of a row in another partition": 10}
    assert not set(parts.train["x"]) & set(parts.test["x"])


def test_time_column_can_be_dropped(sales):
    parts = split_sales(sales, drop="date")
    assert "date" not in parts.test
    assert parts.test.index.equals(split_sales(sales).test.index)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoff": "2030-01-01"}, "No row is left for test. The times run from 2023-01-01 to"),
        ({"cutoff": "2020-01-01"}, "before the cutoff have 0 distinct times"),
        ({"cutoff": "01/02/2023"}, "Give the year first"),
        ({"cutoff": ["2023-02", "2023-03"], "sizes": "0.8,0.2"}, "too many for 2 partitions"),
        ({"gap": "1y"}, "No row is left"),
        ({"gap": "3000y"}, "out of range"),
        ({"gap": "99999999y"}, "out of range"),
        ({"gap": "7"}, "not a duration"),
        ({"time": "sign"}, "must hold dates or numbers"),
        ({"time": "shop", "cutoff": "2023-01-01"}, "must be a number"),
        ({"label_end": "x"}, "must both hold dates"),
    ],
)
def test_invalid_time_options_raise_with_cause(options, message, sales):
    with pytest.raises(LeaktightError, match=message):
        split_sales(sales, **options)


@pytest.mark.parametrize(
    ("is_autocorrelated", "options", "is_chronological"),
    [
        (True, {}, True),
        (False, {}, False),
        (True, {"available": "date"}, False),
        (True, {"skip": "time-overlap"}, False),
        (True, {"group": "shop"}, False),
    ],
)
def test_autocorrelated_target_gives_chronological_split(is_autocorrelated, options, is_chronological, sales):
    sales = sales.drop(columns="paid")
    if is_autocorrelated:
        sales["y"] += 2 * np.sin(sales["date"].dt.day_of_year / 9 + sales["shop"])
    parts = leaktight.split(sales, target="y", **options)
    assert (parts.train["date"].max() < parts.test["date"].min()) == is_chronological
    assert ("--skip time-overlap" in str(parts)) == is_chronological
