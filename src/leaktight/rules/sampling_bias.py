"""A test set whose distribution differs from the training set or from a reference population."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

lazy import numpy as np
lazy import polars as pl

from leaktight.core import Category, CheckSkipped, Finding, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_data_check, register_plots
lazy from leaktight.core.formatting import format_count, format_names
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.linkage import Link, label_linked_rows
lazy from leaktight.linkage.identifiers import find_identifiers
lazy from leaktight.linkage.time_columns import is_ordered_series
lazy from leaktight.plots.partitions import plot_distributions
lazy from leaktight.rules import refitted_on_test
lazy from leaktight.rules.common.messages import format_target
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.stats.descriptive import bin_by_quantile, encode_as_codes, sample_one_per_group, subsample_rows
lazy from leaktight.stats.significance import compute_significance_threshold
lazy from leaktight.tables import PARTITION, TEST, TRAIN, BoolArray, Dataset, FloatArray, Sample
lazy from leaktight.tables.sample import WEIGHT
lazy from leaktight.tables.sampling import count_strata

RULE = Rule(
    name="sampling-bias",
    title="Distribution shift in the test set",
    summary="The test set differs in distribution from the training set or a reference population",
    category=Category.SAMPLING_BIAS,
    aliases=("distribution-shift", "covariate-shift"),
    rank=170,
    accepts_available=False,
    explanation="""\
A test score is an estimate for the population that the test rows were sampled from. If they are the
easy cases, or come from one region, the score says little about the rest.

## How it is found

