import stat
import sys

import numpy as np
import pandas as pd
import pytest
from helpers.holdouts import read_with_labels, seal_table
from helpers.synthetic_tables import make_customer_table, make_noise_table, make_sales_panel, make_subject_table

from leaktight import LeaktightError, holdout


def test_published_files_reveal_no_label_and_no_row_order(tmp_path):
    table = make_noise_table(600, 3).sort_values("y", ignore_index=True)
    first, second = (seal_table(tmp_path / name, table) for name in "ab")
    assert sorted(path.name for path in (tmp_path / "a/out").iterdir()) == [
        "holdout.parquet",
        "train.parquet",
    ]
    assert set(pd.read_parquet(first.result.holdout)) == {"row_id", "x0", "x1", "x2"}
    assert sorted([*pd.read_parquet(first.result.train)["x0"], *first.rows["x0"]]) == sorted(table["x0"])
    assert abs(first.rows["y"].corr(pd.Series(range(len(first.rows))))) < 0.4
    assert first.rows["row_id"].is_monotonic_increasing
    assert set(first.rows["x0"]) == set(second.rows["x0"])
    assert not set(first.rows["row_id"]) & set(second.rows["row_id"])
    assert sorted(path.name for path in (tmp_path / "a").iterdir()) == ["out", "owner.vault"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no mode bits")
def test_vault_is_readable_by_owner_only(tmp_path):
    assert stat.S_IMODE(seal_table(tmp_path, make_noise_table(200, 2)).vault.stat().st_mode) == 0o600


def test_published_file_keeps_format_and_raw_values(tmp_path):
    table = make_customer_table(200).assign(zip=[f"0{n % 7}1" for n in range(200)])
    table.to_csv(path := tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    result = holdout.seal(path, target="left", out=tmp_path / "out", vault=tmp_path / "v")
    assert set(result.train.read_text().splitlines()) <= set(path.read_text().splitlines())
    sealed = pd.read_csv(result.holdout, sep=";", dtype=str)
    assert sealed["zip"].str.startswith("0").all()


def test_groups_stay_in_one_partition(tmp_path):
    sealed = seal_table(tmp_path, make_subject_table(100, 5), group="subject")
    assert not set(pd.read_parquet(sealed.result.train)["subject"]) & set(sealed.rows["subject"])


def test_leaky_feature_is_rejected_until_dropped_or_declared(tmp_path):
    table = make_noise_table(400, 3).assign(refund=lambda frame: np.where(frame["y"], frame["x1"].abs(), np.nan))
    with pytest.raises(LeaktightError, match="--drop refund"):
        seal_table(tmp_path, table)
    assert not list(tmp_path.iterdir())
    assert "refund" not in seal_table(tmp_path / "a", table, drop="refund").rows
    assert "refund" in seal_table(tmp_path / "b", table, available="refund").rows


def test_unreadable_column_is_rejected_until_dropped_or_declared(tmp_path):
    table = make_noise_table(200, 2)
    table["record"] = [{"outcome": label} for label in table["y"]]
    with pytest.raises(LeaktightError, match="--drop record"):
        seal_table(tmp_path, table)
    for parameter in ("drop", "available"):
        process = holdout.seal(
            table,
            target="y",
            out=tmp_path / parameter,
            vault=tmp_path / f"{parameter}.vault",
            **{parameter: "record"},
        )
        assert (b"record" in process.holdout.read_bytes()) == (parameter == "available")


def test_oversampled_table_is_rejected(tmp_path):
    table = make_noise_table(400, 4).assign(y=np.arange(400) % 10 == 0)
    duplicates = table[table["y"]].sample(320, replace=True, random_state=0)
    with pytest.raises(LeaktightError, match="looks resampled"):
        seal_table(tmp_path, pd.concat([table, duplicates], ignore_index=True))


def test_id_correlated_with_label_is_rejected(tmp_path):
    table = make_noise_table(400, 3).sort_values("y").assign(case=range(400))
    with pytest.raises(LeaktightError, match="--drop case"):
        seal_table(tmp_path, table)


def test_group_name_that_reveals_label_is_rejected(tmp_path):
    table = make_subject_table(100, 5)
    table["subject"] = np.where(table["y"], "case-", "control-") + table["subject"]
    with pytest.raises(LeaktightError, match="--drop subject"):
        seal_table(tmp_path, table, group="subject")
    sealed = seal_table(tmp_path, table, group="subject", drop="subject")
    assert "subject" not in sealed.rows
    assert set(table[table["x0"].isin(sealed.rows["x0"])]["subject"].value_counts()) == {5}


def test_seal_overwrites_nothing(tmp_path):
    table = make_noise_table(200, 2)
    sealed = seal_table(tmp_path, table)
    before = sealed.vault.read_bytes(), sealed.result.holdout.read_bytes()
    for out, vault, message in [
        ("new", "owner.vault", "never overwritten"),
        ("out", "new.vault", "new or empty"),
        ("new", "new/inner.vault", "goes to the engineers"),
    ]:
        with pytest.raises(LeaktightError, match=message):
            holdout.seal(table, target="y", out=tmp_path / out, vault=tmp_path / vault)
    assert (sealed.vault.read_bytes(), sealed.result.holdout.read_bytes()) == before


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (make_noise_table(60, 2), {}, "interim partition would have 6 rows"),
        (make_noise_table(200, 2).assign(row_id=range(200)), {}, "--drop row_id"),
        (make_noise_table(200, 2), {"looks": -1}, "looks=-1"),
        (make_noise_table(200, 2), {"drop": "y"}, "is the target"),
        (make_noise_table(200, 2), {"metric": "mae"}, "roc_auc"),
    ],
)
def test_invalid_argument_error_names_cause(tmp_path, table, options, message):
    with pytest.raises(LeaktightError, match=message):
        seal_table(tmp_path, table, **options)


