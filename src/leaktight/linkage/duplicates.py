"""Duplicate rows, and the number of them that chance would produce."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

from leaktight.linkage.identifiers import find_identifiers, has_unique_integers
from leaktight.linkage.link import Link
from leaktight.stats.descriptive import (
    assign_target_strata,
    compute_collision_probability,
    compute_residual_fractions,
    count_distinct,
    encode_as_codes,
    find_first_occurrences,
)
from leaktight.tables import TEST, TRAIN, Dataset, FloatArray, IntArray, Sample

HashArray = npt.NDArray[np.uint64]

_MAX_COLUMNS, _HEAD_ROWS = 40, 1000  # Bound the run time of the comparisons between columns.
_HASH_SEED = 0  # Generates the multipliers of a hash function. Results do not depend on it.
_MAX_SUM_RESIDUAL = 0.05  # Of a column's standard deviation. Rounding and typing errors keep a sum from being exact.
_MAX_COARSE_LEVELS = 100  # Distinct values, as of an age. All other columns may be derived from such a column.
_MIN_ROWS_PER_LEVEL = 5  # With fewer, a column determines other columns by chance.
_MIN_SAMPLED_DUPLICATES = 50  # Rows. With this many, the sample is compared with itself, without extrapolation.
# Duplicates may differ in the target on this many pairs, plus this fraction of the mismatches that chance would give.
_TOLERATED_MISMATCHES, _MAX_MISMATCH_RATIO = 5, 0.75
_RARITY_QUANTILES = [0.9, 0.7, 0.5, 0.25]  # Of the distinct rows' likelihood. Each selects rarer rows than the last.


def list_duplicate_keys(dataset: Dataset) -> list[Link]:
    """Return the sets of columns in which a duplicate may equal its original, from the smallest to the largest.

    A duplicate may have a new id, or no label. Where few columns produce many duplicates by chance,
    the target and the ids can still distinguish the real ones.
    """
    assert dataset.target is not None
    identifiers = set(find_identifiers(dataset))
    identifiers |= {name for name in dataset.features if has_unique_integers(dataset.sample, name)}
    features = tuple(name for name in dataset.features if name not in identifiers)
    keys = [features, (*features, dataset.target.name)] if features else []
    return [Link("copies", columns) for columns in keys + ([dataset.features] if identifiers else [])]


def find_duplicates(dataset: Dataset) -> Link | None:
    """Return the link between duplicates, or None if rows repeat only because there are few columns."""
    if dataset.target is None:
        return Link("copies", dataset.features)
    sample = dataset.sample
    for link in list_duplicate_keys(dataset):
        repeated_fraction = 1 - count_distinct(hash_rows(sample, link.columns)) / len(sample)
        # Grouping a few chance duplicates does no harm, so the link is rejected only if they are the majority.
        if repeated_fraction < 0.5 or estimate_chance_fraction(sample, link.columns, repeated_fraction) < 0.5:
            return link
    return None


def has_consistent_target(sample: Sample, columns: Sequence[str]) -> bool:
    """Return False if rows equal in `columns` clearly have unrelated targets, in which case they leak nothing."""
    sample = sample.labelled
    hashes, strata = hash_rows(sample, columns), assign_target_strata(sample)
    order = np.argsort(hashes, kind="stable")
    is_duplicate = np.diff(hashes[order]) == 0
    mismatch_count = np.count_nonzero(np.diff(strata[order])[is_duplicate])
    chance_mismatch_count = (1 - compute_collision_probability(strata)) * is_duplicate.sum()
    return bool(mismatch_count <= _TOLERATED_MISMATCHES + _MAX_MISMATCH_RATIO * chance_mismatch_count)


def count_rare_row_duplicates(sample: Sample, columns: Sequence[str]) -> Iterator[tuple[int, int, float]]:
    """Yield, for increasingly rare test rows: their count, how many occur in training, and how many chance predicts.

    Rows of frequent values have so many chance duplicates that they mask a few real ones. Equally rare
    training rows give the chance rate.
    """
    is_train, is_test = sample.partitions == TRAIN, sample.partitions == TEST
    hashes = hash_rows(sample, columns)
    # A set of duplicates has a total weight of 1, or duplication would make a row's values frequent.
    weights = 1 / _sum_by_value(hashes, np.ones(len(sample)))
    log_likelihoods = np.zeros(len(sample))
    for name in (name for name in columns if sample.columns[name].kind != "vector"):
        log_likelihoods += np.log(_sum_by_value(sample.get_codes(name), weights).round())
    has_train_duplicate = _sum_by_value(hashes, 1.0 * is_train) - is_train > 0
    for threshold in np.quantile(log_likelihoods[find_first_occurrences(hashes)], _RARITY_QUANTILES):
        is_rare = log_likelihoods <= threshold
        train_matches, test_matches = has_train_duplicate[is_rare & is_train], has_train_duplicate[is_rare & is_test]
        chance_rate = (train_matches.sum() + 1) / max(len(train_matches), 1)
        yield len(test_matches), int(test_matches.sum()), float(chance_rate * len(test_matches))


def hash_rows(sample: Sample, columns: Sequence[str]) -> HashArray:
    return sample.table.select(sample.columns[name].key for name in columns).hash_rows().to_numpy()


def estimate_chance_fraction(sample: Sample, columns: Sequence[str], duplicate_rate: float) -> float:
    """Return the fraction of duplicates that chance explains. `duplicate_rate` of all rows have a duplicate."""
    unit_weights = np.ones(len(sample))
    duplicate_count = np.count_nonzero(_sum_by_value(hash_rows(sample, columns), unit_weights) > 1)
    if duplicate_count >= _MIN_SAMPLED_DUPLICATES:
        return _estimate_chance_rate(sample, columns, unit_weights) * len(sample) / duplicate_count
    return _estimate_chance_rate(sample, columns, sample.weights) / duplicate_rate


def _estimate_chance_rate(sample: Sample, columns: Sequence[str], weights: FloatArray) -> float:
    """Return the fraction of rows that would have a duplicate by chance, if row i represents `weights[i]` rows.

    A neighbor is a row that differs in exactly one column. If a row has many neighbors, and its own value
    in that column is frequent, then a duplicate is expected too.
    """
    varying = [name for name in columns if sample.get_series(name).head(_HEAD_ROWS).n_unique() > 1]
    if len(varying) <= 2 and all(_is_coarse(sample, name) for name in varying):
        return 1.0  # Two counts or categories have too few combinations not to repeat.
    column_codes = _encode_independent_columns(sample, columns)
    multipliers = np.random.default_rng(_HASH_SEED).integers(2**63, size=len(column_codes), dtype=np.uint64) * 2 + 1
    # A row's hash is the sum of its cells' hashes, so subtracting one gives the hash of the other columns.
    cell_hashes = list(map(_hash_codes, column_codes, multipliers, strict=True))
    row_hashes = np.asarray(np.sum(cell_hashes, axis=0, dtype=np.uint64))
    # Each distinct neighbor counts once, or real duplicates would raise each other's expectation.
    first_indices, distinct_weights = find_first_occurrences(row_hashes), np.zeros(len(sample))
    distinct_weights[first_indices] = weights[first_indices]
    own_weights = _sum_by_value(row_hashes, distinct_weights)
    expected_counts, min_odds = np.zeros(len(sample)), 1.0
    for codes, hashes in zip(column_codes[:_MAX_COLUMNS], cell_hashes, strict=False):
        frequencies = (_sum_by_value(codes, weights) - weights) / weights.sum()
        odds = frequencies / (1 - frequencies)
        neighbor_counts = _sum_by_value(row_hashes - hashes, distinct_weights) - own_weights
        expected_counts = np.maximum(expected_counts, neighbor_counts * odds)
        min_odds = min(min_odds, float(odds.mean()))
    probabilities = -np.expm1(-expected_counts / weights)
    rate = float(np.average(weights * probabilities, weights=weights))
    if len(varying) <= 2:
        rate = max(rate, _estimate_lattice_collisions(sample, varying, weights))
    # A sample can miss every neighbor, so allow for one pair of them that was not sampled.
    return float(min(1, rate + (weights.mean() - 1) * min_odds / len(sample)))


def _estimate_lattice_collisions(sample: Sample, columns: Sequence[str], weights: FloatArray) -> float:
    """Return the fraction of rows with another row one step away in an integer column.

    An equal row is as likely by chance as such an adjacent one, however the columns correlate.
    """
    table = sample.table.select(sample.columns[name].key for name in columns)
    fraction = 0.0
    for values in (series.cast(pl.Int128) for series in table if series.dtype.is_integer()):
        step = math.gcd(*values.drop_nulls().unique().sort().diff().drop_nulls())
        hashes = table.with_columns(values).hash_rows().to_numpy()
        shifted_hashes = table.with_columns(values + pl.Series([step], dtype=pl.Int128)).hash_rows().to_numpy()
        has_neighbor = np.isin(shifted_hashes, hashes) & (shifted_hashes != hashes)
        fraction = max(fraction, float(has_neighbor.mean()))
    return float(1 - (1 - fraction) ** weights.mean())


def _is_coarse(sample: Sample, column: str) -> bool:
    return sample.columns[column].kind != "vector" and sample.get_series(column).n_unique() <= _MAX_COARSE_LEVELS


def _encode_independent_columns(sample: Sample, columns: Sequence[str]) -> list[IntArray]:
    """Return the codes of each of `columns` that is not a function of other columns.

    A derived column changes with its source, so no two rows would differ in exactly one column.
    """
    ranks = (sample.get_series(name).hash().rank("dense") for name in _drop_linear_combinations(sample, columns))
    column_codes = [series.to_numpy().astype(np.int64) for series in ranks]
    # A column that differs between most distinct rows trivially determines every other, so it is not a source.
    distinct_row_count = count_distinct(hash_rows(sample, columns))
    max_source_levels = max(distinct_row_count / 2, min(_MAX_COARSE_LEVELS, len(sample) / _MIN_ROWS_PER_LEVEL))
    independent: list[IntArray] = []
    for codes in sorted(column_codes, key=lambda codes: -codes.max()):
        sources = (source for source in independent[:_MAX_COLUMNS] if source.max() <= max_source_levels)
        if not any(_is_function_of(codes, source) for source in sources):
            independent.append(codes)
    return independent


def _drop_linear_combinations(sample: Sample, columns: Sequence[str]) -> list[str]:
    """Return the sorted `columns`, without those that are a weighted sum of columns with fewer levels."""
    names = sorted(columns)
    numeric_names = [name for name in names if sample.is_ordered(name)][:_MAX_COLUMNS]
    numeric_names.sort(key=lambda name: sample.get_series(name).n_unique())  # Coarse columns cause chance duplicates.
    if not 2 < len(numeric_names) < len(sample) / 2:
        return names
    matrix = np.column_stack([sample.get_values(name)[:_HEAD_ROWS] for name in numeric_names])
    residuals = dict(zip(numeric_names, compute_residual_fractions(np.nan_to_num(matrix)), strict=True))
    return [name for name in names if residuals.get(name, 1) >= _MAX_SUM_RESIDUAL]


def _is_function_of(derived: IntArray, source: IntArray) -> bool:
    mapping = np.zeros(source.max() + 1, np.int64)
    mapping[source] = derived
    return bool(np.array_equal(mapping[source], derived))


def _hash_codes(codes: IntArray, multiplier: np.uint64) -> HashArray:
    """Apply a multiply-xorshift-multiply hash. The shift makes it nonlinear, so sums of hashes rarely collide."""
    products = codes.astype(np.uint64) * multiplier
    return np.asarray((products ^ (products >> np.uint64(29))) * multiplier)


def _sum_by_value(values: HashArray | IntArray, weights: FloatArray) -> FloatArray:
    """Return, for each row, the total weight of the rows with its value."""
    codes = encode_as_codes(values)
    return np.asarray(np.bincount(codes, weights)[codes], np.float64)
