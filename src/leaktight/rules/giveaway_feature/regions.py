"""Sets of rows that one column selects, and tests of how abruptly such a set ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from leaktight.modeling.encoding import tokenize_words
from leaktight.rules.common.contingency import MAX_DISCRETE_LEVELS
from leaktight.rules.common.levels import ColumnLevels
from leaktight.rules.common.messages import format_value
from leaktight.stats.descriptive import compute_ranks
from leaktight.stats.linear import fit_logistic
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import BoolArray

MIN_NEG_LOG_P = compute_significance_threshold(1)  # For a single test.
MIN_SIDE_NEG_LOG_P = 2  # Two standard errors, for the weaker of two tests that are significant together.
MIN_DEFAULT_FRACTION = 0.1  # Of the rows. A rarer mode is no default value, unless it is a spike.
MIN_SPIKE_RATIO = 3  # Rows of a spike per row of the next most frequent value.
EDGE_ROW_COUNT = 15  # Rows that estimate a rate at a region's edge, to within about 25%.
LISTED_LEVEL_COUNT = 3

type RegionKind = Literal["missing", "default", "flag", "level", "levels", "tail", "word"]


@dataclass(frozen=True, eq=False)
class Region:
    """The rows on which a column satisfies `condition`, such as "is missing".

    The kind "default" is the mode of a column with many numbers, such as an amount of 0, or its complement.
    `is_presence` is set if something was recorded on these rows, and nothing on the others.
    """

    kind: RegionKind
    condition: str
    rows: BoolArray
    is_presence: bool = False
    word: str | None = None


def find_markers(column: ColumnLevels, min_word_row_count: float) -> Iterator[Region]:
    """Yield the regions that need no target: missingness, frequent words and the default value."""
    is_missing = column.codes == column.value_count
    if is_missing.any() and column.value_count:
        yield Region("missing", "is not missing", ~is_missing, is_presence=True)
        yield Region("missing", "is missing", is_missing)
    if column.sample.columns[column.name].kind == "text":
        occurrences = tokenize_words(column.sample.get_series(column.name))
        frequent = occurrences.filter(pl.len().over("word") >= max(min_word_row_count, MIN_NEG_LOG_P))
        for word, indices in frequent.group_by("word").agg(pl.exclude("word")).sort("word").iter_rows():
            rows = np.bincount(indices, minlength=len(is_missing)) > 0
            yield Region("word", f"contains the word {format_value(word)}", rows, is_presence=True, word=word)
    if column.value_count < 2:
        return
    second, mode = np.argpartition(column.sizes[:-1], -2)[-2:]
    min_spike_size = MIN_SPIKE_RATIO * column.sizes[second] + MIN_NEG_LOG_P
    if column.sizes[mode] >= min(min_spike_size, MIN_DEFAULT_FRACTION * len(is_missing)):
        is_amount = column.is_ordered and column.value_count > MAX_DISCRETE_LEVELS
        kind: RegionKind = "default" if is_amount else "flag" if column.value_count == 2 else "level"
        value = column.format_level(mode)
        other_condition = f"is {column.format_level(second)}" if kind == "flag" else f"is not {value}"
        yield Region(kind, other_condition, (column.codes != mode) & ~is_missing, is_presence=is_amount)
        yield Region(kind, f"is {value}", column.codes == mode)


def find_pure_levels(column: ColumnLevels, in_class: BoolArray, max_impurity: float) -> Iterator[Region]:
    """Yield the union of the non-missing levels that are each significantly pure, if there is one."""
    hits, sizes, prior = column.count_rows(in_class)[:-1], column.sizes[:-1], in_class.mean()
    levels = np.flatnonzero((sizes - hits <= max_impurity * (1 - prior) * sizes) & (sizes > 1))
    neg_log_p = compute_binomial_neg_log_p(hits[levels], sizes[levels], prior)
    if len(levels := levels[neg_log_p >= compute_significance_threshold(len(sizes))]):
        values = [column.format_level(level) for level in levels[:LISTED_LEVEL_COUNT]]
        values += [f"{len(levels) - len(values):,} more"] if len(levels) > len(values) else []
        kind: RegionKind = "levels" if len(levels) > 1 else "level"
        yield Region(kind, "is " + " or ".join(values), np.isin(column.codes, levels))


def find_tails(column: ColumnLevels, in_class: BoolArray, max_impurity: float) -> Iterator[Region]:
    """Yield both tails, each extended while its local impurity stays below `max_impurity`."""
    allowed_rate = max_impurity * (1 - in_class.mean())
    gains = (allowed_rate * column.sizes - column.count_rows(~in_class))[:-1]
    for side, step in (("at most", 1), ("at least", -1)):
        totals = np.cumsum(gains[::step])
        length = int(totals.argmax()) + 1
        if length < len(gains) and totals.max() >= allowed_rate * MIN_NEG_LOG_P:  # Most columns have a shorter one.
            levels = np.arange(len(gains))[::step][:length]
            rows = (column.codes >= levels.min()) & (column.codes <= levels.max())
            yield Region("tail", f"is {side} {column.format_level(levels[-1])}", rows)


def measure_sharpness(column: ColumnLevels, rows: BoolArray, in_class: BoolArray) -> float:
    """Return about 1 if other classes start abruptly at the edge of `rows`, and about 0 if they start gradually.

    For a legitimate measurement, either the rate of other classes falls towards the edge, or the classes are
    separate clusters whose density falls towards it. For a truncated column, neither does.
    """
    is_inside = column.count_rows(rows)[:-1] > 0
    inside, outside = column.values[is_inside], column.values[~is_inside]
    if not len(inside) or not len(outside):
        return 1.0
    after = np.searchsorted(inside, outside)
    neighbors = inside[(after - 1).clip(min=0)], inside[after.clip(max=len(inside) - 1)]
    distances = np.abs(outside - np.array(neighbors)).min(axis=0)
    order = np.argsort(distances, kind="stable")
    row_totals = np.cumsum(column.sizes[:-1][~is_inside][order])
    other_totals = np.cumsum(column.count_rows(~in_class)[:-1][~is_inside][order])
    near, far = np.searchsorted(other_totals, [min(EDGE_ROW_COUNT, other_totals[-1] / 4), other_totals[-1] / 2])
    rates, densities = other_totals / row_totals, other_totals / distances[order]
    sharpness = rates[near] / max(rates[far], 1 - in_class.mean())
    # A point mass has no density to compare.
    return float(min(sharpness, densities[near] / densities[far]) if len(inside) > 1 else sharpness)


def has_significant_step(column: ColumnLevels, rows: BoolArray, in_class: BoolArray) -> bool:
    """Test a step at the edge of `rows` against a logistic curve in the values, or in their ranks."""
    values = column.sample.get_values(column.name)
    is_valid = ~np.isnan(values)
    labels, step = in_class[is_valid], rows[is_valid]
    scales = values[is_valid], compute_ranks(values[is_valid])
    smooth_loss = min(fit_logistic(scale[:, None], labels)[1] for scale in scales)
    step_loss = min(fit_logistic(np.column_stack([scale, step]), labels)[1] for scale in scales)
    return smooth_loss - step_loss >= MIN_NEG_LOG_P


def is_bimodal(column: ColumnLevels, tail: BoolArray) -> bool:
    """Return whether the density of values falls on both sides of the edge of `tail`.

    A noisy copy has one mode per class. A strong cause has one mode, which the boundary cuts.
    """
    values = column.sample.get_values(column.name)
    sides = values[tail], values[~tail & ~np.isnan(values)]
    if not len(sides[1]):
        return False
    edge = (max(side.min() for side in sides) + min(side.max() for side in sides)) / 2
    distances = [np.abs(side - edge) / np.median(np.abs(side - edge)) for side in sides]
    # Two windows of equal width on each side: one next to the edge, and one around the median.
    edge_counts = np.array([np.sum(side < 0.5) for side in distances])
    median_counts = np.array([np.sum(np.abs(side - 1) < 0.25) for side in distances])
    neg_log_p = compute_binomial_neg_log_p(median_counts, median_counts + edge_counts, 0.5)
    return bool(neg_log_p.sum() >= MIN_NEG_LOG_P and neg_log_p.min() >= MIN_SIDE_NEG_LOG_P)