@pytest.mark.parametrize(("lag", "time"), [(1, "day"), (7, "day"), (1, None)])
def test_panel_releases_first_horizon_of_each_series(tmp_path, lag, time):
    table = make_sales_panel(12, 80, lag).sample(frac=1, random_state=0)
    table["key"] = np.random.default_rng(1).random(len(table))
    sealed = seal_table(tmp_path, table, "sold", "key", time=time)
    assert sealed.rows.groupby("store").size().tolist() == [lag] * 12
    train = pd.read_parquet(sealed.result.train)
    assert not {*sealed.rows["earlier"], *train["earlier"]} & set(sealed.rows["sold"])
    assert train["day"].max() < sealed.rows["day"].min()


@pytest.mark.parametrize("feature", ["trailing mean", "price", "last class"])
def test_feature_derived_from_earlier_label_limits_horizon(tmp_path, feature):
    table = make_sales_panel(1, 400).drop(columns="store")
    earlier = table.pop("earlier")
    if feature == "trailing mean":
        table["feature"] = earlier.rolling(14).mean()
    else:
        table["sold"] = (table["sold"] > earlier).astype(int)
        table["feature"] = earlier if feature == "price" else table["sold"].shift()
    sealed = seal_table(tmp_path, table, "sold", "day", time="day")
    assert len(sealed.rows) == 1
    assert sealed.result.to_dict()["lags"] == ["feature"]


def test_series_without_lags_is_released_at_once(tmp_path):
    table = make_sales_panel(1, 700).drop(columns=["store", "earlier"])
    table["weekday"] = np.arange(700) % 7
    table["sold"] += 10 * table["weather"] + 20 * (table["weekday"] > 4)
    assert len(seal_table(tmp_path, table, "sold", "day", time="day").rows) == 210


def test_lags_without_time_column_are_rejected(tmp_path):
    with pytest.raises(LeaktightError, match="--time, or add --drop earlier"):
        seal_table(tmp_path, make_sales_panel(1, 300).drop(columns=["store", "day"]), "sold", "weather")


def test_advance_releases_one_horizon_and_locks_predictions(tmp_path):
    table = make_sales_panel(1, 60).drop(columns="store")
    sealed = seal_table(tmp_path, table, "sold", "day", time="day", metric="mae")
    vault, out, rows, errors = sealed.vault, tmp_path / "out", sealed.rows, []

    def predict_last_value():
        return rows.assign(prediction=rows["earlier"])

    with pytest.raises(LeaktightError, match="Release more"):
        holdout.final(predict_last_value(), vault=vault)
    with pytest.raises(LeaktightError, match="no interim rows"):
        holdout.score(predict_last_value(), vault=vault)
    for _ in range(17):
        errors += list(abs(rows["sold"] - rows["earlier"]))
        released = holdout.advance(predict_last_value(), vault=vault, out=out).holdout
        with pytest.raises(LeaktightError, match=r"not in the released file|are released"):
            holdout.advance(predict_last_value(), vault=vault, out=out)
        released.unlink()
        rows = read_with_labels(holdout.advance(vault=vault, out=out).holdout, table, "sold", "day")
    errors += list(abs(rows["sold"] - rows["earlier"]))
    assert holdout.final(predict_last_value(), vault=vault).score.honest == pytest.approx(np.mean(errors))
