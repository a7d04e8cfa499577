"""A feature that is set after the outcome, on all rows or some."""

from collections.abc import Iterator

from leaktight.core import Category, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_data_check, register_plots
lazy from leaktight.cost import Detection
lazy from leaktight.plots.target import plot_features_against_target
lazy from leaktight.rules.common.candidates import get_leakage_candidates
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.rules.giveaway_feature.detection import detect_giveaway_features, detect_unavailable_features

RULE = Rule(
    name="giveaway-feature",
    title="A feature that gives the answer away",
    summary="A feature is set after the outcome, on all rows or some",
    category=Category.ILLEGITIMATE_FEATURES,
    aliases=("target-leakage", "label-leakage", "post-outcome-feature"),
    rank=20,
    blames_features=True,
    asks_availability=True,
    explanation="""\
A field that is filled in after the outcome gives it away: a lifeboat number, a reason for leaving,
a treatment that only the sick receive. In production the field is still empty when the prediction
is due.

## How it is found

The rule first proposes candidates. One is a set of rows that a column selects and that nearly all
share a class: its missing values, any value but its default, some levels, a word, or a tail that
ends abruptly. For a numeric target, the classes are the rows on either side of its floor, or of a
limit beyond which a field is filled. Another is a noisy copy of the target.

A strong feature is not enough. A model is fitted without the strongest candidates, and again
without all of them if one is a suspect, so that leaks cannot mask each other. A candidate is
reported if that model finds its rows hard, or no easier than the rest of their class. It is a
`note` if it barely moves the score. A finer or a coarser version of the label, a field that is
empty for just one class, and any marker of the same rows as a suspect, are reported however easy
the task is.

The data cannot show when a field is filled, so the finding is a `suspect`. Answer it with
`--available`. A column named by `--unavailable` is a `leak`, whatever the data shows.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

random = np.random.default_rng(0)
age = random.normal(50, 10, 800)
ill = age + random.normal(0, 20, 800) > 60
treated = ill & (random.random(800) < 0.6)
table = pl.DataFrame({"age": age, "antibiotic": treated, "pneumonia": ill})
report = leaktight.audit(table, target="pneumonia")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

random = np.random.default_rng(0)
age = random.normal(50, 10, 800)
ill = age + random.normal(0, 20, 800) > 60
treated = ill & (random.random(800) < 0.6)
table = pl.DataFrame({"age": age, "antibiotic": treated, "pneumonia": ill})
report = leaktight.audit(table.drop("antibiotic"), target="pneumonia")
```
""",
)


@register_data_check(RULE, stage=Stage.DECLARATIONS)
def check_declared_unavailable(context: AuditContext) -> Iterator[Detection]:
    """Report the features that the user declared `unavailable`."""
    yield from detect_unavailable_features(RULE.name, context.options.unavailable)


@register_data_check(RULE, stage=Stage.TARGET_LEAKAGE, after=("check_target_formula",))
def check_giveaway_features(context: AuditContext) -> Iterator[Detection]:
    """Find features that predict the target implausibly well, on all rows or some."""
    yield from detect_giveaway_features(RULE.name, context.dataset, get_leakage_candidates(context))


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_features_against_target]
