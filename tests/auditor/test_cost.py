import numpy as np
import pandas as pd
import pytest
from helpers.audits import get_alarms, make_clean_table, make_series_table, make_visits_table, run_audit, split_randomly
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import leaktight


def add_giveaway_feature(table):
    return table.assign(z=table.y ^ (np.random.default_rng(1).random(len(table)) < 0.02))


def test_honest_score_equals_score_of_clean_table():
    clean, leaky = (
        run_audit(table, cost=True) for table in (make_clean_table(), add_giveaway_feature(make_clean_table()))
    )
    assert leaky.score.honest == clean.score.honest == clean.score.leaky
    cost = leaky.findings[0].cost
    assert cost.leaky == leaky.score.leaky > 0.95
    assert 0.1 < cost.interval[0] < cost.leaky - cost.honest < cost.interval[1]


def test_user_pipeline_score_matches_scikit_learn():
    train, test = split_randomly(add_giveaway_feature(make_clean_table()))
    scaled = make_column_transformer((StandardScaler(), ["a", "b", "z"]))
    model = make_pipeline(scaled, LogisticRegression())
    score = run_audit((train, test), model=model, cost=True).score
    assert not hasattr(model[-1], "coef_")
    expected = roc_auc_score(test.y, model.fit(train, train.y).predict_proba(test)[:, 1])
    assert score.leaky == pytest.approx(expected)
    assert score.honest < 0.85


def test_inflation_depends_on_model():
    def measure_inflation(model):
        (finding,) = run_audit(pd.concat([make_clean_table(400)] * 3), model=model, cost=True).findings
        return finding.cost.leaky - finding.cost.honest

    assert measure_inflation("forest") > measure_inflation("logistic") + 0.15


def make_trending_series():
    table = make_series_table()
    return table.assign(y=table.y + np.arange(len(table)))


@pytest.mark.parametrize("table", [make_visits_table(), make_trending_series()], ids=["entities", "time"])
def test_overlapping_split_has_significant_inflation(table):
    report = run_audit(table, cost=True)
    assert report.score.leaky > report.score.honest_interval[1]
    assert report.findings[0].cost.interval[0] > 0


def test_strong_leak_does_not_mask_inflation_of_weaker_leak():
    table = make_clean_table()
    partial = np.where(table.y & (np.random.default_rng(2).random(1000) < 0.4), 1, 0)
    findings = run_audit(table.assign(copy=table.y, partial=partial), cost=True).findings
    assert [finding.columns for finding in findings[:2]] == [("copy",), ("partial",)]
    assert findings[1].cost.interval[0] > 0


def test_leak_lowers_error_metric():
    table = make_clean_table(numbers=True)
    cost = run_audit(table.assign(z=table.y * 2), metric="mae", cost=True).findings[0].cost
    assert cost.leaky < cost.honest
    assert cost.interval[1] < 0


def test_disabling_costs_preserves_alarms():
    table = add_giveaway_feature(pd.concat([make_clean_table(500)] * 2, ignore_index=True))
    report_without_costs = run_audit(table)
    assert get_alarms(report_without_costs) == get_alarms(run_audit(table, cost=True))
    assert report_without_costs.score is None
    assert all(finding.cost is None for finding in report_without_costs.findings)


@pytest.mark.parametrize("cost", [True, False])
def test_score_above_expect_is_suspect(cost):
    assert get_alarms(run_audit(make_clean_table(), expect=0.55, cost=cost)) == [("too-good", "suspect")]
    assert get_alarms(run_audit(make_clean_table(), expect=0.75, cost=cost)) == []


def test_easy_task_gives_only_notes():
    table = make_clean_table(numbers=True)
    easy = table.assign(y=np.abs(table.a) + table.y / 1000)
    report = leaktight.audit(easy, target="y")
    assert {(finding.rule, finding.severity) for finding in report.findings} == {
        ("too-good", "note"),
        ("dominant-feature", "note"),
    }
    assert report.exit_code == 0


def test_expect_as_percentage_is_rejected():
    with pytest.raises(leaktight.LeaktightError, match="no possible roc_auc"):
        run_audit(make_clean_table(), expect=85)


def test_missingness_leak_is_measured_among_hundreds_of_features():
    table = make_clean_table(400)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(400, 250))).add_prefix("n")
    table = pd.concat([table, noise.assign(n7=noise.n7.where(table.y == 1))], axis=1)
    assert run_audit(table, cost=True).findings[0].cost.leaky > 0.99


def test_label_metric_uses_the_estimators_own_predict():
    table = make_clean_table().select_dtypes("number").dropna()
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.0)
    report = run_audit(table, cost=True, model=model, metric="balanced_accuracy")
    assert report.score.honest == pytest.approx(0.5)
