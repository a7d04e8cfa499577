"""Temporal leakage: training rows that are later than test rows."""

import math
from collections.abc import Iterator, Sequence

lazy import numpy as np

from leaktight.core import Category, CheckSkipped, Finding, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_code_check, register_data_check, register_plots
lazy from leaktight.core.formatting import format_names
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.dataflow.event_index import EventIndex, annotate_spans, get_score_locations
lazy from leaktight.linkage import Link
lazy from leaktight.linkage.autocorrelation import MIN_AUTOCORRELATION, compute_max_autocorrelation
lazy from leaktight.linkage.entities import drop_duplicate_rows
lazy from leaktight.linkage.near_duplicates.neighbors import find_nearest_neighbors
lazy from leaktight.linkage.numeric_dates import combine_date_components, find_date_components, is_year_column
lazy from leaktight.linkage.sliding_windows import find_window_overlap
lazy from leaktight.linkage.time_axis import is_time_axis
lazy from leaktight.linkage.time_columns import (
    ROW_ORDER,
    compute_autocorrelation,
    compute_source_positions,
    count_out_of_order_rows,
    find_drifting_features,
    pair_consecutive_rows,
    sample_contiguous_rows,
)
lazy from leaktight.modeling.error_increase import compute_grouped_cv_error_increase
lazy from leaktight.plots.partitions import plot_timeline
lazy from leaktight.rules.common.contamination import get_scores_across_split
lazy from leaktight.rules.common.messages import format_held_out_rows, format_option, format_percent, format_target
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.stats.descriptive import bin_by_quantile, compute_ranks, count_distinct, subsample_rows
lazy from leaktight.tables import TEST, TRAIN, VALIDATION, Dataset, FloatArray, IntArray, Sample

RULE = Rule(
    name="time-overlap",
    title="Training on the future",
    summary="Temporal leakage: the model trains on rows that are later than its test rows",
    category=Category.TIME,
    aliases=("temporal-leakage",),
    rank=110,
    assumption="the model must predict the future",
    leak_phrase="training on the future",
    explanation="""\
With a shuffled time series, the model only has to interpolate between days that it has seen. In
production it must extrapolate beyond the last one.

## How it is found

With `--time`, any test or validation row that precedes a row of an earlier partition is a `leak`.
Without it, the time column is inferred: a date, a year with its month or fraction, a counter along
which the features drift, or the row order. Interleaved times are then a `suspect` if the target is
autocorrelated, or if the error increases on held-out periods. If the model will not predict later
rows, pass `--available`. Shuffled sliding windows over one series are found without a time column:
one row's value is another row's lag.

A date may be only an attribute, such as a date of birth. It counts as a time axis if the rows are
evenly spaced in it, if they are sorted by it and span at most 30 years, or if the target varies
along it in a way that no simple curve explains, as with seasonality or a random walk. Column names
are ignored. Shuffled events at irregular times, with only a smooth trend, are indistinguishable from
an attribute: the rule is then skipped, and asks for `--time`.

In code: a shuffled split of a table that the program treats as a time series.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
sales = 100 + rng.normal(size=600).cumsum()
table = pl.DataFrame({"day": np.arange(600), "price": rng.normal(size=600), "sales": sales})
table = table.sample(fraction=1, shuffle=True, seed=0)
report = leaktight.audit(table[:480], test=table[480:], target="sales", time="day")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
sales = 100 + rng.normal(size=600).cumsum()
table = pl.DataFrame({"day": np.arange(600), "price": rng.normal(size=600), "sales": sales})
report = leaktight.audit(table[:480], test=table[480:], target="sales", time="day")
```
""",
)

# Limits on the size of the search, which bound its running time.
_MAX_TIME_COLUMNS, _MAX_MODELED_COLUMNS, _MAX_MODEL_ROWS, _MAX_NEIGHBOR_QUERIES = 4, 2, 4000, 300
_MIN_ROWS = 30  # Fewer give no usable estimate of the autocorrelation.
_PERIOD_COUNT = 12  # Contiguous blocks for grouped cross-validation: several per fold, yet each one long.
_MAX_SWITCHES_PER_ENTITY = 1.2  # Along a counter. About 1 means that it numbers one entity after another.
_MAX_DISTANCE_RATIO = 1.25  # Test-to-train over train-to-train neighbor distance. Interleaved rows have about 1.
_MAX_POSITION_OFFSET = 0.05  # Fraction of the table. Chance puts 10% of the neighbors within it.
_MIN_ALIGNED_FRACTION = 0.2  # Of test rows with a neighbor within that offset: twice the chance rate.


