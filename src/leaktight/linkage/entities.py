"""Detection of undeclared entities: columns that identify a patient, a customer or a device.

A lower score under grouped folds would, by itself, also flag months and postcodes. So a column must
first show `EntityEvidence`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import nsmallest
from itertools import chain

import numpy as np
import polars as pl

from leaktight.linkage.caching import cache_per_dataset
from leaktight.linkage.duplicates import hash_rows
from leaktight.linkage.entity_evidence import EntityTester
from leaktight.linkage.identifiers import find_identifiers, has_integer_values, has_unique_integers
from leaktight.linkage.link import EntityEvidence, Link
from leaktight.linkage.sampling import sample_linked_rows
from leaktight.linkage.time_columns import find_time_columns, has_many_nulls, pair_consecutive_rows
from leaktight.modeling.error_increase import compute_grouped_cv_error_increase
from leaktight.stats.descriptive import (
    compute_correlation,
    compute_ranks,
    count_distinct,
    demean_by_group,
    find_first_occurrences,
    sample_one_per_group,
)
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import Column, Dataset, IntArray, Sample

_MAX_CANDIDATES, _MAX_FITTED_CANDIDATES, _MAX_FITTED_ROWS = 60, 4, 4000  # Bound the run time.
_MAX_INTACT_CLUSTER_ROWS = 30  # Mean size. Sampling larger clusters intact would leave too few of them.
_MIN_REPEATED_LEVELS, _MAX_LEVEL_FRACTION = 8, 0.2  # Fewer levels, or a level with more of the rows, mean a category.
_MIN_MINORITY_LEVELS = 4  # Entities outside the largest class. Fewer are codes of the label.
_MAX_SUBCLASS_LEVELS = 50  # Up to this many levels that determine only the target may be a finer label.
_MAX_NESTED_CELL_RATIO = 1.1  # Combinations per level of the finer column. Exact nesting gives 1.
# Correlations between adjacent integer levels, which are near 0 for ids. A measurement has a smooth histogram or
# a smooth mean target. The lower bound applies if a constant target is the only evidence.
_MAX_ADJACENT_CORRELATION, _MAX_UNSUPPORTED_ADJACENT_CORRELATION = 0.7, 0.25
# A calendar period changes on few consecutive rows, and either recurs or spans several dates.
_MAX_PERIOD_CHANGE_FRACTION, _MIN_OCCURRENCES_PER_PERIOD = 0.2, 1.5
# Fractions of a suffix's range, and of rows. Uniform digits are in the lowest 30% on 30% of rows, plus a margin.
_LOW_SUFFIX_RANGE, _LOW_SUFFIX_CHANCE_RATE = 0.3, 0.35
_TOKEN = r"[^A-Za-z0-9]+[A-Za-z0-9]+"
# What follows the entity's id in `309_1`, `p7_left.png`, `p7/day2/a.png` and `P001V2`, or precedes it in `visit2_p7`.
_AFFIX_PATTERNS = (
    *(f"({_TOKEN}){{{token_count}}}$" for token_count in (1, 2, 3)),
    r"[A-Za-z]+[0-9]*$",
    r"^[A-Za-z0-9]+[^A-Za-z0-9]+",
)


def get_declared_entities(dataset: Dataset) -> list[Link]:
    return [Link("entity", (name,), is_declared=True) for name in dataset.group_columns]


def find_entities(dataset: Dataset) -> list[Link]:
    """Return the undeclared entities whose grouping increases a model's error, the most likely first."""
    sample = drop_duplicate_rows(dataset.sample.labelled, dataset)
    entities: list[Link] = []
    grouped_levels = [sample.get_codes(name) for name in dataset.group_columns]
    attributes: set[str] = set()  # Columns that describe a detected entity, as a weight describes a patient.
    fit_count = 0
    for link in find_entity_candidates(dataset):
        levels = _encode_levels(link, sample)
        is_redundant = link.columns[0] in attributes or any(_are_nested(levels, other) for other in grouped_levels)
        if fit_count < _MAX_FITTED_CANDIDATES and not is_redundant:
            fit_count += 1
            if error_increase := _measure_error_increase(link, dataset):
                entities.append(replace(link, error_increase=error_increase))
                grouped_levels.append(levels)
                attributes.update(chain.from_iterable(_get_evidence(link).to_dict().values()))
    return entities


