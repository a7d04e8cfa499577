"""Screening how values are written. The audit sees parsed values, but the raw text is published.

Exports that were concatenated by class can differ in decimals, date format or missing-value token.
"""

from collections.abc import Iterator, Sequence

import narwhals as nw
import polars as pl

from leaktight.core import LeaktightError, format_repeated_option
from leaktight.core.formatting import format_names
from leaktight.stats.descriptive import compute_explained_variance, compute_univariate_score
from leaktight.stats.significance import compute_normal_neg_log_p, compute_significance_threshold
from leaktight.tables import ROW_ID, Dataset, Sample, collect

# Fraction of the target variance left by a column's values that its formats must explain. Formats
# that only follow the value, as `0` and `0.25` do, explain far less.
MIN_EXPLAINED_FRACTION = 0.5


def reject_leaky_formats(dataset: Dataset, names: Sequence[str]) -> None:
    """Raise if the raw text of a column predicts the target and its parsed value does not."""
    sample = dataset.sample.labelled
    leaky_columns = [
        name
        for name, text in _read_raw_text(dataset, sample, names)
        if _is_format_predictive(sample, name, text, test_count=2 * len(names))
    ]
    if leaky_columns:
        raise LeaktightError(
            f"Nothing was sealed: the formatting of {format_names(leaky_columns)} (decimals, date "
            "format, whitespace or missing-value token) reveals the target. Save all rows in one "
            f"format, or add {format_repeated_option('--drop', leaky_columns)}. If the formatting is available at "
            "prediction time, declare the column with --available."
        )


def _read_raw_text(dataset: Dataset, sample: Sample, names: Sequence[str]) -> Iterator[tuple[str, pl.Series]]:
    """Yield each column that is stored and published as text, in the order of `sample`."""
    frames, offset = [], 0
    for source in dataset.sources:
        raw_frame = nw.from_native(source.raw_frame)
        schema = raw_frame.collect_schema()
        text_columns = [
            nw.col(source.raw_keys[name]).alias(dataset.get_key(name))
            for name in names
            if name in source.raw_keys
            and schema[source.raw_keys[name]] == nw.String
            and not dataset.columns[name].mixed
        ]
        rows = raw_frame.select(nw.col(ROW_ID) + offset, *text_columns)
        frames.append(collect(rows.filter(nw.col(ROW_ID).is_in(sample.row_ids.tolist()))))
        offset += source.row_count
    table = pl.concat(frames, how="diagonal_relaxed").sort(ROW_ID)
    return ((name, table[dataset.get_key(name)]) for name in names if dataset.get_key(name) in table)


def _is_format_predictive(sample: Sample, name: str, text: pl.Series, test_count: int) -> bool:
    """Test missing and non-missing values separately, since the audit covers missingness."""
    is_missing = sample.get_series(name).is_null().to_numpy()
    if sample.is_ordered(name):
        formats = text.str.replace(r"-?\d+", "0").str.replace_all(r"\d", "0")
    elif sample.columns[name].kind == "vector":
        return False
    else:
        formats = (text != sample.get_series(name)).cast(pl.String)
    for mask, levels in ((is_missing, text), (~is_missing, formats)):
        if (selected := levels.filter(mask)).n_unique() < 2:
            continue
        subset = sample.select_rows(mask)
        format_score, z_score = compute_explained_variance(subset, selected.rank("dense").fill_null(0).to_numpy())
        is_significant = compute_normal_neg_log_p(z_score) > compute_significance_threshold(test_count)
        if is_significant and format_score >= MIN_EXPLAINED_FRACTION:
            value_score = compute_univariate_score(subset, name)[0]
            if format_score - value_score > MIN_EXPLAINED_FRACTION * (1 - value_score):
                return True
    return False