@register_data_check(RULE, stage=Stage.ROW_OVERLAP, after=("check_group_overlap",), per_fold=True, scans_all_rows=True)
def check_time_overlap(context: AuditContext) -> Iterator[Detection]:
    """Find training rows that are later than test rows, along a declared or an inferred time axis."""
    dataset, entities = context.dataset, context.structure.entities
    if declared_column := dataset.time_column or dataset.prediction_time_column:
        if any((counts := count_out_of_order_rows(dataset, declared_column)).values()):
            yield _build_column_detection(dataset, declared_column, counts)
        return
    counts_by_column = {column: count_out_of_order_rows(dataset, column) for column in context.structure.time_columns}
    if not all(any(counts.values()) for counts in counts_by_column.values()):
        return  # A split that is chronological in one column is valid, whatever the other dates are.
    time_axes = [column for column in counts_by_column if is_time_axis(dataset, column, entities)]
    if not time_axes:
        yield from _detect_without_time_axis(dataset, entities, list(counts_by_column))
    for index, column in enumerate(time_axes[:_MAX_TIME_COLUMNS]):
        if reason := _describe_time_dependence(dataset, column, entities, fits_model=index < _MAX_MODELED_COLUMNS):
            yield _build_column_detection(dataset, column, counts_by_column[column], reason)
            return


def _describe_time_dependence(
    dataset: Dataset, column: str, entities: Sequence[Link], *, fits_model: bool
) -> str | None:
    """Return a sentence on why interleaving along `column` inflates the score, or None if it does not."""
    sample = drop_duplicate_rows(sample_contiguous_rows(dataset, column), dataset)
    if len(sample) < _MIN_ROWS:
        return None
    if sample.columns[column].kind != "date" and any(
        _is_grouped_by_entity(sample.get_values(column), entity.label_rows(dataset, sample.row_ids))
        for entity in entities
    ):
        return None
    if (correlation := compute_max_autocorrelation(dataset, column, sample, entities)) >= MIN_AUTOCORRELATION:
        return f"{format_target(sample)} has an autocorrelation of {correlation:.2f} over time."
    if entities or not fits_model:  # Entities that appear and disappear would be mistaken for drift.
        return None
    sample = subsample_rows(drop_duplicate_rows(dataset.sample.labelled, dataset), _MAX_MODEL_ROWS, seed=dataset.seed)
    periods = bin_by_quantile(sample.get_values(column), _PERIOD_COUNT)
    increase = compute_grouped_cv_error_increase(sample, dataset.features, periods, dataset.seed)
    return f"The error is {increase:.0%} larger on held-out periods." if increase else None


def _is_grouped_by_entity(counter: FloatArray, entity_codes: IntArray) -> bool:
    """Return whether `counter` numbers the rows of one entity after another, and so does not measure time."""
    switch_count = np.count_nonzero(np.diff(entity_codes[np.argsort(counter)]))
    return bool(switch_count <= _MAX_SWITCHES_PER_ENTITY * (count_distinct(entity_codes) - 1))


def _build_column_detection(dataset: Dataset, column: str, counts: dict[int, int], reason: str = "") -> Detection:
    """Report the out-of-order `counts` per partition. An inferred `column` has a `reason`, and is only a suspect."""
    rows = format_held_out_rows(dataset, counts.get(TEST, 0), counts.get(VALIDATION, 0))
    question = f"Will the model predict later rows? If it will not: {format_option('--available', [column])}"
    if reason and dataset.columns[column].kind != "date" and not is_year_column(dataset.sample, column):
        reason += f" The features drift along `{column}`, as they would along time or location."
    finding = Finding(
        RULE.name,
        "suspect" if reason else "leak",
        f"By `{column}`, {rows} are earlier than rows that the model learns from. {reason}".rstrip(),
        f"Train on the past and test on the future, as {format_option('--time', [column])} splits.",
        question=question if reason else None,
        columns=(column,),
        test_rows=counts.get(TEST, 0),
        evidence={"validation_rows": counts.get(VALIDATION, 0)},
    )
    return Detection(finding, Mitigation(order_by=column))


def _detect_without_time_axis(dataset: Dataset, entities: Sequence[Link], dates: list[str]) -> Iterator[Detection]:
    """Test date components, the row order and sliding windows. `dates` are the date columns that are attributes."""
    sample, drifting_features = find_drifting_features(dataset)
    is_ordered_series = bool(drifting_features) and not entities
    if detection := (
        _detect_by_date_components(dataset)
        or (is_ordered_series and _detect_by_row_order(dataset, sample, drifting_features))
        or _detect_sliding_windows(dataset)
    ):
        yield detection
    elif dates:
        raise CheckSkipped(f"no sign of a time axis in {format_names(dates)}; declare one with --time")
    elif not (is_ordered_series or find_date_components(dataset)):
        raise CheckSkipped("there is no time column")


