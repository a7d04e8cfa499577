"""File reads and writes. Rows keep their ids if a file is written and read back, or read twice."""

import io
import os
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Any

from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.estimator_introspection import get_attributes, has_user_class
from leaktight.tracing.provenance.operation import Operand, Operation
from leaktight.tracing.provenance.record import Provenance
from leaktight.tracing.provenance.roles import ArchiveRole

_MAX_MEMBER_DEPTH = 2  # Nesting levels of a saved object, enough for a dict of lists of models.


def _get_file_key(operation: Operation) -> Hashable:
    """Return the absolute path of the file that `operation` accesses, the id of its buffer, or None."""
    for operand in operation.operands:
        path = operand.value
        if issubclass(type(path), io.IOBase):
            path = getattr(path, "name", None)
            if type(path) is not str:
                return id(operand.value)
        if issubclass(type(path), str | os.PathLike):
            return str(os.path.abspath(path)).removesuffix(".npy").removesuffix(".npz")  # NumPy appends these.
    return None


def handle_write(operation: Operation) -> None:
    content = next((operand for operand in operation.operands if not operand.provenance.is_empty), None)
    file_key, files = _get_file_key(operation), operation.state.files
    if not file_key:
        return
    if operation.name.startswith("savez"):
        members = {name: operand.provenance for name, operand in operation.keywords.items()}
        files[file_key] = Provenance(role=ArchiveRole(members))
    elif content:
        files[file_key] = content.provenance
    if operation.name == "dump" and operation.args:
        for member_path, member in _iter_members(operation.args[0].value):
            if provenance := operation.state.store.get_provenance(member):
                files[file_key, member_path] = provenance
            else:
                files.pop((file_key, member_path), None)


def _iter_members(value: Any, path: tuple[Hashable, ...] = ()) -> Iterator[tuple[Hashable, Any]]:
    """Yield each nested member of a container or of a user object, with the path of keys that leads to it."""
    container = get_attributes(value) if has_user_class(value) else value
    if value_types.is_container(container) and len(path) < _MAX_MEMBER_DEPTH:
        keys = dict.keys(container) if issubclass(type(container), dict) else count()
        for key, member in zip(keys, value_types.get_items(container), strict=False):
            yield (*path, key), member
            yield from _iter_members(member, (*path, key))


def handle_read(operation: Operation) -> Provenance | None:
    file_key, row_count, files = _get_file_key(operation), operation.result_row_count, operation.state.files
    written = files.get(file_key)
    if operation.name == "load_model" and operation.receiver and written:
        operation.set_provenance(operation.receiver.value, written)
        return None
    for member_path, member in _iter_members(operation.result) if files else ():
        if provenance := files.get((file_key, member_path)):
            operation.state.store.set_provenance(member, provenance)
    if written and row_count == (None if written.rows is None else len(written.rows)):
        has_column_labels = value_types.get_column_labels(operation.result) is not None
        return written if has_column_labels == (written.labels is not None) else written.flatten_columns()
    if row_count is None or type(file_key) is not str or not os.path.isfile(file_key):
        return None
    options = [repr(operand.value) for operand in operation.operands[1:] if not operand.kind]
    read_key = file_key, os.stat(file_key).st_mtime_ns, row_count, tuple(operation.keywords), *options
    return files.setdefault(read_key, Operand(operation, operation.result).provenance)
