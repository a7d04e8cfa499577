"""Copies and transformations of the target are reported, and strong predictors are not."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers.audits import get_alarms, make_clean_table, run_audit

from leaktight.rules.target_in_features.matching import match_target
from leaktight.tables import load_dataset

EXPECTED_ALARMS = [("target-in-features", "leak", "z")]


@pytest.mark.parametrize("transform", [lambda y: y, lambda y: 1 - y, lambda y: y.map({0: "stay", 1: "go"})])
def test_relabelled_class_is_leak(transform):
    table = make_clean_table()
    assert get_alarms(run_audit(table.assign(z=transform(table.y)))) == EXPECTED_ALARMS


@pytest.mark.parametrize("transform", [lambda y: y * 1.2, np.cbrt, lambda y: -y, lambda y: pd.qcut(y, 5).astype(str)])
def test_rescaled_or_binned_target_is_leak(transform):
    table = make_clean_table(numbers=True)
    assert get_alarms(run_audit(table.assign(z=transform(table.y)))) == EXPECTED_ALARMS


def test_thresholded_source_of_label_is_leak():
    table = make_clean_table(numbers=True)
    assert get_alarms(run_audit(table.assign(z=table.y, y=table.y > 55))) == EXPECTED_ALARMS


def test_copy_with_few_errors_is_suspect():
    table = make_clean_table(4000)
    noisy_copy = table.y ^ (table.index < 5)
    assert get_alarms(run_audit(table.assign(z=noisy_copy))) == [("target-in-features", "suspect", "z")]


def test_naturally_separated_classes_pass():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    size = 7 * y + rng.normal(size=400)
    table = pd.DataFrame({"length": size, "width": size + rng.normal(size=400), "y": y})
    assert get_alarms(run_audit(table)) == []


def test_mostly_missing_copy_is_suspect():
    table = make_clean_table(numbers=True)
    report = run_audit(table.assign(z=table.y.where(table.index % 5 == 0)))
    assert get_alarms(report) == [("target-in-features", "suspect", "z")]


def test_strong_binary_cause_on_few_rows_passes():
    table = make_clean_table(36, numbers=True).assign(z=["old", "new"] * 18)
    table["y"] = 16 + 7 * (table.z == "new") + np.linspace(-3, 3, 36).round(1)
    assert get_alarms(run_audit(table)) == []


@pytest.mark.parametrize("is_regression", [False, True])
def test_vector_element_that_copies_target_is_leak(rng, is_regression):
    table = make_clean_table(numbers=is_regression)
    vectors = rng.normal(size=(len(table), 64))
    assert get_alarms(run_audit(table.assign(z=list(vectors)))) == []
    vectors[:, 37] = 2 * table.y - 1
    table["z"] = list(vectors)
    report = run_audit(table, cost=True)
    assert get_alarms(report) == EXPECTED_ALARMS
    assert "index 37" in report.findings[0].message
    assert report.findings[0].cost.leaky > report.findings[0].cost.honest
    assert "index 37" in report.render("html")
    assert get_alarms(run_audit(table, available="z")) == []


@pytest.mark.parametrize(("missing_fraction", "severity"), [(0.1, "leak"), (0.8, "suspect")])
def test_vector_element_with_missing_values_is_found(rng, missing_fraction, severity):
    table = make_clean_table()
    vectors = rng.normal(size=(len(table), 8))
    vectors[:, 3] = table.y
    table["z"] = [None if rng.random() < missing_fraction else vector for vector in vectors]
    assert get_alarms(run_audit(table)) == [("target-in-features", severity, "z")]


def test_ten_thousand_classes_need_no_dense_table(rng):
    labels = rng.permutation(20_000) % 10_000
    table = pd.DataFrame({"noise": rng.normal(size=len(labels)), "z": labels, "y": [f"c{label}" for label in labels]})
    dataset = load_dataset(table, target="y", task="multiclass")
    tracemalloc.start()
    matches = [match_target(dataset, column) for column in ("noise", "z")]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [match and match.is_exact for match in matches] == [None, True]
    assert peak_bytes < 50_000_000  # A table of levels by classes takes 800 MB.
