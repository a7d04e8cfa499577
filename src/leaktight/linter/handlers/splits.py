"""Splits, folds and samples of rows."""

from collections.abc import Hashable

from leaktight.dataflow import ResampleEvent, SplitEvent
from leaktight.dataflow.semantics import arguments
from leaktight.dataflow.semantics import estimators as catalog
from leaktight.linter.domain.conversion import as_table
from leaktight.linter.domain.frame import AbstractFrame, ValueKind
from leaktight.linter.domain.joins import concat_rows
from leaktight.linter.domain.lineage import LineageFlag
from leaktight.linter.domain.rows import (
    FIRST_MULTIWAY_SUBSET_INDEX,
    RowPartition,
    SymbolicRows,
    get_next_sequence_number,
)
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import NONE, AbstractEstimator, Constant, Container, Value
from leaktight.linter.handlers import windows

_TRAIN_AND_TEST_INDICES = (0, 1)


def _get_random_partition(call: AbstractCall, rows: SymbolicRows) -> RowPartition:
    """Return the partition that `call` draws. The same seed and options reproduce the same partition."""
    key: Hashable = get_next_sequence_number()
    if call.get_argument(arguments.SEED) not in (None, NONE) or call.get_option(arguments.SHUFFLE) is False:
        options: dict[str, Hashable] = dict(call.keywords)
        if "stratify" in options:  # Frames compare by identity, so the key records only whether labels were passed.
            options["stratify"] = isinstance(options["stratify"], AbstractFrame)
        key = call.name, frozenset(options.items())
    return call.state.get_partition(rows, key, call.span, is_random=True)


def _emit_split(
    call: AbstractCall,
    partition: RowPartition,
    tables: list[AbstractFrame],
    *,
    is_shuffled: bool,
    is_grouped: bool = False,
) -> None:
    train_rows, test_rows = (partition.parent.select_subset(partition, index) for index in _TRAIN_AND_TEST_INDICES)
    split = SplitEvent(call.span, partition.parent, train_rows, test_rows, is_shuffled, is_grouped)
    split.is_time_series = any(map(windows.is_time_series, tables))
    call.state.events.append(split)


def _select_subset(value: Value, partition: RowPartition, subset_index: int) -> AbstractFrame:
    table = as_table(value)
    is_indices = isinstance(value, AbstractFrame) and value.kind is ValueKind.ROW_INDICES
    kind = ValueKind.ROW_INDICES if is_indices else table.kind
    return table.copy_with(rows=table.rows.select_subset(partition, subset_index), kind=kind)


def handle_train_test_split(call: AbstractCall) -> Value:
    if not call.args:
        return AbstractFrame()
    tables = [as_table(value) for value in call.args]
    partition = _get_random_partition(call, tables[0].rows)
    _emit_split(call, partition, tables, is_shuffled=bool(call.get_option(arguments.SHUFFLE)))
    return Container(
        [_select_subset(value, partition, index) for value in call.args for index in _TRAIN_AND_TEST_INDICES]
    )


def handle_dataset_split(call: AbstractCall, dataset: AbstractFrame) -> Value:
    """Handle the `train_test_split` method of a Hugging Face dataset, which returns a dict."""
    partition = RowPartition(dataset.rows, call.span, is_random=True)
    _emit_split(call, partition, [dataset], is_shuffled=bool(call.get_option(arguments.SHUFFLE)))
    keys: list[Value] = [Constant("train"), Constant("test")]
    return Container([_select_subset(dataset, partition, index) for index in _TRAIN_AND_TEST_INDICES], keys)


def handle_random_split(call: AbstractCall, dataset: AbstractFrame) -> Value:
    """Handle PyTorch's `random_split` and Spark's `randomSplit`, which take a list of sizes."""
    sizes = call.get_argument(0, "lengths", "weights")
    partition = RowPartition(dataset.rows, call.span, is_random=True)
    _emit_split(call, partition, [dataset], is_shuffled=True)
    subset_count = len(sizes.values) if isinstance(sizes, Container) and sizes.has_known_items else 2
    first_subset_index = 0 if subset_count == 2 else FIRST_MULTIWAY_SUBSET_INDEX
    return Container([_select_subset(dataset, partition, first_subset_index + index) for index in range(subset_count)])


def read_next_chunk(call: AbstractCall, reader: AbstractFrame) -> AbstractFrame:
    """Return the next chunk or batch of `reader`, and remove its rows from `reader`."""
    partition = RowPartition(reader.rows, call.span)
    chunk = reader.copy_with(rows=reader.rows.select_subset(partition))
    reader.rows = reader.rows.select_subset(partition, 1)
    return chunk


