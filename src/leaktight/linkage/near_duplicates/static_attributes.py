"""Rows of an entity that has no id: they are equal in its static attributes, and differ in the other columns."""

from collections.abc import Sequence

import numpy as np

from leaktight.linkage.duplicates import hash_rows
from leaktight.linkage.near_duplicates.neighbors import find_nearest_neighbors
from leaktight.linkage.near_duplicates.pairs import (
    MatchSummary,
    RowLabels,
    RowMatches,
    is_agreement_significant,
    match_by_key,
    select_one_per_cluster,
)
from leaktight.linkage.near_duplicates.points import embed_rows
from leaktight.stats.descriptive import (
    compute_collision_probability,
    compute_correlation,
    count_distinct,
    find_first_occurrences,
)
from leaktight.tables import IntArray, Sample

_MAX_COLUMNS, _MAX_ANCHORS, _MAX_ROWS = 60, 8, 3000  # Bound the run time.
_MAX_COLLISION_PROBABILITY = 1 / 12  # Two random rows share an identifying attribute less often than a birth month.
_MAX_DISTINCT_FRACTION = 0.9  # Of rows. A column with more distinct values barely repeats.
_MIN_ATTRIBUTES = 2  # A single column that repeats is an ordinary category.
_MIN_ENTITIES, _CONTROL_COUNT = 30, 4  # Entities, and controls for each, that the test of label agreement needs.
# A column repeats with the anchor if its match rate within the anchor's levels exceeds the rate across them by an
# absolute margin or, for rare matches, by a factor plus a noise floor.
_MIN_MATCH_MARGIN, _MIN_MATCH_RATIO, _MATCH_NOISE_FLOOR = 0.25, 3, 0.05
_MAX_ADJACENT_CORRELATION = (
    0.98  # Across adjacent levels of the anchor. Above it, a column is computed from the anchor.
)


def match_by_attributes(
    sample: Sample, columns: Sequence[str], queries: IntArray, candidates: IntArray, labels: RowLabels, seed: int
) -> RowMatches | None:
    """Return the `queries` with the static attributes of one of `candidates`, if their labels agree beyond chance."""
    attributes = _find_attributes(sample, columns, candidates[:: len(candidates) // _MAX_ROWS + 1], seed)
    if not _MIN_ATTRIBUTES <= len(attributes) < len(columns):
        return None
    keys = hash_rows(sample, attributes)
    rows, partners = match_by_key(keys, queries, candidates)
    independent = select_one_per_cluster(labels.are_valid(rows) & labels.are_valid(partners), partners)[:_MAX_ROWS]
    if len(independent) < _MIN_ENTITIES:
        return None
    # The attributes may simply be good predictors, so the controls are other entities with similar attributes.
    points, entities = embed_rows(sample, attributes, seed), candidates[find_first_occurrences(keys[candidates])]
    controls = find_nearest_neighbors(points, partners[independent], entities, _CONTROL_COUNT, seed=seed).indices
    agrees = labels.are_equal(rows[independent], partners[independent])
    baseline_rates = labels.are_equal(rows[independent, None], controls).mean(axis=1)
    if not is_agreement_significant(agrees, baseline_rates, test_count=_MAX_ANCHORS):
        return None
    summary = MatchSummary(static_attributes=tuple(attributes)).with_label_agreement(agrees, baseline_rates)
    return RowMatches(rows, partners, summary)


def _find_attributes(sample: Sample, columns: Sequence[str], rows: IntArray, seed: int) -> list[str]:
    """Return the largest set of high-cardinality `columns` that repeat together with one of them, the anchor."""
    column_codes = {name: sample.get_codes(name)[rows] for name in sorted(columns)[:_MAX_COLUMNS]}
    column_codes = {
        name: codes
        for name, codes in column_codes.items()
        if count_distinct(codes) <= _MAX_DISTINCT_FRACTION * len(rows)
        and 0 < compute_collision_probability(codes[codes >= 0]) <= _MAX_COLLISION_PROBABILITY
    }
    anchors = sorted(column_codes, key=lambda name: -count_distinct(column_codes[name]))[:_MAX_ANCHORS]
    return max((_find_repeating_columns(anchor, column_codes, seed) for anchor in anchors), key=len, default=[])


def _find_repeating_columns(anchor: str, column_codes: dict[str, IntArray], seed: int) -> list[str]:
    levels = column_codes[anchor]
    order = np.lexsort((np.random.default_rng(seed).random(len(levels)), levels))
    order = order[levels[order] >= 0]
    is_same_level = np.diff(levels[order]) == 0
    names = {anchor}
    for name, codes in column_codes.items() if is_same_level.any() else ():
        left, right = codes[order][:-1], codes[order][1:]
        is_match = (left == right) & (right >= 0)
        within_rate, across_rate = is_match[is_same_level].mean(), is_match[~is_same_level].mean()
        min_rate = min(across_rate + _MIN_MATCH_MARGIN, _MIN_MATCH_RATIO * across_rate + _MATCH_NOISE_FLOOR)
        correlation = compute_correlation(1.0 * left[~is_same_level], 1.0 * right[~is_same_level])
        if within_rate >= min_rate and correlation < _MAX_ADJACENT_CORRELATION:
            names.add(name)
    return sorted(names)
