"""Degenerate tables give a report in every format, and no NumPy warning."""

import warnings

import numpy as np
import polars as pl
import pytest

import leaktight

ROW_COUNT = 90


def make_degenerate_features(generator, y):
    x, index = generator.normal(size=ROW_COUNT), np.arange(ROW_COUNT)
    return {
        "x": x,
        "constant": np.ones(ROW_COUNT),
        "all_missing": np.full(ROW_COUNT, np.nan),
        "single_value": np.where(index == 3, 1.0, np.nan),
        "train_only": np.where(index < 60, generator.normal(size=ROW_COUNT), np.nan),
        "test_only": np.where(index >= 60, generator.normal(size=ROW_COUNT), np.nan),
        "one_class_only": np.where(y == y[0], x, np.nan),
        "infinite": np.where(index % 7, generator.normal(size=ROW_COUNT), np.inf),
        "huge": generator.normal(size=ROW_COUNT) * 1e307,
        "tiny": generator.normal(size=ROW_COUNT) * 1e-310,
        "collinear": 2 * x,
        "counter": index,
        "constant_date": np.full(ROW_COUNT, np.datetime64("2020-01-01", "D")),
    }


TARGETS = {
    "binary": lambda noise: 1 * (noise > 0),
    "one_positive": lambda noise: 1 * (noise == noise.max()),
    "constant_in_test": lambda noise: 1 * ((noise > 0) & (np.arange(ROW_COUNT) < 60)),
    "multiclass": lambda noise: np.digitize(noise, [-0.5, 0.5, 2]),
    "regression": lambda noise: noise,
    "huge": lambda noise: noise * 1e300,
    "mostly_zero": lambda noise: np.where(noise > 1.5, noise, 0),
}


@pytest.mark.parametrize("test_size", [None, 2, 30])
@pytest.mark.parametrize("target_name", TARGETS)
def test_audit_emits_no_warning(target_name, test_size):
    generator = np.random.default_rng(0)
    y = TARGETS[target_name](generator.normal(size=ROW_COUNT))
    table = pl.DataFrame(make_degenerate_features(generator, y) | {"y": y})
    if test_size == 30:
        table = table.with_columns(target_copy=pl.col("y"))
    train, test = (table[:-test_size], table[-test_size:]) if test_size else (table, None)
    task = "regression" if y.dtype.kind == "f" else None
    with warnings.catch_warnings(record=True, action="always") as caught:
        report = leaktight.audit(train, test=test, target="y", task=task)
        for style in report.formats:
            report.render(style)
    assert [f"{w.filename}:{w.lineno}: {w.message}" for w in caught] == []
