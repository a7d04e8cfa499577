"""Fixes for leaks caused by unsorted rows or mixed entities, which no lag removes. Each is verified by a rerun."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from leaktight.core import LeaktightError
from leaktight.core.formatting import format_names
from leaktight.perturbation.feature_function import FeatureFunction
from leaktight.perturbation.inputs import InputTable


def find_layout_fixes(
    function: FeatureFunction, leaky_columns: set[str], find_clean_columns: Callable[[FeatureFunction], Collection[str]]
) -> dict[str, str]:
    """Return a fix for each of `leaky_columns` that `find_clean_columns` passes on sorted or single-entity tables."""
    fixes: dict[str, str] = {}
    for tables, prefix, suffix in _generate_layouts(function):
        if len(fixes) < len(leaky_columns):
            with suppress(LeaktightError):
                clean_columns = find_clean_columns(replace(function, tables=tables).align_output())
                for name in leaky_columns.intersection(clean_columns):
                    fixes.setdefault(name, f"{prefix}compute `{name}`{suffix}")
    return fixes


def _generate_layouts(function: FeatureFunction) -> Iterator[tuple[list[InputTable], str, str]]:
    """Yield alternative input tables, each with the text before and after "compute `column`" in its fix."""
    timed_tables = [table for table in function.tables if table.time_column]
    sorted_tables = [_sort_by_time(table) for table in function.tables]
    prefix = ""
    if not all(map(_is_sorted, timed_tables)):
        prefix = f"sort the rows by `{timed_tables[0].time_column}`, oldest first, and "
        yield sorted_tables, f"{prefix}then ", ""
    if entity_columns := timed_tables[0].entity_columns:
        first_entity = {name: timed_tables[0].columns[name][0] for name in entity_columns}
        suffix = f" within each {format_names(entity_columns)}, so that no window spans two entities"
        yield [_select_entity(table, first_entity) for table in sorted_tables], prefix, suffix


def _is_sorted(table: InputTable) -> bool:
    """Return whether time never decreases within an entity."""
    keys = {f"entity {index}": table.columns[name] for index, name in enumerate(table.entity_columns)}
    decreases = pl.col("time").diff() < 0
    rows = pl.DataFrame({"time": table.times, **keys})
    return not rows.select((decreases.over(*keys) if keys else decreases).any()).item()


def _sort_by_time(table: InputTable) -> InputTable:
    return table.select_rows(np.argsort(table.times, kind="stable")) if table.time_column else table


def _select_entity(table: InputTable, entity: dict[str, object]) -> InputTable:
    if not table.time_column or set(table.entity_columns) != set(entity):
        return table
    matches = [table.columns[name].to_numpy() == value for name, value in entity.items()]
    return table.select_rows(np.flatnonzero(np.all(matches, axis=0)))
