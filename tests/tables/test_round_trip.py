"""Row selections contain the input's own values and types, in every format."""

import json
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pyarrow import feather, parquet
from python_calamine import CalamineWorkbook

from leaktight import LeaktightError
from leaktight.tables import ROW_ID, RowSelection, collect, load_dataset

seeded = settings(max_examples=8, derandomize=True, deadline=None, database=None)
FLOATS = st.floats(-1e15, 1e15, allow_subnormal=False)
TEXTS = st.text("aé=+'\"{}[],:\\0", min_size=1, max_size=6)
DATETIMES = st.datetimes(datetime(1950, 1, 1), datetime(2100, 1, 1))
ARROW_VALUES = {
    pa.int8(): st.integers(-128, 127),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32, allow_nan=False),
    pa.bool_(): st.booleans(),
    pa.string(): TEXTS,
    pa.string_view(): TEXTS,
    pa.binary(): st.binary(max_size=4),
    pa.uuid(): st.uuids().map(lambda value: value.bytes),
    pa.date32(): DATETIMES.map(datetime.date),
    pa.time64("us"): st.times(),
    pa.duration("us"): st.integers(-(10**12), 10**12),
    pa.timestamp("us", "+05:30"): DATETIMES,
    pa.timestamp("ns", "Europe/Paris"): DATETIMES,
    pa.decimal128(12, 3): st.decimals(-1000, 1000, places=3),
    pa.decimal256(50, 0): st.integers(0, 10**49).map(Decimal),
    pa.list_(pa.float64()): st.lists(FLOATS, max_size=2),
    pa.struct({"text": pa.string()}): st.fixed_dictionaries({"text": TEXTS}),
}


def select_odd_rows(table, engine=None, **options):
    dataset = load_dataset(table, engine=engine)
    return RowSelection(dataset, dataset.frame.select(ROW_ID).filter(nw.col(ROW_ID) % 2 == 1), **options)


def read_column(table, name):
    dataset = load_dataset(table)
    return collect(dataset.frame)[dataset.get_key(name)].to_list()


def write_workbook(path, values):
    formats = {datetime: "yyyy-mm-dd hh:mm", date: "yyyy-mm-dd", time: "h:mm", timedelta: "[h]:mm"}
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(1, 1, ["key", "value"])
        for index, value in enumerate(values):
            row = 2 + index + index // 3  # Every fourth row is empty.
            sheet.write(row, 1, index)
            if isinstance(value, str):
                sheet.write_string(row, 2, value)
            else:
                cell_format = workbook.add_format({"num_format": formats.get(type(value), "General")})
                sheet.write(row, 2, value, cell_format)
    return path


def read_workbook(path):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    return [(key, type(value), value) for key, value in sheet.to_python()[1:] if key != ""]


@seeded
@given(st.tuples(*(st.lists(st.none() | strategy, min_size=4, max_size=4) for strategy in ARROW_VALUES.values())))
def test_arrow_types_round_trip(tmp_path_factory, columns):
    directory = tmp_path_factory.mktemp("arrow")
    arrays = map(pa.array, columns, ARROW_VALUES, strict=True)
    table = pa.table([pa.array(range(4)), *arrays], ["key", *map(str, ARROW_VALUES)])
    expected = pa.concat_tables([table.slice(1, 1), table.slice(3, 1)])
    assert select_odd_rows(table).to_frame().equals(expected)
    feather.write_feather(table, directory / "in.arrow", chunksize=3)
    select_odd_rows(directory / "in.arrow").write(directory / "out.arrow")
    assert feather.read_table(directory / "out.arrow").equals(expected)
    parquet.write_table(table, directory / "in.parquet", row_group_size=3)
    select_odd_rows(directory / "in.parquet").write(directory / "out.parquet")
    assert parquet.read_table(directory / "out.parquet").to_pylist() == expected.to_pylist()
    assert parquet.read_schema(directory / "out.parquet") == parquet.read_schema(directory / "in.parquet")


