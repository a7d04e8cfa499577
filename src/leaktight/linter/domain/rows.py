"""Symbolic row sets: the source of the rows, and the subset of each partition that they are in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from leaktight.dataflow import LineageStep, SourceSpan

# A logical clock. Comparing sequence numbers tells whether a value was created before a loop started.
# The `sequence_number` of an object is taken when it is created.
get_next_sequence_number = count(1).__next__
MAX_SEGMENT_COUNT = 32  # Comparing two row sets takes time proportional to the product of their segment counts.
# Subsets 0 and 1 of a partition are complements. A partition into more than two subsets numbers them from here.
FIRST_MULTIWAY_SUBSET_INDEX = 2


@dataclass(eq=False, slots=True)
class RowSource:
    """A file, or any other value whose rows come from outside the program."""

    is_synthetic: bool = False  # The rows are literals or a generated grid.
    is_time_ordered: bool = False  # The rows are sorted by a time column.
    is_time_series: bool = False  # The rows are indexed by time.
    sequence_number: int = field(default_factory=get_next_sequence_number)


@dataclass(eq=False, slots=True)
class RowPartition:
    """A selection among the rows of `parent`: a split, a slice or a mask.

    A random partition overlaps any other subset of `parent`. Nothing is assumed about two different slices or masks,
    because they may be the training rows and the test rows.
    """

    parent: SymbolicRows
    span: SourceSpan
    is_random: bool = False
    is_fold: bool = False
    class_columns: frozenset[str] = frozenset()  # The columns that a mask compares with one value.
    bounds: range | None = None  # Of a slice with literal bounds.
    group_columns: frozenset[str] = frozenset()  # Each level of these columns is in one subset only.
    is_moving: bool = False  # A slice with a loop counter in at least one bound.
    is_sliding: bool = False  # A slice with a loop counter in both bounds.
    is_after_shuffle: bool = False  # A slice of a shuffled time series.
    sequence_number: int = field(default_factory=get_next_sequence_number)


type PartitionSubset = tuple[RowPartition, int]
type RowSegment = tuple[RowSource, frozenset[PartitionSubset]]  # The source's rows in all these subsets.
type RowSelectionStep = tuple[RowPartition | None, LineageStep]


@dataclass(frozen=True, slots=True)
class SymbolicRows:
    """A union of `segments`. Two sets overlap only if the code proves that they do.

    `blocks` are the tables that were concatenated into this one, as long as their order is preserved.
    `selection_steps` has the steps that selected these rows, each with the partition that it made.
    """

    segments: frozenset[RowSegment]
    blocks: tuple[SymbolicRows, ...] = field(default=(), compare=False)
    selection_steps: frozenset[RowSelectionStep] = field(default=frozenset(), compare=False)

    @classmethod
    def create_source(cls, *, is_synthetic: bool = False) -> SymbolicRows:
        """Return all rows of a new source."""
        return cls(frozenset({(RowSource(is_synthetic), frozenset())}))

    @property
    def row_count(self) -> None:
        return None

    @property
    def partitions(self) -> set[RowPartition]:
        return {partition for _, subsets in self.segments for partition, _ in subsets}

    @property
    def class_partition(self) -> RowPartition | None:
        """The latest partition, if it selected the rows by the value of a column."""
        latest = max(self.partitions, key=lambda partition: partition.sequence_number, default=None)
        return latest if latest and latest.class_columns else None

    @property
    def sources(self) -> set[RowSource]:
        return {source for source, _ in self.segments}

    def count_shared(self, other: SymbolicRows) -> None:
        return None

    def contains_all(self, other: SymbolicRows) -> bool:
        return all(
            any(source is other_source and subsets <= other_subsets for source, subsets in self.segments)
            for other_source, other_subsets in other.segments
        )

    def has_overlap(self, other: SymbolicRows) -> bool:
        return any(
            source is other_source and self._are_intersecting(subsets, other_subsets)
            for source, subsets in self.segments
            for other_source, other_subsets in other.segments
        )

    def _are_intersecting(self, subsets: frozenset[PartitionSubset], other_subsets: frozenset[PartitionSubset]) -> bool:
        own_partitions = {partition for partition, _ in subsets - other_subsets}
        other_partitions = {partition for partition, _ in other_subsets - subsets}
        if own_partitions & other_partitions:  # Different subsets of one partition.
            return False
        other_fixed = [partition for partition in other_partitions if not partition.is_random]
        if other_fixed and (own_fixed := [partition for partition in own_partitions if not partition.is_random]):
            return len(own_fixed) == len(other_fixed) == 1 and _are_intersecting_bounds(own_fixed[0], other_fixed[0])
        # A mask over concatenated tables may select just one of them.
        parents = (partition.parent for partition in other_fixed)
        return all(len(parent.segments) == 1 or self._has_rows_of_every_segment(parent) for parent in parents)

    def _has_rows_of_every_segment(self, other: SymbolicRows) -> bool:
        return all(self.has_overlap(SymbolicRows(frozenset({segment}))) for segment in other.segments)

    def select_subset(self, partition: RowPartition, subset_index: int = 0) -> SymbolicRows:
        return self.intersect_subsets({(partition, subset_index)})

    def intersect_subsets(self, subsets: Iterable[PartitionSubset]) -> SymbolicRows:
        segments = frozenset((source, own_subsets.union(subsets)) for source, own_subsets in self.segments)
        return SymbolicRows(segments, selection_steps=self.selection_steps)

    def find_extra_subsets(self, superset: SymbolicRows) -> set[PartitionSubset]:
        """Return the partition subsets that distinguish these rows within `superset`."""
        common_subsets = {subset for _, subsets in superset.segments for subset in subsets}
        return {subset for _, subsets in self.segments for subset in subsets} - common_subsets

    def find_complement(self, subset: SymbolicRows) -> SymbolicRows | None:
        """Return the rows outside `subset`, or None unless `subset` is one half of a two-way partition."""
        extra_subsets = subset.find_extra_subsets(self)
        if len(extra_subsets) != 1 or not self.contains_all(subset):
            return None
        [(partition, subset_index)] = extra_subsets
        return self.select_subset(partition, 1 - subset_index) if subset_index < FIRST_MULTIWAY_SUBSET_INDEX else None

    def with_selection_steps(self, entries: Iterable[RowSelectionStep]) -> SymbolicRows:
        return SymbolicRows(self.segments, self.blocks, self.selection_steps.union(entries))

    def discard_order(self) -> SymbolicRows:
        """Return the same rows without `blocks`, as after a shuffle or a sort."""
        return SymbolicRows(self.segments, selection_steps=self.selection_steps)


def _are_intersecting_bounds(left: RowPartition, right: RowPartition) -> bool:
    if left.bounds is None or right.bounds is None or left.parent != right.parent:
        return False
    return max(left.bounds.start, right.bounds.start) < min(left.bounds.stop, right.bounds.stop)


def stack_rows(blocks: list[SymbolicRows]) -> SymbolicRows:
    """Return the union of `blocks`. The two subsets of a partition add up to its parent."""
    segments: list[RowSegment] = []
    for segment in (segment for block in blocks for segment in block.segments):
        if len(segments) < MAX_SEGMENT_COUNT:
            _add_segment(segments, segment)
    selection_steps = frozenset(entry for block in blocks for entry in block.selection_steps)
    distinct_blocks = tuple(dict.fromkeys(blocks))
    result_blocks = distinct_blocks if len(distinct_blocks) > 1 else blocks[0].blocks
    return SymbolicRows(frozenset(segments), result_blocks, selection_steps)


def _add_segment(segments: list[RowSegment], segment: RowSegment) -> None:
    """Add `segment` to `segments`, and merge it with one that it contains or complements."""
    source, subsets = segment
    for other_subsets in [other_subsets for other_source, other_subsets in segments if other_source is source]:
        if other_subsets <= subsets:
            return
        difference = other_subsets ^ subsets
        is_one_partition = len({partition for partition, _ in difference}) == 1
        is_complement = is_one_partition and {subset_index for _, subset_index in difference} == {0, 1}
        if is_complement or subsets <= other_subsets:
            segments.remove((source, other_subsets))
            _add_segment(segments, (source, subsets & other_subsets))
            return
    segments.append(segment)
