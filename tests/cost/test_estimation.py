"""Scores and folds under each kind of mitigation, compared with scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error

from leaktight.core import Finding
from leaktight.cost import Detection, Mitigation, MitigationScorer, estimate_costs
from leaktight.linkage import Link
from leaktight.modeling import Metric, ReferenceModel, resolve_model
from leaktight.tables import load_dataset

ROW_COUNT, TRAIN_ROW_COUNT = 400, 300


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    signal, noise, error, large_error = rng.normal(size=(4, ROW_COUNT))
    y = signal + noise
    return pd.DataFrame({"signal": signal, "copy": y + error / 50, "proxy": y + large_error / 2, "y": y})


def build_scorer(table, model, mitigations):
    dataset = load_dataset(table[:TRAIN_ROW_COUNT], test=table[TRAIN_ROW_COUNT:], target="y")
    return MitigationScorer(dataset, model, mitigations, [])


def estimate_mae_costs(table, model, mitigations):
    detections = [Detection(Finding("example", "leak", "Message.", "Fix."), mitigation) for mitigation in mitigations]
    score, detections = estimate_costs(build_scorer(table, model, mitigations), detections, Metric("mae"))
    return score, [detection.finding for detection in detections]


def compute_expected_mae(table, features, estimator, first_row=0):
    train, test = table[first_row:TRAIN_ROW_COUNT], table[TRAIN_ROW_COUNT:]
    return mean_absolute_error(test.y, estimator.fit(train[features], train.y).predict(test[features]))


def test_each_cost_is_measured_with_all_other_leaks_mitigated(table):
    mitigations = [Mitigation(drop_columns=(name,)) for name in ("copy", "proxy")]
    score, findings = estimate_mae_costs(table, ReferenceModel("linear"), mitigations)
    feature_sets = ["signal"], ["signal", "copy"], ["signal", "proxy"], ["signal", "copy", "proxy"]
    expected = [compute_expected_mae(table, features, LinearRegression()) for features in feature_sets]
    actual = [score.honest, *(finding.cost.leaky for finding in findings), score.leaky]
    assert actual == pytest.approx(expected, abs=0.005)  # The built-in model has a small ridge penalty.
    assert score.baseline == pytest.approx(compute_expected_mae(table, ["signal"], DummyRegressor()))
    for cost in (finding.cost for finding in findings):
        assert cost.interval[0] < cost.leaky - cost.honest < cost.interval[1] < 0


def test_dropped_rows_are_excluded_from_training(table):
    model = resolve_model(LinearRegression, 0)
    score, _ = estimate_mae_costs(table[["signal", "y"]], model, [Mitigation(drop_rows=np.arange(250))])
    assert score.honest == pytest.approx(compute_expected_mae(table, ["signal"], LinearRegression(), first_row=250))


def test_mitigation_without_effect_has_zero_cost_and_interval(table):
    _, (finding,) = estimate_mae_costs(
        table, ReferenceModel("linear"), [Mitigation(refit=lambda sample, train: sample)]
    )
    assert finding.cost.interval == (0, 0)


@pytest.mark.parametrize(
    ("mitigation", "reason"),
    [
        (Mitigation(no_cost_reason="the raw data is absent"), "the raw data is absent"),
        (Mitigation(drop_rows=np.arange(TRAIN_ROW_COUNT, ROW_COUNT)), "too few rows are left to score"),
    ],
)
def test_unmeasurable_leak_has_reason_instead_of_cost(table, mitigation, reason):
    _, (finding,) = estimate_mae_costs(table, ReferenceModel("linear"), [mitigation])
    assert (finding.cost, finding.cost_reason) == (None, reason)


@pytest.mark.parametrize(("user_count", "tested_row_count"), [(390, 100), (40, ROW_COUNT)], ids=["purged", "regrouped"])
def test_grouped_folds_share_no_entity(table, user_count, tested_row_count):
    users, mitigations = np.arange(ROW_COUNT) % user_count, [Mitigation(group_by=Link("entity", ("user",)))]
    folds = build_scorer(table.assign(user=users), ReferenceModel(), mitigations).make_folds(mitigations)
    assert sum(len(test) for _, test in folds) == tested_row_count
    assert all(set(users[train]).isdisjoint(users[test]) for train, test in folds)


@pytest.mark.parametrize("user_count", [ROW_COUNT, 40])
def test_chronological_folds_train_on_past_of_other_entities(table, user_count):
    times, users = np.random.default_rng(0).integers(50, size=ROW_COUNT), np.arange(ROW_COUNT) % user_count
    mitigations = [Mitigation(order_by="time"), Mitigation(group_by=Link("entity", ("user",)))]
    folds = build_scorer(table.assign(time=times, user=users), ReferenceModel(), mitigations).make_folds(mitigations)
    assert sum(len(test) for _, test in folds) == pytest.approx(100, abs=15)
    for train, test in folds:
        assert times[train].max() < times[test].min()
        assert set(users[train]).isdisjoint(users[test])
