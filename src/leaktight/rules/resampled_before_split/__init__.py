"""Oversampling or undersampling that was applied before the split."""

from collections.abc import Iterator

lazy import narwhals as nw

from leaktight.core import Category, CheckSkipped, Finding, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_code_check, register_data_check, register_plots
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.dataflow import fixes
lazy from leaktight.dataflow.event_index import EventIndex, format_line, get_score_locations
lazy from leaktight.dataflow.events import ResampleEvent, ScoreEvent
lazy from leaktight.plots.measurements import plot_duplicate_counts
lazy from leaktight.plots.partitions import plot_synthetic_rows
lazy from leaktight.rules.common.contamination import describe_unaffected_scores
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.rules.resampled_before_split.random_oversampling import find_random_oversampling
lazy from leaktight.rules.resampled_before_split.smote import find_smote_rows
lazy from leaktight.tables import collect

RULE = Rule(
    name="resampled-before-split",
    title="Resampling before the split",
    summary="Oversampling, SMOTE or undersampling was applied before the split",
    category=Category.PREPROCESSING,
    aliases=("oversampling-leakage", "smote-leakage"),
    rank=90,
    leak_phrase="the resampled rows",
    explanation="""\
Oversampling before the split puts duplicates or interpolations of training rows into the test set,
so the minority class looks predictable even in pure noise. Undersampling before the split makes the
test set more balanced than production data. Split first, and resample only the training set.

## How it is found

In code: by tracking the rows that a sampler reads.

In data: by the rows that it added. Random oversampling leaves test rows with a duplicate in the
training set, far more often in one class than in another. SMOTE and ADASYN leave test rows that lie
on the line between two rows of their class, more exactly than rounding explains, or that have
interpolated values such as 0.37 in binary columns. It is a `leak` if nothing else explains these
rows or the classes are balanced, and otherwise a `suspect`. Synthetic rows that were rounded to a
few coarse columns are indistinguishable from real ones. Undersampling leaves only two classes of
equal size, which is a note.

## Wrong

```python
import numpy as np
import polars as pl
from imblearn.over_sampling import SMOTE
import leaktight

rng = np.random.default_rng(0)
x, y = rng.normal(size=(600, 4)), rng.random(600) < 0.15
x, y = SMOTE(random_state=0).fit_resample(x, y)
table = pl.DataFrame(x).with_columns(y=y).sample(fraction=1, shuffle=True, seed=0)
report = leaktight.audit(table[:800], test=table[800:], target="y")
```

## Right

```python
import numpy as np
import polars as pl
from imblearn.over_sampling import SMOTE
import leaktight

rng = np.random.default_rng(0)
x, y = rng.normal(size=(600, 4)), rng.random(600) < 0.15
test = pl.DataFrame(x[480:]).with_columns(y=y[480:])
x, y = SMOTE(random_state=0).fit_resample(x[:480], y[:480])
report = leaktight.audit(pl.DataFrame(x).with_columns(y=y), test=test, target="y")
```
""",
)

_MIN_BALANCED_RATIO = 0.9  # Second-largest over largest class. ADASYN and cleaning methods stop short of equality.
_MIN_UNDERSAMPLED_ROWS = 100  # Per class. Smaller classes are often equal by design or by chance.
_FIX = (
    "Split the original rows first, and resample only the training rows. An imbalanced-learn Pipeline does so inside "
    "each fold."
)


@register_data_check(RULE, stage=Stage.ROW_OVERLAP)
def check_resampling(context: AuditContext) -> Iterator[Detection]:
    """Find oversampled rows on both sides of the split, and note classes that may have been undersampled."""
    dataset = context.full_dataset
    if dataset.target is None or not dataset.target.has_classes:
        raise CheckSkipped("the target has no classes to resample")
    label_key = dataset.get_key(dataset.target.name)
    counts = collect(dataset.frame.filter(~nw.col(label_key).is_null()).group_by(label_key).agg(nw.len()))
    class_sizes = {str(label): size for label, size in sorted(counts.iter_rows())}
    sizes = sorted(class_sizes.values())
    duplicates = find_random_oversampling(dataset)
    if rows := duplicates or find_smote_rows(dataset):
        is_leak = rows.is_conclusive or (rows.is_class_specific and sizes[-2] >= _MIN_BALANCED_RATIO * sizes[-1])
        finding = Finding(
            RULE.name,
            "leak" if is_leak else "suspect",
            rows.message,
            fix=_FIX,
            question=None if is_leak else "Were rows of this class oversampled before the split?",
            test_rows=rows.test_row_count,
            evidence=rows.evidence | {"class_sizes": class_sizes},
        )
        yield Detection(finding, Mitigation(drop_rows=rows.row_ids), explains_duplicates=duplicates is not None)
    elif len(sizes) == 2 and sizes[0] == sizes[1] >= _MIN_UNDERSAMPLED_ROWS:
        message = (
            f"Both classes have exactly {sizes[0]:,} rows, test rows included. If the majority class was undersampled, "
            "the test set does not reflect the real class ratio, and precision will be lower in production. A "
            "balanced study design looks the same."
        )
        evidence = {"form": "equal classes", "rows_per_class": sizes[0]}
        finding = Finding(RULE.name, "note", message, _FIX, evidence=evidence)
        yield Detection(finding, Mitigation(no_cost_reason="any rows that were dropped are not in the data"))


@register_code_check(RULE, rank=40)
def check_resampled_before_split_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Find samplers that read both the training rows and the scored rows."""
    for contamination in event_index.find_contaminations(ResampleEvent, _is_across_split):
        step, score = contamination.step, contamination.score
        yield Finding(
            RULE.name,
            "leak",
            _describe_resampling(step, score) + describe_unaffected_scores(contamination.scores, event_index),
            fixes.format_resampling_fix(step, score),
            test_rows=step.rows.count_shared(score.inputs.rows),
            location=step.span.location,
            affects=get_score_locations(contamination.scores),
            source_annotations=contamination.build_annotations("resampled before the split"),
        )


def _is_across_split(step: ResampleEvent, score: ScoreEvent) -> bool:
    reads_both_sides = all(step.rows.has_overlap(inputs.rows) for inputs in (score.inputs, score.fit.inputs))
    # Oversampling leaks through either side. Undersampling matters only if it filtered the scored rows.
    return reads_both_sides and step in (score.steps if step.adds_rows else score.inputs.steps)


def _describe_resampling(step: ResampleEvent, score: ScoreEvent) -> str:
    prefix = f"`{step.name}` runs before the {'folds are made' if score.is_cross_validated else 'split'}"
    if not step.adds_rows:
        return f"{prefix}, so the scored rows were selected by their labels"
    if step.synthetic_rows and step.find_derived_rows and not score.is_cross_validated:
        train_rows = score.fit.inputs.rows
        if derived_count := train_rows.count_shared(step.find_derived_rows(score.inputs.rows)):
            return (
                f"{prefix}: {derived_count:,} of {train_rows.count_shared(step.synthetic_rows):,} synthetic training "
                f"rows were made from the rows scored at {format_line(score.span)}"
            )
    return f"{prefix}, so the model trains on duplicates or interpolations of the rows it is scored on"


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_synthetic_rows, plot_duplicate_counts]
