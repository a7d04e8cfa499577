"""Connected components of linked rows, computed on the query engine."""

from collections.abc import Sequence
from itertools import count

import narwhals as nw

from leaktight.splitting.queries import count_rows
from leaktight.tables import ROW_ID, hash_to_uniform, persist_frame
from leaktight.tables.engines import Frame

COMPONENT = "component"

# A random priority and a component id are packed into one 64-bit integer, so that one minimum finds both.
_ID_RANGE, _PRIORITY_RANGE = 2**40, 2**22


def add_component_ids(frame: Frame, link_columns: Sequence[str]) -> Frame:
    """Add `COMPONENT`. Each of `link_columns` holds the id of a representative row of the row's cluster.

    The graph is contracted in rounds. In each round, every component takes the id of its neighbor
    with the lowest priority, so the round count is logarithmic in the length of the longest path.
    """
    frame = frame.with_columns(nw.col(link_columns[0]).alias(COMPONENT))
    if len(link_columns) == 1:
        return frame
    edges = persist_frame(nw.concat([_find_edges(frame, column) for column in link_columns[1:]]))
    id_mapping = None
    for round_index in count():
        if not count_rows(edges):
            break
        round_mapping = persist_frame(_map_to_lowest_neighbor(edges, round_index))
        if id_mapping is None:
            id_mapping = round_mapping
        else:
            id_mapping = persist_frame(_replace_ids(id_mapping, "new", round_mapping))
        for endpoint in ("left", "right"):
            edges = _replace_ids(edges, endpoint, round_mapping)
        edges = persist_frame(_drop_self_loops(edges))
    return frame if id_mapping is None else persist_frame(_replace_ids(frame, COMPONENT, id_mapping))


def _find_edges(frame: Frame, link_column: str) -> Frame:
    """Return the pairs of components that a cluster of `link_column` connects."""
    representatives = frame.select(nw.col(ROW_ID).alias(link_column), right=nw.col(COMPONENT))
    members = frame.filter(nw.col(link_column) != nw.col(ROW_ID)).select(link_column, left=nw.col(COMPONENT))
    return _drop_self_loops(members.join(representatives, on=link_column))


def _drop_self_loops(edges: Frame) -> Frame:
    return edges.filter(nw.col("left") != nw.col("right")).select("left", "right").unique()


def _map_to_lowest_neighbor(edges: Frame, round_index: int) -> Frame:
    """Return `old` and `new` ids. `round_index` salts the hash, so priorities differ between rounds."""

    def pack_priority(endpoint: str) -> nw.Expr:
        priority = hash_to_uniform(nw.col(endpoint), round_index) * _PRIORITY_RANGE
        return priority.floor().cast(nw.Int64) * _ID_RANGE + nw.col(endpoint)

    lowest = nw.min_horizontal(pack_priority("left"), pack_priority("right"))
    candidates = nw.concat([edges.select(old=nw.col(endpoint), new=lowest) for endpoint in ("left", "right")])
    return candidates.group_by("old").agg(nw.col("new").min()).with_columns(nw.col("new") % _ID_RANGE)


def _replace_ids(frame: Frame, column: str, id_mapping: Frame) -> Frame:
    """Replace each `old` id of `id_mapping` in `column` by its `new` id."""
    lookup = id_mapping.select(nw.col("old").alias(column), replacement=nw.col("new"))
    joined = frame.join(lookup, on=column, how="left")
    return joined.with_columns(nw.coalesce("replacement", column).alias(column)).drop("replacement")
