"""Look-ahead bias: features that use the same row's target, later rows, or dates after the prediction time."""

from collections.abc import Iterator
from functools import partial

lazy import narwhals as nw
lazy import numpy as np

from leaktight.core import Category, CheckSkipped, Finding, Rule
from leaktight.rules.registry import PlotBuilder, Stage, register_code_check, register_data_check, register_plots
lazy from leaktight.core.formatting import format_count
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.dataflow.event_index import EventIndex, get_score_locations
lazy from leaktight.dataflow.events import LookAheadEvent
lazy from leaktight.linkage.series import get_date_columns
lazy from leaktight.plots.measurements import plot_formula_fit
lazy from leaktight.plots.target import plot_features_against_target
lazy from leaktight.rules.common.derivations.derivation import FeatureDerivation
lazy from leaktight.rules.common.derivations.search import find_derivations
lazy from leaktight.rules.common.messages import MAX_PLOTTED_POINTS
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.tables import PARTITION, TEST, Dataset, IntArray, Sample, collect

RULE = Rule(
    name="look-ahead",
    title="Look-ahead bias in a feature",
    summary="A feature uses the same row's target or later rows",
    category=Category.TIME,
    aliases=("lookahead-bias", "temporal-leakage", "future-leakage"),
    rank=60,
    blames_features=True,
    explanation="""\
A moving average that includes the day that it predicts, or later days, contains the target. Any
value that is dated after the prediction time leaks in the same way. The fix is to lag the feature.

## How it is found

In code: rolling windows, shifts and backward fills that read later rows. `leaktight lookahead` tests
a feature function directly.

In data: the rows are sorted by the declared time column, a date, a counter or their position, per
entity in a panel. On up to 3,000 consecutive rows, each feature is compared with common indicators
of the target, such as rolling means, extremes, standard deviations, returns and RSI, at many window
sizes and shifts, over rows or calendar periods. A regression on the lags of the feature and of the
target finds any other weighted average.

An exact match is a `leak`, and the finding gives the required lag. An approximate match with a mean,
or an expanding mean with an unknown start, is a `suspect`. So is the use of later rows when no date
shows the direction of time, and the use of later rows of another feature: any indicator of it if
the target is its next change, and otherwise only its means. A feature that uses only earlier
targets passes, however predictive it is. With `--predict-at`, every date is compared with the
prediction time on every row.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
table = pl.DataFrame({"day": range(500), "close": 100 + rng.normal(size=500).cumsum()})
table = table.with_columns(average=pl.col("close").rolling_mean(5))
report = leaktight.audit(table[:400], test=table[400:], target="close", time="day")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
table = pl.DataFrame({"day": range(500), "close": 100 + rng.normal(size=500).cumsum()})
table = table.with_columns(average=pl.col("close").rolling_mean(5).shift(1))
report = leaktight.audit(table[:400], test=table[400:], target="close", time="day")
```
""",
)


@register_data_check(RULE, stage=Stage.DERIVED_FEATURES, after=("check_imputation_by_target",), excludes_columns=True)
def check_look_ahead(context: AuditContext) -> Iterator[Detection]:
    """Find features that are computed from the same row's target or from later rows, or dated too late."""
    dataset = context.dataset
    if dataset.prediction_time_column:
        yield from _detect_late_dates(dataset, dataset.prediction_time_column)
    result = find_derivations(dataset)
    if not (result.is_ordered or get_date_columns(dataset) or dataset.prediction_time_column):
        raise CheckSkipped("there is no time column, and the rows show no serial order")
    for derivation in result.derivations.values():
        if derivation.horizon >= 0:
            yield _build_detection(dataset, derivation)


