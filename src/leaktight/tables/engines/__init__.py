"""Polars, DuckDB and Spark. Queries are written once in Narwhals, and this package adds the operations it lacks."""

from leaktight.tables.engines.base import Engine, Frame, Query
from leaktight.tables.engines.operations import (
    choose_engine,
    collect,
    create_frame_like,
    filter_by_keys,
    get_engine,
    persist_frame,
    with_hash,
)

__all__ = [
    "Engine",
    "Frame",
    "Query",
    "choose_engine",
    "collect",
    "create_frame_like",
    "filter_by_keys",
    "get_engine",
    "persist_frame",
    "with_hash",
]
