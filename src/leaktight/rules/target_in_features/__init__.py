"""Direct target leakage: a feature that is the target, or the variable that the target was derived from."""

from collections.abc import Iterator

from leaktight.core import Category, Finding, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_code_check, register_data_check, register_plots
lazy from leaktight.core.formatting import format_names
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.dataflow import fixes
lazy from leaktight.dataflow.event_index import EventIndex, annotate_spans, get_score_locations
lazy from leaktight.plots.target import plot_target_copies
lazy from leaktight.rules.common.candidates import get_leakage_candidates
lazy from leaktight.rules.common.messages import format_availability_question, format_drop_fix
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.rules.target_in_features.matching import match_target

RULE = Rule(
    name="target-in-features",
    title="The target among the features",
    summary="Target leakage: a feature is the target, copied, rescaled, relabelled or binned",
    category=Category.ILLEGITIMATE_FEATURES,
    aliases=("target-leakage", "label-leakage"),
    rank=10,
    blames_features=True,
    asks_availability=True,
    explanation="""\
The most direct form of target leakage is a column that holds the target under another name. The
variable that was thresholded to create the label leaks in the same way, such as tomorrow's rainfall
for "will it rain tomorrow".

## How it is found

For classification: a few levels that map to the classes, or a threshold that separates them, with at
most 1% of the errors of a majority-class baseline. A threshold counts only if rows are dense on both
sides of it, since naturally separated classes leave a margin. For regression: the same values on
another scale, the same rank order, or bins of the target. An exact match is a `leak`. In a vector
column, the 20 elements that are most associated with the target are tested in the same way.

In code: the target column is still in the table that the model is fitted on.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
rain = rng.exponential(2, 500)
table = pl.DataFrame({"humidity": rain + rng.normal(0, 3, 500), "rain": rain, "wet": rain > 1})
report = leaktight.audit(table, target="wet")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
rain = rng.exponential(2, 500)
table = pl.DataFrame({"humidity": rain + rng.normal(0, 3, 500), "rain": rain, "wet": rain > 1})
report = leaktight.audit(table.drop("rain"), target="wet")
```
""",
)


@register_data_check(RULE, stage=Stage.TARGET_LEAKAGE)
def check_target_in_features(context: AuditContext) -> Iterator[Detection]:
    """Find features, and elements of vector features, that are a transformation of the target."""
    dataset = context.dataset
    vectors = (column for column in dataset.features if dataset.columns[column].kind == "vector")
    columns = get_leakage_candidates(context).get_remaining_features(dataset)
    for column in [*columns, *(column for column in vectors if column not in context.options.available)]:
        if match := match_target(dataset, column):
            finding = Finding(
                RULE.name,
                "leak" if match.is_exact else "suspect",
                match.message,
                format_drop_fix([column]),
                question=None if match.is_exact else format_availability_question([column]),
                columns=(column,),
                evidence={"rows": len(dataset.sample.labelled), "exact": match.is_exact},
            )
            yield Detection(finding, Mitigation(drop_columns=(column,)))


@register_code_check(RULE, rank=10)
def check_target_in_features_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Report the first fit for each set of features that contain the target."""
    first_fits = {fit.target_features: fit for fit in reversed(event_index.fits) if fit.target_features}
    for columns, fit in first_fits.items():
        scores = [score for score in event_index.scores if score.fit.target_features == columns]
        content = "the target" if fit.has_exact_target else "a function or a source of the target"
        yield Finding(
            RULE.name,
            "leak" if fit.has_exact_target else "suspect",
            f"the features `{fit.inputs.name}` hold {content}, in {format_names(columns)}",
            fixes.format_drop_target_fix(fit, scores),
            question=None if fit.has_exact_target else "Is it known before the target is?",
            columns=columns,
            location=fit.span.location,
            affects=get_score_locations(scores),
            source_annotations=annotate_spans((fit.span, "fitted with the target among its features")),
        )


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_target_copies]
