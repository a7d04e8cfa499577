"""The default engine, Polars, which holds all rows in memory. The other engines subclass it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import narwhals as nw
import polars as pl

from leaktight.tables.io import Source
from leaktight.tables.rows import ROW_ID, add_row_ids

type Frame = nw.LazyFrame[Any]
Query = Callable[[pl.LazyFrame], pl.LazyFrame]


class Engine:
    """Every engine converts raw values with the same Polars `Query`, so all of them see the same typed values."""

    name = "polars"

    def attach_source(self, source: Source, head_row_count: int) -> tuple[Source, pl.DataFrame]:
        """Return `source` with `ROW_ID` added to its raw frame, and its first rows."""
        attached_source = replace(source, raw_frame=add_row_ids(source.non_empty_rows), has_empty_lines=False)
        return attached_source, source.raw_frame.head(head_row_count).collect()

    def run_summary_query(self, raw_frame: Any, query: Query) -> pl.DataFrame:
        """Run a `query` that returns one row of lists. An engine may run it on batches, and return a row for each."""
        return query(raw_frame).collect(engine="streaming")

    def run_row_query(self, raw_frame: Any, query: Query) -> Frame:
        """Run a row-wise `query`, and store its result on the engine."""
        return nw.from_native(query(raw_frame).collect(engine="streaming").lazy())

    def collect(self, frame: Frame) -> pl.DataFrame:
        return cast("pl.DataFrame", frame.collect(backend="polars").to_native())

    def persist_frame(self, frame: Frame) -> Frame:
        return nw.from_native(self.collect(frame).lazy())

    def create_frame(self, table: pl.DataFrame) -> Frame:
        return nw.from_native(table.lazy())

    def with_hash(self, frame: Frame, keys: Sequence[str], alias: str) -> Frame:
        # This is four times as fast as hashing a struct. Distinct seeds make the sum depend on the column order.
        hash_sum = pl.sum_horizontal(pl.col(key).hash(seed) for seed, key in enumerate(keys))
        signed_hash = hash_sum.reinterpret(signed=True).alias(alias)
        return cast("Frame", nw.from_native(frame.to_native().with_columns(signed_hash)))

    def cache_raw_frame(self, raw_frame: Any) -> Any:
        """Return an equivalent of `raw_frame` that is suited to repeated scans."""
        return raw_frame.collect(engine="streaming").lazy()

    def select_raw_rows(self, raw_frames: Sequence[Any], rows: Frame) -> Any:
        """Concatenate `raw_frames`, and join them to `rows` in the order of `ROW_ID`."""
        concatenated = pl.concat(raw_frames, how="diagonal_relaxed").set_sorted(ROW_ID)
        return concatenated.join(self._sort_rows(rows).set_sorted(ROW_ID), on=ROW_ID, maintain_order="left")

    def _sort_rows(self, rows: Frame) -> pl.LazyFrame:
        return self.collect(rows).sort(ROW_ID).lazy()
