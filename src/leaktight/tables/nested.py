"""Scalar columns derived from a list, struct or map column, so that checks can read its content.

As one string, a struct hides a leaking field behind any field that differs on every row.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from leaktight.tables.engines import Engine, Query

# Elements of a list column that get an indicator column. It bounds the table's width.
_MAX_INDICATORS = 50
_MIN_ELEMENT_COUNT = 5  # Occurrences. A rarer element cannot be significant.


def serialize_value(value: pl.Expr, dtype: Any) -> pl.Expr:
    """Return a string that is equal for equal values. Polars' JSON encoder panics on binary fields."""
    if isinstance(dtype, pl.Struct):
        fields = [
            serialize_value(_get_field(value, index), field.dtype).fill_null("null")
            for index, field in enumerate(dtype.fields)
        ]
        joined = pl.concat_str(fields or pl.lit(""), separator="|")
        return pl.when(value.is_not_null()).then("{" + joined + "}")
    if dtype.is_nested():
        return "<" + _serialize_elements(value, dtype).list.join("|") + ">"
    if dtype == pl.Binary:
        return value.bin.encode("hex")
    return (value.to_physical() if dtype == pl.Duration else value).cast(pl.String)


def find_frequent_elements(tables: Sequence[tuple[object, Query, str, pl.DataType]], engine: Engine) -> list[str]:
    """Return the most frequent list elements in all rows. Each table is (raw frame, stage query, key, dtype)."""
    counts = [
        engine.run_summary_query(raw_frame, _build_count_query(query, key, dtype)).to_series()
        for raw_frame, query, key, dtype in tables
        if dtype.is_nested() and not isinstance(dtype, pl.Struct)
    ]
    if not counts:
        return []
    rows = pl.concat(counts).explode().drop_nulls().struct.unnest()
    totals = rows.group_by("element").sum().filter(pl.col("count") >= _MIN_ELEMENT_COUNT)
    return _select_most_frequent(totals.lazy()).collect()["element"].to_list()


def derive_columns(key: str, dtype: pl.DataType, elements: Sequence[str]) -> dict[str, pl.Expr]:
    """Return the derived expressions by name suffix. The caller expands any that is still nested."""
    value = pl.col(key)
    if isinstance(dtype, pl.Struct):
        return {field.name: _get_field(value, index) for index, field in enumerate(dtype.fields)}
    if not dtype.is_nested():
        return {}
    items, item_dtype = _convert_to_list(value, dtype)
    derived = {"length": items.list.len().cast(pl.Int64)}
    if isinstance(item_dtype, pl.Struct):
        for index, field in enumerate(item_dtype.fields):
            derived[f"each {field.name}"] = items.list.eval(_get_field(pl.element(), index))
    elif item_dtype.is_nested():
        inner_items, _ = _convert_to_list(pl.element(), item_dtype)
        derived["flattened"] = items.list.eval(inner_items.explode().drop_nulls())
    else:
        derived |= {"first": items.list.first(), "last": items.list.last()}
    texts = _serialize_elements(value, dtype)
    return derived | {f"has {text}": texts.list.contains(pl.lit(text)) for text in elements}


def _get_field(value: pl.Expr, index: int) -> pl.Expr:
    """Select by index, because Polars interprets some field names as patterns."""
    return value.struct[index]


def _convert_to_list(value: pl.Expr, dtype: pl.DataType) -> tuple[pl.Expr, pl.DataType]:
    """Return `value` as a list, and the type of its elements."""
    if isinstance(dtype, pl.Map):
        value = value.map.entries()
        return value, pl.Struct({"key": dtype.key, "value": dtype.value})
    inner: pl.DataType = dtype.inner  # type: ignore[attr-defined]
    return value.cast(pl.List(inner)), inner


def _serialize_elements(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    items, item_dtype = _convert_to_list(value, dtype)
    return items.list.eval(serialize_value(pl.element(), item_dtype).fill_null("null"))


def _build_count_query(apply_stages: Query, key: str, dtype: pl.DataType) -> Query:
    def count_elements(raw_frame: pl.LazyFrame) -> pl.LazyFrame:
        texts = _serialize_elements(pl.col(key), dtype).explode().drop_nulls()
        counts = apply_stages(raw_frame).select(element=texts).group_by("element").agg(count=pl.len())
        counts = _select_most_frequent(counts.cast({"count": pl.Int64}))
        return counts.select(pl.struct("element", "count").implode())

    return count_elements


def _select_most_frequent(counts: pl.LazyFrame) -> pl.LazyFrame:
    return counts.sort("count", "element", descending=[True, False]).head(_MAX_INDICATORS)
