"""Malformed files, unusual types and nulls give the same result or error on every engine."""

import itertools
from datetime import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import leaktight
from leaktight.tables import collect, load_dataset, with_hash
from leaktight.tables.engines import choose_engine

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

ROW_COUNT = 60


def write_csv_with_line(path, line):
    """Put `line` after the rows from which the dialect and the types are inferred."""
    lines = [f"{index},city {index % 3},{index % 2}" for index in range(1_300)]
    lines.insert(1_200, line)
    path.write_text("\n".join(["amount,city,y", *lines, ""]), newline="")
    return path


def load_rows_or_error(path, engine):
    try:
        return load_dataset(path, engine=engine).sample.table.rows()
    except leaktight.LeaktightError as error:
        return str(error)


def make_typed_table():
    index = pl.int_range(ROW_COUNT)
    return pl.select(
        value=index,
        VALUE=index / 4,
        unsigned=pl.lit(2**64 - 1, pl.UInt64) - index.cast(pl.UInt64),
        timestamp=(index * 10**15).cast(pl.Datetime("ns")),
        zoned=(index * 10**9).cast(pl.Datetime("ms", "Asia/Tokyo")),
        duration=(index * 1_000).cast(pl.Duration("ns")),
        category=(index % 3).cast(pl.String).cast(pl.Categorical),
        vector=pl.concat_arr(index, index * 2),
        time_of_day=pl.lit(time(1, 2, 3, 456)),
        empty=None,
        y=index % 2,
    )


@pytest.mark.parametrize("line", ['7,"open,1', "7,city,1,extra"])
def test_malformed_csv_raises_the_same_error(engine, line, tmp_path):
    path = write_csv_with_line(tmp_path / "table.csv", line)
    expected = load_rows_or_error(path, "polars")
    assert "line 1,202" in expected
    assert load_rows_or_error(path, engine) == expected


@pytest.mark.parametrize("line", ["7", '7,"a\r\nb\\",1', '\t\n"","",""'])
def test_irregular_csv_gives_the_same_rows(engine, line, tmp_path):
    path = write_csv_with_line(tmp_path / "table.csv", line)
    assert load_rows_or_error(path, engine) == load_rows_or_error(path, "polars")


@pytest.mark.parametrize("engine", ["polars", "duckdb", "spark"], indirect=True)
def test_hashes_are_equal_exactly_when_rows_are_equal(engine):
    elements = [None, 0.0, -0.0, 1.0, float("nan")]
    vectors = [None, *(list(vector) for length in range(3) for vector in itertools.product(elements, repeat=length))]
    table = pl.DataFrame(
        list(itertools.product(vectors, vectors, [None, 0, 1], [None, "", "a"])),
        schema={"a": pl.List(float), "b": pl.List(float), "c": int, "d": str},
        orient="row",
    )
    frame = choose_engine(engine, []).run_row_query(table.lazy(), lambda rows: rows)
    hashed = collect(with_hash(frame, table.columns, "hash"))
    values = [repr(row).replace("-0.0", "0.0") for row in hashed.drop("hash").rows()]
    pairs = set(zip(values, hashed["hash"], strict=True))
    assert len(pairs) == len(set(values)) == hashed["hash"].n_unique()


def test_parquet_types_are_read_identically(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if engine == "spark":
        monkeypatch.setattr("leaktight.tables.engines.spark_transfer._CELLS_PER_BATCH", 400)
    nanoseconds = pl.int_range(ROW_COUNT).cast(pl.Datetime("ns"))
    make_typed_table().with_columns(nanoseconds=nanoseconds).write_parquet("table.parquet")
    expected, actual = (load_dataset("table.parquet", engine=name) for name in ("polars", engine))
    assert actual.columns == expected.columns
    assert_frame_equal(actual.sample.table, expected.sample.table, check_exact=True)


def test_label_array_is_joined_to_a_file(engine, tmp_path):
    table = make_typed_table()
    table.select("value").write_parquet(path := tmp_path / "table.parquet")
    expected, actual = (load_dataset(path, target=table["y"], engine=name) for name in ("polars", engine))
    assert_frame_equal(actual.sample.table, expected.sample.table)


def test_spark_split_preserves_values(spark, tmp_path):
    table = make_typed_table()
    table.write_parquet(path := tmp_path / "table.parquet")
    dropped = ["duration", "time_of_day"]
    leaktight.split(path, target="y", time="timestamp", drop=dropped, engine="spark", out=tmp_path / "parts")
    actual = pl.read_parquet(tmp_path / "parts" / "*.parquet" / "*.parquet").sort("value")
    assert actual.rows() == table.drop(dropped).rows()
    assert spark.conf.get("spark.sql.caseSensitive") == "false"


@pytest.mark.usefixtures("spark")
@pytest.mark.parametrize("column", [pl.col("duration"), pl.col("time_of_day"), pl.struct("time_of_day")])
def test_spark_split_rejects_types_that_it_cannot_write(column, tmp_path):
    make_typed_table().select("value", "y", unsupported=column).write_parquet(path := tmp_path / "table.parquet")
    with pytest.raises(leaktight.LeaktightError, match=r'Spark cannot preserve.*"unsupported".*duckdb'):
        leaktight.split(path, target="y", engine="spark", out=tmp_path / "parts")
    assert list(tmp_path.rglob("*.parquet")) == [path]


@pytest.mark.usefixtures("spark")
def test_spark_split_does_not_truncate_nanoseconds(tmp_path):
    table = pl.DataFrame({"x": range(ROW_COUNT)}).with_columns(
        timestamp=pl.col("x").cast(pl.Datetime("ns")), y=pl.col("x") % 2
    )
    table.write_parquet(path := tmp_path / "table.parquet")
    with pytest.raises(leaktight.LeaktightError, match="cannot represent"):
        leaktight.split(path, target="y", engine="spark", out=tmp_path / "parts")
