"""Target encodings that include the targets of the rows that they are scored on."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from leaktight.core import Category, CheckSkipped, Finding, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_code_check, register_data_check, register_plots
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.dataflow.event_index import EventIndex, annotate_spans
lazy from leaktight.dataflow.events import ScoreEvent, TransformFitEvent, TransformKind
lazy from leaktight.modeling.encoding import encode_features
lazy from leaktight.plots.measurements import plot_formula_fit
lazy from leaktight.plots.target import plot_features_against_target
lazy from leaktight.rules.common.contamination import build_pooled_fit_finding, has_seen_scored_rows, is_target_encoding
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.rules.target_encoding.detection import TargetEncoding, find_target_encoding
lazy from leaktight.rules.target_encoding.screening import EncodingScreener
lazy from leaktight.tables import TEST, Dataset, IntArray, Sample

RULE = Rule(
    name="target-encoding",
    title="Leakage through target encoding",
    summary="A feature holds target statistics that include the rows it is scored on",
    category=Category.PREPROCESSING,
    aliases=("target-leakage", "mean-encoding"),
    rank=40,
    blames_features=True,
    explanation="""\
Replacing a category with its mean target puts each row's own label into a feature. The smaller the
level, the stronger this target leakage is. Encode after the split, and cross-fit on the training set.

## How it is found

In code: by tracking the targets that an encoder is fitted on.

In data: rows that share a value of a feature are treated as one level, so the original column is not
needed. It is a `leak` if the values equal, to their last digit, the level's mean, median, sum,
standard deviation, smoothed mean, leave-one-out mean or weight of evidence over all rows. That
includes the default smoothing of scikit-learn and category_encoders. Any other encoding is a
`suspect` if its values follow the level means, or their order, more closely than the sampling noise
of the test rows allows. A level's maximum or minimum is a `suspect` too.

An encoding that was fitted on the training set without cross-fitting is a note, or a `suspect` if
levels have fewer than five rows. Leave-one-out encodings are searched in tables of up to 2,000,000
rows. An encoding that was cross-fitted over all rows cannot be detected.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
table = pl.DataFrame({"shop": rng.integers(60, size=600), "y": rng.normal(size=600)})
table = table.with_columns(code=pl.col("y").mean().over("shop"))
report = leaktight.audit(table[:480], test=table[480:], target="y")
```

## Right

```python
import numpy as np
import polars as pl
from sklearn.preprocessing import TargetEncoder
import leaktight

