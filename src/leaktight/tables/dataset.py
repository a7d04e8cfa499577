"""`Dataset`: the rows of all partitions as one lazy query, with the role of each column."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from leaktight.tables.columns import Column
from leaktight.tables.engines import Frame, collect, create_frame_like, filter_by_keys, persist_frame
from leaktight.tables.io import Source
from leaktight.tables.names import find_column
from leaktight.tables.rows import PARTITION, ROW_ID, TEST, TRAIN, UNUSED
from leaktight.tables.sample import IntArray, Sample
from leaktight.tables.sampling import add_weights, count_strata, draw_stratified_sample
from leaktight.tables.serving import ServingRows
from leaktight.tables.target import Target

MAX_SAMPLE_ROWS = 20_000  # Expected rows in `Dataset.sample`. It bounds the time of every model fit.


@dataclass(frozen=True, eq=False)
class Dataset:
    """Typed tables, concatenated, with their partitions and column roles.

    Attributes
    ----------
    frame
        `ROW_ID`, `PARTITION`, and each column under its `Column.key`.
    features
        The columns that a model receives. They exclude the target, the split column, group columns, the prediction
        time, ignored columns and the `index_columns` of a pandas frame.
    partition_sizes
        The row count of each non-empty partition.
    has_default_split
        Whether the user gave no split, so that `PARTITION` is a random one.
    folds
        The training and test row ids of each fold of `cv`. `PARTITION` is then the last fold.
    unreadable_columns
        For each column that was skipped, the reason.
    notices
        Messages about what loading assumed or excluded.
    reference
        A sample of the `reference` table, whose rows are not in `frame`.
    files
        Every file that was read.
    """

    frame: nw.LazyFrame[Any]
    sources: tuple[Source, ...]
    columns: Mapping[str, Column]
    features: tuple[str, ...]
    target: Target | None
    partition_sizes: Mapping[int, int]
    group_columns: tuple[str, ...] = ()
    time_column: str | None = None
    prediction_time_column: str | None = None
    has_default_split: bool = False
    folds: tuple[tuple[IntArray, IntArray], ...] = ()
    seed: int = 0
    unreadable_columns: Mapping[str, str] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    split_column: str | None = None
    index_columns: tuple[str, ...] = ()
    reference: Sample | None = None
    serving: ServingRows | None = None  # Rows as they were logged at prediction time.
    files: tuple[Path, ...] = ()

    def __len__(self) -> int:
        return sum(self.partition_sizes.values())

    def get_key(self, name: str) -> str:
        """Return the name that the column `name` has in `frame`."""
        return self.columns[name].key

    def get_expr(self, name: str) -> nw.Expr:
        return nw.col(self.get_key(name))

    def resolve_column(self, parameter: str, name: object) -> str:
        """Return the column that matches `name`, or raise `LeaktightError` naming `parameter`."""
        return find_column(parameter, name, [*self.columns, *self.unreadable_columns], self.sources[0].label)

    def describe_columns(self) -> list[dict[str, Any]]:
        """Return each column's type and role, as the `columns` array of the JSON report."""
        roles: dict[str | None, str] = {
            **dict.fromkeys(self.index_columns, "index"),
            **dict.fromkeys(self.features, "feature"),
            **dict.fromkeys(self.group_columns, "group"),
            self.time_column: "time",
            self.prediction_time_column: "predict_at",
            self.split_column: "split",
            self.target.name if self.target else None: "target",
        }
        rows: list[tuple[Any, ...]] = [
            (name, column.kind, roles.get(name, "ignored"), column.read_as, list(column.missing_tokens))
            for name, column in self.columns.items()
        ]
        rows += [(name, "other", "skipped", reason, []) for name, reason in self.unreadable_columns.items()]
        return [dict(zip(("name", "kind", "role", "read_as", "gaps"), row, strict=True)) for row in rows]

    @cached_property
    def sample(self) -> Sample:
        """All rows of a small dataset, or a weighted sample of a large one that oversamples rare classes."""
        return self.sample_rows(MAX_SAMPLE_ROWS)

    def sample_rows(self, row_count: int) -> Sample:
        """Return a sample of about `row_count` rows. It contains every smaller sample."""
        if len(self) <= row_count:
            return self._collect_sample(self.frame)
        # With `self.seed` itself, the sample would consist of the default split's test rows.
        table = draw_stratified_sample(self.frame, self._strata, row_count, self.seed + 1)
        return Sample(table, self.columns, self.target)

    @cached_property
    def _strata(self) -> pl.DataFrame:
        label_key = self.get_key(self.target.name) if self.target and self.target.has_classes else None
        return count_strata(self.frame, label_key)

    @property
    def is_sampled(self) -> bool:
        return len(self.sample) < len(self)

    def collect_where(self, condition: nw.Expr) -> Sample:
        """Return the rows that satisfy `condition`. The caller must ensure that they fit in memory."""
        return self._collect_sample(self.frame.filter(condition))

    def collect_rows(self, row_ids: IntArray) -> Sample:
        return self._collect_sample(filter_by_keys(self.frame, ROW_ID, row_ids))

    def _collect_sample(self, frame: Frame) -> Sample:
        return Sample(add_weights(collect(frame), 1), self.columns, self.target)

    def exclude_features(self, names: Iterable[str]) -> Dataset:
        """Return a dataset without `names` in `features`. It shares the cached `sample`."""
        excluded = set(names)
        dataset = replace(self, features=tuple(name for name in self.features if name not in excluded))
        dataset.__dict__["sample"] = self.sample
        return dataset

    def with_partitions(self, train: IntArray, test: IntArray) -> Dataset:
        """Return a dataset partitioned by the row ids `train` and `test`. Other rows are `UNUSED`."""
        partitions = np.full(len(self), UNUSED, np.int8)
        partitions[train], partitions[test] = TRAIN, TEST
        assignments = create_frame_like(self.frame, {ROW_ID: np.arange(len(self)), PARTITION: partitions})
        frame = persist_frame(self.frame.drop(PARTITION).join(assignments, on=ROW_ID).sort(ROW_ID))
        return replace(self, frame=frame, partition_sizes=count_partition_rows(frame), has_default_split=False)

    def locate_row(self, row_id: int) -> tuple[int, int]:
        """Return the index in `sources` of the table that holds `row_id`, and the row's index in that table."""
        for source_index, source in enumerate(self.sources):
            if row_id < source.row_count:
                return source_index, row_id
            row_id -= source.row_count
        raise IndexError(row_id)


def count_partition_rows(frame: Frame) -> dict[int, int]:
    """Return the row count of each non-empty partition."""
    return dict(count_strata(frame, None).iter_rows())
