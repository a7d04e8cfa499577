"""The honest score is compared with a perfect score and with the expected score."""

import pytest

from leaktight.core import Score
from leaktight.rules.context import AuditOptions, ScoreContext
from leaktight.rules.too_good import check_honest_score


def get_severities(metric, honest, baseline, expected_score=None):
    score = Score(metric, None, honest, (honest - 0.02, honest + 0.02), baseline)
    context = ScoreContext(score, AuditOptions(expected_score=expected_score), frozenset(), dict)
    return [finding.severity for finding in check_honest_score(context)]


@pytest.mark.parametrize(
    ("metric", "honest", "baseline", "expected"),
    [
        ("roc_auc", 0.995, 0.5, ["note"]),
        ("roc_auc", 0.98, 0.5, []),
        ("accuracy", 0.995, 0.5, ["note"]),
        ("accuracy", 0.995, 0.99, []),
        ("accuracy", 1.0, 0.99, ["note"]),
        ("rmse", 0.5, 10, ["note"]),
        ("rmse", 2, 10, []),
    ],
)
def test_near_perfect_score_gets_note(metric, honest, baseline, expected):
    assert get_severities(metric, honest, baseline) == expected


@pytest.mark.parametrize(
    ("metric", "expected_score", "expected"),
    [("roc_auc", 0.7, ["suspect"]), ("roc_auc", 0.79, []), ("rmse", 0.9, ["suspect"]), ("rmse", 0.7, [])],
)
def test_confidence_interval_better_than_expected_score_is_suspect(metric, expected_score, expected):
    assert get_severities(metric, 0.8, 0.5 if metric == "roc_auc" else 2, expected_score) == expected
