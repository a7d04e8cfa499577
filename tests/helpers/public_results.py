"""One result of each public function, computed in the working directory."""

from pathlib import Path

import numpy as np
import pandas as pd

import leaktight

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "version1"


def make_table(row_count=400):
    x, z, noise = np.random.default_rng(0).normal(size=(3, row_count))
    days = pd.date_range("2020-01-01", periods=row_count)
    return pd.DataFrame({"x": x, "z": z, "day": days, "y": (x + noise > 0).astype(int)})


def add_next_value(table):
    return table.assign(following=table["x"].shift(-1))


def make_predictions(directory):
    tables = map(pd.read_parquet, Path(directory).glob("*.parquet"))
    (rows,) = (table for table in tables if "y" not in table)
    return pd.DataFrame({"row_id": rows["row_id"], "prediction": 1 / (1 + np.exp(-rows["x"]))})


def compute_holdout_results(table):
    holdout = leaktight.holdout
    seal = holdout.seal(table.drop(columns="day"), target="y", out="public", vault="rows.vault")
    predictions = make_predictions("public")
    series = table[["day", "x"]].assign(y=table["z"], lag_1=table["z"].shift(1))[1:]
    holdout.seal(series, target="y", time="day", out="series", vault="series.vault")
    return {
        "holdout seal": seal,
        "holdout score": holdout.score(predictions, vault="rows.vault"),
        "holdout final": holdout.final(predictions, vault="rows.vault", claimed=0.7),
        "holdout status": holdout.status(vault="rows.vault"),
        "holdout advance": holdout.advance(make_predictions("series"), vault="series.vault", out="series"),
    }


def compute_results():
    table = make_table()
    features = table.drop(columns="day")
    features.to_csv("train.csv", index=False)
    leaky = pd.concat([features, features[:100]], ignore_index=True).eval("copy = y")
    leaky.to_csv("leaky.csv", index=False)
    Path("train.py").write_text((FIXTURE_DIRECTORY / "leaky_script.txt").read_text())
    return compute_holdout_results(table) | {
        "audit": leaktight.audit("leaky.csv", target="y", model="logistic", code="train.py"),
        "lint": leaktight.lint("train.py"),
        "run": leaktight.run("train.py"),
        "lookahead": leaktight.lookahead(add_next_value, table, time="day"),
        "split": leaktight.split("leaky.csv", target="y", drop="copy"),
        "split by time": leaktight.split(table, target="y", time="day", gap="3d"),
        "evaluate": leaktight.evaluate("logistic", "leaky.csv", target="y", folds=2),
        "experiment": leaktight.experiment(features, target="y", model="logistic", repeats=2, audit=False),
        "describe by class": leaktight.LinkedKFold(2).describe(table[["x", "z"]], table["y"]),
        "describe by time": leaktight.WalkForward(2, time="day").describe(table),
    }


def collect_key_paths(value, prefix=""):
    """Return the dotted path of every key in a JSON value. List indices are omitted."""
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    nested = (collect_key_paths(item, f"{prefix}{key}.") for key, item in value.items())
    return {prefix + key for key in value}.union(*nested)
