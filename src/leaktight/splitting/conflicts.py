"""Clusters that span several partitions: each is assigned to one partition, and its other rows are dropped."""

import narwhals as nw
import numpy as np

from leaktight.splitting.assignment import BUCKET, build_bucket_expr
from leaktight.splitting.components import COMPONENT
from leaktight.tables import PARTITION, FloatArray, IntArray, collect, create_frame_like, persist_frame
from leaktight.tables.engines import Frame

_ASSIGNED_PARTITION = "assigned_partition"
_PROFILE_STEPS = 4  # A cluster's profile is its fraction of rows in each partition, rounded up to a quarter.
_BUCKETS_PER_PROFILE = 100  # A cluster with 1/100 of the smallest partition's rows gets its own bucket.
_SHRINKAGE_EXPONENT = 32  # Of the p-norm over partitions. At 32, all partitions shrink equally within 3%.
_EPSILON = 1e-9  # Avoids a division by zero, and ends the search at rounding error.


def resolve_group_conflicts(
    frame: Frame, link_column: str, partition_sizes: FloatArray, drop_code: int, seed: int
) -> Frame:
    """Set `PARTITION` to `drop_code` on each row outside the partition that its cluster is assigned to."""
    partition = nw.col(PARTITION)
    count_columns = [f"count{index}" for index in range(len(partition_sizes))]
    summed_counts = nw.col(count_columns).sum().cast(nw.Int64)
    clusters = (
        frame.filter(partition >= 0)
        .with_columns((partition == index).cast(nw.Int64).alias(name) for index, name in enumerate(count_columns))
        .group_by(link_column)
        .agg(summed_counts)
        .rename({link_column: COMPONENT})
    )
    cluster_size, profile = nw.sum_horizontal(count_columns), nw.lit(0)
    for name in count_columns:
        profile = profile * (_PROFILE_STEPS + 1) + (nw.col(name) * _PROFILE_STEPS / cluster_size).ceil()
    crossing = clusters.filter(nw.max_horizontal(count_columns) < cluster_size)
    is_large = cluster_size * _BUCKETS_PER_PROFILE >= float(partition_sizes.min())
    crossing = persist_frame(crossing.with_columns(build_bucket_expr(is_large, profile, _BUCKETS_PER_PROFILE, seed)))
    buckets = collect(crossing.group_by(BUCKET).agg(summed_counts)).sort(BUCKET)
    if buckets.is_empty():
        return frame
    row_counts = buckets.select(count_columns).to_numpy().astype(np.float64)
    choices = _choose_partitions(row_counts, partition_sizes, seed)
    by_bucket = create_frame_like(frame, {BUCKET: buckets[BUCKET].to_numpy(), _ASSIGNED_PARTITION: choices})
    by_cluster = crossing.join(by_bucket, BUCKET).select(nw.col(COMPONENT).alias(link_column), _ASSIGNED_PARTITION)
    is_dropped = (partition >= 0) & (partition != nw.coalesce(_ASSIGNED_PARTITION, PARTITION))
    resolved = nw.when(is_dropped).then(drop_code).otherwise(partition).alias(PARTITION)
    joined = frame.join(by_cluster, on=link_column, how="left")
    return persist_frame(joined.with_columns(resolved).drop(_ASSIGNED_PARTITION))


def _choose_partitions(row_counts: FloatArray, partition_sizes: FloatArray, seed: int) -> IntArray:
    """Return a partition for each bucket, so as to minimize the largest shrinkage of a partition.

    `row_counts` is bucket by partition. Each bucket starts in the partition that has most of its
    rows. The best single move is then applied until no move improves the objective.
    """
    order = np.random.default_rng(seed).permutation(len(row_counts))  # Breaks ties between equal buckets.
    row_counts, bucket_indices = row_counts[order], np.arange(len(row_counts))
    one_hot = np.eye(len(partition_sizes))
    choices: IntArray = row_counts.argmax(axis=1)
    retained = partition_sizes - row_counts.sum(axis=0) + (row_counts * one_hot[choices]).sum(axis=0)
    while True:
        without_bucket = retained - row_counts * one_hot[choices]
        # after_move[b, p] holds the partition sizes after bucket b moves to partition p.
        after_move = without_bucket[:, None] + row_counts[:, None] * one_hot
        log_shrinkage = np.log(partition_sizes / (after_move + _EPSILON))
        objective: FloatArray = np.asarray(np.logaddexp.reduce(_SHRINKAGE_EXPONENT * log_shrinkage, axis=2))
        gains = objective[bucket_indices, choices][:, None] - objective
        bucket, partition = np.unravel_index(gains.argmax(), gains.shape)
        if gains[bucket, partition] < _EPSILON:
            return choices[np.argsort(order)]
        choices[bucket], retained = partition, after_move[bucket, partition]
