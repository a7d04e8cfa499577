"""The finding for one leaky column."""

import inspect
import os
import re
from collections.abc import Callable, Sequence
from datetime import datetime, time
from typing import Any

from leaktight.core import Finding, Location, SourceAnnotation
from leaktight.core.formatting import format_count
from leaktight.perturbation.feature_function import FeatureFunction
from leaktight.perturbation.horizon import Horizon
from leaktight.perturbation.perturbations import ROW_SELECTION, OutputChange
from leaktight.rules import look_ahead


def build_finding(function: FeatureFunction, name: str, horizons: Sequence[Horizon], layout_fix: str | None) -> Finding:
    """Return the finding for the column `name`. The first of `horizons` is its evidence, and its lag covers all."""
    horizon, lags = horizons[0], [horizon.lag or 0 for horizon in horizons]
    change, lag = horizon.change, max(lags) if all(lags) else None
    evidence = _build_evidence(function, name, horizon) | {"reads": change.kind, "lag": lag}
    annotations = _locate_definition(function.function, name)
    return Finding(
        look_ahead.RULE.name,
        "suspect" if name == ROW_SELECTION else "note" if change.kind == "unsure" else "leak",
        f"{_describe_leak(name, horizon)}. {_describe_change(name, change, evidence)}.",
        layout_fix or _describe_fix(name, change, lag, is_grouped=bool(function.reader.entity_columns)),
        question=_build_question(name, change),
        columns=() if name == ROW_SELECTION else (name,),
        evidence=evidence,
        location=annotations[0].location if annotations else None,
        source_annotations=annotations,
    )


def _build_evidence(function: FeatureFunction, name: str, horizon: Horizon) -> dict[str, Any]:
    change, output = horizon.change, function.baseline
    row = int(change.rows[0])
    timestamps = next(table.timestamps for table in function.tables if table.time_column)
    physical = timestamps.to_physical().clear(1)
    cutoff = physical.fill_null(function.timeline[change.perturbation.cutoff_index]).cast(physical.dtype)
    includes_own_row = change.kind != "future"
    return {
        "rows_ahead": horizon.lag and horizon.lag - includes_own_row,
        "whole_series": horizon.lag is None,
        "cut": _to_json_value(cutoff.cast(timestamps.dtype)[0]),
        "row": row,
        "time": _to_json_value(output.keys["time"][row]),
        "value": None if name == ROW_SELECTION else _to_json_value(output.columns[name][row]),
        "changed_to": _to_json_value(change.new_value),
    }


def _describe_leak(name: str, horizon: Horizon) -> str:
    if name == ROW_SELECTION:
        return "Which rows are returned depends on later rows"
    lag, column = horizon.lag, horizon.change.input_column
    descriptions = {
        "future": f"{format_count(lag, 'row')} ahead" if lag else "the whole series",
        "target": f"the target `{column}` {'of its own row' if lag == 1 else 'before it is known'}",
        "delayed": f"`{column}` before it is known",
        "period": f"the period of `{column}` before that period has ended",
        "unsure": f"each period of `{column}` from its timestamp, which may be the period's start",
    }
    return f"`{name}` reads {descriptions[horizon.change.kind]}"


def _describe_change(name: str, change: OutputChange, evidence: dict[str, Any]) -> str:
    if change.perturbation.unavailable is None:
        condition = "Without the rows after"
    elif change.kind == "future":
        condition = "With other values after"
    else:
        condition = "With other values for what is not known at"
    values = evidence["value"], evidence["changed_to"]
    old_text, new_text = map(_format_value, values)
    if old_text == new_text:  # They differ in a later digit.
        old_text, new_text = map(str, values)
    effect = "is dropped" if name == ROW_SELECTION else f"changes from {old_text} to {new_text}"
    return f"{condition} {evidence['cut']}, row {evidence['row']:,} ({evidence['time']}) {effect}"


def _describe_fix(name: str, change: OutputChange, lag: int | None, *, is_grouped: bool) -> str:
    if name == ROW_SELECTION:
        return "select rows by what is known at their time, or name the label with `--label`"
    if change.kind in ("period", "unsure"):
        return "timestamp each period with its end before joining it to finer rows"
    if lag is None:
        return f"compute `{name}` from earlier rows only, with an expanding or trailing window"
    scope = " within each group" if is_grouped else ""
    return f"lag `{name}` by {format_count(lag, 'row')}, with `.shift({lag})`{scope}"


def _build_question(name: str, change: OutputChange) -> str | None:
    if name == ROW_SELECTION:
        return "Are the rows dropped only because their label is not known yet?"
    if change.kind == "unsure":
        column = change.input_column
        return f"How long after its timestamp is `{column}` known? Declare it, as in `--delay {column}=0`."
    return None


def _to_json_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, float):
        return str(value) if abs(value) == float("inf") else int(value) if value.is_integer() else value
    return value if value is None or isinstance(value, int) else str(value)


def _format_value(value: Any) -> str:
    return "NaN" if value is None else f"{value:.8g}" if isinstance(value, float) else str(value)


def _locate_definition(function: Callable[..., Any], name: str) -> tuple[SourceAnnotation, ...]:
    """Annotate the first line of `function` that assigns the column `name`, if the source is available."""
    try:
        lines, first_line_number = inspect.getsourcelines(function)
        path = inspect.getfile(inspect.unwrap(function))
    except OSError, TypeError:
        return ()
    escaped = re.escape(name)
    assignment = re.compile(rf"""(["']){escaped}\1(?=\]\s*=[^=]|:)|\b{escaped}(?==[^=])|alias\(.{escaped}.\)""")
    for line_number, line in enumerate(lines, first_line_number):
        if name and (match := assignment.search(line)):
            is_in_working_directory = path.startswith(os.getcwd() + os.sep)
            location = Location(os.path.relpath(path) if is_in_working_directory else path, line_number)
            return (SourceAnnotation(location, line.rstrip(), "computed here", *match.span()),)
    return ()
