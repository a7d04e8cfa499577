"""Merge the reports of an audit and of `lint`."""

from dataclasses import replace

from leaktight.core import CheckResult, get_rules
from leaktight.reporting import Report


def merge_reports(data_report: Report, code_report: Report) -> Report:
    """Return one report in which a rule is found if either found it, and skipped only if both skipped it."""
    results = {result.rule: result for result in code_report.checks}
    for result in data_report.checks:
        results[result.rule] = _merge_check_results(result, results.get(result.rule))
    return replace(
        data_report,
        findings=[*data_report.findings, *code_report.findings],
        checks=[results[rule_name] for rule_name in get_rules() if rule_name in results],
        remarks=(*data_report.remarks, *code_report.remarks),
        details=data_report.details | {"code": code_report.details},
        failure=data_report.failure or code_report.failure,
    )


def _merge_check_results(data_result: CheckResult, code_result: CheckResult | None) -> CheckResult:
    if code_result is None or code_result.status == "skipped" or data_result.status == "found":
        return data_result
    if data_result.status == "skipped":
        return replace(code_result, reason=f"checked in the code only; in the data, {data_result.reason}")
    return code_result if code_result.status == "found" else data_result
