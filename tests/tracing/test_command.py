import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from helpers.cli import run_cli
from helpers.traced_scripts import CASES

import leaktight

LEAKY_CELLS = [
    "import numpy as np\nfrom sklearn.linear_model import Ridge\n%env MODE=test",
    "X = np.random.default_rng(0).normal(size=(80, 3))\ny = np.sin(50 * X[:, 0])\nX = X / X.std(0)",
    "%time model = Ridge().fit(X[:60], y[:60])\nmodel.score(X[60:], y[60:]) < 2",
]


def test_traced_program_has_same_output_warnings_and_traceback():
    Path("side_effects.py").write_text((CASES / "side_effects.txt").read_text())
    program = ["side_effects.py", "--format", "custom"]
    process_options = {"env": os.environ | {"PYTHONHASHSEED": "0"}}

    untraced = subprocess.run([sys.executable, *program], capture_output=True, text=True, **process_options)
    traced = run_cli("run", "--output", "report.json", *program, **process_options)

    assert untraced.stderr.count("ChainedAssignmentError") == 4
    assert "ZeroDivisionError" in untraced.stderr
    assert traced.stdout == untraced.stdout
    assert traced.stderr == untraced.stderr
    report = json.loads(Path("report.json").read_text())
    assert (traced.returncode, report["status"], report["faults"]) == (2, 1, [])
    assert [evaluation["scored_rows"] for evaluation in report["evaluations"]] == [15]


def test_exit_handlers_and_threads_see_final_program_state():
    Path("late.py").write_text(
        "import atexit, os, pickle, sys, threading, time\n"
        "class Model: pass\n"
        "def save():\n"
        "    time.sleep(0.2)\n"
        "    print(sys.argv, os.path.basename(os.getcwd()), pickle.loads(pickle.dumps(Model)))\n"
        "log = open('log.txt', 'w'); log.write('never closed')\n"
        "os.mkdir('out'); os.chdir('out')\n"
        "atexit.register(save); threading.Thread(target=save).start()"
    )

    process = run_cli("run", "late.py")

    assert process.stdout == "['late.py'] out <class '__main__.Model'>\n" * 2
    assert Path("log.txt").read_text() == "never closed"


def test_run_without_evaluation_exits_with_code_two():
    Path("hello.py").write_text("import sys\nprint('numpy' in sys.modules)\nsys.exit(0)")

    process = run_cli("run", "hello.py")

    assert (process.returncode, process.stdout) == (2, "False\n")
    assert "nothing was checked" in " ".join(process.stderr.split())


def test_notebook_runs_with_magics():
    cells = [nbformat.v4.new_markdown_cell("# Title"), *map(nbformat.v4.new_code_cell, LEAKY_CELLS)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), "study.ipynb")

    process = run_cli("run", "--format", "json", "study.ipynb")

    [finding] = json.loads(process.stderr)["findings"]
    assert process.returncode == 1
    assert "MODE=test" in process.stdout
    assert finding["location"] == {"path": "study.ipynb", "cell": 3, "line": 3, "end_line": 3}


@pytest.mark.parametrize(("code", "status"), [("raise SystemExit(3)", 3), ("def f(:", 1)])
def test_failed_script_reports_exit_status(code, status):
    Path("train.py").write_text(code)

    report = leaktight.run("train.py")

    assert (report.details["status"], report.exit_code) == (status, 2)


def test_missing_script_error_names_path():
    with pytest.raises(leaktight.LeaktightError, match=r"train\.py is not a file"):
        leaktight.run("train.py")


def test_hook_error_is_reported_and_not_raised(capsys):
    Path("train.py").write_text(
        "import numpy as np\n"
        "class Unreadable(np.ndarray):\n"
        "    shape = property(lambda self: 1 / 0)\n"
        "print(np.ones(3).view(Unreadable).size)"
    )

    report = leaktight.run("train.py")

    assert capsys.readouterr() == ("3\n", "")
    assert "ZeroDivisionError" in report.details["faults"][0]["reason"]
