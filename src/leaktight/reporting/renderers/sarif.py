"""A report as SARIF 2.1.0, for code scanning."""

import hashlib
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from leaktight.core import Finding, Location, get_rule
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.renderers.github import format_annotation_message
from leaktight.reporting.report_data import ReportData

_SCHEMA_URI = "https://json.schemastore.org/sarif-2.1.0.json"
_SEVERITY_LEVELS = {"leak": "error", "suspect": "warning", "note": "note"}
# In a SARIF message, square brackets delimit a link and braces a placeholder.
_MESSAGE_ESCAPES = str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})
_JsonObject = dict[str, Any]


def build_sarif_log(report: ReportData) -> _JsonObject:
    rule_names = sorted({check.rule for check in report.checks} | {finding.rule for finding in report.findings})
    driver = {"name": "Leaktight", "version": version("leaktight"), "rules": [*map(_build_rule, rule_names)]}
    run = {
        "tool": {"driver": driver},
        "invocations": [_build_invocation(report)],
        "columnKind": "unicodeCodePoints",
        "results": [
            _build_result(view, rule_names.index(view.finding.rule), report.data_file) for view in report.views
        ],
    }
    return {"$schema": _SCHEMA_URI, "version": "2.1.0", "runs": [run]}


def _build_rule(name: str) -> _JsonObject:
    summary = f"{get_rule(name).summary}."
    return {
        "id": name,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": summary},
        "help": {"text": f"{summary} Run `leaktight explain {name}` for examples."},
    }


def _build_invocation(report: ReportData) -> _JsonObject:
    skip_notices = [f"Skipped {check.rule}: {check.reason}" for check in report.checks if check.status == "skipped"]
    notices = [("note", text) for text in (*report.remarks, *skip_notices)]
    notices += [("error", report.failure)] if report.failure else []
    return {
        "executionSuccessful": report.failure is None,
        "toolExecutionNotifications": [{"level": level, "message": _build_message(text)} for level, text in notices],
    }


def _build_result(view: FindingView, rule_index: int, data_file: Path | None) -> _JsonObject:
    finding = view.finding
    identity = repr((finding.rule, sorted(finding.columns), finding.statement))
    suppression = {"kind": "external", "justification": "It is in the baseline."}
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        # GitHub code scanning ignores `suppressions`, and fails a check by `level`.
        "level": "note" if view.in_baseline else _SEVERITY_LEVELS[finding.severity],
        "message": _build_message(format_annotation_message(view)),
        "locations": _build_locations(finding, data_file),
        "relatedLocations": _build_related_locations(finding),
        "partialFingerprints": {"leaktight/v1": hashlib.sha256(identity.encode()).hexdigest()},
        "suppressions": [suppression] if view.in_baseline else [],
    }


def _build_message(text: str) -> _JsonObject:
    return {"text": text.translate(_MESSAGE_ESCAPES)}


def _build_locations(finding: Finding, data_file: Path | None) -> list[_JsonObject]:
    """Code scanning requires a file for every result, so a data finding gets line 1 of `data_file`."""
    if finding.location:
        return [_build_physical_location(finding.location, finding)]
    columns = [{"name": name, "kind": "member"} for name in dict.fromkeys(finding.columns)]
    location = _build_physical_location(Location(str(data_file), 1), finding) if data_file else {}
    location |= {"logicalLocations": columns} if columns else {}
    return [location] if location else []


def _build_related_locations(finding: Finding) -> list[_JsonObject]:
    labels = dict.fromkeys(finding.affects, "this result is affected")
    labels |= {annotation.location: annotation.label for annotation in finding.source_annotations}
    related_locations = [location for location in labels if location != finding.location]
    return [
        {"id": number, "message": _build_message(f"{location}: {labels[location]}")}
        | _build_physical_location(location, finding)
        for number, location in enumerate(related_locations, 1)
    ]


def _build_physical_location(location: Location, finding: Finding) -> _JsonObject:
    path = Path(location.path)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": _build_region(location, finding)}}


def _build_region(location: Location, finding: Finding) -> _JsonObject:
    if location.cell is not None:  # Line numbers in a notebook are relative to the cell, not the file.
        return {"startLine": 1}
    region = {"startLine": location.line, "endLine": location.end_line or location.line}
    annotations = [annotation for annotation in finding.source_annotations if annotation.location == location]
    if annotations and region["startLine"] == region["endLine"]:
        region |= {"startColumn": annotations[0].start + 1, "endColumn": annotations[0].end + 1}
    return region
