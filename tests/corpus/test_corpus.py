"""Every case goes through `lint`, and every runnable case through `run` too. README.md describes the markers."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.corpus import read_cases

import leaktight

CASES = read_cases("csv_input") | read_cases("generated_input")
CSV_ROW_COUNT = 200
CSV_FILE_NAMES = ("data", "train", "test", "new", "a", "b", "d", "big")
CSV_FEATURES = ("a", "b", "c", "x", "z", "age", "bmi", "income", "price", "sales", "close", "high")
CSV_CATEGORIES = ("city", "shop", "store", "grade")


def write_csv_files():
    """Write independent tables of random features. `y` depends weakly on `a`, so no column leaks by itself."""
    generator = np.random.default_rng(0)
    for name in CSV_FILE_NAMES:
        table = pd.DataFrame({column: generator.lognormal(sigma=0.5, size=CSV_ROW_COUNT) for column in CSV_FEATURES})
        table[list(CSV_CATEGORIES)] = generator.integers(5, size=(CSV_ROW_COUNT, len(CSV_CATEGORIES)))
        table["y"] = (table["a"] + generator.normal(size=CSV_ROW_COUNT) > 1.5).astype(int)
        table.to_csv(f"{name}.csv", index=False, float_format="%.6f")


@pytest.fixture(scope="module")
def csv_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("csv")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        write_csv_files()
    return list(directory.iterdir())


@pytest.fixture
def case(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("script.py").write_text(CASES[request.param].source, encoding="utf-8")
    return CASES[request.param]


def assert_findings_match(case, report, command):
    """Assert that the alarms in `report` are exactly those marked in `case`, and that each marked note is reported."""
    findings, expected = case.get_actual_findings(report), case.get_expected_findings(command)
    assert sorted(finding for finding in findings if finding[2] != "note" or finding in expected) == sorted(expected)


@pytest.mark.parametrize("case", CASES, indirect=True)
def test_lint_reports_marked_findings(case):
    report = leaktight.lint("script.py")

    assert_findings_match(case, report, "lint")
    assert not report.remarks, "every case must parse, and score a model"


@pytest.mark.parametrize("case", [title for title, case in CASES.items() if case.is_runnable], indirect=True)
def test_run_reports_marked_findings(case, csv_files):
    for file in csv_files:
        file.copy_into(".")
    np.random.seed(0)

    with warnings.catch_warnings(action="always", record=True) as recorded_warnings:
        report = leaktight.run("script.py", cost=False)

    package_directory = str(Path(leaktight.__file__).parent)
    assert [str(warning) for warning in recorded_warnings if package_directory in warning.filename] == []
    assert report.failure is None
    assert report.details["faults"] == []
    assert_findings_match(case, report, "run")
