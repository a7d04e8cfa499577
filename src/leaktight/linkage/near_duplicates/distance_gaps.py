"""Near-duplicates among points: a few very close neighbors, followed by a jump (gap) in distance to all others."""

from dataclasses import dataclass, replace

import numpy as np

from leaktight.linkage.near_duplicates.neighbors import PointArray, find_nearest_neighbors
from leaktight.linkage.near_duplicates.pairs import (
    MAX_LABEL_NOISE,
    MatchSummary,
    RowLabels,
    RowMatches,
    is_agreement_significant,
    select_one_per_cluster,
)
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import BoolArray, FloatArray, IntArray

_INNER_COUNT, _NEIGHBOR_COUNT = 12, 24  # A gap is sought among the inner neighbors. The rest give the normal spacing.
_CONTROL_OFFSETS = np.arange(8)  # The neighbors just beyond a gap are the controls for label agreement.
_MIN_DISTANCE = 0.003  # Smaller distances between float32 points are rounding noise.
_MAX_RELATIVE_DISTANCE = 0.45  # Of the RMS distance between two rows. A farther row is not a near-duplicate.
_SUBSAMPLING_FACTOR = 8  # Shrinks a cluster of about 100 rows to `_INNER_COUNT`.
_MAX_VARIANCE_ROWS, _MAX_REPORTED_DISTANCES = 1000, 500  # Bound the run time and the size of a report.
_MIN_CONTROL_ROWS, _MIN_EXCESS_GAPS = 1000, 5  # With fewer, a comparison with the training rows has no power.
_MAX_EXCESS_DISAGREEMENT = 0.25  # Fraction of pairs. Rows whose labels differ more often are not duplicates.
_MAX_LABEL_DIFFERENCE_RATIO = 0.9  # Nearest over outer neighbors. Unrelated labels give 1.
_MAX_REPEATED_LABEL_RATE = 0.25  # Among outer neighbors. A numeric target that repeats more often identifies nothing.
_LABEL_TEST_COUNT, _CUTOFF_TEST_COUNT = 6, 10  # For Bonferroni: 3 tiers on 2 subsets, and independent score cutoffs.
MIN_WIDE_DIMENSIONS, _MIN_WIDE_CONTINUOUS = 100, 16  # With either, no two rows are close by chance.
_MIN_CONTINUOUS = 5  # Dimensions. With fewer continuous ones, rows that match in their categories are close by chance.


@dataclass(frozen=True)
class _GapTier:
    """Gaps with at least this -ln(p) and distance ratio, in at least this fraction of queries and count of clusters."""

    neg_log_p: float
    ratio: float
    min_fraction: float
    min_cluster_count: int = 0


# Real tables are more clustered than the null model, so weaker gaps count only where they are frequent. All tiers
# were chosen empirically, to separate injected near-duplicates from the natural clusters of clean tables.
_WEAK, _CLEAR, _STRONG = _GapTier(5, 1.5, 0.25), _GapTier(10, 2, 0.02), _GapTier(20, 3, 0)
# The tiers that suffice without confirmation by labels. They are stricter where rows are more often close by chance.
_WIDE_TIERS = _GapTier(20, 3, 0, 3), _GapTier(10, 2, 0.01, 6)
_CONTINUOUS_TIER, _CATEGORICAL_TIER = _GapTier(10, 2, 0.02, 8), _GapTier(20, 3, 0.1, 8)