@pytest.mark.parametrize("container", ["parquet", "feather", "frame", "concatenated", "duckdb"])
def test_pandas_dtypes_round_trip(tmp_path, container):
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical(list("bacbac"), list("cbad"), ordered=True),
            "count": pd.array([1, None, 3, 2**60 + 1, 5, 6], "Int64"),
            "flag": pd.array([True, None, False] * 2, "boolean"),
            "month": pd.period_range("2020-01", periods=6, freq="M"),
            "bin": pd.interval_range(0, 6),
            "time": pd.date_range("2024-01-01T10:00+05:30", periods=6),
        }
    )
    file_format = "feather" if container in ("feather", "concatenated") else "parquet"
    path, output = tmp_path / f"in.{file_format}", tmp_path / f"out.{file_format}"
    getattr(frame.assign(extra=1), f"to_{file_format}")(path)
    table = {"frame": frame, "concatenated": [path, path]}.get(container, path)
    engine = "duckdb" if container == "duckdb" else None
    select_odd_rows(table, engine, drop=["extra"]).write(output)
    expected = pd.concat([frame[1::2]] * (2 if container == "concatenated" else 1), ignore_index=True)
    pd.testing.assert_frame_equal(getattr(pd, f"read_{file_format}")(output), expected)


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h"])
def test_period_in_parquet_is_read_as_start_time(tmp_path, frequency):
    periods = pd.period_range("1969-11-03", periods=5, freq=frequency)
    pd.DataFrame({"period": periods, "x": range(5)}).to_parquet(tmp_path / "in.parquet")
    assert read_column(tmp_path / "in.parquet", "period") == list(periods.start_time)


def test_polars_frame_keeps_extension_type():
    periods = pd.period_range("2020-01", periods=4, freq="M")
    frame = pl.DataFrame(pa.table(pd.DataFrame({"month": periods, "x": range(4)})))
    result = select_odd_rows(frame).to_frame()
    assert (result.schema, result.rows()) == (frame.schema, frame.rows()[1::2])


def test_ipc_output_has_no_bytes_of_other_rows(tmp_path):
    texts = ["text of an excluded row", "text of a selected row"] * 2
    pl.DataFrame({"text": texts, "nested": [[text] for text in texts]}).write_ipc(tmp_path / "in.arrow")
    select_odd_rows(tmp_path / "in.arrow").write(tmp_path / "out.arrow")
    assert b"selected" in (tmp_path / "out.arrow").read_bytes()
    assert b"excluded" not in (tmp_path / "out.arrow").read_bytes()


def test_unconvertible_pandas_column_is_not_written_as_nulls(tmp_path):
    frame = pd.DataFrame({"x": range(4), "model": [object()] * 4})
    with pytest.raises(LeaktightError, match='Cannot write the column "model"'):
        select_odd_rows(frame).write(tmp_path / "out.parquet")


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".xlsx"])
def test_added_column_sets_row_order(tmp_path, suffix):
    method = {".parquet": "parquet", ".jsonl": "ndjson", ".xlsx": "excel"}[suffix]
    table = pl.DataFrame({"key": range(6), "value": list("abcdef")})
    getattr(table, f"write_{method}")(path := tmp_path / f"in{suffix}")
    dataset = load_dataset(path)
    rows = dataset.frame.filter(nw.col(ROW_ID) > 0).select(ROW_ID, rank=(nw.col(ROW_ID) * 2) % 5)
    RowSelection(dataset, rows, ["key"], order_by="rank").write(output := tmp_path / f"out{suffix}")
    assert read_column(output, "value") == list("fdbec")
    assert read_column(output, "rank") == list(range(5))


CELLS = st.one_of(
    FLOATS,
    TEXTS,
    st.booleans(),
    DATETIMES.map(lambda value: value.replace(microsecond=0)),
    DATETIMES.map(datetime.date),
    st.times().map(lambda value: value.replace(microsecond=0)),
    st.integers(1, 10**7).map(lambda seconds: timedelta(seconds=seconds)),
)


