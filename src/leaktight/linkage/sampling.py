"""A sample that keeps linked rows together. A simple random sample would lose most linked pairs."""

from dataclasses import replace

import narwhals as nw
import polars as pl

from leaktight.linkage.link import LINK_KEY, Link
from leaktight.tables import ROW_ID, Dataset, Sample, collect, filter_by_keys, persist_frame
from leaktight.tables.sample import WEIGHT

_MAX_INTACT_CLUSTER_ROWS = 200  # A random sample already has several rows of a larger cluster.


def sample_linked_rows(link: Link, dataset: Dataset) -> Sample:
    """Return `dataset.sample`, changed to include a small cluster entirely if and only if it has its last row."""
    if not dataset.is_sampled:
        return dataset.sample
    sampled_ids, row_id = dataset.sample.row_ids, nw.col(ROW_ID)
    linked_rows = link.build_key_frame(dataset).filter(nw.col(LINK_KEY).is_duplicated())
    members = linked_rows.with_columns(last=row_id.max().over(LINK_KEY), size=row_id.count().over(LINK_KEY))
    members = persist_frame(members.filter(nw.col("size") <= _MAX_INTACT_CLUSTER_ROWS).select(ROW_ID, "last"))
    affected_tables = [collect(filter_by_keys(members, key, sampled_ids)) for key in (ROW_ID, "last")]
    affected_rows = pl.concat(affected_tables).unique(ROW_ID)
    weights = dataset.sample.table.select(ROW_ID, WEIGHT)
    cluster_weights = affected_rows.join(weights.rename({ROW_ID: "last"}), on="last").select(ROW_ID, WEIGHT)
    weights = pl.concat([weights.join(affected_rows, on=ROW_ID, how="anti"), cluster_weights]).sort(ROW_ID)
    sample = dataset.collect_rows(weights[ROW_ID].to_numpy())
    return replace(sample, table=sample.table.with_columns(weights[WEIGHT]))
