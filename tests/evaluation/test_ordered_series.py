"""An ordered series has no time column, and its adjacent rows are correlated."""

import numpy as np
import pandas as pd
import pytest

import leaktight
from leaktight import holdout


@pytest.fixture(scope="module")
def series_table():
    """The target drifts independently of the features, so the honest score is near chance."""
    rng = np.random.default_rng(0)
    walks = {name: np.convolve(rng.normal(size=1059), np.ones(60), "valid") for name in "abcdey"}
    return pd.DataFrame(walks).assign(y=lambda table: table["y"] > 0)


def test_evaluate_orders_folds_by_row(series_table):
    result = leaktight.evaluate(series_table, target="y")
    assert result.score.honest < 0.7 < 0.85 < result.score.leaky
    assert "in the order of the rows" in result.remarks[0]


def test_split_tests_on_last_rows(series_table):
    assert leaktight.split(series_table, target="y").test.equals(series_table[800:])
    assert leaktight.split(series_table, target="y", skip="time-overlap").test.index.min() < 100


def test_seal_holds_out_last_rows(series_table, tmp_path):
    sealed = holdout.seal(series_table, target="y", out=tmp_path / "out", vault=tmp_path / "vault")
    assert pd.read_parquet(sealed.train)["a"].tolist() == series_table["a"][:700].tolist()
