"""Rule selection, and the conditions under which findings fail a run."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from leaktight.core import Finding, get_rules, validate_choice
from leaktight.reporting.baseline import Baseline

_FAILING_SEVERITIES = {"suspect": {"leak", "suspect"}, "leak": {"leak"}, "never": set()}


@dataclass(frozen=True)
class ReportPolicy:
    """`rules` names the rules to check. A finding fails the run from severity `fail_on`, unless it is in `baseline`."""

    rules: frozenset[str] = field(default_factory=lambda: frozenset(get_rules()))
    fail_on: str = "suspect"
    baseline: Baseline | None = None

    @classmethod
    def from_options(
        cls,
        *,
        select: Iterable[str] = (),
        skip: Iterable[str] = (),
        fail_on: str | None = None,
        baseline: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Validate resolved option values, and load the `baseline` file. An empty `select` selects all rules."""
        selected_rules = _parse_rule_names("select", select) or frozenset(get_rules())
        return cls(
            selected_rules - _parse_rule_names("skip", skip),
            validate_choice("fail_on", fail_on or "suspect", _FAILING_SEVERITIES),
            Baseline.from_file(Path(baseline)) if baseline else None,
        )

    def match_baseline(self, findings: Sequence[Finding], details: Mapping[str, Any]) -> list[bool]:
        """Return whether the baseline accepts each finding of a report with these `details`."""
        if self.baseline is None:
            return [False] * len(findings)
        return self.baseline.match_findings(map(Finding.to_dict, findings), details)

    def is_failing(self, finding: Finding) -> bool:
        return finding.severity in _FAILING_SEVERITIES[self.fail_on]


def _parse_rule_names(parameter: str, values: Iterable[str]) -> frozenset[str]:
    """Return the rule names in `values`. Each value can be a comma-separated list."""
    names = (name.strip() for value in values for name in value.split(","))
    return frozenset(validate_choice(parameter, name, get_rules()) for name in names)
