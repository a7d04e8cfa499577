import numpy as np
import pandas as pd
import polars as pl
import pytest

import leaktight


def make_random_walk(row_count=300, freq="D", seed=0):
    close = 100 + np.random.default_rng(seed).normal(size=row_count).cumsum()
    return pd.DataFrame({"date": pd.date_range("2020-01-01", periods=row_count, freq=freq), "close": close})


def make_panel():
    tables = [make_random_walk(80, seed=seed).assign(asset=name) for seed, name in enumerate("abc")]
    return pd.concat(tables).sample(frac=1, random_state=0).reset_index(drop=True)


def find_leaks(function, data, **options):
    report = leaktight.lookahead(function, data, time="date", **options)
    assert report.failure is None
    return {name: finding for finding in report.findings if finding.is_alarm for name in finding.columns}


def test_reports_horizon_of_leaky_indicators():
    def build_features(table):
        return table.assign(
            centred=table.close.rolling(21, center=True).mean(),
            lagging=table.close.shift(-26),
            trailing=table.close.rolling(21).mean(),
            scaled=table.close / table.close.max(),
        )

    findings = find_leaks(build_features, make_random_walk())

    horizons = {name: finding.evidence["rows_ahead"] for name, finding in findings.items()}
    assert horizons == {"centred": 10, "lagging": 26, "scaled": None}
    assert ".shift(26)" in findings["lagging"].fix
    assert "the whole series" in findings["scaled"].message
    assert {finding.rule for finding in findings.values()} == {"look-ahead"}


def test_evidence_has_first_changed_row_and_both_values():
    table = make_random_walk()
    evidence = find_leaks(lambda table: table.close.shift(-1).rename("lead"), table)["lead"].evidence

    assert evidence["value"] == table.close[evidence["row"] + 1]
    assert evidence["changed_to"] is None
    assert evidence["lag"] == 1


def test_suggested_lag_is_minimal_fix():
    def find_leaks_with_lag(lag):
        def build_features(table):
            return table.assign(mean=table.close.rolling(8, center=True).mean().shift(lag))

        return find_leaks(build_features, make_random_walk(), target="close")

    lag = find_leaks_with_lag(0)["mean"].evidence["lag"]

    assert find_leaks_with_lag(lag - 1)
    assert not find_leaks_with_lag(lag)


def test_unlagged_target_mean_is_leak():
    def build_features(table):
        mean = table.close.rolling(7).mean()
        return table.assign(unlagged=mean, lagged=mean.shift(1))

    assert not find_leaks(build_features, make_random_walk())
    assert set(find_leaks(build_features, make_random_walk(), target="close")) == {"unlagged"}


def test_cumulative_sum_including_own_target_is_leak():
    sales = make_random_walk(3).assign(amount=[5.0, 7.5, 12.25]).drop(columns="close")

    def build_features(table):
        return table.assign(to_date=table.amount.cumsum(), before=table.amount.shift(1).cumsum())

    assert set(find_leaks(build_features, sales, target="amount")) == {"to_date"}


def test_delayed_column_needs_longer_lag():
    def build_features(table):
        return table.assign(one=table.close.shift(1), two=table.close.shift(2))

    assert set(find_leaks(build_features, make_random_walk(), delay={"close": "2d"})) == {"close", "one"}


@pytest.mark.parametrize(("offset", "leaky"), [("0h", {"hourly"}), ("1h", set())])
def test_aggregate_joined_at_period_start_is_leak(offset, leaky):
    fine = make_random_walk(400, "15min")
    hours = fine.resample("1h", on="date").close.last().rename("hourly").reset_index()

    def join_tables(quarters, hours):
        hours = hours.assign(date=hours.date + pd.Timedelta(offset))
        return pd.merge_asof(quarters, hours, on="date")

    assert set(find_leaks(join_tables, [fine, hours])) == leaky


def test_cutoff_falls_inside_period_computed_by_function():
    def build_features(table):
        return table.assign(high=table.groupby(table.date.dt.floor("1h")).close.transform("max"))

    assert find_leaks(build_features, make_random_walk(400, "15min"))["high"].evidence["rows_ahead"] == 3


def test_every_input_table_is_perturbed():
    def join_tables(prices, rates):
        rates = rates.assign(next_rate=rates.close.shift(-1)).rename(columns={"close": "rate"})
        return prices.merge(rates, on="date")

    assert set(find_leaks(join_tables, {"prices": make_random_walk(), "rates": make_random_walk(seed=1)})) == {
        "next_rate"
    }


def test_rare_signal_is_detected():
    def build_features(table):
        return table.assign(buy=table.close.diff().shift(-1) > 2.2)

    assert set(find_leaks(build_features, make_random_walk())) == {"buy"}


def test_constant_output_is_inconclusive():
    report = leaktight.lookahead(lambda table: table.assign(buy=table.close < -1e9), make_random_walk(), time="date")

    assert report.exit_code == 2
    assert "Inconclusive" in report.failure


