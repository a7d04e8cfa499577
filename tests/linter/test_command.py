"""`leaktight lint` as a command: its output, the files that it selects, and its exit code."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.cli import run_cli
from helpers.lint_sources import CLEAN, LEAKY, LEARNING_LINE, get_locations, write_file

import leaktight


def test_finding_shows_split_score_and_fix():
    result = run_cli("lint", write_file("train.py", LEAKY))
    assert result.returncode == 1
    for expected in (
        "leak[fitted-before-split]: `scaler` learns a scale",
        "train.py:7:5",
        "the test rows are split off here",
        "this score is contaminated",
        "early = scaler.fit_transform(early)",
        "late = scaler.transform(late)",
    ):
        assert expected in result.stdout


def test_clean_script_passes_without_being_executed():
    result = run_cli("lint", write_file("train.py", f"open('ran', 'w')\n{CLEAN}"))
    assert result.returncode == 0
    assert not Path("ran").exists()


def test_lint_imports_no_numerical_library():
    code = "import leaktight, sys; leaktight.lint('train.py'); print(*sys.modules)"
    write_file("train.py", LEAKY)
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "polars", "sklearn", "IPython", "nbformat"} & set(module_names)


def test_sarif_and_github_annotations_give_finding_line():
    write_file("train.py", LEAKY)
    assert run_cli("lint", ".", "--output", "leaks.sarif").returncode == 1
    (result,) = json.loads(Path("leaks.sarif").read_text("utf-8"))["runs"][0]["results"]
    location = result["locations"][0]["physicalLocation"]
    assert (location["artifactLocation"]["uri"], location["region"]["startLine"]) == ("train.py", 7)
    annotation = run_cli("lint", ".", "--format", "github").stdout
    assert annotation.startswith("::error title=leak[fitted-before-split],file=train.py,line=7,")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["missing.py"], "There is no file or directory missing.py"),
        (["broken.py"], "broken.py does not parse at line 1"),
        (["train.py", "--output", "train.py"], "train.py"),
    ],
)
def test_invalid_paths_exit_with_code_2(arguments, expected_message):
    write_file("broken.py", "def f(:\n")
    write_file("train.py", LEAKY)
    result = run_cli("lint", *arguments)
    assert result.returncode == 2
    assert expected_message in result.stdout + result.stderr
    assert Path("train.py").read_text("utf-8") == LEAKY


@pytest.mark.parametrize(
    ("line", "is_ignored"),
    [
        ("{}  # leaktight: ignore[fitted-before-split]", True),
        ("{}  # leaktight: ignore[look-ahead, fitted-before-split]", True),
        ("{}  # noqa # leaktight: ignore", True),
        ("# leaktight: ignore[fitted-before-split]\n{}", True),
        ("X = (\n    scaler.fit_transform(X)\n)  # leaktight: ignore", True),
        ("X = scaler.fit_transform(\n    X,  # leaktight: ignore\n)", True),
        ("{}  # leaktight: ignore[look-ahead]", False),
        ("pass  # leaktight: ignore\n{}", False),
    ],
)
def test_ignore_comment_suppresses_matching_rule(line, is_ignored):
    report = leaktight.lint(write_file("train.py", LEAKY.replace(LEARNING_LINE, line.format(LEARNING_LINE))))
    assert bool(report.findings) != is_ignored
    assert ("1 finding is ignored by a comment." in report.remarks) == is_ignored


def test_unknown_rule_in_ignore_comment_is_reported():
    line = f"{LEARNING_LINE}  # leaktight: ignore[fitted-before-spilt]"
    report = leaktight.lint(write_file("train.py", LEAKY.replace(LEARNING_LINE, line)))
    assert report.findings
    assert any("`fitted-before-spilt`" in remark for remark in report.remarks)


def test_baseline_accepts_only_existing_findings():
    write_file("old.py", LEAKY)
    Path("baseline.json").write_text(leaktight.lint(".").render("json"), "utf-8")
    write_file("old.py", f"\n\n{LEAKY}")
    assert leaktight.lint(".", baseline="baseline.json").exit_code == 0
    write_file("new.py", LEAKY)
    assert leaktight.lint(".", baseline="baseline.json").exit_code == 1


def test_directory_search_respects_gitignore():
    write_file(".git/HEAD", "")
    write_file(".gitignore", "build/\nscratch_*.py\n")
    write_file("work/.gitignore", "!scratch_kept.py\n/local.py\n")
    write_file("env/pyvenv.cfg", "")
    included = ["work/deep/local.py", "work/scratch_kept.py", "work/ü b.py"]
    excluded = ["build/a.py", "work/scratch_1.py", "work/local.py", "env/a.py", ".hidden/a.py"]
    for name in included + excluded:
        write_file(name, LEAKY)
    for directory in (".", "work"):
        assert [path for path, _, _ in get_locations(leaktight.lint(directory))] == included
    assert len(leaktight.lint(excluded).findings) == len(excluded)


def test_shared_module_is_reported_once_with_all_affected_scores():
    write_file("pyproject.toml", "")
    write_file("src/project/__init__.py", "")
    write_file("src/project/steps.py", "def scaled(X):\n    return X / X.std()\n")
    script = LEAKY.replace(LEARNING_LINE, "from project.steps import scaled; X = scaled(X)")
    write_file("one.py", script)
    write_file("scripts/two.py", script)
    report = leaktight.lint(".")
    assert get_locations(report) == [("src/project/steps.py", None, 2)]
    assert {Path(location.path).name for location in report.findings[0].affects} == {"one.py", "two.py"}


@pytest.mark.parametrize(
    "import_statement",
    [
        "import kit.steps, kit.other; X = kit.steps.scaled(X)",
        "import kit.steps as steps; X = steps.scaled(X)",
        "from kit import steps; X = steps.scaled(X)",
        "from kit import scaled; X = scaled(X)",
        "from kit import *; X = scaled(X)",
        "from kit.other import again; X = again(X)",
    ],
)
def test_every_import_form_resolves_user_module(import_statement):
    write_file("kit/__init__.py", "from . import other\nfrom .steps import scaled\n")
    write_file("kit/other.py", "import kit\ndef again(X):\n    return kit.scaled(X)\n")
    write_file("kit/steps.py", "def scaled(X):\n    return X / X.std()\n")
    report = leaktight.lint(write_file("train.py", LEAKY.replace(LEARNING_LINE, import_statement)))
    assert get_locations(report) == [("kit/steps.py", None, 2)]


def test_directory_named_after_library_does_not_shadow_it():
    write_file("sklearn/first_try.py", LEAKY)
    assert get_locations(leaktight.lint(write_file("train.py", LEAKY))) == [("train.py", None, 7)]


def test_parallel_analysis_preserves_file_order():
    names = [f"{number:03}.py" for number in range(400)]
    for number, name in enumerate(names):
        write_file(name, CLEAN if number % 2 else LEAKY)
    findings = json.loads(run_cli("lint", ".", "--format", "json").stdout)["findings"]
    assert [finding["location"]["path"] for finding in findings] == names[::2]
