import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from helpers.cli import run_cli as command
from helpers.holdouts import seal_table
from helpers.synthetic_tables import make_customer_table, make_noise_table

from leaktight import LeaktightError, holdout
from leaktight.core import Score
from leaktight.holdout.scoring import check_claim


@pytest.fixture
def sealed(tmp_path):
    return seal_table(tmp_path, make_noise_table(2000, 2), metric="accuracy", looks=4)


def test_interim_score_is_revealed_only_for_significant_improvement(sealed):
    predictions = sealed.predict_with_accuracy(0.7)
    first = holdout.score(predictions, vault=sealed.vault)
    assert first.improved
    assert first.score == pytest.approx(0.7, abs=0.15)
    for submission in (sealed.predict_with_accuracy(0.4), predictions.sample(frac=1)):
        result = holdout.score(submission, vault=sealed.vault)
        assert (result.improved, result.score) == (False, first.score)
    assert holdout.score(sealed.predict_with_accuracy(1), vault=sealed.vault).score == 1
    scores = [look.score for look in holdout.status(vault=sealed.vault).looks]
    assert scores == [first.score, None, None, 1]
    with pytest.raises(LeaktightError, match="budget of 4 looks is spent"):
        holdout.score(predictions, vault=sealed.vault)


def test_improvement_must_exceed_standard_error(tmp_path):
    sealed = seal_table(tmp_path, make_noise_table(2000, 2), target="x1", metric="mae")
    with closing(sqlite3.connect(sealed.vault)) as connection:
        interim = pd.read_sql("SELECT row_id FROM held_back WHERE part = 'interim'", connection)
    offsets = 0.5 * (-1) ** sealed.rows["row_id"].isin(interim["row_id"]).cumsum()
    standard_error = 0.5 / len(interim) ** 0.5

    def is_improved(error):
        return holdout.score(sealed.make_submission(sealed.rows["x1"] + error), vault=sealed.vault).improved

    assert is_improved(1)
    assert not is_improved(1 + offsets - 0.7 * standard_error)
    assert is_improved(1 + offsets - 1.3 * standard_error)


@pytest.mark.parametrize(("claimed", "stands"), [(0.6, True), (0.76, True), (0.95, False)])
def test_final_score_tests_claim_and_works_once(sealed, claimed, stands):
    result = holdout.final(sealed.predict_with_accuracy(0.8), vault=sealed.vault, claimed=claimed)
    assert (result.stands, result.exit_code) == (stands, int(not stands))
    assert result.score.rows == 400
    assert result.score.baseline == pytest.approx(0.5, abs=0.01)
    assert result.beats_baseline
    assert result.build_document().verdict in holdout.status(vault=sealed.vault).build_document().verdict
    for function in (holdout.final, holdout.score):
        with pytest.raises(LeaktightError, match="used up"):
            function(sealed.predict_with_accuracy(1), vault=sealed.vault)


def test_claimed_error_stands_if_actual_error_is_lower(tmp_path):
    for claimed, stands in ((2, True), (0.5, False)):
        sealed = seal_table(tmp_path / str(stands), make_noise_table(300, 2), target="x1", metric="rmse")
        result = holdout.final(sealed.make_submission(sealed.rows["x1"] + 1), vault=sealed.vault, claimed=claimed)
        assert result.stands is stands


def test_probabilities_of_other_class_are_rejected_without_spending_query(tmp_path):
    table = make_noise_table(1000, 2)
    table["y"] = np.where(table["x1"] + make_noise_table(2000, 1)["x0"][1000:].values > 1.2, "Left", "Stayed")
    sealed = seal_table(tmp_path, table)
    leave_probabilities = sealed.make_submission(1 / (1 + np.exp(2.4 - 2 * sealed.rows["x1"])))
    with pytest.raises(LeaktightError, match="--probability-of Left or --probability-of Stayed"):
        holdout.final(leave_probabilities, vault=sealed.vault)
    with pytest.raises(LeaktightError, match='Did you mean "Left"'):
        holdout.final(leave_probabilities, vault=sealed.vault, probability_of="left")
    assert not holdout.status(vault=sealed.vault).looks
    assert holdout.score(leave_probabilities, vault=sealed.vault, probability_of="Stayed").score < 0.3
    assert holdout.final(leave_probabilities, vault=sealed.vault, probability_of="Left").score.honest > 0.7


def test_invalid_submission_is_rejected_without_spending_query(sealed):
    valid = sealed.predict_with_accuracy(0.8)
    before = sealed.vault.read_bytes()
    for invalid, message in [
        (valid[1:], "missing: 1 row"),
        (pd.concat([valid, valid[:2]]), "repeated: 2 rows"),
        (pd.concat([valid, valid[:1].assign(row_id="other")]), "not in the released file: 1 row"),
        (valid.rename(columns={"prediction": "y"}), "needs the columns"),
        (valid.assign(prediction=valid["prediction"].mask(valid.index == 3)), "empty"),
        (valid.assign(prediction=1.5), '"1.5" is not a valid prediction'),
        (valid.assign(prediction=np.inf), "not a valid prediction|unreadable"),
        (valid.assign(prediction="maybe"), '"maybe" is not a valid prediction'),
    ]:
        for function in (holdout.score, holdout.final):
            with pytest.raises(LeaktightError, match=message):
                function(invalid, vault=sealed.vault)
    with pytest.raises(LeaktightError, match="as a fraction"):
        holdout.final(valid, vault=sealed.vault, claimed=85)
    assert sealed.vault.read_bytes() == before


