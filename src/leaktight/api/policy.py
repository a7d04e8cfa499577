"""The lookup of the settings that select rules and decide the exit code."""

import os

from leaktight.core.config import Settings
from leaktight.core.names import Names
from leaktight.reporting import ReportPolicy


def resolve_report_policy(
    settings: Settings,
    *,
    select: Names = None,
    skip: Names = None,
    fail_on: str | None = None,
    baseline: str | os.PathLike[str] | None = None,
) -> ReportPolicy:
    """Return the policy for these arguments. One that is None takes its value from `settings`."""
    return ReportPolicy.from_options(
        select=settings.resolve_names("select", select),
        skip=settings.resolve_names("skip", skip),
        fail_on=settings.resolve_value("fail-on", fail_on),
        baseline=settings.resolve_value("baseline", baseline),
    )
