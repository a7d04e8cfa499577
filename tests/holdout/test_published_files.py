"""Everything in a published file is screened, or is not published."""

from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers.holdouts import seal_table
from helpers.synthetic_tables import make_noise_table, make_sales_panel, make_subject_table
from pyarrow import ipc, parquet

from leaktight import LeaktightError, holdout

FILE_FORMATS = pytest.mark.parametrize("suffix", [".parquet", ".feather"])


def seal_file(table, directory, suffix, **options):
    path = directory / f"table{suffix}"
    arrow_table = pa.table(table)
    if suffix == ".parquet":
        parquet.write_table(arrow_table, path)
    else:
        with ipc.new_file(path, arrow_table.schema) as writer:
            writer.write_table(arrow_table)
    return holdout.seal(path, target="y", out=directory / "out", vault=directory / "v", **options)


def read_published(path):
    if path.suffix == ".parquet":
        return parquet.read_table(path)
    return ipc.open_file(path.read_bytes()).read_all()


def make_table_with_leaky_index():
    return make_noise_table(300, 2).sort_values("y", ignore_index=True).sample(frac=1, random_state=0)


@FILE_FORMATS
def test_unnamed_index_is_not_published(tmp_path, suffix):
    result = seal_file(make_table_with_leaky_index(), tmp_path, suffix)
    assert set(read_published(result.holdout).column_names) == {"row_id", "x0", "x1"}
    assert set(read_published(result.train).column_names) == {"x0", "x1", "y"}


@FILE_FORMATS
def test_named_index_is_screened(tmp_path, suffix):
    with pytest.raises(LeaktightError, match="--drop case"):
        seal_file(make_table_with_leaky_index().rename_axis("case"), tmp_path, suffix)


def test_time_index_of_frame_is_published_as_column(tmp_path):
    table = make_noise_table(300, 2).set_index(pd.date_range("2024-01-01", periods=300, name="day"))
    assert seal_table(tmp_path, table, time="day").rows["day"].min() > table.index[200]


@FILE_FORMATS
def test_schema_metadata_is_not_published(tmp_path, suffix):
    table = make_noise_table(300, 2).assign(private_column=1)
    table.index = pd.Index(np.random.default_rng(0).random(300), name="key")
    table.attrs["labels"] = table["y"].tolist()
    result = seal_file(table, tmp_path, suffix, drop="private_column")
    for path in (result.train, result.holdout):
        assert not read_published(path).schema.metadata
        assert b"private_column" not in path.read_bytes()


@FILE_FORMATS
@pytest.mark.parametrize("ordered", [False, True])
def test_category_codes_and_unused_levels_are_not_published(tmp_path, suffix, ordered):
    table = make_noise_table(300, 2)
    names = pd.Series([f"record-{n:016x}" for n in np.random.default_rng(5).integers(2**60, size=300)])
    table["name"] = pd.Categorical(names, names[table["y"].argsort()], ordered)
    result = seal_file(table, tmp_path, suffix)
    published = read_published(result.holdout)
    assert not pa.types.is_dictionary(published["name"].type)
    assert not published.field("name").metadata
    content = result.holdout.read_bytes()
    assert not any(n.encode() in content for n in read_published(result.train)["name"].to_pylist())


def test_later_horizons_have_no_enum_levels(tmp_path):
    table = pl.from_pandas(make_sales_panel(1, 60).drop(columns="store"))
    table = table.with_columns(shop=pl.lit("open", pl.Enum(["open", "unused"])))
    options = {"out": tmp_path / "out", "vault": tmp_path / "v"}
    first = pl.read_parquet(holdout.seal(table, target="sold", time="day", **options).holdout)
    second = holdout.advance(first.select("row_id", prediction=1.0), **options).holdout
    assert pl.read_parquet(second).schema["shop"] == pl.String


def test_group_name_with_label_suffix_is_rejected(tmp_path):
    table = make_subject_table(100, 5)
    table["subject"] += np.where(table["y"], "_case.png", "_control.png")
    with pytest.raises(LeaktightError, match="--drop subject"):
        seal_table(tmp_path, table, group="subject")


