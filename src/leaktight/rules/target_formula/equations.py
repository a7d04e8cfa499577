"""A numeric target that is a weighted sum of a few terms, or a product of their powers.

The test is exactness on many rows, not a high R²: a fee or a missing term changes the other rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leaktight.rules.common.contingency import MAX_DISCRETE_LEVELS
from leaktight.rules.common.messages import format_target
from leaktight.rules.common.precision import Precision
from leaktight.rules.target_formula.terms import (
    MAX_SEARCH_ROW_COUNT,
    Formula,
    TermSpace,
    add_compound_terms,
    create_term_spaces,
    sample_points,
)
from leaktight.stats.descriptive import compute_unexplained_variance, count_distinct
from leaktight.stats.linear import standardize_columns
from leaktight.tables import BoolArray, FloatArray, Sample

MAX_TERM_COUNT = 12  # More terms than this are a model, not a definition.
MAX_FACTOR_COUNT = 10  # Terms per scale from which products and rates are formed.
MIN_EXACT_FRACTION = 0.15  # Of the rows, for a formula to be reported.
MIN_PROOF_FRACTION = 0.9  # Of the rows, for a formula to be a `leak`.
MIN_EXACT_RATIO = 5  # Exact rows per near miss, and per row that is exact by chance.
MIN_DISTINCT_ROW_COUNT = 10  # Distinct exact rows, beyond two per coefficient.
MAX_APPROXIMATE_VARIANCE = 0.01  # Of the target, left unexplained by an approximate difference or total.
MAX_WEAK_TERM_VARIANCE = 0.3  # Of the target, explained by either term of such a difference alone.
SMALL_RESIDUAL = 0.05  # Relative to the target's median absolute deviation.
FLOAT_TOLERANCE = 1e-6  # Relative to the same.
MIN_RETAINED_FRACTION = 0.98  # Of the exact rows, after an unnecessary term is removed.
NEAR_MISS_WIDTH = 4  # In tolerances.


def find_equation(sample: Sample, features: Sequence[str]) -> Formula | None:
    """Return the simplest formula that holds on the most rows."""
    assert sample.target is not None
    y, prefix = sample.get_values(sample.target.name), format_target(sample)
    linear, logarithmic = create_term_spaces(sample, features)
    spaces = [space for space in (linear, logarithmic) if space.terms]
    best = _select_best(formula for space in spaces for formula in _search_space(space, y, prefix))
    if not spaces or (best and best.is_proof):
        return best
    factors = {
        term.text: term
        for space in spaces
        for term in space.select_terms(space.scale_values(y), MAX_FACTOR_COUNT)
        if sample.columns[term.columns[0]].kind == "number" and not term.is_composite_date
    }
    for space in reversed(spaces):
        # So many terms can fit a subset of the rows by chance, so only a proof counts.
        compound = add_compound_terms(space, [factors[text] for text in sorted(factors)])
        formula = _select_best(_search_space(compound, y, prefix))
        if formula and formula.is_proof:
            return formula
    return best or _find_approximate_difference(linear, y, prefix) or _find_approximate_total(linear, y, prefix)


@dataclass(frozen=True, eq=False)
class _System:
    """Coefficients come with the constant last. Rounding moved each value by at most its error."""

    matrix: FloatArray
    y: FloatArray
    matrix_errors: FloatArray
    y_errors: FloatArray
    spread: float
    allows_rounding: bool = True

    def select_rows(self, rows: slice | BoolArray) -> _System:
        matrix, matrix_errors = self.matrix[rows], self.matrix_errors[rows]
        return replace(self, matrix=matrix, y=self.y[rows], matrix_errors=matrix_errors, y_errors=self.y_errors[rows])

    def find_solutions(self) -> Iterator[tuple[FloatArray, float, bool]]:
        """Yield coefficients, the fraction of exact rows, and whether the tolerance is small."""
        rows = slice(None, None, -(-len(self.y) // MAX_SEARCH_ROW_COUNT))
        subset = self.select_rows(rows)
        for initial in (subset.fit_robustly(), subset.fit_unit_coefficients()):
            for system in (replace(self, allows_rounding=False), self):
                subset = system.select_rows(rows)
                if not subset.is_significant(initial):
                    continue
                coefficients = subset.add_sparse_terms(subset.prune_terms(initial))
                coefficients = subset.round_coefficients(coefficients)
                term_count = np.count_nonzero(coefficients[:-1])
                if 0 < term_count <= MAX_TERM_COUNT and system.is_significant(coefficients):
                    tolerance = np.median(system.compute_tolerance(coefficients))
                    fraction = float(system.find_exact_rows(coefficients).mean())
                    yield coefficients, fraction, bool(tolerance <= SMALL_RESIDUAL * self.spread)

    def compute_residuals(self, coefficients: FloatArray) -> FloatArray:
        return np.asarray(self.y - self.matrix @ coefficients[:-1] - coefficients[-1])

    def compute_tolerance(self, coefficients: FloatArray) -> FloatArray:
        rounding = self.y_errors + self.matrix_errors @ np.abs(coefficients[:-1])
        return np.asarray(rounding * self.allows_rounding + FLOAT_TOLERANCE * self.spread)

    def find_exact_rows(self, coefficients: FloatArray) -> BoolArray:
        return np.abs(self.compute_residuals(coefficients)) <= self.compute_tolerance(coefficients)

    def is_significant(self, coefficients: FloatArray) -> bool:
        """Return whether exact rows are many, varied, and far more than chance and near misses."""
        residuals, tolerance = self.compute_residuals(coefficients), self.compute_tolerance(coefficients)
        exact = np.abs(residuals) <= tolerance
        if exact.mean() < MIN_EXACT_FRACTION or count_distinct(self.y[exact]) <= 3:
            return False
        near = ~exact & (np.abs(residuals) <= NEAR_MISS_WIDTH * np.maximum(tolerance, self.y_errors))
        by_chance = np.abs(np.roll(self.y, len(exact) // 2) - self.y + residuals) <= tolerance
        # Small counts often agree by chance, but never on nearly all rows.
        by_chance &= self.allows_rounding or exact.mean() < MIN_PROOF_FRACTION
        distinct_count = len(np.unique(self.matrix[exact][:, coefficients[:-1] != 0], axis=0))
        return bool(
            exact.sum() >= MIN_EXACT_RATIO * max(near.sum(), by_chance.sum())
            and distinct_count >= 2 * np.count_nonzero(coefficients) + MIN_DISTINCT_ROW_COUNT
        )

    def fit_least_squares(self, is_used: BoolArray, weights: FloatArray) -> FloatArray:
        """Large values are weighted down, so that a few of them cannot determine the fit."""
        root = np.sqrt(weights) / (np.abs(self.y - np.median(self.y)) + 3 * self.spread)
        root /= root.max()
        columns, means, scales = standardize_columns(self.matrix[:, is_used])
        design = np.column_stack([columns, np.ones(len(columns))]) * root[:, None]
        solution = np.linalg.lstsq(design, self.y * root, rcond=1e-10)[0]
        coefficients = np.zeros(len(is_used) + 1)
        coefficients[:-1][is_used] = solution[:-1] / scales
        coefficients[-1] = solution[-1] - solution[:-1] / scales @ means
        return coefficients

    def fit_robustly(self) -> FloatArray:
        """Reweight towards least absolute residuals, then towards the rows that fit best."""
        is_used = np.ones(self.matrix.shape[1], bool)
        coefficients = self.fit_least_squares(is_used, np.ones(len(self.y)))
        for power in [1] * 8 + [2] * 15:
            errors = np.abs(self.compute_residuals(coefficients))
            floor = np.quantile(errors, MIN_EXACT_FRACTION) + 1e-12 * self.spread
            if power == 2 and floor > SMALL_RESIDUAL * self.spread:
                break
            coefficients = self.fit_least_squares(is_used, (errors + floor) ** -power)
        return coefficients

    def fit_unit_coefficients(self) -> FloatArray:
        """Find `a`, `a + b` or `a - b` with the most frequent offset, which a fit would smooth over."""
        count = self.matrix.shape[1]
        identity, (left, right) = np.eye(count), np.triu_indices(count, 1)
        differences = identity[left] - identity[right]
        slopes = np.vstack([identity, identity[left] + identity[right], differences, -differences])
        rows = slice(None, None, -(-len(self.y) // 300))
        offsets = np.sort(self.y[rows] - slopes @ self.matrix[rows].T)
        window = int(MIN_EXACT_FRACTION * offsets.shape[1])
        widths = (offsets[:, window:] - offsets[:, :-window]).clip(FLOAT_TOLERANCE * self.spread)
        best, start = np.unravel_index(widths.argmin(), widths.shape)
        return np.append(slopes[best], offsets[best, start + window // 2])

    def prune_terms(self, coefficients: FloatArray) -> FloatArray:
        """Remove each term, the smallest first, whose removal leaves nearly all exact rows exact."""
        is_used = coefficients[:-1] != 0
        sizes = np.abs(coefficients[:-1]) * self.matrix.std(axis=0)
        for index in np.argsort(sizes, kind="stable")[np.sum(~is_used) :]:
            exact, is_used[index] = self.find_exact_rows(coefficients), False
            pruned = self.fit_least_squares(is_used, exact / self.compute_tolerance(coefficients) ** 2)
            if self.find_exact_rows(pruned).sum() >= MIN_RETAINED_FRACTION * exact.sum():
                coefficients = pruned
            else:
                is_used[index] = True
        return coefficients

    def add_sparse_terms(self, coefficients: FloatArray) -> FloatArray:
        """Add the terms that are 0 on the exact rows, as a tip is on a cash fare."""
        for index in np.flatnonzero(coefficients[:-1] == 0):
            values, exact = self.matrix[:, index], self.find_exact_rows(coefficients)
            missed = ~exact & (values != 0)
            if not (window := int(missed.sum() * MIN_EXACT_FRACTION)):
                continue
            ratios = np.sort(self.compute_residuals(coefficients)[missed] / values[missed])
            extended = coefficients.copy()
            extended[index] = ratios[np.argmin(ratios[window:] - ratios[:-window]) + window // 2]
            now_exact = self.find_exact_rows(extended)
            is_varied = count_distinct(values[now_exact & missed]) >= MIN_DISTINCT_ROW_COUNT / 2
            if is_varied and now_exact.sum() >= exact.sum() + window:
                coefficients = extended
        return coefficients

    def round_coefficients(self, coefficients: FloatArray) -> FloatArray:
        """Return the same formula in the fewest significant digits that fit as many rows."""
        exact = self.find_exact_rows(coefficients)
        for digits in range(1, 5):
            slopes = np.array([float(f"{slope:.{digits}g}") for slope in coefficients[:-1]])
            for constant in (0, np.median((self.y - self.matrix @ slopes)[exact])):
                if self.find_exact_rows(rounded := np.append(slopes, constant)).sum() >= exact.sum():
                    return rounded
        return coefficients


def _search_space(space: TermSpace, y: FloatArray, prefix: str) -> Iterator[Formula]:
    # A constant fits the rows that hold the target's default value, so those prove nothing.
    _, level, sizes = np.unique(y, return_inverse=True, return_counts=True)
    is_informative = (sizes[level] <= len(y) / 3) & (y != 0)
    if is_informative.sum() < 2 * MIN_DISTINCT_ROW_COUNT:
        return
    scaled = space.scale_values(y)
    terms = space.select_terms(np.where(is_informative, scaled, np.nan))
    matrix = space.build_matrix(terms)
    errors = np.column_stack([_compute_rounding_error(space, term.values) for term in terms])
    spread = float(np.median(np.abs(scaled[is_informative] - np.median(scaled[is_informative]))))
    if not spread or not np.isfinite(matrix.std(axis=0) + scaled.std()).all():
        return
    system = _System(matrix, scaled, errors, _compute_rounding_error(space, y), spread)
    for coefficients, fraction, is_precise in system.select_rows(is_informative).find_solutions():
        used = np.flatnonzero(coefficients[:-1])
        slopes, used_terms = coefficients[used], [terms[index] for index in used]
        if space.is_logarithmic and space.is_compound and np.any(np.abs(slopes).round(2) != 1):
            continue  # With free powers, a column and its rates can draw any curve.
        computed = matrix @ coefficients[:-1] + coefficients[-1]
        computed = np.exp(computed.clip(max=700)) * np.sign(y) if space.is_logarithmic else computed
        # Under coarse rounding, free coefficients can fit a strong but legitimate relation.
        is_proof = fraction >= MIN_PROOF_FRACTION and (is_precise or not np.any(slopes.round(2) % 1))
        text = f"{prefix} = {space.format_formula(used_terms, slopes, coefficients[-1])}"
        yield Formula(used_terms, text, fraction, is_proof, sample_points(computed, y))


def _select_best(formulas: Iterable[Formula]) -> Formula | None:
    """Of those that hold on as many rows, the first is the simplest."""
    return max(formulas, key=lambda formula: round(formula.fraction or 0, 2), default=None)


def _compute_rounding_error(space: TermSpace, values: FloatArray) -> FloatArray:
    """Return half of the last decimal, on the scale of `space`. A few codes are not rounded."""
    sizes = np.abs(np.nan_to_num(values))
    if count_distinct(sizes) <= MAX_DISCRETE_LEVELS:
        return np.zeros(len(sizes))
    error = Precision.from_values(sizes).compute_max_error(sizes)
    if not space.is_logarithmic:
        return error
    divisors: FloatArray = np.where(sizes > 0, sizes, np.inf)
    return error / divisors


def _find_approximate_difference(space: TermSpace, y: FloatArray, prefix: str) -> Formula | None:
    """Find two terms, such as a start and an end, that give `y` together and not alone."""
    if len(space.terms) < 2 or len(y) < 5 * MIN_DISTINCT_ROW_COUNT:
        return None
    pair = space.select_terms(y, 2)
    columns, means, scales = standardize_columns(space.build_matrix(pair))
    if any(1 - compute_unexplained_variance(y, column) > MAX_WEAK_TERM_VARIANCE for column in columns.T):
        return None
    slopes = np.linalg.lstsq(columns, y - y.mean())[0]
    computed = columns @ slopes + y.mean()
    if compute_unexplained_variance(y, computed) > MAX_APPROXIMATE_VARIANCE:
        return None
    text = space.format_formula(pair, slopes / scales, y.mean() - slopes / scales @ means)
    return Formula(pair, f"{prefix} is approximately {text}", None, False, sample_points(computed, y))


def _find_approximate_total(space: TermSpace, y: FloatArray, prefix: str) -> Formula | None:
    """Find non-negative terms whose plain sum is nearly `y`, as the parts of a total are if one is not recorded."""
    terms = [term for term in space.terms if np.nanmin(term.values) >= 0]
    if len(terms) < 2 or len(y) < 5 * MIN_DISTINCT_ROW_COUNT:
        return None
    terms = replace(space, terms=terms).select_terms(y)
    matrix, remainder = space.build_matrix(terms), y
    used: list[int] = []
    while not np.mean(remainder**2) <= MAX_APPROXIMATE_VARIANCE * np.var(y):
        deviations = (remainder[:, None] - matrix).std(axis=0)
        deviations[used] = np.inf
        index = int(deviations.argmin())
        if len(used) == MAX_TERM_COUNT or not deviations[index] < remainder.std():
            return None
        remainder, used = remainder - matrix[:, index], [*used, index]
    if not used or compute_unexplained_variance(y, matrix[:, used[0]]) <= MAX_APPROXIMATE_VARIANCE:
        return None  # The largest part alone is a noisy copy, and the others only fill its offset.
    parts = [terms[index] for index in sorted(used)]
    text = f"{prefix} is approximately {space.format_formula(parts, np.ones(len(parts)))}"
    return Formula(parts, text, None, False, sample_points(y - remainder, y)) if len(parts) > 1 else None
