"""The questions of a report about the features on which the score depends most."""

from typing import Any

from leaktight.core.formatting import choose_score_decimals, format_names, format_number, get_metric_label
from leaktight.reporting.document import Block, Paragraph, Table
from leaktight.reporting.report_data import ReportData

MAX_DISPLAYED_QUESTIONS = 3  # Each is work for the user, and a weaker feature could inflate the score less.


def get_displayed_questions(report: ReportData) -> list[dict[str, Any]]:
    return list(report.details.get("questions", ()))[:MAX_DISPLAYED_QUESTIONS]


def build_question_section(report: ReportData) -> list[Block]:
    """Return the strongest features without a finding, with the honest score without each if it was measured."""
    if not (questions := get_displayed_questions(report)):
        return []
    names = [question["column"] for question in questions]
    subject = f"Is {format_names(names)}" if len(names) == 1 else f"Are {format_names(names)}"
    blocks: list[Block] = [
        Paragraph(
            f"{subject} known at prediction time? No unconfirmed feature is stronger, and the data cannot show "
            "when a value was set. To answer, run `leaktight review` on the same table and target."
        )
    ]
    if score := report.score:
        decimals = choose_score_decimals(score)
        rows = [
            (f"`{question['column']}`", format_number(question["score_without"], decimals))
            for question in questions
            if question["score_without"] is not None
        ]
        header = f"{get_metric_label(score.metric)} without it ({format_number(score.honest, decimals)} with it)"
        blocks.append(Table(("Feature", header), rows))
    return blocks
