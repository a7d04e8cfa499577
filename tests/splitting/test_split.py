"""`split` by links: copies, entities, sizes and classes."""

from itertools import combinations

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leaktight
from leaktight import LeaktightError


def make_noise_table(row_count, seed=0, **columns):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("wxuv"))
    return table.assign(**{"y": (rng.random(row_count) < 0.25).astype(int), **columns})


def list_frames(parts):
    return [getattr(parts, name) for name in parts.sizes]


def has_overlap(parts, column):
    return any(set(a[column]) & set(b[column]) for a, b in combinations(list_frames(parts), 2))


def assert_rows_preserved(parts, table):
    pd.testing.assert_frame_equal(pd.concat([*list_frames(parts), parts.dropped]).sort_index(), table)
    assert sum(parts.reasons.values()) == len(parts.dropped)


def test_default_is_three_stratified_partitions():
    table = make_noise_table(1000)
    parts = leaktight.split(table, target="y")
    assert parts.sizes == pytest.approx({"train": 600, "validation": 200, "test": 200}, abs=1)
    assert np.ptp([part["y"].mean() for part in list_frames(parts)]) < 0.006
    assert all(part.index.is_monotonic_increasing for part in list_frames(parts))
    assert_rows_preserved(parts, table)


@pytest.mark.parametrize("sizes", [(0.8, 0.2), "0.8, 0.2", "80%,20%", [0.8, 0, 0.2]])
def test_two_sizes_give_no_validation_set(sizes):
    parts = leaktight.split(make_noise_table(100), target="y", sizes=sizes)
    assert (len(parts.train), parts.validation, len(parts.test)) == (80, None, 20)


def test_seed_determines_partitions():
    first, repeated, reseeded = (leaktight.split(make_noise_table(200), target="y", seed=s).test for s in (1, 1, 2))
    assert first.equals(repeated)
    assert len(first.index.intersection(reseeded.index)) < 20


def test_numeric_target_is_stratified_by_decile():
    parts = leaktight.split(make_noise_table(1000, y=np.exp(np.linspace(0, 9, 1000))), target="y")
    assert [(part.index >= 900).sum() for part in list_frames(parts)] == pytest.approx([60, 20, 20], abs=1)


def test_duplicates_stay_together_if_ignored_or_dropped_column_differs():
    table = pd.concat([make_noise_table(200)] * 2, ignore_index=True)
    table = table.assign(extra=make_noise_table(400, seed=1)["x"], other=make_noise_table(400, seed=2)["x"])
    parts = leaktight.split(table, target="y", ignore="extra", drop="other")
    assert not has_overlap(parts, "x")
    assert list(parts.train) == [*"wxuvy", "extra"]
    assert parts.dropped.empty


def test_uneven_groups_give_requested_sizes_and_all_classes():
    sizes = [200, 120, 90, 60, 50, 40, 30, 25, 20, 15, 12, 10, 8, 6, 5, 3, 2, 2, 1, 1]
    group = np.repeat(np.arange(20), sizes)
    table = make_noise_table(len(group), group=group, y=np.isin(group, [1, 5, 9, 14]).astype(int))
    for seed in range(5):
        parts = leaktight.split(table, target="y", group="group", sizes=(0.8, 0.2), seed=seed)
        assert not has_overlap(parts, "group")
        assert set(parts.train["y"]) == set(parts.test["y"]) == {0, 1}
        assert parts.to_dict()["parts"]["test"]["share"] == len(parts.test) / len(table)
        assert len(parts.test) / len(table) == pytest.approx(0.2, abs=0.02)


def test_unattainable_sizes_and_absent_classes_are_reported():
    group = np.repeat([0, 1, 2], [90, 5, 5])
    table = make_noise_table(100, group=group, y=(np.arange(100) < 30).astype(int))
    report = " ".join(str(leaktight.split(table, target="y", group="group")).split())
    assert "as near to 60%, 20% and 20% as" in report
    assert "The test set has no row of class `1`" in report


