"""The mapping from the program's objects to their provenance."""

import sys
import weakref
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from leaktight.tracing.provenance.record import NO_PROVENANCE, Provenance
from leaktight.tracing.provenance.taints import Taints, union_taints
from leaktight.tracing.provenance.value_types import MAX_CONTAINER_ITEMS, get_items, is_container

_MIN_COLLECTION_THRESHOLD = 1000  # Strong references. Scanning fewer would cost more than the memory it frees.
_MAX_NESTING_DEPTH = 3  # Container levels searched, enough for a dict of lists of tuples.
_MAX_NESTED_RECORDS = 10 * MAX_CONTAINER_ITEMS  # Records per search. It bounds the time spent on one operand.


class ProvenanceStore:
    """Provenance by object identity.

    An object is referenced weakly if its type allows. Floats, NumPy scalars and containers are referenced strongly
    until nothing else refers to them. Integers, booleans and strings are shared between unrelated expressions, and
    iterators must not be kept alive, so those are stored only under a key: a variable name or the producing hook.
    """

    def __init__(self) -> None:
        self._weak_entries: dict[int, tuple[Any, Provenance]] = {}
        self._strong_entries: dict[int, tuple[Any, Provenance]] = {}
        self._keyed_entries: dict[Hashable, tuple[int, Provenance]] = {}
        self._collection_threshold = _MIN_COLLECTION_THRESHOLD

    def get_provenance(self, value: object, key: Hashable = None) -> Provenance | None:
        object_id = id(value)
        if entry := self._weak_entries.get(object_id) or self._strong_entries.get(object_id):
            return entry[1]
        keyed_entry = self._keyed_entries.get(key)
        return keyed_entry[1] if keyed_entry and keyed_entry[0] == object_id else None

    def set_provenance(self, value: object, provenance: Provenance, keys: Iterable[Hashable] = ()) -> None:
        object_id, value_type = id(value), type(value)
        is_singleton = (type(value) is tuple and not value) or value is np.nan
        if (is_container(value) or issubclass(value_type, (float, np.number, np.datetime64))) and not is_singleton:
            self._strong_entries[object_id] = value, provenance
            if len(self._strong_entries) > self._collection_threshold:
                self.collect_garbage()
        elif value_type.__weakrefoffset__ and not issubclass(value_type, type | str):
            entries = self._weak_entries
            entries[object_id] = weakref.ref(value, lambda _: entries.pop(object_id, None)), provenance
        elif value is not None:
            self._keyed_entries.update(dict.fromkeys(keys, (object_id, provenance)))

    def remove_value(self, value: object) -> None:
        self._weak_entries.pop(id(value), None)
        self._strong_entries.pop(id(value), None)

    def remove_keys(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._keyed_entries.pop(key, None)

    def collect_garbage(self) -> None:
        """Release the strongly referenced objects that only this store refers to."""
        for object_id, entry in list(self._strong_entries.items()):
            if sys.getrefcount(entry[0]) <= 2:  # The entry, and the argument of this call.
                self._strong_entries.pop(object_id, None)
        self._collection_threshold = max(_MIN_COLLECTION_THRESHOLD, 2 * len(self._strong_entries))

    def find_nested_provenance(self, value: object, max_depth: int = _MAX_NESTING_DEPTH) -> list[Provenance]:
        """Return the provenance of the items in `value` and in its nested containers."""
        records: list[Provenance] = []
        for item in get_items(value) if max_depth and is_container(value) else ():
            if provenance := self.get_provenance(item):
                records.append(provenance)
            if is_container(item) and len(records) < _MAX_NESTED_RECORDS:
                records += self.find_nested_provenance(item, max_depth - 1)[:MAX_CONTAINER_ITEMS]
        return records

    def collect_taints(self, value: object) -> Taints:
        """Return the taints of `value` and of the items that it contains."""
        records = [self.get_provenance(value) or NO_PROVENANCE, *self.find_nested_provenance(value)]
        return union_taints(record.all_taints for record in records)
