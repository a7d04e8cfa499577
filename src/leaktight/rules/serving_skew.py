"""Features whose values at prediction time differ from their values in the training table."""

from collections.abc import Iterator

lazy import numpy as np

from leaktight.core import Category, CheckSkipped, Finding, Rule
from leaktight.rules.registry import Stage, register_data_check
lazy from leaktight.core.formatting import format_count
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.rules.common.messages import format_percent, format_target, format_value
lazy from leaktight.rules.context import AuditContext
lazy from leaktight.stats.descriptive import bin_by_quantile, compute_ranks, compute_univariate_score
lazy from leaktight.stats.independence import compute_independence_neg_log_p
lazy from leaktight.stats.significance import compute_normal_neg_log_p, compute_significance_threshold
lazy from leaktight.tables import TEST, BoolArray, FloatArray, IntArray, Sample
lazy from leaktight.tables.serving import MatchedRows

RULE = Rule(
    name="serving-skew",
    title="A feature that differs in production",
    summary="A feature is missing, constant or different in the rows logged at prediction time",
    category=Category.ILLEGITIMATE_FEATURES,
    aliases=("training-serving-skew", "target-leakage"),
    rank=25,
    blames_features=True,
    asks_availability=True,
    explanation="""\
A training table is often exported long after the predictions were due. By then a field such as
`support_calls` has been updated, and it has absorbed the outcome. No statistic of that table alone
can show this, but the rows that production logged can.

## How it is found

Give the logged rows with `--serving FILE`. With `--key COL`, each is compared with the training row
of the same key. A feature is a `leak` if its change is associated with the target, also among rows
with the same logged value. So noise, rounding and a change of unit are no alarm. A key that was
logged several times keeps its first row.

With or without a key, a feature is a `suspect` if it predicts the target in training, and in the
logged rows is absent, all missing, or constant at a placeholder: one category, zero, or the
training minimum or less. If it does not predict the target, it is a note. An unlabelled test table
is checked in the same way. Any other shift in distribution is drift, and is not reported here.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

generator = np.random.default_rng(0)
logged = pl.DataFrame({"customer": range(2000), "calls": generator.poisson(2, 2000)})
churned = generator.integers(2, size=2000)
table = logged.with_columns(pl.col("calls") + churned * generator.poisson(0.5, 2000), churned=churned)
report = leaktight.audit(table, target="churned", serving=logged, key="customer")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

generator = np.random.default_rng(0)
logged = pl.DataFrame({"customer": range(2000), "calls": generator.poisson(2, 2000)})
table = logged.with_columns(churned=generator.integers(2, size=2000))
report = leaktight.audit(table, target="churned", serving=logged, key="customer")
```
""",
)

# Quantile bins of a change, a logged value or a numeric target. Few bins keep the test powerful.
_BIN_COUNT = 4
_RELATIVE_TOLERANCE = 1e-6  # Of a number: a log often stores float32, which has seven significant digits.


@register_data_check(RULE, stage=Stage.SERVING)
def check_serving_skew(context: AuditContext) -> Iterator[Detection]:
    """Compare each feature's training values with the serving rows, and with an unlabelled test table."""
    dataset = context.dataset
    training = dataset.sample.labelled
    test_rows = dataset.sample.select_rows(dataset.sample.partitions == TEST)
    unlabelled_tables = {"serving": dataset.serving.sample} if dataset.serving else {}
    if len(test_rows) and not len(test_rows.labelled) and not dataset.has_default_split:
        unlabelled_tables["test"] = test_rows
    if not unlabelled_tables:
        raise CheckSkipped("it needs rows logged at prediction time; give them with --serving")
    matches = dataset.serving.matches if dataset.serving else None
    threshold = compute_significance_threshold(len(dataset.features))
    for feature in dataset.features:
        detections = [_detect_updated_values(matches, feature, threshold)] if matches else []
        for table_name, unlabelled in unlabelled_tables.items():
            detections.append(_detect_unset_values(training, unlabelled, table_name, feature, threshold))
        if detection := next(filter(None, detections), None):
            yield detection


