"""Test rows that are exact duplicates of training rows, more often than chance explains."""

from collections.abc import Iterator
from dataclasses import replace

from leaktight.core import Category, CheckSkipped, Finding, Rule, Severity
from leaktight.rules.registry import PlotBuilder, Stage, register_data_check, register_plots
lazy from leaktight.core.formatting import format_count, format_names
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.linkage import Link
lazy from leaktight.linkage.duplicates import (
    count_rare_row_duplicates,
    estimate_chance_fraction,
    has_consistent_target,
    list_duplicate_keys,
)
lazy from leaktight.linkage.overlap import Overlap, measure_overlap
lazy from leaktight.plots.measurements import plot_duplicate_counts
lazy from leaktight.rules.common.messages import format_held_out_rows
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
lazy from leaktight.tables import TEST, TRAIN, VALIDATION, Dataset

RULE = Rule(
    name="duplicate-rows",
    title="Duplicates across the split",
    summary="Test rows are duplicates of training rows, more often than chance explains",
    category=Category.DUPLICATES,
    aliases=("duplicates", "train-test-contamination"),
    rank=70,
    assumption="new rows will not be duplicates of training rows",
    leak_phrase="the duplicates",
    explanation="""\
A test row that is also in the training set measures memorisation, not generalisation. Duplicates
typically come from joins, repeated exports and merged sources.

## How it is found

Every row is hashed, with and without its identifier columns, and matched across the partitions.
The count is compared with the number expected by chance, which is estimated in two ways: from the
duplicate rate within the training set, and from the number of rows that differ in one cell, since
chance duplicates come with such neighbours. If common rows have many chance duplicates, the rows
with the rarest values are also tested separately. Three times the expected count is a `suspect`,
and ten times is a `leak`. Fewer than about five duplicates are a note. The JSON report lists the
first 1,000 pairs of rows.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
x = rng.normal(size=(400, 3))
table = pl.DataFrame(x).with_columns(y=x[:, 0] + rng.normal(size=400) > 0)
exported_twice = pl.concat([table, table]).sample(fraction=1, shuffle=True, seed=0)
report = leaktight.audit(exported_twice[:600], test=exported_twice[600:], target="y")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
x = rng.normal(size=(400, 3))
table = pl.DataFrame(x).with_columns(y=x[:, 0] + rng.normal(size=400) > 0)
exported_twice = pl.concat([table, table]).sample(fraction=1, shuffle=True, seed=0)
parts = leaktight.split(exported_twice, target="y")
report = leaktight.audit(parts.train, test=parts.test, target="y")
```
""",
)

_MIN_SUSPECT_RATIO, _MIN_LEAK_RATIO = 3, 10  # Observed over expected duplicates. The expectation is only approximate.
_MIN_RARE_DUPLICATES = 5  # Fewer cannot be significant, so the rare rows are not searched.
_MIN_EXPECTED_DUPLICATES = 0.25  # Floor on the expected count: any real table may have a few duplicates.
_ALL_ROWS_TEST_COUNT, _RARE_ROWS_TEST_COUNT = 3, 12  # Multiple-testing allowance for the keys and subsets tried.


@register_data_check(RULE, stage=Stage.ROW_OVERLAP, after=("check_resampling",), per_fold=True, scans_all_rows=True)
def check_duplicate_rows(context: AuditContext) -> Iterator[Detection]:
    """Yield the most severe detection over all keys, which omit successively more identifier columns."""
    for earlier in context.detections:
        if earlier.explains_duplicates and earlier.finding.is_alarm:
            raise CheckSkipped(f"{earlier.finding.rule} already accounts for the duplicates")
    dataset = context.full_dataset
    inconclusive: list[Detection] = []
    for link in list_duplicate_keys(dataset):
        overlap = measure_overlap(link, dataset)
        if not overlap.row_count:
            break
        # After a suspect, only equal identifiers can show that duplicates among all rows are not chance.
        is_informative = link.columns == dataset.features or not any(other.finding.is_alarm for other in inconclusive)
        tests_all_rows = is_informative and has_consistent_target(dataset.sample, link.columns)
        for detect in (_detect_in_all_rows, _detect_in_rare_rows) if tests_all_rows else (_detect_in_rare_rows,):
            if detection := detect(link, overlap, dataset):
                if detection.finding.severity == "leak":
                    yield detection
                    return
                inconclusive.append(detection)
    if inconclusive:
        yield max(inconclusive, key=lambda detection: detection.finding.is_alarm)


