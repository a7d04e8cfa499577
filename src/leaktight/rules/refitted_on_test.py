"""Preprocessing that was fitted separately on the test set."""

from collections.abc import Iterator

from leaktight.core import Category, CheckSkipped, Finding, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_code_check, register_data_check, register_plots
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.dataflow import fixes
lazy from leaktight.dataflow.event_index import EventIndex
lazy from leaktight.dataflow.events import ScoreEvent, TransformFitEvent
lazy from leaktight.plots.partitions import plot_distributions
lazy from leaktight.rules.common.contamination import (
    build_fit_finding,
    has_seen_scored_rows,
    is_separate_from_training,
    is_target_encoding,
)
lazy from leaktight.rules.common.preprocessing import FitScope, find_signatures
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.tables import TEST, TRAIN

RULE = Rule(
    name="refitted-on-test",
    title="Preprocessing refitted on the test set",
    summary="Test rows were scaled or imputed with their own statistics",
    category=Category.PREPROCESSING,
    aliases=("fit-transform-on-test",),
    rank=130,
    leak_phrase="the refit on test rows",
    explanation="""\
Test rows that are scaled or imputed with their own statistics are on a different scale from the one
that the model was trained on. Refitting also hides distribution shift, and production cannot
reproduce it, since rows arrive one at a time. Fit on the training set, and only transform the test
set.

## How it is found

In code: a step is fitted on the same rows that it then transforms for scoring.

In data: the test rows alone have a signature of `fitted-before-split`, such as a mean of exactly 0
or many values equal to their own mean. A range of 0 to 1 in both partitions can also come from ties
or clipping, so it is a `suspect` only if every scaled column has it and the partitions share few
values. The rule needs an explicit split.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
x = rng.normal(50, 10, size=(500, 3))
y = x[:, 0] + rng.normal(0, 10, 500) > 50
scaled = np.vstack([(part - part.mean(axis=0)) / part.std(axis=0) for part in (x[:400], x[400:])])
table = pl.DataFrame(scaled).with_columns(y=y)
report = leaktight.audit(table[:400], test=table[400:], target="y")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
x = rng.normal(50, 10, size=(500, 3))
y = x[:, 0] + rng.normal(0, 10, 500) > 50
scaled = (x - x[:400].mean(axis=0)) / x[:400].std(axis=0)
table = pl.DataFrame(scaled).with_columns(y=y)
report = leaktight.audit(table[:400], test=table[400:], target="y")
```
""",
)


@register_data_check(RULE, stage=Stage.PREPROCESSING, after=("check_fitted_before_split",))
def check_refitted_on_test(context: AuditContext) -> Iterator[Detection]:
    """Find preprocessing that used the test rows' own statistics."""
    dataset = context.dataset
    if dataset.has_default_split or dataset.folds:
        raise CheckSkipped("no separate test table was given; pass --test or --split")
    for signature in find_signatures(FitScope(dataset, (TEST,)), [FitScope(dataset, (TRAIN,)), FitScope(dataset)]):
        if signature.severity:
            message = (
                f"{signature.description} separately in the test set: {signature.observation} over the test rows alone."
            )
            fix = "Fit on the training rows only. Call `transform` on the test rows, not `fit_transform`."
            question = "Was this fitted again on the test rows?"
            finding = signature.build_finding(RULE.name, dataset, message, fix, question)
            yield Detection(finding, Mitigation(no_cost_reason="the untransformed test values are not in the data"))


@register_code_check(RULE, rank=70)
def check_refitted_on_test_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Find steps, other than target encoders, that are fitted on the scored rows alone."""
    for contamination in event_index.find_contaminations(TransformFitEvent, _is_refitted_on_test):
        step = contamination.step
        message = (
            f"`{step.name}` learns {step.kind} from the test rows, so they are transformed differently from the rows "
            "that the model was trained on"
        )
        fix = fixes.format_reuse_fit_fix(step, contamination.score)
        yield build_fit_finding(RULE.name, contamination, message, fix, "learned from the test rows")


def _is_refitted_on_test(step: TransformFitEvent, score: ScoreEvent) -> bool:
    is_test_only = has_seen_scored_rows(step, score) and is_separate_from_training(step, score)
    return is_test_only and not is_target_encoding(step, score)


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_distributions]
