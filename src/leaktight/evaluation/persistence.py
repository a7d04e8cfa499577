"""The two public classes that a saved pipeline refers to. Each holds only a versioned dict of built-in values.

Both set `__module__`, so that a pickle names `leaktight.TableReader` and not this module. Every later
release must accept every `config` that an earlier one wrote.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from leaktight.core import LeaktightError
from leaktight.evaluation import inputs
from leaktight.modeling import Metric
from leaktight.modeling.responses import compute_search_score
from leaktight.tables import Column
from leaktight.tables.columns import EpochEncoding

_FORMAT_VERSION = 2  # Version 1 held a FunctionTransformer: see `inputs`.


class TableReader(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The first step of a pipeline from `evaluate`: it reads new rows as the training rows were read.

    It learns nothing from the rows. `evaluate` creates it.

    Parameters
    ----------
    config : dict
        `version`, the `output` format, and the `columns` with their types and value formats.
    """

    __module__ = "leaktight"

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config

    def fit(self, X: Any, y: Any = None) -> Self:
        """Return this step unchanged."""
        return self

    def transform(self, X: Any) -> Any:
        """Return the model's input for `X`, a frame or a path. Raise `LeaktightError` if a column is missing."""
        _validate_version(self.config)
        output, records = self.config["output"], self.config["columns"]
        if output == "original":
            return inputs.select_columns(X, [record["name"] for record in records])
        columns = list(map(_deserialize_column, records))
        if output == "typed":
            return inputs.read_estimator_input(X, columns)
        return inputs.read_encoder_input(X, columns, self.config["vector_widths"])

    def __sklearn_is_fitted__(self) -> bool:
        return True


class SearchScorer:
    """The `scoring` of a classifier's search from `evaluate(tune=True)`. Higher is better.

    Unlike scikit-learn's scorers, it supports a fold that lacks a class, and multiclass margins.

    Parameters
    ----------
    config : dict
        `version`, the `metric` name, the class `labels`, and the index of the `positive` class.
    """

    __module__ = "leaktight"

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        _validate_version(self.config)
        metric = Metric(self.config["metric"], self.config["positive"])
        return compute_search_score(estimator, X, y, metric=metric, labels=np.array(self.config["labels"]))


def build_table_reader(
    output: Literal["original", "typed", "flattened"],
    columns: Sequence[Column],
    vector_widths: Mapping[str, int] | None = None,
) -> TableReader:
    """Return a reader whose `output` is the user's own frame, the parsed columns, or the default encoders' input."""
    records, widths = list(map(_serialize_column, columns)), dict(vector_widths or {})
    return TableReader({"version": _FORMAT_VERSION, "output": output, "columns": records, "vector_widths": widths})


def build_search_scorer(metric: Metric, labels: Any) -> SearchScorer:
    config = {"metric": metric.name, "positive": metric.positive, "labels": labels.tolist()}
    return SearchScorer({"version": _FORMAT_VERSION, **config})


def _validate_version(config: Mapping[str, Any]) -> None:
    if config["version"] > _FORMAT_VERSION:
        raise LeaktightError(
            f"The pipeline has format version {config['version']}, and this release reads up to version "
            f"{_FORMAT_VERSION}. Upgrade Leaktight."
        )


def _serialize_column(column: Column) -> dict[str, Any]:
    epoch = column.epoch_encoding
    return {
        "name": column.name,
        "key": column.key,  # The internal column name that queries use instead of `name`.
        "kind": column.kind,
        "read_as": column.read_as,
        "locale_format": column.locale_format,
        "missing_tokens": list(column.missing_tokens),
        "has_mixed_formats": column.mixed,  # Whether the tables use formats that one file could not combine.
        "time_zone": column.zone,  # The time zone of the source dates, or None.
        "epoch": epoch and [epoch.unit_microseconds, epoch.unix_epoch_value],
    }


def _deserialize_column(record: Mapping[str, Any]) -> Column:
    return Column(
        name=record["name"],
        key=record["key"],
        kind=record["kind"],
        read_as=record["read_as"],
        locale_format=record["locale_format"],
        missing_tokens=tuple(record["missing_tokens"]),
        mixed=record["has_mixed_formats"],
        zone=record["time_zone"],
        epoch_encoding=record["epoch"] and EpochEncoding(*record["epoch"]),
    )
