"""Preprocessing that was fitted on rows that include the test set."""

from collections.abc import Iterator

from leaktight.core import Category, CheckSkipped, Finding, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_code_check, register_data_check, register_plots
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.dataflow.event_index import EventIndex
lazy from leaktight.dataflow.events import ScoreEvent, TransformFitEvent
lazy from leaktight.plots.measurements import plot_scaling_statistic
lazy from leaktight.plots.partitions import plot_distributions
lazy from leaktight.rules.common.contamination import (
    build_pooled_fit_finding,
    has_seen_scored_rows,
    is_separate_from_training,
    is_target_encoding,
)
lazy from leaktight.rules.common.preprocessing import FitScope, find_signatures
lazy from leaktight.rules.common.preprocessing.target_imputation import find_target_imputation
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.tables import TRAIN, VALIDATION

RULE = Rule(
    name="fitted-before-split",
    title="Preprocessing fitted on test rows",
    summary="Scaling, imputation, encoding or feature selection was fitted before the split",
    category=Category.PREPROCESSING,
    aliases=("preprocessing-leakage", "train-test-contamination"),
    rank=120,
    leak_phrase="the preprocessing fitted on test rows",
    explanation="""\
A scaler, imputer, encoder or feature selector that is fitted on all rows has seen the test set. For
scaling, the score is usually inflated only slightly. For a step that uses the target, such as
feature selection or imputing missing values per class, the leak can be most of the score.

## How it is found

In code: by tracking the rows that a step is fitted on through to the rows that are scored.

In data: by the signature that fitting leaves.

- Scaling gives a mean of exactly 0 or 1, a standard deviation, range or interquartile range of
  exactly 1, or a median or maximum of 1.
- Imputation gives many equal values at the mean or median, overall or per level of one or two
  columns. Imputation per class is target leakage, whichever rows it was fitted on.
- Clipping outliers gives many equal values at Tukey's fences.
- In tables of up to 20,000 rows, a quantile transform gives values that match their ranks, and a
  frequency encoding gives values that equal their level's fraction of the rows. A count encoding
  is only a `suspect`, since the count may be a real attribute such as a school's size.

A signature counts if it holds over all rows, fails over the training rows, and is too exact for
chance, given the rounding of the values. If it holds over both, as when every extreme is in the
training set, the rule is skipped and says so. Feature selection, outlier removal and other kinds of
clipping leave no signature: use `lint` or `run`.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
x = rng.normal(50, 10, size=(500, 3))
y = x[:, 0] + rng.normal(0, 10, 500) > 50
scaled = (x - x.mean(axis=0)) / x.std(axis=0)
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


@register_data_check(RULE, stage=Stage.DERIVED_FEATURES, after=("check_target_encoding",), excludes_columns=True)
def check_imputation_by_target(context: AuditContext) -> Iterator[Detection]:
    """Find missing values that were imputed separately for each class."""
    if signature := find_target_imputation(context.dataset):
        message = f"{signature.description}, so the imputed value reveals the target: {signature.observation}."
        fix = "Impute missing values from the training rows, without the target: new rows do not have one."
        question = "Were missing values imputed per class?"
        finding = signature.build_finding(RULE.name, context.dataset, message, fix, question)
        yield Detection(finding, Mitigation(refit=signature.refit))


@register_data_check(RULE, stage=Stage.PREPROCESSING)
def check_fitted_before_split(context: AuditContext) -> Iterator[Detection]:
    """Find preprocessing whose statistics include the test rows."""
    dataset = context.dataset
    honest_scopes = [FitScope(dataset, (TRAIN,))]
    if dataset.partition_sizes.get(VALIDATION):
        honest_scopes.append(FitScope(dataset, (TRAIN, VALIDATION)))
    signatures = find_signatures(FitScope(dataset), honest_scopes)
    conclusive = [signature for signature in signatures if signature.severity]
    if signatures and not conclusive:
        raise CheckSkipped(
            f"{signatures[0].description}, with the same result from the training rows as from all rows, so the data "
            "cannot tell which were used"
        )
    fix = "Split first, fit on the training rows only, and transform the test rows. A scikit-learn Pipeline does so."
    for signature in conclusive:
        message = (
            f"{signature.description} using all rows, test rows included: {signature.observation} over all rows, but "
            "not over the training rows alone."
        )
        finding = signature.build_finding(RULE.name, dataset, message, fix, "Was this fitted before the split?")
        yield Detection(finding, Mitigation(refit=signature.refit))


@register_code_check(RULE, rank=60)
def check_fitted_before_split_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Find steps, other than target encoders, that are fitted on training and scored rows together."""
    for contamination in event_index.find_contaminations(TransformFitEvent, _is_fitted_before_split):
        yield build_pooled_fit_finding(RULE.name, contamination, contamination.step.kind, event_index)


def _is_fitted_before_split(step: TransformFitEvent, score: ScoreEvent) -> bool:
    is_other_rule = is_target_encoding(step, score) or is_separate_from_training(step, score)
    return has_seen_scored_rows(step, score) and not is_other_rule


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_scaling_statistic, plot_distributions]