rng = np.random.default_rng(0)
table = pl.DataFrame({"shop": rng.integers(60, size=600), "y": rng.normal(size=600)})
shop, y = table["shop"].cast(pl.String).to_numpy()[:, None], table["y"].to_numpy()
encoder = TargetEncoder()
code = np.vstack([encoder.fit_transform(shop[:480], y[:480]), encoder.transform(shop[480:])])
table = table.with_columns(code=code[:, 0])
report = leaktight.audit(table[:480], test=table[480:], target="y")
```
""",
)

_MIN_SAFE_LEVEL_SIZE = 5  # In rows. In a smaller level, a row's own target is over 20% of its encoding.
_FIX = (
    "Encode the original column after the split, and cross-fit it on the training rows, as "
    "`TargetEncoder.fit_transform` in scikit-learn does. If the levels are periods, such as months, use the "
    "previous period."
)


@register_data_check(RULE, stage=Stage.DERIVED_FEATURES, excludes_columns=True)
def check_target_encoding(context: AuditContext) -> Iterator[Detection]:
    """Find numeric features that hold per-level statistics of the target."""
    dataset = context.dataset
    if not (columns := [column for column in dataset.features if dataset.columns[column].kind == "number"]):
        raise CheckSkipped("there is no numeric feature")
    if not len(dataset.sample.labelled):
        raise CheckSkipped("no row has a target")
    screener = EncodingScreener(dataset)
    for column in columns:
        if encoding := find_target_encoding(dataset, column, screener):
            if encoding.train_level_size is None:
                yield _build_pooled_detection(dataset, column, encoding)
            else:
                yield _build_in_sample_detection(column, encoding, encoding.train_level_size)


def _build_pooled_detection(dataset: Dataset, column: str, encoding: TargetEncoding) -> Detection:
    is_exact, source = encoding.match.is_exact, encoding.source_column
    finding = Finding(
        RULE.name,
        "leak" if is_exact else "suspect",
        f"`{column}` {'equals' if is_exact else 'closely follows'} {encoding.formula} for each level of "
        f"{f'`{source}`' if source else 'some category'}, computed over all rows. It includes the test rows' targets.",
        fix=_FIX,
        question=None if is_exact else f"Was `{column}` computed from the target?",
        columns=(column,),
        test_rows=dataset.partition_sizes.get(TEST),
        evidence={"source": source, **encoding.build_evidence()},
    )
    # In classification, unrelated levels often share a value, so the levels cannot be recovered and re-encoded.
    if encoding.has_level_codes and dataset.target and not dataset.target.has_classes:
        return Detection(finding, Mitigation(refit=partial(_cross_fit_encoding, column, dataset.seed)))
    return Detection(finding, Mitigation(drop_columns=(column,)))


def _build_in_sample_detection(column: str, encoding: TargetEncoding, level_size: float) -> Detection:
    has_small_levels = level_size < _MIN_SAFE_LEVEL_SIZE
    finding = Finding(
        RULE.name,
        "suspect" if has_small_levels else "note",
        f"`{column}` equals {encoding.formula} for levels of about {level_size:.0f} training rows, including each "
        "row's own target. It excludes the test rows, but the model will overfit to it, and cross-validation scores "
        "on the training rows will be inflated.",
        fix=_FIX,
        question="Was a model selected or scored on the training rows?" if has_small_levels else None,
        columns=(column,),
        evidence={"rows_per_level": level_size, **encoding.build_evidence()},
    )
    return Detection(finding, Mitigation(no_cost_reason="it does not include the test rows' targets"))


def _cross_fit_encoding(column: str, seed: int, sample: Sample, train_indices: IntArray) -> Sample:
    """Treat each value of `column` as a category, and target-encode it as the reference model does."""
    columns = {**sample.columns, column: replace(sample.columns[column], kind="category")}
    encoded = encode_features(replace(sample, columns=columns), [column], train_indices, one_hot=False, seed=seed)
    return sample.with_values({column: encoded[:, 0]}) if encoded.shape[1] == 1 else sample


@register_code_check(RULE, rank=50)
def check_target_encoding_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Find encoders that are fitted on scored rows, and note those that are not cross-fitted."""
    leaks = list(event_index.find_contaminations(TransformFitEvent, _is_encoding_of_scored_targets))
    yield from (build_pooled_fit_finding(RULE.name, leak, TransformKind.TARGET_MEANS, event_index) for leak in leaks)
    reported_locations = {leak.step.span.location for leak in leaks}
    for contamination in event_index.find_contaminations(TransformFitEvent, _is_in_sample_encoding):
        if (step := contamination.step).span.location not in reported_locations:
            yield Finding(
                RULE.name,
                "note",
                f"`{step.name}` encodes each training row using that row's own label, so the model overfits to rare "
                "levels",
                "cross-fit the encoding, as scikit-learn's `TargetEncoder.fit_transform` does; `fit` and then "
                "`transform` on the same rows is not equivalent",
                location=step.span.location,
                source_annotations=annotate_spans((step.span, "not cross-fitted")),
            )


def _is_encoding_of_scored_targets(step: TransformFitEvent, score: ScoreEvent) -> bool:
    is_out_of_fold = step.is_manual and step.is_cross_fitted and score.is_cross_validated
    return is_target_encoding(step, score) and has_seen_scored_rows(step, score) and not is_out_of_fold


def _is_in_sample_encoding(step: TransformFitEvent, score: ScoreEvent) -> bool:
    train = score.fit.inputs
    is_plain_encoding = is_target_encoding(step, score) and not step.is_cross_fitted
    return is_plain_encoding and step in train.steps and step.rows.contains_all(train.rows)


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_formula_fit, plot_features_against_target]
