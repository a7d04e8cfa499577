"""The output of the `split` command that an audit suggests passes a second audit."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from helpers.cli import run_cli

import leaktight

ROW_COUNT = 600


def make_clean_table(rng, row_count=ROW_COUNT):
    table = pd.DataFrame(rng.normal(size=(row_count, 8)).round(3), columns=list("abcdefgh"))
    return table.assign(y=(table["a"] + rng.normal(size=row_count) > 0).astype(int))


def make_duplicates(rng):
    table = make_clean_table(rng)
    return pd.concat([table, table[:300]])


def make_near_duplicates(rng):
    table = make_clean_table(rng)
    edited = table[:300].copy()
    edited[list("abcdefgh")] += rng.normal(0, 0.01, (300, 8)).round(3)
    return pd.concat([table, edited])


def make_entities(rng):
    people = make_clean_table(rng, 150).assign(**{"patient's id": [f"P{n:04}" for n in range(150)]})
    visits = people.loc[people.index.repeat(5)].copy()
    visits[list("cdefgh")] = rng.normal(size=(len(visits), 6)).round(3)
    return visits


def make_series(rng):
    walk = pd.Series(rng.normal(size=ROW_COUNT).cumsum()).round(3)
    columns = {"date": pd.date_range("2020-01-01", periods=ROW_COUNT), "y": walk}
    return make_clean_table(rng).assign(**columns)


def make_panel(rng):
    """Return a panel in which each shop follows its own random walk around its own mean."""
    shop, day = np.divmod(np.arange(1200), 40)
    walks = rng.normal(size=(30, 40)).cumsum(axis=1) + rng.normal(0, 5, (30, 1))
    columns = {
        "shop": [f"S{n}" for n in shop],
        "area": rng.integers(50, 900, 30)[shop],
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "W"),
        "y": walks.ravel().round(2),
    }
    return make_clean_table(rng, 1200).assign(**columns)


def make_target_leak(rng):
    table = make_duplicates(rng)
    return table.assign(**{"follow up": np.where(table["y"] == 1, "booked", None)})


def get_alarm_rules(report):
    return {finding["rule"] for finding in report["findings"] if finding["severity"] != "note"}


def run_command(command_line):
    process = run_cli(*shlex.split(command_line)[1:], "--format", "json")
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


@pytest.mark.parametrize(
    ("make_table", "rules"),
    [
        (make_duplicates, {"duplicate-rows"}),
        (make_near_duplicates, {"near-duplicates"}),
        (make_entities, {"group-overlap"}),
        (make_series, {"time-overlap"}),
        (make_panel, {"group-overlap", "time-overlap"}),
        (make_target_leak, {"giveaway-feature", "target-in-features"}),
    ],
)
def test_repair_command_output_passes_audit(make_table, rules, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = make_table(np.random.default_rng(0)).sample(frac=1, random_state=0)
    table[len(table) // 4 :].to_csv("my train.csv", index=False)
    table[: len(table) // 4].to_csv("test.csv", index=False)
    before = leaktight.audit("my train.csv", test="test.csv", target="y", cost=False).to_dict()
    assert get_alarm_rules(before) & rules

    train, validation, test = list(run_command(before["repair"])["files"].values())[:3]

    after = leaktight.audit(train, validation=validation, test=test, target="y", cost=False)
    assert not get_alarm_rules(after.to_dict()), after


def test_printed_audit_command_passes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = make_entities(np.random.default_rng(0)).assign(note=lambda frame: frame["y"])
    parts = leaktight.split(table, target="y", group="patient's id", ignore="note", out="my out")
    assert not get_alarm_rules(run_command(parts.to_dict()["audit"] + " --no-cost"))
