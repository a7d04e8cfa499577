"""Partitions of a delimited file, written by copying its lines: three times as fast as formatting values."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from leaktight.tables import ROW_ID, Dataset, collect
from leaktight.tables.engines import Frame, get_engine
from leaktight.tables.io import Dialect

_UNUSED_SEPARATOR = "\0"  # Makes the CSV reader return each line as one value.


@dataclass(frozen=True, eq=False)
class LineCopier:
    """`lines` holds the header, if there is one, and then one line per row."""

    lines: pl.DataFrame
    dialect: Dialect

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self | None:
        """Return None unless `dataset` is in memory, and comes from one UTF-8 file with one line per row."""
        source, *other_sources = dataset.sources
        dialect = source.dialect
        if other_sources or not (source.path and dialect and dialect.is_plain and dialect.encoding == "utf-8"):
            return None
        if get_engine(dataset.frame).name != "polars":
            return None
        try:
            lines = pl.read_csv(
                source.path,
                has_header=False,
                separator=_UNUSED_SEPARATOR,
                quote_char=None,
                schema={"line": pl.String},
                glob=False,
            )
        except pl.exceptions.PolarsError:
            return None
        # An empty line, or a line break inside a value, gives more lines than rows.
        return cls(lines, dialect) if len(lines) == len(dataset) + dialect.has_header else None

    def write_rows(self, rows: Frame, path: Path) -> None:
        header_count = int(self.dialect.has_header)
        row_ids = collect(rows)[ROW_ID].to_numpy()
        is_selected = np.arange(len(self.lines)) < header_count
        is_selected[row_ids + header_count] = True
        self.lines.filter(is_selected).write_csv(
            path, include_header=False, quote_style="never", line_terminator=self.dialect.line_terminator
        )
