"""Scoring of predictions against held-out labels: the Ladder for interim scores, and the test of a final claim."""

import math
from dataclasses import replace
from numbers import Real

import numpy as np
import polars as pl

from leaktight.core import LeaktightError, Score
from leaktight.core.formatting import compute_inflation, get_metric_label, is_better_than_baseline
from leaktight.holdout.vault_schema import HoldoutQuery, VaultMetadata
from leaktight.modeling import bootstrap_scores
from leaktight.modeling.score_intervals import assign_resampling_units, compute_score_interval
from leaktight.tables import FloatArray, IntArray

INTERIM_SCORE_DIGITS = 3  # Significant digits. Each additional one would reveal more about the labels.
# Independent groups. With fewer, the t quantile exceeds 4, and the interval contains almost any claim.
MIN_GROUPS_TO_SUPPORT_CLAIM = 4
_SCORE_TOLERANCE = 1e-12  # Floating-point error, so that a claim equal to the score is not better than it.


def compute_ladder_score(
    metadata: VaultMetadata, rows: pl.DataFrame, predictions: FloatArray, best_predictions: FloatArray | None
) -> float | None:
    """Return the score if it improves on `best_predictions` by more than one standard error, and otherwise None.

    This is the parameter-free Ladder of Blum and Hardt (2015). The standard error of the paired difference is
    bootstrapped, so that it exists for any metric.
    """
    metric, labels = metadata.metric, rows["label"].to_numpy()
    predicted = metadata.expand_predictions(predictions)
    if math.isnan(score := metric(labels, predicted)):
        return None
    if best_predictions is not None:
        best_predicted, clusters = metadata.expand_predictions(best_predictions), _assign_clusters(rows)
        improvement = compute_inflation(metadata.metric_name, score - metric(labels, best_predicted))
        new_scores, best_scores = (
            bootstrap_scores(metric, labels, values, clusters=clusters, seed=metadata.seed)
            for values in (predicted, best_predicted)
        )
        standard_error = np.nanstd(new_scores - best_scores, ddof=1)
        if not improvement > standard_error:  # Also true if either is NaN.
            return None
    return float(f"{score:.{INTERIM_SCORE_DIGITS}g}")


def evaluate_final_submission(
    metadata: VaultMetadata, rows: pl.DataFrame, predictions: FloatArray, submission_name: str, claimed: float | None
) -> HoldoutQuery:
    """Return the final query, with the score, its confidence interval, and the decision on `claimed`."""
    query = HoldoutQuery("final", submission_name, len(rows), claimed=claimed)
    metric, labels = metadata.metric, rows["label"].to_numpy()
    predicted = metadata.expand_predictions(predictions)
    if math.isnan(value := metric(labels, predicted)):
        return replace(query, is_claim_supported=None if claimed is None else False)
    clusters = _assign_clusters(rows)
    low, high = compute_score_interval(metric, labels, predicted, clusters, metadata.seed)
    baseline = metric(labels, metadata.predict_baseline(len(rows)))
    # Without a time order, the rows of a single group are resampled individually, but it is still one group.
    group_count = rows["unit"].n_unique() if rows["moment"].has_nulls() else len(np.unique(clusters))
    if group_count < MIN_GROUPS_TO_SUPPORT_CLAIM:
        # So few groups can have equal scores by chance, which would give an interval of zero width.
        row_low, row_high = compute_score_interval(metric, labels, predicted, np.arange(len(rows)), metadata.seed)
        low, high = min(low, row_low), max(high, row_high)
    score = Score(metadata.metric_name, None, value, (low, high), baseline)
    is_supported = None if claimed is None else check_claim(claimed, score, group_count)
    return replace(query, score=value, low=low, high=high, baseline=baseline, is_claim_supported=is_supported)


def check_claim(claimed: float, score: Score, group_count: int) -> bool | None:
    """Return whether `score` supports `claimed`, or None if its confidence interval is too wide to tell.

    A claim inside the interval is supported only if the test could have refuted it: the interval rests on enough
    independent groups, and separates the claim from the dummy baseline.
    """

    def is_claim_better_than(value: float) -> bool:
        return compute_inflation(score.metric, claimed - value) > _SCORE_TOLERANCE

    exceeded_bounds = list(map(is_claim_better_than, score.honest_interval))
    if all(exceeded_bounds):
        return False
    if not any(exceeded_bounds):
        return True
    claims_skill = score.baseline is not None and is_claim_better_than(score.baseline)
    if group_count < MIN_GROUPS_TO_SUPPORT_CLAIM or (claims_skill and not is_better_than_baseline(score)):
        return None
    return True


def validate_claim(metadata: VaultMetadata, claimed: object) -> None:
    """Reject an impossible score, such as 85 for 0.85, before it consumes the final query."""
    if claimed is None:
        return
    if not isinstance(claimed, Real) or not math.isfinite(value := float(claimed)):
        raise LeaktightError(f"--claimed {claimed!r} must be a number. No look was spent.")
    if not metadata.metric.is_valid_score(value):
        raise LeaktightError(
            f"--claimed {value:g} is not a possible {get_metric_label(metadata.metric_name)}. Write a percentage as a "
            "fraction, such as 0.85. No look was spent."
        )


def _assign_clusters(rows: pl.DataFrame) -> IntArray:
    timestamps = None if rows["moment"].has_nulls() else rows["moment"].to_numpy()
    return assign_resampling_units(rows["unit"].to_numpy(), timestamps)
