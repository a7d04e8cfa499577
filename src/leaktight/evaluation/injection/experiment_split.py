"""One train/test split of an experiment, into which a leak is injected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leaktight.modeling import Fold
from leaktight.modeling.column_transformer import build_column_transformer
from leaktight.splitting.fold_constraints import FoldConstraints
from leaktight.tables import Column, FloatArray, IntArray, Target

_TEST_FRACTION = 0.2  # One of the five default folds.


@dataclass(frozen=True, eq=False)
class ExperimentSplit:
    """Features `X` from `flatten_columns`, the target `y`, and the `train` and `test` indices.

    `source_indices` holds each row's index in the task's sample, or -1 for a synthetic row. With
    `is_prescaled`, numbers are not scaled again. With `tunes_on_test`, the model is selected by its test score.
    """

    X: pl.DataFrame
    y: FloatArray
    source_indices: IntArray
    train: IntArray
    test: IntArray
    columns: Sequence[Column]
    target: Target
    seed: int
    is_prescaled: bool = False
    tunes_on_test: bool = False

    @property
    def numeric_columns(self) -> list[str]:
        return [column.name for column in self.columns if column.kind == "number" and column.name in self.X]

    @cached_property
    def encoded_X(self) -> pl.DataFrame:
        """All rows as numbers, from encoders that were fitted on all rows."""
        encoder = self.build_encoder()
        matrix = encoder.fit_transform(self.X, self.y)
        return pl.from_numpy(matrix, schema=list(encoder.get_feature_names_out()), orient="row")

    def create_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def build_encoder(self) -> Any:
        encoder = build_column_transformer(self.X, self.columns, self.target.task, self.seed)
        if self.is_prescaled:
            encoder.set_params(numbers__standardscaler="passthrough")
        return encoder

    def with_extended_rows(self, X: pl.DataFrame, y: FloatArray, source_indices: IntArray) -> ExperimentSplit:
        """Return a split of longer arrays. The existing rows keep their side, and the new rows are split at random."""
        new_rows = self.create_rng().permutation(np.arange(len(self.y), len(y)))
        new_test, new_train = np.split(new_rows, [round(len(new_rows) * _TEST_FRACTION)])
        train, test = np.r_[self.train, new_train], np.r_[self.test, new_test]
        return replace(self, X=X, y=y, source_indices=source_indices, train=train, test=test)


def make_clean_fold(constraints: FoldConstraints, seed: int) -> Fold:
    """Return one fold that respects `constraints`, and tests on about `_TEST_FRACTION` of the rows.

    A table has only one last period, so with times, each `seed` truncates the table at a different time.
    """
    if constraints.times is None:
        folds = constraints.make_folds(None, seed)
        return folds[seed % len(folds)]
    retained_fraction = np.random.default_rng(seed).uniform(1 - _TEST_FRACTION, 1)
    last_time = np.sort(constraints.times)[int(len(constraints.y) * retained_fraction)]
    rows = np.flatnonzero(constraints.times <= last_time)
    truncated = constraints.select_rows(rows)
    fold_count = truncated.limit_fold_count(round(1 / _TEST_FRACTION) - 1)  # The first block is never tested.
    train, test = truncated.make_folds(fold_count, seed)[-1]
    return rows[train], rows[test]
