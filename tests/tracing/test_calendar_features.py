"""A later row's value is not a leak if the calendar determines it, and a suspect if it may be planned."""

import pytest
from helpers.traced_scripts import run_script

WEEKEND = 'table["k"] = (table.date.dt.weekday > 4).astype(int)'
EVENTS = 'table["date"] = pd.to_datetime(rng.integers(1, 4, n).cumsum(), unit="D")'


def get_alarm_severities(code):
    return [finding.severity for finding in run_script(code).findings if finding.is_alarm]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (WEEKEND, []),
        (f"{EVENTS}; {WEEKEND}", ["suspect"]),
        ('table["k"] = rng.integers(0, 2, n)', ["suspect"]),
        ('table["k"] = (table.sales > table.heat).astype(int)', ["leak"]),
        ('table["k"] = table.date.dt.weekday * table.heat', ["leak"]),
    ],
)
def test_severity_of_next_row_value_depends_on_its_source(column, expected):
    look_ahead = 'table["x"] = table.k.shift(-1)\nforecast(table, ["heat", "x"])\n'

    assert get_alarm_severities(f"table = daily.copy()\n{column}\n{look_ahead}") == expected


def test_statistic_of_unknown_periods_is_suspect():
    code = """\
days = pl.from_pandas(daily)
weeks = days.group_by_dynamic("date", every="1w", label="right").agg(x=pl.col("sales").mean())
days = days.join_asof(weeks, on="date").drop_nulls()
train, test = days[:200], days[200:]
fit_and_score(train["heat", "x"], test["heat", "x"], train["sales"], test["sales"], Ridge())
"""

    assert get_alarm_severities(code) == ["suspect"]
