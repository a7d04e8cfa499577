"""The result of the post-run analysis."""

from dataclasses import dataclass, field

from leaktight.core import CheckResult, Finding, Score


@dataclass
class PostRunResult:
    """`scores` are the measurements behind the costs of `findings`. Each of `errors` prevented a check."""

    findings: list[Finding] = field(default_factory=list)
    check_results: list[CheckResult] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
