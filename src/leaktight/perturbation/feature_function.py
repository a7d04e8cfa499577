"""The function under test, bound to its input tables."""

import contextlib
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from leaktight.core import LeaktightError
from leaktight.perturbation.inputs import InputTable, build_timeline
from leaktight.perturbation.outputs import FunctionOutput, OutputReader
from leaktight.tables import BoolArray, FloatArray

CellMasks = Sequence[Mapping[str, BoolArray]]  # For each table and column, the rows to perturb.
_SORT_ORDERS = [(), ("time",), ("entity", "time"), ("time", "entity")]


@dataclass(frozen=True, eq=False)
class FeatureFunction:
    """`uses_keywords` is set if `tables` are passed as keyword arguments."""

    function: Callable[..., Any]
    tables: Sequence[InputTable]
    uses_keywords: bool
    reader: OutputReader

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @cached_property
    def timeline(self) -> FloatArray:
        """The sorted distinct times of all tables."""
        return build_timeline(self.tables)

    @cached_property
    def baseline(self) -> FunctionOutput:
        """The output for the unmodified tables."""
        return self.reader.read(self._baseline_result, self.tables)

    def truncate_after(self, cutoff: float) -> FeatureFunction:
        return replace(self, tables=[table.truncate_after(cutoff) for table in self.tables])

    def run(self, masks: CellMasks = (), upward: bool = True, seed: int = 0) -> FunctionOutput:
        """Call the function with the cells in `masks` perturbed."""
        return self.reader.read(self._call_function(masks, upward, seed), self.tables)

    def align_output(self) -> FeatureFunction:
        """Return a copy with the reader that best matches returned rows to input rows."""
        readers = [replace(self.reader, sort_order=order) for order in _SORT_ORDERS]
        if self._is_index_preserved():
            readers = [replace(self.reader, preserves_index=True)]
        first_keys, *other_keys = (reader.read(self._baseline_result, self.tables).keys for reader in readers)
        if not all(first_keys.equals(keys) for keys in other_keys):
            with contextlib.suppress(LeaktightError):
                truncated = self.truncate_after(float(np.median(self.timeline)))
                readers.sort(key=lambda reader: self._count_mismatches(reader, truncated))
        aligned = replace(self, reader=readers[0])
        aligned.__dict__["_baseline_result"] = self._baseline_result
        return aligned

    @cached_property
    def _baseline_result(self) -> Any:
        return self._call_function()

    def _call_function(self, masks: CellMasks = (), upward: bool = True, seed: int = 0) -> Any:
        pairs = zip(self.tables, masks or [{}] * len(self.tables), strict=True)
        arguments = {table.name: table.build_argument(table_masks, upward, seed) for table, table_masks in pairs}
        try:
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
                return self.function(**arguments) if self.uses_keywords else self.function(*arguments.values())
        except Exception as error:
            raise LeaktightError(f"`{self.name}` failed with {type(error).__name__}: {error}") from error

    def _is_index_preserved(self) -> bool:
        """Return whether returned rows keep their pandas index. It is shifted, so that a reset index cannot pass."""
        table, result_index = self.tables[0], getattr(self._baseline_result, "index", None)
        if not (table.time_column and hasattr(table.frame, "index") and getattr(result_index, "is_unique", False)):
            return False
        index = table.frame.index
        if not (index.is_unique and index.dtype.kind == "i"):
            return False
        shifted = replace(table, frame=table.frame.set_axis(index + int(index.max()) + 1))
        try:
            result = replace(self, tables=[shifted, *self.tables[1:]])._baseline_result
        except LeaktightError:
            return False
        return bool(result.index.isin(shifted.frame.index).all())

    def _count_mismatches(self, reader: OutputReader, truncated: FeatureFunction) -> int:
        """Count the cells that differ between the full and the `truncated` output, if `reader` matches their rows."""
        output, truncated_output = (reader.read(run._baseline_result, run.tables) for run in (self, truncated))
        matches = output.match_rows(truncated_output)
        rows = np.flatnonzero(matches >= 0)
        truncated_rows = matches[rows]
        return sum(
            int(output.find_changes(name, rows, truncated_output.columns[name][truncated_rows]).sum())
            for name in output.columns.keys() & truncated_output.columns.keys()
        )
