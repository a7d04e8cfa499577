"""Export of selected rows of a dataset, with their original values and types."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import narwhals as nw
import numpy as np
import polars as pl
import pyarrow as pa
from narwhals import dependencies

from leaktight.core import LeaktightError
from leaktight.tables.alignment import list_column_names
from leaktight.tables.dataset import Dataset
from leaktight.tables.engines import Frame, collect, get_engine
from leaktight.tables.io import Source, is_spark_frame
from leaktight.tables.io.arrow import write_parquet_batches
from leaktight.tables.io.frames import convert_pandas_rows
from leaktight.tables.io.relations import restore_relation
from leaktight.tables.names import deduplicate_names
from leaktight.tables.originals import OriginalRows, find_copyable_columns
from leaktight.tables.rows import ROW_ID
from leaktight.tables.temporary_files import create_temporary_path
from leaktight.tables.writing import get_output_suffix, write_original_rows, write_raw_frame

# A file is parsed once for all selections from it.
_cached_raw_frames: WeakKeyDictionary[Source, Any] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class RowSelection:
    """The rows of `dataset` whose `ROW_ID` is in `rows`, without the columns `drop`.

    Any other column of `rows` is added under its own name, and `order_by` may name one. A column whose sources use
    different formats is exported as typed values, because one file cannot combine those formats.
    """

    dataset: Dataset
    rows: Frame
    drop: Sequence[str] = ()
    order_by: str = ROW_ID

    @property
    def suffix(self) -> str:
        return ".parquet" if self._is_on_spark else get_output_suffix(self._first_source)

    def write(self, path: Path) -> None:
        """Write the rows in the format of the first source. On Spark, `path` becomes a directory of Parquet files."""
        if self._is_on_spark:
            from leaktight.tables.engines.spark_engine import write_parquet_directory

            self._reject_spark_dtypes(pl.Time, pl.Duration)
            table = self._select_raw_rows(self._names).toDF(*self._names, *self._added_names)
            write_parquet_directory(table, path)
            return
        source = self._first_source
        original_names = dict(zip(source.raw_keys, source.header, strict=True))
        names = [name for name in self._names if source.path or name not in source.index_columns]
        header = [*(original_names.get(name, name) for name in names), *self._added_names]
        if original_rows := self._select_original_rows(names, header):
            write_original_rows(original_rows, Path(path))
        else:
            write_raw_frame(self._select_raw_rows(names), header, Path(path), source)

    def to_frame(self) -> Any:
        """Return the rows in the input's container type. For a file, that is a typed Polars frame."""
        sources = self.dataset.sources
        if all(dependencies.is_pandas_dataframe(source.argument) for source in sources):
            return self._select_pandas_rows()
        first_table, header = sources[0].argument, [*self._names, *self._added_names]
        if self._is_on_spark:
            self._reject_spark_dtypes(pl.Time)
            if sources[0].path or is_spark_frame(first_table):
                return self._select_raw_rows(self._names).toDF(*header)
        if sources[0].path:
            return self._select_typed_rows()
        if original_rows := self._select_original_rows(self._names, header):
            return _convert_arrow(original_rows.select_arrow(), sources)
        table = self._select_raw_rows(self._names)
        table = pl.DataFrame(table.toArrow()).lazy() if self._is_on_spark else table
        table = table.rename(dict(zip(table.collect_schema(), header, strict=True)))
        if dependencies.is_duckdb_relation(first_table):
            table.sink_parquet(path := create_temporary_path(".parquet"))
            return restore_relation(path, sources)
        return _convert_polars(table, first_table)

    @property
    def _first_source(self) -> Source:
        return self.dataset.sources[0]

    @property
    def _is_on_spark(self) -> bool:
        return get_engine(self.rows).name == "spark"

    @cached_property
    def _names(self) -> list[str]:
        return [name for name in list_column_names(self.dataset.sources) if name not in self.drop]

    @cached_property
    def _added_names(self) -> list[str]:
        return [name for name in self.rows.collect_schema() if name != ROW_ID]

    @cached_property
    def _mixed_names(self) -> set[str]:
        return {name for name, column in self.dataset.columns.items() if column.mixed}

    def _reject_spark_dtypes(self, *dtypes: type[pl.DataType]) -> None:
        """Raise `LeaktightError` if an exported column that did not come from Spark contains one of `dtypes`.

        Spark converts a time of day to a string, and writes a duration to Parquet as a bare integer.
        """
        for source in self.dataset.sources:
            schema = source.raw_frame.collect_schema() if isinstance(source.raw_frame, pl.LazyFrame) else {}
            for name, key in source.raw_keys.items():
                if name not in self.drop and key in schema and _contains_dtype(schema[key], dtypes):
                    raise LeaktightError(
                        f'Spark cannot preserve the type {schema[key]} of the column "{name}" in {source.label}. '
                        'Use engine="duckdb", cast the column, or exclude it with drop=.'
                    )

    def _select_original_rows(self, names: list[str], header: list[str]) -> OriginalRows | None:
        """Return None if no column can be copied from the original data."""
        sources = [
            replace(source, original=convert_pandas_rows(source))
            if dependencies.is_pandas_dataframe(source.original)
            else source
            for source in self.dataset.sources
        ]
        copied_names = find_copyable_columns(sources, (name for name in names if name not in self._mixed_names))
        converted_names = [name for name in names if name not in copied_names]
        for name in converted_names:
            if any(name in source.unreadable_columns for source in sources):
                raise LeaktightError(
                    f'Cannot write the column "{name}": {self.dataset.unreadable_columns[name]}. '
                    "Convert it, or exclude it with drop=."
                )
        if not copied_names or self._is_on_spark:
            return None
        overrides = pl.DataFrame()
        if converted_names or self._added_names:
            overrides = self._select_raw_rows(converted_names).collect()
            overrides.columns = [*converted_names, *self._added_names]
        if self._first_source.file_type in ("parquet", "arrow"):
            header = list(deduplicate_names(header))
        row_ids = collect(self.rows).sort(self.order_by)[ROW_ID].to_numpy()
        return OriginalRows(sources, row_ids, dict(zip([*names, *self._added_names], header, strict=True)), overrides)

    def _select_raw_rows(self, names: list[str]) -> Any:
        """Return a native frame of the raw columns `names`, followed by the added columns."""
        engine, rows = get_engine(self.rows), self.rows
        mixed_keys = {name: self.dataset.get_key(name) for name in names if name in self._mixed_names}
        keys = {name: mixed_keys.get(name, f"o{index}") for index, name in enumerate(names)}
        if mixed_keys:
            rows = rows.join(self.dataset.frame.select(ROW_ID, *mixed_keys.values()), on=ROW_ID)
        raw_frames, first_row_id = [], 0
        for source in self.dataset.sources:
            if source not in _cached_raw_frames:
                _cached_raw_frames[source] = engine.cache_raw_frame(source.raw_frame)
            raw_names = [name for name in names if name in source.raw_keys and name not in mixed_keys]
            columns = (nw.col(source.raw_keys[name]).alias(keys[name]) for name in raw_names)
            frame = nw.from_native(_cached_raw_frames[source]).select(nw.col(ROW_ID) + first_row_id, *columns)
            raw_frames.append(frame.to_native())
            first_row_id += source.row_count
        selected = nw.from_native(engine.select_raw_rows(raw_frames, rows))
        if self.order_by != ROW_ID:
            selected = selected.sort(self.order_by)
        return selected.select(*keys.values(), *self._added_names).to_native()

    def _select_typed_rows(self) -> pl.DataFrame:
        table = collect(self.dataset.frame.join(self.rows, on=ROW_ID, suffix=" added")).sort(self.order_by)
        columns = {name: table[self.dataset.get_key(name)] for name in self._names if name in self.dataset.columns}
        added_columns = collect(self.rows).sort(self.order_by).drop(ROW_ID)
        return pl.DataFrame(columns | added_columns.to_dict())

    def _select_pandas_rows(self) -> Any:
        """Select by position, which preserves every dtype and the index."""
        frames = []
        first_labels = dict(zip(self._first_source.raw_keys, self._first_source.argument.columns, strict=False))
        for source in self.dataset.sources:
            names = list(source.raw_keys)[: source.argument.shape[1]]
            indices = [index for index, name in enumerate(names) if name not in self.drop]
            aliases = {label: first_labels[name] for label, name in source.aliases.items() if name in first_labels}
            frames.append(source.argument.iloc[:, indices].rename(columns=aliases))
        rows = collect(self.rows).sort(self.order_by)
        concatenated = sys.modules["pandas"].concat(frames) if len(frames) > 1 else frames[0]
        added_columns = {name: rows[name].to_numpy() for name in self._added_names}
        return concatenated.iloc[rows[ROW_ID].to_numpy()].assign(**added_columns)


