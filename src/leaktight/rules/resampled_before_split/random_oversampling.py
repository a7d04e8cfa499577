"""Detect random oversampling: exact duplicates of a minority class's rows on both sides of the split."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from leaktight.core.formatting import join_phrases
from leaktight.linkage.near_duplicates.points import get_comparable_columns
from leaktight.rules.common.messages import format_value
from leaktight.rules.resampled_before_split.oversampled_rows import OversampledRows
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import PARTITION, ROW_ID, TEST, TRAIN, Dataset, collect, with_hash

_MIN_DUPLICATED_ROWS = 5  # Distinct rows. Any real table may have a few duplicates.
_MAX_LISTED_ROWS = 5_000_000  # Bounds the memory of the row ids.
_MIN_RATE_RATIO = 3  # Duplicate rate over the reference class's. Chance duplicates differ less between classes.
_MIN_BALANCED_ODDS_RATIO = 2  # The same as odds, for exactly balanced classes, which are evidence in themselves.
_MAX_BALANCED_DISTINCT_RATIO = 2 / 3  # Distinct rows over the reference class's, for the balance to be evidence.
_SUFFICIENT_BALANCED_RATE = 0.5  # Fraction of distinct rows that repeat, which suffices if classes are balanced.
_MAX_SIZE_RATIO = 1.1  # Rows over the reference class's. Oversampling stops at about the majority's size.
_MIN_LEAKED_FRACTION = 0.25  # Of the class's test rows. A smaller effect is left to the duplicate check.
_MAX_CONCLUSIVE_RATE = 0.01  # Fraction of the reference class's distinct rows that repeat, for chance to be excluded.


class _ClassCounts(NamedTuple):
    """`repeated_count` counts distinct rows that occur twice, and `leaked_count` test rows that occur in training."""

    label: Any
    row_count: int
    distinct_count: int
    repeated_count: int
    train_repeated_count: int
    test_count: int
    leaked_count: int


def find_random_oversampling(dataset: Dataset) -> OversampledRows | None:
    """Return the duplicates in the classes that have far more of them than the class with the most distinct rows."""
    assert dataset.target
    label_key = dataset.get_key(dataset.target.name)
    unstructured = [column for column in dataset.features if dataset.columns[column].kind in ("text", "vector")]
    keys = [dataset.get_key(column) for column in [*get_comparable_columns(dataset), *unstructured]]
    hashes = dataset.sample.table.select(label_key, *keys).hash_rows()
    if not keys or len(hashes) - hashes.n_unique() < _MIN_DUPLICATED_ROWS:
        return None
    frame = with_hash(dataset.frame.filter(~nw.col(label_key).is_null()), [label_key, *keys], "hash")
    frame = frame.select(ROW_ID, PARTITION, "hash", label=nw.col(label_key))
    classes = _count_duplicates_by_class(frame)
    reference = classes[0]
    if not (oversampled := [counts for counts in classes if _is_oversampled(counts, reference, len(classes))]):
        return None
    labels = [counts.label for counts in oversampled]
    frame = frame.filter(nw.col("label").is_in(labels)).with_columns(first_row_id=nw.col(ROW_ID).min().over("hash"))
    duplicates = frame.filter(nw.col(ROW_ID) > nw.col("first_row_id")).select(ROW_ID)
    row_ids = collect(duplicates.sort(ROW_ID).head(_MAX_LISTED_ROWS))[ROW_ID].to_numpy().astype(np.int64)
    total = _ClassCounts(labels, *map(sum, zip(*(counts[1:] for counts in oversampled), strict=True)))
    message = (
        f"Class {join_phrases(map(format_value, labels))} has {total.row_count:,} rows but only "
        f"{total.distinct_count:,} distinct ones, while {1 - reference.distinct_count / reference.row_count:.0%} of "
        f"class {format_value(reference.label)} are duplicates. {total.leaked_count:,} test rows have a duplicate in "
        "the training set."
    )
    evidence = {"form": "copied", "classes": labels, "made_rows": total.row_count - total.distinct_count}
    is_conclusive = reference.repeated_count <= _MAX_CONCLUSIVE_RATE * reference.distinct_count
    return OversampledRows(row_ids, total.leaked_count, message, evidence, is_conclusive, is_class_specific=True)


def _count_duplicates_by_class(frame: nw.LazyFrame[Any]) -> list[_ClassCounts]:
    """Return the counts of each class in `frame`, in descending order of distinct rows."""
    is_train, is_test = ((nw.col(PARTITION) == partition).cast(nw.Int64) for partition in (TRAIN, TEST))
    by_row = frame.with_columns(train_count=is_train, test_count=is_test).group_by("label", "hash")
    distinct_rows = by_row.agg(nw.col("train_count", "test_count").sum(), row_count=nw.len()).with_columns(
        repeated_count=(nw.col("row_count") > 1).cast(nw.Int64),
        train_repeated_count=(nw.col("train_count") > 1).cast(nw.Int64),
        leaked_count=nw.col("test_count") * (nw.col("train_count") > 0).cast(nw.Int64),
    )
    sums = nw.col("row_count", "repeated_count", "train_repeated_count", "test_count", "leaked_count").sum()
    table = collect(distinct_rows.group_by("label").agg(sums, distinct_count=nw.len()))
    rows = table.sort("distinct_count", "label", descending=True).select(_ClassCounts._fields).iter_rows()
    return [_ClassCounts(label, *map(int, counts)) for label, *counts in rows]


def _is_oversampled(counts: _ClassCounts, reference: _ClassCounts, class_count: int) -> bool:
    """Return whether far more test rows occur in training for the class of `counts` than for `reference`."""
    leak_rate = (reference.leaked_count + 1) / (reference.test_count + 2)
    null_leak_rate = min(_MIN_RATE_RATIO * leak_rate, 1)
    min_repeat_rate = min(_MIN_RATE_RATIO * (reference.repeated_count + 1) / (reference.distinct_count + 2), 1)
    has_fewer_distinct = counts.distinct_count < _MAX_BALANCED_DISTINCT_RATIO * reference.distinct_count
    if counts.row_count == reference.row_count and has_fewer_distinct:
        null_leak_rate = leak_rate / (leak_rate + (1 - leak_rate) / _MIN_BALANCED_ODDS_RATIO)
        min_repeat_rate = min(min_repeat_rate, _SUFFICIENT_BALANCED_RATE)
    return bool(
        counts.train_repeated_count >= _MIN_DUPLICATED_ROWS
        and counts.row_count <= _MAX_SIZE_RATIO * reference.row_count
        and counts.leaked_count >= _MIN_LEAKED_FRACTION * counts.test_count
        and counts.repeated_count / counts.distinct_count >= min_repeat_rate
        and compute_binomial_neg_log_p(counts.leaked_count, counts.test_count, null_leak_rate)
        >= compute_significance_threshold(class_count)
    )
