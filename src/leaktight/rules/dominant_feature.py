"""One feature accounts for most of the model's permutation importance."""

from collections.abc import Iterator

from leaktight.core import Finding, Rule
from leaktight.rules.registry import PlotBuilder, register_plots, register_score_check
lazy from leaktight.core.formatting import compute_inflation
lazy from leaktight.plots.target import plot_features_against_target
lazy from leaktight.rules.context import ScoreContext

RULE = Rule(
    name="dominant-feature",
    title="One dominant feature",
    summary="One feature accounts for most of the model's permutation importance",
    category=None,
    rank=190,
    explanation="""\
If one feature accounts for nearly all of a model's performance, the score is valid only if that
feature is available at prediction time.

## How it is found

Permutation importance is computed for the model without the detected leaks. A feature with at least
75% of the total, among three or more features, gets a note. `--available` suppresses it.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
duration, calls, age = rng.exponential(4, 1500), rng.poisson(3, 1500), rng.random(1500)
bought = duration + rng.normal(0, 2.5, 1500) > 6
table = pl.DataFrame({"duration": duration, "calls": calls, "age": age, "bought": bought})
report = leaktight.audit(table, target="bought")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
duration, calls, age = rng.exponential(4, 1500), rng.poisson(3, 1500), rng.random(1500)
bought = duration + rng.normal(0, 2.5, 1500) > 6
table = pl.DataFrame({"duration": duration, "calls": calls, "age": age, "bought": bought})
report = leaktight.audit(table.drop("duration"), target="bought")
```
""",
)

_MIN_DOMINANT_IMPORTANCE = 0.75  # Fraction of the total: three times that of all other features.
_MIN_FEATURE_COUNT = 3  # Of two features, one often dominates.


@register_score_check(RULE)
def check_feature_importances(context: ScoreContext) -> Iterator[Finding]:
    """Note an unflagged feature that has most of the importance in an honest model that beats the baseline."""
    score = context.score
    if not all(compute_inflation(score.metric, bound - (score.baseline or 0)) > 0 for bound in score.honest_interval):
        return
    importances = context.compute_honest_importances()
    if len(importances) < _MIN_FEATURE_COUNT:
        return
    exempt_features = {*context.flagged_columns, *context.options.available}
    for feature, importance in importances.items():
        if importance >= _MIN_DOMINANT_IMPORTANCE and feature not in exempt_features:
            message = f"It has {importance:.0%} of the permutation importance in the honest model."
            fix = "Make sure that it is known at the time of prediction."
            yield Finding(RULE.name, "note", message, fix, columns=(feature,), evidence={"weight": importance})


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_features_against_target]
