"""A report as GitHub Actions workflow commands, which GitHub displays as annotations."""

from leaktight.core.formatting import format_sentence
from leaktight.reporting.escaping import escape_control_characters
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.report_data import ReportData

_SEVERITY_LEVELS = {"leak": "error", "suspect": "warning", "note": "notice"}
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def render_github_annotations(report: ReportData) -> str:
    commands = [_render_annotation(view) for view in report.views]
    notices = [("notice", remark) for remark in report.remarks] + [("error", report.failure or "")]
    commands += [
        _format_workflow_command(level, {"title": "Leaktight"}, escape_control_characters(text))
        for level, text in notices
        if text
    ]
    return "".join(f"{command}\n" for command in commands)


def format_annotation_message(view: FindingView) -> str:
    """Return the full text of a finding, for a format that has separate fields for its file and line."""
    finding = view.finding
    has_file_line = finding.location and finding.location.cell is None
    message = finding.message if has_file_line or not view.subject else f"{view.subject}: {finding.message}"
    lines = [message, view.cost_sentence, *view.notices, view.question, format_sentence(f"Fix: {view.fix_text}")]
    return "\n".join([*map(escape_control_characters, filter(None, lines)), *view.fix_code_lines])


def _render_annotation(view: FindingView) -> str:
    properties = {"title": view.label}
    if location := view.finding.location:
        properties["file"] = location.portable_path
        if location.cell is None:  # Line numbers in a notebook are relative to the cell, not the file.
            properties |= {"line": str(location.line), "endLine": str(location.end_line or location.line)}
    level = "notice" if view.in_baseline else _SEVERITY_LEVELS[view.finding.severity]
    return _format_workflow_command(level, properties, format_annotation_message(view))


def _format_workflow_command(level: str, properties: dict[str, str], message: str) -> str:
    pairs = (
        f"{key}={escape_control_characters(value).translate(_PROPERTY_ESCAPES)}" for key, value in properties.items()
    )
    return f"::{level} {','.join(pairs)}::{message.translate(_MESSAGE_ESCAPES)}"