def _detect_in_all_rows(link: Link, overlap: Overlap, dataset: Dataset) -> Detection | None:
    sizes, count = dataset.partition_sizes, overlap.row_count
    held_out_count, earlier_count = (sizes.get(partition, 0) + sizes.get(VALIDATION, 0) for partition in (TEST, TRAIN))
    # Chance gives no higher duplicate rate across the split than within the training set.
    expected = held_out_count * (overlap.repeated_train_row_count + 1) * earlier_count / sizes[TRAIN] ** 2
    if _classify_count(count, expected, held_out_count, _ALL_ROWS_TEST_COUNT) != "leak":
        expected = min(expected, count * estimate_chance_fraction(dataset.sample, link.columns, count / held_out_count))
    if not (severity := _classify_count(count, expected, held_out_count, _ALL_ROWS_TEST_COUNT)):
        return None
    observation = (
        f"{format_held_out_rows(dataset, overlap.test_row_count, overlap.validation_row_count)} "
        f"{'is a duplicate' if count == 1 else 'are duplicates'} of "
        f"{format_count(overlap.earlier_row_count, 'earlier row' if VALIDATION in sizes else 'training row')}"
    )
    return _build_detection(link, overlap, observation, expected, severity, dataset)


def _detect_in_rare_rows(link: Link, overlap: Overlap, dataset: Dataset) -> Detection | None:
    if overlap.test_row_count < _MIN_RARE_DUPLICATES or not overlap.repeated_train_row_count:
        return None
    alarms = [
        (severity, row_count, count, expected)
        for row_count, count, expected in count_rare_row_duplicates(dataset.sample, link.columns)
        if (severity := _classify_count(count, expected, row_count, _RARE_ROWS_TEST_COUNT)) and severity != "note"
    ]
    if not alarms:
        return None
    severity, row_count, count, expected = max(alarms, key=lambda alarm: alarm[0] == "leak")
    observation = (
        f"Among the {row_count:,} {'sampled ' * dataset.is_sampled}test rows with the rarest values, "
        f"{count:,} are duplicates of training rows"
    )
    return _build_detection(link, replace(overlap, test_row_count=count), observation, expected, severity, dataset)


def _classify_count(count: int, expected: float, row_count: int, test_count: int) -> Severity | None:
    """Return the severity of `count` duplicates among `row_count` rows, where chance gives `expected`."""
    if count <= _MIN_SUSPECT_RATIO * expected:
        return None
    chance_rate = max(expected, _MIN_EXPECTED_DUPLICATES) / row_count
    if compute_binomial_neg_log_p(count, row_count, chance_rate) < compute_significance_threshold(test_count):
        return "note"
    return "leak" if count >= _MIN_LEAK_RATIO * expected else "suspect"


def _build_detection(
    link: Link, overlap: Overlap, observation: str, expected: float, severity: Severity, dataset: Dataset
) -> Detection:
    if ignored_columns := [column for column in dataset.features if column not in link.columns]:
        observation += f", ignoring {format_names(ignored_columns)}"
    locations = ((*dataset.locate_row(row), *dataset.locate_row(original)) for row, original in overlap.pairs)
    finding = Finding(
        RULE.name,
        severity,
        f"{observation}; chance would give {f'about {expected:,.0f}' if round(expected) else 'none'}.",
        "Deduplicate the rows, or keep each set of duplicates on one side of the split.",
        question="Will new rows be duplicates of training rows as often?" if severity == "suspect" else None,
        test_rows=overlap.test_row_count,
        evidence={
            "validation_rows": overlap.validation_row_count,
            "matched_rows": overlap.earlier_row_count,
            "expected": expected,
            "pairs": [dict(zip(("table", "row", "of_table", "of_row"), pair, strict=True)) for pair in locations],
        },
    )
    return Detection(finding, Mitigation(group_by=link))


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_duplicate_counts]