def test_crossed_groups_are_disjoint_and_conflicting_rows_are_dropped():
    repeats = np.random.default_rng(0).integers(1, 6, 100)
    drug, protein = np.divmod(np.repeat(np.arange(100), repeats), 10)
    table = make_noise_table(len(drug), drug=drug, protein=protein)
    parts = leaktight.split(table, target="y", group=["drug", "protein"], sizes=(0.8, 0.2))
    assert not has_overlap(parts, "drug")
    assert not has_overlap(parts, "protein")
    assert len(parts.test) / (len(parts.train) + len(parts.test)) == pytest.approx(0.2, abs=0.05)
    assert len(parts.dropped) < 0.55 * len(table)
    assert "with a row in another partition" in next(iter(parts.reasons))
    assert_rows_preserved(parts, table)


def test_coincidental_duplicates_do_not_connect_groups():
    chick, day = np.divmod(np.arange(600), 10)
    weight = 40 + 20 * day + np.random.default_rng(0).normal(0, 1 + 4 * day).round()
    table = pd.DataFrame({"chick": chick, "day": day, "diet": chick % 5, "weight": weight})
    parts = leaktight.split(table, target="weight", group="chick")
    assert not has_overlap(parts, "chick")
    assert all(part["diet"].nunique() >= 3 for part in list_frames(parts))
    folds = leaktight.LinkedKFold().split(table[["day", "diet"]], weight, chick)
    assert all(table["diet"][test].nunique() >= 3 for _, test in folds)


def test_true_duplicates_connect_groups():
    table = make_noise_table(300, site=np.arange(300) % 50)
    table = pd.concat([table, table[:20].assign(site=lambda rows: rows["site"] + 25)])
    assert not has_overlap(leaktight.split(table, target="y", group="site"), "w")


def test_nested_groups_drop_no_rows():
    table = make_noise_table(600, patient=np.arange(600) // 3, clinic=np.arange(600) // 30)
    parts = leaktight.split(table, target="y", group=["patient", "clinic"])
    assert parts.sizes == {"train": 360, "validation": 120, "test": 120}
    assert not has_overlap(parts, "clinic")


@pytest.fixture
def visits():
    """200 patients with five visits each, whose age, height and outcome are constant."""
    rng = np.random.default_rng(0)
    patients = pd.DataFrame(
        {
            "patient": [f"P{n:04}" for n in range(200)],
            "age": rng.integers(20, 90, 200),
            "height": rng.normal(170, 9, 200).round(1),
            "y": rng.integers(0, 2, 200),
        }
    )
    table = patients.loc[rng.permutation(np.repeat(np.arange(200), 5))].reset_index(drop=True)
    return table.join(make_noise_table(1000).drop(columns="y")).assign(day=np.arange(1000) // 3)


def test_inferred_entity_is_intact_unless_available(visits):
    assert not has_overlap(leaktight.split(visits, target="y"), "patient")
    assert has_overlap(leaktight.split(visits, target="y", available="patient"), "patient")


def test_recurring_inferred_entity_is_reported_without_dropping_rows(visits):
    parts = leaktight.split(visits, target="y", time="day")
    assert parts.dropped.empty
    assert "add --group patient" in " ".join(str(parts).split())
    assert any(link["cut"] for link in parts.to_dict()["links"] if link["columns"] == ["patient"])


def test_short_lived_inferred_entity_is_intact_in_chronological_split(visits):
    visits = visits.sort_values("patient", ignore_index=True).assign(day=(np.arange(1000) + 1) // 3)
    parts = leaktight.split(visits, target="y", time="day")
    assert not has_overlap(parts, "patient")
    assert 0 < len(parts.dropped) < 10


def test_unlabeled_table_is_dropped_with_reason():
    labeled, unlabeled = make_noise_table(100), make_noise_table(30, seed=1).drop(columns="y")
    parts = leaktight.split([labeled, unlabeled], target="y")
    assert parts.reasons == {"has no `y`": 30}
    assert set(parts.dropped["x"]) == set(unlabeled["x"])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, duckdb.from_df])
def test_frames_keep_input_type(convert):
    table = make_noise_table(100, group=np.arange(100) // 4)
    converted = convert(table)
    test = leaktight.split(converted, target="y", group="group").test
    assert type(test) is type(converted)
    expected = leaktight.split(table, target="y", group="group").test
    assert pl.DataFrame(test)["x"].to_list() == expected["x"].tolist()


def test_pandas_index_and_dtypes_are_preserved():
    table = make_noise_table(60, kind=pd.Categorical(list("abc") * 20), n=pd.array([1, None] * 30, "Int8"))
    table.index = [f"r{n:02}" for n in range(60)]
    assert_rows_preserved(leaktight.split(table, target="y"), table)


def test_later_mutation_of_input_does_not_change_partitions():
    table = make_noise_table(100, group=np.arange(100) // 5)
    parts = leaktight.split(table, target="y", group="group")
    table["group"] = np.arange(100) % 5
    assert not has_overlap(parts, "group")


def test_date_target_is_stratified_and_unused_date_is_reported():
    table = make_noise_table(100, y=pd.date_range("2020-01-01", periods=100))
    parts = leaktight.split(table.assign(born=table["y"].sample(frac=1, random_state=0).to_numpy()), target="y")
    assert (parts.test.index >= 50).sum() == 10
    assert "add --time born" in " ".join(str(parts).split())


def test_settings_apply(tmp_path, monkeypatch):
    (tmp_path / "leaktight.toml").write_text('target = "y"\ngroup = "site"')
    monkeypatch.chdir(tmp_path)
    assert not has_overlap(leaktight.split(make_noise_table(200, site=np.arange(200) % 10)), "site")


def test_setting_columns_extend_arguments_and_may_be_absent(tmp_path, monkeypatch):
    (tmp_path / "leaktight.toml").write_text('ignore = ["a", "gone"]\navailable = "lost"')
    monkeypatch.chdir(tmp_path)
    table = make_noise_table(200, a=np.arange(200) % 3, b=np.arange(200) % 7)
    audit = leaktight.split(table, target="y", ignore="b", out="out").to_dict()["audit"]
    assert "--ignore b --ignore a" in audit


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "site"}, "the rows form 2 groups, too few for 3 partitions"),
        ({"group": "sight"}, 'Did you mean "site"'),
        ({"drop": "sight"}, 'Did you mean "site"'),
        ({"drop": "y"}, "is the target"),
        ({"sizes": (0.5, 0.2)}, "adding up to 1"),
        ({"sizes": 0.2}, "adding up to 1"),
        ({"sizes": "1.2,-0.2"}, "each above 0"),
        ({"sizes": "a,b"}, "must be the fractions"),
        ({"gap": "3d"}, "--gap needs a time order"),
        ({"cutoff": "2020"}, "--cutoff needs a time order"),
        ({"label_end": "x"}, "--label-end needs --time"),
        ({"time": "x", "keep_order": True}, "mutually exclusive"),
    ],
)
def test_invalid_options_raise_with_cause(options, message):
    with pytest.raises(LeaktightError, match=message):
        leaktight.split(make_noise_table(50, site=np.arange(50) % 2), target="y", **options)


