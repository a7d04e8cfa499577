"""The terms that a formula may use, on a linear or a logarithmic scale, and its notation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice, product

import numpy as np

from leaktight.stats.linear import standardize_columns
from leaktight.tables import FloatArray, IntArray, Sample

SECONDS_PER_DAY = 86_400
MAX_SEARCH_ROW_COUNT = 1500  # A formula is searched on these rows, then verified on all.
MAX_SHORTLIST_LENGTH = 24
MAX_PAIRED_TERM_COUNT = 1500  # All pairs are scored from one correlation matrix.
MAX_COMPOSITE_DATE_COUNT = 8
PLOT_POINT_COUNT = 300
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


@dataclass(frozen=True, eq=False)
class Term:
    """A column, or a simple function of a few."""

    columns: tuple[str, ...]
    text: str
    values: FloatArray
    is_composite_date: bool = False


@dataclass(frozen=True, eq=False)
class Formula:
    """`fraction` is that of the rows on which it holds, or None if it is only approximate.

    `points` pairs its value with the target's, for a plot.
    """

    terms: Sequence[Term]
    text: str
    fraction: float | None
    is_proof: bool
    points: list[list[float]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class TermSpace:
    """A missing value counts as 0 in a sum and as 1 in a product."""

    terms: Sequence[Term]
    is_logarithmic: bool
    is_compound: bool = False

    def scale_values(self, values: FloatArray) -> FloatArray:
        if not self.is_logarithmic:
            return np.nan_to_num(values)
        return np.log(np.where(np.abs(values) > 0, np.abs(values), 1))

    def build_matrix(self, terms: Sequence[Term], rows: slice | IntArray = slice(None)) -> FloatArray:
        return np.column_stack([self.scale_values(term.values[rows]) for term in terms])

    def select_terms(self, y: FloatArray, max_count: int = MAX_SHORTLIST_LENGTH) -> list[Term]:
        """Select terms that explain `y` together: the best pair, then forward selection."""
        rows = np.flatnonzero(~np.isnan(y))
        rows = rows[:: -(-len(rows) // MAX_SEARCH_ROW_COUNT)]
        y = y[rows]
        count = max(2, min(max_count, len(y) // 8))
        if len(self.terms) <= count:
            return list(self.terms)
        columns, y = standardize_columns(self.build_matrix(self.terms, rows))[0], y - y.mean()
        pair = _find_best_pair(columns, y)
        # Covariances with `y` and squared norms, after projecting out the selected columns.
        covariances, norms = y @ columns, np.einsum("ij,ij->j", columns, columns)
        basis = np.empty((0, len(y)))
        selected: list[int] = []
        while len(selected) < count:
            gains = covariances**2 / (norms.clip(0) + 1e-9)
            gains[selected] = -1
            selected.append(pair.pop() if pair else int(gains.argmax()))
            direction = columns[:, selected[-1]] - basis @ columns[:, selected[-1]] @ basis
            direction /= np.linalg.norm(direction) + 1e-6
            projections, basis = direction @ columns, np.vstack([basis, direction])
            covariances, norms = covariances - projections * (direction @ y), norms - projections**2
        return [self.terms[index] for index in sorted(set(selected))]

    def format_formula(self, terms: Sequence[Term], slopes: FloatArray, constant: float = 0) -> str:
        parts = []
        for slope, term in sorted(zip(slopes, terms, strict=True), key=lambda pair: pair[0] < 0):
            size, is_negative = f"{abs(slope):.4g}", bool(slope < 0)
            if self.is_logarithmic:
                parts.append(f" {'*/'[is_negative]} {term.text}" + f"^{size}" * (size != "1"))
            else:
                parts.append(f" {'+-'[is_negative]} " + f"{size} * " * (size != "1") + term.text)
        if self.is_logarithmic:
            return (f"{np.exp(constant):.4g}" + "".join(parts)).removeprefix("1 * ")
        parts += [f" {'+-'[int(constant < 0)]} {abs(constant):.4g}"] if constant else []
        return "".join(parts).removeprefix(" + ").strip()


def create_term_spaces(sample: Sample, features: Sequence[str]) -> tuple[TermSpace, TermSpace]:
    """Return the terms for sums and those for products."""
    numbers = [
        Term((name,), f"`{name}`", sample.get_values(name))
        for name in sorted(features)
        if sample.columns[name].kind == "number"
    ]
    dates = [
        Term((name,), f"days(`{name}`)", sample.get_values(name) / SECONDS_PER_DAY)
        for name in sorted(features)
        if sample.columns[name].kind == "date"
    ]
    numbers, dates = (
        [term for term in terms if np.fmax.reduce(term.values) > np.fmin.reduce(term.values)]
        for terms in (numbers, dates)
    )
    dates += islice(_build_composite_dates(sample, features, numbers), MAX_COMPOSITE_DATE_COUNT)
    positives = [term for term in numbers if np.mean(term.values > 0) > 0.5]
    return TermSpace(numbers + dates, is_logarithmic=False), TermSpace(positives, True)


def add_compound_terms(space: TermSpace, factors: Sequence[Term]) -> TermSpace:
    """Add products to a sum (price times quantity), or sums and rates to a product (a discount)."""
    terms = list(space.terms)
    for left, right in combinations(factors, 2):
        text, values = f"{left.text} * {right.text}", left.values * right.values
        if space.is_logarithmic:
            text, values = f"({left.text} + {right.text})", left.values + right.values
        if not np.isinf(values).any():
            terms.append(Term(left.columns + right.columns, text, values))
    for term in factors if space.is_logarithmic else ():
        if np.nanmin(term.values) >= 0 and (high := np.nanmax(term.values)) < 100:
            rate, text = (term.values, term.text) if high < 1 else (term.values / 100, f"{term.text}%")
            terms.append(Term(term.columns, f"(1 - {text})", 1 - rate))
            terms.append(Term(term.columns, f"(1 + {text})", 1 + rate))
    return replace(space, terms=terms, is_compound=True)


def sample_points(computed: FloatArray, actual: FloatArray) -> list[list[float]]:
    step = -(-len(actual) // PLOT_POINT_COUNT)
    return list(np.column_stack([computed, actual])[::step].tolist())


def _build_composite_dates(sample: Sample, features: Sequence[str], numbers: list[Term]) -> Iterator[Term]:
    """Yield the dates that a year, a month and a day column form. Months may be English names."""

    def select_integers(low: int, high: int, min_maximum: int) -> list[Term]:
        return [
            term
            for term in numbers
            if sample.get_series(term.columns[0]).dtype.is_integer()
            and low <= np.nanmin(term.values)
            and min_maximum <= np.nanmax(term.values) <= high
        ]

    years, months = select_integers(1900, 2100, 1900), select_integers(1, 12, 1)
    for name in sorted(features) if years else ():
        if sample.columns[name].kind == "category":
            prefixes = sample.get_series(name).str.slice(0, 3).str.to_lowercase()
            if prefixes.drop_nulls().is_in(MONTHS).all():
                month_numbers = prefixes.replace_strict(MONTHS, range(1, 13), default=None)
                months.insert(0, Term((name,), f"`{name}`", month_numbers.to_numpy() * 1.0))
    for year, month, day in product(years, months, select_integers(1, 31, 28)):
        month_indices = (year.values - 1970) * 12 + month.values - 1
        starts = np.nan_to_num(month_indices).astype("int64").astype("datetime64[M]")
        start_days, end_days = (
            dates.astype("datetime64[D]").astype(np.float64) for dates in (starts, starts + np.timedelta64(1, "M"))
        )
        values = np.where(np.isnan(month_indices), np.nan, start_days + day.values - 1)
        if not np.any(values >= end_days):  # A 30 February shows that the columns are unrelated.
            text = f"days({year.text}, {month.text}, {day.text})"
            yield Term(year.columns + month.columns + day.columns, text, values, True)


def _find_best_pair(columns: FloatArray, y: FloatArray) -> list[int]:
    covariances = y @ columns
    indices = np.argsort(-np.abs(covariances), kind="stable")[:MAX_PAIRED_TERM_COUNT]
    correlations = columns[:, indices].T @ columns[:, indices] / len(y)
    left, right = covariances[indices, None], covariances[None, indices]
    explained = (left**2 + right**2 - 2 * correlations * left * right) / (1 - correlations**2 + 1e-6)
    np.fill_diagonal(explained, 0)
    return [int(indices[index]) for index in np.unravel_index(explained.argmax(), explained.shape)]
