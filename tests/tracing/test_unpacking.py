"""Provenance through `*` and `**` unpacking."""

import pytest

import leaktight

SCRIPT = """
from collections import UserDict
from types import MappingProxyType

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

generator = np.random.default_rng(0)
labels = generator.integers(2, size=100)
scaled = StandardScaler().fit_transform(generator.normal(size=(100, 3)))
features = np.array({rows})
X_train, X_test, y_train, y_test = train_test_split(features, labels, **{mapping_type}(dict(random_state=0)))
LogisticRegression().fit(X_train, y_train).score(X_test, y_test)
"""


@pytest.mark.parametrize(
    ("rows", "mapping_type"),
    [
        ("scaled", "frozendict"),
        ("scaled", "MappingProxyType"),
        ("scaled", "UserDict"),
        ("[*scaled]", "dict"),
        ("(*scaled,)", "dict"),
        ("[*scaled[:50], *scaled[50:]]", "dict"),
        ("[*block for block in (scaled[:50], scaled[50:])]", "dict"),
    ],
)
def test_leak_is_reported_through_unpacking(tmp_path, rows, mapping_type):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT.format(rows=rows, mapping_type=mapping_type))

    report = leaktight.run(script, cost=False)

    assert report.details["faults"] == []
    assert [finding.rule for finding in report.findings] == ["fitted-before-split"]
