from datetime import timedelta
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leaktight import BlockKFold, LeaktightError, WalkForward

PROPERTY_SETTINGS = settings(max_examples=60, deadline=None, derandomize=True, database=None)
EVENTS = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 6)), min_size=8, max_size=30)
DAY_COUNTS = st.integers(0, 3)


def to_dates(offsets):
    return pd.Timestamp("2021-01-01") + pd.to_timedelta(offsets, "D")


def make_intervals(events):
    starts, lengths = np.array(events).T
    return (
        starts,
        starts + lengths,
        pd.DataFrame({"at": to_dates(starts), "end": to_dates(starts + lengths)}),
    )


def collect_folds(cv, X):
    folds = []
    try:
        folds.extend(cv.split(X))
    except LeaktightError as error:
        return folds, str(error)
    return folds, None


@PROPERTY_SETTINGS
@given(EVENTS, st.integers(2, 4), DAY_COUNTS, DAY_COUNTS)
def test_block_kfold_purges_exactly_the_rows_near_test(events, n_splits, gap, embargo):
    starts, ends, X = make_intervals(events)
    cv = BlockKFold(n_splits, time="at", label_end="end", gap=f"{gap}d", embargo=f"{embargo}d")
    folds, error_message = collect_folds(cv, X)
    unpurged, _ = collect_folds(BlockKFold(n_splits, time="at"), X)
    assert bool(error_message) == (len(folds) < n_splits)
    assert (len(unpurged) == n_splits) == (len(set(starts)) >= n_splits)
    for (train, test), (_, unpurged_test) in zip(folds, unpurged, strict=False):
        assert test.tolist() == unpurged_test.tolist()
        for i, j in product(train, test):
            assert ends[i] < starts[j] - gap or starts[i] > ends[j] + embargo
        for i in set(range(len(X))) - set(train) - set(test):
            assert any(ends[i] >= starts[j] - gap for j in test)
            assert any(starts[i] <= ends[j] + embargo for j in test)


@PROPERTY_SETTINGS
@given(EVENTS, st.sampled_from([{"n_splits": 1}, {"n_splits": 3}, {"every": "1w"}]), DAY_COUNTS)
def test_walk_forward_trains_on_exactly_the_labels_known_before_test(events, fold_options, gap):
    starts, ends, X = make_intervals(events)
    cv = WalkForward(**fold_options, time="at", label_end="end", gap=timedelta(days=gap))
    folds, error_message = collect_folds(cv, X)
    assert error_message or len(folds) == cv.get_n_splits(X)
    for train, test in folds:
        assert list(train) == [i for i in range(len(X)) if all(ends[i] < starts[j] - gap for j in test)]
        assert set(test) == {i for i in range(len(X)) if starts[i] in starts[test]}


@pytest.mark.parametrize("max_length", [2, 6])
def test_training_and_test_intervals_are_disjoint(max_length):
    starts, ends, X = make_intervals([(day, max_length if day == 1 else 2) for day in range(10)])
    folds = list(BlockKFold(2, time="at", label_end="end").split(X))
    assert [test.tolist() for _, test in folds] == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    assert folds[0][0].tolist() == ([7, 8, 9] if max_length == 2 else [8, 9])
    for train, test in folds:
        assert all(ends[i] < starts[j] or starts[i] > ends[j] for i, j in product(train, test))


@pytest.fixture
def panel():
    """Three shops, unsorted, with 100, 60 and 90 rows in successive years and tied days."""
    rng = np.random.default_rng(0)
    offsets = np.repeat([0, 365, 730], [100, 60, 90]) + rng.integers(0, 36, 250) * 10
    table = pd.DataFrame({"date": to_dates(offsets), "shop": rng.choice(list("abc"), 250)})
    return table.sample(frac=1, random_state=0)


def test_uneven_panel_is_split_by_calendar_year(panel):
    folds = list(WalkForward(every="1y", time="date").split(panel))
    assert [(len(train), len(test)) for train, test in folds] == [(100, 60), (160, 90)]
    assert [set(panel["date"].iloc[test].dt.year) for _, test in folds] == [{2022}, {2023}]


def test_window_limits_training_period(panel):
    folds = WalkForward(every="1y", window="1y", time="date").split(panel)
    assert [set(panel["date"].iloc[train].dt.year) for train, _ in folds] == [{2021}, {2022}]


