"""Row counts of a split plan, and verification of its invariants."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import narwhals as nw
import polars as pl

from leaktight.core import LeaktightError
from leaktight.linkage import Link
from leaktight.splitting.assignment import STRATUM
from leaktight.splitting.link_columns import LinkColumn
from leaktight.splitting.periods import LABEL_END, ROW_TIME
from leaktight.splitting.plan import SplitPlan
from leaktight.splitting.queries import count_rows
from leaktight.tables import PARTITION, collect


@dataclass(frozen=True)
class PartitionSummary:
    """`first_time` and `last_time` are set for a chronological split."""

    name: str
    row_count: int
    requested_fraction: float
    class_counts: dict[Any, int]
    first_time: Any = None
    last_time: Any = None


@dataclass(frozen=True)
class LinkSummary:
    """The number of clusters with two or more retained rows, and how many of them span partitions."""

    link: Link
    cluster_count: int = 0
    crossing_count: int = 0


@dataclass(frozen=True)
class SplitSummary:
    """`dropped_counts` maps each reason to its number of dropped rows."""

    partitions: list[PartitionSummary]
    links: list[LinkSummary]
    dropped_counts: dict[str, int]

    @property
    def retained_count(self) -> int:
        return sum(partition.row_count for partition in self.partitions)

    def compute_fraction(self, partition: PartitionSummary) -> float:
        return partition.row_count / self.retained_count


def summarize_plan(plan: SplitPlan) -> SplitSummary:
    """Count the rows of `plan`. Raise `LeaktightError` if they violate an invariant."""
    aggregates = [nw.len()]
    if plan.periods:
        row_time = nw.col(ROW_TIME)
        aggregates += [row_time.min().alias("first"), row_time.max().alias("last"), nw.col(LABEL_END).max()]
    counts = collect(plan.rows.group_by(PARTITION, STRATUM).agg(aggregates))
    by_partition = [counts.filter(counts[PARTITION] == index) for index in range(len(plan.options.sizes))]
    dropped_counts = {reason: count_rows(rows) for reason, rows in plan.incomplete_rows.items()}
    for code, reason in plan.drop_reasons.items():
        dropped_counts[reason] = int(counts.filter(counts[PARTITION] == code)["len"].sum())
    link_summaries = {column.link: _summarize_link(plan, column) for column in plan.link_columns}
    summary = SplitSummary(
        [_summarize_partition(plan, index, strata) for index, strata in enumerate(by_partition)],
        [link_summaries.get(link, LinkSummary(link)) for link in plan.links],
        {reason: row_count for reason, row_count in dropped_counts.items() if row_count},
    )
    _verify_invariants(plan, summary, by_partition)
    return summary


def _summarize_partition(plan: SplitPlan, index: int, strata: pl.DataFrame) -> PartitionSummary:
    classes = plan.dataset.target.classes if plan.dataset.target else ()
    row_counts = dict(strata.select(STRATUM, "len").iter_rows())
    time_range = (strata["first"].min(), strata["last"].max()) if plan.periods else ()
    return PartitionSummary(
        plan.options.partition_names[index],
        sum(row_counts.values()),
        float(plan.options.fractions[index]),
        {label: row_counts.get(stratum, 0) for stratum, label in enumerate(classes)},
        *time_range,
    )


def _summarize_link(plan: SplitPlan, link_column: LinkColumn) -> LinkSummary:
    partition = nw.col(PARTITION)
    grouped = plan.rows.filter(partition >= 0).group_by(link_column.name)
    clusters = grouped.agg(nw.len(), low=partition.min(), high=partition.max()).filter(nw.col("len") > 1)
    is_crossing = (nw.col("low") != nw.col("high")).cast(nw.Int64)
    cluster_count, crossing_count = collect(clusters.select(nw.len(), crossing=is_crossing.sum())).row(0)
    return LinkSummary(link_column.link, cluster_count, int(crossing_count or 0))


def _verify_invariants(plan: SplitPlan, summary: SplitSummary, by_partition: list[pl.DataFrame]) -> None:
    may_cross = [column.link for column in plan.crossing_link_columns]
    total_count = summary.retained_count + sum(summary.dropped_counts.values())
    invariants = {
        "every row is counted once": total_count == len(plan.dataset),
        "no partition is empty": all(partition.row_count for partition in summary.partitions),
        "linked rows stay together": all(item.link in may_cross for item in summary.links if item.crossing_count),
    }
    if plan.periods:
        boundaries = zip(pairwise(by_partition), plan.periods.cutoffs, plan.periods.deadlines, strict=True)
        invariants["each partition ends before the next starts"] = all(
            (earlier[LABEL_END] < deadline).all() and (later["first"] >= cutoff).all()
            for (earlier, later), cutoff, deadline in boundaries
        )
    for invariant, is_satisfied in invariants.items():
        if not is_satisfied:
            raise LeaktightError(
                f"The split failed its own check that {invariant}, so nothing was written. If the "
                "input did not change meanwhile, this is an internal error in Leaktight: please report it."
            )
