"""Which settings apply to `run`, and that no error results in exit code 0."""

import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

import leaktight

SETUP = """\
import numpy as np, pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
generator = np.random.default_rng(0)
table = pd.DataFrame(generator.normal(size=(400, 2)), columns=["age", "income"])
table["churned"] = generator.integers(2, size=400)
table["patient"] = np.arange(400) // 4
"""
EVALUATION = """\
train, test = train_test_split(table, random_state=0)
model = LogisticRegression().fit(train[columns], train["churned"])
model.score(test[columns], test["churned"])
"""
CLEAN = SETUP + 'columns = ["age", "income"]\n' + EVALUATION
LEAKY = SETUP + 'columns = ["age", "churned"]\n' + EVALUATION
ENCODING = 'table["mean"] = table.groupby(np.arange(400) // 2)["churned"].transform("mean")\n'
TARGET_ENCODED = SETUP + ENCODING + 'columns = ["age", "mean"]\n' + EVALUATION
# Tracing reads `shape`, and the program itself does not.
HOOK_ERROR = """\
class Unreadable(np.ndarray):
    shape = property(lambda self: 1 / 0)
np.ones(3).view(Unreadable).size
"""


def run_source(source, **options):
    Path("train.py").write_text(source)
    return leaktight.run("train.py", **{"cost": False} | options)


def test_run_works_in_fresh_interpreter():
    Path("train.py").write_text("import colorsys\n" + LEAKY)
    program = "import leaktight; print(leaktight.run('train.py', cost=False).exit_code)"

    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert (process.stdout, process.stderr) == ("1\n", "")


@pytest.mark.parametrize(
    "setting",
    [
        'time = "signup_date"',
        'predict-at = "signup_date"',
        'split = "partition"',
        'group = "household"',
        'reference = "population.csv"',
        'read = {sheet = "customers", header = 2}',
    ],
)
def test_data_file_setting_does_not_change_findings(setting):
    expected = run_source(LEAKY).findings
    Path("leaktight.toml").write_text(setting)

    report = run_source(LEAKY)

    assert (report.exit_code, report.findings) == (1, expected)


def test_ignore_setting_excludes_feature_with_notice():
    Path("leaktight.toml").write_text('ignore = ["churned", "absent"]')

    report = run_source(LEAKY)

    assert (report.exit_code, report.findings) == (0, [])
    assert ["received `churned`," in remark for remark in report.remarks] == [True]


def test_unavailable_setting_reports_feature_as_leak():
    Path("leaktight.toml").write_text('unavailable = ["income", "absent"]')

    [finding] = run_source(CLEAN).findings

    assert (finding.rule, finding.severity, finding.columns) == ("giveaway-feature", "leak", ("income",))


@pytest.mark.parametrize("source", [LEAKY, TARGET_ENCODED], ids=["audit_finding", "code_finding"])
@pytest.mark.parametrize(
    ("setting", "expected_metric", "expected_model"),
    [('metric = "accuracy"\nmodel = "logistic"', "accuracy", "logistic"), ('task = "regression"', "r2", "boosting")],
)
def test_scoring_settings_apply_to_costs(source, setting, expected_metric, expected_model):
    Path("leaktight.toml").write_text(setting)

    report = run_source(source, cost=True)

    assert report.findings[0].cost.metric == expected_metric
    assert expected_model in report.score.model.lower()


@pytest.mark.parametrize("setting", ['metric = "rmse"', 'model = "oracle"', 'task = "ranking"'])
def test_invalid_scoring_setting_exits_with_code_two(setting):
    Path("leaktight.toml").write_text(setting)

    report = run_source(CLEAN)

    assert report.exit_code == 2
    assert setting.split('"')[1] in report.failure


def test_time_setting_does_not_prevent_group_cost():
    expected = run_source(CLEAN, group="patient", cost=True).findings
    Path("leaktight.toml").write_text('time = "signup_date"')

    assert [finding.rule for finding in expected] == ["group-overlap"]
    assert run_source(CLEAN, group="patient", cost=True).findings == expected


@pytest.mark.parametrize("error_class", [leaktight.LeaktightError, ZeroDivisionError])
def test_post_run_audit_error_exits_with_code_two(monkeypatch, error_class):
    def raise_error(*arguments, **keywords):
        raise error_class("unreadable column")

    monkeypatch.setattr("leaktight.tracing.postrun.datasets.audit_dataset", raise_error)

    report = run_source(LEAKY)

    assert report.exit_code == 2
    assert "unreadable column" in report.render("json")


@pytest.mark.parametrize(
    ("source", "expected_exit_code"),
    [(CLEAN, 0), (CLEAN + HOOK_ERROR, 2), (LEAKY + HOOK_ERROR, 1)],
    ids=["no_error", "clean", "leaky"],
)
def test_hook_error_replaces_only_exit_code_zero(source, expected_exit_code):
    assert run_source(source).exit_code == expected_exit_code


def test_module_too_deep_to_instrument_exits_with_code_two():
    Path("features.py").write_text("value = 1\ntotal = value" + " + value" * 400)

    report = run_source("import features\n" + CLEAN)

    assert (report.details["status"], report.exit_code) == (0, 2)
    assert "RecursionError" in report.details["faults"][0]["reason"]


@pytest.mark.parametrize(
    ("tags", "source", "expected_exit_code"),
    [
        ([], "print(1 / len([]))", 2),
        (["raises-exception"], "print(1 / len([]))", 1),
        (["raises-exception"], "def broken(:", 1),
        (["raises-exception"], "pass", 1),
        (["skip-execution"], "print(1 / len([]))", 1),
    ],
)
def test_cell_tags_decide_whether_notebook_continues(tags, source, expected_exit_code):
    cells = [
        nbformat.v4.new_code_cell(source, metadata={"tags": tags}),
        nbformat.v4.new_code_cell(LEAKY),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), "train.ipynb")

    assert leaktight.run("train.ipynb", cost=False).exit_code == expected_exit_code
