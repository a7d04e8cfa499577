"""The assignment of rows to the training, interim and final partitions, and of held-out rows to horizons."""

import secrets
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leaktight.core import LeaktightError
from leaktight.core.formatting import format_count, join_phrases
from leaktight.holdout.lag_detection import LagFeatures
from leaktight.holdout.vault_schema import FINAL, ID_COLUMN, INTERIM, MIN_PARTITION_ROWS
from leaktight.linkage import label_linked_rows
from leaktight.splitting.description import describe_unused_time_column
from leaktight.splitting.options import PlanOptions
from leaktight.splitting.plan import SplitPlan, plan_split
from leaktight.tables import PARTITION, ROW_ID, BoolArray, Dataset, FloatArray, IntArray, collect

MAX_HORIZONS = 400  # Each horizon is one exchange of predictions between the owner and the engineers.
INTERIM_FRACTION = 1 / 3  # Of the first horizon. The default sizes divide the held-out rows in the same ratio.
# Ids consist of letters only, so that no spreadsheet converts one to a number.
_DIGITS_TO_LETTERS = str.maketrans("0123456789", "ghjkmnpqrs")


@dataclass(frozen=True, eq=False)
class HoldoutPartition:
    """`held_out_rows` has the column `ROW_ID` and the columns of `HELD_OUT_SCHEMA`."""

    dataset: Dataset
    train_row_ids: IntArray
    train_labels: FloatArray
    held_out_rows: pl.DataFrame
    entity_columns: list[str]
    lag_features: LagFeatures | None
    notices: list[str]


def partition_dataset(dataset: Dataset, options: PlanOptions, lag_features: LagFeatures | None) -> HoldoutPartition:
    """Split as `leaktight.split` does. Its validation rows are the interim rows, unless there are `lag_features`."""
    has_interim = len(options.sizes) == 3
    if lag_features:
        options = replace(options, sizes=(options.sizes[0], sum(options.sizes[1:])))
    plan = plan_split(dataset, options)
    assignments = collect(plan.rows.select(ROW_ID, PARTITION)).sort(ROW_ID)
    train_row_ids = assignments.filter(pl.col(PARTITION) == 0)[ROW_ID].to_numpy()
    held_out_assignments = assignments.filter(pl.col(PARTITION) > 0)
    all_rows = dataset.sample_rows(len(dataset))
    held_out = all_rows.select_rows(held_out_assignments[ROW_ID].to_numpy())
    intact_links = [column.link for column in plan.link_columns if column not in plan.crossing_link_columns]
    component_ids = label_linked_rows(intact_links, dataset, held_out.row_ids)
    horizons = np.ones(len(held_out), np.int64)
    is_interim = held_out_assignments[PARTITION].to_numpy() < len(options.sizes) - 1
    if lag_features and dataset.time_column:
        horizons = lag_features.assign_horizons(held_out, dataset.time_column)
        is_interim = _sample_interim_rows(horizons == 1, component_ids, dataset.seed) & has_interim
    row_order = held_out.row_ids if options.keep_order else None
    held_out_rows = pl.DataFrame(
        {
            ROW_ID: held_out.row_ids,
            ID_COLUMN: [secrets.token_hex(8).translate(_DIGITS_TO_LETTERS) for _ in range(len(held_out))],
            "horizon": horizons,
            "part": np.where(is_interim, INTERIM, FINAL),
            "unit": component_ids,
            "moment": held_out.get_codes(dataset.time_column) if dataset.time_column else row_order,
            "label": held_out.y,
        }
    ).filter(pl.col("horizon") <= MAX_HORIZONS)
    train_labels = all_rows.y[train_row_ids]
    _validate_partition_sizes(held_out_rows, train_labels)
    entity_columns = [link.columns[0] for link in intact_links if link.kind == "entity"]
    unused_count = len(dataset) - len(train_row_ids) - len(held_out_rows)
    notices = _describe_split(plan, list(map(str, intact_links)), unused_count)
    return HoldoutPartition(dataset, train_row_ids, train_labels, held_out_rows, entity_columns, lag_features, notices)


def _sample_interim_rows(is_first_horizon: BoolArray, component_ids: IntArray, seed: int) -> BoolArray:
    """Sample whole components of the first horizon. Select none if either partition would be near its minimum size."""
    random_keys = np.random.default_rng(seed).random(component_ids.max() + 1)
    is_interim = is_first_horizon & (random_keys[component_ids] < INTERIM_FRACTION)
    smaller_size = min(is_interim.sum(), (is_first_horizon & ~is_interim).sum())
    return is_interim if smaller_size >= 2 * MIN_PARTITION_ROWS else np.zeros_like(is_first_horizon)


def _validate_partition_sizes(held_out_rows: pl.DataFrame, train_labels: FloatArray) -> None:
    labels_by_partition = {str(name): rows["label"] for (name,), rows in held_out_rows.group_by("part")}
    for name, labels in sorted({**labels_by_partition, "training": pl.Series(train_labels)}.items()):
        if len(labels) < MIN_PARTITION_ROWS or labels.n_unique() < 2:
            raise LeaktightError(
                f"The {name} partition would have {format_count(len(labels), 'row')} with "
                f"{format_count(labels.n_unique(), 'distinct target value')}, and needs {MIN_PARTITION_ROWS} rows with "
                "two. Enlarge it with --sizes, or omit the interim partition, as in --sizes 0.6,0.4."
            )


def _describe_split(plan: SplitPlan, intact_links: list[str], unused_count: int) -> list[str]:
    notices = list(plan.dataset.notices)
    if plan.dataset.time_column:
        notices.append(f"The held-out rows are the latest by `{plan.dataset.time_column}`.")
    elif plan.options.keep_order:
        notices.append("The rows appear to be in time order, so the last rows are held out.")
    else:
        notices += describe_unused_time_column(plan.dataset, "training and held-out rows")
    if intact_links:
        notices.append(f"Kept within one partition: {join_phrases(intact_links)}.")
    if crossing_links := [str(column.link) for column in plan.crossing_link_columns]:
        notices.append(
            f"In several partitions: {join_phrases(crossing_links)}. If the model must work for new ones, seal again "
            "with --group."
        )
    if unused_count:
        notices.append(
            f"Dropped {format_count(unused_count, 'row')} with a missing label or time, in a gap, linked to another "
            "partition, or beyond the last horizon."
        )
    return notices