def _build_detection(dataset: Dataset, derivation: FeatureDerivation) -> Detection:
    assert dataset.target
    feature, series, order, horizon = derivation.feature, derivation.series, derivation.series.order, derivation.horizon
    uses_target = derivation.source == dataset.target.name
    lag = horizon + 1 if uses_target else horizon  # Other features of the same row are known.
    question = None
    if not uses_target:
        question = f"Are later values of `{derivation.source}` known at the time of prediction?"
    elif not derivation.is_exact:
        question = f"Was `{feature}` computed from `{derivation.source}`?"
    elif horizon > 0 and order.time_column not in get_date_columns(dataset):
        # In a file that is sorted newest first, a valid lag looks the same.
        question = f"Do the rows, {order}, run from the oldest to the newest?"
    fix = f"Lag `{feature}` by {format_count(lag, 'row')}, with `.shift({lag})`"
    fix += " within each group." if order.entity_columns else "."
    if has_tied_times := series.has_tied_times:
        fix = f"Compute `{feature}` only from rows with an earlier `{order.time_column}`. Rows share timestamps, so "
        fix += "shifting by rows is not enough."
    points = np.column_stack([derivation.reconstructed, series.get_values(feature)])
    points = points[~np.isnan(points).any(axis=1)]
    window_end = f"{format_count(horizon, 'row')} after" if horizon else "and including"
    finding = Finding(
        RULE.name,
        "suspect" if question else "leak",
        f"`{feature}` {'is' if derivation.is_exact else 'is approximately'} {derivation.formula}, up to {window_end} "
        f"the row that it predicts (rows {order}).",
        fix=fix,
        question=question,
        columns=(feature,),
        test_rows=dataset.partition_sizes.get(TEST),
        evidence={
            "source": derivation.source,
            "formula": derivation.formula,
            "reach": horizon,
            "lag": lag,
            "time": order.time_column,
            "entity": list(order.entity_columns),
            "rows_compared": len(points),
            "fit": points[:: len(points) // MAX_PLOTTED_POINTS + 1].tolist(),
        },
    )
    # In a sampled dataset, a row's predecessor is usually not loaded, so the feature cannot be lagged.
    if dataset.is_sampled or has_tied_times or dataset.columns[feature].kind != "number":
        return Detection(finding, Mitigation(drop_columns=(feature,)))
    return Detection(finding, Mitigation(refit=partial(_shift_feature, dataset.sample, derivation, lag)))


def _shift_feature(all_rows: Sample, derivation: FeatureDerivation, lag: int, sample: Sample, _: IntArray) -> Sample:
    """Return `sample`, a subset of `all_rows`, with the feature lagged by `lag` rows within `all_rows`."""
    series = derivation.series.order.sort_sample(all_rows)
    lagged = np.full(len(all_rows), np.nan)
    lagged[series.indices] = series.shift_values(series.get_values(derivation.feature), -lag)
    return sample.with_values({derivation.feature: lagged[np.searchsorted(all_rows.row_ids, sample.row_ids)]})


def _detect_late_dates(dataset: Dataset, prediction_column: str) -> Iterator[Detection]:
    """Compare each date feature with `prediction_column` on all rows. A number is a time only if it is declared."""
    kind, prediction_time = dataset.columns[prediction_column].kind, dataset.get_expr(prediction_column)
    columns = [column for column in dataset.features if dataset.columns[column].kind == kind]
    if not (columns := [column for column in columns if kind == "date" or column == dataset.time_column]):
        return
    flags = {dataset.get_key(column): (dataset.get_expr(column) > prediction_time).cast(nw.Int64) for column in columns}
    sums = collect(dataset.frame.select(PARTITION, **flags).group_by(PARTITION).agg(nw.col(*flags).sum()))
    for column in columns:
        counts = dict(sums.select(PARTITION, dataset.get_key(column)).fill_null(0).iter_rows())
        if late_count := int(sum(counts.values())):
            finding = Finding(
                RULE.name,
                "leak",
                f"`{column}` is later than `{prediction_column}`, the time of prediction, on {late_count:,} of "
                f"{len(dataset):,} rows.",
                fix=f"Drop `{column}`, or set it to missing where it is later than `{prediction_column}`. If it is a "
                "planned date that is known in advance, declare it with --available.",
                columns=(column,),
                test_rows=int(counts.get(TEST, 0)),
                evidence={"predict_at": prediction_column, "rows_later": late_count},
            )
            yield Detection(finding, Mitigation(drop_columns=(column,)), is_answerable=True)


@register_code_check(RULE, rank=30)
def check_look_ahead_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Find operations that read later rows and whose result reaches a scored model."""
    for contamination in event_index.find_contaminations(LookAheadEvent, lambda _step, _score: True):
        step = contamination.step
        yield Finding(
            RULE.name,
            "leak" if step.is_certain else "suspect",
            f"`{step.name}` {step.description}, and becomes a feature",
            step.fix,
            question=None if step.is_certain else step.question,
            location=step.span.location,
            affects=get_score_locations(contamination.scores),
            source_annotations=contamination.build_annotations("not known at the time of prediction"),
        )


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_formula_fit, plot_features_against_target]
