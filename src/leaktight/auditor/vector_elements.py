"""Target leakage in single elements of vector columns, which most of the audit's rules treat as one value."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from leaktight.auditor.alarms import find_alarms
from leaktight.core import Finding
from leaktight.rules import giveaway_feature, target_in_features
from leaktight.rules.common.vector_elements import select_predictive_elements
from leaktight.tables import Dataset, load_dataset

_ELEMENT_RULES = frozenset({target_in_features.RULE.name, giveaway_feature.RULE.name})


def find_vector_element_alarms(
    dataset: Dataset, rule_names: Collection[str], available: Sequence[str]
) -> list[Finding]:
    """Screen the elements of vector features as scalar features. A finding's `columns` name the vector column.

    Exclude from `dataset` the features that `find_alarms` flagged, or a copy of the target is reported twice.
    """
    vector_columns = [name for name in dataset.features if dataset.columns[name].kind == "vector"]
    element_rules = _ELEMENT_RULES.intersection(rule_names)
    if not (vector_columns and element_rules):
        return []
    sample, parent_columns, elements = dataset.sample.labelled, {}, {}
    for name in (name for name in vector_columns if name not in available):
        matrix = sample.get_values(name).T
        for index in select_predictive_elements(sample, name, dataset.seed):
            parent_columns[f"{name}[{index}]"], elements[f"{name}[{index}]"] = name, matrix[index]
    if not elements:
        return []
    assert dataset.target is not None
    scalar_columns = [name for name in dataset.features if name not in vector_columns]
    table = pl.DataFrame(sample.to_named_frame([*scalar_columns, dataset.target.name]).to_dict() | elements)
    expanded = load_dataset(table, target=dataset.target.name, task=dataset.target.task, seed=dataset.seed)
    findings = []
    for finding in find_alarms(expanded, element_rules, [name for name in available if name in scalar_columns]):
        if parents := [parent_columns[name] for name in finding.columns if name in parent_columns]:
            findings.append(replace(finding, columns=tuple(dict.fromkeys(parents))))
    return findings