def test_binary_task_accepts_classes_or_probabilities(tmp_path):
    table = make_customer_table(500).assign(key=np.random.default_rng(5).random(500))
    sealed = seal_table(tmp_path, table, "left", "key")
    assert "probability that `left` is `" in str(sealed.result).replace("\n", " ")
    assert holdout.score(sealed.make_submission(sealed.rows["left"]), vault=sealed.vault).score == 1
    probabilities = sealed.make_submission(np.where(sealed.rows["left"] == "yes", 0.3, 0.2))
    assert holdout.final(probabilities, vault=sealed.vault).score.honest == pytest.approx(1)


def test_multiclass_task_accepts_only_classes(tmp_path):
    sealed = seal_table(
        tmp_path, make_noise_table(300, 2).assign(y=["1", "2", "other"] * 100).sample(frac=1, random_state=0)
    )
    assert holdout.score(sealed.make_submission(1), vault=sealed.vault).score == pytest.approx(1 / 3, abs=0.04)
    with pytest.raises(LeaktightError, match="not a valid prediction"):
        holdout.score(sealed.make_submission(0.5), vault=sealed.vault)
    assert holdout.final(sealed.make_submission(sealed.rows["y"]), vault=sealed.vault).score.honest == 1


def test_cli_runs_from_seal_to_status(tmp_path):
    make_noise_table(500, 2).to_csv(tmp_path / "rows.csv", index=False)

    def run_holdout(*arguments, expected_exit_code=0):
        process = command("holdout", *arguments, "--vault", "a b.vault", "--format", "json", cwd=tmp_path)
        assert process.returncode == expected_exit_code, process.stderr
        return process.stderr if expected_exit_code == 2 else json.loads(process.stdout)

    assert run_holdout("seal", "rows.csv", "--target", "y", "--out", "out")["released_rows"] == 150
    predictions = pd.read_csv(tmp_path / "out/holdout.csv")[["row_id"]].assign(prediction=0.25)
    predictions.columns = ["Row ID", "Prediction "]
    predictions.to_csv(tmp_path / "p.csv", sep=";", decimal=",", index=False)
    assert run_holdout("score", "p.csv")["best"] == 0.5
    assert "is the vault" in run_holdout("status", "--output", "a b.vault", expected_exit_code=2)
    assert run_holdout("final", "p.csv", "--claimed", "0.9", expected_exit_code=1)["stands"] is False
    assert [look["kind"] for look in run_holdout("status")["looks"]] == ["score", "final"]


def test_swapped_class_probabilities_produce_hint(tmp_path):
    sealed = seal_table(tmp_path, make_noise_table(400, 2))
    hint = "the model's ROC AUC is 1.000"
    for function in (holdout.score, holdout.final):
        assert hint in " ".join(str(function(sealed.predict_with_accuracy(0), vault=sealed.vault)).split())


def test_random_seal_of_dated_rows_suggests_time_option(tmp_path):
    table = make_noise_table(200, 2).assign(day=pd.date_range("2024-01-01", periods=200))
    assert any("add --time day" in remark for remark in seal_table(tmp_path, table).result.remarks)


@pytest.mark.parametrize("group_count", [10, 15])
def test_claim_on_few_final_groups_is_inconclusive(tmp_path, group_count):
    table = make_noise_table(40 * group_count, 2).assign(site=lambda frame: frame.index // 40)
    sealed = seal_table(tmp_path, table, group="site", drop="site", metric="accuracy", sizes=(0.8, 0.2))
    predictions = sealed.predict_with_accuracy(0.8)
    accuracy = (predictions["prediction"] == sealed.rows["y"]).mean()
    result = holdout.final(predictions, vault=sealed.vault, claimed=accuracy + 0.01)
    assert (result.stands, result.exit_code) == (None, 1)
    assert "is not confirmed" in holdout.status(vault=sealed.vault).build_document().headline


def test_two_final_groups_with_equal_scores_do_not_refute_close_claim(tmp_path):
    table = make_noise_table(400, 2).assign(site=lambda frame: frame.index // 40)
    sealed = seal_table(tmp_path, table, group="site", drop="site", metric="accuracy", sizes=(0.8, 0.2))
    sites = sealed.rows["x0"].map(table.set_index("x0")["site"])
    is_wrong = sites.groupby(sites).cumcount() < 8
    result = holdout.final(sealed.make_submission(sealed.rows["y"] ^ is_wrong), vault=sealed.vault, claimed=0.81)
    assert (result.score.honest, result.stands) == (pytest.approx(0.8), None)


@pytest.mark.parametrize(
    ("claimed", "interval", "group_count", "expected"),
    [
        (0.85, (0.7, 0.9), 4, True),
        (0.85, (0.7, 0.9), 3, None),
        (0.95, (0.7, 0.9), 3, False),
        (0.65, (0.7, 0.9), 3, True),
        (0.85, (0.45, 0.9), 100, None),
        (0.5, (0.45, 0.55), 100, True),
    ],
)
def test_claim_inside_interval_needs_informative_interval(claimed, interval, group_count, expected):
    assert check_claim(claimed, Score("accuracy", None, np.mean(interval), interval, 0.5), group_count) is expected
    low, high = interval
    error = Score("mae", None, 1 - np.mean(interval), (1 - high, 1 - low), 0.5)
    assert check_claim(1 - claimed, error, group_count) is expected
