import gzip

import duckdb
import narwhals as nw
import pandas as pd
import polars as pl
import pytest
from helpers.typed_tables import load_typed_rows, make_visits_frame
from polars.testing import assert_frame_equal

from leaktight.tables import ROW_ID, RowSelection, load_dataset


def select_odd_rows(table, **options):
    dataset = load_dataset(table)
    return RowSelection(dataset, dataset.frame.select(ROW_ID).filter(nw.col(ROW_ID) % 2 == 1), **options)


def test_csv_output_preserves_dialect_and_raw_values(tmp_path):
    lines = ["Größe; zip ;;day", "0,5;1;0;1.1.2024", "1,50;007;NA;31.1.2024", "2;3;4;1.1.2024"]
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress("\r\n".join(lines).encode("cp1252")))
    selection = select_odd_rows(path)
    selection.write(output_path := tmp_path / f"out{selection.suffix}")
    written = gzip.decompress(output_path.read_bytes()).decode("cp1252")
    assert written.replace(" ", "") == f"{lines[0]}\r\n{lines[2]}\r\n".replace(" ", "")


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".arrow", ".jsonl", ".json", ".xlsx"])
def test_output_has_input_format(tmp_path, suffix):
    table = make_visits_frame().with_columns(city=pl.lit("=1+1"))
    writer = {".arrow": "ipc", ".jsonl": "ndjson", ".xlsx": "excel"}.get(suffix, suffix[1:])
    getattr(table, f"write_{writer}")(tmp_path / f"t{suffix}")
    select_odd_rows(tmp_path / f"t{suffix}", drop=["paid"]).write(output_path := tmp_path / f"out{suffix}")
    assert_frame_equal(load_typed_rows(output_path), load_typed_rows(table[1::2].drop("paid")))


def test_parquet_output_preserves_pandas_index(tmp_path):
    frame = make_visits_frame().to_pandas().set_index("patient id")
    frame.to_parquet(tmp_path / "t.parquet")
    select_odd_rows(tmp_path / "t.parquet").write(tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").index.equals(frame.index[1::2])
    assert load_dataset(tmp_path / "out.parquet").index_columns == ("patient id",)


def test_mixed_formats_are_written_as_typed_values(tmp_path):
    (tmp_path / "a.csv").write_text("x,zip\n0.5,01\n1.5,02\n")
    (tmp_path / "b.csv").write_text("ZIP;x\n03;2,5\n04;3,5\n")
    select_odd_rows([tmp_path / "a.csv", tmp_path / "b.csv"]).write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "x,zip\n1.5,02\n3.5,04\n"


def test_to_frame_returns_input_container_type():
    table = make_visits_frame()
    frame = table.to_pandas().astype({"city": "category"}).set_axis(range(80, 0, -2))
    pd.testing.assert_frame_equal(select_odd_rows(frame).to_frame(), frame.iloc[1::2])
    assert_frame_equal(select_odd_rows(table).to_frame(), table[1::2])
    assert_frame_equal(select_odd_rows(table.lazy()).to_frame(), table[1::2].lazy())
    assert select_odd_rows(table.to_arrow()).to_frame().equals(table[1::2].to_arrow())
    relation = duckdb.connect().from_arrow(table.to_arrow())
    assert_frame_equal(select_odd_rows(relation).to_frame().pl(), table[1::2])


def test_added_column_sets_frame_order():
    dataset = load_dataset(make_visits_frame(3).select("patient id"))
    rows = dataset.frame.select(ROW_ID, rank=2 - nw.col(ROW_ID))
    assert RowSelection(dataset, rows, order_by="rank").to_frame().rows() == [
        ("P002", 0),
        ("P001", 1),
        ("P000", 2),
    ]


def test_feather_index_is_not_feature_before_or_after_writing(tmp_path):
    frame = make_visits_frame().to_pandas().sample(frac=1, random_state=0)
    frame.to_feather(tmp_path / "t.feather")
    dataset = load_dataset(tmp_path / "t.feather")
    RowSelection(dataset, dataset.frame.select(ROW_ID)).write(tmp_path / "out.feather")
    assert dataset.features == load_dataset(tmp_path / "out.feather").features == tuple(frame)
    assert pd.read_feather(tmp_path / "out.feather").index.equals(frame.index)
