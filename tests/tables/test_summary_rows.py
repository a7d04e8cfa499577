import numpy as np
import polars as pl
import pytest

from leaktight import LeaktightError
from leaktight.tables import load_dataset


def make_table(row_count, column_count):
    return pl.DataFrame(np.random.default_rng(0).uniform(0, 90, (row_count, column_count)).round(2))


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
@pytest.mark.parametrize(("method", "message"), [("sum", "totals"), ("mean", "averages")])
def test_summary_row_of_large_file_is_rejected(tmp_path, method, message, engine):
    table = make_table(120_000, 2)
    pl.concat([table, getattr(table, method)()]).write_csv(tmp_path / "table.csv")
    with pytest.raises(LeaktightError, match=f"last row.*{message}"):
        load_dataset(tmp_path / "table.csv", engine=engine)


@pytest.mark.parametrize("column_count", [1, 20])
def test_total_of_first_column_alone_is_rejected(tmp_path, column_count):
    table = make_table(200, column_count)
    total = table.select(pl.first().sum())
    pl.concat([table, total], how="diagonal").write_csv(tmp_path / "table.csv")
    with pytest.raises(LeaktightError, match="totals"):
        load_dataset(tmp_path / "table.csv")


@pytest.mark.parametrize("convert", [pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_numpy])
@pytest.mark.parametrize(("method", "message"), [("sum", "totals"), ("mean", "averages")])
def test_summary_row_of_in_memory_table_is_rejected(convert, method, message):
    table = make_table(200, 3)
    assert len(load_dataset(convert(table))) == 200
    with pytest.raises(LeaktightError, match=f"last row of `data`.*{message}"):
        load_dataset(convert(pl.concat([table, getattr(table, method)()])))


def test_doubling_series_has_no_total(tmp_path):
    pl.DataFrame({"size": [2**power for power in range(40)]}).write_csv(tmp_path / "table.csv")
    assert len(load_dataset(tmp_path / "table.csv")) == 40


def test_subtotals_are_rejected_but_label_alone_is_not(tmp_path):
    group = make_table(30, 2).with_columns(brand=pl.lit("Shell"))
    label = pl.lit("Total")
    pl.concat([group, group.with_columns(brand=label)]).write_csv(tmp_path / "table.csv")
    assert len(load_dataset(tmp_path / "table.csv")) == 60
    subtotal = group.drop("brand").sum().with_columns(brand=label)
    pl.concat([group, subtotal, group, subtotal]).write_csv(tmp_path / "table.csv")
    with pytest.raises(LeaktightError, match="subtotal rows"):
        load_dataset(tmp_path / "table.csv")
    group.with_columns(brand=label).write_csv(tmp_path / "table.csv")
    assert len(load_dataset(tmp_path / "table.csv")) == 30
