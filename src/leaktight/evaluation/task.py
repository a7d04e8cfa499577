"""Preparation of a table for evaluation: its usable rows, its leaky features, and the constraints on folds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils import get_tags

from leaktight.auditor.alarms import FEATURE_RULES, find_alarms, get_suspected_time_column
from leaktight.auditor.vector_elements import find_vector_element_alarms
from leaktight.core import Finding, LeaktightError
from leaktight.core.formatting import format_count, format_names, join_phrases
from leaktight.core.names import normalize_names
from leaktight.linkage import Link, label_linked_rows
from leaktight.linkage.time_columns import ROW_ORDER
from leaktight.rules import duplicate_rows, group_overlap, near_duplicates, resampled_before_split, time_overlap
from leaktight.splitting.arguments import ColumnResolver
from leaktight.splitting.description import describe_unused_time_column
from leaktight.splitting.durations import DurationLike
from leaktight.splitting.fold_constraints import FoldConstraints
from leaktight.splitting.link_selection import format_link, select_links
from leaktight.tables import Column, Dataset, IntArray, Sample, Target, load_dataset
from leaktight.tables.numeric_dates import decode_numeric_dates

_MIN_ROWS = 5  # One test row in each of the default folds.
_SCREENED_RULES = FEATURE_RULES | {resampled_before_split.RULE.name, time_overlap.RULE.name}
_RULE_BY_LINK_KIND = {
    "copies": duplicate_rows.RULE.name,
    "near-copies": near_duplicates.RULE.name,
    "entity": group_overlap.RULE.name,
}


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    """The arguments that `evaluate` and `experiment` share, merged with the settings.

    `rules` holds the names of the rules that are not skipped.
    """

    target: Any
    groups: tuple[str, ...]
    time: str | None
    ignore: tuple[str, ...]
    available: tuple[str, ...]
    resolve_columns: ColumnResolver
    rules: frozenset[str]
    task_type: str | None
    read: Mapping[str, Any]
    seed: int
    label_end: str | None = None
    gap: DurationLike | None = None


@dataclass(frozen=True, eq=False)
class EvaluationTask:
    """`sample` holds the rows that can be scored. `findings` are the leaks that no choice of folds removes."""

    dataset: Dataset
    target: Target
    sample: Sample
    constraints: FoldConstraints
    links: tuple[Link, ...]
    time_column: str | None
    findings: tuple[Finding, ...]
    notices: tuple[str, ...]

    @property
    def leaky_features(self) -> list[str]:
        flagged = _get_flagged_features(self.findings)
        return [name for name in self.dataset.features if name in flagged]

    @property
    def entity_columns(self) -> list[str]:
        return [link.columns[0] for link in self.links if link.kind == "entity"]

    def list_columns(self, *, excluded: Collection[str] = ()) -> list[Column]:
        """Return the features that the default pipeline can use. An identifier does not generalize to new rows."""
        columns = (self.dataset.columns[name] for name in self.dataset.features if name not in excluded)
        return [column for column in columns if column.kind != "id"]

    def list_honest_columns(self) -> list[Column]:
        """Return `list_columns` without leaky features and entities. Raise `LeaktightError` if none is left."""
        if columns := self.list_columns(excluded=[*self.leaky_features, *self.entity_columns]):
            return columns
        if not self.leaky_features:
            raise LeaktightError("No feature is left to learn from: the table has only identifiers.")
        raise LeaktightError(
            f"No feature is left without {format_names(self.leaky_features)}. {self.findings[0].message} "
            "Declare what is known at prediction time with --available."
        )

    def format_subject(self, model_name: str) -> str:
        return f"{model_name} for `{self.target.name}`, on {format_count(len(self.sample), 'row')}"

    def describe_folds(self) -> str:
        """Return a relative clause on the constraints, to follow a noun such as "folds"."""
        clauses = []
        if self.constraints.times is not None:
            order = f"`{self.time_column}`" if self.time_column else "the order of the rows"
            clauses.append(f"that run forward in {order}")
        if self.links:
            clusters = (
                f"the rows of each {link}" if link.kind == "entity" else format_link(link) for link in self.links
            )
            clauses.append(f"that keep {join_phrases(clusters)} together")
        return ", and ".join(clauses) or "that are stratified and shuffled, since no linked rows were found"

    def select_rows(self, indices: IntArray) -> EvaluationTask:
        return replace(self, sample=self.sample.select_rows(indices), constraints=self.constraints.select_rows(indices))


def prepare_task(source: Any, options: TaskOptions, estimator: Any) -> EvaluationTask:
    """Load `source`, find leaky features and links, and drop unusable rows. `estimator` is the user's, or None."""
    dataset = load_dataset(
        source,
        target=options.target,
        groups=options.groups,
        time=options.time,
        ignore=[*options.ignore, *normalize_names(options.label_end)],
        task=options.task_type or _get_estimator_task_type(estimator),
        seed=options.seed,
        read=options.read,
    )
    if (options.label_end or options.gap is not None) and not dataset.time_column:
        raise LeaktightError("--gap and --label-end need --time, the column of each row's time.")
    dataset = dataset.exclude_features(options.resolve_columns("ignore", options.ignore, dataset.resolve_column))
    available = options.resolve_columns("available", options.available, dataset.resolve_column)
    unavailable = options.resolve_columns("unavailable", (), dataset.resolve_column)
    decoded = decode_numeric_dates(dataset)
    alarms = find_alarms(decoded, options.rules & _SCREENED_RULES, available, unavailable)
    unflagged_dataset = dataset.exclude_features(_get_flagged_features(alarms))
    alarms += find_vector_element_alarms(unflagged_dataset, options.rules, available)
    time_order = dataset.time_column or get_suspected_time_column(alarms)
    time_column = None if time_order == ROW_ORDER else time_order
    if time_column:
        dataset = replace(dataset, notices=decoded.notices)
    assert dataset.target is not None
    label_end = options.label_end and dataset.resolve_column("label_end", options.label_end)
    required_columns = [name for name in (dataset.target.name, time_column, label_end) if name]
    sample, notices = _select_complete_rows(dataset, required_columns)
    if not time_order:
        notices += describe_unused_time_column(dataset.exclude_features(available), "training and test rows")
    links, groups = _find_groups(dataset, sample, options.rules, available)
    times, label_ends = (sample.get_series(name).to_numpy() if name else None for name in (time_column, label_end))
    if time_order == ROW_ORDER:
        times = sample.row_ids
    constraints = FoldConstraints(sample.y, groups, times, label_ends, options.gap)
    findings = tuple(finding for finding in alarms if finding.rule != time_overlap.RULE.name)
    return EvaluationTask(dataset, dataset.target, sample, constraints, links, time_column, findings, tuple(notices))


