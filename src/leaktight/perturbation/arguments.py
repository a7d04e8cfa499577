"""Conversion of the `function` and `data` arguments to a `FeatureFunction`."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from typing import Any

from leaktight.core import LeaktightError, format_suggestion
from leaktight.modeling.reference_model import load_object_from_file
from leaktight.perturbation.feature_function import FeatureFunction
from leaktight.perturbation.inputs import InputTable
from leaktight.perturbation.options import LookaheadOptions
from leaktight.perturbation.outputs import OutputReader
from leaktight.tables import read_table


def build_feature_function(function: Any, data: Any, options: LookaheadOptions) -> FeatureFunction:
    time_columns, group_columns = options.time_columns, options.group_columns
    if not time_columns:
        raise LeaktightError("time is missing. Name the time column: --time COL.")
    function = _resolve_function(function)
    tables = [
        InputTable.from_table(name, _open_table(table, function, options), time_columns, group_columns)
        for name, table in _label_tables(data).items()
    ]
    input_columns = [name for table in tables for name in table.columns]
    validate_column_names("time", time_columns, input_columns)
    validate_column_names("group", group_columns, input_columns)
    entity_columns = next(table.entity_columns for table in tables if table.time_column)
    return FeatureFunction(function, tables, isinstance(data, Mapping), OutputReader(time_columns, entity_columns))


def validate_column_names(parameter: str, names: Iterable[str], columns: Iterable[str]) -> None:
    """Raise `LeaktightError`, naming `parameter`, if one of `names` is not in `columns`."""
    columns = list(dict.fromkeys(columns))
    for name in names:
        if name not in columns:
            raise LeaktightError(
                f'{parameter}="{name}" is not a column.\n{format_suggestion(name, columns, "Columns")}'
            )


def _resolve_function(argument: Any) -> Callable[..., Any]:
    if isinstance(argument, str) and ":" not in argument:
        raise LeaktightError(f'function="{argument}" must name a file and a function: FILE.py:NAME.')
    function: Callable[..., Any] = (
        load_object_from_file("function", argument) if isinstance(argument, str) else argument
    )
    if not callable(function):
        raise LeaktightError(f"function={argument!r} is not callable. Pass a function, or FILE.py:NAME.")
    return function


def _label_tables(data: Any) -> Mapping[str, Any]:
    """Return the tables by name: the keys of a mapping, or else labels for messages."""
    if isinstance(data, Mapping):
        return data
    tables = data if isinstance(data, list | tuple) else [data]
    return {f"table {number}" if len(tables) > 1 else "the data": table for number, table in enumerate(tables, 1)}


def _open_table(table: Any, function: Callable[..., Any], options: LookaheadOptions) -> Any:
    """Read a path as the kind of frame that `function` expects. Return any other `table` unchanged."""
    if not isinstance(table, str | os.PathLike):
        return table
    frame = read_table(table, options.read, [*options.time_columns, *options.group_columns])
    return frame if _uses_polars(function) else frame.to_pandas()


def _uses_polars(function: Callable[..., Any]) -> bool:
    """Return whether the first annotation is a Polars frame, or the function's module imports Polars but not pandas."""
    function = inspect.unwrap(function)
    annotation = str(next(iter(getattr(function, "__annotations__", {}).values()), ""))
    if "DataFrame" in annotation and "." in annotation:
        return "polars" in annotation or annotation.startswith("pl.")
    modules = {value.__name__ for value in getattr(function, "__globals__", {}).values() if inspect.ismodule(value)}
    return ("polars" in modules and "pandas" not in modules) or not find_spec("pandas")
