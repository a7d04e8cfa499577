import json

import numpy as np
import pandas as pd
import pytest
from helpers.cli import run_cli
from helpers.synthetic_tables import make_customer_table, make_noise_table, make_sales_panel, make_subject_table
from sklearn.neighbors import KNeighborsClassifier

from leaktight import LeaktightError, experiment
from leaktight.core import get_rules


@pytest.fixture(scope="module")
def customer_experiment():
    return experiment(make_customer_table(400), target="left", model="forest", repeats=2)


def test_every_leak_is_injected_and_scored(customer_experiment):
    runs = customer_experiment.to_dict()["runs"]
    assert len(runs) == 17
    for run in runs:
        assert run["scores"].keys() == {"accuracy", "f1", "roc_auc"}
        assert run["scores"]["roc_auc"]["std"] is not None


def test_copied_rows_inflate_forest_and_moved_rows_shrink_test_set(customer_experiment):
    leaks = ("clean", "copied-25", "copied-50", "copied-90", "scored-on-training")
    accuracy = [customer_experiment[leak].mean("accuracy") for leak in leaks]
    assert accuracy == sorted(set(accuracy))
    assert customer_experiment["copied-90"].test_rows == customer_experiment["clean"].test_rows == 80
    assert customer_experiment["moved-90"].test_rows == 8
    for leak in ("duplicates", "target-feature"):
        assert customer_experiment[leak].mean("accuracy") > accuracy[0] + 0.1
    assert customer_experiment["tuned-on-test"].mean("accuracy") >= accuracy[0]


def test_only_leaks_visible_in_data_are_audited(customer_experiment):
    for leak in (
        "copied-25",
        "duplicates",
        "scaling",
        "imputing",
        "target-encoding",
        "oversampling",
    ):
        assert customer_experiment[leak].caught, leak
    for leak in ("clean", "moved-50", "selection", "scored-on-training", "tuned-on-test"):
        assert customer_experiment[leak].caught is None
    assert "caught" in customer_experiment.render("markdown")
    assert "<svg" in customer_experiment.render("html")


def test_selection_before_split_inflates_noise_score():
    result = experiment(
        make_noise_table(120, 2000), target="y", model="logistic", repeats=2, audit=False, skip=get_rules()
    )
    assert result["selection"].mean("roc_auc") > 0.85 > 0.65 > result["clean"].mean("roc_auc")
    assert result["imputing"].skipped == "no number is missing"
    assert result["oversampling"].skipped == "the classes are balanced"


def test_smote_before_split_inflates_noise_score():
    table = make_noise_table(200, 100, positive=0.15)
    result = experiment(table, target="y", model="logistic", repeats=3, audit=False)
    assert result["oversampling"].mean("roc_auc") > 0.85 > 0.65 > result["clean"].mean("roc_auc")


def test_entity_overlap_is_injected_and_detected():
    result = experiment(make_subject_table(), target="y", model=KNeighborsClassifier(), repeats=1)
    assert result["split-entities"].mean("roc_auc") > 0.95 > 0.8 > result["clean"].mean("roc_auc")
    assert result["split-entities"].caught


def test_command_injects_shuffled_time_series(tmp_path):
    make_sales_panel(1, 400).drop(columns="store").to_csv(path := tmp_path / "sales.csv", index=False)
    options = [
        "--time",
        "day",
        "--ignore",
        "earlier",
        "--repeats",
        "2",
        "--no-audit",
        "--jobs",
        "1",
    ]
    process = run_cli("experiment", path, "--target", "sold", *options, "--format", "json")
    assert process.returncode == 0, process.stderr
    runs = {run["leak"]: run for run in json.loads(process.stdout)["runs"]}
    clean, shuffled = runs["clean"]["scores"], runs["shuffled-time"]["scores"]
    assert shuffled["r2"]["mean"] > clean["r2"]["mean"] + 0.3
    assert shuffled["mae"]["mean"] < clean["mae"]["mean"]
    assert clean["mae"]["std"] > 0
    assert runs["oversampling"]["skipped"] == "the target has no classes"


def test_zero_repeats_raises():
    with pytest.raises(LeaktightError, match="repeats=0"):
        experiment(make_noise_table(60, 3), target="y", repeats=0)


def test_scaling_before_split_includes_dates():
    table = make_noise_table(300, 2)
    days = pd.to_timedelta(np.random.default_rng(5).integers(0, 900, 300), "D")
    table = table.assign(y=table["x0"] + table["x1"] > 0, at=pd.Timestamp("2021-01-01") + days)
    options = {"available": ["x0", "x1"], "repeats": 1, "audit": False}
    runs = experiment(table, target="y", model="logistic", **options)
    assert runs["scaling"].mean("roc_auc") == pytest.approx(runs["clean"].mean("roc_auc"), abs=0.01)
