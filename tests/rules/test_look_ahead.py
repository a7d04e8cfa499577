"""Features that use the same or later rows are reported with their lag, and lagged features pass."""

import numpy as np
import pandas as pd
import pytest
from helpers.audits import make_series_table
from helpers.single_rule import audit_rule, find_rule_alarms, get_check_result, make_people_table

RULE = "look-ahead"
COLUMN_RULES = [RULE, "target-in-features", "target-formula", "giveaway-feature"]


def compute_rsi(y):
    gain, change = (values.ewm(alpha=1 / 14).mean() for values in (y.diff().clip(0), y.diff().abs()))
    return 100 * gain / change


# Each indicator, and the lag that removes its leak.
INDICATORS = {
    "mean": (lambda y: y.rolling(7).mean(), 1),
    "long mean": (lambda y: y.rolling(200).mean(), 1),
    "sum": (lambda y: y.rolling(12).sum(), 1),
    "maximum": (lambda y: y.rolling(20).max(), 1),
    "deviation": (lambda y: y.rolling(10).std(), 1),
    "median": (lambda y: y.rolling(5).median(), 1),
    "centred": (lambda y: y.rolling(9, center=True).mean(), 5),
    "centred minimum": (lambda y: y.rolling(6, center=True).min(), 3),
    "exponential": (lambda y: y.ewm(span=17).mean(), 1),
    "MACD": (
        lambda y: y.ewm(span=12, adjust=False).mean() - y.ewm(span=26, adjust=False).mean(),
        1,
    ),
    "weighted": (lambda y: (3 * y.shift(-1) + 2 * y + y.shift(1)) / 6, 2),
    "lead": (lambda y: y.shift(-3), 4),
    "return": (lambda y: 100 * y.pct_change(), 1),
    "running mean": (lambda y: y.expanding().mean(), 1),
    "stochastic": (lambda y: (y - (low := y.rolling(14).min())) / (y.rolling(14).max() - low), 1),
    "crossing": (lambda y: 100 * y.rolling(5).mean() / y.rolling(20).mean(), 1),
    "RSI": (compute_rsi, 1),
}


def make_price_table(rng, day_count=800):
    y = pd.Series(300 * np.exp(rng.normal(0, 0.015, day_count).cumsum())).round(2)
    return pd.DataFrame({"day": pd.date_range("2020-01-01", periods=day_count), "y": y})


def make_sales_panel(rng, shop_count=30, week_count=60):
    week, shop = np.divmod(np.arange(shop_count * week_count), shop_count)
    y = rng.poisson(rng.uniform(20, 200, shop_count)[shop])
    return pd.DataFrame({"week": week, "shop": [f"s{index}" for index in shop], "y": y})


@pytest.mark.parametrize("decimals", [3, 12])
@pytest.mark.parametrize("name", INDICATORS)
def test_indicator_is_leak_and_passes_after_reported_lag(rng, name, decimals):
    table, (indicator, lag) = make_price_table(rng), INDICATORS[name]
    x = indicator(table.y).round(decimals)
    [finding] = find_rule_alarms(RULE, table.assign(x=x))
    assert (finding.columns, finding.severity, finding.evidence["lag"]) == (("x",), "leak", lag)
    assert f".shift({lag})" in finding.fix
    assert find_rule_alarms(COLUMN_RULES, table.assign(x=x.shift(lag), last=table.y.shift(1)).dropna()) == []


@pytest.mark.parametrize("order", ["as given", "shuffled", "counter"])
def test_row_order_is_inferred(rng, order):
    table = make_price_table(rng).assign(x=lambda rows: rows.y.rolling(5).mean()).dropna()
    table = table.drop(columns="day") if order == "as given" else table
    table = table.assign(day=range(len(table))) if order == "counter" else table
    table = table if order == "as given" else table.sample(frac=1, random_state=0)
    assert [finding.columns for finding in find_rule_alarms(RULE, table)] == [("x",)]


@pytest.mark.parametrize(("shop_count", "week_count"), [(30, 60), (200, 6), (2000, 20)])
@pytest.mark.parametrize("window", ["rolling", "expanding", "ewm"])
def test_per_entity_window_in_panel_is_found(rng, window, shop_count, week_count):
    table = make_sales_panel(rng, shop_count, week_count)
    compute_feature = {
        "rolling": lambda y: y.rolling(3, min_periods=1).mean(),
        "expanding": lambda y: y.expanding().mean(),
        "ewm": lambda y: y.ewm(alpha=0.3, adjust=False).mean(),
    }[window]
    x = table.groupby("shop").y.transform(compute_feature)
    [finding] = find_rule_alarms(RULE, table.assign(x=x).sample(frac=1, random_state=0))
    assert finding.evidence["entity"] == ["shop"]
    assert find_rule_alarms(RULE, table.assign(x=x.groupby(table.shop).shift())) == []


def test_panel_with_more_entities_than_sample_rows_is_found(rng):
    table = make_sales_panel(rng, 12_000, 10)
    [finding] = find_rule_alarms(RULE, table.assign(x=table.groupby("shop").y.cumsum()))
    assert finding.evidence["entity"] == ["shop"]


