"""Load the tables of the final evaluation as a `Dataset`, and audit it."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
lazy import narwhals as nw

from leaktight.core import CheckSkipped, LeaktightError
from leaktight.reporting import Report, ReportPolicy
from leaktight.tracing.options import RunOptions
from leaktight.tracing.provenance import value_types
from leaktight.tracing.provenance.entities import EntityColumns
from leaktight.tracing.provenance.event_log import FinalEvaluation, TracedFit
from leaktight.tracing.provenance.taints import ModelTables
lazy from leaktight.auditor import AuditOptions, audit_dataset
lazy from leaktight.tables import Dataset, load_dataset

NO_TABLES_REASON = "the tables of the last score are not available"
_MAX_FEATURE_COUNT = 2_000  # Wider tables hold tokens or pixels, where no single column reveals the target.


def _get_features_and_labels(tables: ModelTables, fit: TracedFit) -> tuple[Any, Any]:
    """Return the features that the model of `fit` used, and the labels. Raise `CheckSkipped` if unsupported."""
    features, labels = tables.features, tables.labels
    if labels is None:
        raise CheckSkipped(NO_TABLES_REASON)
    is_dense = value_types.get_kind(features) in value_types.FRAME_KINDS | {"array"}
    if not is_dense or len(features.shape) != 2 or features.shape[1] > _MAX_FEATURE_COUNT:
        raise CheckSkipped(f"the features are not a dense table of up to {_MAX_FEATURE_COUNT:,} columns")
    if (value_types.get_column_count(labels) or 1) > 1 or len(labels) != len(features):
        raise CheckSkipped("the labels are not one column with a value for each row")
    return features[list(fit.used_columns)] if fit.used_columns else features, labels


def load_evaluation(
    evaluation: FinalEvaluation, options: RunOptions, groups: tuple[str, ...] = ()
) -> tuple[Dataset, tuple[str, ...]]:
    """Return the tables that the model received, and the features that `options.ignored` removed from them.

    Settings such as `time`, `split` and `read` describe a data file, so they do not apply to these tables.
    """
    features, labels = _get_features_and_labels(evaluation.train, evaluation.score.fit)
    test = evaluation.test and _get_features_and_labels(evaluation.test, evaluation.score.fit)
    dataset = load_dataset(
        features,
        target=labels,
        test=test,
        groups=groups,
        task=options.task,
        seed=options.seed,
        decode_dates_and_nested=True,
    )
    ignored_columns = _resolve_features(dataset, "ignore", options.ignored)
    return dataset.exclude_features(ignored_columns), ignored_columns


def _resolve_features(dataset: Dataset, setting: str, names: Iterable[str]) -> tuple[str, ...]:
    """Return the features of `dataset` that `names` refer to. Other names are of columns that the model lacks."""
    columns = []
    for name in names:
        with suppress(LeaktightError):
            columns.append(dataset.resolve_column(setting, name))
    return tuple(column for column in dict.fromkeys(columns) if column in dataset.features)


def audit_features(dataset: Dataset, rules: Iterable[str], options: RunOptions, *, measures_cost: bool) -> Report:
    audit_options = AuditOptions(
        available=_resolve_features(dataset, "available", options.available),
        unavailable=_resolve_features(dataset, "unavailable", options.unavailable),
        model=options.model,
        metric=options.metric,
        expected_score=options.expected_score,
        measures_cost=measures_cost,
    )
    return audit_dataset(dataset, ReportPolicy(frozenset(rules)), audit_options)


def add_entity_column(evaluation: FinalEvaluation, entities: EntityColumns, name: Hashable) -> FinalEvaluation | None:
    """Return `evaluation` with the entity column `name` among its features, or None if a row has no entity."""
    rows, codes = entities.get_membership(name)
    if not all(np.isin(tables.provenance.rows, rows).all() for tables in evaluation.partitions):
        return None

    def add_column(tables: ModelTables) -> ModelTables:
        features, labels = _get_features_and_labels(tables, evaluation.score.fit)
        is_array = value_types.get_kind(features) == "array"
        frame = nw.from_numpy(features, backend="polars") if is_array else nw.from_native(features, eager_only=True)
        ids = [f"id{code}" for code in codes[np.searchsorted(rows, tables.provenance.rows)]]
        frame = frame.with_columns(nw.new_series(str(name), ids, backend=frame.implementation))
        return ModelTables(frame.to_native(), labels)

    score = replace(evaluation.score, fit=replace(evaluation.score.fit, used_columns=None))
    return FinalEvaluation(score, add_column(evaluation.train), evaluation.test and add_column(evaluation.test))
