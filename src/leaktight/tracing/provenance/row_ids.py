"""Row ids, and sets of them.

A row id holds the number of the table in which the row first appeared, and its position in that table.
"""

import itertools
import os
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

RowIds = NDArray[np.int64]
_POSITION_BITS = 30  # The low bits of a row id. The remaining 33 hold the table number.


@cache
def _get_table_counter(process_id: int) -> Iterator[int]:
    """Return a counter with a random start, so that table numbers of worker processes do not collide."""
    return itertools.count(int.from_bytes(os.urandom(4)) >> 1)


def allocate_row_ids(row_count: int, *, is_random: bool = False) -> RowIds:
    """Return the ids of a new table. Its table number is odd if it `is_random`, and even otherwise."""
    counter = _get_table_counter(os.getpid())
    start = (2 * next(counter) + is_random) << _POSITION_BITS
    return np.arange(start, start + row_count, dtype=np.int64)


def get_table_number(ids: RowIds) -> int:
    """Return the table number of the first row, or 0 if `ids` is empty."""
    return int(ids[0]) >> _POSITION_BITS if len(ids) else 0


def find_repeats(ids: RowIds) -> NDArray[np.bool_]:
    """Return a mask of the entries of `ids` that equal an earlier entry."""
    is_repeat = np.ones(len(ids), bool)
    _, first_indices = np.unique(ids, return_index=True)
    is_repeat[first_indices] = False
    return is_repeat


def are_later_rows(ids: RowIds | None, other_ids: RowIds | None) -> bool:
    """Return whether each of `ids` comes after the corresponding entry of `other_ids`, in the same table."""
    if ids is None or other_ids is None or len(ids) != len(other_ids):
        return False
    return get_table_number(ids) == get_table_number(other_ids) and bool((ids > other_ids).all())


class RowSet:
    """A set of row ids, stored as one integer bitmask per table. Most are never queried, so it is built lazily."""

    def __init__(self, ids: RowIds | None = None) -> None:
        self._ids = ids

    @classmethod
    def _from_bitmasks(cls, bitmasks: dict[int, int]) -> RowSet:
        rows = cls()
        vars(rows)["bitmasks"] = {table: mask for table, mask in bitmasks.items() if mask}
        return rows

    @cached_property
    def bitmasks(self) -> dict[int, int]:
        ids, bitmasks = self._ids, {}
        while ids is not None and len(ids):
            table = get_table_number(ids)
            is_in_table = ids >> _POSITION_BITS == table
            positions, ids = ids[is_in_table] - (table << _POSITION_BITS), ids[~is_in_table]
            is_present = np.zeros(positions.max() + 1, bool)
            is_present[positions] = True
            bitmasks[table] = int.from_bytes(np.packbits(is_present, bitorder="little").data, "little")
        self._ids = None
        return bitmasks

    @cached_property
    def row_count(self) -> int:
        return sum(mask.bit_count() for mask in self.bitmasks.values())

    def count_shared(self, other: RowSet) -> int:
        return (self & other).row_count

    def has_overlap(self, other: RowSet) -> bool:
        return any(mask & other.bitmasks.get(table, 0) for table, mask in self.bitmasks.items())

    def contains_all(self, other: RowSet) -> bool:
        return all(self.bitmasks.get(table, 0) & mask == mask for table, mask in other.bitmasks.items())

    def is_before(self, other: RowSet) -> bool:
        """Return whether both sets lie in one table, and all of these rows precede all rows of `other`."""
        if len(self.bitmasks) != 1 or self.bitmasks.keys() != other.bitmasks.keys():
            return False
        [mask], [other_mask] = self.bitmasks.values(), other.bitmasks.values()
        lowest_other_bit = other_mask & -other_mask
        return mask < lowest_other_bit

    def contains_each(self, ids: RowIds) -> NDArray[np.bool_]:
        """Return a mask of the entries of `ids` that are in this set."""
        is_member = np.zeros(len(ids), bool)
        for table, mask in self.bitmasks.items():
            bit_count, positions = mask.bit_length(), ids - (table << _POSITION_BITS)
            packed = np.frombuffer(mask.to_bytes(bit_count // 8 + 1, "little"), np.uint8)
            is_in_range = (positions >= 0) & (positions < bit_count)
            is_member[is_in_range] = np.unpackbits(packed, bitorder="little")[positions[is_in_range]]
        return is_member

    def __and__(self, other: RowSet) -> RowSet:
        other_masks = other.bitmasks
        return self._from_bitmasks({table: mask & other_masks.get(table, 0) for table, mask in self.bitmasks.items()})

    def __sub__(self, other: RowSet) -> RowSet:
        other_masks = other.bitmasks
        return self._from_bitmasks({table: mask & ~other_masks.get(table, 0) for table, mask in self.bitmasks.items()})

    def __or__(self, other: RowSet) -> RowSet:
        merged = {table: mask | self.bitmasks.get(table, 0) for table, mask in other.bitmasks.items()}
        return self._from_bitmasks(self.bitmasks | merged)


def get_row_set(event: Any) -> RowSet:
    """Return `event.rows`, narrowed from `RowCollection` to the `RowSet` that it always is in a traced run."""
    rows: RowSet = event.rows
    return rows
