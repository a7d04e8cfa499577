"""Chronological partitions, purged so that each partition's labels are known before the next one starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from leaktight.core import LeaktightError
from leaktight.core.formatting import format_count
from leaktight.splitting.durations import Duration
from leaktight.splitting.options import PlanOptions
from leaktight.splitting.queries import count_rows, count_rows_by_partition
from leaktight.splitting.time_scale import TimeScale
from leaktight.tables import PARTITION, ROW_ID, Dataset, FloatArray, IntArray, hash_to_uniform
from leaktight.tables.engines import Frame, collect, create_frame_like

ROW_TIME, LABEL_END = "row_time", "label_end"  # `LABEL_END` is the time at which the row's label is known.

_MAX_SAMPLE_ROWS = 100_000  # Cutoffs chosen from this many rows meet the sizes within 0.3%.
_MAX_ITERATIONS = 12  # Of moving the cutoffs to compensate for purged rows. It bounds the time.


@dataclass(frozen=True)
class Periods:
    """`cutoffs` holds the start time of each partition except the first."""

    time_scale: TimeScale
    cutoffs: Sequence[Any]
    gap: Duration | None

    @property
    def deadlines(self) -> Sequence[Any]:
        """For each cutoff, the time before which the labels of earlier partitions must end."""
        if self.gap is None:
            return self.cutoffs
        return self.gap.subtract_from(pl.Series(self.cutoffs, strict=False)).to_list()

    def assign_rows(self, frame: Frame, purge_code: int = -1) -> Frame:
        """Add `PARTITION`, which is `purge_code` for a row whose label does not end before a deadline."""
        partition, is_purged = nw.lit(0), nw.lit(False)
        bounds: dict[str, list[Any]] = {}
        for index, (cutoff, deadline) in enumerate(zip(self.cutoffs, self.deadlines, strict=True)):
            bounds |= {f"cutoff{index}": [cutoff], f"deadline{index}": [deadline]}
            is_after_cutoff = nw.col(ROW_TIME) >= nw.col(f"cutoff{index}")
            partition += is_after_cutoff.cast(nw.Int32)
            is_purged |= ~is_after_cutoff & (nw.col(LABEL_END) >= nw.col(f"deadline{index}"))
        # The bounds are joined as columns: Spark shifts date literals by the driver's time zone.
        joined = frame.join(create_frame_like(frame, bounds), how="cross")
        partition = nw.when(is_purged).then(purge_code).otherwise(partition)
        return joined.with_columns(partition.alias(PARTITION)).drop(list(bounds))


def build_time_exprs(dataset: Dataset, options: PlanOptions) -> tuple[TimeScale | None, dict[str, nw.Expr]]:
    """Return the time scale and the expressions for `ROW_TIME` and `LABEL_END`, if the split is chronological."""
    if options.keep_order:
        return TimeScale(), {ROW_TIME: nw.col(ROW_ID), LABEL_END: nw.col(ROW_ID)}
    if dataset.time_column is None:
        return None, {}
    time_scale = TimeScale.from_column(dataset.columns[dataset.time_column])
    end_column = options.label_end or dataset.time_column
    time_scale.validate_same_type(TimeScale.from_column(dataset.columns[end_column]))
    start, end = dataset.get_expr(dataset.time_column), dataset.get_expr(end_column)
    return time_scale, {ROW_TIME: start, LABEL_END: nw.when(end < start).then(start).otherwise(end)}


def choose_periods(frame: Frame, row_count: int, time_scale: TimeScale, options: PlanOptions, seed: int) -> Periods:
    """Return periods that use `options.cutoffs`, and otherwise give each partition its fraction of unpurged rows."""
    cutoffs = sorted(time_scale.parse_timestamp("cutoff", cutoff) for cutoff in options.cutoffs)
    declared = Periods(time_scale, cutoffs, time_scale.parse_duration("gap", options.gap))
    fractions = options.fractions[: len(options.fractions) - len(cutoffs)]
    if len(fractions) == 1:
        return declared
    if cutoffs:
        frame = declared.assign_rows(frame).filter(nw.col(PARTITION) == 0)
        row_count = count_rows(frame)
    if row_count > _MAX_SAMPLE_ROWS:
        frame = frame.filter(hash_to_uniform(nw.col(ROW_ID), seed) < _MAX_SAMPLE_ROWS / row_count)
    sample = collect(frame.select(ROW_TIME, LABEL_END))
    return replace(declared, cutoffs=[*_search_cutoffs(sample, fractions / fractions.sum(), declared), *cutoffs])


def find_cut_indices(row_counts: IntArray, fractions: FloatArray) -> IntArray:
    """Return the index of the timestamp that starts each block except the first.

    `row_counts` has one entry per distinct timestamp, in order. Each block gets at least one
    timestamp, and otherwise the row count that is closest to its entry in `fractions`.
    """
    preceding_rows = np.cumsum(row_counts) - row_counts
    starts = [0]
    for block in range(len(fractions) - 1):
        start, later_block_count = starts[-1], len(fractions) - 1 - block
        fraction = fractions[block] / fractions[block:].sum()
        expected = preceding_rows[start] + fraction * (row_counts.sum() - preceding_rows[start])
        candidates = preceding_rows[start + 1 : len(row_counts) - later_block_count + 1]
        starts.append(start + 1 + int(np.abs(candidates - expected).argmin()))
    return np.array(starts[1:], np.int64)


def _search_cutoffs(sample: pl.DataFrame, fractions: FloatArray, declared: Periods) -> Sequence[Any]:
    """Cut `sample` by `fractions`, then repeatedly widen each period by the rows that it loses to purging."""
    timestamps = sample.group_by(ROW_TIME).len().sort(ROW_TIME)
    if len(timestamps) < len(fractions):
        scope, fix = ("before the cutoff ", "a later cutoff") if declared.cutoffs else ("", "another --time")
        raise LeaktightError(
            f"The rows {scope}have {format_count(len(timestamps), 'distinct time')}, too few for "
            f"{len(fractions)} partitions, since rows with equal times stay together. Request fewer "
            f"partitions with --sizes, or give {fix}."
        )
    row_counts = timestamps["len"].to_numpy().astype(np.int64)
    widths, size_ratios = fractions, {}
    for _ in range(_MAX_ITERATIONS):
        cut_indices = find_cut_indices(row_counts, widths)
        if (cutoffs := tuple(timestamps[ROW_TIME].gather(cut_indices))) in size_ratios:
            break
        assigned = replace(declared, cutoffs=cutoffs).assign_rows(nw.from_native(sample.lazy()))
        retained = count_rows_by_partition(assigned, len(fractions))
        size_ratios[cutoffs] = (retained / fractions).min()
        widths = fractions * max(retained.sum(), 1) + np.add.reduceat(row_counts, [0, *cut_indices]) - retained
    return max(size_ratios, key=size_ratios.__getitem__)
