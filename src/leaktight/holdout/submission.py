"""Parsing and validation of submitted predictions.

Validation uses the released ids and the training classes, never the held-out labels, so an error reveals nothing.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl

from leaktight.core import LeaktightError, format_repeated_option, format_suggestion, validate_choice
from leaktight.core.formatting import format_count, format_names
from leaktight.holdout.vault_schema import ID_COLUMN, PREDICTION_COLUMN, VaultMetadata, normalize_header
from leaktight.tables import FloatArray, ReadArgument, read_table

MAX_ABSOLUTE_PREDICTION = 1e100  # The square of a much larger error would overflow.
# The mean probability identifies its class only if the class frequency is at least this far from 0.5, and the
# submission has this many rows. Otherwise sampling noise could move the mean that far.
MIN_CLASS_IMBALANCE = 0.1
MIN_ROWS_TO_IDENTIFY_CLASS = 30


@dataclass(frozen=True, eq=False)
class Submission:
    """Predictions as submitted. For a binary task, `probability_of` is the class whose probability they are."""

    name: str
    ids: pl.Series
    raw_predictions: pl.Series
    probability_of: Any = None

    @classmethod
    def from_table(cls, source: Any, read: ReadArgument, probability_of: Any) -> Self:
        table = read_table(source, read)
        columns = {normalize_header(column.name): column for column in table}
        for required_name in (ID_COLUMN, PREDICTION_COLUMN):
            if required_name not in columns:
                suggestion = format_suggestion(required_name, table.columns, "Columns")
                _reject_submission(f'it needs the columns "{ID_COLUMN}" and "{PREDICTION_COLUMN}". {suggestion}')
        if columns[PREDICTION_COLUMN].dtype.is_nested():
            _reject_submission("a prediction must be one value, not a list.")
        name = Path(source).name if isinstance(source, str | os.PathLike) else "a data frame"
        return cls(name, columns[ID_COLUMN].cast(pl.String), columns[PREDICTION_COLUMN], probability_of)

    def parse_predictions(self, expected_ids: pl.Series, metadata: VaultMetadata) -> FloatArray:
        """Return one probability, class index or target value for each of `expected_ids`, in their order."""
        self._validate_ids(expected_ids)
        if self.raw_predictions.has_nulls():
            null_ids = self.ids.filter(self.raw_predictions.is_null())
            _reject_submission(f"the prediction is empty or unreadable for {_describe_rows(null_ids)}.")
        if self.probability_of is not None and metadata.task != "binary":
            _reject_submission(f"--probability-of requires two classes. Submit {metadata.prediction_description}.")
        values = _parse_classes(self.raw_predictions, metadata)
        if self.probability_of is not None:
            values.fill(np.nan)  # 0 and 1 are then probabilities, not classes.
        if np.isnan(values).any() and metadata.task != "multiclass":
            numbers = _parse_numbers(self.raw_predictions, metadata)
            if np.isnan(numbers).sum() <= np.isnan(values).sum():
                values = numbers if metadata.task == "regression" else self._to_positive_class(numbers, metadata)
        if (is_invalid := np.isnan(values)).any():
            _reject_submission(
                f'"{self.raw_predictions.filter(is_invalid)[0]}" is not a valid prediction; this concerns '
                f"{_describe_rows(self.ids.filter(is_invalid))}. Submit {metadata.prediction_description}."
            )
        row_indices = self.ids.arg_sort().gather(expected_ids.rank("ordinal") - 1)
        ordered_values: FloatArray = values.take(row_indices.to_numpy())
        return ordered_values

    def _to_positive_class(self, probabilities: FloatArray, metadata: VaultMetadata) -> FloatArray:
        """Return the probabilities of the positive class, which is the one that sorts last."""
        negative_class, positive_class = map(str, metadata.classes)
        if self.probability_of is not None:
            class_names = {_normalize_label(label): str(label) for label in metadata.classes}
            requested = class_names.get(_normalize_label(self.probability_of), self.probability_of)
            is_negative = validate_choice("probability_of", requested, class_names.values()) == negative_class
            return 1 - probabilities if is_negative else probabilities
        if _is_mean_of_negative_class(probabilities, metadata):
            _reject_submission(
                f"the predictions average {probabilities.mean():.2f}, but {metadata.prior[1]:.0%} of the training rows "
                f"are `{positive_class}`. Name the class that they are for, with "
                f"{format_repeated_option('--probability-of', [negative_class])} or "
                f"{format_repeated_option('--probability-of', [positive_class])}."
            )
        return probabilities

    def _validate_ids(self, expected_ids: pl.Series) -> None:
        submitted_ids = self.ids.fill_null("")
        ids_by_problem = {
            "not in the released file": submitted_ids.filter(~submitted_ids.is_in(expected_ids.implode())),
            "repeated": submitted_ids.filter(~submitted_ids.is_first_distinct()),
            "missing": expected_ids.filter(~expected_ids.is_in(submitted_ids.implode())),
        }
        if problems := [f"{problem}: {_describe_rows(ids)}" for problem, ids in ids_by_problem.items() if len(ids)]:
            _reject_submission(f"each released {ID_COLUMN} must occur exactly once. Ids {'; '.join(problems)}.")


def _is_mean_of_negative_class(probabilities: FloatArray, metadata: VaultMetadata) -> bool:
    """Return whether the mean is nearer to the negative class's frequency than to 0.5, the mean of a balanced model."""
    frequency, mean = metadata.prior[0], probabilities.mean()
    is_identifiable = abs(frequency - 0.5) >= MIN_CLASS_IMBALANCE and len(probabilities) >= MIN_ROWS_TO_IDENTIFY_CLASS
    return bool(is_identifiable and abs(mean - frequency) < abs(mean - 0.5))


def _parse_classes(predictions: pl.Series, metadata: VaultMetadata) -> FloatArray:
    """Return class indices, or NaN. A class absent from training is NaN: accepting it would reveal that it exists."""
    frequencies = zip(metadata.classes, metadata.prior, strict=False)
    indices = {_normalize_label(label): index for index, (label, frequency) in enumerate(frequencies) if frequency}
    if not indices:
        return np.full(len(predictions), np.nan)
    return np.array([indices.get(_normalize_label(value), np.nan) for value in predictions.to_list()], np.float64)


def _parse_numbers(predictions: pl.Series, metadata: VaultMetadata) -> FloatArray:
    """Return the predictions as floats, with NaN for those that are not numbers in the valid range."""
    numbers = predictions.cast(pl.String).cast(pl.Float64, strict=False).to_numpy()
    low, high = (0, 1) if metadata.task == "binary" else (-MAX_ABSOLUTE_PREDICTION, MAX_ABSOLUTE_PREDICTION)
    return np.where((numbers >= low) & (numbers <= high), numbers, np.nan)


def _normalize_label(label: Any) -> str | float:
    """Return a key under which 1, 1.0 and "1" are the same class."""
    try:
        return float(label)
    except TypeError, ValueError:
        return str(label)


def _describe_rows(ids: pl.Series) -> str:
    return f"{format_count(len(ids), 'row')} ({format_names(ids, max_count=3)})"


def _reject_submission(reason: str) -> NoReturn:
    raise LeaktightError(f"The submission is rejected: {reason} No look was spent.")
