import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from helpers.reports import (
    DUPLICATES,
    GIVEAWAY,
    SCALER,
    BlockResult,
    make_audit_report,
    make_lint_report,
    make_report_with_text,
)

import leaktight
from leaktight.core import CheckResult, Cost, Finding, Score
from leaktight.reporting import Command, ReportPolicy, Table

IDENTIFIER = Finding(
    "identifier-leak", "leak", "It follows the target.", "drop it", columns=("visit_id",), cost=DUPLICATES.cost
)


def get_first_paragraph(report):
    return " ".join(report.render().split("\n\n")[0].split())


def test_audit_starts_with_verdict_and_ends_with_repair():
    assert (
        make_audit_report(GIVEAWAY, IDENTIFIER).render()
        == """\
The test score is inflated. ROC AUC falls from 0.99 to 0.84 (95% CI 0.80 to
0.88) without `discharge_code` and `visit_id`. That is the honest score if
`discharge_code` is unavailable at prediction time.

suspect[giveaway-feature]  `discharge_code`
  It is non-null for 96% of readmitted patients and 1% of the others.
  If it is a leak, it inflates ROC AUC by 0.13 (95% CI 0.09 to 0.17).
  Is it available at prediction time? If so: `--available discharge_code`
  Fix: drop it.

leak[identifier-leak]  `visit_id`
  It follows the target.
  It inflates ROC AUC by 0.02 (95% CI 0.01 to 0.03).
  Fix: drop it.

Read visits.csv.
1 rule passed, 1 skipped.
  Skipped time-overlap: no column holds a time.
Repair: leaktight split visits.csv --target readmitted --out clean/
"""
    )


def test_code_finding_underlines_source_lines():
    assert (
        make_lint_report(SCALER).render()
        == """\
leak[fitted-before-split]: `scaler` learns from rows that become the test set
  --> train.py:12:5
   |
12 | X = scaler.fit_transform(X)
   |     ^^^^^^^^^^^^^^^^^^^^^^^ fitted on all rows
13 | X_train, X_test = train_test_split(X)
   |                   ------------------- split afterwards
   |
fix: split first, then fit `scaler` on `X_train` only

1 leak in 4 files.
"""
    )


def test_suspect_alone_does_not_prove_inflation():
    assert get_first_paragraph(make_audit_report(GIVEAWAY)).startswith("The test score may be inflated.")


def test_leak_without_effect_is_not_described_as_inflation():
    finding = replace(DUPLICATES, cost=Cost("roc_auc", 0.85, 0.85, (-0.01, 0.01)))
    report = make_audit_report(finding, score=Score("roc_auc", 0.85, 0.85, (0.8, 0.9)))
    assert "does not measurably inflate" in get_first_paragraph(report)


def test_understated_error_metric_counts_as_inflation():
    leak = replace(DUPLICATES, cost=Cost("rmse", 2.0, 5.0, (-3.5, -2.5)))
    report = make_audit_report(leak, score=Score("rmse", 2.0, 5.0, (4.5, 5.5)))
    assert get_first_paragraph(report).startswith("The test score is inflated.")
    assert "understates RMSE by 3.00 (95% CI 2.50 to 3.50)" in report.render()


def test_honest_score_is_unknown_if_no_leak_was_mitigated():
    report = make_audit_report(replace(DUPLICATES, cost=None), score=Score("roc_auc", 0.9, 0.9, (0.8, 1.0)))
    assert "The honest score is unknown." in get_first_paragraph(report)


def test_score_just_below_one_does_not_round_to_one():
    assert "0.998" in get_first_paragraph(make_audit_report(score=Score("roc_auc", 0.998, 0.998, (0.996, 0.999))))


def test_report_with_only_skipped_rules_does_not_pass():
    report = make_audit_report(checks=[CheckResult("time-overlap", "skipped", "no time")])
    assert get_first_paragraph(report) == "Nothing was checked."


@pytest.mark.parametrize("row_count", [2, 19])
def test_too_small_table_does_not_pass(row_count):
    table = {"x": [n * n % 23 for n in range(row_count)], "y": [n % 2 for n in range(row_count)]}
    report = leaktight.audit(table, target="y", select="duplicate-rows")
    assert (report.exit_code, report.score) == (2, None)
    assert "Passed" not in report.render("markdown")
    assert f"{row_count} rows are too few" in get_first_paragraph(report)


