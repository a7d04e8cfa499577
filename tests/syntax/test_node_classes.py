"""`lint` and `run` handle every node class of `ast`.

Each snippet holds the only score of a leaky program, so the leak is found only if the snippet is
analysed.
"""

import _ast
import ast
import contextlib
import io
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import leaktight

PRELUDE = """\
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
X, y = np.load("features.npy"), np.load("labels.npy")
X = StandardScaler().fit_transform(X)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = Ridge().fit(X_train, y_train)
"""
EXPECTED_FINDINGS = [("fitted-before-split", 6)]
SECTIONS = Path(__file__).with_name("snippets.txt").read_text().split("## ")[1:]
PROGRAMS = {
    title: PRELUDE + snippet.replace("SCORE", "model.score(X_test, y_test)")
    for title, snippet in (section.split("\n", 1) for section in SECTIONS)
}
# Produced only by other parser modes than "exec", or with `type_comments=True`.
NON_PROGRAM_CLASSES = {ast.Expression, ast.FunctionType, ast.Interactive, ast.TypeIgnore}


@pytest.fixture(params=PROGRAMS)
def script(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    np.save("features.npy", generator.normal(size=(80, 3)))
    np.save("labels.npy", generator.normal(size=80))
    path = Path("train.py")
    path.write_text(PROGRAMS[request.param])
    return path


def get_findings(report):
    return [(finding.rule, finding.location.line) for finding in report.findings]


def get_untraced_output(script):
    module = types.ModuleType("__main__")
    module.__file__ = str(script)
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as output:
        patch.setitem(sys.modules, "__main__", module)
        exec(compile(script.read_text(), script, "exec"), vars(module))
    return output.getvalue()


def test_snippets_cover_every_node_class():
    """Fails when Python gains a node class: handle it, and add a snippet that uses it."""
    node_classes = {value for value in vars(_ast).values() if isinstance(value, type) and issubclass(value, ast.AST)}
    base_classes = {node_class.__base__ for node_class in node_classes}
    covered = {type(node) for source in PROGRAMS.values() for node in ast.walk(ast.parse(source))}

    assert node_classes - base_classes - covered == NON_PROGRAM_CLASSES


def test_lint_finds_leak(script):
    report = leaktight.lint(script)

    assert report.details["skipped"] == []
    assert get_findings(report) == EXPECTED_FINDINGS


def test_run_finds_leak_and_preserves_output(script, capsys):
    expected_output = get_untraced_output(script)

    report = leaktight.run(script, cost=False, select="fitted-before-split")

    assert capsys.readouterr() == (expected_output, "")
    assert (report.details["status"], report.details["faults"]) == (0, [])
    assert get_findings(report) == EXPECTED_FINDINGS
