"""Run the code checks on the events of one program."""

from collections.abc import Collection, Iterable

from leaktight.core import Category, Finding
from leaktight.dataflow.event_index import EventIndex, get_sort_key
from leaktight.dataflow.events import Event
from leaktight.rules.registry import get_code_checks


def get_code_rule_names() -> tuple[str, ...]:
    """Return the names of the rules that have a code check, in the order of a file's findings."""
    return tuple(dict.fromkeys(check.rule.name for check in get_code_checks()))


def run_code_checks(events: Iterable[Event], rule_names: Collection[str]) -> list[Finding]:
    """Return one finding per rule and location in the chronological `events`, with notes last."""
    event_index = EventIndex(events)
    findings = {
        (finding.rule, finding.location): finding
        for check in get_code_checks()
        if check.rule.name in rule_names
        for finding in check.function(event_index)
    }
    rule_order = get_code_rule_names()

    def get_finding_order(finding: Finding) -> tuple[object, ...]:
        # Feature selection reads the labels, so it inflates a score more than scaling or imputation.
        is_unsupervised = finding.category is not Category.FEATURE_SELECTION
        source_position = finding.location and get_sort_key(finding.location)
        return not finding.is_alarm, rule_order.index(finding.rule), is_unsupervised, source_position

    return sorted(findings.values(), key=get_finding_order)