The distribution of each column in the test set is compared with the training set, and with
`--reference` if it is given. A column is reported if at least 20% of its rows would have to change
to match, and the difference is significant. The rows of one entity count as one observation. Drift
under a chronological split, including one by year or by an increasing id, is a note. So is a shift
after only the training classes were rebalanced, fully or to a round ratio.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
age = rng.uniform(18, 90, 1000)
table = pl.DataFrame({"age": age, "ill": age + rng.normal(0, 30, 1000) > 70})
young, old = table.filter(pl.col("age") < 70), table.filter(pl.col("age") >= 70)
report = leaktight.audit(young, test=old, target="ill")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
age = rng.uniform(18, 90, 1000)
table = pl.DataFrame({"age": age, "ill": age + rng.normal(0, 30, 1000) > 70})
report = leaktight.audit(table[:800], test=table[800:], target="ill")
```
""",
)

_MIN_SHIFT = 0.2  # Fraction of a column's rows. In a large table, smaller shifts are significant but harmless.
_MAX_ROWS = 8000  # Per comparison: ample for a shift of `_MIN_SHIFT`.
_MAX_LEVELS = 10  # Rarer levels are pooled, because every subset of the levels counts as one test.
_BIN_COUNT, _RANGE_TEST_COUNT = 50, 10  # Ranges of bins overlap, so they count as few independent tests.
_MAX_LISTED_COLUMNS = 6  # A message gives only the number of a longer list.
_ROUND_RATIOS = (*(tenths / 10 for tenths in range(1, 10)), 1 / 4, 1 / 3, 2 / 3, 3 / 4)  # Common sampler settings.
_MIN_ROUND_RATIO_ROWS = 200  # In the majority class. Smaller classes often have a round ratio by chance.
_MAX_BALANCED_RATIO = 1.1  # Majority over minority rows. ADASYN and cleaning methods stop short of equality.
_MIN_REBALANCING_FACTOR = 1.35  # Minority-to-majority ratio in training over that in test: beyond sampling noise.
_NO_COST_REASON = "it would take test rows sampled from the right population"


@register_data_check(RULE, stage=Stage.DISTRIBUTION)
def check_sampling_bias(context: AuditContext) -> Iterator[Detection]:
    """Find distribution shift in the features that are not expected to differ between the partitions."""
    dataset, structure = context.dataset, context.structure
    if dataset.has_default_split and dataset.reference is None:
        raise CheckSkipped("no split or `--reference` was given, and a random split has no bias")
    is_chronological = bool(
        structure.chronological_column or (not structure.time_columns and is_ordered_series(dataset))
    )
    exempt_columns = {*find_identifiers(dataset), *(entity.columns[0] for entity in structure.entities)}
    exempt_columns.update(structure.time_columns if is_chronological else ())
    for detection in context.detections:
        if detection.finding.rule == refitted_on_test.RULE.name:
            exempt_columns.update(detection.finding.columns)
    columns = [
        name for name in dataset.features if name not in exempt_columns and dataset.columns[name].kind != "vector"
    ]
    sample = _sample_independent_rows(dataset, structure.entities)
    if not dataset.has_default_split:
        train_and_test = sample.select_rows(np.isin(sample.partitions, (TRAIN, TEST)))
        yield from _compare_with_training(dataset, train_and_test, columns, is_chronological=is_chronological)
        sample = sample.select_rows(sample.partitions == TEST)
    if dataset.reference is not None:
        reference = subsample_rows(dataset.reference, _MAX_ROWS, seed=dataset.seed)
        yield from _compare_with_reference(sample, reference, columns)


def _sample_independent_rows(dataset: Dataset, entities: Sequence[Link]) -> Sample:
    """Return one row per entity and partition, weighted by all of its rows so that small entities do not dominate."""
    sample = subsample_rows(dataset.sample, _MAX_ROWS, seed=dataset.seed)
    if not entities:
        return sample
    keys = label_linked_rows(entities, dataset, sample.row_ids) * (sample.partitions.max() + 1) + sample.partitions
    groups = encode_as_codes(keys)
    table = sample.table.with_columns(pl.Series(WEIGHT, np.bincount(groups, sample.weights)[groups]))
    return replace(sample, table=table).select_rows(sample_one_per_group(groups, seed=dataset.seed))


def _compare_with_training(
    dataset: Dataset, sample: Sample, columns: list[str], *, is_chronological: bool
) -> Iterator[Detection]:
    assert sample.target is not None
    is_test, weights = sample.partitions == TEST, sample.weights
    has_labels = not np.isnan(sample.y).any() and is_test.any()
    is_rebalanced = has_labels and sample.target.has_classes and _is_training_set_rebalanced(dataset)
    if is_rebalanced:  # Reweight the training rows to the class proportions of the test set.
        labels = sample.y.astype(np.int64)
        test_totals, train_totals = (np.bincount(labels, weights * mask) for mask in (is_test, ~is_test))
        weights = np.where(is_test, weights, weights * (test_totals / train_totals.clip(1))[labels])
    elif has_labels:
        columns = [*columns, sample.target.name]
    if shifts := _find_shifts(sample, columns, is_test, weights):
        finding = _build_finding(sample, shifts, "the training rows")
        if is_chronological or is_rebalanced:
            cause = "the split is chronological" if is_chronological else "the training set was rebalanced"
            fix = f"None is needed: {cause}, so some shift is expected."
            finding = replace(finding, severity="note", fix=fix, question=None)
        yield Detection(finding, Mitigation(no_cost_reason=_NO_COST_REASON, resplit=True))


def _is_training_set_rebalanced(dataset: Dataset) -> bool:
    """Return whether only the training classes were resampled, to equal sizes or to a round ratio, which is valid."""
    assert dataset.target is not None
    counts = count_strata(dataset.frame, dataset.get_key(dataset.target.name)).drop_nulls()
    test, train = (counts.filter(pl.col(PARTITION) == partition)[:, -1].to_numpy() for partition in (TEST, TRAIN))
    minority, majority = train.min(), train.max()
    is_round = majority >= _MIN_ROUND_RATIO_ROWS and any(
        abs(minority - ratio * majority) < 1 for ratio in _ROUND_RATIOS
    )
    is_more_balanced = minority / majority > _MIN_REBALANCING_FACTOR * test.min() / test.max()
    return bool((majority <= _MAX_BALANCED_RATIO * minority or is_round) and is_more_balanced)


def _compare_with_reference(test: Sample, reference: Sample, columns: list[str]) -> Iterator[Detection]:
    assert test.target is not None
    columns = [
        column
        for column in (*columns, test.target.name)
        if reference.get_series(column).is_not_null().any()
        if test.columns[column].kind != "date"  # Production data is naturally later.
    ]
    combined = replace(test, table=pl.concat([test.table, reference.table], how="diagonal_relaxed"))
    if shifts := _find_shifts(combined, columns, np.arange(len(combined)) < len(test), combined.weights):
        finding = replace(_build_finding(test, shifts, "the reference"), evidence={"shifts": shifts, "reference": True})
        yield Detection(finding, Mitigation(no_cost_reason=_NO_COST_REASON))


def _build_finding(sample: Sample, shifts: dict[str, float], compared_with: str) -> Finding:
    assert sample.target is not None
    subject, most_shifted = format_names(shifts), next(iter(shifts))
    if len(shifts) > _MAX_LISTED_COLUMNS:
        subject = format_count(len(shifts), "column")
        subject += f", including the target {format_target(sample)}" if sample.target.name in shifts else ""
    return Finding(
        RULE.name,
        "suspect",
        f"The test rows differ from {compared_with} in the distribution of {subject}. For `{most_shifted}`, "
        f"{shifts[most_shifted]:.0%} of them would have to change to match.",
        "Sample the test rows from the population that the model will serve.",
        question="Are the test rows representative of production data?",
        columns=tuple(shifts),
        evidence={"shifts": shifts},
    )


def _find_shifts(sample: Sample, columns: list[str], is_test: BoolArray, weights: FloatArray) -> dict[str, float]:
    """Return the large and significant shifts between the test rows and the other rows, in descending order."""
    test_weights, other_weights = (weights * mask / (weights @ mask or 1) for mask in (is_test, ~is_test))
    if not (test_weights.any() and other_weights.any()):
        return {}
    signed_weights, shifts = test_weights - other_weights, {}
    for column in columns:
        shift, test_count = _measure_shift(sample, column, signed_weights)
        neg_log_p = 2 * shift**2 / (signed_weights @ signed_weights)  # Hoeffding's inequality, for one side.
        if shift >= _MIN_SHIFT and neg_log_p >= compute_significance_threshold(2 * test_count * len(columns)):
            shifts[column] = round(shift, 4)
    return dict(sorted(shifts.items(), key=lambda item: -item[1]))


def _measure_shift(sample: Sample, column: str, signed_weights: FloatArray) -> tuple[float, int]:
    """Return the largest probability difference over all ranges or sets of levels, and the number of tests."""
    if sample.is_ordered(column):
        differences = np.bincount(bin_by_quantile(sample.get_values(column), _BIN_COUNT), signed_weights, 2)
        cdf_differences = np.append(0, np.cumsum(differences[1:]))  # Bin 0 holds the missing values.
        return float(max(abs(differences[0]), np.ptp(cdf_differences))), _RANGE_TEST_COUNT
    codes = sample.get_codes(column) + 1
    most_frequent = np.argsort(-np.bincount(codes), kind="stable")[:_MAX_LEVELS]
    levels = np.where(np.isin(codes, most_frequent), codes + 1, 0)
    return float(np.bincount(levels, signed_weights).clip(0).sum()), 2 ** (len(np.unique(levels)) - 1)


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_distributions]
