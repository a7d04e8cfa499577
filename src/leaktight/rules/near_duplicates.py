"""Test rows that are slightly edited duplicates of training rows."""

from collections.abc import Iterator
from functools import cache, partial

lazy import numpy as np

from leaktight.core import Category, CheckSkipped, Finding, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_data_check, register_plots
lazy from leaktight.core.formatting import capitalize_first, format_names
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.linkage.near_duplicates import (
    NearDuplicates,
    build_near_duplicate_link,
    find_near_duplicates,
    search_near_duplicates,
)
lazy from leaktight.plots.measurements import plot_duplicate_counts, plot_neighbor_distances
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.tables import TEST, TRAIN

RULE = Rule(
    name="near-duplicates",
    title="Near-duplicates across the split",
    summary="Test rows are near-duplicates of training rows, texts or vectors",
    category=Category.DUPLICATES,
    aliases=("fuzzy-duplicates", "train-test-contamination"),
    rank=80,
    assumption="new rows will not be near-duplicates of training rows",
    leak_phrase="the near-duplicates",
    explanation="""\
A repost with two words changed, a re-encoded photograph or a repeated measurement of one patient is
not an exact duplicate, but the model has still seen its label.

## How it is found

Rows and vectors are embedded as points, and a forest of random projection trees finds each test
row's nearest training rows. A near-duplicate is much closer than the next neighbours, by more than
randomly scattered points allow. Texts of five words or more are compared by MinHash over their first
1,500 characters, and match if they share 40% of their words and bigrams. Real data is clustered, so
the pairs must also share their target more often than other neighbours do, unless the distance gap
is very large, or far more common among test rows than among training rows. Tables of up to 20,000
rows are also searched for rows that differ in only one or two cells. An entity without an id is
found if two or more measurements repeat together while the others vary. Similar rows that also occur
among the training rows are only a `note` if they are under 2% of the test rows.

A table of over 20,000 rows and under 100 columns is first screened on 4,000 rows, sampled so that
neighbours stay together; this can miss a few near-duplicates in a very large table. The search
itself reads up to 2,000,000 rows, 64,000,000 numbers or 500,000 texts. `split` keeps each cluster
in one partition.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
x = np.repeat(rng.normal(size=(200, 5)), 3, axis=0) + rng.normal(0, 0.01, (600, 5))
table = pl.DataFrame(x).with_columns(y=np.repeat(rng.integers(2, size=200), 3))
table = table.sample(fraction=1, shuffle=True, seed=0)
report = leaktight.audit(table[:480], test=table[480:], target="y")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
x = np.repeat(rng.normal(size=(200, 5)), 3, axis=0) + rng.normal(0, 0.01, (600, 5))
table = pl.DataFrame(x).with_columns(y=np.repeat(rng.integers(2, size=200), 3))
parts = leaktight.split(table, target="y")
report = leaktight.audit(parts.train, test=parts.test, target="y")
```
""",
)

# Of the test rows. Most real tables have a few similar rows on both sides, which cannot move a score by more.
_MIN_SUSPECT_FRACTION = 0.02
_MIN_TRAIN_ROWS = 50  # Fewer give no reliable distribution of nearest-neighbor distances.


@register_data_check(
    RULE,
    stage=Stage.ROW_OVERLAP,
    after=("check_identifiers",),
    superseded_by=("check_resampling", "check_group_overlap", "check_time_overlap"),
)
def check_near_duplicates(context: AuditContext) -> Iterator[Detection]:
    """Find test rows that are near-duplicates of training rows, as whole rows or in a text or vector column."""
    dataset = context.full_dataset
    if dataset.partition_sizes.get(TRAIN, 0) < _MIN_TRAIN_ROWS:
        raise CheckSkipped(f"it needs at least {_MIN_TRAIN_ROWS} training rows")
    if all(dataset.columns[column].kind == "id" for column in dataset.features):
        raise CheckSkipped("every feature is an identifier")
    if not (results := list(search_near_duplicates(dataset, across_split=True))):
        return
    largest = max(results, key=lambda result: len(result.rows))
    duplicate_count = len(np.unique(np.concatenate([result.rows for result in results])))
    searched = largest.searched_sample
    fix = "Keep each cluster of near-duplicates on one side of the split, as `leaktight split` does."
    if largest.summary.is_only_across_split:
        fix = "Remove these test rows, and check how they were collected: the training set has no near-duplicates."
    test_row_count = (searched.partitions == TEST).sum()
    is_natural = all(result.form == "rows" and result.summary.is_only_across_split is None for result in results)
    finding = Finding(
        RULE.name,
        "note" if is_natural and duplicate_count < _MIN_SUSPECT_FRACTION * test_row_count else "suspect",
        f"{duplicate_count:,} of {test_row_count:,} {'sampled ' * (len(searched) != len(dataset))}"
        f"test rows are near-duplicates of training rows. {_describe_similarity(largest)}",
        fix,
        question="Are they the same item, person or message, recorded again?",
        columns=tuple(result.columns[0] for result in results if result.form != "rows"),
        test_rows=duplicate_count,
        evidence={"form": largest.form, "searched_rows": len(searched), **largest.evidence},
    )
    find_all_links = cache(partial(find_near_duplicates, dataset))
    yield Detection(finding, Mitigation(group_by=build_near_duplicate_link(results), find_extra_link=find_all_links))


def _describe_similarity(result: NearDuplicates) -> str:
    summary = result.summary
    text = "" if result.form == "rows" else f"in `{result.columns[0]}`, "
    if result.form == "texts":
        text += f"they typically share {summary.text_similarity:.0%} of their words and bigrams"
    elif summary.static_attributes:
        text += f"they have identical {format_names(summary.static_attributes)}, as the rows of one entity would"
    else:
        text += (
            f"the nearest training row is typically {summary.duplicate_distance:.2g} standard deviations away, and "
            f"the next {summary.next_distance:.2g}"
        )
    if summary.label_agreement is not None:
        text += f"; {summary.label_agreement:.0%} have the same target, against "
        text += f"{summary.baseline_label_agreement:.0%} of other neighbours"
    return f"{capitalize_first(text)}."


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_neighbor_distances, plot_duplicate_counts]
