"""The steps of `split`: load the table, detect a time order, plan the partitions and write them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from leaktight.core.names import normalize_names
from leaktight.linkage.time_columns import ROW_ORDER
from leaktight.splitting.arguments import ColumnResolver
from leaktight.splitting.options import PlanOptions
from leaktight.splitting.plan import plan_split
from leaktight.splitting.result import Parts, validate_output_directory
from leaktight.splitting.time_detection import detect_time_order
from leaktight.tables import Dataset, load_dataset
from leaktight.tables.numeric_dates import decode_numeric_dates

_logger = logging.getLogger("leaktight")

# The read options that also apply to the written files, which keep the input's value formats
# but have no title rows and no other sheets.
_INHERITED_READ_OPTIONS = ("dates", "decimal", "encoding", "separator")


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    """The arguments of `split`, merged with the settings.

    `time_rule` is the name of the rule that, in `skip`, disables the detection of a time order.
    """

    plan: PlanOptions
    target: str | None
    groups: tuple[str, ...]
    time: str | None
    drop: tuple[str, ...]
    ignore: tuple[str, ...]
    available: tuple[str, ...]
    resolve_columns: ColumnResolver
    skip: tuple[str, ...]
    time_rule: str
    task: str | None
    engine: str | None
    read: Mapping[str, Any]
    seed: int
    output_directory: Path | None
    force: bool


def run_split(source: Any, options: SplitOptions) -> Parts:
    """Split `source`, a path, a frame or a list of them."""
    options.plan.validate_time_options(options.time)
    dataset = load_dataset(
        source,
        target=options.target,
        groups=options.groups,
        time=options.time,
        ignore=options.ignore,
        drop=options.drop,
        task=options.task,
        engine=options.engine,
        read=options.read,
        seed=options.seed,
    )
    if options.output_directory:
        validate_output_directory(options.output_directory, dataset, force=options.force)
    if ignored_columns := options.resolve_columns("ignore", options.ignore, dataset.resolve_column):
        dataset = dataset.exclude_features(ignored_columns)
    label_end = options.plan.label_end and dataset.resolve_column("label_end", options.plan.label_end)
    available_columns = options.resolve_columns("available", options.available, dataset.resolve_column)
    plan_options = replace(options.plan, label_end=label_end, available=available_columns)
    is_declared = dataset.time_column or plan_options.keep_order or dataset.group_columns
    if not is_declared and options.time_rule not in options.skip:
        dataset, plan_options = _apply_detected_time_order(dataset, plan_options, options.time_rule)
    dropped_columns = normalize_names(dataset.resolve_column("drop", name) for name in options.drop)
    roles = {
        "target": normalize_names(dataset.target.name if dataset.target else None),
        "group": dataset.group_columns,
        "time": normalize_names(dataset.time_column),
        "ignore": ignored_columns,
        "available": available_columns,
    }
    audit_options = {role: [name for name in names if name not in dropped_columns] for role, names in roles.items()}
    audit_options["skip"] = [options.time_rule] if options.time_rule in options.skip else []
    audit_options["task"] = [options.task] if options.task else []
    audit_options["read"] = [f"{key}={value}" for key, value in options.read.items() if key in _INHERITED_READ_OPTIONS]
    _logger.info("Splitting %s rows", f"{len(dataset):,}")
    result = Parts(plan_split(dataset, plan_options), dropped_columns, audit_options)
    if options.output_directory:
        _logger.info("Writing to %s", options.output_directory)
        result.write(options.output_directory, force=options.force)
    return result


def _apply_detected_time_order(dataset: Dataset, options: PlanOptions, time_rule: str) -> tuple[Dataset, PlanOptions]:
    decoded = decode_numeric_dates(dataset)
    if (time_column := detect_time_order(decoded, options.available)) is None:
        return dataset, options
    is_row_order = time_column == ROW_ORDER
    notice = (
        f"Rows that are close in {'the table' if is_row_order else f'`{time_column}`'} are similar, so a "
        f"shuffled split would inflate the score. If the model will not predict later rows, add --skip {time_rule}."
    )
    dataset = replace(dataset, time_column=None if is_row_order else time_column, notices=(notice, *decoded.notices))
    return dataset, replace(options, keep_order=is_row_order)
