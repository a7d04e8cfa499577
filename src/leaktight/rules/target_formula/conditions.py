"""A class that is a condition on a few columns: a comparison, a linear boundary or any of some flags."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from leaktight.rules.common.contingency import MAX_DISCRETE_LEVELS, count_boundary_rows
from leaktight.rules.common.levels import ColumnLevels
from leaktight.rules.common.messages import format_class_condition
from leaktight.rules.target_formula.terms import (
    MAX_SEARCH_ROW_COUNT,
    Formula,
    Term,
    TermSpace,
    create_term_spaces,
    sample_points,
)
from leaktight.stats.linear import compute_balanced_error, fit_logistic, standardize_columns
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import BoolArray, FloatArray, IntArray, Sample

MAX_CLASS_COUNT = 8  # Only the largest classes are searched, which bounds the time.
MAX_COMPARED_COLUMN_COUNT = 200  # Bounds the number of pairs.
MAX_TERM_COUNT = 4  # Of a boundary. More terms separate many legitimate classes.
MIN_CLASS_SIZE = 20  # Rows. Chance separates two classes of this size once in 10^11 trials.
MAX_EXACT_ERROR = 0.005  # Balanced error of a condition that proves a leak.
MAX_NOISY_ERROR = 0.1  # Balanced error of a condition on two terms that is a suspect.
MAX_FLAG_ERROR = 0.025  # Balanced error of a disjunction of flags, and each flag's impurity.
MIN_CLOSE_ROWS_PER_ERROR = 10  # On each side of a boundary that proves a leak.
MIN_ERROR_RATIO = 3  # Balanced error of the best term alone, over that of the condition.


@dataclass(frozen=True, eq=False)
class _Condition:
    """It is true on the rows in `holds`, and proves a leak if its balanced error is at most `max_proof_error`."""

    terms: Sequence[Term]
    text: str
    holds: BoolArray
    max_proof_error: float = MAX_EXACT_ERROR
    points: list[list[float]] = field(default_factory=list)


def find_condition(sample: Sample, features: Sequence[str]) -> Formula | None:
    """Return the first condition that proves a leak, or else the most accurate one."""
    sizes, spaces = np.bincount(sample.y.astype(np.int64)), create_term_spaces(sample, features)
    best, best_error = None, MAX_NOISY_ERROR
    labels: list[int] = np.argsort(-sizes, kind="stable")[:MAX_CLASS_COUNT].tolist() if len(sizes) > 2 else [1, 0]
    for rank, label in enumerate(labels):
        in_class = sample.y == label
        if min(in_class.sum(), np.sum(~in_class)) < MIN_CLASS_SIZE:
            continue
        conditions = [
            *_find_flags(sample, features, in_class),
            *_find_comparisons(sample, features, spaces[0], in_class),
        ]
        for space in spaces if len(sizes) > 2 or not rank else ():  # One boundary serves both of two classes.
            conditions += _find_boundaries(space, sample.y, in_class)
        for condition in conditions:
            if (error := compute_balanced_error(condition.holds, in_class)) > best_error:
                continue
            single_error = min(_compute_cut_error(term.values, in_class) for term in condition.terms)
            if single_error > MIN_ERROR_RATIO * max(error, MAX_EXACT_ERROR):
                text = f"{format_class_condition(sample, label)} where {condition.text}"
                fraction, is_proof = float(np.mean(condition.holds == in_class)), error <= condition.max_proof_error
                best, best_error = Formula(condition.terms, text, fraction, is_proof, condition.points), error
                if is_proof:
                    return best
    return best


def _compute_cut_error(values: FloatArray, in_class: BoolArray) -> float:
    """Return the balanced error of the best threshold on `values`."""
    levels = np.unique(values, return_inverse=True)[1]
    weights = np.where(in_class, 1 / in_class.sum(), -1 / np.sum(~in_class))
    return float(1 - np.abs(np.cumsum(np.bincount(levels, weights))).max()) / 2


def _find_flags(sample: Sample, features: Sequence[str], in_class: BoolArray) -> Iterator[_Condition]:
    """Yield the disjunction of the flags that each imply the class."""
    terms, prior = [], in_class.mean()
    for name in sorted(features):
        column = ColumnLevels(sample, name)
        if sample.columns[name].kind not in ("number", "category") or sample.get_codes(name).max() != 1:
            continue
        hits, sizes = column.count_rows(in_class), column.sizes
        is_pure = sizes - hits <= MAX_FLAG_ERROR * (1 - prior) * sizes
        is_pure &= compute_binomial_neg_log_p(hits, sizes, prior) >= compute_significance_threshold(2 * len(features))
        for level in np.flatnonzero(is_pure[:-1])[:1]:
            text = f"`{name}` is {column.format_level(level)}"
            terms.append(Term((name,), text, (column.codes == level) * 1.0))
    flag_counts = np.sum([term.values for term in terms], axis=0)
    # Flags that never coincide are one categorical feature in one-hot encoding.
    if 1 < len(terms) <= MAX_DISCRETE_LEVELS and flag_counts.max() > 1:
        holds = flag_counts > 0
        if compute_balanced_error(holds, in_class) <= MAX_FLAG_ERROR:
            max_proof_error = MAX_FLAG_ERROR if in_class[holds].all() else MAX_EXACT_ERROR
            yield _Condition(terms, " or ".join(term.text for term in terms), holds, max_proof_error)


def _find_comparisons(
    sample: Sample, features: Sequence[str], space: TermSpace, in_class: BoolArray
) -> Iterator[_Condition]:
    """Yield the best pair of columns for each operator. Pairs are screened on a few rows."""
    rows = _select_rows_by_class(in_class)
    strings = [
        Term((name,), f"`{name}`", _hash_strings(sample.get_series(name)))
        for name in sorted(features)
        if sample.get_series(name).dtype == pl.String
    ]
    for terms, operator, compare in (
        ([*space.terms, *strings], "equals", np.equal),
        (space.terms, "<", np.less),
        (space.terms, "<=", np.less_equal),
    ):
        if len(terms := terms[:MAX_COMPARED_COLUMN_COUNT]) < 2:
            continue
        matrix = np.column_stack([term.values[rows] for term in terms])
        agreements = compare(matrix[:, :, None], matrix[:, None]) == in_class[rows, None, None]
        scores = agreements.sum(axis=0)
        left, right = (terms[index] for index in np.unravel_index(scores.argmax(), scores.shape))
        yield _Condition((left, right), f"{left.text} {operator} {right.text}", compare(left.values, right.values))


def _hash_strings(series: pl.Series) -> FloatArray:
    """Return one float per distinct string, and NaN for a missing value, which equals nothing."""
    return np.where(series.is_null().to_numpy(), np.nan, (series.hash() // 2**12).to_numpy())


def _find_boundaries(space: TermSpace, y: FloatArray, in_class: BoolArray) -> Iterator[_Condition]:
    """Yield linear boundaries with rows close on both sides. The density of natural classes falls towards theirs."""
    if len(space.terms) < 2:
        return
    terms = space.select_terms(in_class * 1.0)
    rows = np.union1d(np.arange(len(y))[:: len(y) // MAX_SEARCH_ROW_COUNT + 1], _select_rows_by_class(in_class))
    order = _rank_by_elimination(standardize_columns(space.build_matrix(terms, rows))[0], in_class[rows])
    for term_count in range(2, min(MAX_TERM_COUNT, len(terms)) + 1):
        used = [terms[index] for index in sorted(order[:term_count])]
        matrix, max_error = space.build_matrix(used), MAX_NOISY_ERROR if term_count == 2 else MAX_EXACT_ERROR
        if _measure_error(matrix, fit_logistic(matrix[rows], in_class[rows])[0], in_class) > 2 * max_error:
            continue
        fitted = fit_logistic(matrix, in_class)[0]
        fitted /= np.abs(fitted[np.argmax(np.abs(fitted[:-1]) * matrix.std(axis=0))])
        error = _measure_error(matrix, fitted, in_class)
        roundings = (fitted.round(digits) for digits in range(4) if fitted[:-1].round(digits).all())
        coefficients = next(
            (rounded for rounded in roundings if _measure_error(matrix, rounded, in_class) <= error), fitted
        )
        margins = matrix @ coefficients[:-1] + coefficients[-1]
        if not error <= max_error:
            continue
        # Of several ordered classes, only the adjacent one has rows near the boundary.
        is_adjacent = in_class | (y == y[~in_class][margins[~in_class].argmax()])
        close_count = len(y) if _is_on_grid(margins) else count_boundary_rows(margins[is_adjacent])
        is_provable = close_count >= MIN_CLOSE_ROWS_PER_ERROR * (np.count_nonzero((margins > 0) != in_class) + 1)
        if is_provable or (term_count == 2 and _are_classes_bands(margins, matrix, y)):
            limit = np.exp(-coefficients[-1]) if space.is_logarithmic else -coefficients[-1]
            text = f"{space.format_formula(used, coefficients[:-1])} > {limit:z.4g}"
            points = sample_points(margins, in_class * 1.0)
            yield _Condition(used, text, margins > 0, MAX_EXACT_ERROR if is_provable else -1, points)


def _are_classes_bands(margins: FloatArray, matrix: FloatArray, y: FloatArray) -> bool:
    """Return whether the classes are adjoining bands of `margins`, far more exactly than of any column of `matrix`."""
    labels = np.unique(y, return_inverse=True)[1]
    class_ranks = np.argsort(np.argsort(np.bincount(labels, margins) / np.bincount(labels)))[labels]
    splits = [class_ranks > rank for rank in range(min(int(class_ranks.max()), MAX_CLASS_COUNT))]
    error, *term_errors = (
        sum(_compute_cut_error(values, split) for split in splits) for values in (margins, *matrix.T)
    )
    adjoins = [count_boundary_rows(margins - np.quantile(margins, 1 - split.mean())) > 0 for split in splits]
    return bool(MIN_ERROR_RATIO * error < min(term_errors) and np.mean(adjoins) > 0.5)


def _is_on_grid(margins: FloatArray) -> bool:
    """Return whether the margins take a few evenly spaced values, and so cannot come closer to the boundary."""
    steps = np.diff(np.unique(margins.round(6)))
    return bool(MAX_TERM_COUNT <= len(steps) <= len(margins) / MIN_CLASS_SIZE and np.allclose(steps, steps[0]))


def _select_rows_by_class(in_class: BoolArray) -> IntArray:
    """Return equally many evenly spaced rows inside and outside the class."""
    sides = np.flatnonzero(in_class), np.flatnonzero(~in_class)
    return np.concatenate([rows[np.linspace(0, len(rows) - 1, 2 * MIN_CLASS_SIZE).astype(int)] for rows in sides])


def _measure_error(matrix: FloatArray, coefficients: FloatArray, in_class: BoolArray) -> float:
    return compute_balanced_error(matrix @ coefficients[:-1] + coefficients[-1] > 0, in_class)


def _rank_by_elimination(columns: FloatArray, in_class: BoolArray) -> list[int]:
    """Return column indices, the last to leave a backward elimination first."""
    gram, covariances = columns.T @ columns / len(columns), columns.T @ in_class
    remaining, order = list(range(len(gram))), []
    while remaining:
        inverse = np.linalg.inv(gram[np.ix_(remaining, remaining)] + 1e-9 * np.eye(len(remaining)))
        losses = (inverse @ covariances[remaining]) ** 2 / np.diag(inverse)
        order.append(remaining.pop(int(losses.argmin())))
    return order[::-1]