def test_rolling_rate_of_class_is_found(rng):
    table = make_price_table(rng).assign(y=np.where(rng.random(800) < 0.2, "fraud", "fine"))
    rate = (table.y == "fraud").rolling(10).mean()
    assert len(find_rule_alarms(RULE, table.assign(x=rate))) == 1
    assert find_rule_alarms(RULE, table.assign(x=rate.shift())) == []


def test_centered_mean_of_another_feature_is_found(rng):
    table = make_price_table(rng).rename(columns={"y": "close"})
    table["y"] = table.close.shift(-1) > table.close
    [finding] = find_rule_alarms(RULE, table.assign(x=table.close.rolling(11, center=True).mean()))
    assert (finding.evidence["source"], finding.evidence["lag"]) == ("close", 5)
    assert find_rule_alarms(RULE, table.assign(x=table.close.rolling(11).mean(), z=table.close.shift(3))) == []


def test_dropped_rows_do_not_hide_rolling_mean(rng):
    table = make_price_table(rng).assign(x=lambda rows: rows.y.rolling(4).mean())
    assert len(find_rule_alarms(RULE, table[rng.random(800) > 0.01])) == 1


def test_strong_cause_of_next_change_passes(rng):
    heat = pd.Series(rng.normal(size=800))
    y = (heat + rng.normal(0, 0.1, 800)).ewm(alpha=0.2, adjust=False).mean()
    assert find_rule_alarms(RULE, make_price_table(rng).assign(heat=heat, y=y)) == []


def test_copy_of_slowly_changing_target_is_not_treated_as_lag(rng):
    y = np.repeat(rng.integers(2, size=40), 20)
    findings = find_rule_alarms(COLUMN_RULES, make_price_table(rng).assign(y=y, x=y))
    assert [finding.rule for finding in findings if "x" in finding.columns] == ["target-in-features"]


def test_date_after_prediction_time_is_counted(rng):
    table = make_price_table(rng).assign(opened=lambda rows: rows.day - pd.Timedelta(days=3))
    table["closed"] = table.opened.mask(table.index % 4 == 0, table.day + pd.Timedelta(days=1))
    [finding] = find_rule_alarms(RULE, table, predict_at="day")
    assert (finding.columns, finding.evidence["rows_later"], finding.test_rows) == (
        ("closed",),
        200,
        40,
    )


def test_rule_is_skipped_for_unordered_rows(rng):
    assert get_check_result(RULE, make_people_table(rng))["status"] == "skipped"


def test_cost_of_look_ahead_is_significant(rng):
    table = make_price_table(rng).assign(y=rng.normal(size=800))
    [finding] = audit_rule(RULE, table.assign(x=table.y.rolling(2).mean()), cost=True).findings
    assert not finding.cost.interval[0] <= 0 <= finding.cost.interval[1]


@pytest.mark.parametrize("window", ["7 days", "month to date"])
def test_calendar_window_is_leak(rng, window):
    table = make_price_table(rng)[rng.random(800) < 0.7].set_index("day", drop=False)
    x = table.y.rolling("7D").mean()
    if window == "month to date":
        x = table.y.groupby(table.day.dt.to_period("M")).cumsum()
    assert [finding.severity for finding in find_rule_alarms(RULE, table.assign(x=x))] == ["leak"]
    assert find_rule_alarms(RULE, table.assign(x=x.shift())) == []


def test_volume_weighted_mean_is_suspect(rng):
    table, volume = make_price_table(rng), pd.Series(rng.lognormal(0, 0.3, 800))
    x = (table.y * volume).rolling(5).sum() / volume.rolling(5).sum()
    assert [finding.severity for finding in find_rule_alarms(RULE, table.assign(x=x))] == ["suspect"]
    assert find_rule_alarms(RULE, table.assign(x=x.shift())) == []


@pytest.mark.parametrize("name", ["lead", "centred", "centred minimum", "weighted"])
def test_future_prices_are_found_if_target_is_next_change(rng, name):
    close = make_price_table(rng).y
    table = make_price_table(rng).assign(close=close, last=close.shift(), y=close.shift(-1) > close)
    indicator, lag = INDICATORS[name]
    [finding] = find_rule_alarms(RULE, table.assign(x=indicator(close)))
    assert (finding.columns, finding.evidence["lag"]) == (("x",), lag - 1)
    assert find_rule_alarms(RULE, table.assign(x=indicator(close).shift(lag - 1))) == []


def test_running_mean_without_its_first_rows_is_found():
    table = make_series_table()
    running = table.y.expanding().mean()
    [finding] = find_rule_alarms("look-ahead", table.assign(z=running)[30:])
    assert finding.columns == ("z",)
    assert find_rule_alarms("look-ahead", table.assign(z=running.shift())[30:]) == []


def test_flag_that_zeroes_target_passes():
    table = make_series_table()
    table["open"] = 1 * (np.random.default_rng(1).random(len(table)) > 0.14)
    assert find_rule_alarms(RULE, table.assign(y=(table.y + 500) * table.open)) == []
