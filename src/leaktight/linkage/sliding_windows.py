"""Detection of rows that are overlapping windows on one series, even after the rows were shuffled."""

import numpy as np

from leaktight.tables import TEST, TRAIN, Dataset, FloatArray

_MAX_COLUMNS, _MAX_QUERY_COLUMNS, _MAX_QUERY_ROWS = 60, 8, 200  # Bound the run time.
_MIN_TEST_ROWS = 30  # With fewer, a match rate is too noisy.
_MAX_SELF_MATCH_RATE = 0.3  # A column whose values repeat more often also matches other columns by chance.
_MIN_MATCH_RATE = 0.6  # Twice that chance rate. Shuffled windows match at about the training fraction.


def find_window_overlap(dataset: Dataset) -> tuple[str, str, float] | None:
    """Return two columns, and the fraction of test values of the first that are training values of the second."""
    sample = dataset.sample
    names = [*([dataset.target.name] if dataset.target else []), *sorted(dataset.features)]
    names = [name for name in names if sample.get_series(name).dtype.is_float()][:_MAX_COLUMNS]
    test_rows, is_train = np.flatnonzero(sample.partitions == TEST), sample.partitions == TRAIN
    if dataset.is_sampled or len(test_rows) < _MIN_TEST_ROWS:
        return None
    queries = {name: sample.get_values(name)[test_rows[:: len(test_rows) // _MAX_QUERY_ROWS + 1]] for name in names}
    train_values = {name: np.sort(sample.get_values(name)[is_train]) for name in names}
    names = [name for name in names if _compute_match_rate(queries[name], train_values[name]) <= _MAX_SELF_MATCH_RATE]
    for test_column in names[:_MAX_QUERY_COLUMNS]:
        for train_column in names:
            if (rate := _compute_match_rate(queries[test_column], train_values[train_column])) >= _MIN_MATCH_RATE:
                return test_column, train_column, rate
    return None


def _compute_match_rate(values: FloatArray, sorted_values: FloatArray) -> float:
    indices = np.searchsorted(sorted_values, values) % len(sorted_values)
    return float(np.mean(sorted_values[indices] == values))