def _is_shuffling(splitter: Value | None) -> bool:
    if not isinstance(splitter, AbstractEstimator) or _is_grouping(splitter) or splitter.name in catalog.TIME_SPLITTERS:
        return False
    return splitter.name in catalog.SHUFFLING_SPLITTERS or splitter.options.get("shuffle") == Constant(True)


def _is_grouping(splitter: Value | None) -> bool:
    return isinstance(splitter, AbstractEstimator) and splitter.name in catalog.GROUP_SPLITTERS


def handle_splitter(call: AbstractCall, splitter: AbstractEstimator) -> Value | None:
    """Handle a splitter's `split`: return one representative of its (train, test) index pairs."""
    if splitter.role is not catalog.EstimatorRole.SPLITTER and not call.operands:
        return None
    table, is_grouped = call.get_table(arguments.FEATURES), _is_grouping(splitter)
    partition = call.state.get_partition(table.rows, splitter, call.span, is_random=True)
    partition.is_fold = splitter.options.get("n_splits") != Constant(1)
    if is_grouped:
        partition.group_columns = call.get_table(arguments.GROUPS).column_names
    _emit_split(call, partition, [table, *call.operands], is_shuffled=_is_shuffling(splitter), is_grouped=is_grouped)
    subsets = (table.rows.select_subset(partition, index) for index in _TRAIN_AND_TEST_INDICES)
    index_pair = Container([AbstractFrame(rows, ValueKind.ROW_INDICES) for rows in subsets])
    return Container([index_pair], has_known_items=not partition.is_fold)


def emit_internal_folds(
    call: AbstractCall, table: AbstractFrame, splitter: Value | None, outer_split: SplitEvent | None = None
) -> SplitEvent:
    """Return the folds that a library makes inside `call`, and emit them unless `splitter` is unknown."""
    split = SplitEvent(call.span, table.rows, table.rows, table.rows, _is_shuffling(splitter), _is_grouping(splitter))
    split.is_time_series, split.outer_split = any(map(windows.is_time_series, [table, *call.operands])), outer_split
    if isinstance(splitter, AbstractEstimator | Constant | None):
        call.state.events.append(split)
    return split


