from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leaktight
from leaktight.tables import load_dataset

LABELS = np.random.default_rng(0).integers(0, 2, 300).tolist()
ENCODERS = {
    "list": lambda index, label: ["late"] * label,
    "list_with_ids": lambda index, label: [f"a{index}", "late" if label else "paid", f"b{index}"],
    "ragged_numbers": lambda index, label: [index / 7] * (1 + index % 3) + [float(label)],
    "struct": lambda index, label: {"id": index, "state": {"late": bool(label), "raw": b"\xff"}},
    "list_of_structs": lambda index, label: [{"id": index, "state": "ab"[label]}],
    "list_of_lists": lambda index, label: [[f"a{index}"], ["ab"[label], f"b{index}"]],
}


@dataclass(slots=True)
class Outcome:
    key: int
    value: object


SENTINELS = (object(), object())
OBJECT_ENCODERS = {
    "attributes": lambda index, label: SimpleNamespace(key=index, label=label),
    "nested_slots": lambda index, label: Outcome(index, Outcome(index, label)),
    "sentinels": lambda index, label: SENTINELS[label],
    "mixed_dict": lambda index, label: {"id": [index, "a"], "late": label},
    "mixed_set": lambda index, label: frozenset({index + 2, "ab"[label]}),
    "object_or_none": lambda index, label: Outcome(index, "late") if label else None,
}


def make_object_frame(encode):
    values = [encode(index, label) for index, label in enumerate(LABELS)]
    return pd.DataFrame({"x": np.random.default_rng(1).normal(size=len(LABELS)), "extra": values, "y": LABELS})


@pytest.mark.parametrize("name", OBJECT_ENCODERS)
def test_audit_reports_python_objects_that_copy_target(name):
    report = leaktight.audit(make_object_frame(OBJECT_ENCODERS[name]), target="y", cost=False)
    assert report.exit_code == 1
    assert all(column.startswith("extra") for finding in report.failing for column in finding.columns)


def test_audit_reports_polars_object_column_that_copies_target():
    objects = pl.Series([Outcome(index, label) for index, label in enumerate(LABELS)], dtype=pl.Object)
    report = leaktight.audit(pl.DataFrame({"extra": objects, "y": LABELS}), target="y", cost=False)
    assert ("extra[value]",) in [finding.columns for finding in report.failing]


def test_audit_passes_uninformative_objects_with_reference_cycle():
    def make_node(index, _label):
        node = Outcome(index % 3, None)
        node.value = node
        return node

    assert leaktight.audit(make_object_frame(make_node), target="y", cost=False).exit_code == 0


def test_distinct_opaque_objects_remain_unreadable():
    dataset = load_dataset(make_object_frame(lambda *_: object()), target="y", decode_dates_and_nested=True)
    assert list(dataset.unreadable_columns) == ["extra"]


def make_table(encode):
    noise = np.random.default_rng(1).normal(size=len(LABELS))
    values = [encode(index, label) for index, label in enumerate(LABELS)]
    return pl.DataFrame({"x": noise, "extra": values, "y": LABELS})


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
@pytest.mark.parametrize("name", ENCODERS)
def test_nested_copy_of_target_is_exposed_as_feature(name, engine):
    dataset = load_dataset(make_table(ENCODERS[name]), target="y", decode_dates_and_nested=True, engine=engine)
    columns = [dataset.sample.get_series(feature) for feature in dataset.features]
    assert not dataset.unreadable_columns
    assert any(column.n_unique() == 2 == len(set(zip(column, LABELS, strict=True))) for column in columns)


def test_audit_reports_leaking_field_and_split_drops_its_parent():
    table = make_table(ENCODERS["struct"])
    assert "extra[state][late]" in str(leaktight.audit(table, target="y", cost=False).to_dict()["findings"])
    assert leaktight.split(table, target="y", drop="extra[state][late]").train.columns == ["x", "y"]


def test_audit_passes_uninformative_nested_column():
    table = make_table(lambda index, _: {"tags": ["abc"[index % 3]] * (index % 4)})
    assert leaktight.audit(table, target="y", cost=False).to_dict()["findings"] == []


def test_elements_are_counted_in_all_rows_of_all_tables():
    train = pl.DataFrame({"tags": [["a"]] * 2_000 + [["a", "b"]] * 10})
    dataset = load_dataset(train, test=pl.DataFrame({"tags": [["c"]] * 10}), decode_dates_and_nested=True)
    assert {"tags[has b]", "tags[has c]"} <= set(dataset.features)


def test_map_entries_become_indicators():
    entries = pl.Series([{"a": 1}, {"a": 2}] * 5, dtype=pl.Map(pl.String, pl.Int64))
    dataset = load_dataset(pl.DataFrame({"m": entries}), decode_dates_and_nested=True)
    assert dataset.sample.get_series("m[has {a|1}]").to_list() == [1, 0] * 5
