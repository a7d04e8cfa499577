from datetime import date, datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.typed_tables import collect_values, load_typed_rows, make_visits_frame
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from leaktight import LeaktightError
from leaktight.tables import TEST, TRAIN, load_dataset

VALUE_STRATEGIES = [
    (pl.Int64, st.integers(-(10**12), 10**12)),
    (pl.Float64, st.integers(-(10**9), 10**9).map(lambda item: item / 10_000)),
    (pl.Boolean, st.booleans()),
    (pl.Date, st.dates(date(1950, 1, 1), date(2050, 1, 1))),
    (pl.Datetime, st.integers(10**8, 10**9).map(datetime.fromtimestamp)),
    (pl.String, st.text("ab é;,\"'|=\n", max_size=6)),
    (pl.String, st.sampled_from(["7", "x", "NA", "", "1.5"])),
]
SEEDED_SETTINGS = settings(max_examples=15, deadline=None, derandomize=True, database=None)


@st.composite
def generate_tables(draw):
    row_count = draw(st.integers(1, 12))
    columns = {"row": pl.Series(range(row_count))}
    names = st.sampled_from(["a", "^b$", "*", "c d", "名", "e.f", "part"])
    for name in draw(st.lists(names, min_size=1, max_size=4, unique=True)):
        dtype, strategy = draw(st.sampled_from(VALUE_STRATEGIES))
        values = draw(st.lists(st.none() | strategy, min_size=row_count, max_size=row_count))
        columns[name] = pl.Series(values, dtype=dtype)
    return pl.DataFrame(columns)