def _get_flagged_features(findings: Sequence[Finding]) -> set[str]:
    return {name for finding in findings if finding.rule in FEATURE_RULES for name in finding.columns}


def _get_estimator_task_type(estimator: Any) -> str | None:
    """Return the task of `estimator`, which decides whether an integer target holds quantities or classes."""
    if not hasattr(estimator, "__sklearn_tags__"):
        return None
    return {"regressor": "regression", "classifier": "classification"}.get(get_tags(estimator).estimator_type)


def _select_complete_rows(dataset: Dataset, required_columns: Sequence[str]) -> tuple[Sample, list[str]]:
    """Return the rows with no missing value in `required_columns`, of which the target is first, and the notices."""
    all_rows = dataset.sample_rows(len(dataset))
    has_values = (pl.col(dataset.get_key(name)).is_not_null() for name in required_columns)
    is_complete = all_rows.table.select(pl.all_horizontal(has_values)).to_series().to_numpy()
    sample = all_rows.select_rows(is_complete).labelled
    if len(sample) < _MIN_ROWS or np.ptp(sample.y) == 0:
        raise LeaktightError(
            f"A score needs {_MIN_ROWS} or more rows, with two or more values of `{required_columns[0]}`. "
            f"The table has {format_count(len(sample), 'usable row')}."
        )
    notices = list(dataset.notices)
    if dropped_count := len(all_rows) - len(sample):
        notices.append(
            f"Dropped {format_count(dropped_count, 'row')} with missing values in {format_names(required_columns)}."
        )
    return sample, notices


def _find_groups(
    dataset: Dataset, sample: Sample, rules: Collection[str], available: Collection[str]
) -> tuple[tuple[Link, ...], IntArray]:
    """Return the links that join any rows of `sample`, and each row's connected component."""

    def should_enforce(link: Link) -> bool:
        # With a declared time column, an inferred entity recurs across folds as it will in production.
        may_recur = link.kind == "entity" and (dataset.time_column or set(link.columns) & set(available))
        return link.is_declared or (_RULE_BY_LINK_KIND[link.kind] in rules and not may_recur)

    candidates = filter(should_enforce, select_links(dataset))
    links = tuple(link for link in candidates if (link.label_rows(dataset, sample.row_ids) != sample.row_ids).any())
    groups = label_linked_rows(links, dataset, sample.row_ids)
    if np.ptp(groups) == 0:
        raise LeaktightError(
            f"All rows are linked into one group by {join_phrases(map(format_link, links))}, so no test set can be "
            "formed. Give fewer --group columns, or declare as --available an entity that the model will have seen in "
            "production."
        )
    return links, groups
