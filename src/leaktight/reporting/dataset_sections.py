"""The report sections on the audited dataset: its columns, and the ranking of its features."""

from collections import Counter
from typing import Any

from leaktight.core.formatting import format_count, join_phrases
from leaktight.reporting.document import Block, Collapsible, Heading, Paragraph, Table
from leaktight.reporting.report_data import ReportData

MAX_EXPANDED_FEATURES = 10  # Table rows. The remaining features are in a collapsed table.
# For each JSON key of a feature, its column header and format specification.
_FEATURE_MEASURES = {"alone": ("Univariate score", "z.2f"), "weight": ("Permutation importance", "z.0%")}
_IRREGULAR_PLURALS = {"category": "categories"}


def summarize_column_kinds(report: ReportData) -> str:
    """Return a sentence such as "Columns: 4 numbers and 1 date.", or "" if the report has no columns."""
    kind_counts = Counter(column["kind"] for column in report.details.get("columns", ()))
    phrases = [format_count(count, kind, _IRREGULAR_PLURALS.get(kind)) for kind, count in kind_counts.most_common()]
    return f"Columns: {join_phrases(phrases)}." if phrases else ""


def build_dataset_summary(report: ReportData) -> list[Block]:
    """Return the size of each partition and the inferred type of each column."""
    blocks: list[Block] = []
    if partition_sizes := report.details.get("parts"):
        sizes = join_phrases(f"{size:,} {name}" for name, size in partition_sizes.items() if size)
        blocks.append(Paragraph(f"Rows: {sizes}. {summarize_column_kinds(report)}"))
    if columns := report.details.get("columns"):
        rows = [(f"`{column['name']}`", column["kind"], column["read_as"] or "") for column in columns]
        blocks.append(Collapsible("Inferred column types", Table(("Column", "Type", "Parsed as"), rows)))
    return blocks


def build_feature_section(report: ReportData) -> list[Block]:
    if not (features := _rank_features(report)):
        return []
    introduction = Paragraph(
        "The univariate score measures how well a feature predicts the target on its own, from 0 (chance) to 1 "
        "(perfect). A strong feature is not necessarily a leak, but it is the first place to look for one."
    )
    table = _build_feature_table(report, features[:MAX_EXPANDED_FEATURES])
    blocks: list[Block] = [Heading("Features"), introduction, table]
    if remaining := features[MAX_EXPANDED_FEATURES:]:
        summary = format_count(len(remaining), "weaker feature")
        blocks.append(Collapsible(summary, _build_feature_table(report, remaining)))
    return blocks


def _rank_features(report: ReportData) -> list[dict[str, Any]]:
    """Return the features by descending sum of univariate score and permutation importance."""
    features = report.details.get("features") or ()
    return sorted(features, key=lambda feature: (feature["alone"] or 0) + (feature["weight"] or 0), reverse=True)


def _get_column_severities(report: ReportData) -> dict[str, str]:
    """Return the highest severity of each column that has an alarm."""
    leaks_last = sorted(report.alarms, key=lambda alarm: alarm.severity == "leak")
    return {name: alarm.severity for alarm in leaks_last for name in alarm.columns}


def _get_column_declarations(report: ReportData) -> dict[str, str]:
    """Return "available" or "unavailable" for each column that the user declared."""
    declarations = report.details.get("answered") or ()
    return {name: declaration["answer"] for declaration in declarations for name in declaration["columns"]}


def _build_feature_table(report: ReportData, features: list[dict[str, Any]]) -> Table:
    columns = {"Feature": [f"`{feature['name']}`" for feature in features]}
    bars = {}
    for key, (header, format_spec) in _FEATURE_MEASURES.items():
        values = [feature[key] for feature in features]
        if any(value is not None for value in values):
            bars[len(columns)] = [value or 0 for value in values]
            columns[header] = ["-" if value is None else format(value, format_spec) for value in values]
    status_by_column = _get_column_declarations(report) | _get_column_severities(report)
    if any(statuses := [status_by_column.get(feature["name"], "") for feature in features]):
        columns["Status"] = statuses
    return Table(list(columns), list(zip(*columns.values(), strict=True)), bars)