@cache_per_dataset
def find_entity_candidates(dataset: Dataset) -> list[Link]:
    """Return the columns that show `EntityEvidence`, the most likely first. No model is fitted."""
    sample = drop_duplicate_rows(dataset.sample.labelled, dataset)
    if dataset.target is None or len(sample) < 2 * _MIN_REPEATED_LEVELS:
        return []
    tester = EntityTester(sample, _get_non_identifiers(dataset), dataset.seed)
    keys = ((link, _encode_levels(link, sample)) for link in _iter_possible_keys(dataset, sample))
    keys = ((link, levels) for link, levels in keys if _has_many_repeated_levels(levels))
    candidates = []

    def get_priority(item: tuple[Link, IntArray]) -> tuple[bool, int, tuple[str, ...]]:
        """Strings come first, since a wide table has more integer measurements than can be tested."""
        link, levels = item
        return sample.is_ordered(link.columns[0]), -int(levels.max()), link.columns

    for link, levels in nsmallest(_MAX_CANDIDATES, keys, key=get_priority):
        evidence = tester.collect_evidence(link.columns[0], levels)
        if evidence.signal_count and not (
            _is_measurement(link.columns[0], sample, levels, evidence) or _is_calendar_period(levels, sample, dataset)
        ):
            candidates.append(replace(link, entity_evidence=evidence, level_count=int(levels.max()) + 1))
    return sorted(
        candidates,
        key=lambda link: (-_get_evidence(link).signal_count, -link.level_count, bool(link.pattern), link.columns),
    )


def find_constant_target_entities(dataset: Dataset) -> list[Link]:
    """Return the entities that determine the target. They resemble target leakage, but are fixed by grouping."""
    sample, class_count = dataset.sample.labelled, len(dataset.target.classes) if dataset.target else 0
    tester = EntityTester(sample, (), dataset.seed)
    entities = [
        link
        for link in get_declared_entities(dataset)
        if tester.collect_evidence(link.columns[0], _encode_levels(link, sample)).constant_target
    ]
    for link in find_entity_candidates(dataset):
        evidence = _get_evidence(link)
        # A categorical attribute is no support: it may be a coarser name of the same label.
        has_numeric_attribute = any(map(sample.is_ordered, evidence.static_attributes))
        has_support = evidence.similar_features or evidence.panel_columns or has_numeric_attribute
        is_subclass = link.level_count <= max(_MAX_SUBCLASS_LEVELS, 2 * class_count) and not has_support
        # If a few levels hold all rows of the other classes, those levels mark the classes and are no entities.
        is_minority = sample.y != np.bincount(sample.y.astype(int)).argmax() if class_count else slice(None)
        is_spread = count_distinct(_encode_levels(link, sample)[is_minority]) >= _MIN_MINORITY_LEVELS
        if (
            evidence.constant_target
            and is_spread
            and not is_subclass
            and not has_many_nulls(dataset.sample, link.columns[0])
        ):
            entities.append(link)
    return entities


def select_independent_rows(sample: Sample, dataset: Dataset, entities: Sequence[Link]) -> Sample:
    """Drop duplicates, and keep one row per level of `entities[0]`, since significance tests assume independence."""
    sample = drop_duplicate_rows(sample, dataset)
    if not entities:
        return sample
    return sample.select_rows(sample_one_per_group(_encode_levels(entities[0], sample), seed=dataset.seed))


