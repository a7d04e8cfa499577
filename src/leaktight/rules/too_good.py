"""A score that is near perfect, or well above the expected score."""

from collections.abc import Iterator

from leaktight.core import Finding, Rule, Score
from leaktight.rules.registry import register_score_check
lazy from leaktight.core.formatting import compute_inflation, format_number, get_metric_label
lazy from leaktight.rules.context import ScoreContext

RULE = Rule(
    name="too-good",
    title="An unusually good score",
    summary="The score is near perfect, or well above the expected score",
    category=None,
    rank=180,
    explanation="""\
A score that is near perfect, or far above published results for the same problem, is often the only
symptom of a leak that no statistical test can detect.

## How it is found

The honest score is used, so that leaks that are already reported raise no second alarm. A score of
0.99 or more is a note, since many legitimate tasks are that easy. If its whole confidence interval
is better than `--expect`, it is a `suspect`.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
duration, calls = rng.exponential(4, 1500), rng.poisson(3, 1500)
bought = duration + calls / 2 + rng.normal(0, 2.5, 1500) > 8
table = pl.DataFrame({"duration": duration, "calls": calls, "bought": bought})
report = leaktight.audit(table, target="bought", expect=0.7)
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
duration, calls = rng.exponential(4, 1500), rng.poisson(3, 1500)
bought = duration + calls / 2 + rng.normal(0, 2.5, 1500) > 8
table = pl.DataFrame({"duration": duration, "calls": calls, "bought": bought})
report = leaktight.audit(table.drop("duration"), target="bought", expect=0.7)
```
""",
)

_MIN_NEAR_PERFECT_SCORE = 0.99  # Normalized score. Few real tasks reach it without a leak.
_MAX_BALANCED_BASELINE_ACCURACY = 0.9  # Above it, class imbalance alone gives a near-perfect accuracy.


@register_score_check(RULE, runs_without_cost=lambda options: options.expected_score is not None)
def check_honest_score(context: ScoreContext) -> Iterator[Finding]:
    """Test the honest score, so that inflation which other findings explain raises no second alarm."""
    score, expected = context.score, context.options.expected_score
    description = f"{get_metric_label(score.metric)} is {format_number(score.honest)} with no known leak to explain it"
    fix = "Check that each of the most important features is known at the time of prediction."
    if expected is not None and all(
        compute_inflation(score.metric, bound - expected) > 0 for bound in score.honest_interval
    ):
        yield Finding(
            RULE.name,
            "suspect",
            f"{description}, significantly better than the expected {format_number(expected)}.",
            fix,
            question="Is there a reason why this model should beat the expected score?",
            evidence={"score": score.honest, "expected": expected},
        )
    elif _normalize_score(score) >= _MIN_NEAR_PERFECT_SCORE:
        yield Finding(RULE.name, "note", f"{description}. The task may be easy, or a leak may be undetected.", fix)


def _normalize_score(score: Score) -> float:
    """Return the honest score on a scale where 1 is perfect. An error is relative to the dummy baseline's."""
    is_higher_better = compute_inflation(score.metric, 1) > 0
    if is_higher_better:
        is_imbalanced = score.metric == "accuracy" and (score.baseline or 0) > _MAX_BALANCED_BASELINE_ACCURACY
        return 0 if is_imbalanced and score.honest < 1 else score.honest
    return 1 - (score.honest / score.baseline) ** 2 if score.baseline else 0
