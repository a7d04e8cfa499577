"""The content of a report. Renderers depend on this module, and `Report` depends on the renderers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leaktight.core import CheckResult, Finding, Score
from leaktight.reporting.document import Block
from leaktight.reporting.figures import Figure
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.policy import ReportPolicy


@dataclass(frozen=True, repr=False)
class ReportData:
    """The fields of a `Report`, which documents them, and the values derived from them."""

    command: str
    subject: str
    findings: list[Finding]
    checks: list[CheckResult]
    policy: ReportPolicy = field(default_factory=ReportPolicy)
    score: Score | None = None
    repair: str | None = None
    remarks: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    failure: str | None = None
    blocks: Sequence[Block] = ()
    figure_builder: Callable[[], Sequence[Sequence[Figure]]] | None = field(default=None, compare=False)
    data_file: Path | None = None

    @property
    def row_count(self) -> int | None:
        """The number of audited rows, or None if the report is not about a dataset."""
        return sum(sizes.values()) if (sizes := self.details.get("parts")) else None

    @property
    def unchecked_columns(self) -> list[str]:
        """The columns that make the coverage partial."""
        entries = self.details.get("coverage", {}).get("unchecked", ())
        return [column for entry in entries for column in entry["columns"]]

    @property
    def alarms(self) -> list[Finding]:
        """The leaks and the suspects."""
        return [finding for finding in self.findings if finding.is_alarm]

    @property
    def views(self) -> list[FindingView]:
        """One view per finding, in the order of `findings`."""
        matches = self.policy.match_baseline(self.findings, self.details)
        return list(map(FindingView, self.findings, matches, strict=True))

    @property
    def new_views(self) -> list[FindingView]:
        return [view for view in self.views if not view.in_baseline]

    @property
    def baseline_views(self) -> list[FindingView]:
        return [view for view in self.views if view.in_baseline]

    @property
    def is_code_report(self) -> bool:
        return self.command != "audit"
