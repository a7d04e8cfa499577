"""`load_dataset`: from the user's arguments to a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import polars as pl

from leaktight.core import LeaktightError
from leaktight.tables.alignment import align_column_names, check_same_columns, list_column_names
from leaktight.tables.columns import Column
from leaktight.tables.conversion import (
    ConvertedTables,
    build_conversion_notices,
    classify_string_columns,
    convert_sources,
)
from leaktight.tables.dataset import MAX_SAMPLE_ROWS, Dataset, count_partition_rows
from leaktight.tables.engines import Frame, choose_engine, collect, get_engine, persist_frame
from leaktight.tables.inputs import open_inputs
from leaktight.tables.io import Source, open_source
from leaktight.tables.layout import check_only_records
from leaktight.tables.names import find_column, is_unnamed
from leaktight.tables.options import ReadArgument, ReadOptions
from leaktight.tables.partitions import assign_default_partitions, compute_cv_folds, parse_split_column
from leaktight.tables.rows import PARTITION, ROW_ID, TEST, TRAIN, UNUSED, VALIDATION, hash_to_uniform
from leaktight.tables.sample import Sample
from leaktight.tables.sampling import add_weights
from leaktight.tables.serving import ServingRows, match_serving_rows
from leaktight.tables.task_inference import infer_target

_MAX_TIME_VALUES = 5_000  # Distinct values of a numeric time column that are inspected.


def load_dataset(
    data: Any,
    *,
    target: Any = None,
    test: Any = None,
    validation: Any = None,
    reference: Any = None,
    serving: Any = None,
    serving_keys: Sequence[str] = (),
    allow_missing_test_features: bool = False,
    split: str | None = None,
    cv: Any = None,
    groups: Sequence[str] = (),
    time: str | None = None,
    predict_at: str | None = None,
    ignore: Sequence[str] = (),
    drop: Sequence[str] = (),
    task: str | None = None,
    engine: str | None = None,
    seed: int = 0,
    read: ReadArgument = None,
    decode_dates_and_nested: bool = False,
    expected_columns: Sequence[str] = (),
) -> Dataset:
    """Read the tables, infer one type for each column across all of them, and assign roles and partitions.

    The parameters that are not listed here are those of `leaktight.audit`. No settings file is read.

    Parameters
    ----------
    data
        A table, or a list of tables to concatenate.
    target
        A column name or an array of labels. With an array, `test` and `validation` may be `(X, y)` pairs.
    reference, serving
        Tables that are typed with the others. Their rows go to `Dataset.reference` and `Dataset.serving` only.
    serving_keys
        The columns that match the rows of `serving` to labelled rows. They are not features.
    allow_missing_test_features
        Whether a `test` table without the target may lack features, which are then null in its rows.
    decode_dates_and_nested
        Whether to decode numbers that encode dates, and to expand nested columns and Python objects into scalar
        columns. Commands that take a `gap` or a cutoff, or that return typed rows, must keep the stored values.
    expected_columns
        Further column names that identify the sheet of a workbook.
    """
    _check_single_split(test=validation if test is None else test, split=split, cv=cv)
    options = ReadOptions.parse(read)
    expected_columns = [name for name in (split, time, predict_at, *groups, *expected_columns) if name is not None]
    partitions, opened_sources, target = open_inputs(data, validation, test, target, options, expected_columns)
    auxiliary_tables = {"reference": reference, "serving": serving}
    auxiliary_tables = {name: table for name, table in auxiliary_tables.items() if table is not None}
    auxiliary_sources = [open_source(table, name, options) for name, table in auxiliary_tables.items()]
    all_sources = align_column_names([*opened_sources, *auxiliary_sources])
    sources = all_sources[: len(partitions)]
    names, label = list_column_names(sources), sources[0].label

    def resolve_column(parameter: str, name: object) -> str | None:
        return None if name is None else find_column(parameter, name, names, label)

    target, split = resolve_column("target", target), resolve_column("split", split)
    time, predict_at = resolve_column("time", time), resolve_column("predict_at", predict_at)
    groups = tuple(find_column("group", name, names, label) for name in groups)
    ignored = {find_column("ignore", name, names, label) for name in ignore}
    dropped = {find_column("drop", name, names, label) for name in drop}
    serving_keys = _resolve_serving_keys(serving_keys, sources[0], None if serving is None else all_sources[-1])
    _check_target_role(target, split=[split], key=serving_keys, group=groups, ignore=ignored, drop=dropped)
    ignored |= dropped
    index_columns = [name for name in names if any(name in source.index_columns for source in sources)]
    role_columns = [name for name in (target, split, time, predict_at, *groups, *serving_keys) if name is not None]
    optional_columns = {*ignored, *index_columns, *filter(None, [target])}
    absent_features: set[str] = set()
    is_test_unlabelled = partitions[-1] == TEST and target not in sources[-1].raw_keys
    has_misspelled_column = bool(set(sources[-1].raw_keys).difference(sources[0].raw_keys, optional_columns))
    if allow_missing_test_features and is_test_unlabelled and not has_misspelled_column:
        absent_features = set(sources[0].raw_keys).difference(sources[-1].raw_keys, role_columns, optional_columns)
    check_same_columns(sources, optional_columns | absent_features)
    for source in all_sources[len(sources) :]:
        if not set(names) & set(source.raw_keys):
            raise LeaktightError(f"{source.label} has none of the columns of {label}.")

    converted = convert_sources(
        all_sources,
        names,
        choose_engine(engine, all_sources),
        options,
        label_columns=[name for name in (target, split) if name],
        key_columns=(*groups, *serving_keys),
        # `time` is compared with `predict_at`, so one of them must not become a date while the other stays a number.
        decode_numeric_dates=decode_dates_and_nested and not (time and predict_at),
        time_columns=[name for name in (time, predict_at) if name],
        expandable_columns={*names}.difference(role_columns, ignored, index_columns) if decode_dates_and_nested else (),
    )
    check_only_records(converted.sources, converted.frames, converted.conversions)
    sources = converted.sources[: len(partitions)]
    frame = _concatenate_frames(converted.frames, partitions)
    row_count = sum(source.row_count for source in sources)
    columns, unreadable_columns = _separate_unreadable_columns(frame, row_count, converted, role_columns)
    _check_time_columns(frame, columns, time=time, predict_at=predict_at)
    has_default_split = len(set(partitions)) == 1 and split is None and cv is None
    if split:
        frame = _set_partitions(frame, parse_split_column(frame, columns[split]))
    elif has_default_split:
        frame = _set_partitions(frame, assign_default_partitions(frame, row_count, seed))
    if get_engine(frame).name == "polars":
        frame = persist_frame(frame)
    unshared = {name for name in names if any(name not in source.raw_keys for source in sources)} - absent_features
    non_features = {target, split, predict_at, *groups, *serving_keys, *ignored, *index_columns, *unshared}
    dataset = Dataset(
        frame=frame,
        sources=tuple(sources),
        columns=columns,
        features=tuple(name for name in columns if name not in non_features),
        target=infer_target(frame, columns[target], task) if target else None,
        partition_sizes=count_partition_rows(frame),
        group_columns=groups,
        time_column=time,
        prediction_time_column=predict_at,
        split_column=split,
        index_columns=tuple(name for name in index_columns if name in columns),
        has_default_split=has_default_split,
        seed=seed,
        unreadable_columns=unreadable_columns,
        notices=tuple(build_conversion_notices(converted.conversions, role_columns, ignored.difference(role_columns))),
        files=tuple(file for source in all_sources for file in source.files),
    )
    if reference is not None:
        dataset = replace(dataset, reference=_sample_auxiliary_table(converted, len(sources), dataset))
    if serving is not None:
        sample = _sample_auxiliary_table(converted, -1, dataset)
        matches = (
            match_serving_rows(frame, converted.frames[-1], sample, serving_keys, MAX_SAMPLE_ROWS, seed)
            if serving_keys
            else None
        )
        dataset = replace(dataset, serving=ServingRows(sample, matches))
    if cv is not None:
        folds = compute_cv_folds(cv, dataset)
        dataset = replace(dataset.with_partitions(*folds[-1]), folds=folds)
    return _add_notices(_ensure_test_partition(dataset))


def _check_single_split(**arguments: Any) -> None:
    if len(parameters := [parameter for parameter, value in arguments.items() if value is not None]) > 1:
        raise LeaktightError(f"{' and '.join(parameters)} each say how the rows are split. Pass only one.")


def _check_target_role(target: str | None, **names_by_parameter: Any) -> None:
    for parameter, names in names_by_parameter.items():
        if target is not None and target in names:
            raise LeaktightError(f'"{target}" is the target, so it cannot also be {parameter}=.')


def _resolve_serving_keys(names: Sequence[str], train_source: Source, serving_source: Source | None) -> list[str]:
    """Return the key columns `names`, which must be in both sources."""
    if not names:
        return []
    if serving_source is None:
        raise LeaktightError(f"key={list(names)} needs serving=, the rows that were logged at prediction time.")
    for name in names:
        find_column("key", name, list(serving_source.raw_keys), serving_source.label)
    return [find_column("key", name, list(train_source.raw_keys), train_source.label) for name in names]


def _check_time_columns(frame: Frame, columns: dict[str, Column], **name_by_parameter: str | None) -> None:
    for parameter, name in name_by_parameter.items():
        if name is not None and columns[name].kind not in ("date", "number"):
            raise LeaktightError(
                f'{parameter}="{name}" must hold dates or numbers, but some of its values are neither.\n'
                "Write its dates like 2024-01-31, or name another column."
            )
        if name is not None and _has_unsortable_dates(frame, columns[name]):
            raise LeaktightError(
                f'{parameter}="{name}" seems to hold dates such as 52.2024, with the year last, or '
                "2024.1 to 2024.12. As numbers they are out of order.\nWrite them like 2024-01-31."
            )


def _has_unsortable_dates(frame: Frame, column: Column) -> bool:
    """Return whether the numbers are weeks or days followed by a year, or years with unpadded months."""
    if column.kind != "number":
        return False
    distinct = frame.select(column.key).drop_nulls().unique().sort(column.key)
    texts = collect(distinct.head(_MAX_TIME_VALUES)).to_series().cast(pl.String)
    if texts.str.contains(r"^(19|20)\d\d\.([1-9]|1[0-2])$").all():
        return bool(texts.str.contains(r"\.1[12]$").any() and texts.str.contains(r"\.[2-9]$").any())
    prefixes, years = texts.str.extract_groups(r"^(\d{1,4})\.?((?:19|20)\d\d?)$").struct.unnest().get_columns()
    return not years.null_count() and prefixes.n_unique() > 2 and years.n_unique() > 1


def _set_partitions(frame: Frame, partitions: nw.Expr) -> Frame:
    return frame.with_columns(partitions.cast(nw.Int8).alias(PARTITION))


def _concatenate_frames(frames: Sequence[Frame], partitions: Sequence[int]) -> Frame:
    """Concatenate the first `len(partitions)` frames, each with its partition."""
    return nw.concat([_set_partitions(frames[index], nw.lit(partition)) for index, partition in enumerate(partitions)])


def _separate_unreadable_columns(
    frame: Frame, row_count: int, converted: ConvertedTables, role_columns: Sequence[str]
) -> tuple[dict[str, Column], dict[str, str]]:
    """Return the readable columns, and the reason for each unreadable one. Empty unnamed columns are in neither."""
    reasons = {
        conversion.column.name: conversion.unreadable_reason
        for conversion in converted.conversions
        if conversion.unreadable_reason
    }
    for source in converted.sources:
        reasons.update(source.unreadable_columns)
    for name in reasons.keys() & role_columns:
        raise LeaktightError(f'The column "{name}" cannot be read: {reasons[name]}.')
    readable = [
        conversion
        for conversion in converted.conversions
        if conversion.column.name not in reasons and not (conversion.is_empty and is_unnamed(conversion.column.name))
    ]
    return classify_string_columns(frame, row_count, readable), reasons


def _sample_auxiliary_table(converted: ConvertedTables, source_index: int, dataset: Dataset) -> Sample:
    rate = min(1, MAX_SAMPLE_ROWS / converted.sources[source_index].row_count)
    frame = _set_partitions(converted.frames[source_index], nw.lit(UNUSED))
    table = collect(frame.filter(hash_to_uniform(nw.col(ROW_ID), dataset.seed) < rate))
    return Sample(add_weights(table, 1 / rate), dataset.columns, dataset.target)


def _ensure_test_partition(dataset: Dataset) -> Dataset:
    """Relabel the validation rows as test rows, if there are no test rows."""
    if TEST in dataset.partition_sizes or VALIDATION not in dataset.partition_sizes:
        return dataset
    partition = nw.col(PARTITION)
    frame = _set_partitions(dataset.frame, nw.when(partition == VALIDATION).then(TEST).otherwise(partition))
    notices = (*dataset.notices, "There is no test set, so the validation rows are used as one.")
    return replace(dataset, frame=frame, partition_sizes=count_partition_rows(frame), notices=notices)


def _add_notices(dataset: Dataset) -> Dataset:
    """Add notices about sources, skipped and renamed columns, and missing labels. Some training label must exist."""
    sizes = dataset.partition_sizes
    notices = [*dataset.notices, *(source.notice for source in dataset.sources if source.notice)]
    notices += [f"`{name}` was skipped: {reason}." for name, reason in dataset.unreadable_columns.items()]
    for source in dataset.sources:
        notices += [
            f"{source.label} has several columns named `{original_name}`. A later one is read as `{name}`."
            for original_name, name in zip(source.header, source.raw_keys, strict=True)
            if original_name in source.raw_keys and name.startswith(f"{original_name}.")
        ]
    if dataset.split_column and (unused_count := sizes.get(UNUSED)):
        notices.append(f"`{dataset.split_column}` is empty on {unused_count:,} rows, which are in no partition.")
    if dataset.target:
        unlabelled_counts = count_partition_rows(dataset.frame.filter(dataset.get_expr(dataset.target.name).is_null()))
        if TRAIN in unlabelled_counts and unlabelled_counts[TRAIN] == sizes[TRAIN]:
            raise LeaktightError(
                f'No training row has a value of target="{dataset.target.name}". '
                "Pass the table with labels first, and the other as test."
            )
        if TEST in unlabelled_counts and unlabelled_counts[TEST] == sizes[TEST]:
            notices.append("The test rows have no labels, so rules that need labels skip them.")
            del unlabelled_counts[TEST]
        if unlabelled_count := sum(unlabelled_counts.values()):
            notices.append(f"{unlabelled_count:,} of {len(dataset):,} rows have no label.")
    return replace(dataset, notices=tuple(notices))
