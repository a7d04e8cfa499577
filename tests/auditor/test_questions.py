"""The questions of an audit, its coverage, and `review`."""

import io
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.audits import get_alarms, make_visits_table
from helpers.cli import run_cli

import leaktight


@pytest.fixture(autouse=True)
def change_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(1500, 4)), columns=["weak", "noise", "strong", "medium"])
    risk = 1.2 * table.strong + 0.8 * table.medium + 0.5 * table.weak + generator.logistic(size=len(table))
    return table.assign(y=(risk > 0).astype(int))


def run_review(table, replies, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(replies)))
    return leaktight.review(table, target="y", cost=False)


def test_score_without_feature_equals_honest_score_with_feature_unavailable(table):
    report = leaktight.audit(table, target="y", model="logistic")
    questions = report.to_dict()["questions"]
    assert [question["column"] for question in questions[:3]] == ["strong", "medium", "weak"]
    expected = leaktight.audit(table, target="y", model="logistic", unavailable="strong").score.honest
    assert questions[0]["score_without"] == pytest.approx(expected)
    assert expected < report.score.honest - 0.05
    assert f"{expected:.2f}" in report.render()
    assert "No leak was found" not in report.render()


def test_questions_omit_flagged_and_answered_features(table):
    report = leaktight.audit(table.assign(copy=table.y), target="y", available="strong", cost=False)
    assert report.to_dict()["questions"] == [
        {"column": "medium", "score_without": None},
        {"column": "weak", "score_without": None},
    ]


def test_questions_omit_group_key_that_does_not_cross_split():
    table = make_visits_table()
    is_test = table.person.isin(table.person.unique()[:30])
    report = leaktight.audit(table[~is_test], test=table[is_test], target="y", cost=False).to_dict()
    assert report["features"][0]["name"] == "person"
    assert "person" not in [question["column"] for question in report["questions"]]


def test_noise_raises_no_question(table):
    assert leaktight.audit(table[["noise", "y"]], target="y").to_dict()["questions"] == []


def test_coverage_is_complete_if_every_column_was_read(table):
    assert leaktight.audit(table, target="y", cost=False).to_dict()["coverage"] == {
        "status": "complete",
        "unchecked": [],
    }


def test_coverage_is_none_with_too_few_rows(table):
    assert leaktight.audit(table[:10], target="y", cost=False).to_dict()["coverage"]["status"] == "none"


def test_unreadable_column_makes_coverage_partial_unless_ignored(table):
    table["blob"] = [object() for _ in table.y]
    report = leaktight.audit(table, target="y", cost=False)
    coverage = report.to_dict()["coverage"]
    assert (coverage["status"], coverage["unchecked"][0]["columns"]) == ("partial", ["blob"])
    assert {check.rule: check.status for check in report.checks}["target-in-features"] == "skipped"
    assert report.render().startswith("The check is partial")
    assert leaktight.audit(table, target="y", cost=False, ignore="blob").to_dict()["coverage"]["status"] == "complete"


def test_review_saves_answers_that_audit_applies(table, monkeypatch):
    assert run_review(table, ["maybe", "N", "s", "yes"], monkeypatch) == {"strong": False, "weak": True}
    report = leaktight.audit(table, target="y", cost=False)
    assert get_alarms(report) == [("giveaway-feature", "leak", "strong")]
    assert [question["column"] for question in report.to_dict()["questions"]] == ["medium"]


def test_review_asks_about_suspects_first(table, monkeypatch):
    table["refund"] = table.y * (np.random.default_rng(1).random(len(table)) < 0.7)
    assert run_review(table, ["n", "q", "y"], monkeypatch) == {"refund": False}


@pytest.mark.parametrize(("name", "heading"), [("leaktight.toml", ""), ("pyproject.toml", "[tool.leaktight]\n")])
def test_review_preserves_comments_and_other_settings(table, name, heading, monkeypatch):
    Path(name).write_text(
        f'# Churn model.\n{heading}available = "weak"  # Set at signup.\n[{heading and "tool.leaktight."}read]\n'
    )
    run_review(table.rename(columns={"medium": 'a "b"'}), ["n", "y"], monkeypatch)
    text = Path(name).read_text()
    settings = tomllib.loads(text)
    expected = {"available": ["weak", 'a "b"'], "unavailable": ["strong"], "read": {}}
    assert (settings["tool"]["leaktight"] if heading else settings) == expected
    assert "# Churn model." in text
    assert "# Set at signup." in text


def test_review_command_writes_nothing_at_end_of_input(table):
    table.to_csv("table.csv", index=False)
    process = run_cli("review", "table.csv", "--target", "y", "--model", "logistic", input="")
    assert process.returncode == 0
    assert process.stdout.startswith("`strong`: ROC AUC is 0.")
    assert not Path("leaktight.toml").exists()
