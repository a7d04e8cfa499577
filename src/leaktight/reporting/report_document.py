"""The assembly of a report's sections into the document that HTML and Markdown render."""

from leaktight.core import CheckResult, get_rule
from leaktight.core.formatting import capitalize_first, format_count, format_names, format_sentence
from leaktight.reporting.checklist import build_checklist_section
from leaktight.reporting.dataset_sections import build_dataset_summary, build_feature_section
from leaktight.reporting.document import (
    Block,
    Checklist,
    ChecklistRow,
    Collapsible,
    Command,
    Document,
    Heading,
    NextSteps,
    Paragraph,
    Table,
)
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.questions import build_question_section, get_displayed_questions
from leaktight.reporting.report_data import ReportData
from leaktight.reporting.score_sections import build_inflation_section, build_score_statistics
from leaktight.reporting.verdict import build_verdict

MAX_NEXT_STEPS = 3  # More would push the repair command off the first screen.
_COMMAND_TITLES = {
    "audit": "Leakage audit",
    "lint": "Leakage review of code",
    "run": "Leakage review of a run",
    "lookahead": "Look-ahead test",
}


def build_report_document(report: ReportData, views: list[FindingView]) -> Document:
    """Return the document of `report`. `views` is `report.views`, optionally with figures."""
    verdict = build_verdict(report)
    blocks = [
        *build_score_statistics(report),
        *_build_next_steps(report),
        *build_inflation_section(report),
        *_build_findings_section(views),
        *report.blocks,
        *build_feature_section(report),
        *build_question_section(report),
        *_build_method_section(report, views),
        *build_checklist_section(report),
    ]
    title = _COMMAND_TITLES.get(report.command, "Leakage report")
    return Document(title, verdict.text, blocks, verdict.answer, verdict.tone, report.subject)


def _build_findings_section(views: list[FindingView]) -> list[Block]:
    blocks: list[Block] = [view for view in views if not view.in_baseline]
    rows = [(view.label, view.subject, format_sentence(view.finding.message)) for view in views if view.in_baseline]
    if rows:
        table = Table(("Finding", "Subject", "Message"), rows)
        blocks.append(Collapsible(f"{format_count(len(rows), 'finding')} in the baseline", table))
    return [Heading("Findings"), *blocks] if blocks else []


def _build_next_steps(report: ReportData) -> list[Block]:
    alarm_views = [view for view in (*report.new_views, *report.baseline_views) if view.finding.is_alarm]
    steps = list(dict.fromkeys(map(_describe_next_step, alarm_views)))
    if len(steps) > MAX_NEXT_STEPS:
        steps[MAX_NEXT_STEPS - 1 :] = [f"Work through the {len(steps) - MAX_NEXT_STEPS + 1:,} other findings below."]
    if not alarm_views and not report.failure:
        if features := [question["column"] for question in get_displayed_questions(report)]:
            steps.append(
                f"Confirm that {format_names(features)} {'is' if len(features) == 1 else 'are'} available at "
                "prediction time. The data cannot show that."
            )
        steps.append("See the sign-off sheet for what could not be checked.")
    commands = [Command("Repair the split", report.repair)] if report.repair else []
    return [NextSteps(steps, commands)] if steps or commands else []


def _describe_next_step(view: FindingView) -> str:
    """Return the first question of a suspect, or the fix of a leak."""
    finding = view.finding
    if finding.severity == "suspect" and finding.question:
        first_question = finding.question.partition("? ")[0].removesuffix("?") + "?"
        return view.prefix_with_subject(first_question)
    return view.prefix_with_subject(format_sentence(view.fix_text.removesuffix(":")))


def _build_method_section(report: ReportData, views: list[FindingView]) -> list[Block]:
    blocks: list[Block] = [*map(Paragraph, report.remarks)]
    if report.score and (model := report.score.model):
        blocks.append(Paragraph(f"The scores are from the model `{model}`. The inflation can differ for other models."))
    if not report.is_code_report:
        blocks += build_dataset_summary(report)
    if report.checks:
        checklist = Checklist("Rule", [_build_rule_row(check, views) for check in report.checks])
        blocks.append(Collapsible("Status of each rule", checklist))
    return [Heading("What was checked"), *blocks] if blocks else []


def _build_rule_row(check: CheckResult, views: list[FindingView]) -> ChecklistRow:
    tones = [view.tone for view in views if view.finding.rule == check.rule]
    tones.append("good" if check.status == "passed" else "neutral")
    tone = "bad" if "bad" in tones else tones[0]
    description = f"Finds: {get_rule(check.rule).summary}."
    reason = format_sentence(check.reason) if check.reason else ""
    return ChecklistRow(check.rule, description, capitalize_first(check.status), tone, reason)
