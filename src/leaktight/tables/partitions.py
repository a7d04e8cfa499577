"""Assignment of rows to partitions: from a split column, from `cv`, or at random."""

import warnings
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from leaktight.core import LeaktightError
from leaktight.tables.columns import Column
from leaktight.tables.dataset import MAX_SAMPLE_ROWS, Dataset
from leaktight.tables.engines import Frame, collect
from leaktight.tables.names import normalize_name
from leaktight.tables.rows import ROW_ID, TEST, TRAIN, UNUSED, VALIDATION, hash_to_uniform
from leaktight.tables.sample import IntArray, Sample

_DEFAULT_TEST_FRACTION = 0.2
_MAX_SPLIT_LEVELS = 50  # Distinct values of a split column that are read. A valid one has a few.
_PARTITION_BY_WORD = {
    **dict.fromkeys(["train", "training", "trn", "tr", "fit"], TRAIN),
    **dict.fromkeys(["validation", "validate", "valid", "val", "dev", "development"], VALIDATION),
    **dict.fromkeys(["eval", "evaluation", "tune", "tuning"], VALIDATION),
    **dict.fromkeys(["test", "testing", "tst", "te", "holdout", "hold-out", "heldout", "held-out"], TEST),
}
_PARTITION_BY_FLAG_STEM = {"train": TRAIN, "val": VALIDATION, "test": TEST, "hold": TEST}
_BOOLEAN_WORDS = {"1": True, "yes": True, "y": True, "0": False, "no": False, "n": False}


def assign_default_partitions(frame: Frame, row_count: int, seed: int) -> nw.Expr:
    """Return a random split. A small table gets the exact test fraction, so that neither partition is empty."""
    uniform, threshold = hash_to_uniform(nw.col(ROW_ID), seed), _DEFAULT_TEST_FRACTION
    if 1 < row_count <= MAX_SAMPLE_ROWS:
        sorted_values = collect(frame.select(uniform)).to_series().sort()
        test_count = max(1, round(row_count * _DEFAULT_TEST_FRACTION))
        threshold = (sorted_values[test_count - 1] + sorted_values[test_count]) / 2
    return nw.when(uniform < threshold).then(TEST).otherwise(TRAIN)


def parse_split_column(frame: Frame, column: Column) -> nw.Expr:
    """Return the partition that each value of `column` names. A missing value gives `UNUSED`."""
    levels = collect(frame.select(column.key).drop_nulls().unique().sort(column.key).head(_MAX_SPLIT_LEVELS))
    partitions = {level: _parse_partition(level, column.name) for level in levels.to_series()}
    if unknown_levels := [level for level, partition in partitions.items() if partition is None]:
        raise LeaktightError(
            f'split="{column.name}" holds "{unknown_levels[0]}", which names no partition.\n'
            'Mark each row "train", "validation" or "test", or use a flag named like "is_test".'
        )
    if TRAIN not in partitions.values() or len(set(partitions.values())) < 2:
        content = ", ".join(f'"{level}"' for level in partitions) or "missing values"
        raise LeaktightError(f'split="{column.name}" holds only {content}. It must mark training rows and test rows.')
    expression: nw.Expr = nw.lit(UNUSED)
    for level, partition in partitions.items():
        expression = nw.when(nw.col(column.key) == level).then(partition).otherwise(expression)
    return expression


def _parse_partition(level: object, column_name: str) -> int | None:
    """Return the partition of `level`, if any. A boolean column such as `is_test` marks the partition in its name."""
    word = normalize_name(str(level)).removesuffix("set").rstrip("-")
    if word not in _BOOLEAN_WORDS:
        return _PARTITION_BY_WORD.get(word)
    matches = {partition for stem, partition in _PARTITION_BY_FLAG_STEM.items() if stem in normalize_name(column_name)}
    if len(matches) != 1:
        return None
    flagged_partition = matches.pop()
    other_partition = TEST if flagged_partition == TRAIN else TRAIN
    return flagged_partition if _BOOLEAN_WORDS[word] else other_partition


def compute_cv_folds(cv: Any, dataset: Dataset) -> tuple[tuple[IntArray, IntArray], ...]:
    """Return each fold's training and test row ids. `cv` receives the table, the labels and the first group column."""
    sample = dataset.sample_rows(len(dataset))
    groups = sample.get_codes(dataset.group_columns[0]) if dataset.group_columns else None
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            folds = tuple(
                (_to_indices(train, len(sample)), _to_indices(test, len(sample)))
                for train, test in _run_splitter(cv, dataset, sample, groups)
            )
    except (ValueError, TypeError, IndexError) as error:
        hint = "\nName the entity with group=." if groups is None and "groups" in str(error) else ""
        raise LeaktightError(f"cv could not split the table: {error}{hint}") from None
    if not folds or not all(len(row_ids) for fold in folds for row_ids in fold):
        raise LeaktightError("cv must give folds that each have training rows and test rows.")
    return folds


def _run_splitter(cv: Any, dataset: Dataset, sample: Sample, groups: IntArray | None) -> Any:
    """Return the (train, test) pairs of `cv`, which is a fold count, a splitter or an iterable of pairs."""
    has_classes = dataset.target is not None and dataset.target.has_classes
    labels = np.nan_to_num(sample.y, nan=-1).astype(np.int64) if has_classes else sample.y
    if isinstance(cv, int | np.integer):
        from sklearn.model_selection import check_cv

        cv = check_cv(cv, labels, classifier=has_classes)
    if isinstance(cv, str) or not hasattr(cv, "split"):
        return cv
    table = dataset.sources[0].argument
    if len(dataset.sources) > 1 or not hasattr(table, "shape") or isinstance(table, pl.LazyFrame):
        table = sample.to_named_frame(list(dataset.columns))
    return cv.split(table, labels if dataset.target else None, groups)


def _to_indices(indices_or_mask: Any, row_count: int) -> IntArray:
    return np.arange(row_count, dtype=np.int64)[np.asarray(indices_or_mask)] if len(indices_or_mask) else np.arange(0)