@SEEDED_SETTINGS
@given(generate_tables())
def test_values_are_independent_of_format_and_container(tmp_path_factory, table):
    directory = tmp_path_factory.mktemp("formats")
    frame = table.to_arrow().to_pandas()
    frame.to_csv(directory / "t.csv", index=False)
    frame.to_csv(directory / "t.tsv.gz", index=False, sep="\t")
    frame.to_json(directory / "t.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_excel(directory / "t.xlsx", index=False, engine_kwargs=EXCEL_WRITER_OPTIONS)
    frame.to_parquet(directory / "t.parquet")
    frame.to_feather(directory / "t.arrow")
    relation = duckdb.from_arrow(table.to_arrow())
    expected = load_typed_rows(table).to_dict(as_series=False)
    for other in [frame, table.lazy(), table.to_arrow(), relation, *sorted(directory.iterdir())]:
        assert repr(load_typed_rows(other).to_dict(as_series=False)) == repr(expected), other


EXCEL_WRITER_OPTIONS = {"options": {"strings_to_formulas": False}}


@settings(SEEDED_SETTINGS, max_examples=150)
@given(st.text('0123456789.,;-/: "\t\r\naeN', max_size=60))
def test_arbitrary_text_loads_or_raises_leaktight_error(tmp_path_factory, text):
    (path := tmp_path_factory.mktemp("texts") / "t.csv").write_text(f"a,b\n{text}", newline="")
    error_message = None
    try:
        dataset = load_dataset(path)
    except LeaktightError as error:
        error_message = str(error)
    assert "t.csv" in error_message if error_message else len(collect_values(dataset)) == len(dataset)


def test_pandas_specific_dtypes_are_converted():
    frame = pd.DataFrame(
        {
            0: pd.Categorical([1.5, np.nan, 2.0]),
            1: pd.array([1, None, 3], dtype="Int64"),
            "mixed": ["a", 1, pd.NA],
            "huge": [2**70, 1, None],
            "zoned": pd.date_range("2024-01-01 01:00", periods=3, tz="Europe/Paris"),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "band": pd.cut([1, 5, np.nan], [0, 2, 9]),
            "sparse": pd.arrays.SparseArray([0, 0, 4]),
            "vector": [np.ones(2), None, np.zeros(2)],
        }
    )
    original = frame.copy()
    rows = load_typed_rows(frame)
    new_year = datetime(2024, 1, 1)
    assert rows.row(0) == (1.5, 1, "a", str(2**70), new_year, new_year, "(0.0, 2.0]", 0, [1, 1])
    assert rows.columns[:2] == ["0", "1"]
    assert rows.null_count().row(0) == (1, 1, 1, 1, 0, 0, 1, 0, 1)
    assert np.isnan(load_dataset(frame).sample.get_values("vector")[1]).all()
    pd.testing.assert_frame_equal(frame, original)


def test_categories_are_compared_by_value():
    train, test = (pd.DataFrame({"c": pd.Categorical(values)}) for values in (["a", "b"], ["b", None]))
    assert load_typed_rows(train, test=test)["c"].to_list() == ["a", "b", "b", None]


def test_index_level_can_be_time_column_but_not_feature(tmp_path):
    frame = make_visits_frame().to_pandas()
    assert list(load_dataset(frame.set_axis([3] * 40)).columns) == list(frame)
    indexed = frame.set_index(["patient id", "visit"])
    indexed.to_parquet(tmp_path / "t.parquet")
    for table in (indexed, tmp_path / "t.parquet"):
        dataset = load_dataset(table, target="y", time="visit")
        assert dataset.index_columns == ("patient id", "visit")
        assert dataset.features == ("amount", "city", "paid")
    assert load_dataset(frame.set_index("visit").rename_axis(None)).columns["index"].kind == "date"


def test_unreadable_column_is_skipped_unless_it_has_role():
    frame = pd.DataFrame({"o": [object(), 1], "d": [{"a": 1}] * 2, "l": [[1], [1, 2]], "y": [0, 1]})
    dataset = load_dataset(frame, target="y")
    assert (set(dataset.unreadable_columns), list(dataset.columns)) == ({"o", "d", "l"}, ["y"])
    assert sorted(notice[:15] for notice in dataset.notices) == [f"`{item}` was skipped" for item in "dlo"]
    with pytest.raises(LeaktightError, match='"d" cannot be read'):
        load_dataset(frame, target="d")


@pytest.mark.parametrize("dtype", ["string", "category", "Int64"])
def test_labels_can_be_pandas_extension_array(dtype):
    labels = pd.Series([3, 5] * 5).astype(dtype).values
    assert load_dataset(np.arange(10.0), target=labels).target.classes == (3, 5)


def test_numpy_features_and_labels_are_loaded():
    x, y = np.arange(20.0).reshape(10, 2), np.array(["a", "b"] * 5)
    dataset = load_dataset(x[:8], target=y[:8], test=(x[8:], y[8:]))
    assert (dataset.features, dataset.partition_sizes) == (("x0", "x1"), {TRAIN: 8, TEST: 2})
    assert dataset.sample.y.tolist() == [0, 1] * 5
    assert_frame_equal(load_typed_rows(x.tolist(), target=y.tolist()), collect_values(dataset))
    assert np.isnan(load_dataset(x[:8], target=y[:8], test=x[8:]).sample.y[8:]).all()
    with pytest.raises(LeaktightError, match="10 rows but 8 labels"):
        load_dataset(x, target=y[:8])
    with pytest.raises(LeaktightError, match="not a table"):
        load_dataset(np.zeros((2, 2, 2)))


def test_target_column_in_x_remains_feature():
    frame = make_visits_frame().to_pandas()
    dataset = load_dataset(frame, target=frame["y"])
    assert "y" in dataset.features
    assert dataset.target.name not in dataset.features


def test_labels_differing_only_in_case_are_rejected():
    table = {"x": [1, 2, 3] * 4, "y": ["Yes", "No", "yes"] * 4}
    with pytest.raises(LeaktightError, match='both "Yes" and "yes"'):
        load_dataset(table, target="y")
    assert load_dataset(table, target="y", task="multiclass").target.classes == ("No", "Yes", "yes")
    units = table | {"y": ["mW", "MW", "kg"] * 4}
    assert load_dataset(units, target="y").target.classes == ("MW", "kg", "mW")
    assert len(load_dataset(table | {"y": ["AA", "Aa", "aa"] * 4}, target="y").target.classes) == 3


def test_permuted_label_index_adds_notice():
    table = make_visits_frame().to_pandas()
    labels = table.pop("y")
    assert "another order" in " ".join(load_dataset(table, target=labels[::-1]).notices)
    assert not load_dataset(table[::-1], target=labels[::-1]).notices
    assert not load_dataset(table, target=labels.set_axis(range(100, 140))).notices


def test_target_name_in_list_is_rejected():
    with pytest.raises(LeaktightError, match='target="y"'):
        load_dataset(make_visits_frame(), target=["y"])
