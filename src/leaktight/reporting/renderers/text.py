"""Results as terminal text."""

from collections import defaultdict
from collections.abc import Iterable

from leaktight.core import CheckResult
from leaktight.core.formatting import format_count, format_sentence, format_severity_counts
from leaktight.reporting import document as model
from leaktight.reporting.dataset_sections import summarize_column_kinds
from leaktight.reporting.document import Block, Document
from leaktight.reporting.escaping import escape_command, escape_control_characters
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.questions import build_question_section
from leaktight.reporting.renderers.diagnostics import render_finding
from leaktight.reporting.renderers.terminal import AnsiStyler, align_table, wrap_text
from leaktight.reporting.report_data import ReportData
from leaktight.reporting.verdict import build_verdict


def render_document_text(document: Document, use_colour: bool) -> str:
    styler = AnsiStyler(use_colour)
    paragraphs = [_render_block(block, styler) for block in document.blocks]
    return _join_paragraphs([_render_verdict(document, styler), *paragraphs])


def render_report_text(report: ReportData, use_colour: bool) -> str:
    """Render an audit with its verdict first, and a code report with its summary last, as a compiler does."""
    styler = AnsiStyler(use_colour)
    body = [_render_block(block, styler) for block in (*report.new_views, *report.blocks)]
    baseline_lines = _render_baseline_matches(report.baseline_views, styler)
    footer = [line for remark in report.remarks for line in wrap_text(remark)]
    footer += _render_check_results(report.checks, show_pass_count=report.command != "lint")
    repair = _render_block(model.Command("Repair", report.repair), styler) if report.repair else []
    verdict = build_verdict(report)
    if report.is_code_report:
        summary = verdict.text if report.failure else _summarize_findings(report)
        footer += styler.wrap_with_prefix(summary, verdict.tone, "")
        return _join_paragraphs([baseline_lines, *body, footer + repair])
    header = _render_verdict(Document("", verdict.text, tone=verdict.tone), styler)
    questions = [line for block in build_question_section(report) for line in _render_block(block, styler)]
    input_lines = wrap_text(format_sentence(f"Read {report.subject}")) + wrap_text(summarize_column_kinds(report))
    input_summary = [styler.apply_style(line, "faint") for line in input_lines]
    return _join_paragraphs([header, *body, questions, baseline_lines, input_summary + footer + repair])


def _join_paragraphs(paragraphs: Iterable[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _render_verdict(document: Document, styler: AnsiStyler) -> list[str]:
    return styler.wrap_with_prefix(document.headline, document.tone, document.explanation)


def _render_baseline_matches(views: list[FindingView], styler: AnsiStyler) -> list[str]:
    """Return only one line per finding, so that new findings stand out."""
    lines = [f"  {view.label}  {escape_control_characters(view.subject)}".rstrip() for view in views]
    return [styler.apply_style(line, "faint") for line in ["In the baseline:", *lines]] if lines else []


def _summarize_findings(report: ReportData) -> str:
    summary = format_severity_counts(report.findings)
    if not report.alarms:
        summary = f"No leak, and {summary}," if summary else "No leak found"
    accepted_count = len(report.baseline_views)
    return f"{summary} in {report.subject}" + (f" ({accepted_count:,} in the baseline)." if accepted_count else ".")


def _render_check_results(checks: list[CheckResult], *, show_pass_count: bool) -> list[str]:
    """Return the numbers of passed and skipped rules, then the rules that have a reason, grouped by it."""
    passed_count = sum(check.status == "passed" for check in checks)
    skipped_count = sum(check.status == "skipped" for check in checks)
    rules_by_reason = defaultdict(list)
    for check in sorted(checks, key=lambda check: check.status != "skipped"):
        if check.status == "skipped" or check.reason:
            rules_by_reason["Skipped" if check.status == "skipped" else "Checked", check.reason].append(check.rule)
    if not (show_pass_count and passed_count) and not rules_by_reason:
        return []
    lines = [f"{format_count(passed_count, 'rule')} passed" + (f", {skipped_count} skipped." if skipped_count else ".")]
    for (status, reason), rules in rules_by_reason.items():
        lines += wrap_text(format_sentence(f"{status} {', '.join(rules)}: {reason}"), "  ", "    ")
    return lines


def _render_block(block: Block, styler: AnsiStyler) -> list[str]:
    match block:
        case model.Heading(text):
            return [styler.apply_style(escape_control_characters(text), "bold")]
        case model.Paragraph(text):
            return wrap_text(text)
        case model.NumberedList(items):
            return [line for number, item in enumerate(items, 1) for line in wrap_text(item, f"{number}. ", "   ")]
        case model.Command(label, line):
            return [f"{styler.apply_style(escape_control_characters(label) + ':', 'good')} {escape_command(line)}"]
        case model.NextSteps(items, commands):
            children: list[Block] = [model.NumberedList(items), *commands]
            return [line for child in children for line in _render_block(child, styler)]
        case model.Table():
            return align_table(block, styler)
        case model.Checklist():
            return align_table(block.to_table(), styler)
        case model.Collapsible(_, content):
            return _render_block(content, styler)
        case FindingView():
            return render_finding(block, styler)
    return []
