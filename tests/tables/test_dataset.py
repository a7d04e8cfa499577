import numpy as np
import polars as pl
import pytest
from helpers.typed_tables import make_visits_frame
from sklearn.model_selection import GroupKFold, KFold

from leaktight import LeaktightError
from leaktight.tables import TEST, TRAIN, UNUSED, VALIDATION, load_dataset


def test_table_arguments_become_partitions_and_lists_are_concatenated():
    table = make_visits_frame()
    dataset = load_dataset([table[:10], table[10:25]], validation=table[25:30], test=table[30:], target="y")
    assert dataset.partition_sizes == {TRAIN: 25, VALIDATION: 5, TEST: 10}
    assert dataset.locate_row(27) == (2, 2)
    assert not dataset.has_default_split
    assert load_dataset(table[:30], validation=table[30:]).partition_sizes == {TRAIN: 30, TEST: 10}


def test_default_split_is_seeded_with_20_percent_test_rows():
    first, repeated, other = (load_dataset(make_visits_frame(), seed=seed) for seed in (0, 0, 1))
    assert first.has_default_split
    assert first.partition_sizes == other.partition_sizes == {TRAIN: 32, TEST: 8}
    assert first.sample.partitions.tolist() == repeated.sample.partitions.tolist() != other.sample.partitions.tolist()


@pytest.mark.parametrize(
    ("name", "values", "partitions"),
    [
        ("set", ["Training", "dev", "TEST ", None], [TRAIN, VALIDATION, TEST, UNUSED]),
        ("is_test", [True, False], [TEST, TRAIN]),
        ("train", [1, 0], [TRAIN, TEST]),
    ],
)
def test_split_column_assigns_partitions(name, values, partitions):
    dataset = load_dataset(pl.DataFrame({name: values, "x": 1}), split=name)
    assert (dataset.sample.partitions.tolist(), dataset.features) == (partitions, ("x",))


def test_cv_receives_declared_groups():
    dataset = load_dataset(make_visits_frame(), target="y", cv=GroupKFold(3), groups=["patient id"])
    patients = make_visits_frame()["patient id"].to_numpy()
    assert [set(patients[train]) & set(patients[test]) for train, test in dataset.folds] == [set()] * 3
    assert np.flatnonzero(dataset.sample.partitions == TEST).tolist() == dataset.folds[-1][1].tolist()
    assert len(load_dataset(make_visits_frame(), target="y", cv=KFold(4), groups=["patient id"]).folds) == 4
    assert len(load_dataset(make_visits_frame(), target="y", cv=2).folds) == 2


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([0, 1] * 20, "binary"),
        ([True, False] * 20, "binary"),
        (["None", "mild", "-"] * 20, "multiclass"),
        ([1.0, 2.0, 3.0] * 20, "multiclass"),
        ([*range(100)] * 10, "multiclass"),
        ([0.5, 1.0, 1.5] * 20, "regression"),
        (np.random.default_rng(0).poisson(9, 2_000), "regression"),
        ([3, 1, 4, 15, 9], "regression"),
    ],
)
def test_task_is_inferred_from_labels(labels, task):
    dataset = load_dataset(pl.DataFrame({"y": labels}), target="y")
    assert dataset.target.task == task
    assert not np.isnan(dataset.sample.y).any()


def test_task_argument_overrides_inference():
    table = pl.DataFrame({"y": [1, 2, 3] * 9})
    assert load_dataset(table, target="y", task="regression").target.classes == ()


def test_unlabelled_rows_are_retained_and_counted():
    train = make_visits_frame().with_columns(y=pl.when(pl.col("paid")).then("y"))
    dataset = load_dataset(train, test=make_visits_frame().drop("y"), target="y")
    assert (len(dataset), len(dataset.sample.labelled)) == (80, 14)
    assert "no labels" in dataset.notices[0]
    assert dataset.notices[1] == "26 of 80 rows have no label."


def test_reference_table_is_typed_jointly_and_stored_separately():
    dataset = load_dataset(make_visits_frame(), target="y", reference=pl.DataFrame({"City": ["Bonn"], "other": [1]}))
    assert (len(dataset), "other" in dataset.columns) == (40, False)
    assert dataset.reference.to_named_frame(["city", "amount"]).rows() == [("Bonn", None)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "amont"}, 'target="amont" is not a column of `data`.\nDid you mean "amount"'),
        ({"groups": ["patient"]}, 'group="patient" is not a column'),
        ({"test": make_visits_frame().drop("city")}, '`test` lacks "city"'),
        ({"test": make_visits_frame().with_columns(new=1)}, '`data` lacks "new"'),
        ({"test": make_visits_frame().clear()}, "no rows"),
        ({"target": np.ones(40)}, "at least two values"),
        ({"target": [f"a{index}" for index in range(40)]}, "too many different values"),
        ({"target": "city", "task": "regression"}, "needs numbers"),
        ({"target": "city", "task": "binary"}, "needs two classes"),
        ({"target": "y", "ignore": ["y"]}, "is the target"),
        ({"time": "city"}, "must hold dates or numbers"),
        ({"split": "paid"}, "names no partition"),
        ({"split": "paid", "cv": 3}, "Pass only one"),
        ({"cv": GroupKFold(3)}, "Name the entity"),
        ({"engine": "duck"}, 'Did you mean "duckdb"'),
    ],
)
def test_invalid_argument_raises_specific_error(options, message):
    with pytest.raises(LeaktightError, match=message):
        load_dataset(make_visits_frame(), **options)


def test_sample_oversamples_rare_class_and_small_test_partition():
    row_ids = np.arange(300_000)
    table = pl.DataFrame({"y": (row_ids % 1_000 == 0).astype(int), "x": row_ids})
    dataset = load_dataset(table[:297_000], test=table[297_000:], target="y")
    sample = dataset.sample
    assert 18_000 < len(sample) < 21_000
    assert sample.y.sum() == 300
    assert (sample.partitions == TEST).sum() > 800
    assert sample.weights.sum() == pytest.approx(300_000, rel=0.03)
    assert sample.weights[sample.partitions == TEST].sum() == pytest.approx(3_000, rel=0.1)
    assert set(sample.row_ids) < set(dataset.sample_rows(60_000).row_ids)


def test_id_kind_is_confirmed_on_all_rows():
    levels = pl.select(code="u" + (pl.int_range(200_000) // 2).cast(pl.String))
    assert load_dataset(levels).columns["code"].kind == "category"
