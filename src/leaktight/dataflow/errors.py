"""The effect on a report of errors that prevented part of the analysis."""

from collections.abc import Sequence
from dataclasses import replace

from leaktight.reporting import Report


def apply_errors(report: Report, errors: Sequence[str]) -> Report:
    """Turn exit code 0 into 2 if there are `errors`. A report that already fails lists them in `remarks`."""
    if not errors:
        return report
    if report.exit_code:
        return replace(report, remarks=(*report.remarks, *errors))
    return replace(report, failure=" ".join(errors))
