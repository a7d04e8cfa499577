"""A table of formatted cells."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_NUMERIC_CELL = re.compile(r"[-+]?\d[-+\d,.%± ()to]*|-?")  # Includes an estimate with its interval, and "-".


@dataclass(frozen=True)
class Table:
    """`bars` maps a column index to one bar length per row, from 0 to 1. Only HTML draws the bars."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    bars: Mapping[int, Sequence[float]] = field(default_factory=dict)

    @property
    def numeric_mask(self) -> list[bool]:
        """For each column, whether it is numeric and therefore right-aligned. The first holds row labels."""
        return [
            index > 0 and all(_NUMERIC_CELL.fullmatch(row[index]) for row in self.rows)
            for index in range(len(self.header))
        ]
