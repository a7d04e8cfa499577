"""Whether a model's features contain its target."""

from dataclasses import dataclass

from leaktight.dataflow import LineageStep, TransformFitEvent, TransformKind
from leaktight.linter.domain.frame import POSITIONAL_PREFIX, AbstractFrame
from leaktight.linter.domain.lineage import Lineage, LineageFlag


@dataclass(frozen=True)
class TargetComparison:
    steps: frozenset[LineageStep]  # The steps of the features.
    target_features: tuple[str, ...] = ()  # The features that share an origin column with the target.
    has_exact_target: bool = True  # One of `target_features` holds all the information of the target.


def compare_with_target(features: AbstractFrame, labels: AbstractFrame | None) -> TargetComparison:
    steps = features.lineage.steps
    if labels is None:
        return TargetComparison(steps)
    target = labels.lineage
    if features.has_unknown_selection:  # Assume that the selection excludes the labels.
        label_steps = {step for step in target.steps if not isinstance(step, TransformFitEvent)}
        remaining = features.drop_columns(labels.column_names) if features.rows == labels.rows else features
        return TargetComparison(remaining.lineage.steps - label_steps)
    if labels.column_name is None or target.sole_origin_column is None or labels.rows != features.rows:
        return TargetComparison(steps)
    if labels.column_name.startswith(POSITIONAL_PREFIX) and target.has_flag(LineageFlag.COARSENED):
        return TargetComparison(steps)  # Labels such as `X[:, 0] > 0` define a synthetic problem.

    def is_equivalent(lineage: Lineage) -> bool:
        is_coarsened = lineage.has_flag(LineageFlag.COARSENED) or target.has_flag(LineageFlag.COARSENED)
        return lineage.sole_origin_column == target.sole_origin_column and not is_coarsened

    derived = _find_derived_columns(features, labels)
    window_steps = frozenset(step for lineage in derived.values() for step in lineage.windows)
    names = sorted(name for name, lineage in derived.items() if not lineage.windows)
    has_exact_target = any(name == labels.column_name or is_equivalent(derived[name]) for name in names)
    return TargetComparison(steps | window_steps, tuple(names), has_exact_target)


def _find_derived_columns(features: AbstractFrame, labels: AbstractFrame) -> dict[str, Lineage]:
    """Return the columns of `features` that were computed from the same row's label."""
    columns, target_columns = dict(features.columns), labels.column_names
    if features.other_columns is not None:
        for name in (target_columns & features.source_columns) - features.dropped_columns:
            # After `get_dummies`, the target is dropped under suffixed names.
            if not any(dropped.startswith(f"{name}_") for dropped in features.dropped_columns):
                columns[name] = features.get_column(name)
    if labels.column_name in columns and columns[labels.column_name].constants and not labels.lineage.constants:
        del columns[labels.column_name]  # The target column has since been overwritten with a constant.
    # A leave-one-out encoding has the target as an origin column only because it subtracts the row's own label.
    return {
        name: lineage
        for name, lineage in columns.items()
        if lineage.origin_columns & target_columns and not _is_target_encoding(lineage, target_columns)
    }


def find_label_only_steps(
    features: AbstractFrame, target_columns: frozenset[str], label_steps: frozenset[LineageStep]
) -> set[LineageStep]:
    """Return those `label_steps` that reach `features` only through a target encoding."""
    encoding_steps: set[LineageStep] = set()
    other_steps = set(features.other_columns.steps if features.other_columns else ())
    for lineage in features.columns.values() if label_steps else ():
        (encoding_steps if _is_target_encoding(lineage, target_columns) else other_steps).update(lineage.steps)
    return (encoding_steps - other_steps) & label_steps


def _is_target_encoding(lineage: Lineage, target_columns: frozenset[str]) -> bool:
    fits = lineage.transform_fits
    return any(step.kind is TransformKind.GROUP_STATISTIC and step.columns & target_columns for step in fits)
