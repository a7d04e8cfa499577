"""Planning and running of perturbations, each of which removes or changes the input after one cutoff."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from leaktight.core import LeaktightError
from leaktight.perturbation.availability import UnavailableCells
from leaktight.perturbation.feature_function import FeatureFunction
from leaktight.perturbation.outputs import FunctionOutput
from leaktight.tables import IntArray

ROW_SELECTION = ""  # A pseudo column name, for changes in which rows are returned.

# Cutoffs of each kind. Each costs up to three calls of the function.
_STRATIFIED_CUTOFF_COUNT, _MAX_TARGETED_CUTOFFS, _MAX_WARM_UP_CUTOFFS = 5, 12, 3
_DRAWS_PER_COLUMN = 2  # Targeted cutoffs for each column with missing or rare values.
_MIN_CUTOFF_FRACTION = 0.3  # Of the timeline. It leaves a trailing window enough history before a stratified cutoff.
# Of the timeline. Many functions have a special case for a shorter table, which is not look-ahead.
_MIN_TRUNCATION_FRACTION = 0.25
_MAX_RARE_FRACTION = 0.2  # Of rows. Stratified cutoffs are likely to miss a rarer event.


@dataclass(frozen=True)
class Perturbation:
    """A change to the input at one index of the timeline.

    The `unavailable` cells are moved up or down. If that is None, the rows after the cutoff are removed.
    """

    cutoff_index: int
    unavailable: UnavailableCells | None = None
    upward: bool = True


@dataclass(frozen=True, eq=False)
class OutputChange:
    """The `rows` of one output column that `perturbation` changed, earliest first, and the first one's `new_value`."""

    perturbation: Perturbation
    rows: IntArray
    new_value: Any

    @property
    def kind(self) -> str:
        """The `UnavailableCells.kind` that the column reads. Truncation removes "future" cells."""
        return self.perturbation.unavailable.kind if self.perturbation.unavailable else "future"

    @property
    def input_column(self) -> str | None:
        return self.perturbation.unavailable.column if self.perturbation.unavailable else None


@dataclass
class PerturbationRunner:
    """Runs each perturbation once, and compares `columns`. `failures` has the errors that the function raised."""

    function: FeatureFunction
    columns: Sequence[str]
    seed: int
    results: dict[Perturbation, dict[str, OutputChange]] = field(default_factory=dict)
    failures: dict[Perturbation, str] = field(default_factory=dict)

    def find_changes(self, perturbation: Perturbation) -> dict[str, OutputChange]:
        """Return, by column, the changes at or before the cutoff. There are none if the function fails."""
        if perturbation not in self.results:
            try:
                self.results[perturbation] = dict(self._compare_output(perturbation, self._run_function(perturbation)))
            except LeaktightError as error:
                self.results[perturbation] = {}
                self.failures[perturbation] = str(error)
        return self.results[perturbation]

    def has_untested_kind(self) -> bool:
        """Return whether every perturbation of one kind failed: truncation, or changing one set of cells."""
        tested_kinds = {perturbation.unavailable for perturbation in self.results.keys() - self.failures.keys()}
        return any(perturbation.unavailable not in tested_kinds for perturbation in self.failures)

    def _run_function(self, perturbation: Perturbation) -> FunctionOutput:
        cutoff = self.function.timeline[perturbation.cutoff_index]
        if perturbation.unavailable is None:
            return self.function.truncate_after(cutoff).run()
        return self.function.run(perturbation.unavailable.get_masks(cutoff), perturbation.upward, self.seed)

    def _compare_output(self, perturbation: Perturbation, output: FunctionOutput) -> Iterator[tuple[str, OutputChange]]:
        baseline = self.function.baseline
        matches = baseline.match_rows(output)
        past_rows = np.flatnonzero(baseline.times <= self.function.timeline[perturbation.cutoff_index])
        order = np.argsort(baseline.times[past_rows], kind="stable")
        past_rows = past_rows[order]
        is_matched = matches[past_rows] >= 0
        rows = past_rows[is_matched]
        if not is_matched.all():
            yield ROW_SELECTION, OutputChange(perturbation, past_rows[~is_matched], None)
        # A one-hot column is absent if only later rows have its level, which is no evidence of a leak.
        for name in (name for name in self.columns if name in output.columns):
            new_values = output.columns[name].gather(matches[rows])
            if len(changed := np.flatnonzero(baseline.find_changes(name, rows, new_values))):
                yield name, OutputChange(perturbation, rows[changed], new_values[int(changed[0])])


