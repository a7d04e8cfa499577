"""`leaktight.split`."""

import os
from collections.abc import Sequence, Sized
from pathlib import Path
from typing import Any

from leaktight.core import LeaktightError, validate_choice
from leaktight.core.config import Settings
from leaktight.core.names import Names, normalize_names
from leaktight.rules import time_overlap
from leaktight.splitting.durations import DurationLike
from leaktight.splitting.options import PlanOptions, Sizes, parse_cutoffs, parse_sizes
from leaktight.splitting.result import Parts
from leaktight.splitting.runner import SplitOptions, run_split
from leaktight.splitting.time_scale import TimeLike
from leaktight.tables import ReadArgument


def split(
    data: Any,
    *,
    target: str | None = None,
    sizes: Sizes | None = None,
    group: Names = None,
    time: str | None = None,
    keep_order: bool = False,
    cutoff: TimeLike | Sequence[TimeLike] | None = None,
    gap: DurationLike | None = None,
    label_end: str | None = None,
    drop: Names = None,
    ignore: Names = None,
    available: Names = None,
    skip: Names = None,
    task: str | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    engine: str | None = None,
    read: ReadArgument = None,
    seed: int | None = None,
) -> Parts:
    """Split a table into training, validation and test sets, with no linked rows across them.

    Parameters
    ----------
    data : path, frame, or a list of them
        The rows. Several tables are concatenated.
    target : str, optional
        The column to predict. The partitions are stratified by it, unless they are chronological.
    sizes : sequence of float or str, default (0.6, 0.2, 0.2)
        The fractions of the retained rows. Two fractions give a training and a test set.
    group : str or list of str, optional
        Group columns. Each group stays in one partition.
    time : str, optional
        The time column. The training set then comes first, and the test set last. Without `time` and
        `group`, the split is still chronological if the target is autocorrelated along a date or
        counter column, or if the rows are an ordered series.
    keep_order : bool, default False
        Use the row order as the time order.
    cutoff : date, str or number, or a pair of them, optional
        The start time of the test set. A pair also gives that of the validation set.
    gap : str, timedelta or number, optional
        Drop the rows whose label ends up to this long before the next partition starts.
    label_end : str, optional
        The column with the time at which each row's label is known.
    drop : str or list of str, optional
        Columns to remove from the partitions.
    ignore : str or list of str, optional
        Columns to keep that are not features. Duplicates may differ in these.
    available : str or list of str, optional
        Entity columns whose values the model will have seen in production, and which may therefore
        span partitions; and date columns that need not order the split.
    skip : "time-overlap", optional
        Do not detect a time order.
    task : {"binary", "multiclass", "regression"}, optional
        By default, inferred from the target.
    out : path, optional
        A directory to write the partitions to.
    force : bool, default False
        Replace an earlier split in `out`. An input file is never replaced.
    engine : {"polars", "duckdb", "spark"}, optional
        The query engine. By default, chosen from the type and size of `data`.
    read : dict, optional
        Options for reading a file, such as `{"dates": "dmy"}`.
    seed : int, default 0
        The same seed and rows give the same partitions on every engine.

    Returns
    -------
    Parts
        `train`, `validation`, `test` and `dropped` are frames of the input's type.

    Raises
    ------
    LeaktightError
        If an argument is invalid, a partition would be empty, or `out` cannot be written.

    Examples
    --------
    >>> import polars as pl
    >>> import leaktight
    >>> table = pl.DataFrame({"day": range(10), "sales": [3.5, 1.5, 4.5, 1.0, 5.5, 9.0, 2.5, 6.5, 5.0, 3.0]})
    >>> train, test = leaktight.split(table, target="sales", time="day", sizes=(0.8, 0.2))
    >>> test["day"].to_list()
    [8, 9]
    """
    if isinstance(target, Sized) and not isinstance(target, str):
        raise LeaktightError(
            f"target must be a column name, so that each partition has its labels; got {type(target).__name__}."
        )
    for rule_name in normalize_names(skip):
        validate_choice("For a split, skip", rule_name, [time_overlap.RULE.name])
    settings = Settings.load_nearest()
    options = SplitOptions(
        plan=PlanOptions(parse_sizes(sizes), parse_cutoffs(cutoff), gap, label_end, keep_order),
        target=settings.resolve_value("target", target),
        groups=settings.resolve_names("group", group),
        time=time if keep_order else settings.resolve_value("time", time),
        drop=normalize_names(drop),
        ignore=normalize_names(ignore),
        available=normalize_names(available),
        resolve_columns=settings.resolve_columns,
        skip=settings.resolve_names("skip", skip),
        time_rule=time_overlap.RULE.name,
        task=settings.resolve_value("task", task),
        engine=settings.resolve_value("engine", engine),
        read=settings.resolve_read(read),
        seed=settings.resolve_seed(seed),
        output_directory=None if out is None else Path(out),
        force=force,
    )
    return run_split(data, options)
