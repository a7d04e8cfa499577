"""Detection of time columns, and of dependence between rows that are adjacent in time."""

from collections.abc import Sequence
from itertools import islice

import narwhals as nw
import numpy as np

from leaktight.linkage.caching import cache_per_dataset
from leaktight.linkage.identifiers import has_integer_values, is_counter
from leaktight.linkage.numeric_dates import is_fractional_year_column, is_year_column
from leaktight.stats.descriptive import assign_target_strata, compute_correlation, compute_ranks, demean_by_group
from leaktight.stats.significance import compute_normal_neg_log_p, compute_significance_threshold
from leaktight.tables import PARTITION, ROW_ID, TEST, TRAIN, VALIDATION, Dataset, FloatArray, IntArray, Sample, collect

type RowPairs = tuple[IntArray, IntArray]  # Indices of earlier rows, and of the later row that each is paired with.

ROW_ORDER = "\0row order"  # Denotes the row position as a time column. No real column can have this name.

_MAX_TIME_COLUMNS, _MAX_FEATURES, _MAX_CLASSES, _CONTIGUOUS_ROWS = 12, 30, 10, 4000  # Bound the run time.
_MAX_CONTIGUOUS_ROWS = 5 * _CONTIGUOUS_ROWS  # Tied times can enlarge a contiguous sample up to this size.
_MAX_NULL_FRACTION = 0.1  # Of rows. A column with more missing values cannot order or group the rows.
_MIN_TRAIN_ROWS, _MIN_PAIRS = 100, 20  # With fewer, chance imitates a drift or a lagged target.
_MIN_DRIFT_CORRELATION = 0.5  # Adjacent rows then share half of a column's variance.
_MIN_CHANGE_FRACTION = 0.15  # Of adjacent rows. A feature that changes less often is an attribute of a group of rows.
_MIN_CONTINUOUS_LEVELS = 20  # Distinct values. A feature with fewer is treated as discrete.
_SERIES_LAG = 5  # Rows this far apart are similar in an ordered series, but seldom among one entity's visits.
_MIN_DRIFTING_FEATURES = 3  # One or two features also drift in a table that is sorted by them.
_MIN_TREND_CORRELATION, _MIN_TREND_Z_SCORE = 0.2, 4  # A trend that is material, and beyond chance.
_MAX_TREND_CORRELATION = 0.98  # Above it the table is sorted by the feature, and a split along it is biased.
_MAX_UNSORTED_FRACTION = 0.01  # Of adjacent rows. Tolerates the restarts in a concatenation of sorted tables.
# Fractions of rows on which a lag feature equals the previous row's target, and (by chance) its own.
_MIN_LAG_MATCH_RATE, _MAX_OWN_MATCH_RATE = 0.95, 0.75
_MIN_FULL_WEIGHT_VARIANCE = 0.1  # An indicator with less variance is a rare class, whose pairs count proportionally.
_AUTOCORRELATION_TEST_COUNT = 5  # The typical number of orderings that one audit tests.


@cache_per_dataset
def find_time_columns(dataset: Dataset) -> list[str]:
    """Return the declared time column, or else the dates, the years, and the counters along which features drift."""
    if declared := dataset.time_column or dataset.prediction_time_column:
        return [declared]
    sample, names = dataset.sample, sorted((*dataset.index_columns, *dataset.features))
    dates = (name for name in names if sample.columns[name].kind == "date" and not has_many_nulls(sample, name))
    counters = (name for name in names if is_counter(sample, name))
    time_columns = [
        *(name for name in dates if sample.get_series(name).drop_nulls().n_unique() > 1),
        *(name for name in names if is_fractional_year_column(sample, name)),
        *(name for name in islice(counters, _MAX_TIME_COLUMNS) if _is_time_counter(dataset, name)),
    ]
    if len(time_columns) > _MAX_TIME_COLUMNS:  # Retain the column that the split follows.
        partitions = sample.partitions.astype(float)
        time_columns.sort(key=lambda name: -compute_correlation(compute_ranks(sample.get_values(name)), partitions))
    return time_columns[:_MAX_TIME_COLUMNS]


def find_weak_time_columns(dataset: Dataset) -> list[str]:
    """Return the years, and the counters along which a feature trends. They matter only if a split follows them."""
    years = [name for name in dataset.features if is_year_column(dataset.sample, name)]
    counters = (name for name in dataset.features if is_counter(dataset.sample, name))
    return [*years, *(name for name in islice(counters, _MAX_TIME_COLUMNS) if _has_trend(dataset, name))]


def has_many_nulls(sample: Sample, column: str) -> bool:
    return sample.get_series(column).null_count() / max(len(sample), 1) >= _MAX_NULL_FRACTION


