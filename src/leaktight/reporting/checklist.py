"""The sign-off checklist: the status of each category of leakage, and the questions that remain open."""

from collections import defaultdict

from leaktight.core import Category, Finding, get_rule, get_rules
from leaktight.core.formatting import Tone, format_names, format_sentence, format_severity_counts, join_phrases
from leaktight.reporting.document import Block, Checklist, ChecklistRow, Heading, NumberedList, Paragraph
from leaktight.reporting.finding_view import format_column_option
from leaktight.reporting.questions import get_displayed_questions
from leaktight.reporting.report_data import ReportData


def build_checklist_section(report: ReportData) -> list[Block]:
    blocks: list[Block] = [
        Heading("Sign-off sheet"),
        Paragraph(
            "The eight categories of leakage in Kapoor and Narayanan's taxonomy (2023), and tuning on the test set. "
            "A category that was not checked has not passed."
        ),
        Checklist("Category", [_build_category_row(category, report) for category in Category]),
    ]
    questions = [view.prefix_with_subject(view.question) for view in report.views if view.question]
    questions += [
        f"Is `{name}`, one of the strongest features, available at prediction time? "
        f"If so: {format_column_option('--available', [name])}. "
        f"If not: {format_column_option('--unavailable', [name])}."
        for name in (question["column"] for question in get_displayed_questions(report))
    ]
    if questions:
        blocks += [Heading("Open questions"), NumberedList(list(dict.fromkeys(questions)))]
    return blocks


def _build_category_row(category: Category, report: ReportData) -> ChecklistRow:
    rule_names = [name for name, rule in get_rules().items() if rule.category is category]
    findings = [
        finding for finding in report.findings if (finding.category or get_rule(finding.rule).category) is category
    ]
    checked_rules = {check.rule for check in report.checks if check.status != "skipped"}
    checked_rules |= {finding.rule for finding in findings}
    unchecked_rules = [name for name in rule_names if name not in checked_rules]
    is_unchecked = unchecked_rules == rule_names
    declarations = _describe_declarations(rule_names, report)
    severities = {finding.severity for finding in findings}
    tone: Tone
    if "leak" in severities:
        status, tone = "Found", "bad"
    elif "suspect" in severities:
        status, tone = "Found, to confirm", "doubtful"
    elif is_unchecked:
        status, tone = "Not checked", "neutral"
    elif declarations:
        status, tone = "Answered by the user", "good"
    elif unchecked_rules:
        status, tone = "Passed in part", "neutral"
    else:
        status, tone = "Passed", "good"
    details = [_describe_findings(findings), declarations]
    for reason, names in _group_by_skip_reason(unchecked_rules, report).items():
        details.append(format_sentence(reason if is_unchecked else f"Not checked for {join_phrases(names)}: {reason}"))
    return ChecklistRow(category.label, category.question, status, tone, " ".join(filter(None, details)))


def _describe_findings(findings: list[Finding]) -> str:
    if not findings:
        return ""
    subjects = dict.fromkeys(
        name for finding in findings for name in ([str(finding.location)] if finding.location else finding.columns)
    )
    return format_severity_counts(findings) + (f": {format_names(subjects)}." if subjects else ".")


def _describe_declarations(rule_names: list[str], report: ReportData) -> str:
    phrases = dict.fromkeys(
        f"{format_names(declaration['columns'])} {declaration['answer']}"
        for declaration in report.details.get("answered") or ()
        if declaration["rule"] in rule_names
    )
    return f"The user declared {join_phrases(phrases)}." if phrases else ""


def _group_by_skip_reason(rule_names: list[str], report: ReportData) -> dict[str, list[str]]:
    """Group rules that were not checked by their reason. A rule that the command did not run has no `CheckResult`."""
    reasons = {check.rule: check.reason for check in report.checks}
    if report.is_code_report:
        default_reason = "it needs `leaktight audit --code`"
    else:
        default_reason = "only the code can show this; add `--code PATH`"
    rules_by_reason = defaultdict(list)
    for name in rule_names:
        fallback = default_reason if name in report.policy.rules else "excluded by `--select` or `--skip`"
        rules_by_reason[reasons.get(name) or fallback].append(name)
    return rules_by_reason
