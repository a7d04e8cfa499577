"""Detect missing values that were imputed with the mean or median of the row's own class."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from leaktight.rules.common.preprocessing.imputation import STRATEGIES, get_severity, summarize_groups
from leaktight.rules.common.preprocessing.point_masses import PointMass, find_point_masses
from leaktight.rules.common.preprocessing.signatures import FitScope, PreprocessingSignature, compute_joint_neg_log_p
from leaktight.stats.significance import compute_binomial_neg_log_p, compute_significance_threshold
from leaktight.tables import TRAIN, Dataset, IntArray, Sample

_MAX_OTHER_CLASS_RATIO = 0.3  # Observed over expected rows of other classes. Some hold the value naturally.


def find_target_imputation(dataset: Dataset) -> PreprocessingSignature | None:
    """Return the signature of per-class imputation. It leaks the target even if it was fitted on training rows."""
    if dataset.target is None or not dataset.target.has_classes:
        return None
    all_rows, sample = FitScope(dataset), dataset.sample
    masses = find_point_masses(all_rows.numeric_features, all_rows)
    # A column's minimum, such as an amount of 0, is a default value. It is the median of any class that mostly has it.
    masses = [mass for mass in masses if mass.value > np.nanmin(sample.get_values(mass.column))]
    class_masses = [mass for mass in masses if dataset.target.name in mass.group_columns]
    if not (predictive_masses := [mass for mass in class_masses if _is_predictive_of_class(mass, sample)]):
        return None
    for strategy, scope in product(STRATEGIES, (all_rows, FitScope(dataset, (TRAIN,)))):
        matches = [summary for summary in summarize_groups(class_masses, scope) if summary.is_match(strategy)]
        confirmed_matches = [summary for summary in matches if summary.mass in predictive_masses]
        p_values = {summary.mass.key: summary.compute_match_p_value(strategy) for summary in confirmed_matches}
        if not (severity := get_severity(compute_joint_neg_log_p(p_values.values(), len(predictive_masses)))):
            continue
        # One confirmed point mass implicates the other matches, which may be too small to be significant alone.
        columns = tuple(dict.fromkeys(match.mass.column for match in matches))
        imputed_values = [mass.key for mass in masses if mass.column in columns]
        imputed_values += [(column, mode) for column in columns for mode in _iter_class_modes(sample, column)]
        example = confirmed_matches[0].mass
        return PreprocessingSignature(
            columns,
            f"imputed with the {strategy} per `{dataset.target.name}`",
            f"{example.fraction:.1%} of `{example.column}` is {example.value:.7g}, the {strategy} of one class",
            severity,
            {"step": f"filled with the {strategy}", "by_target": True},
            partial(_restore_missing_values, imputed_values),
        )
    return None


def _is_predictive_of_class(mass: PointMass, sample: Sample) -> bool:
    labels = sample.y[sample.get_values(mass.column) == mass.value]
    classes, counts = np.unique(labels, return_counts=True)
    base_rate = np.mean(sample.y == classes[counts.argmax()])
    is_pure = len(labels) - counts.max() <= _MAX_OTHER_CLASS_RATIO * (1 - base_rate) * len(labels)
    neg_log_p = compute_binomial_neg_log_p(counts.max(), len(labels), base_rate)
    return bool(is_pure and neg_log_p >= compute_significance_threshold(1))


def _iter_class_modes(sample: Sample, column: str) -> Iterator[float]:
    """Yield each class's most frequent value. A small class's imputed value is no peak next to a large class's."""
    for label in np.unique(sample.labelled.y):
        values, counts = np.unique(sample.get_values(column)[sample.y == label], return_counts=True)
        yield float(values[counts.argmax()])


def _restore_missing_values(imputed_values: list[tuple[str, float]], sample: Sample, _: IntArray) -> Sample:
    restored = {column: sample.get_values(column).copy() for column, _value in imputed_values}
    for column, value in imputed_values:
        restored[column][restored[column] == value] = np.nan
    return sample.with_values(restored)
