"""Opening of the table arguments, with label arrays attached as columns."""

from collections.abc import Collection
from typing import Any, NamedTuple

from leaktight.tables.io import Source
from leaktight.tables.io.opening import is_table, open_source, with_labels
from leaktight.tables.options import ReadOptions
from leaktight.tables.rows import TEST, TRAIN, VALIDATION


class _TableArgument(NamedTuple):
    partition: int
    parameter: str
    table: Any
    labels: Any = None


def open_inputs(
    data: Any, validation: Any, test: Any, target: Any, options: ReadOptions, expected_columns: Collection[str]
) -> tuple[list[int], list[Source], str | None]:
    """Return the partition of each table, the opened tables, and the name of the target column."""
    has_label_array = hasattr(target, "__len__") and not isinstance(target, str)
    target_name = None if has_label_array or target is None else str(target)
    expected_columns = [*expected_columns, target_name] if target_name else expected_columns
    labels = target if has_label_array else None
    arguments = [_TableArgument(TRAIN, "data", table, labels) for table in _list_tables(data)]
    for partition, parameter, value in ((VALIDATION, "validation", validation), (TEST, "test", test)):
        is_pair = isinstance(value, tuple) and len(value) == 2
        if is_pair and (has_label_array or not is_table(value[1])):
            arguments.append(_TableArgument(partition, parameter, *value))
        elif value is not None:
            arguments.extend(_TableArgument(partition, parameter, table) for table in _list_tables(value))
    sources = [open_source(argument.table, argument.parameter, options, expected_columns) for argument in arguments]
    if has_label_array:
        target_name = _choose_target_name(target, sources)
    sources = [
        source if argument.labels is None or target_name is None else with_labels(source, target_name, argument.labels)
        for source, argument in zip(sources, arguments, strict=True)
    ]
    return [argument.partition for argument in arguments], sources, target_name


def _list_tables(value: Any) -> list[Any]:
    """Return the tables in `value`. A list of rows is one table."""
    is_table_list = isinstance(value, list | tuple) and value and all(map(is_table, value))
    return list(value) if is_table_list else [value]


def _choose_target_name(labels: Any, sources: list[Source]) -> str:
    """Return an unused name. A column of X that has the labels' name stays a feature, because the model receives it."""
    name = getattr(labels, "name", None)
    name = name if name and isinstance(name, str) else "target"
    while any(name in source.raw_keys for source in sources):
        name += " (labels)"
    return name
