"""Random splits, shuffles and samples. Each is replayed on row positions, with a copy of its generator."""

import copy
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from leaktight.dataflow import ResampleEvent, SplitEvent
from leaktight.dataflow.semantics import Argument, Effect, arguments
from leaktight.tracing.handlers.resampling import separate_duplicates
from leaktight.tracing.instrumentation.callees import get_package
from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.operation import Operand, Operation, collect_taints
from leaktight.tracing.provenance.propagation import propagate_provenance
from leaktight.tracing.provenance.record import Provenance, create_table_provenance
from leaktight.tracing.provenance.roles import GroupByRole
from leaktight.tracing.provenance.row_ids import RowIds, RowSet
from leaktight.tracing.provenance.row_matching import link_aligned_rows
from leaktight.tracing.provenance.taints import (
    LevelSubsample,
    TaintFlag,
    get_fitted_steps,
    get_origin_columns,
    get_source_columns,
    union_taints,
)

_SHUFFLE_AXIS = Argument(1, ("axis",), default=0)


def is_random_generator(value: object) -> bool:
    return type(value).__name__ in ("RandomState", "Generator", "Random") and get_package(value) in ("numpy", "random")


def save_generator(operation: Operation) -> None:
    """Before the call, store a copy of the generator or seed that it will use."""
    if operation.receiver and is_random_generator(operation.receiver.value):
        generator = operation.receiver.value
    elif (generator := operation.get_option(arguments.SEED)) is None:
        generator = np.random.mtrand._rand
    operation.saved_state = copy.deepcopy(generator)


def _get_replay_keywords(operation: Operation) -> dict[str, Any]:
    keywords = {keyword: operand.value for keyword, operand in operation.keywords.items()}
    return keywords | {"random_state": operation.saved_state}


def is_time_series(table: Provenance) -> bool:
    return TaintFlag.TIME_ORDERED in table.all_taints or value_types.is_temporal(table.index)


def handle_split_arrays(operation: Operation) -> None:
    """Handle scikit-learn's `train_test_split`, `shuffle` and `resample`."""
    tables = [operand.ensure_rows() for operand in operation.args]
    if not tables or not operation.callee or any(table.rows is None for table in tables):
        return
    rows, is_split = tables[0].require_rows(), operation.effect is Effect.TRAIN_TEST_SPLIT
    replayed = operation.callee.function(np.arange(len(rows)), **_get_replay_keywords(operation))
    partitions = replayed if is_split else [replayed]
    results = iter(operation.result if is_split or len(tables) > 1 else [operation.result])
    for table in tables[1:]:
        link_aligned_rows(table.require_rows(), rows, tables[0].all_taints)
    for table in tables:
        for positions in partitions:
            subset = replace(table, rows=table.require_rows()[positions], role=None)
            if operation.effect is Effect.RESAMPLE:
                subset = _add_sampling_step(operation, table, subset)
            operation.set_provenance(next(results), subset)
    if is_split:
        train_rows, test_rows = (RowSet(rows[positions]) for positions in partitions)
        split = SplitEvent(operation.hook.span, RowSet(rows), train_rows, test_rows)
        split.is_shuffled = bool(operation.get_option(arguments.SHUFFLE))
        split.is_time_series = is_time_series(tables[0])
        operation.state.log.add_event(split)


def handle_sample(operation: Operation) -> Provenance:
    """Handle the `sample` method of pandas and Polars."""
    table = operation.receiver
    if table is None or table.rows is None or operation.result_row_count is None:
        return propagate_provenance(operation)
    if table.kind in value_types.PANDAS_KINDS and not {"weights", "axis"} & operation.keywords.keys():
        all_positions = sys.modules["pandas"].Series(np.arange(len(table.rows)))
        argument_values = [operand.value for operand in operation.args]
        positions = all_positions.sample(*argument_values, **_get_replay_keywords(operation))
        sample = replace(table.provenance, rows=table.rows[positions.to_numpy()])
    else:
        sample = propagate_provenance(operation, [table])
    return _add_sampling_step(operation, table.provenance, sample)


def _add_sampling_step(operation: Operation, source: Provenance, sample: Provenance) -> Provenance:
    """Return `sample` with a resampling step if it repeats rows of `source`, or subsamples its rows by level."""
    rows = sample.require_rows()
    if RowSet(rows).row_count < len(rows):
        return separate_duplicates(operation, sample)
    level_taints = union_taints(taints for taints in source.filter_conditions if TaintFlag.LEVEL_MASK in taints)
    if type(source.role) is GroupByRole and not operation.get_argument(arguments.SAMPLE_FRACTION):
        level_taints = source.role.key_taints
    if len(rows) >= len(source.require_rows()) or not (level_columns := get_origin_columns(level_taints)):
        return sample
    source_rows = RowSet(source.rows)
    step = ResampleEvent(operation.hook.span, source_rows, operation.hook.source_text, adds_rows=False)
    subsample = LevelSubsample(level_columns, source_rows, RowSet(rows), step)
    return replace(sample, row_taints=sample.row_taints | {subsample})


def handle_generator_method(operation: Operation) -> Provenance | None:
    population, row_count = operation.get_argument(arguments.POPULATION), operation.result_row_count
    is_shuffle = operation.name in ("shuffle", "permutation") and operation.get_option(_SHUFFLE_AXIS) == 0
    if is_shuffle and population and (shuffled_rows := _replay_shuffle(operation, population)) is not None:
        shuffled = population.value if operation.effect is Effect.SHUFFLE else operation.result
        operation.set_provenance(shuffled, replace(population.provenance, rows=shuffled_rows))
        return None
    taints = collect_taints(operation.operands[1:])
    if row_count is None:
        return Provenance(taints=get_fitted_steps(taints))
    provenance = create_table_provenance(operation.result, row_count, is_random=True)
    provenance = provenance.with_taints(get_source_columns(taints) | get_fitted_steps(taints))
    has_population = population is not None and value_types.get_row_count(population.value) is not None
    if operation.name in ("choice", "randint", "integers") and (has_population or operation.hook.is_in_loop):
        return provenance.with_taints({TaintFlag.RANDOM_INDICES})
    return provenance


def handle_synthetic_dataset(operation: Operation) -> None:
    """Handle scikit-learn's `make_*` functions, whose labels derive from the features."""
    if type(operation.result) is tuple:
        features, labels = operation.wrap_values(operation.result[:2])
        operation.set_provenance(labels.value, labels.provenance.with_taints(get_source_columns(features.taints)))


def _replay_shuffle(operation: Operation, table: Operand) -> RowIds | None:
    """Return the row ids of `table` in their shuffled order."""
    if table.rows is None or table.kind in value_types.PANDAS_KINDS:
        return None
    positions: Any = np.arange(len(table.rows))
    positions = positions.tolist() if operation.package == "random" else positions
    operation.saved_state.shuffle(positions)
    return table.rows[np.asarray(positions)]
