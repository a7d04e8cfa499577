"""Fixtures that the tests of several rules share."""

import numpy as np
import pytest

import leaktight

SCRIPT_HEADER = """\
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score, train_test_split

table = pd.read_csv("table.csv")
"""


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def lint_lines(tmp_path):
    """Return a function that lints lines after `SCRIPT_HEADER`, and lists (rule, severity, statement) per finding."""

    def lint_script(*lines):
        path = tmp_path / "script.py"
        path.write_text(SCRIPT_HEADER + "\n".join(lines) + "\n", "utf-8")
        return [(finding.rule, finding.severity, finding.statement) for finding in leaktight.lint(path).findings]

    return lint_script
