"""Checks before any row is released: columns that reveal the labels, and the time order of the rows."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from leaktight.auditor.alarms import FEATURE_RULES, find_alarms, get_suspected_time_column
from leaktight.auditor.vector_elements import find_vector_element_alarms
from leaktight.core import Finding, LeaktightError, format_repeated_option
from leaktight.core.formatting import format_names
from leaktight.holdout.lag_detection import LagFeatures, find_lag_features
from leaktight.linkage.time_columns import ROW_ORDER
from leaktight.rules import resampled_before_split, time_overlap
from leaktight.stats.significance import compute_normal_neg_log_p, compute_significance_threshold
from leaktight.tables import Dataset, Sample

# Lag-1 rank autocorrelation of entities' labels, sorted by name. Sequential ids with a drifting target stay far below.
MAX_LABEL_AUTOCORRELATION = 0.5
_TOKEN_INDICES = range(-4, 4)  # The first and last four tokens of a name, such as `0412_case.png`.


def screen_features(
    dataset: Dataset, available: Sequence[str], unavailable: Sequence[str]
) -> tuple[str | None, LagFeatures | None]:
    """Reject leaky features. Return the time column, `ROW_ORDER` or None, and the lag features along it."""
    alarms = find_alarms(dataset, FEATURE_RULES | {time_overlap.RULE.name}, available, unavailable)
    _reject_leaky_features([alarm for alarm in alarms if alarm.rule in FEATURE_RULES])
    _reject_leaky_features(find_vector_element_alarms(dataset, FEATURE_RULES, available))
    return _find_time_order(dataset, get_suspected_time_column(alarms))


def reject_leaky_entity_names(dataset: Dataset, entity_columns: Iterable[str]) -> None:
    """The audit does not treat an entity column as a feature, but its values are released."""
    for name in entity_columns:
        if _is_name_order_predictive(dataset.sample.labelled, name):
            raise LeaktightError(
                f"Nothing was sealed: `{name}` is named or numbered by outcome, which reveals the labels. "
                f"Add {format_repeated_option('--group', [name])} {format_repeated_option('--drop', [name])}."
            )


def reject_unreadable_columns(names: Sequence[str]) -> None:
    if names:
        raise LeaktightError(
            f"Nothing was sealed: {format_names(names)} cannot be read, and so cannot be checked for labels. "
            f"Add {format_repeated_option('--drop', names)}, or release it unchecked with --available."
        )


def reject_resampled_dataset(dataset: Dataset, selected_rules: frozenset[str]) -> None:
    """No split fixes a resampled dataset, since synthetic rows would be scored."""
    for finding in find_alarms(dataset, selected_rules & {resampled_before_split.RULE.name}):
        raise LeaktightError(
            f"Nothing was sealed: the table looks resampled. {finding.message} Seal the table from before resampling. "
            f'If its rows are all real, put skip = ["{finding.rule}"] in leaktight.toml.'
        )


def _reject_leaky_features(findings: Sequence[Finding]) -> None:
    if not findings:
        return
    reasons = "\n".join(
        f"  {format_names(finding.columns)} [{finding.rule}]: {finding.message}" for finding in findings
    )
    names = dict.fromkeys(name for finding in findings for name in finding.columns)
    raise LeaktightError(
        f"Nothing was sealed: the released rows would reveal their labels.\n{reasons}\n"
        f"Add {format_repeated_option('--drop', names)}. If a column is available at prediction time, declare it with "
        "--available instead."
    )


def _is_name_order_predictive(sample: Sample, entity_column: str) -> bool:
    """Return whether adjacent entities have similar labels when sorted by name, or by one token of the name."""
    table = pl.DataFrame({"name": sample.get_series(entity_column), "y": sample.y}).drop_nulls()
    entities = table.group_by("name").mean()
    name = pl.col("name").cast(pl.String)
    tokens = name.str.extract_all(r"\p{L}+|\d+")
    for sort_key in [pl.col("name"), *(tokens.list.get(index, null_on_oob=True) for index in _TOKEN_INDICES)]:
        ranks = entities.sort(sort_key, name.hash())["y"].rank().to_numpy()
        centered = ranks - ranks.sum() / max(len(ranks), 1)
        if not centered.any():
            return False
        autocorrelation = centered[1:] @ centered[:-1] / (centered @ centered)
        neg_log_p = compute_normal_neg_log_p(autocorrelation * np.sqrt(len(ranks)))
        if autocorrelation > MAX_LABEL_AUTOCORRELATION and neg_log_p > compute_significance_threshold(1):
            return True
    return False


def _find_time_order(dataset: Dataset, suspected_column: str | None) -> tuple[str | None, LagFeatures | None]:
    all_rows = dataset.sample_rows(len(dataset))
    if (time_column := dataset.time_column or suspected_column) and time_column != ROW_ORDER:
        return time_column, find_lag_features(dataset, all_rows, time_column)
    for name, column in dataset.columns.items():
        if column.kind == "date" and (lag_features := find_lag_features(dataset, all_rows, name)):
            return name, lag_features
    if lag_features := find_lag_features(dataset, all_rows, None):
        raise LeaktightError(
            f"Nothing was sealed: the labels of earlier rows can be read from {format_names(lag_features.columns)}, so "
            "this is a time series. Name its time column with --time, or add "
            f"{format_repeated_option('--drop', lag_features.columns)}."
        )
    return suspected_column, None
