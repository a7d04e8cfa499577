"""An undeclared time column orders the rows whether its dates are stored as dates or as numbers."""

import numpy as np
import polars as pl
import pytest

import leaktight
from leaktight import holdout

UNIX_DAY = pl.col("date").cast(pl.Int64)
ENCODINGS = {
    "unix_seconds": UNIX_DAY * 86_400,
    "unix_milliseconds": UNIX_DAY * 86_400_000,
    "serial_days": UNIX_DAY + 25_569,
    "compact_minutes": pl.col("date").dt.strftime("%Y%m%d0930").cast(pl.Int64),
}


def make_table(encoding):
    """Return 400 shuffled days whose target is a random walk."""
    rng = np.random.default_rng(0)
    dates = pl.Series(np.arange(19_000, 19_400)).cast(pl.Date)
    table = pl.DataFrame({"date": dates, "x": rng.normal(size=400), "y": rng.normal(size=400).cumsum()})
    return table.with_columns(ENCODINGS[encoding]).sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_split_is_chronological_and_retains_numbers(encoding, engine, tmp_path):
    table = make_table(encoding)
    table.write_csv(tmp_path / "table.csv")
    parts = leaktight.split(tmp_path / "table.csv", target="y", engine=engine)
    assert pl.concat(partition["date"].sort() for partition in parts).to_list() == sorted(table["date"])
    assert "use --time" not in str(parts)


def test_amounts_in_range_of_serial_days_are_not_times():
    table = make_table("serial_days").select("x", "y", salary=pl.col("date"))
    assert leaktight.split(table, target="y").to_dict()["cutoffs"] == []


def test_seal_holds_out_latest_rows(tmp_path):
    result = holdout.seal(make_table("unix_seconds"), target="y", out=tmp_path / "public", vault=tmp_path / "vault")
    train_dates, held_out_dates = (pl.read_parquet(path)["date"] for path in (result.train, result.holdout))
    assert train_dates.dtype == pl.Int64
    assert train_dates.max() < held_out_dates.min()


def test_evaluate_uses_forward_folds():
    result = leaktight.evaluate(make_table("serial_days"), target="y")
    assert "forward in `date`" in " ".join(result.build_document().verdict.split() + str(result).split())