def _detect_updated_values(matches: MatchedRows, feature: str, threshold: float) -> Detection | None:
    """Detect a change from the logged value to the training value that depends on the target."""
    training, serving = matches.training, matches.serving
    is_changed = _find_changed_rows(matches, feature)
    if not is_changed.any() or serving.get_series(feature).is_null().all():
        return None
    logged_levels: IntArray | None
    if training.is_ordered(feature):
        training_values, logged_values = training.get_values(feature), serving.get_values(feature)
        changes = _encode_changes(training_values, logged_values, is_changed)
        # A monotonic transformation, such as a change of unit, preserves every rank.
        training_ranks, logged_ranks = compute_ranks(training_values), compute_ranks(logged_values)
        rank_changes = _encode_changes(training_ranks, logged_ranks, is_changed & (training_ranks != logged_ranks))
        logged_levels = bin_by_quantile(logged_values, _BIN_COUNT)
    elif training.columns[feature].kind == "category":
        changes = rank_changes = np.where(is_changed, training.get_codes(feature) + 2, 0)
        logged_levels = serving.get_codes(feature)
    else:
        changes = rank_changes = is_changed.astype(np.int64)
        logged_levels = None
    assert training.target is not None
    labels = training.y.astype(np.int64) if training.target.has_classes else bin_by_quantile(training.y, _BIN_COUNT)
    neg_log_p = min(
        compute_independence_neg_log_p(changes, labels),
        compute_independence_neg_log_p(rank_changes, labels, strata=logged_levels),
    )
    if neg_log_p < threshold:
        return None
    changed_fraction = float(np.average(is_changed, weights=training.weights))
    finding = Finding(
        RULE.name,
        "leak",
        f"On {format_percent(changed_fraction)} of {format_count(len(training), 'row')} matched by key, its training "
        f"value differs from the value logged at prediction time, and the change depends on {format_target(training)}.",
        f"Rebuild `{feature}` as of each row's prediction time, or leave it out of the features.",
        columns=(feature,),
        evidence={"matched_rows": len(training), "changed_fraction": changed_fraction},
    )
    return Detection(finding, Mitigation(drop_columns=(feature,)))


def _find_changed_rows(matches: MatchedRows, feature: str) -> BoolArray:
    training, serving = matches.training, matches.serving
    if training.columns[feature].kind not in ("number", "vector"):
        return training.get_series(feature).ne_missing(serving.get_series(feature)).to_numpy()
    is_close = np.isclose(
        training.get_values(feature), serving.get_values(feature), rtol=_RELATIVE_TOLERANCE, atol=0, equal_nan=True
    )
    return ~is_close.reshape(len(training), -1).all(axis=1)


def _encode_changes(training_values: FloatArray, logged_values: FloatArray, is_changed: BoolArray) -> IntArray:
    """Return a code for no change, for a value missing on either side, and for each quantile bin of the difference."""
    differences = np.where(is_changed, training_values - logged_values, np.nan)
    codes = bin_by_quantile(differences, _BIN_COUNT)
    codes[is_changed & np.isnan(training_values)] = _BIN_COUNT + 1
    codes[is_changed & np.isnan(logged_values)] = _BIN_COUNT + 2
    return codes


def _detect_unset_values(
    training: Sample, unlabelled: Sample, table_name: str, feature: str, threshold: float
) -> Detection | None:
    """Detect a feature that varies in `training` and is missing, or a constant placeholder, in `unlabelled`."""
    training_series, unlabelled_series = training.get_series(feature), unlabelled.get_series(feature)
    is_missing = bool(unlabelled_series.is_null().all())
    if is_missing:
        state, is_in_state = "missing", training_series.is_null()
    elif _is_constant_placeholder(training, unlabelled, feature):
        constant = unlabelled_series.drop_nulls()[0]
        state, is_in_state = format_value(constant), (training_series == constant).fill_null(True)
    else:
        return None
    training_fraction = float(np.average(is_in_state.to_numpy(), weights=training.weights))
    if training_fraction ** len(unlabelled) > np.exp(-threshold):  # So few rows may all be in this state by chance.
        return None
    has_univariate_score = training.columns[feature].kind not in ("text", "vector")
    explained_variance, z_score = compute_univariate_score(training, feature) if has_univariate_score else (None, None)
    is_informative = z_score is None or compute_normal_neg_log_p(z_score) >= threshold
    finding = Finding(
        RULE.name,
        "suspect" if is_informative else "note",
        f"It is {state} in every {table_name} row, against {format_percent(training_fraction)} of the training rows"
        + (f", where it explains {explained_variance:.0%} of the target's variance." if explained_variance else "."),
        f"Leave `{feature}` out of the features, unless it can be supplied at prediction time.",
        question="Is it known at the time of prediction?" if is_informative else None,
        columns=(feature,),
        evidence={"table": table_name, "training_fraction": training_fraction, "explained": explained_variance},
    )
    absent_columns = (feature,) if table_name == "test" else ()
    return Detection(finding, Mitigation(drop_columns=(feature,)), absent_columns=absent_columns)


def _is_constant_placeholder(training: Sample, unlabelled: Sample, feature: str) -> bool:
    """Return whether `unlabelled` has one value that may mean "not set yet". The year of a short log is drift."""
    kind = training.columns[feature].kind
    values = unlabelled.get_series(feature).drop_nulls()
    if kind in ("date", "vector") or values.n_unique() > 1:
        return False
    return kind != "number" or values[0] == 0 or not (training.get_values(feature) < values[0]).any()
