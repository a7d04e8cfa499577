"""A mean per period leaks unless each row receives that of an earlier period."""

import pytest
from helpers.traced_scripts import get_alarm_lines, run_script

MONTHLY = 'daily["m"] = np.arange(n) // 20\nmeans = daily.groupby("m").sales.mean().rename("x")\n'
LOOKUP_METHODS = {
    "map": MONTHLY + "table = daily.assign(x=(daily.m - {lag}).map(means * 2))",
    "join on another key": MONTHLY + 'table = daily.assign(k=daily.m - {lag}).join(means, on="k")',
    "a dict": MONTHLY + "table = daily.assign(x=(daily.m - {lag}).map(means.to_dict()))",
    "a suffix": MONTHLY
    + """\
daily["k"], means = daily.m - {lag}, means.rename("sales").reset_index()
table = daily.merge(means, left_on="k", right_on="m", suffixes=("", "_"))
table["x"] = table["sales_"]""",
    "a loop": """\
table = daily.assign(m=np.arange(n) // 20)
for m in range(1, 14):
    table.loc[table.m == m, "x"] = table.loc[table.m == m - {lag}, "sales"].mean()""",
    "a list of shifts": """\
table = daily.assign(x=daily.sales.rolling(3).mean().shift([{lag}, 2]).mean(axis=1))""",
    "as of": """\
weeks = daily.groupby(pd.Grouper(key="date", freq="W")).sales.mean().rename("x").reset_index()
weeks["date"] -= pd.Timedelta(days=6 - 7 * {lag})
table = pd.merge_asof(daily, weeks, on="date")""",
    "reindex": """\
table = daily.set_index("date")
means = table.sales.resample("MS").mean()
means.index = means.index + pd.DateOffset(months={lag})
table["x"] = means.reindex(table.index, method="ffill")""",
    "polars": """\
days = pl.from_pandas(daily).with_columns(w=pl.col("date").dt.truncate("1w"))
weeks = days.group_by("w").agg(x=pl.col("sales").mean())
days = days.join(weeks.with_columns(pl.col("w").dt.offset_by("{lag}w")), on="w").sort("date")
train, test = days[:200], days[200:]
fit_and_score(train["heat", "x"], test["heat", "x"], train["sales"], test["sales"], Ridge())""",
    "a window whose dates are moved": """\
means = daily[["date"]].assign(x=daily.sales.rolling(7).mean())
means["date"] += pd.Timedelta(days={lag})
table = daily.merge(means, on="date")""",
}


@pytest.mark.parametrize("lag", [1, 0, -1])
@pytest.mark.parametrize("method", LOOKUP_METHODS)
def test_only_mean_of_earlier_period_raises_no_alarm(method, lag):
    scoring = "" if method == "polars" else 'forecast(table, ["heat", "x"])\n'

    alarms = get_alarm_lines(run_script(f"{LOOKUP_METHODS[method].format(lag=lag)}\n{scoring}"))

    assert bool(alarms) == (lag < 1)
