"""The result of `evaluate`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from leaktight.core import Finding, Score
from leaktight.core.formatting import (
    INTERVAL_PREFIX,
    Tone,
    capitalize_first,
    choose_estimate_decimals,
    compute_inflation,
    format_estimate,
    format_names,
    format_number,
    get_metric_label,
    is_better_than_baseline,
)
from leaktight.evaluation.cross_validation import FoldScore
from leaktight.reporting import (
    Axis,
    Block,
    Document,
    Estimate,
    IntervalPlot,
    Paragraph,
    Result,
    Statistic,
    Statistics,
    Table,
)
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.report import SCHEMA_VERSION


@dataclass(repr=False, eq=False)
class Evaluation(Result):
    """A cross-validated score, the measures taken against leakage, and the fitted `pipeline`.

    Attributes
    ----------
    score : Score
        `honest`, `honest_interval` and `baseline`. For the default pipeline, `leaky` is the score on
        shuffled folds with every feature, if that setup differs.
    folds : sequence of FoldScore
        The row counts and scores of each fold.
    features, left_out : list of str
        The features that the model received, and those excluded as target leakage.
    linked_by : list of str
        The links whose rows stayed in one fold.
    time : str or None
        The time column that ordered the folds.
    findings : list of Finding
        The leaks that no choice of folds removes.
    remarks : list of str
        Notices about the folds, the steps and the input.
    saved : str or None
        The path that the pipeline was written to.
    """

    subject: str
    score: Score
    folds: Sequence[FoldScore]
    features: list[str]
    left_out: list[str]
    linked_by: list[str]
    time: str | None
    findings: list[Finding]
    remarks: list[str]
    fit_pipeline: Callable[[], Any]
    saved: str | None = None

    @cached_property
    def pipeline(self) -> Any:
        """The pipeline, fitted on all rows at first access. It takes new rows in the format of the training rows."""
        return self.fit_pipeline()

    @property
    def train_score(self) -> float | None:
        """The mean score of the folds' models on their own training rows."""
        scores = [fold.train_score for fold in self.folds if fold.train_score is not None]
        return fmean(scores) if scores else None

    @property
    def train_gap(self) -> float | None:
        """How much better `train_score` is than the honest score."""
        if self.train_score is None:
            return None
        return compute_inflation(self.score.metric, self.train_score - self.score.honest)

    @property
    def unresolved_findings(self) -> list[Finding]:
        """The findings whose leak still affects the score."""
        features = set(self.features)
        return [finding for finding in self.findings if not finding.columns or features.intersection(finding.columns)]

    @property
    def exit_code(self) -> int:
        return int(bool(self.unresolved_findings))

    def to_dict(self) -> dict[str, Any]:
        unresolved = self.unresolved_findings
        return {
            "schema_version": SCHEMA_VERSION,
            "command": "evaluate",
            "score": self.score.to_dict(),
            "train_score": self.train_score,
            "train_gap": self.train_gap,
            "folds": [asdict(fold) for fold in self.folds],
            "features": self.features,
            "left_out": self.left_out,
            "linked_by": self.linked_by,
            "time": self.time,
            "findings": [finding.to_dict() | {"mended": finding not in unresolved} for finding in self.findings],
            "remarks": self.remarks,
            "saved": self.saved,
        }

    def build_document(self) -> Document:
        tone: Tone = "good" if is_better_than_baseline(self.score) and not self.unresolved_findings else "doubtful"
        verdict = " ".join(self._describe_verdict())
        return Document("Evaluation", verdict, list(self._build_blocks()), tone=tone, subject=self.subject)

    def _format_score(self, value: float | None) -> str:
        """Format `value` with as many decimals as the honest score and its interval are shown with."""
        decimals = choose_estimate_decimals(self.score.honest, self.score.honest_interval)
        return "-" if value is None else format_number(value, decimals)

    def _describe_verdict(self) -> Iterator[str]:
        score, unresolved = self.score, self.unresolved_findings
        estimate = format_estimate(score.honest, score.honest_interval, prefix=INTERVAL_PREFIX)
        statement = f"{get_metric_label(score.metric)} is {estimate}"
        if unresolved:
            yield f"This score may be inflated. {capitalize_first(statement)}, with a leak still in it."
            if names := [name for finding in unresolved for name in finding.columns if name in self.features]:
                yield f"Exclude {format_names(dict.fromkeys(names))} with --ignore, or declare"
                yield "with --available what is known at prediction time."
            return
        yield f"The honest {statement}."
        if not is_better_than_baseline(score):
            yield "That is not significantly better than the dummy baseline."
        if self.left_out:
            yield f"It excludes {format_names(self.left_out)}, which may leak the target."
        if score.leaky is not None:
            setup = "shuffled folds and every feature" if self.left_out else "shuffled folds"
            yield f"With {setup} it would be {self._format_score(score.leaky)}."

    def _build_blocks(self) -> Iterator[Block]:
        score, label = self.score, get_metric_label(self.score.metric)
        low, high = map(self._format_score, score.honest_interval)
        baseline, train_score, gap = map(self._format_score, (score.baseline, self.train_score, self.train_gap))
        yield Statistics(
            [
                Statistic("On unseen rows", self._format_score(score.honest), f"{label}, {low} to {high}"),
                Statistic("Dummy baseline", baseline, "ignores the features"),
                Statistic("On training rows", train_score, f"a gap of {gap}"),
            ]
        )
        yield Paragraph(
            f"The dummy baseline scores {baseline}. On its training rows the model scores {train_score}, "
            f"a gap of {gap}."
        )
        yield self._build_figure(label)
        yield from (FindingView(finding, False) for finding in self.findings)
        yield Paragraph(" ".join(self.remarks))
        rows = []
        for number, fold in enumerate(self.folds, 1):
            scores = map(self._format_score, (fold.train_score, fold.score))
            rows.append((str(number), f"{fold.train_rows:,}", f"{fold.test_rows:,}", *scores))
        yield Table(("Fold", "Training rows", "Test rows", f"Training {label}", f"Test {label}"), rows)
        if self.saved:
            yield Paragraph(
                f"The pipeline, fitted on all rows, is in `{self.saved}`. Open it with "
                "`joblib.load`, and pass new rows to its `predict` without preprocessing."
            )

    def _build_figure(self, label: str) -> IntervalPlot:
        score = self.score
        leaky_label = "Shuffled, with every feature" if self.left_out else "With shuffled folds"
        inflated = {"On training rows": self.train_score, leaky_label: score.leaky}
        estimates = [Estimate("On unseen rows", score.honest, score.honest_interval, bool(self.unresolved_findings))]
        estimates += [Estimate(name, value, is_leaky=True) for name, value in inflated.items() if value is not None]
        reference = None if score.baseline is None else Estimate("Dummy baseline", score.baseline)
        caption = "The line through the first score is its 95% confidence interval."
        return IntervalPlot("The score", estimates, reference, axis=Axis(label), caption=caption)