def plan_perturbations(
    function: FeatureFunction, future_cells: UnavailableCells, delayed_cells: Sequence[UnavailableCells], seed: int
) -> list[Perturbation]:
    """Return truncations and changes of `future_cells` at all cutoffs, and of `delayed_cells` at stratified ones."""
    time_count, rng = len(function.timeline), np.random.default_rng(seed)
    positions = (np.arange(_STRATIFIED_CUTOFF_COUNT) + rng.random(_STRATIFIED_CUTOFF_COUNT)) / _STRATIFIED_CUTOFF_COUNT
    fractions = _MIN_CUTOFF_FRACTION + (1 - _MIN_CUTOFF_FRACTION) * positions
    stratified_cutoffs = {int(time_count * fraction) for fraction in fractions}
    # Adjacent cutoffs cannot both be at the end of a period, so one of them is inside it.
    stratified_cutoffs |= {min(stratified_cutoffs) + 1, time_count - 2}
    candidates = {0, *stratified_cutoffs, *_draw_targeted_cutoffs(function, rng), *_find_warm_up_cutoffs(function)}
    cutoffs = sorted(candidates.intersection(range(time_count)))
    min_truncation = int(_MIN_TRUNCATION_FRACTION * time_count)
    perturbations = [Perturbation(cutoff) for cutoff in cutoffs if min_truncation <= cutoff < time_count - 1]
    return perturbations + [
        Perturbation(cutoff, cells, upward)
        for cells in (future_cells, *delayed_cells)
        for cutoff in cutoffs
        if (cells is future_cells or cutoff in stratified_cutoffs)
        and _has_masked_cells(cells, function.timeline[cutoff])
        for upward in (True, False)
    ]


def _has_masked_cells(cells: UnavailableCells, cutoff: float) -> bool:
    return any(mask.any() for table_masks in cells.get_masks(cutoff) for mask in table_masks.values())


def _draw_targeted_cutoffs(function: FeatureFunction, rng: np.random.Generator) -> list[int]:
    """Return cutoffs at missing input values, which may be imputed from later rows, and at rare output values."""
    missing_times = [
        table.times[table.columns[name].is_null().to_numpy()]
        for table in function.tables
        for name in table.perturbable_columns
    ]
    output = function.baseline
    rare_times = [output.times[_find_rare_rows(series)] for series in output.columns.values()]
    drawn_times = [
        rng.choice(times) for _ in range(_DRAWS_PER_COLUMN) for times in missing_times + rare_times if len(times)
    ]
    cutoffs = np.searchsorted(function.timeline, drawn_times).tolist()
    return list(dict.fromkeys(cutoffs))[:_MAX_TARGETED_CUTOFFS]


def _find_warm_up_cutoffs(function: FeatureFunction) -> list[int]:
    """Return cutoffs just before the end of a column's initial run of equal values, which may be a backward fill."""
    output = function.baseline
    entity_rows = np.flatnonzero(np.isin(output.entity_codes, output.entity_codes[:1]))
    order = np.argsort(output.times[entity_rows], kind="stable")
    rows = entity_rows[order]
    times = output.times[rows]
    columns = (series[rows] for series in output.columns.values() if series.dtype.is_float())
    run_lengths = {int(series.rle_id().eq(0).sum()) for series in columns if series.head(1).count()}
    cutoffs = [times[length - 2] for length in sorted(run_lengths) if 1 < length < len(rows)]
    return [int(index) for index in np.searchsorted(function.timeline, cutoffs[:_MAX_WARM_UP_CUTOFFS])]


def _find_rare_rows(series: pl.Series) -> IntArray:
    """Return the rows that differ from the mode, if there are few of them."""
    if series.dtype.is_nested() or series.is_empty():
        return np.zeros(0, np.int64)
    differs_from_mode = series.ne_missing(series.mode().sort()[0]) & series.is_not_null()
    rows = np.flatnonzero(differs_from_mode.to_numpy())
    return rows if len(rows) < _MAX_RARE_FRACTION * len(series) else rows[:0]
