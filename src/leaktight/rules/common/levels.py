"""A column as its sorted distinct values, for counting rows by value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leaktight.rules.common.messages import format_value
from leaktight.tables import BoolArray, FloatArray, IntArray, Sample


@dataclass(frozen=True, eq=False)
class ColumnLevels:
    """One level per distinct value, in sorted order, followed by one level for missing values."""

    sample: Sample
    name: str

    @cached_property
    def codes(self) -> IntArray:
        codes = self.sample.get_codes(self.name)
        return np.asarray(codes % (codes.max() + 2))

    @cached_property
    def sizes(self) -> IntArray:
        return np.bincount(self.codes, minlength=self.sample.get_codes(self.name).max() + 2)

    @cached_property
    def values(self) -> FloatArray:
        """The value of each non-missing level of an ordered column."""
        values = np.empty(len(self.sizes))
        values[self.codes] = self.sample.get_values(self.name)
        return values[:-1]

    @property
    def value_count(self) -> int:
        return len(self.sizes) - 1

    @property
    def is_ordered(self) -> bool:
        """Whether the column holds numbers or dates, with more than two values."""
        return self.sample.is_ordered(self.name) and self.value_count > 2

    def count_rows(self, rows: BoolArray) -> IntArray:
        return np.bincount(self.codes[rows], minlength=len(self.sizes))

    def format_level(self, level: int | np.integer) -> str:
        return format_value(self.sample.get_series(self.name)[int(np.argmax(self.codes == level))])
