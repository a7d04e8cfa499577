"""The autocorrelation of the target along a time column, overall and within each series of a panel."""

from collections.abc import Sequence
from itertools import islice

from leaktight.linkage.duplicates import hash_rows
from leaktight.linkage.link import Link
from leaktight.linkage.series import iter_candidate_series
from leaktight.linkage.time_columns import compute_autocorrelation, pair_consecutive_rows
from leaktight.stats.descriptive import count_distinct, encode_as_codes
from leaktight.tables import Dataset, FloatArray, Sample

MIN_AUTOCORRELATION = 0.25  # From this lag-1 correlation on, a shuffled split inflates the score.
_MIN_PANEL_ROWS_PER_TIME = 1.5  # A single series has 1, and a panel has at least 2, less its missing rows.
_MAX_PANEL_KEYS = 2  # Bounds the run time.


def compute_max_autocorrelation(
    dataset: Dataset,
    time_column: str,
    sample: Sample,
    entities: Sequence[Link] = (),
    outcomes: Sequence[FloatArray] = (),
) -> float:
    """Return the largest lag-1 autocorrelation of the target: over all rows, per entity, or per series of a panel.

    `outcomes`, such as residuals, replace the target.
    """
    times = sample.get_values(time_column)
    entity_codes = [encode_as_codes(entity.label_rows(dataset, sample.row_ids)) for entity in entities]
    groupings = [None, *entity_codes]
    if count_distinct(times) < len(times) / _MIN_PANEL_ROWS_PER_TIME:
        # The series of a panel, such as a few shops, need not be entities.
        orders = (series.order for series in iter_candidate_series(dataset))
        keys = (order.entity_columns for order in orders if order.time_column == time_column and order.entity_columns)
        groupings += [encode_as_codes(hash_rows(sample, key)) for key in islice(keys, _MAX_PANEL_KEYS)]
    autocorrelations = []
    for groups in groupings:
        left, right = pair_consecutive_rows(times, groups, seed=dataset.seed)
        for codes in entity_codes:  # An entity's rows may share both a date, such as a birthday, and a target.
            is_informative = (codes[left] != codes[right]) | (times[left] != times[right])
            left, right = left[is_informative], right[is_informative]
        autocorrelations.append(compute_autocorrelation(sample, (left, right), groups, outcomes))
    return max(autocorrelations)
