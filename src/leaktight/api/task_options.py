"""The settings lookup that `evaluate` and `experiment` share."""

from typing import Any

from leaktight.api.policy import resolve_report_policy
from leaktight.core.config import Settings
from leaktight.core.names import Names, normalize_names
from leaktight.evaluation.task import TaskOptions
from leaktight.tables import ReadArgument


def resolve_task_options(
    settings: Settings,
    *,
    target: Any,
    group: Names,
    time: str | None,
    ignore: Names,
    available: Names,
    skip: Names,
    task: str | None,
    read: ReadArgument,
    seed: int | None,
) -> TaskOptions:
    """Return the options for these arguments. One that is None takes its value from `settings`."""
    return TaskOptions(
        target=settings.resolve_target(target),
        groups=settings.resolve_names("group", group),
        time=settings.resolve_value("time", time),
        ignore=normalize_names(ignore),
        available=normalize_names(available),
        resolve_columns=settings.resolve_columns,
        rules=resolve_report_policy(settings, skip=skip).rules,
        task_type=settings.resolve_value("task", task),
        read=settings.resolve_read(read),
        seed=settings.resolve_seed(seed),
    )
