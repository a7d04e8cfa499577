"""Results, their document model, and its renderers: text, JSON, Markdown, HTML, SARIF and GitHub annotations."""

from leaktight.reporting.document import Block, Command, Document, Heading, Paragraph, Statistic, Statistics, Table
from leaktight.reporting.figures import (
    Axis,
    BarChart,
    Estimate,
    Figure,
    Histogram,
    IntervalPlot,
    ScatterPlot,
    Span,
    SpanChart,
)
from leaktight.reporting.policy import ReportPolicy
from leaktight.reporting.report import Report
from leaktight.reporting.result import Result

__all__ = [
    "Axis",
    "BarChart",
    "Block",
    "Command",
    "Document",
    "Estimate",
    "Figure",
    "Heading",
    "Histogram",
    "IntervalPlot",
    "Paragraph",
    "Report",
    "ReportPolicy",
    "Result",
    "ScatterPlot",
    "Span",
    "SpanChart",
    "Statistic",
    "Statistics",
    "Table",
]