def test_nondeterministic_output_is_inconclusive():
    rng = np.random.default_rng(0)
    report = leaktight.lookahead(
        lambda table: table.assign(noise=rng.random(len(table))), make_random_walk(), time="date"
    )

    assert not report.findings
    assert "Two identical runs disagree on `noise`" in report.failure


def test_rounding_error_is_ignored():
    def build_features(table):
        return table.assign(doubled=2 * (table.close - table.close.mean() + table.close.mean()))

    assert not find_leaks(build_features, make_random_walk())


@pytest.mark.parametrize("group", ["asset", None])
def test_cross_sectional_rank_passes(group):
    def build_features(table):
        table = table.sort_values(["asset", "date"])
        return table.assign(
            rank=table.groupby("date").close.rank(),
            lead=table.groupby("asset").close.shift(-2),
            lag=table.groupby("asset").close.shift(1),
        )

    findings = find_leaks(build_features, make_panel(), group=group)

    assert {name: finding.evidence["rows_ahead"] for name, finding in findings.items()} == {"lead": 2}


def test_labels_and_available_columns_may_look_ahead():
    table = make_random_walk().assign(holiday=lambda table: (table.date.dt.day % 9 == 0).astype(int))

    def build_features(table):
        return table.assign(eve=table.holiday.shift(-1), goal=table.close.shift(-1))

    assert set(find_leaks(build_features, table)) == {"eve", "goal"}
    assert not find_leaks(build_features, table, label="goal", available="holiday")


def test_backward_fill_is_leak():
    table = make_random_walk()
    table.loc[[40, 41, 200], "close"] = np.nan

    def build_features(table):
        return table.assign(back=table.close.bfill(), forward=table.close.ffill())

    assert set(find_leaks(build_features, table)) == {"back"}


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda table: pl.from_pandas(table).lazy()])
def test_polars_frames_are_supported(convert):
    def build_features(table):
        return table.with_columns(lead=pl.col("close").shift(-3), lag=pl.col("close").shift(3))

    assert set(find_leaks(build_features, convert(make_random_walk()))) == {"lead"}


def test_time_index_with_dropped_rows_is_aligned():
    def build_features(table):
        return table.assign(lead=table.close.shift(-1), mean=table.close.rolling(5).mean()).dropna()

    assert set(find_leaks(build_features, make_random_walk().set_index("date"))) == {"lead"}


def test_input_is_not_modified():
    def build_features(table):
        table["close"] = table["close"].diff()
        return table

    table = make_random_walk()
    leaktight.lookahead(build_features, table, time="date").raise_on_leaks()

    pd.testing.assert_frame_equal(table, make_random_walk())


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda table: table, {"time": "Date"}, 'Did you mean "date"'),
        (lambda table: table, {}, "time is missing"),
        (lambda table: table["price"], {"time": "date"}, "failed with KeyError"),
        (lambda table: None, {"time": "date"}, "returned NoneType"),
        (lambda table: table, {"time": "date", "delay": {"close": "soon"}}, "must be a duration"),
    ],
)
def test_invalid_input_raises_specific_error(function, options, message):
    with pytest.raises(leaktight.LeaktightError, match=message):
        leaktight.lookahead(function, make_random_walk(), **options)


def test_fix_for_descending_rows_is_sorting():
    def build_features(table):
        return table.assign(last=table.close.shift(), scaled=table.close / table.close.max())

    findings = find_leaks(build_features, make_random_walk()[::-1].reset_index(drop=True))

    assert findings["last"].fix.startswith("sort the rows by `date`")
    assert "sort" not in findings["scaled"].fix


def test_fix_for_shift_across_entities_is_grouping():
    def build_features(table):
        return table.assign(last=table.close.shift(), next=table.groupby("asset").close.shift(-1))

    findings = find_leaks(build_features, make_panel().sort_values(["asset", "date"]))

    assert findings["last"].fix.startswith("compute `last` within each `asset`")
    assert ".shift(1)" in findings["next"].fix


def test_file_without_function_name_is_rejected():
    with pytest.raises(leaktight.LeaktightError, match=r"FILE\.py:NAME"):
        leaktight.lookahead("features.py", make_random_walk(), time="date")


def test_function_that_rejects_every_truncated_table_is_inconclusive():
    def build_features(prices):
        assert len(prices) == 300
        return prices.assign(remaining_days=np.arange(len(prices))[::-1])

    report = leaktight.lookahead(build_features, make_random_walk(), time="date")

    assert report.exit_code == 2
    assert "AssertionError" in report.failure


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float64", np.inf), ("float64", 1e308), ("float32", 3.4e38), ("int64", 2**63 - 1)],
)
def test_extreme_values_raise_no_warning(dtype, value):
    def build_features(prices):
        return prices.assign(previous=prices["close"].shift(1), next=prices["close"].shift(-1))

    prices = make_random_walk().eval("close = close * 100").astype({"close": dtype})
    prices.loc[::7, "close"] = value

    report = leaktight.lookahead(build_features, prices, time="date")

    assert [finding.columns for finding in report.findings] == [("next",)]
