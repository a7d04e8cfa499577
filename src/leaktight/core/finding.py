"""Findings, their source locations, and the scores that measure them.

`to_dict` spells out the public JSON keys, so that renaming a field cannot change them.
"""

import os
from dataclasses import dataclass, field
from typing import Any, Literal

from leaktight.core.rule import Category

Severity = Literal["leak", "suspect", "note"]


@dataclass(frozen=True)
class Location:
    """The position of a statement in a script or notebook.

    Attributes
    ----------
    path : str
        The file.
    line : int
        The first line, from 1. In a notebook it counts within the cell.
    cell : int or None
        The notebook cell, from 1.
    end_line : int or None
        The last line, if known.
    """

    path: str
    line: int
    cell: int | None = None
    end_line: int | None = None

    def __str__(self) -> str:
        cell = "" if self.cell is None else f":cell {self.cell}"
        return f"{self.path}{cell}:{self.line}"

    @property
    def portable_path(self) -> str:
        """`path` with forward slashes, so that a baseline written on Windows matches on every platform."""
        return self.path.replace(os.sep, "/")

    def to_dict(self) -> dict[str, Any]:
        return {
            "path": self.portable_path,
            "line": self.line,
            "cell": self.cell,
            "end_line": self.end_line or self.line,
        }


@dataclass(frozen=True)
class SourceAnnotation:
    """One source line, with the characters from `start` to `end` underlined and labelled."""

    location: Location
    source: str
    label: str
    start: int
    end: int


@dataclass(frozen=True)
class Cost:
    """How much one leak inflates the score.

    Attributes
    ----------
    metric : str
        The metric's name, such as "roc_auc".
    leaky : float
        The score with this leak and no other.
    honest : float
        The score without any leak.
    interval : tuple of float
        The 95% confidence interval of `leaky - honest`.
    """

    metric: str
    leaky: float
    honest: float
    interval: tuple[float, float]

    def to_dict(self) -> dict[str, Any]:
        return {"metric": self.metric, "leaky": self.leaky, "honest": self.honest, "interval": list(self.interval)}


@dataclass(frozen=True)
class Score:
    """A model's score with and without leaks.

    Attributes
    ----------
    metric : str
        The metric's name, such as "roc_auc".
    leaky : float or None
        The score on the data and split as given.
    honest : float
        The score with every leak and suspect removed.
    honest_interval : tuple of float
        The 95% confidence interval of `honest`.
    baseline : float or None
        The score of a dummy model that ignores the features.
    model : str or None
        The model's name.
    rows : int or None
        The number of scored rows.
    """

    metric: str
    leaky: float | None
    honest: float
    honest_interval: tuple[float, float]
    baseline: float | None = None
    model: str | None = None
    rows: int | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "leaky": self.leaky,
            "honest": self.honest,
            "honest_interval": list(self.honest_interval),
            "baseline": self.baseline,
            "model": self.model,
            "rows": self.rows,
        }


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one rule. `reason` says why it was skipped, or on what sample it was checked."""

    rule: str
    status: Literal["found", "passed", "skipped"]
    reason: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"rule": self.rule, "status": self.status, "reason": self.reason}


@dataclass(frozen=True)
class Finding:
    """One leak, suspect or note.

    Attributes
    ----------
    rule : str
        The rule's name, such as "group-overlap".
    severity : {"leak", "suspect", "note"}
        "leak" if the evidence proves it, "suspect" if `question` decides it, "note" if it is no alarm.
    message : str
        What was observed.
    fix : str
        How to remove the leak.
    question : str or None
        The fact about the domain that decides a suspect.
    columns : tuple of str
        The features at fault, or the entity's column.
    test_rows : int or None
        The number of affected test rows.
    evidence : dict
        JSON values particular to the rule. They are output only: no decision reads them.
    location : Location or None
        The statement that learns or leaks.
    affects : tuple of Location
        The calls that predict on or score the contaminated rows.
    cost : Cost or None
        How much it inflates the score.
    cost_reason : str or None
        Why `cost` is None.
    source_annotations : tuple of SourceAnnotation
        The source lines to display, including the one at `location`.
    category : Category or None
        The row of the sign-off checklist, if it differs from the rule's.
    """

    rule: str
    severity: Severity
    message: str
    fix: str
    question: str | None = None
    columns: tuple[str, ...] = ()
    test_rows: int | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    location: Location | None = None
    affects: tuple[Location, ...] = ()
    cost: Cost | None = None
    cost_reason: str | None = None
    source_annotations: tuple[SourceAnnotation, ...] = ()
    category: Category | None = None

    @property
    def is_alarm(self) -> bool:
        return self.severity != "note"

    @property
    def statement(self) -> str | None:
        """The source line at fault, which identifies a finding after its line has moved."""
        sources = (annotation.source for annotation in self.source_annotations if annotation.location == self.location)
        return next(map(str.strip, sources), None)

    def to_dict(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "severity": self.severity,
            "message": self.message,
            "fix": self.fix,
            "question": self.question,
            "columns": list(self.columns),
            "test_rows": self.test_rows,
            "evidence": self.evidence,
            "location": self.location and self.location.to_dict(),
            "statement": self.statement,
            "affects": [location.to_dict() for location in self.affects],
            "cost": self.cost and self.cost.to_dict(),
            "cost_reason": self.cost_reason,
        }
