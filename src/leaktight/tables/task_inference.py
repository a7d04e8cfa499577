"""Inference of the task from the target column: binary, multiclass or regression."""

from typing import get_args

import narwhals as nw
import polars as pl

from leaktight.core import LeaktightError, validate_choice
from leaktight.tables.columns import Column
from leaktight.tables.engines import Frame, collect
from leaktight.tables.limits import MAX_CLASSES
from leaktight.tables.target import Target, TaskType

_MAX_RATING_LEVELS = 12  # Distinct values. Scales of grades and stars have at most about this many.
_MIN_MEAN_CLASS_ROWS = 2  # With fewer rows per value, most values are unique, which class labels are not.
# Beyond `_MAX_RATING_LEVELS`, consecutive integers are classes only if the rarest has this many rows, and this
# fraction of the mean class size. Counts and ages have thinner tails.
_MIN_CLASS_ROWS, _MIN_RELATIVE_CLASS_SIZE = 5, 0.25
_MAX_WORD_FRACTION = 0.25  # Of rows. A rarer word among two numeric labels is probably no class.


def infer_target(frame: Frame, column: Column, task: str | None) -> Target:
    """Return the task and classes of the target `column`. A `task` that is not None is validated against its values."""
    name, key = column.name, column.key
    if task is not None:
        validate_choice("task", task, [*get_args(TaskType), "classification"])
    if column.kind == "vector":
        raise LeaktightError(f'target="{name}" holds vectors. Name a column with one label per row.')
    levels = frame.select(key).drop_nulls().group_by(key).agg(nw.len())
    labels, row_counts = collect(levels.head(MAX_CLASSES + 1)).sort(key).get_columns()
    if len(labels) < 2:
        content = f'only "{labels[0]}"' if len(labels) else "no labels"
        raise LeaktightError(f'target="{name}" holds {content}. It needs at least two values that are not missing.')
    is_numeric = column.kind in ("number", "date")
    if task == "regression" or (task is None and is_numeric and not _are_class_labels(labels, row_counts)):
        if not is_numeric:
            raise LeaktightError(
                f'A regression needs numbers, but target="{name}" holds strings such as "{labels[-1]}". '
                "Correct those values, or treat them as classes: omit task, and pass a classifier or no model."
            )
        return Target(name, "regression")
    if len(labels) > MAX_CLASSES or (len(labels) > _MAX_RATING_LEVELS and _are_mostly_unique(row_counts)):
        raise LeaktightError(
            f'target="{name}" has too many different values to be classes, such as "{labels[0]}" and "{labels[-1]}".\n'
            "Name another column or, for regression, make all of its values numbers."
        )
    if task != "multiclass" and not is_numeric:
        _check_letter_case(name, labels)
        _check_words_among_numbers(name, labels, row_counts)
    if task == "binary" and len(labels) > 2:
        raise LeaktightError(
            f'task="binary" needs two classes, but target="{name}" has {len(labels):,}. Use task="multiclass".'
        )
    return Target(name, "binary" if len(labels) == 2 else "multiclass", tuple(labels))


def _check_letter_case(name: str, labels: pl.Series) -> None:
    """Reject labels such as Yes, yes, No and no. As four classes, they would hide a feature that leaks the two.

    Case is significant if it alone distinguishes all classes (AA, Aa, aa), in alphabets, and if a lowercase letter
    precedes an uppercase one (mW and MW).
    """
    labels = labels.filter(~labels.str.contains(r"^\p{Ll}+\p{Lu}"))
    lowercase = labels.str.to_lowercase()
    if 1 < lowercase.n_unique() < min(len(labels), _MAX_RATING_LEVELS + 1):
        duplicate = lowercase.filter(lowercase.is_duplicated())[0]
        first, second = labels.filter(lowercase == duplicate)[:2]
        raise LeaktightError(
            f'target="{name}" holds both "{first}" and "{second}", which differ only in letter case.\n'
            'Use one label for each class or, if they are two classes, use task="multiclass".'
        )


def _check_words_among_numbers(name: str, labels: pl.Series, row_counts: pl.Series) -> None:
    """Reject a rare word among two integers, which is far more often a missing value or a typo than a third class."""
    is_word = ~labels.str.contains(r"\d")
    numbers = labels.filter(~is_word)
    has_two_integers = len(numbers) == 2 and numbers.str.contains(r"^-?\d+([.,]0+)?$").all()
    if has_two_integers and 0 < row_counts.filter(is_word).sum() < _MAX_WORD_FRACTION * int(row_counts.sum()):
        raise LeaktightError(
            f'target="{name}" holds {numbers[0]} and {numbers[1]}, but also "{labels.filter(is_word)[0]}".\n'
            'Correct or delete those values or, if that is a class, use task="multiclass".'
        )


def _are_mostly_unique(row_counts: pl.Series) -> bool:
    return int(row_counts.sum()) < _MIN_MEAN_CLASS_ROWS * len(row_counts)


def _are_class_labels(labels: pl.Series, row_counts: pl.Series) -> bool:
    """Return whether sorted numbers are classes: two values, a few integers, or indices of similarly sized classes."""
    if len(labels) == 2:
        return True
    if not labels.dtype.is_integer() or _are_mostly_unique(row_counts) or len(labels) > MAX_CLASSES:
        return False
    are_indices = labels[0] in (0, 1) and labels[-1] - labels[0] == len(labels) - 1
    sizes = row_counts.to_numpy()
    are_balanced = sizes.min() >= max(_MIN_CLASS_ROWS, _MIN_RELATIVE_CLASS_SIZE * sizes.mean())
    return len(labels) <= _MAX_RATING_LEVELS or bool(are_indices and are_balanced)
