"""Exact counts of the linked rows that a split separates."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw

from leaktight.linkage.link import LINK_KEY, Link
from leaktight.tables import PARTITION, ROW_ID, TEST, TRAIN, VALIDATION, Dataset, collect, persist_frame

_MAX_PAIRS = 1000  # Bounds the size of a report.


@dataclass(frozen=True)
class Overlap:
    """Counts of rows whose cluster also occurs in an earlier partition."""

    test_row_count: int
    validation_row_count: int
    earlier_row_count: int  # The training and validation rows that they are linked to.
    cluster_count: int
    repeated_train_row_count: int  # Training rows that are linked to another training row.
    pairs: list[
        tuple[int, int]
    ]  # The first overlapping row ids, each with its first linked row in an earlier partition.

    @property
    def row_count(self) -> int:
        return self.test_row_count + self.validation_row_count


def measure_overlap(link: Link, dataset: Dataset) -> Overlap:
    """Count the overlap of `link` between partitions, on all rows of `dataset`."""
    key_frame = link.build_key_frame(dataset).filter(nw.col(PARTITION) >= TRAIN)
    linked_rows = persist_frame(key_frame.filter(nw.col(LINK_KEY).is_duplicated()))
    partitions = {"train": TRAIN, "validation": VALIDATION, "test": TEST}
    indicators = {name: (nw.col(PARTITION) == code).cast(nw.Int64) for name, code in partitions.items()}
    cluster_sizes = linked_rows.with_columns(**indicators).group_by(LINK_KEY).agg(nw.col(*partitions).sum())
    train, validation, test = (nw.col(name) for name in partitions)
    spans_partitions = train.clip(0, 1) + validation.clip(0, 1) + test.clip(0, 1) > 1
    totals = cluster_sizes.select(
        test_row_count=_sum_where(test, spans_partitions),
        validation_row_count=_sum_where(validation, train > 0),
        earlier_row_count=_sum_where(train + validation * test.clip(0, 1), spans_partitions),
        cluster_count=spans_partitions.cast(nw.Int64).sum(),
        repeated_train_row_count=_sum_where(train, train > 1),
    )
    counts = {name: int(total or 0) for name, total in collect(totals).row(0, named=True).items()}
    return Overlap(**counts, pairs=_find_pairs(linked_rows) if counts["cluster_count"] else [])


def _sum_where(values: nw.Expr, condition: nw.Expr) -> nw.Expr:
    return (values * condition.cast(nw.Int64)).sum()


def _find_pairs(linked_rows: nw.LazyFrame[Any]) -> list[tuple[int, int]]:
    partition = nw.col(PARTITION)
    earliest_rows = linked_rows.filter(partition == partition.min().over(LINK_KEY))
    first_rows = earliest_rows.group_by(LINK_KEY).agg(first=nw.col(ROW_ID).min(), first_partition=partition.min())
    later_rows = linked_rows.join(first_rows, on=LINK_KEY).filter(partition > nw.col("first_partition"))
    return list(collect(later_rows.sort(ROW_ID).head(_MAX_PAIRS).select(ROW_ID, "first")).iter_rows())
