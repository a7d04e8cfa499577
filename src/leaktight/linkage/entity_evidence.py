"""Tests of whether the levels of a column are entities, and not merely categories."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from leaktight.linkage.link import EntityEvidence
from leaktight.stats.descriptive import (
    assign_target_strata,
    compute_collision_probability,
    compute_correlation,
    compute_ranks,
    count_distinct,
    demean_by_group,
)
from leaktight.stats.significance import (
    compute_binomial_neg_log_p,
    compute_normal_neg_log_p,
    compute_significance_threshold,
)
from leaktight.tables import FloatArray, IntArray, Sample

_MAX_PAIRS, _MAX_COLUMNS = 600, 100  # Bound the run time.
_MIN_PANEL_LEVELS = 15  # With fewer, a balanced design is as likely to be months or treatments.
# Each ratio is relative to random pairs of rows, which give 1. The margins above 0 allow for recording errors.
_MAX_ATTRIBUTE_MISMATCH_RATIO, _MAX_PANEL_REPEAT_RATIO = 0.1, 0.05
# Separate a target that is a property of the entity from one that is merely associated with the level.
_MAX_CLASS_MISMATCH_RATIO, _MIN_TARGET_CORRELATION = 0.4, 0.7
_MAX_COLLISION_PROBABILITY = 0.1  # A feature counts as continuous if two random rows share its value less often.
_MIN_SIMILARITY, _MIN_SIMILARITY_Z_SCORE = 0.25, 3  # A within-level correlation that is material, and beyond chance.
_MIN_SIMILAR_FEATURES, _MIN_SIMILARITY_LEVELS = 3, 5  # An ordinary category also shifts one or two features.


class EntityTester:
    """Compares pairs of rows that share a level with random pairs of rows."""

    def __init__(self, sample: Sample, features: Sequence[str], seed: int) -> None:
        self._sample = sample
        self._features = [name for name in sorted(features) if sample.columns[name].kind != "vector"][:_MAX_COLUMNS]
        self._threshold = compute_significance_threshold(len(self._features))
        self._permutation = np.random.default_rng(seed).permutation(len(sample))

    def collect_evidence(self, column: str, levels: IntArray) -> EntityEvidence:
        """Test `levels`, the codes derived from `column`, in which -1 is a missing value."""
        left, right = self._pair_rows(levels)
        level_count, target = count_distinct(levels[left]), self._sample.target
        if level_count < 2:
            return EntityEvidence()

        def exclude_column(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(name for name in names if name != column)

        similar = exclude_column(
            self._find_similar_features(left, right) if level_count >= _MIN_SIMILARITY_LEVELS else ()
        )
        min_similar_count = max(len(exclude_column(self._continuous_residuals)) / 2, _MIN_SIMILAR_FEATURES)
        return EntityEvidence(
            exclude_column(self._find_static_attributes(left, right, levels, level_count)),
            similar if len(similar) >= min_similar_count else (),
            exclude_column(self._find_panel_columns(levels) if level_count >= _MIN_PANEL_LEVELS else ()),
            (target.name,) if target and self._has_constant_target(left, right, level_count) else (),
        )

    @cached_property
    def _collision_probabilities(self) -> dict[str, float]:
        return {name: compute_collision_probability(self._sample.get_codes(name) + 1) for name in self._features}

    @cached_property
    def _continuous_residuals(self) -> dict[str, FloatArray]:
        """The codes of each continuous feature, demeaned by the target's strata."""
        sample, strata = self._sample, assign_target_strata(self._sample)
        return {
            name: demean_by_group(np.where((codes := sample.get_codes(name)) < 0, np.nan, codes), strata)
            for name, probability in self._collision_probabilities.items()
            if sample.is_ordered(name) and probability < _MAX_COLLISION_PROBABILITY
        }

    def _pair_rows(self, levels: IntArray) -> tuple[IntArray, IntArray]:
        """Return up to `_MAX_PAIRS` random pairs of rows that share a level."""
        order = self._permutation[np.argsort(levels[self._permutation], kind="stable")]
        left, right = order[:-1], order[1:]
        pairs = np.flatnonzero((levels[left] == levels[right]) & (levels[left] >= 0))
        pairs = pairs[:: -(-len(pairs) // _MAX_PAIRS) or 1]
        return left[pairs], right[pairs]

    def _find_static_attributes(
        self, left: IntArray, right: IntArray, levels: IntArray, level_count: int
    ) -> Iterator[str]:
        """Yield the features that are constant within a level, except for mere aliases of the levels."""
        for name, chance_rate in self._collision_probabilities.items():
            codes = self._sample.get_codes(name)
            match_count = np.sum(codes[left] == codes[right])
            if len(left) - match_count > _MAX_ATTRIBUTE_MISMATCH_RATIO * (1 - chance_rate) * len(left):
                continue
            is_alias = count_distinct(codes[levels >= 0]) == count_distinct(levels[levels >= 0])
            is_measurement = self._sample.is_ordered(name) and level_count >= _MIN_PANEL_LEVELS
            is_significant = compute_binomial_neg_log_p(match_count, len(left), chance_rate) >= self._threshold
            if is_significant and (is_measurement or not is_alias):
                yield name

    def _find_similar_features(self, left: IntArray, right: IntArray) -> Iterator[str]:
        min_correlation = max(_MIN_SIMILARITY, _MIN_SIMILARITY_Z_SCORE / np.sqrt(len(left)))
        for name, residuals in self._continuous_residuals.items():
            if compute_correlation(residuals[left], residuals[right]) >= min_correlation:
                yield name

    def _find_panel_columns(self, levels: IntArray) -> Iterator[str]:
        """Yield the ordered features whose values repeat within a level far less often than chance predicts."""
        is_valid = levels >= 0
        level_sizes = np.bincount(levels[is_valid])
        pair_count = float(level_sizes @ (level_sizes - 1)) / 2
        for name in filter(self._sample.is_ordered, self._features):
            expected_repeats = pair_count * (self._collision_probabilities[name] - 1 / len(levels))
            if self._threshold <= expected_repeats <= len(levels):  # For a Poisson count, -ln P(0) is its mean.
                cells = levels[is_valid] * (len(levels) + 1) + self._sample.get_codes(name)[is_valid] + 1
                if len(cells) - count_distinct(cells) <= _MAX_PANEL_REPEAT_RATIO * expected_repeats:
                    yield name

    def _has_constant_target(self, left: IntArray, right: IntArray, level_count: int) -> bool:
        assert self._sample.target is not None
        y, threshold = self._sample.y, compute_significance_threshold(1)
        if not self._sample.target.has_classes:  # The pairs of one level are dependent, so each level is one trial.
            ranks = compute_ranks(y)
            correlation = compute_correlation(ranks[left], ranks[right])
            neg_log_p = compute_normal_neg_log_p(correlation * level_count**0.5)
            return correlation >= _MIN_TARGET_CORRELATION and neg_log_p >= threshold
        chance_rate = compute_collision_probability(assign_target_strata(self._sample))
        match_rate = float(np.mean(y[left] == y[right]))
        is_significant = compute_binomial_neg_log_p(match_rate * level_count, level_count, chance_rate) >= threshold
        return 1 - match_rate <= _MAX_CLASS_MISMATCH_RATIO * (1 - chance_rate) and bool(is_significant)