def drop_duplicate_rows(sample: Sample, dataset: Dataset) -> Sample:
    """Keep the first of each set of duplicates, which would make every column appear nested in every other."""
    if dataset.target is None:
        return sample
    features = _get_non_identifiers(dataset) or dataset.features  # Duplicates may have been given new ids.
    hashes = hash_rows(sample, [*features, *dataset.index_columns, dataset.target.name])
    first_indices = np.sort(find_first_occurrences(hashes))
    return sample if len(first_indices) == len(sample) else sample.select_rows(first_indices)


def _get_non_identifiers(dataset: Dataset) -> tuple[str, ...]:
    return dataset.exclude_features(find_identifiers(dataset)).features


def _get_evidence(link: Link) -> EntityEvidence:
    return link.entity_evidence or EntityEvidence()


def _iter_possible_keys(dataset: Dataset, sample: Sample) -> Iterator[Link]:
    """Yield a link for each discrete column, and for each part of a mostly unique column that could be an id."""
    for name in (*dataset.features, *dataset.index_columns):
        kind, series = sample.columns[name].kind, sample.get_series(name)
        if name == dataset.time_column or kind in ("date", "vector"):
            continue
        if kind != "number" or has_integer_values(sample, name):
            yield Link("entity", (name,))
        if kind == "id" or (kind == "category" and series.n_unique() > len(series) / 2):
            yield from (Link("entity", (name,), pattern=pattern) for pattern in _AFFIX_PATTERNS)
        if (kind == "id" or has_unique_integers(sample, name)) and (pattern := _find_counter_suffix(series)):
            yield Link("entity", (name,), pattern=pattern)


def _find_counter_suffix(ids: pl.Series) -> str | None:
    """Return a pattern for the last digits if they count an entity's rows, as in `30901`, and so are mostly low."""
    for digit_count in (3, 2, 1):
        pattern = f"[0-9]{{{digit_count}}}$"
        suffixes = ids.cast(pl.String).str.extract(pattern, 0).cast(pl.Int64).drop_nulls()
        low_count = int((suffixes < _LOW_SUFFIX_RANGE * 10**digit_count).sum())
        neg_log_p = compute_binomial_neg_log_p(low_count, len(suffixes), _LOW_SUFFIX_CHANCE_RATE)
        if len(suffixes) > len(ids) / 2 and neg_log_p >= compute_significance_threshold(3):
            return pattern
    return None


