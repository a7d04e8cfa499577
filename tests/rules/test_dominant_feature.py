"""A feature with most of the permutation importance gets a note."""

import pytest

from leaktight.core import Score
from leaktight.rules.context import AuditOptions, ScoreContext
from leaktight.rules.dominant_feature import check_feature_importances

DOMINATED = {"a": 0.8, "b": 0.15, "c": 0.05}


def get_noted_columns(importances, interval=(0.7, 0.8), flagged=(), available=()):
    score = Score("roc_auc", None, sum(interval) / 2, interval, 0.5)
    context = ScoreContext(score, AuditOptions(available=available), frozenset(flagged), lambda: importances)
    return [finding.columns for finding in check_feature_importances(context)]


def test_dominant_feature_gets_note():
    assert get_noted_columns(DOMINATED) == [("a",)]


@pytest.mark.parametrize("importances", [{"a": 0.7, "b": 0.2, "c": 0.1}, {"a": 0.95, "b": 0.05}])
def test_moderate_importance_or_two_features_pass(importances):
    assert get_noted_columns(importances) == []


@pytest.mark.parametrize("options", [{"flagged": ("a",)}, {"available": ("a",)}, {"interval": (0.45, 0.6)}])
def test_flagged_feature_available_feature_and_chance_level_model_pass(options):
    assert get_noted_columns(DOMINATED, **options) == []
