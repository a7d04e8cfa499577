"""Nearest neighbors: exact for few points, and otherwise from a forest of random projection trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from leaktight.tables import FloatArray, IntArray

PointArray = npt.NDArray[np.floating[Any]]
type _Matches = tuple[IntArray, PointArray]  # For each query, the indices of its neighbors and their squared distances.

_MAX_EXACT_PAIRS = 4_000_000  # Queries times candidates. Up to this, a brute-force search is fast enough.
_MAX_LEAF_POINTS = 1024  # Larger leaves miss fewer neighbors, and take longer to search.
_BLOCK_PAIRS = 500_000  # A block of this many distances fits in the CPU cache.


@dataclass(frozen=True, eq=False)
class Neighbors:
    """For each of `queries`, one row with the `indices` of its nearest other points and their ascending `distances`."""

    queries: IntArray
    indices: IntArray
    distances: FloatArray


def find_nearest_neighbors(
    points: PointArray,
    queries: IntArray,
    candidates: IntArray,
    neighbor_count: int,
    tree_count: int = 3,
    *,
    seed: int,
) -> Neighbors:
    """Find each query's nearest `candidates`, other than itself. Both are indices into `points`.

    There must be more than `neighbor_count` candidates. The approximate search misses a neighbor
    if every tree puts it in another leaf than the query.
    """
    if len(queries) * len(candidates) <= _MAX_EXACT_PAIRS:
        matches = _search_exhaustively(points, queries, candidates, neighbor_count)
    else:
        rng = np.random.default_rng(seed)
        matches = _search_tree(points, queries, candidates, neighbor_count, rng)
        for _ in range(tree_count - 1):
            matches = _merge_matches(matches, _search_tree(points, queries, candidates, neighbor_count, rng))
    indices, squared_distances = _select_columns(matches, np.argsort(matches[1], axis=1, kind="stable"))
    return Neighbors(queries, indices, np.sqrt(squared_distances.clip(min=0), dtype=np.float64))


def _search_tree(
    points: PointArray, queries: IntArray, candidates: IntArray, neighbor_count: int, rng: np.random.Generator
) -> _Matches:
    indices = np.empty((len(queries), neighbor_count), np.int64)
    squared_distances = np.empty(indices.shape, points.dtype)
    depth = max(int(np.ceil(np.log2(len(candidates) / _MAX_LEAF_POINTS))), 0)
    # The line through two random points tends to follow the data's variance, so a split on it separates few pairs.
    endpoints = points[rng.choice(candidates, (2, depth))]
    projections = (endpoints[0] - endpoints[1]) @ points.T
    for rows, members in _iter_leaves(projections, queries, np.arange(len(queries)), candidates):
        indices[rows], squared_distances[rows] = _search_exhaustively(points, queries[rows], members, neighbor_count)
    return indices, squared_distances


def _iter_leaves(
    projections: PointArray, queries: IntArray, rows: IntArray, members: IntArray
) -> Iterator[tuple[IntArray, IntArray]]:
    """Split `members` at the median of each of `projections`. Yield each leaf's indices into `queries`, and members."""
    if not len(projections) or not len(rows):
        yield rows, members
        return
    projection, half = projections[0], len(members) // 2
    members = members[np.argpartition(projection[members], half)]
    is_below = projection[queries[rows]] < projection[members[half]]
    yield from _iter_leaves(projections[1:], queries, rows[is_below], members[:half])
    yield from _iter_leaves(projections[1:], queries, rows[~is_below], members[half:])


def _search_exhaustively(points: PointArray, queries: IntArray, candidates: IntArray, neighbor_count: int) -> _Matches:
    indices = np.empty((len(queries), neighbor_count), np.int64)
    squared_distances = np.empty(indices.shape, points.dtype)
    if not len(queries):
        return indices, squared_distances
    candidates = np.sort(candidates)
    own_columns = np.searchsorted(candidates, queries).clip(max=len(candidates) - 1)
    is_candidate = candidates[own_columns] == queries
    candidate_points = points[candidates]
    centroid = candidate_points.mean(axis=0)  # Centering limits the cancellation in |q|² - 2 q·c + |c|².
    candidate_points -= centroid
    squared_norms = np.einsum("ij,ij->i", candidate_points, candidate_points)
    block_size = max(_BLOCK_PAIRS // len(candidates), 1)
    for start in range(0, len(queries), block_size):
        block = slice(start, start + block_size)
        query_points = points[queries[block]] - centroid
        scores = (-2 * query_points) @ candidate_points.T
        scores += squared_norms
        scores[is_candidate[block], own_columns[block][is_candidate[block]]] = np.inf  # Excludes the query itself.
        nearest = np.argpartition(scores, neighbor_count - 1, axis=1)[:, :neighbor_count]
        indices[block] = candidates[nearest]
        squared_distances[block] = np.take_along_axis(scores, nearest, 1) + np.square(query_points).sum(axis=1)[:, None]
    return indices, squared_distances


def _merge_matches(left: _Matches, right: _Matches) -> _Matches:
    """Keep the nearest distinct neighbors from two searches."""
    neighbor_count, combined = left[0].shape[1], (np.c_[left[0], right[0]], np.c_[left[1], right[1]])
    indices, squared_distances = _select_columns(combined, np.argsort(combined[0], axis=1))
    squared_distances[:, 1:][indices[:, 1:] == indices[:, :-1]] = np.inf
    nearest = np.argpartition(squared_distances, neighbor_count - 1, axis=1)[:, :neighbor_count]
    return _select_columns((indices, squared_distances), nearest)


def _select_columns(matches: _Matches, columns: IntArray) -> _Matches:
    return np.take_along_axis(matches[0], columns, 1), np.take_along_axis(matches[1], columns, 1)
