"""Build the `split` command that removes every leak that a new split can remove."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from leaktight.core import LeaktightError, format_command
from leaktight.cost import Detection, Mitigation
from leaktight.linkage.time_columns import ROW_ORDER
from leaktight.rules.context import AuditOptions
from leaktight.splitting.options import PlanOptions
from leaktight.splitting.plan import plan_split
from leaktight.tables import TEST, Dataset

TWO_PARTITION_SIZES = (0.8, 0.2)
# Distinct times or groups. This many always fill three partitions, so the slow dry run is not needed.
MIN_VALUES_WITHOUT_DRY_RUN = 20


def build_repair_command(
    dataset: Dataset,
    detections: Sequence[Detection],
    satisfied_constraints: Sequence[Mitigation],
    options: AuditOptions,
) -> str | None:
    """Return a shell command if `dataset` came from files, or else a Python call.

    Return None if no split removes an alarm of `detections`, or if `split` would refuse the table.
    """
    assert dataset.target is not None
    mitigations = [detection.mitigation for detection in detections if detection.finding.is_alarm]
    if not any(map(_is_applied_by_split, mitigations)):
        return None
    mitigations += satisfied_constraints
    links = (mitigation.group_by for mitigation in mitigations if mitigation.group_by)
    entity_columns = (link.columns[0] for link in links if link.kind == "entity" and not link.pattern)
    group_columns = list(dict.fromkeys([*dataset.group_columns, *entity_columns]))
    order_by = next((mitigation.order_by for mitigation in mitigations if mitigation.order_by), None)
    keeps_order = order_by == ROW_ORDER
    time_column = None if keeps_order else order_by
    plan_options = PlanOptions(keep_order=keeps_order, available=options.available)
    if (sizes := _choose_sizes(dataset, time_column, group_columns, plan_options)) is None:
        return None
    leaking_columns = (column for mitigation in mitigations for column in mitigation.drop_columns)
    arguments = {
        "target": dataset.target.name,
        "drop": list(dict.fromkeys([*leaking_columns, *filter(None, [dataset.split_column])])),
        "ignore": list(options.ignored),
        "available": list(options.available),
        "task": options.task,
        "read": options.read,
        "group": group_columns,
        "time": time_column,
        "keep_order": keeps_order,
        "sizes": None if sizes == plan_options.sizes else ",".join(map(str, sizes)),
    }
    arguments = {name: value for name, value in arguments.items() if value}
    sources = list(dataset.sources)
    if keeps_order:
        del sources[1:]  # The position of the other tables' rows within the first table's order is unknown.
    elif len(sources) > 1 and not np.any(dataset.sample.labelled.partitions == TEST):
        del sources[-1]  # An unlabelled test table cannot be split.
    paths = [source.path for source in sources if source.path]
    if len(paths) == len(sources):
        return _format_shell_command(paths, arguments)
    return _format_python_call(len(sources), arguments)


def _is_applied_by_split(mitigation: Mitigation) -> bool:
    return bool(mitigation.drop_columns or mitigation.group_by or mitigation.order_by or mitigation.resplit)


def _choose_sizes(
    dataset: Dataset, time_column: str | None, group_columns: Sequence[str], plan_options: PlanOptions
) -> tuple[float, ...] | None:
    """Return the fractions of three partitions, or else two, that `split` accepts; None if it refuses both."""
    sample = dataset.sample.labelled
    distinct_counts = [sample.get_series(column).n_unique() for column in filter(None, [time_column, *group_columns])]
    constraint_count = len(distinct_counts) + plan_options.keep_order
    if constraint_count <= 1 and all(value_count >= MIN_VALUES_WITHOUT_DRY_RUN for value_count in distinct_counts):
        return plan_options.sizes
    features = tuple(feature for feature in dataset.features if feature not in group_columns)
    constrained = replace(dataset, time_column=time_column, group_columns=tuple(group_columns), features=features)
    for sizes in (plan_options.sizes, TWO_PARTITION_SIZES):
        with suppress(LeaktightError):
            plan_split(constrained, replace(plan_options, sizes=sizes))
            return sizes
    return None


def _format_shell_command(paths: Sequence[Path], arguments: Mapping[str, Any]) -> str:
    tokens = ["leaktight", "split", *(f"./{path}" if str(path).startswith("-") else str(path) for path in paths)]
    for name, value in arguments.items():
        option = "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        for item in value if isinstance(value, list) else [value]:
            tokens += [option] if item is True else [option, str(item)]
    directories = (f"clean{'' if number == 1 else f'-{number}'}/" for number in count(1))
    output_directory = next(directory for directory in directories if not Path(directory).exists())
    return format_command([*tokens, "--out", output_directory])


def _format_python_call(table_count: int, arguments: Mapping[str, Any]) -> str:
    tables = ["data", "[train, test]", "[train, validation, test]"][min(table_count, 3) - 1]
    return f"leaktight.split({tables}, {', '.join(f'{name}={value!r}' for name, value in arguments.items())})"
