"""Present single elements of a vector column as scalar features."""

from dataclasses import replace

import numpy as np
import polars as pl

from leaktight.stats.descriptive import bin_by_quantile, compute_explained_variance, subsample_rows
from leaktight.tables import Sample

_MAX_ELEMENTS = 20  # Tested per column, most predictive first. It bounds the time spent on embeddings.
_MAX_RANKED_VALUES, _MIN_RANKED_ROWS = 2_000_000, 1000  # Wide vectors are ranked on fewer rows, for speed.
_BIN_COUNT = 16  # Enough quantile bins for a copy of the target to outrank ordinary elements.


def select_predictive_elements(sample: Sample, column: str, seed: int) -> list[int]:
    """Return the indices of the elements of `column` that explain the most target variance, best first."""
    width = int(sample.get_series(column).list.len().fill_null(0).to_numpy().max(initial=1))
    subsample = subsample_rows(sample, max(_MIN_RANKED_ROWS, _MAX_RANKED_VALUES // width), seed=seed)
    bins = (bin_by_quantile(values, _BIN_COUNT) for values in subsample.get_values(column).T)
    scores = np.array([compute_explained_variance(subsample, element_bins)[0] for element_bins in bins])
    return [int(index) for index in np.argsort(-scores, kind="stable")[:_MAX_ELEMENTS]]


def extract_element(sample: Sample, column: str, index: int) -> Sample:
    """Return `sample` with the vector `column` replaced by its element at `index`, as a numeric column."""
    element = sample.get_series(column).list.get(index, null_on_oob=True).cast(pl.Float64).fill_nan(None)
    columns = {**sample.columns, column: replace(sample.columns[column], kind="number")}
    return replace(sample, table=sample.table.with_columns(element), columns=columns)