def _contains_dtype(dtype: Any, dtypes: Sequence[type[pl.DataType]]) -> bool:
    match dtype:
        case pl.Struct():
            return any(_contains_dtype(field.dtype, dtypes) for field in dtype.fields)
        case pl.List() | pl.Array():
            return _contains_dtype(dtype.inner, dtypes)
    return dtype in dtypes


def _convert_arrow(reader: Any, sources: Sequence[Source]) -> Any:
    """Return the rows of `reader` in the first source's container type."""
    template = sources[0].argument
    if dependencies.is_duckdb_relation(template):
        write_parquet_batches(path := create_temporary_path(".parquet"), reader.schema, reader)
        return restore_relation(path, sources)
    table = reader.read_all()
    return table if dependencies.is_pyarrow_table(template) else _convert_polars(pl.DataFrame(table).lazy(), template)


def _convert_polars(table: pl.LazyFrame, template: Any) -> Any:
    """Return `table` in the container type of `template`."""
    if isinstance(template, pl.LazyFrame):
        return table
    if dependencies.is_pyarrow_table(template):
        arrow = table.collect().to_arrow(compat_level=pl.CompatLevel.oldest())
        original_fields = {field.name: field for field in template.schema}
        fields = [original_fields.get(field.name, field) for field in arrow.schema]
        return arrow.cast(pa.schema(fields))
    return table.collect().to_numpy() if isinstance(template, np.ndarray) else table.collect()
