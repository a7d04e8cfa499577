"""Stratified row sampling that gives the same rows on every engine, and oversamples small strata."""

import narwhals as nw
import numpy as np
import polars as pl

from leaktight.tables.engines import Frame, collect, create_frame_like
from leaktight.tables.rows import PARTITION, ROW_ID, hash_to_uniform
from leaktight.tables.sample import WEIGHT, FloatArray

# Fraction of the sample for each class and partition that has enough rows, so that checks can test a rare class.
_MIN_STRATUM_FRACTION = 0.05
_MAX_RESERVED_FRACTION = 0.5  # Of the sample, for all those minimums together. It applies above 10 classes.
_ROW_COUNT, _RATE = "row_count", "rate"


def count_strata(frame: Frame, label_key: str | None) -> pl.DataFrame:
    """Return the row count of each partition, or of each pair of partition and class."""
    keys = [PARTITION, label_key] if label_key else [PARTITION]
    return collect(frame.group_by(keys).agg(nw.len().alias(_ROW_COUNT))).sort(keys)


def draw_stratified_sample(frame: Frame, strata: pl.DataFrame, row_count: int, seed: int) -> pl.DataFrame:
    """Return about `row_count` rows in their original order. `WEIGHT` is the inverse of the sampling rate."""
    keys = [key for key in strata.columns if key != _ROW_COUNT]
    rates = strata.select(keys).with_columns(pl.Series(_RATE, _compute_rates(strata, keys, row_count)))
    uniform = hash_to_uniform(nw.col(ROW_ID), seed)
    if rates[_RATE].n_unique() == 1:
        rate = rates[_RATE][0]
        return add_weights(collect(frame.filter(uniform < rate)), 1 / rate)
    table = collect(_join_rates(frame, rates, keys).filter(uniform < nw.col(_RATE)))
    return table.sort(ROW_ID).with_columns((1 / pl.col(_RATE)).alias(WEIGHT)).drop(_RATE)


def add_weights(table: pl.DataFrame, weight: float) -> pl.DataFrame:
    """Return `table` sorted by `ROW_ID`, with a constant `WEIGHT` column."""
    return table.sort(ROW_ID).with_columns(pl.lit(weight, pl.Float64).alias(WEIGHT))


def _compute_rates(strata: pl.DataFrame, keys: list[str], row_count: int) -> FloatArray:
    """Oversample a small class by the same factor in every partition, so that the partitions stay comparable."""
    sizes = strata[_ROW_COUNT].to_numpy().astype(np.float64)
    factors = np.ones(len(strata))
    for key in keys:
        fractions = strata.select(pl.col(_ROW_COUNT).sum().over(key)).to_series().to_numpy() / sizes.sum()
        min_fraction = min(_MIN_STRATUM_FRACTION, _MAX_RESERVED_FRACTION / strata[key].n_unique())
        factors *= np.maximum(1, min_fraction / fractions)
    rates: FloatArray = np.minimum(1, factors * row_count / (sizes * factors).sum())
    return rates


def _join_rates(frame: Frame, rates: pl.DataFrame, keys: list[str]) -> Frame:
    """Add each row's sampling rate. A null label matches nothing in a join, so it is looked up by partition."""
    labelled_rates = rates.drop_nulls()
    joined = frame.join(create_frame_like(frame, labelled_rates.to_dict()), on=keys, how="left")
    rate = nw.col(_RATE)
    for partition, unlabelled_rate in rates.join(labelled_rates, keys, "anti")[PARTITION, _RATE].iter_rows():
        rate = nw.when(nw.col(_RATE).is_null() & (nw.col(PARTITION) == partition)).then(unlabelled_rate).otherwise(rate)
    return joined.with_columns(rate.alias(_RATE))