def _detect_by_date_components(dataset: Dataset) -> Detection | None:
    """Require autocorrelation within each year, because a year alone is often an attribute, such as a build year."""
    for columns in find_date_components(dataset)[:_MAX_TIME_COLUMNS]:
        sample, year_column = drop_duplicate_rows(dataset.sample.labelled, dataset), columns[0]
        years = sample.get_codes(year_column) + 1
        pairs = pair_consecutive_rows(combine_date_components(sample, columns), years, seed=dataset.seed)
        if (correlation := compute_autocorrelation(sample, pairs, years)) < MIN_AUTOCORRELATION:
            continue
        if any((counts := count_out_of_order_rows(dataset, year_column)).values()):
            reason = (
                f"{format_target(sample)} has an autocorrelation of {correlation:.2f} over {format_names(columns)}."
            )
            return _build_column_detection(dataset, year_column, counts, reason)
    return None


def _detect_by_row_order(dataset: Dataset, sample: Sample, drifting_features: list[str]) -> Detection | None:
    """Detect a time series that has no time column from the order of its rows."""
    positions, is_train = compute_source_positions(dataset, sample), sample.partitions == TRAIN
    if not _is_interleaved(sample, drifting_features, positions / positions.max(), dataset.seed):
        return None
    periods = bin_by_quantile(positions[is_train], _PERIOD_COUNT)
    increase = compute_grouped_cv_error_increase(sample.select_rows(is_train), dataset.features, periods, dataset.seed)
    if not increase:
        return None
    finding = Finding(
        RULE.name,
        "suspect",
        "The rows are ordered like a time series, and the test rows lie between training rows. The error is "
        f"{increase:.0%} larger on held-out blocks of consecutive rows.",
        "Hold out the last rows of the whole series, as `--keep-order` splits.",
        question="Are the rows in chronological order?",
        test_rows=dataset.partition_sizes.get(TEST),
        evidence={"smooth_columns": drifting_features, "error_growth": increase},
    )
    return Detection(finding, Mitigation(order_by=ROW_ORDER))


def _is_interleaved(sample: Sample, columns: list[str], positions: FloatArray, seed: int) -> bool:
    """Return whether test rows have training neighbors as close as usual, at similar relative `positions`."""
    ranks = [compute_ranks(sample.get_values(column)) for column in columns]
    points = np.nan_to_num(np.column_stack(ranks), nan=0.5)
    train, test = np.flatnonzero(sample.partitions == TRAIN), np.flatnonzero(sample.partitions > TRAIN)
    if not len(test):
        return False
    queries = (rows[:: math.ceil(len(rows) / _MAX_NEIGHBOR_QUERIES)] for rows in (test, train))
    from_test, from_train = (find_nearest_neighbors(points, rows, train, 1, seed=seed) for rows in queries)
    is_close = np.median(from_test.distances) <= _MAX_DISTANCE_RATIO * np.median(from_train.distances)
    offsets = positions[from_test.queries] - positions[from_test.indices[:, 0]]
    return bool(is_close and np.mean(np.abs(offsets) < _MAX_POSITION_OFFSET) >= _MIN_ALIGNED_FRACTION)


def _detect_sliding_windows(dataset: Dataset) -> Detection | None:
    if (overlap := find_window_overlap(dataset)) is None:
        return None
    test_column, train_column, fraction = overlap
    finding = Finding(
        RULE.name,
        "suspect",
        f"On {format_percent(fraction)} of test rows, `{test_column}` equals `{train_column}` of a training row. "
        "Sliding windows over one series overlap in this way.",
        "Split the series chronologically first, and then build the windows of each partition.",
        question="Are the rows windows over a series whose future the model will predict?",
        test_rows=round(fraction * dataset.partition_sizes[TEST]),
        evidence={"windows": [test_column, train_column], "share": fraction},
    )
    return Detection(finding, Mitigation(no_cost_reason="the chronological order of the rows is not in the data"))


@register_code_check(RULE, rank=90)
def check_time_overlap_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Find shuffled splits of a time series that lead to a score."""
    for split in event_index.splits:
        if split.is_time_series and split.is_shuffled and (scores := get_scores_across_split(split, event_index)):
            yield Finding(
                RULE.name,
                "suspect",
                "a time series is shuffled, so the model trains on rows later than its test rows",
                "split chronologically: pass `shuffle=False`, or use `TimeSeriesSplit` for folds",
                question="Will the model predict rows that come after those it was trained on?",
                location=split.span.location,
                affects=get_score_locations(scores),
                source_annotations=annotate_spans((split.span, "shuffled"), (scores[-1].span, "scored here")),
            )


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_timeline]