def sample_contiguous_rows(dataset: Dataset, time_column: str) -> Sample:
    """Return labelled rows that are adjacent in time, as the rows of a sparse random sample are not."""
    sample = dataset.sample
    if dataset.is_sampled:
        times = sample.get_series(time_column).drop_nulls().sort()
        end = times[min(len(times) - 1, len(times) * _CONTIGUOUS_ROWS // len(dataset))]
        if (times <= end).sum() * len(dataset) <= _MAX_CONTIGUOUS_ROWS * len(times):
            sample = dataset.collect_where(dataset.get_expr(time_column) <= end)
    return sample.labelled.select_rows(~np.isnan(sample.labelled.get_values(time_column)))


def compute_source_positions(dataset: Dataset, sample: Sample) -> FloatArray:
    """Return each row's relative position in its source table, from 0 to 1."""
    sizes = np.array([source.row_count for source in dataset.sources])
    ends = np.cumsum(sizes)
    source_indices = np.searchsorted(ends, sample.row_ids, side="right")
    return np.asarray((sample.row_ids - (ends - sizes)[source_indices]) / sizes[source_indices])


def pair_consecutive_rows(times: FloatArray, entities: IntArray | None = None, *, seed: int) -> RowPairs:
    """Pair each row with the next in time of its entity. Ties are broken randomly, since files are often sorted."""
    entities = np.zeros(len(times), np.int64) if entities is None else entities
    order = np.lexsort((np.random.default_rng(seed).random(len(times)), times, entities))
    left, right = order[:-1], order[1:]
    has_same_entity = entities[left] == entities[right]
    return left[has_same_entity], right[has_same_entity]


def encode_outcomes(sample: Sample) -> list[FloatArray]:
    """Return the ranks of a numeric target, or an indicator for each of the most frequent classes."""
    assert sample.target is not None
    if not sample.target.has_classes:
        return [compute_ranks(sample.y)]
    class_sizes = np.bincount(sample.y.astype(int))
    return [1.0 * (sample.y == label) for label in np.argsort(-class_sizes, kind="stable")[:_MAX_CLASSES]]


def compute_autocorrelation(
    sample: Sample, pairs: RowPairs, entities: IntArray | None = None, outcomes: Sequence[FloatArray] = ()
) -> float:
    """Return the target's correlation between `pairs` of rows, or 0 if it is not significant.

    The mean of each of `entities` is subtracted first. `outcomes`, such as residuals, replace the target.
    """
    left, right = pairs
    outcomes = outcomes or encode_outcomes(sample)
    if entities is not None:
        outcomes = [demean_by_group(outcome, entities).round(9) for outcome in outcomes]
    variances = np.array([np.var(outcome) for outcome in outcomes])
    correlations = [compute_correlation(outcome[left], outcome[right]) for outcome in outcomes]
    autocorrelation = float(variances @ correlations / (variances.sum() or 1))
    # With a rare class, one adjacent pair alone produces a correlation, so the effective sample size is smaller.
    effective_pair_count = len(left) * min(1, variances.max() / _MIN_FULL_WEIGHT_VARIANCE)
    neg_log_p = compute_normal_neg_log_p(autocorrelation * effective_pair_count**0.5)
    return autocorrelation if neg_log_p >= compute_significance_threshold(_AUTOCORRELATION_TEST_COUNT) else 0.0


def is_sorted_by_target(sample: Sample, pairs: RowPairs) -> bool:
    """Return whether, along `pairs`, each class forms one or two runs, or a numeric target is monotonic."""
    assert sample.target is not None
    steps = sample.y[pairs[1]] - sample.y[pairs[0]]
    if sample.target.has_classes:
        return bool(np.count_nonzero(steps) < 2 * len(sample.target.classes))
    return bool(min(np.sum(steps > 0), np.sum(steps < 0)) <= _MAX_UNSORTED_FRACTION * len(steps))


def is_chronological(dataset: Dataset, time_column: str) -> bool:
    """Return whether no test row precedes a row of an earlier partition. Equal times are allowed."""
    return TEST in dataset.partition_sizes and not count_out_of_order_rows(dataset, time_column).get(TEST)


def count_out_of_order_rows(dataset: Dataset, time_column: str) -> dict[int, int]:
    """Count, for validation and test, the rows that precede some row of an earlier partition."""
    time, frame = dataset.get_expr(time_column), dataset.frame.filter(nw.col(PARTITION) >= TRAIN)
    counts = {}
    for partition in (partition for partition in (VALIDATION, TEST) if partition in dataset.partition_sizes):
        end = frame.filter(nw.col(PARTITION) < partition).select(end=time.max())
        rows = frame.filter(nw.col(PARTITION) == partition).select(time).join(end, how="cross")
        early_rows = rows.filter(time < nw.col("end"))
        counts[partition] = int(collect(early_rows.select(nw.len())).item())
    return counts


def find_drifting_features(dataset: Dataset) -> tuple[Sample, list[str]]:
    """Return the first labelled rows and, if most features drift along the training rows, those features."""
    sample = _sample_source_heads(dataset)
    train = sample.select_rows(sample.partitions == TRAIN)
    rows = np.arange(len(train))
    drifting, tested_count = _test_drift(train, dataset.features, (rows[:-_SERIES_LAG], rows[_SERIES_LAG:]))
    is_series = len(drifting) >= _MIN_DRIFTING_FEATURES and 2 * len(drifting) > tested_count
    return sample, drifting if is_series and len(train) >= _MIN_TRAIN_ROWS else []


def is_ordered_series(dataset: Dataset) -> bool:
    """Return whether the row order is a time order: the features drift, or one is the previous row's target."""
    sample, drifting = find_drifting_features(dataset)
    rows = np.flatnonzero(sample.partitions == TRAIN)
    return bool(drifting) or _has_lagged_target(sample, dataset.features, (rows[:-1], rows[1:]))


def _sample_source_heads(dataset: Dataset) -> Sample:
    """Return the labelled rows among an equal leading fraction of each source table."""
    fraction, start, condition = _CONTIGUOUS_ROWS / len(dataset), 0, nw.col(ROW_ID) < 0
    if not dataset.is_sampled:
        return dataset.sample.labelled.select_rows(
            compute_source_positions(dataset, dataset.sample.labelled) < fraction
        )
    for source in dataset.sources:
        condition |= nw.col(ROW_ID).is_between(start, start + int(source.row_count * fraction), closed="left")
        start += source.row_count
    return dataset.collect_where(condition).labelled


def _has_trend(dataset: Dataset, counter: str) -> bool:
    """Test the training rows only: ids that were assigned after the split carry no information on time."""
    train = dataset.sample.labelled.select_rows(dataset.sample.labelled.partitions == TRAIN)
    times = train.get_values(counter)
    if len(train) < _MIN_TRAIN_ROWS or is_sorted_by_target(train, pair_consecutive_rows(times, seed=dataset.seed)):
        return False
    names = (name for name in dataset.features if train.is_ordered(name) and not is_counter(dataset.sample, name))
    feature_ranks = (compute_ranks(train.get_values(name)) for name in islice(names, _MAX_FEATURES))
    trend = max((abs(compute_correlation(times, ranks)) for ranks in feature_ranks), default=0)
    return bool(max(_MIN_TREND_CORRELATION, _MIN_TREND_Z_SCORE / len(train) ** 0.5) <= trend < _MAX_TREND_CORRELATION)


def _test_drift(sample: Sample, features: Sequence[str], pairs: RowPairs) -> tuple[list[str], int]:
    """Return the continuous features that are correlated between `pairs` of rows, and how many were tested.

    Features are demeaned by the target's strata, since they also drift in a table that is sorted by its target.
    """
    min_levels = min(_MIN_CONTINUOUS_LEVELS, len(sample) / 3)
    names = (
        name for name in sorted(features) if sample.is_ordered(name) and sample.get_series(name).n_unique() > min_levels
    )
    strata, (left, right) = assign_target_strata(sample), pairs
    correlations = {}
    for name in islice(names, _MAX_FEATURES):
        ranks = compute_ranks(sample.get_values(name))
        residuals, steps = demean_by_group(ranks, strata), ranks[right] - ranks[left]
        is_change = np.abs(steps) > 0
        # In a table that is sorted by group, the groups' attributes rarely change and their ids never decrease.
        is_group_id = not np.any(steps < 0) and has_integer_values(sample, name)
        if len(steps) and is_change.mean() > _MIN_CHANGE_FRACTION and not is_group_id:
            correlations[name] = compute_correlation(residuals[left][is_change], residuals[right][is_change])
    return [name for name, value in correlations.items() if value >= _MIN_DRIFT_CORRELATION], len(correlations)


def _is_time_counter(dataset: Dataset, counter: str) -> bool:
    if is_year_column(dataset.sample, counter):
        return True
    sample = sample_contiguous_rows(dataset, counter)
    pairs = pair_consecutive_rows(sample.get_values(counter), seed=dataset.seed)
    features = [name for name in dataset.features if name != counter]
    if _has_lagged_target(sample, features, pairs):
        return True
    drifting, tested_count = _test_drift(sample, features, pairs)
    is_series = 2 * len(drifting) > tested_count or (
        bool(drifting) and compute_autocorrelation(sample, pairs) > _MIN_DRIFT_CORRELATION
    )
    return is_series and not is_sorted_by_target(sample, pairs)


def _has_lagged_target(sample: Sample, features: Sequence[str], pairs: RowPairs) -> bool:
    """Return whether one of `features` equals the previous row's target, and not merely its own row's."""
    left, right = pairs
    names = (name for name in features[:_MAX_FEATURES] if sample.columns[name].kind == "number")
    return len(left) >= _MIN_PAIRS and any(
        np.mean(values == sample.y[left]) > _MIN_LAG_MATCH_RATE
        and np.mean(values == sample.y[right]) < _MAX_OWN_MATCH_RATE
        for values in (sample.get_values(name)[right] for name in names)
    )