@pytest.mark.parametrize("splitter_class", [BlockKFold, WalkForward])
def test_groups_are_disjoint_only_if_declared(splitter_class, panel):
    def list_overlaps(cv):
        shops = panel["shop"].to_numpy()
        return [bool(set(shops[train]) & set(shops[test])) for train, test in cv.split(panel)]

    assert list_overlaps(splitter_class(2, time="date")) == [True, True]
    assert list_overlaps(splitter_class(2, time="date", group="shop")) == [False, False]


def test_short_lived_groups_purge_only_training_rows():
    X = pd.DataFrame({"stay": np.arange(100) // 7})
    folds = list(BlockKFold(4, group="stay").split(X))
    assert [len(test) for _, test in folds] == [25] * 4
    assert folds[0][0].tolist() == list(range(28, 100))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.assign(date=X["date"].dt.strftime("%Y-%m-%d")),
        lambda X: X.assign(date=X["date"].dt.date),
        lambda X: X.assign(date=X["date"].dt.tz_localize("Asia/Tokyo")),
        lambda X: X.assign(date=X["date"].dt.as_unit("ns")),
        lambda X: X.set_index("date"),
    ],
)
def test_time_dtype_does_not_change_folds(convert, panel):
    cv = WalkForward(3, time="date", gap="20d")
    expected = [train.tolist() for train, _ in cv.split(panel)]
    assert [train.tolist() for train, _ in cv.split(convert(panel))] == expected


def test_periods_use_time_zone_of_column():
    hours = pd.date_range("2020-12-31 12:00", periods=24, freq="h", tz="Asia/Tokyo")
    ((train, test),) = WalkForward(every="1y", time="at").split(pd.DataFrame({"at": hours}))
    assert (len(train), len(test)) == (12, 12)


def test_default_time_is_datetime_index_or_row_order(panel):
    by_index = WalkForward(every="1y").split(panel.set_index("date"))
    assert [len(test) for _, test in by_index] == [60, 90]
    ((train, test),) = WalkForward(1, gap=2).split(np.zeros((10, 1)))
    assert (train.tolist(), test.tolist()) == ([0, 1, 2], [5, 6, 7, 8, 9])


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (WalkForward(time="date", gap=3), "not a duration"),
        (WalkForward(time="date", gap="3m"), "not a duration"),
        (WalkForward(time="date", gap="-3d"), "not a duration"),
        (WalkForward(gap="3d"), "must be a number"),
        (WalkForward(time="date", gap="5y"), "no training row left"),
        (WalkForward(time="date", every="10y"), "0 periods"),
        (WalkForward(time="date", every="0d"), "longer than zero"),
        (BlockKFold(time="shop"), "must hold dates or numbers"),
        (BlockKFold(label_end="date"), "both hold dates"),
    ],
)
def test_invalid_folds_raise_with_cause(cv, message, panel):
    with pytest.raises(LeaktightError, match=message):
        list(cv.split(panel.sort_values("date")))


def test_missing_time_is_rejected(panel):
    panel.iloc[3, 0] = pd.NaT
    with pytest.raises(LeaktightError, match="missing on 1 of 250 rows"):
        list(BlockKFold(time="date").split(panel))


@pytest.mark.parametrize("splitter", [WalkForward, BlockKFold])
def test_row_order_is_rejected_if_dates_are_unsorted(splitter):
    panel = pd.DataFrame(product("abc", to_dates(range(12))), columns=["shop", "day"]).assign(x=1.0)
    with pytest.raises(LeaktightError, match='Give time="day"'):
        list(splitter(3).split(panel))
    named = [test.tolist() for _, test in splitter(3, time="day").split(panel)]
    indexed = splitter(3).split(panel.set_index(["shop", "day"]))
    assert [test.tolist() for _, test in indexed] == named
    sorted_panel = panel.sort_values("day").assign(born=to_dates(range(36, 0, -1)))
    assert len(list(splitter(3).split(sorted_panel))) == 3


@pytest.mark.parametrize("argument", ["time", "label_end", "group"])
def test_array_for_column_name_is_rejected(argument):
    with pytest.raises(LeaktightError, match=f"`{argument}` takes the name of a column"):
        WalkForward(**{argument: pd.Series(to_dates(range(9)))})


def test_row_order_is_rejected_if_string_dates_are_unsorted():
    days = pd.date_range("2024-01-01", periods=60).strftime("%d/%m/%Y")
    table = pd.DataFrame({"day": days, "shop": ["b", "a"] * 30})
    assert len(list(WalkForward(3).split(table))) == 3
    with pytest.raises(LeaktightError, match='Give time="day"'):
        list(WalkForward(3).split(table.sample(frac=1, random_state=0)))
