"""The lookup of the settings of `run`, `watch` and the IPython extension."""

import os

from leaktight.api.policy import resolve_report_policy
from leaktight.core.config import Settings
from leaktight.core.names import Names
from leaktight.tracing.options import RunOptions


def resolve_run_options(
    *,
    group: Names = None,
    available: Names = None,
    cost: bool = True,
    seed: int | None = None,
    select: Names = None,
    skip: Names = None,
    fail_on: str | None = None,
    baseline: str | os.PathLike[str] | None = None,
) -> RunOptions:
    """Merge the arguments of `run` with the nearest settings file."""
    settings = Settings.load_nearest()
    return RunOptions(
        policy=resolve_report_policy(settings, select=select, skip=skip, fail_on=fail_on, baseline=baseline),
        groups=settings.resolve_names("group", group),
        available=settings.resolve_names("available", available) + settings.resolve_names("available", None),
        seed=settings.resolve_seed(seed),
        measures_cost=cost,
        ignored=settings.resolve_names("ignore", None),
        unavailable=settings.resolve_names("unavailable", None),
        task=settings.resolve_value("task", None),
        metric=settings.resolve_value("metric", None),
        model=settings.resolve_value("model", None),
        expected_score=settings.resolve_value("expect", None),
    )