def handle_sample(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `sample`, and also `resample` and `choice`, which draw with replacement by default."""
    if not frame.has_rows:
        return frame.copy_with()
    table = frame.copy_with(kind=min(frame.kind, ValueKind.TABLE))
    if call.get_constant("replace", "with_replacement", default=call.name != "sample") is True:
        return _sample_with_replacement(call, table)
    if call.get_constant(arguments.SAMPLE_FRACTION) == 1:
        return windows.shuffle_rows(table)
    partition = _get_random_partition(call, frame.rows)
    _emit_split(call, partition, [frame], is_shuffled=True)
    class_partitions = [earlier for earlier in frame.rows.partitions if earlier.class_columns]
    if frame.kind is ValueKind.GROUPS and call.get_argument(arguments.ROW_COUNT):  # It balances the groups.
        class_partitions.append(RowPartition(frame.rows, call.span, class_columns=frame.group_keys))
    undersampling = ResampleEvent(call.span, frame.rows, call.source_text, adds_rows=False)
    selection_steps = ((class_partition, undersampling) for class_partition in class_partitions)
    return table.copy_with(rows=frame.rows.select_subset(partition).with_selection_steps(selection_steps))


def _sample_with_replacement(call: AbstractCall, table: AbstractFrame) -> AbstractFrame:
    rows = table.rows.select_subset(RowPartition(table.rows, call.span, is_random=True))
    return table.copy_with(rows=_resample_rows(rows, ResampleEvent(call.span, rows, call.source_text)))


def handle_repeat(call: AbstractCall, frame: AbstractFrame) -> Value:
    """Handle `repeat` and `tile`. Repeating one class or whole rows duplicates rows. Other uses only reshape."""
    if frame.is_loop_item:
        return frame.copy_with()
    if frame.rows.class_partition:
        return _sample_with_replacement(call, frame)
    repeats_rows = call.name == "repeat" and call.get_constant(1, "axis") == 0 and frame.column_name is None
    # An array with no named column may hold the cluster centres of a simulation, not observations.
    has_named_columns = frame.source_columns or frame.dropped_columns
    return _duplicate_adjacent_rows(call, frame) if repeats_rows and has_named_columns else frame.copy_with()


def _duplicate_adjacent_rows(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    step = ResampleEvent(call.span, frame.rows, call.source_text)
    call.state.row_duplication_steps[step] = True
    return frame.copy_with(rows=frame.rows.with_selection_steps({(None, step)}))


def mark_augmentation(call: AbstractCall, container: Container, value: Value) -> Value:
    """Return `value`, marked as a duplicate if a loop adds both it and the row that it augments to `container`."""
    if not isinstance(value, AbstractFrame) or not value.lineage.has_flag(LineageFlag.AUGMENTED):
        return value
    originals = (item for item in container.values if isinstance(item, AbstractFrame) and item.is_loop_item)
    is_filled_by_loop = value.loop_sequence_number > container.sequence_number
    if is_filled_by_loop and any(item.rows.contains_all(value.rows) for item in originals):
        return _duplicate_adjacent_rows(call, value)
    return value


def handle_resample(call: AbstractCall) -> Value:
    sample = as_table(handle_sample(call, call.get_table(0)))
    other_samples = [as_table(value).copy_with(rows=sample.rows) for value in call.args[1:]]
    return Container([sample, *other_samples]) if other_samples else sample


def handle_fit_resample(call: AbstractCall, sampler: AbstractEstimator) -> Value:
    features, labels = call.get_table(0, "X"), call.get_table(arguments.LABELS)
    is_oversampler = any(member.name in catalog.OVERSAMPLERS for member in (sampler, *sampler.library_estimators))
    adds_rows = is_oversampler or sampler.role is None
    step = ResampleEvent(call.span, features.rows, call.get_receiver_text("sampler"), adds_rows)
    return Container([table.copy_with(rows=_resample_rows(table.rows, step)) for table in (features, labels)])


def _resample_rows(rows: SymbolicRows, step: ResampleEvent) -> SymbolicRows:
    return rows.discard_order().with_selection_steps({(None, step)})


def stack_with_duplicates(call: AbstractCall, tables: list[AbstractFrame]) -> AbstractFrame:
    """Concatenate `tables`. Appending rows that an earlier table contains is oversampling or augmentation."""
    result = concat_rows(tables)
    for index, table in enumerate(tables):
        # Inside a loop, an unknown value is more likely to be the features of one row.
        is_table = table.kind is ValueKind.TABLE or (table.kind is ValueKind.UNKNOWN and not call.state.loops)
        if not is_table or table.column_name or table.is_loop_item or table.lineage.scores:
            continue
        earlier_rows, class_partition = [earlier.rows for earlier in tables[:index]], table.rows.class_partition
        repeats_class = class_partition and any(rows.contains_all(table.rows) for rows in earlier_rows)
        if repeats_class or table.rows in earlier_rows:
            step = ResampleEvent(call.span, table.rows, call.source_text)
            call.state.row_duplication_steps[step] = False
            result.rows = result.rows.with_selection_steps({(class_partition, step)})
    return result


def handle_shuffle(call: AbstractCall) -> Value:
    """Handle `shuffle`, which returns copies in scikit-learn and works in place elsewhere."""
    tables = [windows.shuffle_rows(as_table(value)) for value in call.args]
    if len(tables) != 1:
        return Container(list(tables))
    if isinstance(call.args[0], AbstractFrame) and call.package != "sklearn":
        call.args[0].rows = tables[0].rows
    return tables[0]


def handle_row_indices(call: AbstractCall) -> Value:
    """Handle `arange`, `permutation` and `choice`. Given a table's length, they return indices into that table."""
    population = call.get_argument(arguments.POPULATION)
    if not isinstance(population, AbstractFrame) or (call.name == "arange" and len(call.args) > 1):
        return AbstractFrame()
    if population.kind is ValueKind.SIZE:
        population = AbstractFrame(population.rows, ValueKind.ROW_INDICES)
    if not population.has_rows:
        return population.copy_with() if population.kind is ValueKind.SUMMARY else AbstractFrame()
    if call.name != "choice":
        return population.copy_with(rows=population.rows.discard_order())
    if population.rows.class_partition:
        return handle_sample(call, population)
    return call.select_subset(population, get_next_sequence_number())


def handle_array_split(call: AbstractCall) -> Value:
    table, boundaries, key = call.get_table(0), call.get_argument(1), get_next_sequence_number()
    if not isinstance(boundaries, Container):
        return Container([call.select_subset(table, key)], has_known_items=False)
    indices = range(len(boundaries.values) + 1)
    return Container([call.select_subset(table, key, FIRST_MULTIWAY_SUBSET_INDEX + index) for index in indices])
