"""The audit's alarms alone, for commands that act on them."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from leaktight.auditor.runner import run_data_checks
from leaktight.core import Finding, get_rules
from leaktight.linkage.time_columns import ROW_ORDER
from leaktight.rules import time_overlap
from leaktight.rules.context import AuditOptions
from leaktight.tables import Dataset

FEATURE_RULES = frozenset(name for name, rule in get_rules().items() if rule.blames_features)


def find_alarms(
    dataset: Dataset, rule_names: Collection[str], available: Sequence[str] = (), unavailable: Sequence[str] = ()
) -> list[Finding]:
    """Return the leaks and suspects of `rule_names`, except those whose columns are all `available`."""
    unavailable_features = tuple(column for column in unavailable if column in dataset.features)
    options = AuditOptions(available=tuple(available), unavailable=unavailable_features)
    with np.errstate(all="ignore"):
        detections = run_data_checks(dataset, rule_names, options).detections
    alarms = (detection.finding for detection in detections if detection.finding.is_alarm)
    return [alarm for alarm in alarms if not alarm.columns or not set(alarm.columns) <= set(available)]


def get_suspected_time_column(alarms: Iterable[Finding]) -> str | None:
    """Return the time column of the first time overlap in `alarms`, or `ROW_ORDER` if it names no column."""
    overlaps = (alarm for alarm in alarms if alarm.rule == time_overlap.RULE.name)
    return next((overlap.columns[0] if overlap.columns else ROW_ORDER for overlap in overlaps), None)