def _encode_levels(link: Link, sample: Sample) -> IntArray:
    """Return the code of each row's entity, or -1 for a missing value."""
    if not link.pattern:
        return sample.get_codes(link.columns[0])
    entity_ids = sample.get_series(link.columns[0]).cast(pl.String).str.replace_all(link.pattern, "")
    return (entity_ids.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()


def _has_many_repeated_levels(levels: IntArray) -> bool:
    sizes = np.bincount(levels[levels >= 0])
    return bool(np.sum(sizes > 1) >= _MIN_REPEATED_LEVELS and sizes.max() <= _MAX_LEVEL_FRACTION * len(levels))


def _is_measurement(column: str, sample: Sample, levels: IntArray, evidence: EntityEvidence) -> bool:
    """Return whether the magnitude of an integer `column` is meaningful, as an age is and a patient id is not."""
    if sample.columns[column].kind != "number":
        return False
    sizes, ranks = np.bincount(levels + 1)[1:], compute_ranks(sample.y)
    mean_ranks = (np.bincount(levels + 1, ranks)[1:] / sizes).round(9)  # Rounding removes floating-point noise.
    has_smooth_histogram = compute_correlation(np.log(sizes[:-1]), np.log(sizes[1:])) > _MAX_ADJACENT_CORRELATION
    has_one_signal = evidence.signal_count == 1
    is_unsupported = has_one_signal and evidence.constant_target
    max_correlation = _MAX_UNSUPPORTED_ADJACENT_CORRELATION if is_unsupported else _MAX_ADJACENT_CORRELATION
    has_smooth_target = compute_correlation(mean_ranks[:-1], mean_ranks[1:]) > max_correlation
    # A number that the target was binned from determines it too, but most of its values occur only once.
    has_constant_target = not demean_by_group(ranks, levels + 1).round(9).any() and np.median(sizes) > 1
    attributes = evidence.static_attributes if has_one_signal else ()
    has_only_bins = attributes and all(_is_binning(sample.get_codes(name), levels) for name in attributes)
    return bool(has_smooth_histogram or has_only_bins or (has_smooth_target and not has_constant_target))


def _is_binning(codes: IntArray, levels: IntArray) -> bool:
    """Return whether each of `codes` is one range of `levels`, as an age group or a birth year is of ages."""
    steps = np.diff(codes[np.argsort(levels)])
    change_count, is_monotonic = np.count_nonzero(steps), steps.min() >= 0 or steps.max() <= 0
    return bool(change_count <= codes.max() and (2 * change_count <= levels.max() or is_monotonic))


def _is_calendar_period(levels: IntArray, sample: Sample, dataset: Dataset) -> bool:
    """Return whether `levels` are periods of a time column, such as months."""
    for time_column in find_time_columns(dataset):
        left, right = pair_consecutive_rows(sample.get_values(time_column), seed=dataset.seed)
        change_count = np.count_nonzero(levels[left] != levels[right])
        min_count = _MIN_OCCURRENCES_PER_PERIOD * (levels.max() + 1)
        is_period = change_count >= min_count or _has_calendar_dates(sample, time_column, min_count)
        if is_period and change_count <= _MAX_PERIOD_CHANGE_FRACTION * len(left):
            return True
    return False


def _has_calendar_dates(sample: Sample, column: str, min_count: float) -> bool:
    """Return whether `column` has over `min_count` dates or mostly even intervals, unlike one birthday per entity."""
    if sample.columns[column].kind != "date":
        return False
    intervals = np.diff(np.unique(sample.get_values(column)))
    return len(intervals) >= min_count or bool(np.mean(intervals == np.median(intervals)) > 0.5)


def _are_nested(left: IntArray, right: IntArray) -> bool:
    """Return whether either set of levels nearly determines the other, so that grouping by one suffices."""
    cell_count = count_distinct((left + 1) * (right.max() + 2) + right + 1)
    return bool(cell_count <= _MAX_NESTED_CELL_RATIO * (max(left.max(), right.max()) + 2))


def _measure_error_increase(link: Link, dataset: Dataset) -> float:
    sample = drop_duplicate_rows(sample_linked_rows(link, dataset).labelled, dataset)
    levels, features, name = _encode_levels(link, sample), set(_get_non_identifiers(dataset)), link.columns[0]
    clusters = np.where(levels < 0, -1 - np.arange(len(sample)), levels)  # A row without an entity is its own cluster.
    if name in dataset.features:  # The model gets the entity as a category, so that it can memorize it.
        column = Column(name, sample.columns[name].key, "category")
        table = sample.table.with_columns(pl.Series(column.key, levels).cast(pl.String))
        sample = replace(sample, table=table, columns={**sample.columns, name: column})
        features.add(name)
    rows = _subsample_clusters(clusters, dataset.seed)
    return compute_grouped_cv_error_increase(sample.select_rows(rows), sorted(features), clusters[rows], dataset.seed)


def _subsample_clusters(clusters: IntArray, seed: int) -> IntArray:
    """Return about `_MAX_FITTED_ROWS` indices: intact clusters if they are small, or else some rows of each."""
    _, codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    rng = np.random.default_rng(seed)
    keys = rng.random(len(sizes))[codes] if sizes.mean() < _MAX_INTACT_CLUSTER_ROWS else rng.random(len(clusters))
    return np.flatnonzero(keys < _MAX_FITTED_ROWS / len(clusters))