def test_exact_leak_in_tiny_table_is_reported():
    table = {"x": list(range(10)), "who": list("aabbccddee"), "y": [0, 1] * 5}
    assert leaktight.audit(table, target="y", unavailable="x", cost=False).exit_code == 1


def test_pass_states_small_sample_and_excluded_rules():
    small = make_audit_report(details={"parts": {"train": 16, "test": 4}})
    assert small.exit_code == 0
    assert "On only 20 rows" in get_first_paragraph(small)
    restricted = make_audit_report(policy=ReportPolicy.from_options(skip=["time-overlap"]))
    assert "excluded 1 rule." in get_first_paragraph(restricted)


def test_leak_and_suspect_are_counted_in_plural():
    assert "There are 1 leak and 1 suspect." in get_first_paragraph(make_audit_report(DUPLICATES, GIVEAWAY, score=None))


def test_inflation_plot_distinguishes_suspects_from_leaks():
    page = make_audit_report(GIVEAWAY, DUPLICATES).render("html")
    assert page.count("One suspect: ") == page.count("One leak: ") > 0


def test_baseline_findings_are_counted_in_summary(tmp_path):
    baseline = tmp_path / "baseline.json"
    baseline.write_text(json.dumps(make_lint_report(SCALER).to_dict()))
    report = make_lint_report(SCALER, policy=ReportPolicy.from_options(baseline=baseline))
    assert report.render().endswith("1 leak in 4 files (1 in the baseline).\n")
    assert report.exit_code == 0


@pytest.mark.parametrize("output_format", ["text", "markdown", "html"])
def test_new_findings_precede_baseline_findings(tmp_path, output_format):
    (baseline := tmp_path / "baseline.json").write_text(make_audit_report(SCALER).render("json"))
    output = make_audit_report(SCALER, GIVEAWAY, policy=ReportPolicy.from_options(baseline=baseline)).render(
        output_format
    )
    assert "fit_transform" not in output
    assert output.index("giveaway-feature") < output.index("leak" + "\\" * (output_format == "markdown") + "[fit")


def test_overwritten_html_file_keeps_permissions(tmp_path):
    (page := tmp_path / "report.html").touch(mode=0o600)
    before = page.stat().st_mode
    make_audit_report(GIVEAWAY).write_html(page)
    assert page.stat().st_mode == before


def test_colour_does_not_change_text():
    report = make_audit_report(GIVEAWAY, DUPLICATES, SCALER)
    styled = report.render(colour=True)
    assert styled != report.render() == re.sub(r"\x1b\[[\d;]+m", "", styled)


@pytest.mark.parametrize("output_format", ["text", "markdown", "github", "html"])
def test_control_characters_are_escaped(output_format):
    output = make_report_with_text("a\x1b[2J\rb\u202ec").render(output_format)
    assert not set(output) & set("\x1b\r\u202e")
    assert r"a\x1b[2J\rb\u202ec" in output


@pytest.mark.skipif(not shutil.which("bash"), reason="needs Bash")
@pytest.mark.parametrize("name", ["two words", "it's $HOME", "tab\there"])
def test_shell_parses_printed_option_as_column_name(name):
    text = make_audit_report(replace(GIVEAWAY, columns=(name,))).render()
    option = re.search("`(--available .*)`", text)[1]
    arguments = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {option}"], text=True)
    assert arguments == f"--available\n{name}\n"


def test_tables_align_numbers_and_wide_characters():
    table = Table(["Name", "Rows"], [["患者", "1,200"], ["id", "7"]])
    assert BlockResult([table, Command("Next", "ls")]).render().splitlines()[2:] == [
        "Name   Rows",
        "患者  1,200",
        "id        7",
        "",
        "Next: ls",
    ]


def test_reporting_imports_no_heavy_library():
    program = "import sys, leaktight.reporting; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "polars", "jinja2", "rich"} & set(loaded)


def test_several_suspects_share_one_assumption():
    overlaps = [replace(GIVEAWAY, rule="group-overlap", columns=(name,)) for name in ("ward", "doctor", "city")]
    verdict = get_first_paragraph(make_audit_report(GIVEAWAY, *overlaps))
    assert verdict.endswith("without the 4 suspects. That is the honest score if all 4 suspects are leaks.")
    assert verdict.count(" if ") == 1


def test_findings_on_same_column_name_it_once():
    verdict = get_first_paragraph(make_audit_report(GIVEAWAY, replace(GIVEAWAY, rule="target-in-features")))
    assert verdict.endswith(
        "without `discharge_code`. That is the honest score if `discharge_code` is unavailable at prediction time."
    )
