"""The result of `holdout.final`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from leaktight.core import Score
from leaktight.core.formatting import (
    INTERVAL_PREFIX,
    Tone,
    choose_decimals,
    format_count,
    format_estimate,
    format_number,
    is_better_than_baseline,
)
from leaktight.holdout.state import HoldoutState
from leaktight.holdout.vault_schema import HoldoutQuery
from leaktight.reporting import Axis, Block, Document, Estimate, IntervalPlot, Paragraph, Result, Statistic, Statistics

_CLAIM_OUTCOMES = {
    True: "stands",
    False: "does not stand",
    None: "is not confirmed: there are too few final rows, or independent groups of them, to test it",
}


@dataclass(frozen=True, repr=False)
class FinalResult(Result):
    """The final score of a holdout, and the decision on the claimed score.

    Attributes
    ----------
    score : Score or None
        `honest` is the score, `honest_interval` its 95% confidence interval, and `baseline` the score of a dummy
        baseline. None if the metric is undefined on the final rows.
    stands : bool or None
        True if the score supports the claim, and False if it refutes it. None if there was no claim, or if the
        interval is too wide to tell.
    beats_baseline : bool
        Whether the whole interval is better than the dummy baseline.
    exit_code : int
        1 if there was a claim and `stands` is not True, and otherwise 0.
    """

    state: HoldoutState

    @property
    def _query(self) -> HoldoutQuery:
        return self.state.queries[-1]

    @property
    def stands(self) -> bool | None:
        return self._query.is_claim_supported

    @property
    def score(self) -> Score | None:
        query, metric_name = self._query, self.state.metadata.metric_name
        if query.score is None or query.low is None or query.high is None:
            return None
        return Score(metric_name, None, query.score, (query.low, query.high), query.baseline, rows=query.row_count)

    @property
    def beats_baseline(self) -> bool:
        return is_better_than_baseline(self.score)

    @property
    def exit_code(self) -> int:
        return int(self._query.claimed is not None and not self.stands)

    def to_dict(self) -> dict[str, Any]:
        return self.state.to_dict("final") | {
            "score": self.score and self.score.to_dict(),
            "claimed": self._query.claimed,
            "stands": self.stands,
            "beats_baseline": self.beats_baseline,
        }

    def build_document(self) -> Document:
        tone: Tone = "good" if self.beats_baseline and not self.exit_code else "doubtful"
        if self.stands is False:
            tone = "bad"
        blocks = list(self._iter_blocks(self.score)) if self.score else []
        return Document("Final score", self._describe_outcome(), blocks, tone=tone, subject=self.state.subject)

    def _describe_outcome(self) -> str:
        query, score, metric_label = self._query, self.score, self.state.metric_label
        if score is None:
            return f"There is no final score. All final rows have the same label, so {metric_label} is undefined."
        decimals = choose_holdout_decimals(score.honest)
        estimate = format_estimate(score.honest, score.honest_interval, decimals, prefix=INTERVAL_PREFIX)
        comparison = "clearly beats" if self.beats_baseline else "does not clearly beat"
        claim = "" if query.claimed is None else f"The claim of {query.claimed:g} {_CLAIM_OUTCOMES[self.stands]}. "
        return (
            f"{claim}The final {metric_label} is {estimate} on {format_count(query.row_count, 'untouched row')}. "
            f"That {comparison} a dummy baseline that ignores the features ({_format_baseline(score)})."
        )

    def _iter_blocks(self, score: Score) -> Iterator[Block]:
        decimals = choose_holdout_decimals(score.honest)
        value, low, high = (format_number(number, decimals) for number in (score.honest, *score.honest_interval))
        claimed, metric_label = self._query.claimed, self.state.metric_label
        statistics = [
            Statistic("Final", value, f"{metric_label}, {INTERVAL_PREFIX}{low} to {high}"),
            Statistic("Dummy baseline", _format_baseline(score), "ignores the features"),
        ]
        estimates = [Estimate("Final", score.honest, score.honest_interval)]
        if claimed is not None:
            statistics.append(Statistic("Claimed", f"{claimed:g}", metric_label))
            estimates.append(Estimate("Claimed", claimed, is_leaky=not self.stands))
        yield Statistics(statistics)
        baseline = None if score.baseline is None else Estimate("Dummy baseline", score.baseline)
        yield IntervalPlot("The final score", estimates, baseline, axis=Axis(metric_label))
        yield from self.state.suggest_swapped_classes(score.honest)
        yield Paragraph(
            "The 95% confidence interval (CI) is the range of scores that these rows leave plausible. A claim stands "
            "unless the whole interval is worse than it, or too wide to test it. Interim looks, on other rows: "
            f"{len(self.state.find_query_indices('score')):,}. The holdout is now used up."
        )


def choose_holdout_decimals(score: float) -> int:
    """Return at least three decimals for a score from -1 to 1, since submissions often differ only in the third."""
    return max(choose_decimals(score), 3 if abs(score) <= 1 else 0)


def _format_baseline(score: Score) -> str:
    return "-" if score.baseline is None else format_number(score.baseline, choose_holdout_decimals(score.honest))
