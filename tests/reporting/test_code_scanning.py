import json
from dataclasses import replace
from pathlib import Path

import sarif_om
from helpers.reports import DUPLICATES, GIVEAWAY, SCALER, make_audit_report, make_lint_report

from leaktight.core import Location
from leaktight.reporting import ReportPolicy


def get_sarif_run(report):
    log = json.loads(report.render("sarif"))
    assert log["version"] == "2.1.0"
    return log["runs"][0]


def move_finding(location):
    return replace(
        SCALER, location=location, source_annotations=(replace(SCALER.source_annotations[0], location=location),)
    )


SARIF_CLASS_NAMES = {
    "driver": "ToolComponent",
    "rules": "ReportingDescriptor",
    "toolExecutionNotifications": "Notification",
    "relatedLocations": "Location",
    **dict.fromkeys(["shortDescription", "fullDescription", "help"], "MultiformatMessageString"),
}


def validate_sarif_schema(value, key="sarifLog"):
    """Microsoft generates these classes from the schema. They reject an unknown or missing key."""
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and key != "partialFingerprints":
            sarif_class = getattr(sarif_om, SARIF_CLASS_NAMES.get(key) or key[0].upper() + key[1:].removesuffix("s"))
            names = {field.metadata["schema_property_name"]: field.name for field in sarif_class.__attrs_attrs__}
            sarif_class(**{names[name]: child for name, child in item.items()})
            for name, child in item.items():
                validate_sarif_schema(child, name)


def test_sarif_matches_schema_and_has_file_for_every_result(tmp_path):
    (baseline := tmp_path / "known.json").write_text(make_audit_report(DUPLICATES).render("json"))
    policy = ReportPolicy.from_options(baseline=baseline)
    report = make_audit_report(GIVEAWAY, DUPLICATES, SCALER, policy=policy, data_file=Path("in", "visits.csv"))
    validate_sarif_schema(json.loads(report.render("sarif")))
    results = get_sarif_run(report)["results"]
    files = [result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for result in results]
    assert files == ["in/visits.csv", "in/visits.csv", "train.py"]
    assert [len(result["suppressions"]) for result in results] == [0, 1, 0]
    assert [result["level"] for result in results] == ["warning", "note", "error"]
    assert "sarif-2.1.0" in json.loads(report.render("sarif"))["$schema"]


def test_sarif_locates_statement_and_split():
    run = get_sarif_run(make_lint_report(SCALER))
    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == "fitted-before-split"
    assert result["level"] == "error"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "train.py"},
        "region": {"startLine": 12, "endLine": 12, "startColumn": 5, "endColumn": 28},
    }
    assert result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == 13


def test_sarif_names_notebook_cell_in_message():
    (result,) = get_sarif_run(make_lint_report(move_finding(Location("my work.ipynb", 3, cell=7))))["results"]
    location = result["locations"][0]["physicalLocation"]
    assert location == {"artifactLocation": {"uri": "my%20work.ipynb"}, "region": {"startLine": 1}}
    assert "cell 7:3" in result["message"]["text"]


def test_sarif_fingerprint_is_independent_of_line_number():
    before, after = get_sarif_run(make_lint_report(SCALER, move_finding(Location("train.py", 40))))["results"]
    assert before["partialFingerprints"] == after["partialFingerprints"]


def test_sarif_reports_failure_and_skipped_rules():
    (invocation,) = get_sarif_run(make_audit_report(GIVEAWAY, failure="It broke."))["invocations"]
    assert invocation["executionSuccessful"] is False
    assert [item["message"]["text"] for item in invocation["toolExecutionNotifications"]] == [
        "Skipped time-overlap: no column holds a time",
        "It broke.",
    ]


def test_annotation_escapes_path_and_newlines():
    assert make_lint_report(move_finding(Location("a,b::100%.py", 12))).render("github") == (
        "::error title=leak[fitted-before-split],file=a%2Cb%3A%3A100%25.py,line=12,endLine=12::"
        "`scaler` learns from rows that become the test set%0A"
        "Fix: split first, then fit `scaler` on `X_train` only.\n"
    )


def test_data_suspect_annotation_is_warning_with_column_name():
    line = make_audit_report(GIVEAWAY).render("github")
    assert line.startswith("::warning title=suspect[giveaway-feature]::`discharge_code`: ")
