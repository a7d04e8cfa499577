"""Evaluate candidates against a model of the remaining features.

A strong feature on an easy task is no leak, so a candidate must predict what the other features cannot. Candidates
are excluded from that model in blocks, so that leaks cannot mask each other.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
lazy from scipy.optimize import isotonic_regression

from leaktight.modeling import ReferenceModel, make_grouped_folds
from leaktight.rules.common.contingency import MAX_DISCRETE_LEVELS
from leaktight.rules.giveaway_feature.candidates import Candidate
from leaktight.rules.giveaway_feature.regions import MIN_NEG_LOG_P
from leaktight.rules.giveaway_feature.thresholds import Thresholds
from leaktight.stats.descriptive import (
    compute_correlation,
    compute_ranks,
    compute_unexplained_variance,
    demean_by_group,
)
from leaktight.stats.linear import compute_balanced_error
from leaktight.stats.significance import compute_binomial_neg_log_p
from leaktight.tables import FloatArray, IntArray, Sample

MAX_ROW_COUNT = 3000  # Bounds the time of a fit. Each class gets an equal part.
FOLD_COUNT = 3
MIN_EQUIVALENT_CORRELATION = 0.7  # Above it, two candidates select the same rows.
EPSILON = 1e-12
MARKER_KINDS = ("missing", "default", "flag")  # Regions that were not searched for, and are typical of leaks.

type Verdict = Literal["suspect", "note"]


@dataclass(frozen=True, eq=False)
class Comparison:
    """How a candidate compares with the other features. `Thresholds` defines the ratios."""

    candidate: Candidate
    other_error: float  # Measured as `candidate.error` is.
    error_ratio: float
    dependence: float = 0.0
    neg_log_p: float = np.inf  # Of the region's purity, given the other features.
    gain: float = 1.0
    difficulty: float = 1.0


def evaluate_candidates(
    sample: Sample, candidates: Sequence[Candidate], features: Collection[str], seed: int, thresholds: Thresholds
) -> list[tuple[Comparison, Verdict]]:
    """Return at most one verdict per column, from at most two cross-validated models.

    The first excludes only the strongest candidates: if the task stays easy without them, they are legitimate. If one
    of them is a suspect, the second model excludes all candidates.
    """
    verdicts: dict[str, tuple[Comparison, Verdict]] = {}
    comparisons: list[Comparison] = []
    rows, block = _select_rows(sample, seed), _select_block(sample, candidates, thresholds.max_block_size)
    while block:
        predictions = _predict_without(sample.select_rows(rows), features, block, seed)
        results = (_compare_candidate(candidate, rows, predictions, sample.y[rows]) for candidate in block)
        comparisons = sorted(filter(None, results), key=lambda result: (result.candidate.error, -result.gain))
        for comparison in comparisons:
            name, verdict = comparison.candidate.name, get_verdict(comparison, thresholds)
            if verdict and (name not in verdicts or (verdicts[name][1], verdict) == ("note", "suspect")):
                verdicts[name] = comparison, verdict
        has_suspect = any(verdict == "suspect" for _, verdict in verdicts.values())
        block = list(candidates) if has_suspect and len(block) < len(candidates) else []
    # A marker of the same rows as a suspect is one too, even if a column that is no candidate masks it.
    suspects = [comparison.candidate for comparison, verdict in verdicts.values() if verdict == "suspect"]
    for comparison in comparisons:
        candidate = comparison.candidate
        is_marker = candidate.region and candidate.region.kind in MARKER_KINDS
        if is_marker and any(_has_same_rows(candidate, suspect) for suspect in suspects):
            verdicts.setdefault(candidate.name, (comparison, "suspect"))
    return list(verdicts.values())


def get_verdict(comparison: Comparison, thresholds: Thresholds) -> Verdict | None:
    """Return None for a legitimate feature.

    A legitimate feature is right on the rows that the other features find easy. A column that is set after the outcome
    is right or wrong independently of them.
    """
    candidate = comparison.candidate
    if candidate.region is None:
        return "suspect" if comparison.error_ratio >= thresholds.min_error_ratio else None
    is_absence = candidate.region.kind in ("missing", "default")
    if is_absence and candidate.error <= (
        thresholds.max_copy_error if candidate.is_pure else thresholds.max_exact_error
    ):
        return "suspect"  # A field that is empty for just one class is no accident, however easy the task.
    is_marker = candidate.region.kind in MARKER_KINDS
    min_difficulty, min_error_ratio = thresholds.min_difficulty, thresholds.min_error_ratio
    if comparison.dependence <= thresholds.max_dependence:
        min_difficulty = 0 if is_marker else min_difficulty / 2
        min_error_ratio = thresholds.min_independent_error_ratio
    is_accurate = candidate.is_pure or comparison.error_ratio >= min_error_ratio
    if not is_accurate or comparison.difficulty < min_difficulty or comparison.neg_log_p < MIN_NEG_LOG_P:
        return None
    min_gain = thresholds.min_marker_gain if is_marker else thresholds.min_value_gain
    return "suspect" if comparison.gain >= min_gain else "note"


def _compare_candidate(
    candidate: Candidate, rows: IntArray, predictions: FloatArray, y: FloatArray
) -> Comparison | None:
    """Compare `candidate` with `predictions` of `y`, which are both given on `rows` only."""
    estimate, actual = candidate.estimate[rows] * 1.0, candidate.actual[rows] * 1.0
    if not np.ptp(actual) or not estimate.any():
        return None
    task_fraction = 1.0
    if predictions.ndim == 2:
        is_class = y[:, None] == np.arange(predictions.shape[1])
        total_error = np.sum((is_class - predictions) ** 2) + EPSILON
        predictions = predictions @ (actual @ is_class / is_class.sum(axis=0).clip(1))
        # One class against the rest is the whole of a binary task, and a part of any other.
        task_fraction = min(1, 2 * np.sum((actual - predictions) ** 2) / total_error)
    elif compute_correlation(actual, y) < 0:
        predictions = -predictions
    if candidate.region is None:
        other_error = compute_unexplained_variance(actual, predictions)
        return Comparison(candidate, other_error, other_error / max(candidate.error, EPSILON))
    probabilities, inside, labels = _calibrate_scores(predictions, actual), estimate > 0, actual.astype(np.int64)
    other_errors, own_errors = (actual - probabilities) ** 2, demean_by_group(actual, inside * 1) ** 2
    expected_rate = probabilities[inside].mean()
    residuals = demean_by_group(estimate, labels), demean_by_group(compute_ranks(predictions), labels)
    return Comparison(
        candidate,
        other_error=compute_balanced_error(probabilities > actual.mean(), actual > 0),
        error_ratio=other_errors.sum() / (own_errors.sum() + EPSILON),
        # Less two standard errors, so that chance does not clear a leak in a small table.
        dependence=compute_correlation(*residuals) - 2 / np.sqrt(len(rows)),
        neg_log_p=float(compute_binomial_neg_log_p(actual[inside].sum(), inside.sum(), expected_rate)),
        gain=(other_errors - own_errors)[inside].sum() / (other_errors.sum() + EPSILON) * task_fraction,
        difficulty=(1 - expected_rate) / (1 - actual.mean()),
    )


def _select_rows(sample: Sample, seed: int) -> IntArray:
    assert sample.target is not None
    labels = (sample.y * sample.target.has_classes).astype(np.int64)
    sizes = np.bincount(labels)
    rates = MAX_ROW_COUNT / np.count_nonzero(sizes) / sizes[labels]
    return np.flatnonzero(np.random.default_rng(seed).random(len(sample)) < rates)


def _select_block(sample: Sample, candidates: Sequence[Candidate], size: int) -> list[Candidate]:
    """Return the first `size` distinct candidates, their equivalents, and the other candidates of their columns."""
    leaders: list[Candidate] = []
    keys: set[tuple[str, str | None]] = set()
    for candidate in candidates:
        if (candidate.name, candidate.word) in keys:
            continue
        is_equivalent = any(_is_equivalent(sample, candidate, leader) for leader in leaders)
        if is_equivalent or len(leaders) < size:
            keys.add((candidate.name, candidate.word))
            leaders += [] if is_equivalent else [candidate]
    return [candidate for candidate in candidates if (candidate.name, candidate.word) in keys]


def _is_equivalent(sample: Sample, candidate: Candidate, leader: Candidate) -> bool:
    """Return whether `candidate` selects the rows of `leader`, or encodes some levels of its column."""
    estimate, codes = candidate.estimate * 1.0, sample.get_codes(leader.name) + 1
    is_encoding = codes.max() <= MAX_DISCRETE_LEVELS and not demean_by_group(estimate, codes).any()
    return bool(is_encoding) or _has_same_rows(candidate, leader)


def _has_same_rows(left: Candidate, right: Candidate) -> bool:
    return abs(compute_correlation(left.estimate * 1.0, right.estimate * 1.0)) >= MIN_EQUIVALENT_CORRELATION


def _predict_without(sample: Sample, features: Collection[str], block: Sequence[Candidate], seed: int) -> FloatArray:
    """Return out-of-fold predictions. A text loses only the words in `block`, and keeps its others."""
    for name, word in {(candidate.name, candidate.word) for candidate in block if candidate.word}:
        texts = sample.get_series(name).str.replace_all(rf"(?i)\b{pl.escape_regex(word)}\b", "")
        sample = replace(sample, table=sample.table.with_columns(texts))
    excluded = {candidate.name for candidate in block if not candidate.word}
    folds = make_grouped_folds(np.arange(len(sample)), FOLD_COUNT, seed)
    return ReferenceModel(seed=seed).predict_out_of_fold(sample, sorted(set(features) - excluded), folds)


def _calibrate_scores(scores: FloatArray, actual: FloatArray) -> FloatArray:
    """Return the rate of `actual` as a monotone function of `scores`."""
    _, level, sizes = np.unique(scores, return_inverse=True, return_counts=True)
    return np.asarray(isotonic_regression(np.bincount(level, actual) / sizes, weights=sizes).x[level])
