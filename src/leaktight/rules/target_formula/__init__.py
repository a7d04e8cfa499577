"""A few features that compute the target."""

from collections.abc import Iterator

from leaktight.core import Category, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_data_check, register_plots
lazy from leaktight.cost import Detection
lazy from leaktight.linkage.entities import drop_duplicate_rows
lazy from leaktight.plots.measurements import plot_target_formula_fit
lazy from leaktight.plots.target import plot_features_against_target, plot_target_by_combination
lazy from leaktight.rules.common.candidates import get_leakage_candidates
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.rules.target_formula.detection import detect_target_formulas

RULE = Rule(
    name="target-formula",
    title="Features that compute the answer",
    summary="A few features compute the target",
    category=Category.ILLEGITIMATE_FEATURES,
    aliases=("target-leakage",),
    rank=30,
    blames_features=True,
    asks_availability=True,
    explanation="""\
The target is computed from a few of the features, as a total is from its parts. Each part may look
useless alone. The model then learns arithmetic, from numbers that arrive with the answer.

## How it is found

For a numeric target, the rule fits a sparse, robust sum, and a product of powers, and counts the
rows on which it is exact within the rounding of each value. A term may be a date, a product or sum
of two columns, a discount or a tax. A formula that is exact on 90% of rows is a `leak`, and one
that is exact on 15% a `suspect`. So is a difference that explains 99% of the variance, if neither
term is strong alone, and a plain sum of non-negative columns that does.

For a class, it tries a comparison of two columns, a linear boundary through two to four columns
with no gap around it, and any of several flags. A date may be held as year, month and day. The
condition must make a third of the errors of its best term alone. It is a `leak` if it is exact,
and a `suspect` if two terms reach a balanced accuracy of 90%.

The finding names every term, and the columns that hold a term in another unit. The repair drops
only the outcome terms (`evidence["outcome_terms"]`): those that predict the target alone or, if none
does, those with the most distinct values, as an actual amount has beside a planned one. To keep
another term, such as a tax rate, name it with `--available`.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

random = np.random.default_rng(0)
distance = random.gamma(2, 2, 500)
fare, tip = (3 * distance + random.gamma(2, 2, 500)).round(2), random.gamma(2, 1, 500).round(2)
table = pl.DataFrame({"distance": distance, "fare": fare, "tip": tip, "total": fare + tip})
report = leaktight.audit(table, target="total")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

random = np.random.default_rng(0)
distance = random.gamma(2, 2, 500)
fare, tip = (3 * distance + random.gamma(2, 2, 500)).round(2), random.gamma(2, 1, 500).round(2)
table = pl.DataFrame({"distance": distance, "fare": fare, "tip": tip, "total": fare + tip})
report = leaktight.audit(table.drop("fare", "tip"), target="total")
```
""",
)


@register_data_check(RULE, stage=Stage.TARGET_LEAKAGE, after=("check_target_in_features",))
def check_target_formula(context: AuditContext) -> Iterator[Detection]:
    """Find sets of features from which the target can be computed."""
    candidates, dataset = get_leakage_candidates(context), context.dataset
    assert dataset.target is not None
    # If ids were assigned class by class, an id and any binary feature would determine the class.
    features = dataset.exclude_features(candidates.identifiers if dataset.target.has_classes else ()).features
    sample = drop_duplicate_rows(dataset.sample.labelled, context.full_dataset)
    yield from detect_target_formulas(RULE.name, sample, features, candidates.trusted_features)


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_target_formula_fit, plot_target_by_combination, plot_features_against_target]
