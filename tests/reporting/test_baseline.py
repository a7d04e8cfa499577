"""A baseline accepts the recorded findings from any directory, and none that has become worse."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers.reports import DUPLICATES, GIVEAWAY, SCALER, make_audit_report, make_lint_report

from leaktight import LeaktightError
from leaktight.core import Location
from leaktight.reporting import ReportPolicy


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    directory = tmp_path / "project"
    for name in ("src", "other"):
        (directory / name).mkdir(parents=True)
        (directory / name / "train.py").touch()
    monkeypatch.chdir(directory)
    return directory


def get_exit_code(report, baseline_path):
    return replace(report, policy=ReportPolicy.from_options(baseline=baseline_path)).exit_code


def compare_reports(recorded, current):
    Path("known.json").write_text(recorded.render("json"))
    return get_exit_code(current, "known.json")


def make_duplicates_report(duplicate_count, test_size, **evidence):
    finding = replace(DUPLICATES, test_rows=duplicate_count, evidence=evidence)
    return make_audit_report(finding, details={"parts": {"train": 900, "validation": 100, "test": test_size}})


def make_report_at(path):
    location = Location(str(path), 12)
    excerpt = replace(SCALER.source_annotations[0], location=location)
    return make_lint_report(replace(SCALER, location=location, source_annotations=(excerpt,)))


@pytest.mark.parametrize(
    ("recorded", "current", "expected"),
    [
        ((10, 500), (10, 500), 0),
        ((10, 500), (1, 500), 0),
        ((10, 500), (20, 500), 0),
        ((10, 500), (21, 500), 1),
        ((10, 500), (1000, 50_000), 0),
        ((10, 500), (1000, 1500), 1),
        ((10, 500), (10, 20), 1),
        ((1000, 5000), (1194, 5000), 0),
        ((1000, 5000), (1195, 5000), 1),
    ],
)
def test_baseline_bounds_affected_fraction(recorded, current, expected):
    reports = make_duplicates_report(*recorded), make_duplicates_report(*current)
    assert compare_reports(*reports) == expected


def test_baseline_counts_validation_rows():
    recorded, current = (make_duplicates_report(10, 500, validation_rows=n) for n in (0, 90))
    assert compare_reports(recorded, current) == 1


def test_baseline_scales_counts_from_a_sample():
    recorded = make_duplicates_report(100, 1000, searched_rows=2000)
    assert compare_reports(recorded, make_duplicates_report(100, 1000, searched_rows=200)) == 1


@pytest.mark.parametrize(("scored_rows", "expected"), [(500, 1), (20_000, 0)])
def test_run_baseline_bounds_affected_fraction(scored_rows, expected):
    def make_report(affected, scored):
        details = {"evaluations": [{"scored_rows": scored}]}
        return make_lint_report(replace(SCALER, test_rows=affected), command="run", details=details)

    assert compare_reports(make_report(10, 500), make_report(400, scored_rows)) == expected


def test_baseline_rejects_higher_severity_only():
    suspect, leak = make_audit_report(GIVEAWAY), make_audit_report(replace(GIVEAWAY, severity="leak"))
    assert (compare_reports(suspect, leak), compare_reports(leak, suspect)) == (1, 0)


def test_baseline_rejects_other_target():
    assert compare_reports(*(make_audit_report(GIVEAWAY, details={"target": name}) for name in "ab")) == 1


@pytest.mark.parametrize("baseline_name", ["known.json", "other/known.json"])
@pytest.mark.parametrize("recorded_path", ["src/train.py", "./src/train.py", "{}/src/train.py"])
@pytest.mark.parametrize(
    ("directory", "path", "expected"),
    [
        (".", "{}/src/train.py", 0),
        ("src", "train.py", 0),
        ("other", "../src/train.py", 0),
        ("..", "project/src/train.py", 0),
        ("other", "train.py", 1),
        (".", "other/train.py", 1),
    ],
)
def test_baseline_matches_file_from_any_directory(
    project_directory, monkeypatch, baseline_name, recorded_path, directory, path, expected
):
    baseline = project_directory / baseline_name
    baseline.write_text(make_report_at(recorded_path.format(project_directory)).render("json"))
    monkeypatch.chdir(directory)
    assert get_exit_code(make_report_at(path.format(project_directory)), baseline) == expected


def test_baseline_written_in_subdirectory_matches_from_root():
    assert compare_reports(make_report_at("train.py"), make_report_at("src/train.py")) == 0


def test_baseline_with_absolute_paths_matches_in_another_checkout(project_directory, monkeypatch):
    Path("known.json").write_text(make_report_at(project_directory / "src/train.py").render("json"))
    monkeypatch.chdir(project_directory.parent)
    monkeypatch.chdir(shutil.move(project_directory, "checkout"))
    assert get_exit_code(make_report_at("src/train.py"), "known.json") == 0
    assert get_exit_code(make_report_at("other/train.py"), "known.json") == 1


@pytest.mark.parametrize("content", [[], {"findings": [1]}, {"findings": [{"rule": "too-good"}]}])
def test_malformed_baseline_is_rejected(content):
    Path("known.json").write_text(json.dumps(content))
    with pytest.raises(LeaktightError, match="is not a JSON report"):
        ReportPolicy.from_options(baseline="known.json")