def test_lag_inside_vector_column_limits_horizon(tmp_path):
    table = make_sales_panel(1, 300).drop(columns="store").dropna()
    table["window"] = [[0.0, value] for value in table.pop("earlier")]
    result = seal_table(tmp_path, table, "sold", "day", time="day")
    assert (len(result.rows), result.result.to_dict()["lags"]) == (1, ["window"])


def test_constant_prediction_does_not_support_claim(tmp_path):
    result = seal_table(tmp_path, make_noise_table(300, 2), metric="balanced_accuracy")
    verdict = holdout.final(result.make_submission(0.5), vault=result.vault, claimed=0.99)
    assert (verdict.score.honest, verdict.score.baseline, verdict.stands) == (0.5, 0.5, False)


@pytest.mark.parametrize(
    "templates",
    [("{}.5", "{}.50"), ("NA", ""), ("2024-01-{}", "2024-01-{} 00:00"), ("north", "north ")],
    ids=["decimals", "missing_token", "date_format", "whitespace"],
)
def test_formatting_is_rejected_only_if_it_follows_target(tmp_path, templates):
    table, random = make_noise_table(400, 2), np.random.default_rng(7)
    numbers = random.integers(10, 29, len(table))
    options = {"target": "y", "out": tmp_path / "out", "vault": tmp_path / "v"}

    def seal_with_templates(template_indices):
        values = [templates[i].format(n) for i, n in zip(template_indices, numbers, strict=True)]
        values = np.where((numbers > 20) & ("" in templates), numbers.astype(str), values)
        table.assign(field=values).to_csv(tmp_path / "table.csv", index=False)
        return holdout.seal(tmp_path / "table.csv", **options)

    with pytest.raises(LeaktightError, match="formatting of `field`"):
        seal_with_templates(table["y"])
    assert seal_with_templates(random.integers(2, size=len(table))).holdout.exists()


def test_vector_is_rejected_only_if_element_reveals_target(tmp_path):
    table, matrix = make_noise_table(300, 2), np.random.default_rng(3).normal(size=(300, 30))
    assert "embedding" in seal_table(tmp_path / "clean", table.assign(embedding=list(matrix))).rows
    matrix[:, 7] = table["y"]
    with pytest.raises(LeaktightError, match="--drop embedding"):
        seal_table(tmp_path / "leaky", table.assign(embedding=list(matrix)))


@FILE_FORMATS
def test_types_that_polars_lacks_are_published_unchanged(tmp_path, suffix):
    numbers = np.random.default_rng(4).integers(10**6, size=300).tolist()
    columns = {
        "local_time": pa.array(numbers, pa.timestamp("ms", "+05:30")),
        "amount": pa.array(map(Decimal, numbers), pa.decimal256(50, 2)),
        "key": pa.array([UUID(int=number).bytes for number in numbers], pa.uuid()),
    }
    result = seal_file(make_noise_table(300, 2).to_dict("list") | columns, tmp_path, suffix)
    published = pa.concat_tables(read_published(path).select(list(columns)) for path in (result.train, result.holdout))
    for name, column in columns.items():
        assert published[name].type == column.type
        assert sorted(published[name].to_pylist()) == sorted(column.to_pylist())


@pytest.mark.parametrize(
    ("suffix", "integer_type"), [(".parquet", pl.Int64), (".feather", pl.Int64), (".parquet", pl.Int128)]
)
def test_nested_category_levels_are_not_published(tmp_path, suffix, integer_type):
    category = pl.lit("open", pl.Enum(["open", "unused_level"]))
    table = pl.from_pandas(make_noise_table(300, 2)).with_columns(
        count=pl.lit(1, integer_type), tags=pl.concat_list(category), record=pl.struct(state=category)
    )
    path = tmp_path / f"table{suffix}"
    table.write_parquet(path) if suffix == ".parquet" else table.write_ipc(path)
    result = holdout.seal(path, target="y", out=tmp_path / "out", vault=tmp_path / "v", available=["tags", "record"])
    published = (pl.read_parquet if suffix == ".parquet" else pl.read_ipc)(result.holdout)
    assert published.select("count", "tags", "record").unique().rows() == [(1, ["open"], {"state": "open"})]
    assert published.schema["count"] == integer_type
    assert (published.schema["tags"], published.schema["record"]) == (
        pl.List(pl.String),
        pl.Struct({"state": pl.String}),
    )
    assert b"unused_level" not in result.holdout.read_bytes()