class _DistanceGaps:
    """The most significant gap among each query's neighbors, which follows its first `sizes` neighbors.

    For randomly scattered points in m dimensions, m * j * log(d[j + 1] / d[j]) is a standard exponential
    variable for every j, whatever their density. So that value is the gap's -ln(p).
    """

    def __init__(
        self, points: PointArray, queries: IntArray, candidates: IntArray, labels: RowLabels, seed: int
    ) -> None:
        self.points, self.queries, self.candidates, self.labels, self.seed = points, queries, candidates, labels, seed
        neighbors = find_nearest_neighbors(points, queries, candidates, _NEIGHBOR_COUNT, seed=seed)
        self.indices, self.distances = neighbors.indices, neighbors.distances
        variances = points[:: len(points) // _MAX_VARIANCE_ROWS + 1].var(axis=0)
        self.is_near = self.distances <= _MAX_RELATIVE_DISTANCE * np.sqrt(2 * variances.sum())
        log_ratios = np.diff(np.log(self.distances.clip(min=_MIN_DISTANCE)), axis=1)
        ranks = np.arange(1, _NEIGHBOR_COUNT)
        spacings = log_ratios * ranks
        scales = spacings[:, _INNER_COUNT:].mean(axis=1)  # Estimates 1 / m.
        scales = scales.clip(min=max(float(np.median(scales)), 1 / points.shape[1]))
        is_gap = (log_ratios >= np.log(_WEAK.ratio)) & self.is_near[:, :-1]
        # A gap around most of a small class means that the class is separable, not that its rows are duplicates.
        is_gap &= ranks < labels.count_class_rows(queries)[:, None] / 2
        gap_spacings = np.where(is_gap, spacings, 0)[:, :_INNER_COUNT]
        self.sizes = gap_spacings.argmax(axis=1) + 1
        self.neg_log_p = gap_spacings.max(axis=1) / scales
        self.ratios = np.exp(gap_spacings.max(axis=1) / self.sizes)
        self.has_same_label = labels.are_equal(queries[:, None], self.indices)
        self.is_inside = np.arange(_NEIGHBOR_COUNT) < self.sizes[:, None]
        # A cluster is labelled by its lowest index. That includes the query only if its neighbors are queries too.
        own_indices = np.where(np.isin(self.indices[:, 0], queries), queries, self.indices[:, 0])
        self.clusters = np.where(self.is_inside, self.indices, own_indices[:, None]).min(axis=1)

    def select_queries(self, tier: _GapTier) -> BoolArray:
        return np.asarray((self.neg_log_p >= tier.neg_log_p) & (self.ratios >= tier.ratio))

    def compare_labels(self, is_selected: BoolArray) -> tuple[BoolArray, FloatArray]:
        """Return whether each selected cluster's labels agree, and the agreement rate just beyond its gap."""
        is_labelled = self.labels.are_valid(self.queries) & self.labels.are_valid(self.indices[:, 0])
        rows = select_one_per_cluster(is_selected & is_labelled, self.clusters)
        controls = np.take_along_axis(self.has_same_label[rows], self.sizes[rows, None] + _CONTROL_OFFSETS, axis=1)
        return self.has_same_label[rows, 0], controls.mean(axis=1)

    def is_confirmed_by_labels(self, tier: _GapTier) -> bool:
        """Test label agreement, also on the sparser half of the queries: chance pairs occur in dense regions."""
        is_selected, radii = self.select_queries(tier), self.distances[:, _INNER_COUNT]
        return bool(is_selected.mean() >= tier.min_fraction) and any(
            is_agreement_significant(*self.compare_labels(subset), _LABEL_TEST_COUNT)
            for subset in (is_selected, is_selected & (radii >= np.median(radii)))
        )

    def has_majority_of_pairs(self) -> bool:
        """Return whether most queries have a clear gap, with a label closer to theirs inside it than outside."""
        is_clear = self.select_queries(_CLEAR)
        differences = self.labels.compute_differences(self.queries[is_clear, None], self.indices[is_clear])
        differences = differences[~np.isnan(differences).any(axis=1)]
        nearest, outer = differences[:, 0], differences[:, _INNER_COUNT:]
        is_closer = not len(differences) or nearest.mean() < _MAX_LABEL_DIFFERENCE_RATIO * outer.mean()
        return bool(is_clear.mean() > 0.5 and is_closer)

    def is_uncontradicted(self, tier: _GapTier) -> bool:
        """Return whether `tier` is met and labels rarely differ. Where all neighbors agree, labels cannot confirm."""
        is_selected = self.select_queries(tier)
        agrees, _ = self.compare_labels(is_selected)
        cluster_count = len(select_one_per_cluster(is_selected, self.clusters))
        is_frequent = cluster_count >= tier.min_cluster_count and is_selected.mean() >= tier.min_fraction
        return bool(is_frequent and (~agrees).sum() <= MAX_LABEL_NOISE * cluster_count)

    def build_matches(self, is_linked: BoolArray, is_only_across_split: bool | None = None) -> RowMatches:
        """Pair each query with the neighbors that its row of `is_linked` marks."""
        is_matched = np.asarray(is_linked.any(axis=1))
        next_columns = is_linked[is_matched].sum(axis=1).clip(max=_NEIGHBOR_COUNT - 1)
        reported = self.distances[:: len(self.queries) // _MAX_REPORTED_DISTANCES + 1, 0]
        summary = MatchSummary(
            duplicate_distance=float(np.median(self.distances[is_matched, 0])),
            next_distance=float(np.median(self.distances[is_matched, next_columns])),
            nearest_distances=tuple(reported.round(4).tolist()),
            is_only_across_split=is_only_across_split,
        ).with_label_agreement(*self.compare_labels(is_matched))
        return RowMatches(self.queries[np.nonzero(is_linked)[0]], self.indices[is_linked], summary)


def match_by_distance(
    points: PointArray, queries: IntArray, candidates: IntArray, labels: RowLabels, continuous_count: int, seed: int
) -> RowMatches | None:
    """Return the `queries` that are near-duplicates of `candidates`, if they are more than chance would give.

    `continuous_count` is the number of continuous dimensions, in which rows cannot tie.
    """
    if (gaps := _measure_gaps(points, queries, candidates, labels, seed)) is None:
        return None
    is_supported = _select_supported_queries(gaps, continuous_count)
    is_linked = gaps.is_inside & is_supported[:, None] | _find_equal_label_runs(gaps)
    if (is_excess := _select_excess_queries(gaps)).any():
        return gaps.build_matches(gaps.is_inside & is_excess[:, None], is_only_across_split=not is_linked.any())
    if is_linked.any():
        return gaps.build_matches(is_linked)
    if gaps.is_near[:, _INNER_COUNT].mean() < 0.5:
        return None
    # Most queries have only near neighbors, so their clusters may be too large to show a gap. Subsampling shrinks them.
    subsample = np.random.default_rng(seed).permutation(candidates)[::_SUBSAMPLING_FACTOR]
    gaps = _measure_gaps(points, queries, subsample, labels, seed)
    if gaps is None or not gaps.is_confirmed_by_labels(replace(_STRONG, min_fraction=0.5)):
        return None
    return gaps.build_matches(gaps.is_inside & gaps.select_queries(_WEAK)[:, None])


def match_by_equal_cells(
    points: PointArray, queries: IntArray, candidates: IntArray, labels: RowLabels, seed: int
) -> RowMatches | None:
    """Match `points` that encode only which cells are equal. Ordinary rows share many cells, so this is stricter."""
    if (gaps := _measure_gaps(points, queries, candidates, labels, seed)) is None:
        return None
    is_confirmed = gaps.is_confirmed_by_labels(_CLEAR)
    is_selected = gaps.select_queries(_CLEAR) if is_confirmed else _select_excess_queries(gaps)
    if not is_selected.any():
        return None
    return gaps.build_matches(gaps.is_inside & is_selected[:, None], is_only_across_split=not is_confirmed)


def _measure_gaps(
    points: PointArray, queries: IntArray, candidates: IntArray, labels: RowLabels, seed: int
) -> _DistanceGaps | None:
    has_enough_rows = len(queries) and len(candidates) > 2 * _NEIGHBOR_COUNT
    return _DistanceGaps(points, queries, candidates, labels, seed) if has_enough_rows else None


def _select_excess_queries(gaps: _DistanceGaps) -> BoolArray:
    """Select the gaps that test rows have significantly more often than training rows have among themselves."""
    query_count, is_weak = len(gaps.queries), gaps.select_queries(_WEAK)
    if is_weak.sum() < _MIN_EXCESS_GAPS or np.isin(gaps.queries[0], gaps.candidates):
        return np.zeros(query_count, bool)
    controls = np.random.default_rng(gaps.seed).permutation(gaps.candidates)[: max(query_count, _MIN_CONTROL_ROWS)]
    control_gaps = _DistanceGaps(gaps.points, controls, gaps.candidates, gaps.labels, gaps.seed)
    cutoffs = np.sort(gaps.neg_log_p[is_weak])[::-1]
    query_hits = np.arange(1, len(cutoffs) + 1)
    control_hits = len(controls) - np.searchsorted(np.sort(control_gaps.neg_log_p), cutoffs)
    query_fraction = query_count / (query_count + len(controls))
    neg_log_p = compute_binomial_neg_log_p(query_hits, query_hits + control_hits, query_fraction)
    is_selected = gaps.neg_log_p >= cutoffs[neg_log_p.argmax()]
    agrees, _ = gaps.compare_labels(is_selected)
    is_significant = neg_log_p.max() >= compute_significance_threshold(_CUTOFF_TEST_COUNT)
    return np.asarray(is_selected & is_significant & ((~agrees).sum() <= _MAX_EXCESS_DISAGREEMENT * len(agrees)))


def _select_supported_queries(gaps: _DistanceGaps, continuous_count: int) -> BoolArray:
    """Select the queries in the weakest tier that the evidence supports."""
    if gaps.is_confirmed_by_labels(_WEAK) or gaps.has_majority_of_pairs():
        return gaps.select_queries(replace(_WEAK, neg_log_p=0))
    dimension_count = gaps.points.shape[1]
    is_wide = dimension_count >= MIN_WIDE_DIMENSIONS or continuous_count >= _MIN_WIDE_CONTINUOUS
    is_continuous = continuous_count >= max(_MIN_CONTINUOUS, dimension_count / 2)
    tiers = _WIDE_TIERS if is_wide else [_CONTINUOUS_TIER if is_continuous else _CATEGORICAL_TIER]
    is_supported = any(map(gaps.is_uncontradicted, tiers)) or any(map(gaps.is_confirmed_by_labels, (_CLEAR, _STRONG)))
    return gaps.select_queries(_CLEAR) & is_supported


def _find_equal_label_runs(gaps: _DistanceGaps) -> BoolArray:
    """Mark the leading neighbors with exactly the query's numeric target. This finds clusters that have no gap."""
    is_equal = replace(gaps.labels, tolerance=0).are_equal(gaps.queries[:, None], gaps.indices)
    rows = select_one_per_cluster(gaps.labels.are_valid(gaps.queries), gaps.clusters)
    baseline_rates = is_equal[rows, _INNER_COUNT:].mean(axis=1)
    is_rare = gaps.labels.tolerance > 0 and len(rows) > 0 and baseline_rates.mean() < _MAX_REPEATED_LABEL_RATE
    if is_rare and is_agreement_significant(is_equal[rows, 0], baseline_rates, _LABEL_TEST_COUNT):
        return np.logical_and.accumulate(is_equal, axis=1)
    return np.zeros_like(is_equal)
