"""The result of every command that reports findings."""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from leaktight.core import Finding, LeakageError
from leaktight.reporting.document import Document
from leaktight.reporting.renderers.github import render_github_annotations
from leaktight.reporting.renderers.text import render_report_text
from leaktight.reporting.report_data import ReportData
from leaktight.reporting.report_document import build_report_document
from leaktight.reporting.result import Result
lazy from leaktight.reporting.renderers.sarif import build_sarif_log  # Its imports would slow every start.

SCHEMA_VERSION = 1


@dataclass(frozen=True, repr=False)
class Report(ReportData, Result):
    """The findings of `audit`, `lint`, `run`, `watch` or `lookahead`, and the status of each rule.

    Printing a report gives the text that the command line prints.

    Parameters
    ----------
    command : str
        The command that produced the report, such as "audit".
    subject : str
        A one-line description of the input.
    findings : list of Finding
        The leaks, suspects and notes.
    checks : list of CheckResult
        The status of each rule ("found", "passed" or "skipped"), with the reason if it was skipped.
    policy : ReportPolicy, optional
        The selected rules, the `fail_on` level and the baseline. By default, all leaks and suspects fail the run.
    score : Score, optional
        The score with leakage, and the honest score with its 95% confidence interval.
    repair : str, optional
        A `leaktight split` command that produces a split without the leaks.
    remarks : tuple of str, optional
        Notices about the run, such as its assumptions and the rows that it dropped.
    details : dict, optional
        Additional top-level JSON keys, specific to `command`.
    failure : str, optional
        The reason why the command could not complete. It sets `exit_code` to 2, regardless of the findings.
    blocks : sequence of Block, optional
        Additional content to display after the findings.
    figure_builder : callable, optional
        Returns the plots of each finding, in the order of `findings`. It is called only for HTML and for pickling.
    data_file : Path, optional
        The file to which SARIF attributes findings without a source location.

    Attributes
    ----------
    failing : list of Finding
        The findings at or above `fail_on` that are not in the baseline.
    exit_code : int
        0 if no finding fails, 1 if one does, and 2 if the command could not complete.

    Examples
    --------
    >>> import leaktight
    >>> table = {"age": [n * 37 % 61 for n in range(200)], "churned": [0, 1] * 100}
    >>> table["refund"] = [50 * label for label in table["churned"]]
    >>> report = leaktight.audit(table, target="churned", select="target-in-features", cost=False)
    >>> [(finding.rule, finding.columns) for finding in report.failing]
    [('target-in-features', ('refund',))]
    >>> report.exit_code
    1
    >>> report.write_html("report.html")
    """

    formats: ClassVar[tuple[str, ...]] = (*Result.formats, "sarif", "github")

    def __getstate__(self) -> dict[str, Any]:
        """Replace `figure_builder`, a closure over the whole dataset, with its result."""
        return vars(self) | {"figure_builder": self.figure_builder and partial(list, self.figure_builder())}

    @property
    def failing(self) -> list[Finding]:
        return [view.finding for view in self.new_views if self.policy.is_failing(view.finding)]

    @property
    def exit_code(self) -> int:
        return 2 if self.failure else int(bool(self.failing))

    def raise_on_leaks(self) -> None:
        """Fail a test or a pipeline if the command line would exit with a nonzero status.

        Raises
        ------
        LeakageError
            If `exit_code` is not 0. Its message is the text report.
        """
        if self.exit_code:
            raise LeakageError(self.render())

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "command": self.command,
            "findings": [view.finding.to_dict() | {"in_baseline": view.in_baseline} for view in self.views],
            "checks": [check.to_dict() for check in self.checks],
            "score": self.score and self.score.to_dict(),
            "repair": self.repair,
            "remarks": list(self.remarks),
            "failure": self.failure,
            **self.details,
        }

    def build_document(self) -> Document:
        return build_report_document(self, self.views)

    def build_html_document(self) -> Document:
        views = self.views
        for index, figures in enumerate(self.figure_builder() if self.figure_builder else ()):
            views[index] = replace(views[index], figures=figures)
        return build_report_document(self, views)

    def render(self, output_format: str = "text", *, colour: bool = False) -> str:
        match output_format:
            case "text":
                return render_report_text(self, colour)
            case "sarif":
                return json.dumps(build_sarif_log(self), indent=2) + "\n"
            case "github":
                return render_github_annotations(self)
        return super().render(output_format)
