"""The search for near-duplicates in a dataset: in its scalar columns together, and in each text and vector column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from leaktight.linkage.entities import find_entity_candidates
from leaktight.linkage.link import Link, find_connected_components
from leaktight.linkage.near_duplicates.distance_gaps import MIN_WIDE_DIMENSIONS, match_by_distance, match_by_equal_cells
from leaktight.linkage.near_duplicates.pairs import MatchSummary, RowLabels, RowMatches
from leaktight.linkage.near_duplicates.points import (
    count_continuous_columns,
    embed_rows,
    embed_vectors,
    get_comparable_columns,
    get_screening_sample,
    sample_neighborhoods,
)
from leaktight.linkage.near_duplicates.static_attributes import match_by_attributes
from leaktight.linkage.near_duplicates.texts import match_texts
from leaktight.tables import TEST, TRAIN, Dataset, IntArray, Sample

type ContentForm = Literal["rows", "texts", "vectors"]

_MAX_ROWS, _MAX_TEXTS, _MAX_CELLS = 2_000_000, 500_000, 64_000_000  # Bound the memory use: 256 MB of float32 cells.
_MIN_EDITED_COLUMNS = 6  # With fewer columns, unrelated rows also differ in only one cell.
_HEAD_ROWS = 100  # Read to find the length of a vector column.


@dataclass(frozen=True, eq=False)
class NearDuplicates:
    """The row with id `rows[i]` resembles `partners[i]` in `columns`. Only `searched_sample` was searched."""

    form: ContentForm
    columns: tuple[str, ...]
    rows: IntArray
    partners: IntArray
    summary: MatchSummary
    searched_sample: Sample

    @property
    def evidence(self) -> dict[str, Any]:
        """`summary`, for JSON output."""
        return self.summary.to_dict()


def find_near_duplicates(dataset: Dataset) -> Link | None:
    """Return clusters of near-duplicates, regardless of the split. Exact duplicates alone form no cluster."""
    results = list(search_near_duplicates(dataset, across_split=False))
    return build_near_duplicate_link(results) if results else None


def search_near_duplicates(dataset: Dataset, *, across_split: bool) -> Iterator[NearDuplicates]:
    """Yield near-duplicates among all rows or, with `across_split`, test rows that resemble training rows."""
    for name in dataset.features:
        if dataset.columns[name].kind == "text":
            yield from _search_sample(dataset, "texts", [name], sample_neighborhoods(dataset, _MAX_TEXTS), across_split)
        elif dataset.columns[name].kind == "vector":
            head = dataset.sample.select_rows(np.arange(len(dataset.sample)) < _HEAD_ROWS)
            sample = sample_neighborhoods(dataset, _MAX_CELLS // head.get_values(name).shape[1])
            yield from _search_sample(dataset, "vectors", [name], sample, across_split)
    if columns := get_comparable_columns(dataset):
        screening_results: list[NearDuplicates] = []
        # A wide table is not screened: a few near-duplicates are detectable in it, and screening would miss them.
        if dataset.is_sampled and len(columns) < MIN_WIDE_DIMENSIONS:
            screening_results = _search_sample(dataset, "rows", columns, get_screening_sample(dataset), across_split)
            if not screening_results:
                return
        sample = sample_neighborhoods(dataset, min(_MAX_ROWS, _MAX_CELLS // len(columns)))
        yield from _search_sample(dataset, "rows", columns, sample, across_split) or screening_results


def build_near_duplicate_link(results: Sequence[NearDuplicates]) -> Link:
    """Return a link whose clusters are the connected components of the pairs in `results`."""
    pairs = np.concatenate([np.c_[result.rows, result.partners] for result in results])
    row_ids, edges = np.unique(pairs, return_inverse=True)
    clusters = find_connected_components(edges[:, 0], edges[:, 1], len(row_ids))
    columns = tuple(dict.fromkeys(name for result in results for name in result.columns))
    return Link("near-copies", columns, clusters=(row_ids, clusters))


def _search_sample(
    dataset: Dataset, form: ContentForm, columns: list[str], sample: Sample, across_split: bool
) -> list[NearDuplicates]:
    # One representative row is searched for each set of exact duplicates. An equal text or vector
    # in a row that differs in another column is a near-duplicate.
    key_columns = columns if form == "rows" else [*columns, *get_comparable_columns(dataset)]
    hashes = sample.to_named_frame(key_columns).hash_rows().to_numpy()
    order = np.argsort(sample.partitions != TRAIN, kind="stable") if across_split else np.arange(len(sample))
    _, first_indices, codes = np.unique(hashes[order], return_index=True, return_inverse=True)
    queries = candidates = np.sort(order[first_indices])
    if across_split:
        queries, candidates = (queries[sample.partitions[queries] == partition] for partition in (TEST, TRAIN))
    if (matches := _match_rows(dataset, sample, form, columns, queries, candidates)) is None:
        return []
    representatives = order[first_indices][codes]
    matched_rows = matches.rows if across_split else np.r_[matches.rows, matches.partners]
    is_exact_duplicate = np.isin(representatives, matched_rows) & (representatives != order)
    rows = np.r_[matches.rows, order[is_exact_duplicate]]
    partners = np.r_[matches.partners, representatives[is_exact_duplicate]]
    return [
        NearDuplicates(form, tuple(columns), sample.row_ids[rows], sample.row_ids[partners], matches.summary, sample)
    ]


def _match_rows(
    dataset: Dataset, sample: Sample, form: ContentForm, columns: list[str], queries: IntArray, candidates: IntArray
) -> RowMatches | None:
    labels, seed = RowLabels.from_sample(sample), dataset.seed
    if form == "texts":
        return match_texts(sample.get_series(columns[0]), queries, candidates, labels, seed)
    if form == "vectors":
        is_valid = sample.get_series(columns[0]).is_not_null().to_numpy()
        queries, candidates = queries[is_valid[queries]], candidates[is_valid[candidates]]
        points = embed_vectors(sample, columns[0], seed)
        return match_by_distance(points, queries, candidates, labels, points.shape[1], seed)
    continuous_count = count_continuous_columns(sample, columns)
    matches = match_by_distance(embed_rows(sample, columns, seed), queries, candidates, labels, continuous_count, seed)
    can_detect_edits = continuous_count and _MIN_EDITED_COLUMNS <= len(columns) < MIN_WIDE_DIMENSIONS
    if matches is None and can_detect_edits and not dataset.is_sampled:
        points = embed_rows(sample, columns, seed, by_equality=True)
        matches = match_by_equal_cells(points, queries, candidates, labels, seed)
    if matches is None and not (dataset.group_columns or find_entity_candidates(dataset)):
        matches = match_by_attributes(sample, columns, queries, candidates, labels, seed)
    return matches
