import json
import os
import shlex
import signal
import subprocess

import numpy as np
import pytest
from helpers.audits import make_clean_table
from helpers.cli import build_command, run_cli

import leaktight

AUDIT_ARGUMENTS = ["audit", "table.csv", "--target", "y", "--no-cost"]


@pytest.fixture(autouse=True)
def write_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = make_clean_table()
    is_selected = np.random.default_rng(0).random(len(table)) < 0.5
    table.assign(**{"late note": np.where(table.y & is_selected, "x", "")}).to_csv("table.csv", index=False)


def test_cli_and_repeated_python_calls_give_equal_reports():
    table = make_clean_table(25_000)
    table.assign(d=table.d.where(table.c > 0)).to_csv("large.csv", index=False)
    process = run_cli("audit", "large.csv", "--target", "y", "--format", "json")
    assert process.returncode == 0
    reports = [leaktight.audit("large.csv", target="y").to_dict() for _ in range(2)]
    assert json.loads(process.stdout) == reports[0] == reports[1]
    assert reports[0]["score"]["baseline"] == 0.5
    assert reports[0]["score"]["rows"] > 3000


def test_printed_repair_runs_and_its_output_passes_audit():
    process = run_cli(*AUDIT_ARGUMENTS)
    assert process.returncode == 1
    command = process.stdout.splitlines()[-1].removeprefix("Repair: ")
    assert run_cli(*shlex.split(command)[1:]).returncode == 0
    leaktight.audit("clean/train.csv", test="clean/test.csv", target="y").raise_on_leaks()
    assert leaktight.audit("table.csv", target="y", cost=False).repair.endswith("--out clean-2/")


def test_baseline_suppresses_only_its_own_findings(tmp_path):
    assert run_cli(*AUDIT_ARGUMENTS, "--output", "known.json").returncode == 1

    def get_exit_code(**options):
        return leaktight.audit("table.csv", target="y", cost=False, **options).exit_code

    assert get_exit_code(baseline="known.json") == 0
    assert get_exit_code(baseline="known.json", unavailable="a") == 1
    assert get_exit_code(fail_on="leak") == 0
    assert get_exit_code(skip="giveaway-feature") == 0


@pytest.mark.parametrize(("name", "heading"), [("leaktight.toml", ""), ("pyproject.toml", "[tool.leaktight]\n")])
def test_available_setting_suppresses_suspect(tmp_path, name, heading):
    settings = 'target = "y"\navailable = ["late note"]\nignore = ["d", "gone"]\n'
    (tmp_path / name).write_text(heading + settings)
    report = leaktight.audit("table.csv", cost=False)
    assert report.exit_code == 0
    assert "d" not in [feature["name"] for feature in report.to_dict()["features"]]


def test_misspelled_setting_gets_suggestion(tmp_path):
    (tmp_path / "leaktight.toml").write_text('availble = ["a"]')
    with pytest.raises(leaktight.LeaktightError, match='Did you mean "available"'):
        leaktight.audit("table.csv", target="y")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["audit", "tabel.csv", "--target", "y"], "tabel.csv"),
        ([*AUDIT_ARGUMENTS, "--group", "color"], 'Did you mean "colour"'),
        ([*AUDIT_ARGUMENTS, "--output", "table.csv"], "is an input"),
        ([*AUDIT_ARGUMENTS, "--output", "report.pdf"], "cannot be a .pdf file"),
        (["explain", "duplicate-row"], 'Did you mean "duplicate-rows"'),
    ],
)
def test_invalid_input_exits_2_without_traceback(arguments, expected_message):
    result = run_cli(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert expected_message in result.stderr
    assert "Traceback" not in result.stderr


def test_audit_that_checks_no_rule_exits_2():
    assert leaktight.audit("table.csv", target="y", select="sampling-bias").exit_code == 2


def test_code_option_merges_lint_findings(tmp_path):
    (tmp_path / "train.py").write_text(
        "import pandas as pd\n"
        "from sklearn.ensemble import RandomForestClassifier\n"
        "X = pd.read_csv('table.csv')\n"
        "y = X.pop('y')\n"
        "print(RandomForestClassifier().fit(X, y).score(X, y))\n"
    )
    report = leaktight.audit("table.csv", target="y", code="train.py", cost=False)
    assert [finding.rule for finding in report.findings] == [
        "giveaway-feature",
        "scored-on-training",
    ]


def test_row_values_appear_only_with_show_rows():
    train, test = make_clean_table(), make_clean_table(200, seed=1)
    train.loc[:29, "colour"] = "secret"
    test.iloc[:30] = train.iloc[:30]

    def render_report(**options):
        return leaktight.audit(train, test=test, target="y", cost=False, **options).render("json")

    assert "secret" not in render_report()
    assert "secret" in render_report(show_rows=True)


def test_closed_stdout_preserves_exit_code():
    with subprocess.Popen(build_command(*AUDIT_ARGUMENTS), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
def test_full_disk_exits_2_with_message():
    with open("/dev/full", "w") as full:
        result = subprocess.run(build_command(*AUDIT_ARGUMENTS), stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2
    assert result.stderr.endswith("error: No space left on device\n")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGINT to send")
def test_sigint_leaves_no_output_file(tmp_path):
    (tmp_path / "slow.py").write_text("import time\nprint('ready', flush=True)\ntime.sleep(60)\n")
    command = build_command(*AUDIT_ARGUMENTS, "--model", "slow.py:model", "--output", "report.html")

    def restore_default_sigint_handler():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_default_sigint_handler
    ) as process:
        assert "ready\n" in process.stderr
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["slow.py", "table.csv"]
