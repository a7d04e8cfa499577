"""The public function `holdout.seal`."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from leaktight.core import LeaktightError, format_repeated_option, validate_choice
from leaktight.core.config import Settings
from leaktight.core.names import Names, normalize_names
from leaktight.holdout import screening
from leaktight.holdout.format_screening import reject_leaky_formats
from leaktight.holdout.partition import partition_dataset
from leaktight.holdout.publishing import PublishOptions, publish_holdout
from leaktight.holdout.results import SealResult
from leaktight.holdout.vault_schema import ID_COLUMN, normalize_header
from leaktight.linkage.time_columns import ROW_ORDER
from leaktight.modeling import resolve_metric
from leaktight.reporting import ReportPolicy
from leaktight.splitting.arguments import validate_integer
from leaktight.splitting.durations import DurationLike
from leaktight.splitting.options import PlanOptions, Sizes, parse_sizes
from leaktight.tables import Dataset, ReadArgument, TaskType, load_dataset
from leaktight.tables.numeric_dates import decode_numeric_dates

DEFAULT_SIZES = (0.7, 0.1, 0.2)
DEFAULT_QUERY_BUDGET = 20
# A multiclass prediction is one class, so metrics of probabilities do not apply.
_MULTICLASS_METRICS = ("accuracy", "balanced_accuracy", "f1")
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def seal(
    data: Any,
    *,
    target: str | None = None,
    out: str | os.PathLike[str],
    vault: str | os.PathLike[str],
    sizes: Sizes | None = None,
    group: Names = None,
    time: str | None = None,
    gap: DurationLike | None = None,
    label_end: str | None = None,
    drop: Names = None,
    available: Names = None,
    task: str | None = None,
    metric: str | None = None,
    looks: int | None = None,
    read: ReadArgument = None,
    seed: int | None = None,
) -> SealResult:
    """Split a table into public files for the engineers and a vault of held-out labels for the owner.

    Parameters
    ----------
    data : path or data frame
        All rows, with the target.
    target : str, optional
        The column to predict. Required, unless the settings name it.
    out : path
        A new or empty directory for the training rows and the held-out features.
    vault : path
        A new file outside `out` for the held-out labels.
    sizes : sequence of float or str, default (0.7, 0.1, 0.2)
        The fractions of training, interim and final rows. With two values, there are no interim rows.
    group : str or list of str, optional
        Group key columns. The rows of each group stay in one partition.
    time : str, optional
        The time column. The latest rows are held out.
    gap : str, timedelta or number, optional
        The time to drop between partitions, such as "7d".
    label_end : str, optional
        The column with the time at which each label becomes available. It requires `time`, and is not released.
    drop : str or list of str, optional
        Columns that are not released.
    available : str or list of str, optional
        Columns that are available at prediction time, and are released even if they look like leaks.
    task : {"binary", "multiclass", "regression"}, optional
        By default, inferred from the target.
    metric : str, optional
        By default, "roc_auc" for two classes, "accuracy" for more, and "r2" for regression.
    looks : int, default 20
        The maximum number of calls of `score`.
    read : dict, optional
        How to parse a file, such as `{"dates": "dmy"}`.
    seed : int, default 0
        The seed of the split. The row ids and their order are secret, and do not depend on it.

    Returns
    -------
    SealResult

    Raises
    ------
    LeaktightError
        If an argument is invalid, `out` is not empty, `vault` exists, or a released column would reveal the labels.
        Nothing is written.

    Examples
    --------
    >>> import numpy as np
    >>> from leaktight import holdout
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> result = holdout.seal({"x": x, "y": x + noise}, target="y", out="public", vault="owner.vault")
    >>> result.train.name, result.train_rows, result.released_rows
    ('train.parquet', 350, 150)
    """
    query_budget = DEFAULT_QUERY_BUDGET if looks is None else validate_integer("looks", looks, 0)
    _validate_output_paths(Path(out), Path(vault))
    settings = Settings.load_nearest()
    dataset = load_dataset(
        data,
        target=settings.resolve_target(target),
        groups=settings.resolve_names("group", group),
        time=settings.resolve_value("time", time),
        task=settings.resolve_value("task", task),
        read=settings.resolve_read(read),
        seed=settings.resolve_seed(seed),
    )
    assert dataset.target is not None
    metric_name = _resolve_metric_name(settings.resolve_value("metric", metric), dataset.target.task)
    # No model may use an ignored column, and the time at which a label became available often reveals it.
    ignored = settings.resolve_columns("ignore", None, dataset.resolve_column)
    withheld = _resolve_withheld_columns(dataset, [*normalize_names(drop), *ignored, *normalize_names(label_end)])
    declared_available = settings.resolve_columns("available", available, dataset.resolve_column)

    def select_columns_to_screen(names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name not in (*withheld, *declared_available)]

    screening.reject_unreadable_columns(select_columns_to_screen(dataset.unreadable_columns))
    dataset = _select_published_features(dataset, withheld)
    end_column = label_end and dataset.resolve_column("label_end", label_end)
    options = PlanOptions(
        parse_sizes(sizes or DEFAULT_SIZES), gap=gap, label_end=end_column, available=declared_available
    )
    options.validate_time_options(dataset.time_column)
    selected, skipped = (settings.resolve_names(key, None) for key in ("select", "skip"))
    screening.reject_resampled_dataset(dataset, ReportPolicy.from_options(select=selected, skip=skipped).rules)
    declared_unavailable = settings.resolve_columns("unavailable", None, dataset.resolve_column)
    decoded = decode_numeric_dates(dataset)
    time_column, lag_features = screening.screen_features(decoded, declared_available, declared_unavailable)
    reject_leaky_formats(dataset, select_columns_to_screen([*dataset.features, *dataset.group_columns]))
    if time_column == ROW_ORDER:
        time_column, options = None, replace(options, keep_order=True)
    elif time_column:
        dataset = replace(dataset, time_column=time_column, notices=decoded.notices)
    partition = partition_dataset(dataset, options, lag_features)
    entity_columns = select_columns_to_screen([*dataset.group_columns, *partition.entity_columns])
    screening.reject_leaky_entity_names(dataset, entity_columns)
    return publish_holdout(partition, PublishOptions(Path(out), Path(vault), withheld, metric_name, query_budget))


def _validate_output_paths(output_directory: Path, vault_path: Path) -> None:
    if os.path.lexists(vault_path):  # Includes a broken symbolic link.
        raise LeaktightError(f"--vault {vault_path} exists, and a vault is never overwritten. Pass a new path.")
    if vault_path.resolve().is_relative_to(output_directory.resolve()):
        raise LeaktightError(
            f"--vault {vault_path} is inside --out {output_directory}, which goes to the engineers. Pass another path."
        )
    if output_directory.resolve() == Path.cwd():
        raise LeaktightError(f"--out {output_directory} is the working directory. Pass a new directory.")
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise LeaktightError(
            f"--out {output_directory} must be a new or empty directory, since all of it goes to the engineers."
        )


def _resolve_withheld_columns(dataset: Dataset, names: list[str]) -> tuple[str, ...]:
    """Return `names` and the unnamed pandas index levels, other than times, which record an earlier row order."""
    assert dataset.target is not None
    row_number_indexes = [
        name
        for name in dataset.index_columns
        if _UNNAMED_INDEX.fullmatch(name)
        and dataset.columns[name].kind != "date"
        and name not in (dataset.time_column, *dataset.group_columns)
    ]
    withheld = tuple(dict.fromkeys(dataset.resolve_column("drop", name) for name in names + row_number_indexes))
    if dataset.target.name in withheld:
        raise LeaktightError(f"--drop {dataset.target.name} is the target. Training needs it.")
    for name in dataset.columns:
        if normalize_header(name) == ID_COLUMN and name not in withheld:
            raise LeaktightError(
                f'The table has a column "{name}", and `seal` adds its own `{ID_COLUMN}`. Rename it, or add '
                f"{format_repeated_option('--drop', [name])}."
            )
    return withheld


def _select_published_features(dataset: Dataset, withheld: tuple[str, ...]) -> Dataset:
    """Make every published column a feature, index levels included, so that it is screened.

    Group columns are screened by `screening.reject_leaky_entity_names`.
    """
    assert dataset.target is not None
    excluded = {dataset.target.name, *dataset.group_columns, *withheld}
    features = tuple(name for name in dataset.columns if name not in excluded)
    sources = tuple(replace(source, index_columns=()) for source in dataset.sources)
    return replace(dataset, features=features, sources=sources, index_columns=())


def _resolve_metric_name(name: str | None, task: TaskType) -> str:
    if task == "multiclass":
        return validate_choice("For more than two classes, metric", name or "accuracy", _MULTICLASS_METRICS)
    return resolve_metric(name, task).name
