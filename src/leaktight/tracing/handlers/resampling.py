"""Duplicated and synthetic rows, and the rows from which they derive."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial import KDTree

from leaktight.dataflow import ResampleEvent
from leaktight.dataflow.semantics import Argument, arguments
from leaktight.dataflow.semantics.estimators import UNDERSAMPLERS
from leaktight.tracing.provenance import row_matching, value_types
from leaktight.tracing.provenance.operation import Operation
from leaktight.tracing.provenance.propagation import align_columns, propagate_provenance
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.row_ids import RowIds, RowSet, allocate_row_ids, find_repeats
from leaktight.tracing.provenance.taints import TaintFlag, union_taints

_REPEAT_COUNT = Argument(0, ("repeats", "reps"))
_DEFAULT_NEIGHBOR_COUNT = 5  # SMOTE's default `k_neighbors`.
_MAX_COMPARED_COLUMNS = 16  # Enough to identify the segment on which a synthetic row lies.
_MAX_ROW_SEGMENT_PAIRS = 3e8  # Distances to compute. Above it, the search for parents would take too long.
_CHUNK_ROW_COUNT = 256  # Synthetic rows per distance matrix. It bounds memory.
_MAX_SQUARED_DISTANCE = 1e-6  # In variances. A row this near to a segment lies on it, up to rounding error.
_MIN_ON_SEGMENT_FRACTION = 0.99  # Of synthetic rows. With fewer, the sampler does not interpolate as SMOTE does.
_EPSILON = 1e-300  # Prevents division by zero for a constant column or a segment of zero length.


@dataclass(eq=False)
class _DuplicateLineage:
    """Maps a set of rows to their duplicates."""

    duplicates: RowIds
    parents: RowIds

    def __call__(self, rows: Any) -> RowSet:
        return RowSet(self.duplicates[rows.contains_each(self.parents)])


@dataclass(eq=False)
class _InterpolationLineage:
    """Maps a set of rows to the SMOTE rows derived from them.

    SMOTE puts each synthetic row on the segment between an original row and a near neighbour of the same class.
    """

    synthetic_ids: RowIds
    synthetic_points: NDArray[np.float64]
    original_ids: RowIds
    original_points: NDArray[np.float64]
    neighbor_count: int

    def __call__(self, rows: Any) -> RowSet:
        original_count = len(self.original_ids)
        if len(self.synthetic_ids) * original_count * self.neighbor_count > _MAX_ROW_SEGMENT_PAIRS:
            return RowSet()
        neighbor_count = min(self.neighbor_count, original_count - 1)
        _, neighbors = KDTree(self.original_points).query(self.original_points, neighbor_count + 1)
        starts, ends = np.repeat(np.arange(original_count), neighbor_count), neighbors[:, 1:].ravel()
        segments, is_on_segment = self._find_nearest_segments(starts, ends)
        if is_on_segment.mean() <= _MIN_ON_SEGMENT_FRACTION:
            return RowSet()
        is_selected = rows.contains_each(self.original_ids)
        has_selected_end = is_selected[starts] | is_selected[ends]
        return RowSet(self.synthetic_ids[has_selected_end[segments]])

    def _find_nearest_segments(self, starts: Any, ends: Any) -> tuple[RowIds, NDArray[np.bool_]]:
        """Return the nearest segment of each synthetic row, and whether the row lies on it."""
        mean, scale = self.original_points.mean(0), self.original_points.std(0) + _EPSILON
        originals: Any = ((self.original_points - mean) / scale)[:, :_MAX_COMPARED_COLUMNS]
        synthetics: Any = ((self.synthetic_points - mean) / scale)[:, :_MAX_COMPARED_COLUMNS]
        origins, directions = originals[starts], originals[ends] - originals[starts]
        squared_lengths = (directions**2).sum(1) + _EPSILON
        segments, min_squared_distances = [], []
        for chunk in np.split(synthetics, range(_CHUNK_ROW_COUNT, len(synthetics), _CHUNK_ROW_COUNT)):
            projections = chunk @ directions.T - (origins * directions).sum(1)
            fractions = (projections / squared_lengths).clip(0, 1)
            squared_distances = (chunk**2).sum(1)[:, None] - 2 * chunk @ origins.T + (origins**2).sum(1)
            squared_distances += fractions * (fractions * squared_lengths - 2 * projections)
            segments.append(squared_distances.argmin(1))
            min_squared_distances.append(squared_distances.min(1))
        return np.concatenate(segments), np.concatenate(min_squared_distances) < _MAX_SQUARED_DISTANCE


def separate_duplicates(operation: Operation, provenance: Provenance, *, is_oversampling: bool = True) -> Provenance:
    """Return `provenance` with a new id for each repeated row, and with a resampling step if it `is_oversampling`."""
    rows = provenance.require_rows().copy()
    is_duplicate = find_repeats(rows)
    parents, duplicates = rows[is_duplicate], allocate_row_ids(int(is_duplicate.sum()))
    rows[is_duplicate] = duplicates
    row_matching.link_aligned_rows(parents, duplicates, provenance.all_taints)
    if not (is_oversampling and len(duplicates)):
        return replace(provenance, rows=rows)
    sampler = operation.receiver if operation.name == "fit_resample" else None
    name = sampler.source_text if sampler else operation.hook.source_text
    affected_rows, lineage = RowSet(np.concatenate([parents, duplicates])), _DuplicateLineage(duplicates, parents)
    step = ResampleEvent(operation.hook.span, affected_rows, name, True, RowSet(duplicates), lineage)
    return replace(provenance, rows=rows, row_taints=provenance.row_taints | {step})


def handle_repeat(operation: Operation) -> Provenance:
    """Handle `tile` and `repeat`.

    They oversample if a class decides which rows are repeated, or how often. Otherwise they build a grid or a panel,
    whose rows are new.
    """
    table, provenance = operation.first_operand, propagate_provenance(operation)
    repeat_count = operation.get_argument(_REPEAT_COUNT.with_offset(0 if operation.receiver else 1))
    if table is None or table.rows is None or repeat_count is None or provenance.rows is None:
        return provenance
    is_one_class = TaintFlag.LEVEL_MASK in union_taints(table.provenance.filter_conditions)
    depends_on_class = is_one_class or TaintFlag.LEVEL_MASK in repeat_count.taints
    if table.column_count is None:  # It may hold row indices for a later subscript.
        depends_on_class = depends_on_class or TaintFlag.LEVEL_MASK in table.taints
        return provenance.with_taints({TaintFlag.RANDOM_INDICES}) if depends_on_class else provenance
    if not depends_on_class or table.value.shape[1:] != operation.result.shape[1:]:
        return provenance
    is_tile = operation.name == "tile"
    rows = np.resize(table.rows, len(provenance.rows)) if is_tile else np.repeat(table.rows, repeat_count.value)
    provenance = replace(table.provenance, rows=rows, role=None)
    # The repeated rows of one class get their ids when they are concatenated with the other classes.
    return provenance if is_one_class else separate_duplicates(operation, provenance)


def handle_fit_resample(operation: Operation) -> None:
    features, labels = operation.get_argument(arguments.FEATURES), operation.get_argument(arguments.LABELS)
    if not (features and labels and type(operation.result) is tuple):
        return
    sampler, source = operation.require_receiver(), features.ensure_rows()
    new_features, new_labels = operation.result[:2]
    row_count = value_types.get_row_count(new_features) or len(new_features)
    positions = vars(sampler.value).get("sample_indices_")
    if positions is None or len(positions) != row_count:
        positions = row_matching.match_by_content(features.value, new_features)
    positions = np.full(row_count, -1) if positions is None else np.asarray(positions)
    rows, is_synthetic = row_matching.select_rows(source, positions), positions < 0
    resampled = align_columns(source, features.value, new_features, rows)
    if find_repeats(rows).any():
        resampled = separate_duplicates(operation, resampled)
    else:
        adds_rows = type(sampler.value).__name__ not in UNDERSAMPLERS and bool(is_synthetic.any())
        step = ResampleEvent(operation.hook.span, RowSet(source.rows) | RowSet(rows), sampler.source_text, adds_rows)
        if adds_rows:
            step.synthetic_rows = RowSet(rows[is_synthetic])
            step.find_derived_rows = _create_interpolation_lineage(operation, rows, is_synthetic)
        resampled = replace(resampled, row_taints=resampled.row_taints | {step})
    operation.set_provenance(new_features, resampled)
    operation.set_provenance(new_labels, replace(labels.ensure_rows().flatten_columns(), rows=resampled.rows))


def _create_interpolation_lineage(
    operation: Operation, rows: RowIds, is_synthetic: NDArray[np.bool_]
) -> _InterpolationLineage | None:
    """Return the lineage of the synthetic rows, if they are dense, numeric and all of one class."""
    neighbor_count = vars(operation.require_receiver().value).get("k_neighbors", _DEFAULT_NEIGHBOR_COUNT)
    if value_types.get_kind(operation.result[0]) == "sparse" or type(neighbor_count) is not int:
        return None
    points, labels = map(np.asarray, operation.result[:2])
    if points.dtype.kind != "f" or len(oversampled_classes := np.unique(labels[is_synthetic])) != 1:
        return None
    is_original = ~is_synthetic & (labels.ravel() == oversampled_classes[0])
    if is_original.sum() < 2:  # A segment needs two ends.
        return None
    synthetics, originals = points[is_synthetic].astype(np.float64), points[is_original].astype(np.float64)
    return _InterpolationLineage(rows[is_synthetic], synthetics, rows[is_original], originals, neighbor_count)
