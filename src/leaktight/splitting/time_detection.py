"""Detection of an undeclared time order, along which a table must be split chronologically."""

from collections.abc import Collection

from leaktight.linkage.autocorrelation import MIN_AUTOCORRELATION, compute_max_autocorrelation
from leaktight.linkage.entities import drop_duplicate_rows, find_entities
from leaktight.linkage.numeric_dates import is_year_column
from leaktight.linkage.time_axis import is_time_axis
from leaktight.linkage.time_columns import (
    ROW_ORDER,
    find_drifting_features,
    find_time_columns,
    is_sorted_by_target,
    pair_consecutive_rows,
    sample_contiguous_rows,
)
from leaktight.modeling.error_increase import compute_grouped_cv_error_increase
from leaktight.stats.descriptive import bin_by_quantile
from leaktight.tables import Dataset, Sample

_MIN_ROWS = 30  # With fewer rows, the estimate of the autocorrelation is mostly noise.
_MIN_DISTINCT_TIMES = 10  # With fewer, no choice of cutoffs comes near the requested sizes.
_MAX_TIME_COLUMNS = 4  # Each candidate costs a query over all rows.
_BLOCK_COUNT = 12  # Contiguous blocks of rows that serve as groups in the cross-validation.


def detect_time_order(dataset: Dataset, available: Collection[str]) -> str | None:
    """Return a time column or `ROW_ORDER` along which a shuffled split would inflate the score, or None."""
    if dataset.target is None:
        return None
    time_columns = [name for name in find_time_columns(dataset) if is_time_axis(dataset, name)]
    if not time_columns:
        return ROW_ORDER if _has_row_order_drift(dataset) else None
    candidates = [name for name in time_columns if name not in available][:_MAX_TIME_COLUMNS]
    return next((name for name in candidates if _should_order_by(dataset, name)), None)


def _should_order_by(dataset: Dataset, name: str) -> bool:
    """Return whether the target is autocorrelated along the column `name`, and the column is safe to split on."""
    labelled = dataset.sample.labelled
    contiguous = drop_duplicate_rows(sample_contiguous_rows(dataset, name), dataset)
    if len(contiguous) < _MIN_ROWS or labelled.get_series(name).n_unique() < _MIN_DISTINCT_TIMES:
        return False
    is_autocorrelated = compute_max_autocorrelation(dataset, name, contiguous) >= MIN_AUTOCORRELATION
    if not is_autocorrelated or _is_sorted_by_class(labelled, name, dataset.seed):
        return False
    # A year is often an attribute, such as a car's model year, and a counter may number entities.
    return dataset.columns[name].kind == "date" or not (is_year_column(labelled, name) or find_entities(dataset))


def _has_row_order_drift(dataset: Dataset) -> bool:
    """Return whether the features drift with the row index, and a model's error increases on held-out blocks."""
    sample, drifting_features = find_drifting_features(dataset)
    if not drifting_features or len(dataset.sources) > 1 or find_entities(dataset):
        return False
    blocks = bin_by_quantile(sample.row_ids.astype(float), _BLOCK_COUNT)
    return compute_grouped_cv_error_increase(sample, dataset.features, blocks, dataset.seed) > 0


def _is_sorted_by_class(sample: Sample, name: str, seed: int) -> bool:
    """Return whether the classes were collected one after another, so that a later partition would have one class."""
    has_classes = sample.target is not None and sample.target.has_classes
    return has_classes and is_sorted_by_target(sample, pair_consecutive_rows(sample.get_values(name), seed=seed))
