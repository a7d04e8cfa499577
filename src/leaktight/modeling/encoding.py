"""Numeric encoding of a sample for the built-in models, fitted on the training rows only."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from leaktight.stats.descriptive import MIN_DIVISOR, assign_target_strata
from leaktight.tables import BoolArray, FloatArray, IntArray, Sample

MAX_ENCODED_COLUMNS = 200  # Fit time grows with the column count, and few tables need more.
# Bounds on the run time: rows used to select columns, words per text column, classes per target encoding.
_MAX_SELECTION_ROWS, _MAX_WORDS, _MAX_ENCODED_CLASSES = 2000, 64, 8
_MAX_ONE_HOT_LEVELS = 4  # Including the missing level. Trees split a target encoding of more levels more efficiently.
_SMOOTHING_ROWS = 5  # Pseudo-count that shrinks the mean of a rare level or word toward the global mean.
_FOLD_COUNT = 5  # For cross-fitting a target encoding, as in scikit-learn's TargetEncoder.


def encode_features(
    sample: Sample, features: Sequence[str], train: IntArray, *, one_hot: bool, seed: int
) -> FloatArray:
    """Return a matrix for all rows of `sample`, without the columns that are constant on the `train` rows.

    The order of `features` has no effect. With `one_hot`, no category is target-encoded.
    """
    blocks = (_encode_column(sample, name, train, one_hot, seed) for name in sorted(features))
    columns = [column for block in blocks for column in np.atleast_2d(block.T)]
    is_multiclass = sample.target is not None and sample.target.task == "multiclass"
    max_column_count = MAX_ENCODED_COLUMNS // (2 if is_multiclass else 1)  # Boosting fits trees for each class.
    if len(columns) > max_column_count:
        columns = [columns[index] for index in _rank_columns(columns, sample, train)[:max_column_count]]
    matrix = np.column_stack([np.zeros(len(sample)), *columns])  # The constant column allows empty `features`.
    train_matrix = matrix[train]
    is_missing = np.isnan(train_matrix)
    has_varying_values = np.fmax.reduce(train_matrix) > np.fmin.reduce(train_matrix)
    return matrix[:, has_varying_values | (is_missing != is_missing[0]).any(axis=0)]


def tokenize_words(texts: pl.Series) -> pl.DataFrame:
    """Return one row for each distinct lowercase `word` of each text, with the text's index in column `at`."""
    word_lists = texts.str.to_lowercase().str.extract_all(r"\w+").list.unique()
    return word_lists.to_frame("word").with_row_index("at").explode("word").drop_nulls()


def _rank_columns(columns: list[FloatArray], sample: Sample, train: IntArray) -> IntArray:
    """Order `columns` by how much their values or missingness differ between the target's strata, descending."""
    rows = train[:: -(-len(train) // _MAX_SELECTION_ROWS)]
    strata = assign_target_strata(sample)[rows]
    membership = strata == np.unique(strata)[:, None]
    values = np.array([column[rows] for column in columns])
    scores, has_missing = _compute_eta_squared(values, membership), np.isnan(values).any(axis=1)
    missing_indicators = np.isnan(values[has_missing]).astype(float)
    scores[has_missing] = np.maximum(scores[has_missing], _compute_eta_squared(missing_indicators, membership))
    return np.argsort(-scores, kind="stable")


def _compute_eta_squared(variables: FloatArray, membership: BoolArray) -> FloatArray:
    """Return the between-strata fraction of the variance of each row of `variables`."""
    is_valid = ~np.isnan(variables)
    means = np.sum(variables, axis=1, where=is_valid) / is_valid.sum(axis=1).clip(1)
    deviations: FloatArray = variables - means[:, None]
    centered = np.where(is_valid, deviations, 0)
    between_strata = (centered @ membership.T) ** 2 @ (1 / membership.sum(axis=1))
    return np.asarray(between_strata / np.einsum("ij,ij->i", centered, centered).clip(MIN_DIVISOR))


def _encode_column(sample: Sample, name: str, train: IntArray, one_hot: bool, seed: int) -> FloatArray:
    kind = sample.columns[name].kind
    if kind == "text":
        return _encode_words(sample, name, train)
    if kind != "category":
        return sample.get_values(name)
    codes = sample.get_codes(name) + 1
    counts = np.bincount(codes[train], minlength=codes.max() + 1)
    if one_hot or len(counts) <= _MAX_ONE_HOT_LEVELS:
        frequent_codes = np.argsort(-counts, kind="stable")[:MAX_ENCODED_COLUMNS]
        return np.asarray(codes[:, None] == frequent_codes, np.float64)
    return _encode_target_means(codes, sample, train, seed)


def _encode_target_means(codes: IntArray, sample: Sample, train: IntArray, seed: int) -> FloatArray:
    """Return each level's centered mean target, cross-fitted so that it excludes a training row's own target."""
    y = sample.y[train]
    outcomes = [y]
    if sample.target and sample.target.task == "multiclass":
        class_sizes = np.bincount(y.astype(int))
        outcomes = [1.0 * (y == label) for label in np.argsort(-class_sizes)[:_MAX_ENCODED_CLASSES]]
    cell_count = (codes.max() + 1) * _FOLD_COUNT  # A cell is one level in one fold.
    cells = codes[train] * _FOLD_COUNT + np.random.default_rng(seed).integers(_FOLD_COUNT, size=len(train))
    counts = np.bincount(cells, minlength=cell_count).reshape(-1, _FOLD_COUNT)
    means = np.empty((len(codes), len(outcomes)))
    for index, outcome in enumerate(outcomes):
        sums = np.bincount(cells, outcome - outcome.mean(), cell_count).reshape(-1, _FOLD_COUNT)
        level_sums, level_sizes = sums.sum(axis=1), counts.sum(axis=1) + _SMOOTHING_ROWS
        means[:, index] = (level_sums / level_sizes)[codes]
        means[train, index] = ((level_sums[:, None] - sums) / (level_sizes[:, None] - counts)).ravel()[cells]
    return means


def _encode_words(sample: Sample, name: str, train: IntArray) -> FloatArray:
    """Return indicators of the words most associated with the target, and of a missing text."""
    words = tokenize_words(sample.get_series(name))
    train_words = words.filter(np.isin(words["at"].to_numpy(), train))
    centered_y = sample.y[train_words["at"].to_numpy()] - sample.y[train].mean()
    association = pl.col("y").sum().abs() / (pl.len() + _SMOOTHING_ROWS).sqrt()
    # Rounding makes ties independent of the order of summation.
    word_scores = train_words.with_columns(y=centered_y).group_by("word").agg(association.round(9))
    vocabulary = word_scores.sort("y", "word", descending=True).head(_MAX_WORDS).with_row_index("column")
    matches = words.join(vocabulary, on="word")
    matrix = np.zeros((len(sample), len(vocabulary) + 1))
    matrix[matches["at"].to_numpy(), matches["column"].to_numpy()] = 1
    matrix[:, -1] = sample.get_series(name).is_null().to_numpy()
    return matrix
