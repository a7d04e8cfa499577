"""Training on later rows is reported along declared and inferred time axes."""

import numpy as np
import pandas as pd
import pytest
from helpers.audits import get_alarms, make_clean_table, make_series_table, make_visits_table, run_audit, split_randomly
from sklearn.model_selection import KFold, TimeSeriesSplit

import leaktight
from leaktight.holdout.screening import screen_features
from leaktight.linkage.time_axis import is_time_axis
from leaktight.tables import load_dataset


def make_sensor_table(row_count=2000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(row_count, 6))).rolling(60, min_periods=1).mean()
    state = np.repeat(rng.integers(2, size=row_count // 50), 50)
    return table.add_prefix("channel").assign(y=state)


def test_shuffled_series_without_declared_time_is_suspect():
    assert get_alarms(run_audit(make_series_table())) == [("time-overlap", "suspect", "day")]


def test_declared_time_reports_leak_with_exact_row_count():
    train, test = split_randomly(make_series_table())
    report = run_audit((train, test), time="day")
    assert get_alarms(report) == [("time-overlap", "leak", "day")]
    assert report.findings[0].test_rows == (test.day < train.day.max()).sum()


def test_chronological_split_with_drift_passes():
    table = make_series_table()
    assert get_alarms(run_audit((table[:640], table[640:]))) == []


def test_dates_unrelated_to_target_pass():
    assert get_alarms(run_audit(make_clean_table().assign(day=pd.date_range("2020", periods=1000)))) == []


def test_date_index_is_used_as_time_column():
    assert get_alarms(run_audit(make_series_table().set_index("day"))) == [("time-overlap", "suspect", "day")]


def test_series_without_time_column_is_found_by_row_order():
    table = make_sensor_table()
    assert get_alarms(run_audit(table)) == [("time-overlap", "suspect")]
    assert get_alarms(run_audit((table[:1600], table[1600:]))) == []


def test_every_cv_fold_is_checked():
    def audit_folds(cv):
        return get_alarms(leaktight.audit(make_series_table(), target="y", cv=cv, time="day", cost=False))

    assert audit_folds(KFold(4)) == [("time-overlap", "leak", "day")]
    assert audit_folds(TimeSeriesSplit(4)) == []


def test_shuffled_panel_of_random_walks_is_suspect():
    shops = [make_series_table(300, seed).assign(shop=f"s{seed}") for seed in range(4)]
    table = pd.concat(shop.assign(y=shop.y + 200 * index) for index, shop in enumerate(shops))
    table = table.assign(before=table.groupby("shop").y.shift()).reset_index(drop=True)
    assert get_alarms(run_audit(table)) == [("time-overlap", "suspect", "day")]


def split_chronologically(table):
    return table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]


@pytest.mark.parametrize(
    "make_time_columns",
    [
        lambda day: {"year": day.year, "month": day.month, "day": day.day},
        lambda day: {"year": 2020 + np.arange(len(day)) / 365},
    ],
)
def test_numeric_date_components_are_time_column(make_time_columns):
    table = make_series_table()
    table = table.drop(columns="day").assign(**make_time_columns(pd.DatetimeIndex(table.day)))
    shuffled = table.sample(frac=1, random_state=0)
    assert get_alarms(run_audit(shuffled)) == [("time-overlap", "suspect", "year")]
    assert get_alarms(run_audit(split_chronologically(table))) == []


def test_year_as_attribute_passes():
    rng, table = np.random.default_rng(1), make_clean_table(numbers=True)
    built = rng.integers(1900, 2020, 1000)
    table = table.assign(built=built, month=rng.integers(1, 13, 1000), y=table.y + built)
    assert get_alarms(run_audit(table)) == []


def test_shuffled_sliding_windows_are_suspect():
    readings = pd.Series(np.random.default_rng(0).normal(size=1000)).ewm(alpha=0.1).mean()
    lags = {f"lag {index}": readings.shift(index) for index in range(1, 6)}
    table = pd.DataFrame(lags).assign(y=readings).dropna()
    assert get_alarms(run_audit(table.sample(frac=1, random_state=0))) == [("time-overlap", "suspect")]
    assert get_alarms(run_audit(split_chronologically(table))) == []


def test_birth_date_is_not_time_column():
    table = make_visits_table()
    days = np.random.default_rng(1).integers(15_000, size=150)[table.person.str[1:].astype(int)]
    born = pd.Timestamp("1950") + pd.to_timedelta(days, "D")
    assert get_alarms(run_audit(table.assign(born=born))) == [("group-overlap", "suspect", "person")]


# A date that is only an attribute of each row is not a time axis.
SPAN_DAYS = {"birth": 70 * 365, "construction": 120 * 365, "signup": 3 * 365}
EFFECTS = {
    "linear": lambda age: 4 * age,
    "u_shape": lambda age: 16 * (age - 0.5) ** 2,
    "decay": lambda age: 5 * np.exp(-5 * age),
    "threshold": lambda age: 3.0 * (age > 0.63),
    "interval": lambda age: 3.0 * ((age > 0.2) & (age < 0.55)) + age,
}


def make_attribute_table(span="birth", effect="linear", task="regression", row_count=1200):
    rng = np.random.default_rng(4)
    age, size = rng.beta(1.5, 2, row_count), rng.normal(size=row_count)
    target = EFFECTS[effect](age) + 0.4 * size + rng.normal(0, 0.4, row_count)
    if task == "binary":
        target = (target > target.mean()).astype(int)
    dates = pd.Timestamp("2025-06-01") - pd.to_timedelta((age * SPAN_DAYS[span]).astype(int), "D")
    return pd.DataFrame({"date": dates, "size": size, "y": target})


def make_series(signal, schedule, row_count=1000):
    rng = np.random.default_rng(5)
    days = np.arange(row_count)
    if schedule != "daily":
        days = np.sort(rng.integers(0, 1500, row_count))
    signals = {
        "trend": days / 200,
        "random_walk": rng.normal(0, 0.3, row_count).cumsum(),
        "seasonal": 2 * np.sin(days / 365 * 2 * np.pi),
    }
    size = rng.normal(size=row_count)
    target = signals[signal] + 0.4 * size + rng.normal(0, 0.4, row_count)
    dates = pd.Timestamp("2019-01-01") + pd.to_timedelta(days, "D")
    table = pd.DataFrame({"date": dates, "size": size, "y": target})
    return table if schedule == "event_log" else table.sample(frac=1, random_state=0)


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("span", SPAN_DAYS)
def test_attribute_date_is_not_a_time_axis(span, effect, task):
    assert not is_time_axis(load_dataset(make_attribute_table(span, effect, task), target="y"), "date")


@pytest.mark.parametrize("effect", EFFECTS)
def test_attribute_date_in_a_sampled_table_is_not_a_time_axis(effect):
    table = make_attribute_table("signup", effect, row_count=30_000)
    assert not is_time_axis(load_dataset(table, target="y"), "date")


@pytest.mark.parametrize("column", ["date", "y"])
def test_sorting_does_not_make_a_birth_date_a_time_axis(column):
    assert not is_time_axis(load_dataset(make_attribute_table().sort_values(column), target="y"), "date")


@pytest.mark.parametrize(
    ("signal", "schedule"),
    [
        ("trend", "daily"),
        ("trend", "event_log"),
        ("random_walk", "irregular"),
        ("seasonal", "irregular"),
    ],
)
def test_time_axis_is_found_whatever_its_name(signal, schedule):
    table = make_series(signal, schedule).rename(columns={"date": "date_of_birth"})
    parts = leaktight.split(table, target="y")
    assert parts.train["date_of_birth"].max() < parts.test["date_of_birth"].min()
    report = leaktight.audit(table, target="y", cost=False)
    assert "time-overlap" in [finding.rule for finding in report.findings]


def test_split_stratifies_despite_an_attribute_date():
    parts = leaktight.split(make_attribute_table(task="binary"), target="y")
    assert parts.test["y"].mean() == pytest.approx(parts.train["y"].mean(), abs=0.02)


def test_audit_and_evaluate_shuffle_despite_an_attribute_date():
    table = make_attribute_table()
    report = leaktight.audit(table, target="y", model="linear")
    assert not [finding for finding in report.findings if finding.is_alarm]
    assert report.score.honest > 0.8
    assert leaktight.evaluate("boosting", table, target="y").score.honest > 0.7


def test_seal_finds_no_time_axis_in_an_attribute_date():
    assert screen_features(load_dataset(make_attribute_table(), target="y"), [], []) == (None, None)


def test_time_axis_is_preferred_to_an_attribute_date():
    table = make_series("random_walk", "daily", 1200).reset_index(drop=True)
    attributes = make_attribute_table()
    table = table.assign(born=attributes["date"], y=table["y"] + 2 * attributes["y"])
    parts = leaktight.split(table, target="y")
    assert parts.train["date"].max() < parts.test["date"].min()


def test_honest_score_keeps_the_date_as_a_feature():
    table = make_series("trend", "daily")
    expected = leaktight.evaluate("linear", table, target="y", time="date").score.honest
    report = leaktight.audit(table, target="y", time="date", model="linear")
    assert report.score.honest == pytest.approx(expected, abs=0.15)


def test_trend_has_no_cost_for_a_model_that_extrapolates_it():
    report = leaktight.audit(make_series("trend", "daily"), target="y", model="linear")
    assert report.score.honest == pytest.approx(report.score.leaky, abs=0.03)


def test_trend_has_a_cost_for_a_model_that_cannot_extrapolate_it():
    table = make_series("trend", "daily")
    score = leaktight.audit(table, target="y").score
    expected = leaktight.evaluate("boosting", table, target="y").score.honest
    assert score.honest < score.leaky - 0.05
    assert score.honest == pytest.approx(expected, abs=0.15)
