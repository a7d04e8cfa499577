"""Measurement of how many rows ahead a leaky column reads."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leaktight.perturbation.perturbations import OutputChange, PerturbationRunner

# A column that reads this fraction of the timeline ahead uses a statistic of the whole series: no window is so long.
_MIN_WHOLE_SERIES_FRACTION = 0.5
_MIN_WHOLE_SERIES_STEPS = 10  # In a shorter series, a lead of a few rows would reach that fraction.


@dataclass(frozen=True)
class Horizon:
    """`lag` is the shift, in rows of one entity, that removes the leak shown by `change`. None means that none does."""

    change: OutputChange
    lag: int | None


def measure_horizon(runner: PerturbationRunner, name: str, changes: list[OutputChange]) -> Horizon:
    """Return the longest horizon of the column `name`, starting from its observed `changes`."""
    compute_lag = partial(_compute_lag, runner)
    change = max(changes, key=compute_lag)
    if not _is_whole_series_change(runner, change):
        change = max(change, _find_latest_change(runner, name, change), key=compute_lag)
    return Horizon(change, None if _is_whole_series_change(runner, change) else compute_lag(change))


def _find_latest_change(runner: PerturbationRunner, name: str, change: OutputChange) -> OutputChange:
    """Return the change at the latest cutoff that still affects the first row of `change`, by exponential search."""

    def try_cutoff(cutoff_index: int) -> OutputChange | None:
        later_change = runner.find_changes(replace(change.perturbation, cutoff_index=cutoff_index)).get(name)
        return later_change if later_change and change.rows[0] in later_change.rows else None

    start, end, stride = change.perturbation.cutoff_index, len(runner.function.timeline) - 1, 1
    while start + stride < end and try_cutoff(start + stride):
        start, stride = start + stride, stride * 2
    candidates = range(start + 1, min(start + stride, end))
    return try_cutoff(start + bisect_left(candidates, True, key=lambda index: try_cutoff(index) is None)) or change


def _compute_lag(runner: PerturbationRunner, change: OutputChange) -> int:
    """Return the maximum, over entities, of the number of times from the first changed row to the cutoff."""
    output = runner.function.baseline
    is_changed = np.zeros(len(output.times), bool)
    is_changed[change.rows] = True
    rows = pl.DataFrame({"entity": output.entity_codes, "time": output.times, "is_changed": is_changed})
    time = pl.col("time")
    affected_count = time.filter(time >= time.filter("is_changed").min()).n_unique()
    past_rows = rows.filter(time <= runner.function.timeline[change.perturbation.cutoff_index])
    return int(past_rows.group_by("entity").agg(affected_count)["time"].to_numpy().max())


def _is_whole_series_change(runner: PerturbationRunner, change: OutputChange) -> bool:
    timeline, first_time = runner.function.timeline, runner.function.baseline.times[change.rows[0]]
    step_count = change.perturbation.cutoff_index - int(np.searchsorted(timeline, first_time)) + 1
    min_step_count = min(_MIN_WHOLE_SERIES_STEPS, len(timeline) - 1)
    return step_count >= max(_MIN_WHOLE_SERIES_FRACTION * len(timeline), min_step_count)
