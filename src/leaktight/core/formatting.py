"""Formatting of numbers, lists and scores for messages and reports."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from leaktight.core.finding import Cost, Finding, Score

Tone = Literal["good", "doubtful", "bad", "neutral"]
METRIC_LABELS = {
    "roc_auc": "ROC AUC",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "r2": "R²",
    "mae": "MAE",
    "rmse": "RMSE",
}
ERROR_METRICS = frozenset({"log_loss", "mae", "rmse"})  # Lower is better.
INTERVAL_PREFIX = "95% CI "
MAX_LISTED_ITEMS = 6  # A longer list is hard to read within a sentence.


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` with the singular or plural of `noun`: "1 row", "1,200 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def join_phrases(phrases: Iterable[str], max_count: int = MAX_LISTED_ITEMS) -> str:
    """Return "a, b and c". Above `max_count` phrases, the last item counts the rest: "a, b and 5 more"."""
    items = list(phrases)
    if len(items) > max_count:
        items[max_count - 1 :] = [f"{len(items) - max_count + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_names(names: Iterable[str], max_count: int = MAX_LISTED_ITEMS) -> str:
    """Return `names` in backticks, joined by `join_phrases`."""
    return join_phrases((f"`{name}`" for name in names), max_count)


def capitalize_first(text: str) -> str:
    """Upper-case the first character. Unlike `str.capitalize`, leave the others unchanged."""
    return text[:1].upper() + text[1:]


def format_sentence(text: str) -> str:
    """Capitalize `text`, and append a period unless it ends with punctuation."""
    return capitalize_first(text) + ("" if text.endswith((".", "?", "!", ":")) else ".")


def get_metric_label(name: str) -> str:
    return METRIC_LABELS.get(name, name)


def choose_decimals(value: float) -> int:
    """Return the number of decimals for two or three significant digits.

    A score just below 1 gets more, so that it does not round to a perfect score.
    """
    if value < 1 and round(value, 2) == 1:
        return 3 if round(value, 3) < 1 else 4
    if not value or not math.isfinite(value):
        return 2
    exponent = math.floor(math.log10(abs(value)))
    return max(0, 2 - exponent) if exponent >= 0 else 1 - exponent


def format_number(value: float, decimals: int | None = None) -> str:
    return f"{value:z,.{choose_decimals(value) if decimals is None else decimals}f}"


def choose_estimate_decimals(value: float, interval: tuple[float, float]) -> int:
    """Return one number of decimals for both `value` and the bounds of its `interval`."""
    # A score near 1 can need more decimals than its bounds. A value near 0 would get too many.
    value_decimals = choose_decimals(value) if value > 0.5 else 0
    return max(choose_decimals(max(map(abs, interval))), value_decimals)


def format_estimate(
    value: float, interval: tuple[float, float] | None, decimals: int | None = None, *, prefix: str = ""
) -> str:
    """Return `value` with its confidence interval: "0.84 (0.80 to 0.88)". `prefix` precedes the bounds."""
    if interval is None:
        return format_number(value, decimals)
    if decimals is None:
        decimals = choose_estimate_decimals(value, interval)
    low, high = (format_number(bound, decimals) for bound in interval)
    return f"{format_number(value, decimals)} ({prefix}{low} to {high})"


def compute_inflation(metric: str, difference: float) -> float:
    """Return `difference`, leaky minus honest, signed so that an optimistic score is positive."""
    return -difference if metric in ERROR_METRICS else difference


def is_better_than_baseline(score: Score | None) -> bool:
    """Return whether the whole confidence interval is better than the dummy baseline."""
    if score is None or score.baseline is None:
        return False
    return all(compute_inflation(score.metric, bound - score.baseline) > 0 for bound in score.honest_interval)


def is_inflation_significant(cost: Cost) -> bool:
    """Return whether the whole confidence interval of the inflation is above zero."""
    return all(compute_inflation(cost.metric, bound) > 0 for bound in cost.interval)


def choose_score_decimals(score: Score | Cost) -> int:
    """Return one number of decimals for both the leaky and the honest score."""
    return choose_decimals(max(abs(score.honest), abs(score.leaky or 0)))


def format_inflation(cost: Cost) -> str:
    """Return the inflation with its confidence interval: "0.13 (95% CI 0.09 to 0.17)"."""
    inflation = compute_inflation(cost.metric, cost.leaky - cost.honest)
    low, high = sorted(compute_inflation(cost.metric, bound) for bound in cost.interval)
    decimals = choose_score_decimals(cost)
    if is_inflation_significant(cost) and round(low, decimals) == 0:
        decimals += 1  # The interval excludes zero, and should not appear to include it.
    return format_estimate(inflation, (low, high), decimals, prefix=INTERVAL_PREFIX)


def describe_cost(cost: Cost) -> str:
    """Return a verb phrase: "inflates ROC AUC by 0.13 (95% CI 0.09 to 0.17)"."""
    effect = "understate" if cost.metric in ERROR_METRICS else "inflate"
    metric_label = get_metric_label(cost.metric)
    if is_inflation_significant(cost):
        return f"{effect}s {metric_label} by {format_inflation(cost)}"
    return f"does not measurably {effect} {metric_label}: {format_inflation(cost)}"


def format_severity_counts(findings: Iterable[Finding]) -> str:
    """Return the number of findings of each severity: "2 leaks and 1 note"."""
    counts = Counter(finding.severity for finding in findings)
    return join_phrases(
        format_count(counts[severity], severity) for severity in ("leak", "suspect", "note") if counts[severity]
    )
