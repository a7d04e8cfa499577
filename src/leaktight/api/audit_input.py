"""Resolve the arguments that `audit` and `review` share against the settings, and load the table."""

import math
from numbers import Real
from typing import Any

from leaktight.core import LeaktightError
from leaktight.core.config import Settings
from leaktight.core.formatting import format_names
from leaktight.core.names import Names, normalize_names
from leaktight.rules.context import AuditOptions
from leaktight.tables import Dataset, load_dataset
from leaktight.tables.options import ReadArgument


def load_audit_input(
    settings: Settings,
    data: Any,
    *,
    target: Any,
    test: Any,
    validation: Any,
    split: str | None,
    group: Names,
    time: str | None,
    ignore: Names,
    task: str | None,
    metric: str | None,
    model: Any,
    cost: bool,
    engine: str | None,
    read: ReadArgument,
    seed: int | None,
    cv: Any = None,
    predict_at: str | None = None,
    available: Names = None,
    unavailable: Names = None,
    reference: Any = None,
    serving: Any = None,
    key: Names = None,
    expect: float | None = None,
    show_rows: bool = False,
) -> tuple[Dataset, AuditOptions]:
    """Return the dataset without its ignored features, and the options. `leaktight.audit` describes the parameters."""
    has_explicit_split = any(argument is not None for argument in (test, validation, cv))
    task = settings.resolve_value("task", task)
    expected_score = _validate_expected_score(settings.resolve_value("expect", expect))
    serving = settings.resolve_value("serving", serving)
    dataset = load_dataset(
        data,
        target=settings.resolve_target(target),
        test=test,
        validation=validation,
        reference=settings.resolve_value("reference", reference),
        serving=serving,
        serving_keys=normalize_names(key) if serving is None else settings.resolve_names("key", key),
        allow_missing_test_features=True,
        split=split if has_explicit_split else settings.resolve_value("split", split),
        cv=cv,
        groups=settings.resolve_names("group", group),
        time=settings.resolve_value("time", time),
        predict_at=settings.resolve_value("predict-at", predict_at),
        ignore=normalize_names(ignore),
        task=task,
        engine=settings.resolve_value("engine", engine),
        seed=settings.resolve_seed(seed),
        read=settings.resolve_read(read),
        decode_dates_and_nested=True,
    )
    ignored_columns = settings.resolve_columns("ignore", ignore, dataset.resolve_column)
    available_columns = settings.resolve_columns("available", available, dataset.resolve_column)
    unavailable_columns = settings.resolve_columns("unavailable", unavailable, dataset.resolve_column)
    if conflicting_columns := [column for column in available_columns if column in unavailable_columns]:
        raise LeaktightError(f"{format_names(conflicting_columns)} cannot be both available and unavailable.")
    dataset = dataset.exclude_features(ignored_columns)
    return dataset, AuditOptions(
        available=available_columns,
        unavailable=tuple(column for column in unavailable_columns if column in dataset.features),
        ignored=ignored_columns,
        task=task,
        read=read,
        model=settings.resolve_value("model", model),
        metric=settings.resolve_value("metric", metric),
        expected_score=expected_score,
        measures_cost=cost,
        shows_rows=show_rows,
    )


def _validate_expected_score(expect: object) -> float | None:
    if expect is None:
        return None
    if not isinstance(expect, Real) or not math.isfinite(expect):
        raise LeaktightError(f"expect={expect!r} must be a finite number, such as 0.85.")
    return float(expect)