@seeded
@given(st.lists(CELLS, min_size=6, max_size=12))
@example([1, 9.7e-11, 2, "-", 3, timedelta(hours=30), 4, time(3, 4), 5, "007", 6, True])
@example([1, "{=1+1}", 2, "=1+1", 3, "https://example.org"])
def test_workbook_cells_round_trip(tmp_path_factory, values):
    directory = tmp_path_factory.mktemp("workbook")
    path = write_workbook(directory / "in.xlsx", values)
    select_odd_rows(path).write(directory / "out.xlsx")
    assert read_workbook(directory / "out.xlsx") == read_workbook(path)[1::2]
    assert b"<f" not in zipfile.ZipFile(directory / "out.xlsx").read("xl/worksheets/sheet1.xml")


def test_workbook_keeps_17_digits_and_xml_markup(tmp_path):
    template = zipfile.ZipFile(write_workbook(tmp_path / "template.xlsx", [1, 0.25, 2, "MARKUP"]))
    with zipfile.ZipFile(tmp_path / "in.xlsx", "w") as archive:
        for name in template.namelist():
            content = template.read(name).replace(b">0.25<", b">0.30000000000000004<")
            archive.writestr(name, content.replace(b"MARKUP", b"&lt;r&gt;&amp;&lt;/r&gt;"))
    select_odd_rows(tmp_path / "in.xlsx").write(tmp_path / "out.xlsx")
    assert [row[2] for row in read_workbook(tmp_path / "out.xlsx")] == [0.1 + 0.2, "<r>&</r>"]


def test_workbook_numbers_mixed_with_text_are_read_at_full_precision(tmp_path):
    values = [index * 1.25e-12 for index in range(1, 40)]
    path = write_workbook(tmp_path / "in.xlsx", [*values, "-"])
    np.testing.assert_allclose(read_column(path, "value")[:-1], values, rtol=1e-15)


JSON_SCALARS = st.one_of(st.none(), st.booleans(), st.integers(-(2**62), 2**62), FLOATS, TEXTS)
JSON_FIELDS = {
    "value": JSON_SCALARS,
    "nested": st.dictionaries(st.sampled_from("ab"), st.integers(0, 9), min_size=1),
}


@pytest.mark.parametrize("suffix", [".jsonl", ".json"])
@seeded
@given(st.lists(st.fixed_dictionaries({}, optional=JSON_FIELDS), min_size=4, max_size=8))
def test_json_values_round_trip(tmp_path_factory, suffix, fields):
    directory = tmp_path_factory.mktemp("json")
    fields = [*fields, {"value": "text"}]  # Polars rejects a field of only booleans and numbers.
    records = [{"key": index, "extra": 1, **record} for index, record in enumerate(fields)]
    lines = "\n\n".join(map(json.dumps, records))
    path, output = directory / f"in{suffix}", directory / f"out{suffix}"
    path.write_text(json.dumps(records, indent=1) if suffix == ".json" else lines)
    for drop in ([], ["extra"]):
        select_odd_rows(path, drop=drop).write(output)
        text = output.read_text(encoding="utf-8")
        actual = json.loads(text) if suffix == ".json" else list(map(json.loads, text.splitlines()))
        expected = [{key: row[key] for key in row if key not in drop} for row in records[1::2]]
        assert json.dumps(actual, sort_keys=True) == json.dumps(expected, sort_keys=True)


def test_duckdb_types_round_trip():
    expressions = [
        f"{2**126}::HUGEINT + i",
        f"{2**127}::UHUGEINT + i::UHUGEINT",
        f"[{2**70}::HUGEINT + i]",
        f"'{UUID(int=7)}'::UUID",
        "to_months(i::INTEGER) + to_microseconds(i)",
        "'b'::ENUM('b', 'a')",
        "'10:00:00+05:30'::TIMETZ",
        "'2024-01-01'::TIMESTAMP_S",
        "(i / 7)::DECIMAL(20, 9)",
        "[i, 1]::FLOAT[2]",
    ]
    columns = ", ".join(f'{sql} AS "c""{index}"' for index, sql in enumerate(expressions))
    relation = duckdb.connect().sql(f"SELECT i, {columns} FROM range(6) t(i)")
    result = select_odd_rows(relation).to_frame()
    assert (result.columns, result.types) == (relation.columns, relation.types)
    as_text = "COLUMNS(*)::VARCHAR"
    assert result.project(as_text).fetchall() == relation.project(as_text).fetchall()[1::2]