VALUES = st.sampled_from([None, *range(14)])


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(VALUES, VALUES, VALUES, st.sampled_from([0, 1, 0, 1, None])), min_size=12, max_size=40),
    st.sampled_from([[], ["a"], ["a", "b"]]),
    st.sampled_from([{}, {"time": "t"}, {"time": "t", "gap": 1}]),
    st.sampled_from([(0.6, 0.2, 0.2), (0.5, 0.5)]),
)
def test_no_row_is_lost_and_no_row_pair_leaks(rows, group, time_options, sizes):
    table = pd.DataFrame([*rows, (0, 0, 0, 0), (1, 1, 1, 1)], columns=list("abty"), dtype=float)
    table["x"] = np.random.default_rng(0).normal(size=len(table))
    try:
        parts = leaktight.split(table, target="y", group=group, sizes=sizes, **time_options)
    except LeaktightError as error:
        error_message = str(error)
    else:
        assert_rows_preserved(parts, table)
        assert not any(part.empty for part in list_frames(parts))
        for earlier, later in combinations(list_frames(parts), 2):
            pairs = earlier.merge(later, how="cross")
            assert not any((pairs[f"{name}_x"] == pairs[f"{name}_y"]).any() for name in group)
            assert not time_options or (pairs["t_x"] < pairs["t_y"] - time_options.get("gap", 0)).all()
        return
    assert "too few" in error_message or "No row is left" in error_message


def test_result_unpacks_into_partitions():
    train, test = leaktight.split(make_noise_table(100), target="y", sizes=(0.8, 0.2))
    assert (len(train), len(test)) == (80, 20)
