import json
from pathlib import Path

import pytest
from helpers.cli import run_cli
from helpers.traced_scripts import PRELUDE, get_alarm_lines, run_script

IMBALANCED = "noise, rare_labels = rng.normal(size=(600, 8)), (np.arange(600) % 10 == 0).astype(int)\n"
OVERSAMPLED = IMBALANCED + "resampled, labels = SMOTE().fit_resample(noise, rare_labels)\n"
SEARCH = "GridSearchCV(DecisionTreeClassifier(), {'max_depth': [2]}, cv=2)"


def find_alarms_with_cost(code, **options):
    return [finding for finding in run_script(code, cost=True, **options).findings if finding.is_alarm]


def test_oversampling_before_split_is_measured_on_original_test_rows(capsys):
    report = run_script(
        f"""{OVERSAMPLED}\
train, test = train_test_split(np.arange(len(resampled)), test_size=0.4)
fit_and_score(resampled[train], resampled[test], labels[train], labels[test])
print((test < len(noise)).sum())
""",
        cost=True,
    )
    [finding] = report.findings

    assert report.score.rows == int(capsys.readouterr().out)
    assert finding.cost.leaky > 0.7
    assert finding.cost.honest == pytest.approx(0.5, abs=0.15)
    assert finding.cost.interval[0] > 0


def test_oversampling_before_search_is_measured_on_folds_of_original_rows():
    report = run_script(f"{OVERSAMPLED}{SEARCH}.fit(resampled, labels)\n", cost=True)

    assert report.findings[0].rule == "resampled-before-split"
    assert report.findings[0].cost.interval[0] > 0.1
    assert report.score.rows == 600


def test_oversampling_inside_folds_raises_no_alarm():
    code = f"{IMBALANCED}cross_val_score(make_sampling_pipeline(SMOTE(), {SEARCH}), noise, rare_labels, cv=2)\n"

    assert get_alarm_lines(run_script(code)) == []


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        (
            "look-ahead",
            'daily["trend"] = daily["sales"].rolling(3).mean()\n'
            'fit_and_score(*train_test_split(daily[2:][["heat", "trend"]], daily.sales[2:], '
            "shuffle=False), Ridge())\n",
        ),
        (
            "target-encoding",
            'df["mean"] = df.groupby(np.arange(n) // 2)["label"].transform("mean")\n'
            'split_and_score(df[["b", "mean"]], df.label)\n',
        ),
        ("target-in-features", 'split_and_score(df[["b", "label"]], df.label)\n'),
    ],
)
def test_leaky_column_cost_is_measured_by_dropping_it(rule, code):
    [finding] = find_alarms_with_cost(code)

    assert finding.rule == rule
    assert finding.cost.leaky > finding.cost.honest + 0.1


def test_declared_group_cost_is_measured_with_grouped_split():
    code = """\
df["subject"] = np.arange(n) // 6
attributes = rng.normal(size=(n // 6, 4))
df[columns] = attributes[df["subject"], :3] + rng.normal(0, 0.01, (n, 3))
df["label"] = (attributes[df["subject"], 3] > 0).astype(int)
split_and_score(df[columns], df.label)
"""
    [finding] = find_alarms_with_cost(code, group="subject")

    assert finding.cost.leaky > finding.cost.honest + 0.1


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("split_and_score(StandardScaler().fit_transform(X), y)", "before that step"),
        ("split_and_score(*RandomUnderSampler().fit_resample(X, y))", "were dropped"),
        ("split_and_score(*SMOTE().fit_resample(X, y))\nsplit_and_score(X, y)", "last model"),
    ],
)
def test_leak_without_cost_has_cost_reason(code, reason):
    [finding] = find_alarms_with_cost(code + "\n")

    assert finding.cost is None
    assert reason in finding.cost_reason


def test_no_cost_option_keeps_verdict():
    Path("train.py").write_text(f"{PRELUDE}{OVERSAMPLED}split_and_score(resampled, labels)\n")

    process = run_cli("run", "--no-cost", "--output", "report.json", "train.py")
    report = json.loads(Path("report.json").read_text())

    assert process.returncode == 1
    assert [(finding["rule"], finding["cost"]) for finding in report["findings"]] == [("resampled-before-split", None)]
    assert report["score"] is None
