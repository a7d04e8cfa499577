"""What must hold for any table."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers.audits import get_alarms, make_clean_table, run_audit, split_randomly

import leaktight


@pytest.fixture(scope="module")
def leaky_split():
    table = make_clean_table()
    train, test = split_randomly(table.assign(z=np.where(table.y & (table.d > 0), table.c, np.nan)))
    return train, pd.concat([test, train.head(30)])


EXPECTED_ALARMS = [("duplicate-rows", "leak"), ("giveaway-feature", "suspect", "z")]


def test_report_is_invariant_to_column_order(leaky_split):
    original = run_audit(leaky_split, cost=True)
    reversed_order = run_audit(tuple(partition[partition.columns[::-1]] for partition in leaky_split), cost=True)
    assert get_alarms(original) == get_alarms(reversed_order) == EXPECTED_ALARMS
    assert original.score == reversed_order.score


def test_alarms_are_invariant_to_column_names(leaky_split):
    names = {"a": "id", "b": "target_leak", "c": "date", "colour": "patient_id", "z": "age"}
    renamed = run_audit(tuple(partition.rename(columns=names) for partition in leaky_split))
    assert get_alarms(renamed) == [EXPECTED_ALARMS[0], ("giveaway-feature", "suspect", "age")]


@pytest.mark.parametrize("encode_label", [bool, float, {0: "yes", 1: "no"}.get])
def test_alarms_are_invariant_to_label_encoding(leaky_split, encode_label):
    assert (
        get_alarms(run_audit(tuple(partition.assign(y=partition.y.map(encode_label)) for partition in leaky_split)))
        == EXPECTED_ALARMS
    )


@pytest.mark.parametrize("convert_frame", [pl.from_pandas, pa.Table.from_pandas])
def test_alarms_are_invariant_to_frame_library(leaky_split, convert_frame):
    assert (
        get_alarms(run_audit(tuple(convert_frame(partition.reset_index(drop=True)) for partition in leaky_split)))
        == EXPECTED_ALARMS
    )


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".csv", pl.DataFrame.write_csv),
        (".parquet", pl.DataFrame.write_parquet),
        (".arrow", pl.DataFrame.write_ipc),
        (".jsonl", pl.DataFrame.write_ndjson),
        (".xlsx", pl.DataFrame.write_excel),
    ],
)
def test_alarms_are_invariant_to_file_format(leaky_split, tmp_path, suffix, write):
    paths = tuple(tmp_path / f"{name}{suffix}" for name in ("train", "test"))
    for partition, path in zip(leaky_split, paths, strict=True):
        write(pl.from_pandas(partition), path)
    assert get_alarms(run_audit(paths)) == EXPECTED_ALARMS


def test_array_input_gives_same_rules(leaky_split):
    train, test = ((partition[["a", "b", "z"]].to_numpy(), partition.y.to_numpy()) for partition in leaky_split)
    report = leaktight.audit(train[0], target=train[1], test=test, cost=False)
    assert [alarm[0] for alarm in get_alarms(report)] == [alarm[0] for alarm in EXPECTED_ALARMS]


def make_irregular_column(generator, row_count):
    counts = generator.integers(generator.choice([1, 2, 3, 12, 100]), size=row_count)
    values = [
        counts,
        counts * 1e300,
        np.arange(row_count),
        generator.normal(size=row_count),
        np.where(counts, 0, np.inf),
        generator.lognormal(0, 20, row_count),
        np.char.add("v", counts.astype(str)),
        [f"id_{index}" for index in generator.permutation(row_count)],
        [" ".join(map(str, generator.integers(30, size=5))) + " words" for _ in range(row_count)],
        pd.Timestamp("2020") + pd.to_timedelta(counts, "D"),
    ][generator.integers(10)]
    return pd.Series(values).mask(generator.random(row_count) < generator.choice([0, 0, 0, 0.1, 0.9, 1]))


@pytest.mark.parametrize("seed", range(40))
def test_irregular_table_raises_no_internal_error(seed):
    generator = np.random.default_rng(seed)
    row_count = generator.choice([3, 8, 30, 120, 400])
    table = pd.DataFrame(
        {f"x{index}": make_irregular_column(generator, row_count) for index in range(generator.integers(1, 7))}
    )
    table["y"] = make_irregular_column(generator, row_count) if seed % 2 else generator.integers(3, size=row_count)
    table = table.sample(frac=1, replace=seed % 3 == 0, random_state=seed)
    with suppress(leaktight.LeaktightError):
        report = run_audit(table, cost=True) if seed % 4 else leaktight.audit(table, target="y")
        assert json.loads(report.render("json"))["schema_version"] == 1
        assert report.render("html").lower().startswith("<!doctype html>")
