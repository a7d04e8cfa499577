"""Targets with thousands of classes are audited in bounded memory."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from leaktight.modeling import ReferenceModel
from leaktight.tables import load_dataset

AUDIT_PROGRAM = """
import resource, numpy as np, polars as pl, leaktight
generator = np.random.default_rng(0)
labels = np.arange(12_000) % 2400
table = pl.DataFrame(generator.normal(size=(len(labels), 3)))
table = table.with_columns(y=pl.Series(generator.permutation(labels)).cast(str) + "c")
assert leaktight.audit(table, target="y").score.honest < 0.55
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.parametrize("model_name", ["boosting", "forest"])
def test_embedding_forest_is_as_accurate_as_classification_forest(model_name):
    generator = np.random.default_rng(0)
    labels = generator.permutation(1500) % 150
    features = generator.normal(size=(150, 4))[labels] + 0.25 * generator.normal(size=(1500, 4))
    table = pl.DataFrame(features).with_columns(y=pl.Series([f"c{label}" for label in labels]))
    dataset = load_dataset(table, target="y")
    train, test, y = np.arange(1000), np.arange(1000, 1500), dataset.sample.y
    predicted = ReferenceModel(model_name).fit_predict(dataset.sample, dataset.features, (train, test))
    reference = ExtraTreesClassifier(40, min_samples_leaf=2, random_state=0)
    expected = reference.fit(features[train], y[train]).score(features[test], y[test])
    assert predicted.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.mean(predicted.argmax(axis=1) == y[test]) == pytest.approx(expected, abs=0.06)


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes only on Linux")
def test_audit_of_2400_classes_uses_under_1500_megabytes():
    output = subprocess.check_output([sys.executable, "-c", AUDIT_PROGRAM], text=True)
    assert int(output) < 1_500_000
