"""Find formulas in turn, and tell their outcome terms from those that may be known beforehand."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from leaktight.core import Finding
from leaktight.core.formatting import format_names
from leaktight.cost import Detection, Mitigation
from leaktight.rules.common.messages import format_availability_question, format_drop_fix, format_percent
from leaktight.rules.target_formula.conditions import find_condition
from leaktight.rules.target_formula.equations import MAX_WEAK_TERM_VARIANCE, find_equation
from leaktight.rules.target_formula.terms import Formula
from leaktight.stats.descriptive import compute_correlation, compute_ranks, compute_univariate_score, count_distinct
from leaktight.tables import Sample

MAX_FORMULA_COUNT = 5  # Bounds the time.
MAX_HARMLESS_TERM_VARIANCE = 0.05  # Of the target, explained by a term alone that can stay.
MIN_ALIAS_CORRELATION = 0.9999  # Of the values and of the ranks of one quantity in two units.


def detect_target_formulas(
    rule_name: str, sample: Sample, features: Sequence[str], trusted_features: Collection[str]
) -> Iterator[Detection]:
    """Search again without each formula's outcome terms. `trusted_features` may be terms, but are not reported."""
    trusted_features = set(trusted_features)
    for _ in range(MAX_FORMULA_COUNT):
        if (formula := _find_formula(sample, features)) is None:
            return
        # A date that is held as year, month and day is a planned one, unless all terms are such dates.
        terms = [term for term in formula.terms if not term.is_composite_date] or formula.terms
        names = list(dict.fromkeys(name for term in terms for name in term.columns if name not in trusted_features))
        if not names:
            return
        outcomes = _select_outcome_terms(sample, names)
        retained = [name for name in names if name not in outcomes]
        others = [name for name in features if name not in names and name not in trusted_features]
        aliases = _find_aliases(sample, outcomes, others)
        yield _build_detection(rule_name, formula, outcomes, retained, aliases)
        features = [name for name in features if name not in outcomes + aliases]
        trusted_features |= {*retained, *_find_aliases(sample, retained, others)}


def _find_formula(sample: Sample, features: Sequence[str]) -> Formula | None:
    assert sample.target is not None
    is_numeric = sample.is_ordered(sample.target.name) and sample.target.task != "binary"
    formula = find_equation(sample, features) if is_numeric else None
    return formula or (find_condition(sample, features) if sample.target.has_classes else None)


def _select_outcome_terms(sample: Sample, names: list[str]) -> list[str]:
    """Return the terms that predict the target alone. Without them, the others are harmless.

    If all terms are weak, an actual value is told from a planned one by having over twice as many distinct values.
    """
    scores = {name: compute_univariate_score(sample, name)[0] for name in names}
    if max(scores.values()) > MAX_WEAK_TERM_VARIANCE:
        return [name for name in names if scores[name] > MAX_HARMLESS_TERM_VARIANCE]
    counts = {name: count_distinct(sample.get_codes(name)) for name in names}
    return [name for name in names if counts[name] >= max(counts.values()) / 2]


def _find_aliases(sample: Sample, names: Sequence[str], others: Sequence[str]) -> list[str]:
    """Return those of `others` that hold one of `names` in another unit."""

    def is_alias(left_name: str, right_name: str) -> bool:
        left, right = sample.get_values(left_name), sample.get_values(right_name)
        return bool(
            abs(compute_correlation(left, right)) > MIN_ALIAS_CORRELATION
            and abs(compute_correlation(compute_ranks(left), compute_ranks(right))) > MIN_ALIAS_CORRELATION
            and np.sum(~np.isnan(left + right)) > np.sum(~np.isnan(right)) / 2
        )

    numeric_others = (other for other in others if sample.columns[other].kind == "number")
    return [other for other in numeric_others if any(is_alias(other, name) for name in names)]


def _build_detection(
    rule_name: str, formula: Formula, outcomes: list[str], retained: list[str], aliases: list[str]
) -> Detection:
    message = formula.text + (f", on {format_percent(formula.fraction)} of rows." if formula.fraction else ".")
    if aliases:
        message += f" {format_names(aliases)} can replace a term."
    dropped = outcomes + aliases
    fix = format_drop_fix(dropped)
    if retained:
        fix += f" {format_names(retained)} can then stay, if known at the time of prediction."
    elif len(outcomes) > 1:
        fix += " To keep a term that is known beforehand, name it with `--available`."
    finding = Finding(
        rule_name,
        "leak" if formula.is_proof else "suspect",
        message,
        fix,
        question=None if formula.is_proof else format_availability_question(dropped),
        columns=(*dropped, *retained),
        evidence={"formula": formula.text, "share": formula.fraction, "fit": formula.points, "outcome_terms": dropped},
    )
    return Detection(finding, Mitigation(drop_columns=tuple(dropped)))
