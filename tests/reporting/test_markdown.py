from dataclasses import replace

import pytest
from helpers.reports import DUPLICATES, GIVEAWAY, SCALER, make_audit_report, make_lint_report, make_report_with_text
from markdown_it import MarkdownIt

from leaktight.core import Category, CheckResult, get_rule

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def get_element_types(markdown):
    """Return the type of every element except plain text and code spans."""
    tokens = (token for block in PARSER.parse(markdown) for token in (block, *(block.children or ())))
    return [token.type for token in tokens if token.type not in ("text", "code_inline")]


def parse_checklist(report):
    section = report.render("markdown").partition("## Sign-off sheet")[2]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line[:1] == "|"]
    return {category: " | ".join(cells) for category, *cells in rows[2:]}


def test_sections_start_with_verdict_then_steps_and_findings():
    markdown = make_audit_report(GIVEAWAY, DUPLICATES, SCALER).render("markdown")
    expected_fragments = [
        "Can the score be trusted? **Not as it stands.**",
        "**The test score is inflated.**",
        "```sh\nleaktight split visits.csv",
        f"### Suspect: {get_rule(GIVEAWAY.rule).title}",
        "The score is 0.99 with this finding alone, and 0.86 with all fixed.",
        "12 | X = scaler.fit_transform(X)",
        "## Open questions",
    ]
    positions = [markdown.index(fragment) for fragment in expected_fragments]
    assert positions == sorted(positions)


@pytest.mark.parametrize(
    "name",
    [
        "<b>bold</b>",
        "[a](b) ![c](d)",
        "a|b",
        "a\\|b",
        "*a* _b_ ~~c~~",
        "a`b",
        "``` a",
        "`<i>`",
        "# a",
        "1. a",
        "- a",
        "> a",
        "a\n\n# b",
    ],
)
def test_user_text_adds_no_markup(name):
    markdown = make_report_with_text(name).render("markdown")
    assert get_element_types(markdown) == get_element_types(make_report_with_text("plain").render("markdown"))


def test_mentions_are_rendered_as_code_spans():
    markdown = make_report_with_text("@someone").render("markdown")
    inline = (token for block in PARSER.parse(markdown) for token in block.children or ())
    assert {token.type for token in inline if "@someone" in token.content} == {"code_inline"}


def test_checklist_gives_status_of_each_category():
    declarations = [{"rule": "giveaway-feature", "columns": ["ward"], "answer": "available"}]
    report = make_audit_report(DUPLICATES, details={"answered": declarations})
    passed_checks = [CheckResult("giveaway-feature", "passed"), CheckResult("target-encoding", "passed")]
    rows = parse_checklist(replace(report, checks=report.checks + passed_checks))
    assert {category: row.split(" | ")[0] for category, row in rows.items()} == {
        "No test set": "Not checked",
        "Preprocessing": "Passed in part",
        "Feature selection": "Not checked",
        "Duplicates": "Found",
        "Illegitimate features": "Answered by the user",
        "Time": "Not checked",
        "Non-independence": "Passed",
        "Sampling bias": "Not checked",
        "Tuning on the test set": "Not checked",
    }
    assert "No column holds a time." in rows["Time"]
    assert "`--code PATH`" in rows["No test set"]


def test_finding_category_overrides_rule_category():
    rows = parse_checklist(make_lint_report(replace(SCALER, category=Category.FEATURE_SELECTION)))
    assert rows["Feature selection"].startswith("Found | 1 leak: `train.py:12`.")
    assert not rows["Preprocessing"].startswith("Found")


def test_strong_features_are_open_questions():
    details = {"questions": [{"column": "age", "score_without": None}]}
    markdown = make_audit_report(GIVEAWAY, details=details).render("markdown")
    first, second = markdown.partition("## Open questions")[2].strip().splitlines()
    assert "`--available discharge_code`" in first
    assert "`--unavailable age`" in second
