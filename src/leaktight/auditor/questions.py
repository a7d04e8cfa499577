"""Questions about the features that carry the score.

A feature that is set after the outcome but only moderately predictive looks like a strong honest
feature. No test separates the two, so the audit asks about the strongest features that have no finding.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from leaktight.cost import Mitigation, MitigationScorer
from leaktight.cost.estimation import compute_scores
from leaktight.modeling import Metric

MAX_QUESTION_COUNT = 5  # Each takes a model fit. Two thirds of such leaks are among a table's five strongest features.
MIN_STRENGTH = 0.02  # Fraction of the total importance, or of the target's variance. Less barely moves a score.


@dataclass(frozen=True)
class Question:
    """Is `column` known at prediction time? `score_without` is the honest score without it, if measured."""

    column: str
    score_without: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"column": self.column, "score_without": self.score_without}


def select_strongest_features(strengths: Mapping[str, float], exempt_columns: Collection[str]) -> list[str]:
    """Return the features to ask about, by descending `strengths`, less those in `exempt_columns`."""
    features = sorted(strengths, key=lambda feature: -strengths[feature])
    open_features = (feature for feature in features if feature not in exempt_columns)
    return [feature for feature in open_features if strengths[feature] >= MIN_STRENGTH][:MAX_QUESTION_COUNT]


def measure_questions(
    features: Sequence[str], scorer: MitigationScorer, mitigations: Sequence[Mitigation], metric: Metric
) -> list[Question]:
    """Return a question for each of `features`, with the score under `mitigations` and without that feature."""
    plans = [[*mitigations, Mitigation(drop_columns=(feature,))] for feature in features]
    return list(map(Question, features, compute_scores(scorer, plans, metric), strict=True))
