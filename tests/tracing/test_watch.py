import numpy as np
import pytest
from sklearn.linear_model import Ridge

import leaktight


def subtract_mean(rows, reference_rows):
    return rows - reference_rows.mean(axis=0)


def train_model(uses_test_rows):
    features = np.random.default_rng(0).normal(size=(80, 3))
    labels = np.random.default_rng(1).normal(size=80)
    features = subtract_mean(features, features if uses_test_rows else features[:60])
    return Ridge().fit(features[:60], labels[:60]).score(features[60:], labels[60:])


def test_leak_raises_and_original_code_is_restored():
    code = subtract_mean.__code__

    with pytest.raises(leaktight.LeakageError, match=r"reference_rows\.mean\(axis=0\)"):
        leaktight.watch(train_model)(uses_test_rows=True)

    assert subtract_mean.__code__ is code


def test_clean_call_returns_value_and_stores_report():
    traced_function = leaktight.watch(train_model)

    assert traced_function(False) == traced_function(False) == train_model(False)
    assert [evaluation["scored_rows"] for evaluation in traced_function.report.details["evaluations"]] == [20]


def test_fail_on_never_prints_report(capsys):
    assert leaktight.watch(fail_on="never")(train_model)(True) == train_model(True)
    assert "fitted-before-split" in capsys.readouterr().err


def test_call_without_evaluation_raises():
    with pytest.raises(leaktight.LeakageError, match="No model was fitted"):
        leaktight.watch(subtract_mean)(np.ones(3), np.ones(3))


@leaktight.watch
def test_decorated_test_keeps_fixtures_and_assertion_rewriting(tmp_path):
    score = train_model(uses_test_rows=False)

    with pytest.raises(AssertionError, match=r"assert -?\d.* > 1"):
        assert score > 1
    assert tmp_path.is_dir()
