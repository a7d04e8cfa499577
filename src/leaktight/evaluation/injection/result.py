"""The result of `experiment`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from leaktight.core.formatting import (
    capitalize_first,
    choose_decimals,
    format_count,
    format_number,
    get_metric_label,
    join_phrases,
)
from leaktight.reporting import Axis, Block, Document, Estimate, IntervalPlot, Paragraph, Result, Table
from leaktight.reporting.report import SCHEMA_VERSION

_HEADLINE_METRICS = ("roc_auc", "r2", "accuracy", "mae")  # In order of preference.


@dataclass(frozen=True)
class Outcome:
    """One leak's `scores` per metric and repeat, or the reason why it was `skipped`.

    `caught_by` lists the rules that detected the leak. It is None if the leak was not audited.
    """

    leak: str
    label: str
    scores: Mapping[str, Sequence[float]] = field(default_factory=dict)
    test_rows: int | None = None
    caught_by: list[str] | None = None
    skipped: str | None = None

    @property
    def caught(self) -> bool | None:
        return None if self.caught_by is None else bool(self.caught_by)

    def mean(self, metric: str) -> float | None:
        """Return the mean of `metric` over the repeats, or None if it has no score."""
        return fmean(values) if (values := self.scores.get(metric)) else None

    def compute_std(self, metric: str) -> float | None:
        """Return the sample standard deviation of `metric`, or None if it has fewer than two scores."""
        return stdev(values) if len(values := self.scores.get(metric, ())) > 1 else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "leak": self.leak,
            "label": self.label,
            "scores": {metric: {"mean": self.mean(metric), "std": self.compute_std(metric)} for metric in self.scores},
            "test_rows": self.test_rows,
            "caught": self.caught,
            "caught_by": self.caught_by or [],
            "skipped": self.skipped,
        }


@dataclass(frozen=True, repr=False)
class Experiment(Result):
    """The `outcomes` of the clean run and of each leak. `experiment["duplicates"]` returns one by name."""

    subject: str
    model: str
    rows: int
    repeats: int
    outcomes: Sequence[Outcome]
    is_audited: bool
    remarks: Sequence[str]

    def __getitem__(self, leak: str) -> Outcome:
        return {outcome.leak: outcome for outcome in self.outcomes}[leak]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "command": "experiment",
            "model": self.model,
            "rows": self.rows,
            "repeats": self.repeats,
            "runs": [outcome.to_dict() for outcome in self.outcomes],
            "remarks": list(self.remarks),
        }

    def build_document(self) -> Document:
        verdict = " ".join(self._describe_verdict())
        return Document("Experiment", verdict, list(self._build_blocks()), subject=self.subject)

    @property
    def _headline_metric(self) -> str:
        return next(metric for metric in _HEADLINE_METRICS if self["clean"].mean(metric) is not None)

    @property
    def _scored_outcomes(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.skipped]

    def _build_estimates(self) -> list[Estimate]:
        """Return each mean of the headline metric, with one standard deviation on either side."""
        estimates = []
        for outcome in self._scored_outcomes:
            mean, std = outcome.mean(self._headline_metric), outcome.compute_std(self._headline_metric)
            if mean is not None:
                interval = None if std is None else (mean - std, mean + std)
                estimates.append(Estimate(outcome.label, mean, interval, outcome.leak != "clean"))
        return estimates

    def _describe_verdict(self) -> Iterator[str]:
        clean, *leaks = self._build_estimates()
        label, highest = capitalize_first(get_metric_label(self._headline_metric)), max(leak.value for leak in leaks)
        clean_score, leaky_score = format_number(clean.value, 2), format_number(highest, 2)
        yield f"{label} is {clean_score} when clean, and up to {leaky_score} with a leak."
        if clean.interval:
            count = sum(leak.value > clean.interval[1] for leak in leaks)
            yield f"Of {format_count(len(leaks), 'leak')}, {count} inflated it by more than one standard deviation."
        if detections := [outcome.caught for outcome in self.outcomes if outcome.caught is not None]:
            yield f"The audit caught {sum(detections)} of the {len(detections)} that are visible in the data."

    def _build_blocks(self) -> Iterator[Block]:
        estimates, metrics = self._build_estimates(), list(self["clean"].scores)
        yield IntervalPlot(
            "The score with each leak",
            estimates,
            Estimate("Clean", estimates[0].value),
            axis=Axis(get_metric_label(self._headline_metric)),
            caption="Each line spans one standard deviation on either side of the mean.",
        )
        header = ["Leak", *(capitalize_first(get_metric_label(metric)) for metric in metrics)]
        rows = []
        for outcome in self._scored_outcomes:
            audit_status = [{True: "caught", False: "missed", None: "n/a"}[outcome.caught]] if self.is_audited else []
            rows.append([outcome.label, *(self._format_score(outcome, metric) for metric in metrics), *audit_status])
        yield Table([*header, "Audit"] if self.is_audited else header, rows)
        if self.is_audited:
            yield Paragraph("n/a: the leak leaves no trace in the two tables; `lint` and `run` find it in code.")
        if skipped := [f"{outcome.leak} ({outcome.skipped})" for outcome in self.outcomes if outcome.skipped]:
            yield Paragraph(f"Not injected: {join_phrases(skipped, len(skipped))}.")
        yield Paragraph(" ".join(self.remarks))

    def _format_score(self, outcome: Outcome, metric: str) -> str:
        mean, std = outcome.mean(metric), outcome.compute_std(metric)
        if mean is None:
            return "-"
        decimals = choose_decimals(self["clean"].mean(metric) or 1) if metric == "mae" else 2
        return " ± ".join(format_number(value, decimals) for value in (mean, std) if value is not None)
