"""`lint` reports what it could not analyse."""

import pytest
from helpers.lint_sources import CLEAN, LEAKY, write_file

import leaktight
from leaktight.linter import analysis


@pytest.mark.parametrize(("source", "expected_exit_code"), [(CLEAN, 2), (LEAKY, 1)])
def test_internal_error_gives_nonzero_exit_code(monkeypatch, source, expected_exit_code):
    read_program = analysis.read_program
    monkeypatch.setattr(analysis, "read_program", lambda path: 1 / 0 if path.stem == "crashing" else read_program(path))
    write_file("crashing.py", LEAKY)
    write_file("train.py", source)

    report = leaktight.lint(".")

    assert report.exit_code == expected_exit_code
    assert "ZeroDivisionError" in report.details["skipped"][0]


@pytest.mark.parametrize("path", ["train.py", "."])
def test_imported_module_with_syntax_error_is_listed_once(path):
    write_file("features.py", "def scale(:")
    write_file("train.py", CLEAN + "import features\nfeatures.scale(X)\nfeatures.scale(y)")

    [reason] = leaktight.lint(path).details["skipped"]

    assert reason.startswith("features.py does not parse")
