"""Stratified assignment of connected components to partitions.

Components are hashed into a bounded number of buckets, and only the buckets' row counts leave the query engine.
"""

from collections.abc import Sequence

import narwhals as nw
import numpy as np
import polars as pl

from leaktight.splitting.balancing import StratumCounts, balance_buckets
from leaktight.splitting.components import COMPONENT, add_component_ids
from leaktight.splitting.queries import count_rows_by_partition
from leaktight.tables import PARTITION, ROW_ID, FloatArray, hash_to_uniform
from leaktight.tables.engines import Frame, collect, create_frame_like, persist_frame
from leaktight.tables.sample import encode_ordinal

STRATUM, BUCKET = "stratum", "bucket"

# Actual over expected partition size. An inferred link is not worth losing half of a partition.
MIN_SIZE_RATIO = 0.5

_QUANTILE_COUNT = 10  # A numeric target is stratified by its deciles.
_BUCKETS_PER_PARTITION = 40  # In each stratum of the smallest partition. Its size is then met within 1%.
_MAX_BUCKETS = 50_000  # About one second of balancing.


def compute_stratum_edges(target_values: pl.Series) -> pl.Series:
    """Return the distinct deciles of a numeric target."""
    sorted_values = target_values.drop_nulls().sort()
    indices = np.arange(1, _QUANTILE_COUNT) * (len(sorted_values) - 1) // _QUANTILE_COUNT
    return sorted_values.gather(indices).unique().sort()


def assign_partitions(
    frame: Frame,
    link_columns: Sequence[str],
    required_count: int,
    fractions: FloatArray,
    seed: int,
    *,
    has_classes: bool,
) -> tuple[Frame, Sequence[str]]:
    """Add `PARTITION`, an index into `fractions`, to a `frame` that has `STRATUM`.

    Also return those of `link_columns` whose clusters are intact. The first `required_count` always
    are, even if a partition is then empty. A later one is omitted if it makes a partition undersized.
    """

    def assign_with_links(columns: Sequence[str]) -> tuple[Frame, float]:
        components = add_component_ids(frame, columns or [ROW_ID])
        assigned = persist_frame(_assign_components(components, fractions, seed, has_classes).drop(COMPONENT))
        sizes = count_rows_by_partition(assigned, len(fractions))
        return assigned, (sizes / sizes.sum() / fractions).min()

    best, size_ratio = assign_with_links(link_columns)
    if size_ratio > MIN_SIZE_RATIO or required_count == len(link_columns):
        return best, link_columns
    intact_columns = list(link_columns[:required_count])
    best, attainable_ratio = assign_with_links(intact_columns)
    for column in link_columns[required_count:]:
        candidate, size_ratio = assign_with_links([*intact_columns, column])
        if size_ratio > MIN_SIZE_RATIO * attainable_ratio:
            best, intact_columns = candidate, [*intact_columns, column]
    return best, intact_columns


def build_bucket_expr(is_large: nw.Expr, category: nw.Expr, buckets_per_category: int, seed: int) -> nw.Expr:
    """Return `BUCKET`: a large component's own id, or else a negative id of a random bucket of its `category`."""
    offset = hash_to_uniform(nw.col(COMPONENT), seed) * buckets_per_category
    shared_bucket = -1 - category.cast(nw.Int64) * buckets_per_category - offset.floor().cast(nw.Int64)
    return nw.when(is_large).then(nw.col(COMPONENT)).otherwise(shared_bucket).alias(BUCKET)


def _assign_components(frame: Frame, fractions: FloatArray, seed: int, has_classes: bool) -> Frame:
    bucketed = persist_frame(_add_buckets(frame, fractions, seed))
    entries = collect(bucketed.group_by(BUCKET, STRATUM).agg(nw.len())).sort(BUCKET, STRATUM)
    counts = StratumCounts(encode_ordinal(entries[BUCKET]), encode_ordinal(entries[STRATUM]), entries["len"].to_numpy())
    partitions = balance_buckets(counts, fractions, seed, has_classes=has_classes)
    lookup = create_frame_like(frame, {BUCKET: entries[BUCKET].unique().sort().to_numpy(), PARTITION: partitions})
    return bucketed.join(lookup, on=BUCKET).drop(BUCKET)


def _add_buckets(frame: Frame, fractions: FloatArray, seed: int) -> Frame:
    """Add `BUCKET`. A component that is as large as an average bucket of any stratum gets its own bucket."""
    stratum_sizes = collect(frame.group_by(STRATUM).agg(stratum_size=nw.len().cast(nw.Int64)))
    max_buckets_per_stratum = max(_MAX_BUCKETS // len(stratum_sizes), _BUCKETS_PER_PARTITION)
    buckets_per_stratum = min(round(_BUCKETS_PER_PARTITION / fractions.min()), max_buckets_per_stratum)
    frame = frame.join(create_frame_like(frame, stratum_sizes.to_dict()), on=STRATUM)

    def choose_bucket(stratum_fraction: nw.Expr) -> nw.Expr:
        is_large = stratum_fraction * buckets_per_stratum >= 1
        return build_bucket_expr(is_large, nw.col(STRATUM), buckets_per_stratum, seed)

    # Most components are a single row, and need no aggregation.
    multi_row_components = frame.filter(nw.col(COMPONENT) != nw.col(ROW_ID)).select(COMPONENT).unique()
    multi_row_buckets = (
        frame.join(multi_row_components, on=COMPONENT)
        .group_by(COMPONENT, STRATUM, "stratum_size")
        .agg(nw.len())
        .with_columns(stratum_fraction=nw.col("len") / nw.col("stratum_size"))
        .group_by(COMPONENT)
        .agg(nw.col("stratum_fraction", STRATUM).max())
        .select(COMPONENT, choose_bucket(nw.col("stratum_fraction")))
    )
    bucket = nw.coalesce(BUCKET, choose_bucket(1 / nw.col("stratum_size"))).alias(BUCKET)
    return frame.join(multi_row_buckets, on=COMPONENT, how="left").with_columns(bucket).drop("stratum_size")
