"""Numeric encoding for pipelines that users save. Unlike `encode_features`, it can transform new rows."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from leaktight.tables import Column, TaskType

_MAX_ONE_HOT_LEVELS = 30  # More levels are too sparse for one column each.
_MAX_WORDS = 200  # Per text column. The output is dense, so this bounds its size.


def build_column_transformer(table: pl.DataFrame, columns: Sequence[Column], task: TaskType, seed: int) -> Any:
    """Return an unfitted transformer that imputes, scales and encodes the numeric and string columns of `table`."""
    text_names = {column.name for column in columns if column.kind == "text"}
    indices: dict[str, list[int]] = {"numbers": [], "levels": [], "means": []}
    for index, series in enumerate(table.iter_columns()):
        if series.dtype != pl.String:
            indices["numbers"].append(index)
        elif series.name not in text_names:
            indices["levels" if series.n_unique() <= _MAX_ONE_HOT_LEVELS else "means"].append(index)
    target_type = "continuous" if task == "regression" else "auto"
    target_encoder = TargetEncoder(target_type=target_type, cv=KFold(shuffle=True, random_state=seed))
    encoders = {
        "numbers": make_pipeline(SimpleImputer(add_indicator=True, keep_empty_features=True), StandardScaler()),
        "levels": OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        "means": make_pipeline(target_encoder, StandardScaler()),
    }
    vectorizer = TfidfVectorizer(max_features=_MAX_WORDS, token_pattern=r"\w+")
    steps: list[Any] = [(name, encoder, indices[name]) for name, encoder in encoders.items() if indices[name]]
    steps += [(f"words{index}", vectorizer, index) for index, name in enumerate(table.columns) if name in text_names]
    return ColumnTransformer(steps, sparse_threshold=0)
