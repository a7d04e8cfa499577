"""Every engine gives the same findings, partitions and samples as Polars."""

from datetime import datetime

import duckdb
import narwhals as nw
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import leaktight
from leaktight.tables import ROW_ID, collect, load_dataset, with_hash

# PySpark leaves its own sockets unclosed.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

DUPLICATE_COUNT = 30
PATIENT, SEEN, AFTER = "patient `id`", "seen.at", 'code "after"'


def make_leaky_partitions():
    """Return two tables whose duplicates differ in the sign of zero, in NaN for null and in their time zone."""
    rng, rows = np.random.default_rng(0), 900
    y = rng.integers(2, size=rows)
    table = pl.DataFrame(
        {
            PATIENT: pl.Series([f"p{n}" for n in rng.integers(400, size=rows)]).scatter(5, None),
            SEEN: pl.Series(rng.integers(10**15, 2 * 10**15, rows)).cast(pl.Datetime("us", "UTC")),
            "^x.*$": (rng.normal(size=rows) + y).round(3),
            "select": np.where(rng.random(rows) < 0.5, 0.0, rng.random(rows)),
            "größe": pl.Series(np.where(rng.random(rows) < 0.3, np.nan, rng.random(rows))),
            AFTER: pl.Series(np.where(y, "sent home", "")).replace("", None),
            "y": y,
        }
    )
    duplicates = table[:DUPLICATE_COUNT].with_columns(
        pl.col("select").replace(0.0, -0.0), pl.col("größe").fill_nan(None)
    )
    test = pl.concat([table[700:], duplicates])
    return table[:700], test.with_columns(pl.col(SEEN).dt.convert_time_zone("America/Lima"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The training rows are a directory whose first file is the smaller."""
    directory = tmp_path_factory.mktemp("leaky")
    train, test = make_leaky_partitions()
    (directory / "train").mkdir()
    train[:100].write_parquet(directory / "train" / "a.parquet")
    train[100:].write_parquet(directory / "train" / "b.parquet")
    test.write_parquet(directory / "test.parquet")
    return directory / "train", directory / "test.parquet"


def test_audit_findings_match_polars(files, engine):
    def run_audit(engine_name):
        options = {"target": "y", "group": PATIENT, "time": SEEN, "cost": False}
        return leaktight.audit(files[0], test=files[1], engine=engine_name, **options).to_dict()

    expected, actual = run_audit("polars"), run_audit(engine)
    counts = {finding["rule"]: finding["test_rows"] for finding in actual["findings"]}
    assert counts["duplicate-rows"] == DUPLICATE_COUNT
    assert {"giveaway-feature", "group-overlap", "time-overlap"} <= counts.keys()
    assert actual["findings"] == expected["findings"]
    assert actual["checks"] == expected["checks"]


@pytest.mark.parametrize("options", [{"group": PATIENT}, {"time": SEEN, "gap": "90d"}], ids=str)
def test_split_output_matches_polars(files, engine, options, tmp_path):
    def load_split_output(engine_name):
        leaktight.split(list(files), target="y", engine=engine_name, out=tmp_path / engine_name, **options)
        paths = (tmp_path / engine_name / f"{name}.parquet" for name in ("train", "validation", "test"))
        return [load_dataset(path).sample.table for path in paths]

    for actual, expected in zip(load_split_output(engine), load_split_output("polars"), strict=True):
        assert_frame_equal(actual, expected, check_exact=True)


def test_csv_types_and_sample_match_polars(engine, tmp_path):
    rows = pl.select(n=pl.int_range(25_000))
    rows.select(
        amount=pl.when(pl.col("n") == 24_000).then(pl.lit("1,5")).otherwise("n"),
        day=(pl.lit(datetime(2020, 1, 1)) + pl.duration(minutes="n")).dt.strftime("%d/%m/%Y %R"),
        note=pl.when(pl.col("n") % 9 == 0).then(pl.lit('two\nlines; "quoted"')),
        vector=pl.format("[{}, 0.5]", "n"),
        y=pl.when(pl.col("n") % 7 != 0).then(pl.col("n") % 200 == 0),
    ).write_csv(path := tmp_path / "table.csv", separator=";")
    expected, actual = (load_dataset(path, target="y", engine=engine_name) for engine_name in ("polars", engine))
    assert actual.is_sampled
    assert [column.kind for column in actual.columns.values()][:2] == ["number", "date"]
    assert (actual.partition_sizes, actual.describe_columns()) == (
        expected.partition_sizes,
        expected.describe_columns(),
    )
    assert_frame_equal(actual.sample.table, expected.sample.table, check_exact=True)
    for dataset in (actual, expected):
        assert dataset.collect_rows(np.array([24_000, 3])).row_ids.tolist() == [3, 24_000]


@pytest.mark.parametrize("engine", ["polars", "duckdb", "spark"], indirect=True)
def test_hash_depends_on_null_position(engine):
    table = pl.DataFrame({"a": [1.5, None, 1.5, 0.0, -0.0], "b": [None, 1.5, np.nan, 2.5, 2.5]})
    dataset = load_dataset(table.with_columns(vector=[1.0, 2.0]), engine=engine)
    hashed = with_hash(dataset.frame, [dataset.get_key(name) for name in dataset.features], "hash")
    first_rows = collect(hashed.group_by("hash").agg(nw.col(ROW_ID).min()))
    assert sorted(first_rows[ROW_ID]) == [0, 1, 3]


def test_native_table_split_returns_native_table(files, engine, request):
    if engine == "spark":
        table = request.getfixturevalue("spark").read.parquet(str(files[1]))
    else:
        table = duckdb.connect().read_parquet(str(files[1]))
    actual = leaktight.split(table, target="y").test
    assert type(actual) is type(table)
    expected = leaktight.split(pl.read_parquet(files[1]), target="y").test
    assert_frame_equal(load_dataset(actual).sample.table, load_dataset(expected).sample.table)


def test_serving_skew_matches_polars(engine, tmp_path):
    generator = np.random.default_rng(0)
    logged = pl.DataFrame({"account": generator.permutation(600), "tickets": generator.poisson(2, 600)})
    labels = generator.integers(2, size=600)
    logged.with_columns(pl.col("tickets") + labels, y=labels).write_parquet(tmp_path / "train.parquet")
    pl.concat([logged[:400], logged[:50].with_columns(pl.col("tickets") + 9)]).write_csv(tmp_path / "log.csv")
    options = {"target": "y", "serving": tmp_path / "log.csv", "key": "account", "select": "serving-skew"}
    expected, actual = (
        leaktight.audit(tmp_path / "train.parquet", engine=engine_name, cost=False, **options).findings
        for engine_name in ("polars", engine)
    )
    assert [(finding.columns, finding.evidence["matched_rows"]) for finding in actual] == [(("tickets",), 400)]
    assert actual == expected
