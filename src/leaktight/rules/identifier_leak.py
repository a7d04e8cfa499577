"""An identifier, such as a row number or a file name, that predicts the target."""

from collections.abc import Iterator, Sequence

lazy import numpy as np

from leaktight.core import Category, Finding, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_data_check, register_plots
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.linkage.identifiers import find_identifiers
lazy from leaktight.linkage.time_columns import (
    compute_autocorrelation,
    is_chronological,
    is_sorted_by_target,
    pair_consecutive_rows,
)
lazy from leaktight.modeling.error_increase import compute_drop_column_error_increase
lazy from leaktight.plots.target import plot_identifiers_against_target, plot_target_by_position
lazy from leaktight.rules.common.messages import format_drop_fix, format_target
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.stats.descriptive import bin_by_quantile, compute_explained_variance, subsample_rows
lazy from leaktight.stats.significance import compute_normal_neg_log_p, compute_significance_threshold
lazy from leaktight.tables import TRAIN, Dataset, Sample

RULE = Rule(
    name="identifier-leak",
    title="An identifier that predicts the target",
    summary="An id, row number or file name predicts the target",
    category=Category.ILLEGITIMATE_FEATURES,
    aliases=("id-leakage",),
    rank=50,
    assumption="{columns} will not predict the target on new rows",
    blames_features=True,
    explanation="""\
If rows were collected or numbered class by class, an id, a row number or a file name reveals the
class. New rows will be numbered differently.

## How it is found

An identifier is a short string that is nearly unique, or an integer column that is too dense to be
unique by chance. Column names are ignored. It is a `suspect` if its order, or one of its tokens,
explains half of the target's variance, or explains less but still reduces a model's error. A counter
along which the features drift is a time column, and is left to `time-overlap`. Rows that are merely
sorted by the target get a note.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
kind = np.repeat(["cat", "dog"], 150)
weight = rng.normal(np.where(kind == "cat", 5, 8), 3)
table = pl.DataFrame({"photo": np.arange(300), "weight": weight, "kind": kind})
report = leaktight.audit(table, target="kind")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
kind = np.repeat(["cat", "dog"], 150)
weight = rng.normal(np.where(kind == "cat", 5, 8), 3)
table = pl.DataFrame({"photo": np.arange(300), "weight": weight, "kind": kind})
shuffled = table.drop("photo").sample(fraction=1, shuffle=True, seed=0)
report = leaktight.audit(shuffled, target="kind")
```
""",
)

# Fractions of the target's variance. Identifiers are often assigned in batches, so a weak association counts only
# if it also improves a model that has the other features.
_MIN_WEAK_ASSOCIATION, _MIN_STRONG_ASSOCIATION = 0.05, 0.5
_MIN_ROWS_PER_LEVEL = 20  # For a bin or a token. A rarer token may name an entity instead of a class.
_MAX_BIN_COUNT = 50  # Finer structure is measured by the autocorrelation.
_MIN_SORTED_ROWS = 50  # A shorter training set may look sorted by chance.
_MAX_MODEL_ROWS = 4000  # Bounds the time of the model comparison.
_TOKEN_INDICES = (1, 2, 3, -1, -2, -3, -4)  # The first token already determines the sort order.


@register_data_check(RULE, stage=Stage.ROW_OVERLAP, after=("check_time_overlap",))
def check_identifiers(context: AuditContext) -> Iterator[Detection]:
    """Find identifiers, other than time columns and entity keys, that predict the target."""
    dataset, structure, sample = context.dataset, context.structure, context.dataset.sample.labelled
    exempt = {*structure.time_columns, *(entity.columns[0] for entity in structure.entities)}
    # A counter whose test values all exceed its training values tells a model nothing about the test rows.
    columns = [name for name in find_identifiers(dataset) if name not in exempt and not is_chronological(dataset, name)]
    for column in columns if len(dataset.features) > 1 else ():
        explained = _compute_association(sample, column, dataset.seed)
        if explained >= _MIN_STRONG_ASSOCIATION or (
            explained >= _MIN_WEAK_ASSOCIATION and _is_useful_to_model(dataset, column, columns)
        ):
            finding = Finding(
                RULE.name,
                "suspect",
                f"Identifier `{column}` explains {explained:.0%} of the variance of {format_target(sample)}.",
                format_drop_fix([column]),
                question="Will it predict the target in the same way on new rows?",
                columns=(column,),
                evidence={"explained": explained},
            )
            yield Detection(finding, Mitigation(drop_columns=(column,)))
    train = sample.select_rows(sample.partitions == TRAIN)
    row_ids = train.row_ids.astype(float)
    if len(train) > _MIN_SORTED_ROWS and is_sorted_by_target(train, pair_consecutive_rows(row_ids, seed=dataset.seed)):
        message = f"The rows are sorted by {format_target(sample)}, so a row's position reveals its target."
        fix = "Keep row numbers out of the features, and shuffle before you split the rows into folds."
        yield Detection(Finding(RULE.name, "note", message, fix), Mitigation())


def _is_useful_to_model(dataset: Dataset, column: str, identifiers: Sequence[str]) -> bool:
    sample = subsample_rows(dataset.sample.labelled, _MAX_MODEL_ROWS, seed=dataset.seed)
    other_features = dataset.exclude_features(identifiers).features
    return compute_drop_column_error_increase(sample, other_features, column, dataset.seed) > 0


def _compute_association(sample: Sample, column: str, seed: int) -> float:
    """Return the most target variance that `column` explains by its ranges, its tokens, or its adjacent values."""
    sample = sample.select_rows(~np.isnan(sample.get_values(column)))
    if len(sample) <= _MIN_ROWS_PER_LEVEL:
        return 0
    values, bin_count = sample.get_values(column), int(np.clip(len(sample) // _MIN_ROWS_PER_LEVEL, 2, _MAX_BIN_COUNT))
    by_range, z_score = compute_explained_variance(sample, bin_by_quantile(values, bin_count))
    is_significant = compute_normal_neg_log_p(z_score) >= compute_significance_threshold(2)
    by_adjacency = compute_autocorrelation(sample, pair_consecutive_rows(values, seed=seed)) ** 2
    return max(by_range if is_significant else 0, by_adjacency, *_iter_token_associations(sample, column))


def _iter_token_associations(sample: Sample, column: str) -> Iterator[float]:
    """Yield the variance that each strongly predictive token explains, such as "cat" in `0412_cat.png`."""
    if sample.columns[column].kind != "id":
        return
    tokens = sample.get_series(column).str.extract_all(r"\p{L}+|\d+")
    for index in _TOKEN_INDICES:
        levels = tokens.list.get(index, null_on_oob=True).rank("dense").fill_null(0).to_numpy()
        explained, z_score = compute_explained_variance(sample, levels)
        is_significant = compute_normal_neg_log_p(z_score) >= compute_significance_threshold(len(_TOKEN_INDICES))
        if (
            is_significant
            and explained >= _MIN_STRONG_ASSOCIATION
            and levels.max() <= len(sample) / _MIN_ROWS_PER_LEVEL
        ):
            yield explained


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_identifiers_against_target, plot_target_by_position]
