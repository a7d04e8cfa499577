"""`audit` and `split` on tables of hard shapes, at a tenth of their size and in full.

Each table hides one leak, and a run that misses it is marked. The command reads Parquet, and its
time is that of the whole process. Python is given a Polars frame, with the imports already done.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import leaktight


def make_numeric_table(generator, row_count, column_count=10):
    table = pl.DataFrame(generator.normal(size=(row_count, column_count)).round(4))
    return table.with_columns(y=table[:, 0] + generator.normal(size=row_count) > 0)


def make_many_columns(generator, row_count):
    table = make_numeric_table(generator, row_count, 5000)
    return table.with_columns(column_77=pl.when("y").then("column_77"))


def make_long_texts(generator, row_count):
    words, y = generator.zipf(1.2, (row_count, 500)) % 50_000, generator.integers(2, size=row_count)
    words[-20:], y[-20:] = np.where(generator.random((20, 500)) < 0.05, 7, words[:20]), y[:20]
    texts = pl.Series(words).arr.to_list().cast(pl.List(pl.String)).list.join(" w")
    return pl.DataFrame({"text": texts, "y": y})


def make_vectors(generator, row_count):
    points, y = generator.standard_normal((row_count, 512), np.float32), generator.integers(10, size=row_count)
    points[-20:], y[-20:] = points[:20] + generator.normal(0, 0.1, (20, 512)), y[:20]
    return pl.DataFrame({"vector": points, "y": y})


def make_many_levels(generator, row_count):
    level = "k" + pl.Series(generator.integers(row_count // 3, size=row_count)).cast(pl.String)
    return (
        make_numeric_table(generator, row_count).with_columns(level=level).with_columns(code=pl.mean("y").over(level))
    )


def make_many_classes(generator, row_count):
    y = generator.integers(100, size=row_count)
    table = pl.DataFrame(generator.normal(size=(100, 20))[y] + generator.normal(0, 2, (row_count, 20)))
    noisy = np.where(generator.random(row_count) < 0.03, generator.permutation(y), y)
    return table.with_columns(shelf=np.char.add("s", noisy.astype(str)), y=np.char.mod("c%d", y))


def make_panel(generator, row_count):
    day, shop = np.divmod(np.arange(row_count), row_count // 100)
    table = pl.DataFrame({"day": day, "shop": shop, "y": generator.poisson(50, row_count)})
    average = pl.col("y").rolling_mean(7).over("shop")
    return table.with_columns(pl.col("day").cast(pl.Date), x=average)


def make_duplicates(generator, row_count):
    return make_numeric_table(generator, row_count // 50, 20)[generator.integers(row_count // 50, size=row_count)]


def make_near_duplicates(generator, row_count):
    table = pl.concat([make_numeric_table(generator, row_count // 2, 20)] * 2)
    perturbed = pl.DataFrame(table.drop("y").to_numpy() + generator.normal(0, 0.02, (row_count, 20)))
    return perturbed.with_columns(table["y"])


SHAPES = {
    make_many_columns: ("5,000 columns", 10_000, "giveaway-feature"),
    make_long_texts: ("Texts of 500 words", 20_000, "near-duplicates"),
    make_vectors: ("Vectors of 512 numbers", 70_000, "near-duplicates"),
    make_many_levels: ("A level for every 3 rows", 3_000_000, "target-encoding"),
    make_many_classes: ("100 classes", 200_000, "giveaway-feature"),
    make_panel: ("A panel, of 100 days a series", 1_000_000, "look-ahead"),
    make_duplicates: ("98% duplicates", 1_000_000, "duplicate-rows"),
    make_near_duplicates: ("A near-duplicate of every row", 200_000, "near-duplicates"),
}


def time_in_python(shape, row_count, directory):
    """Also writes the table. It runs in a worker, since a command inherits its parent's peak memory."""
    table = shape(np.random.default_rng(row_count), row_count)
    train, test = table[: row_count * 4 // 5], table[row_count * 4 // 5 :]
    train.write_parquet(directory / "train.parquet")
    test.write_parquet(directory / "test.parquet")
    leaktight.audit(make_numeric_table(np.random.default_rng(0), 100), target="y")
    start = time.perf_counter()
    leaktight.audit(train, test=test, target="y")
    return f"{time.perf_counter() - start:.1f} s"


def time_command(directory, *arguments, rule=None):
    command = [sys.executable, "-m", "leaktight", *arguments, "--target", "y", "--format", "json"]
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    measurement = f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 2**20:.1f} GB"
    if not output:
        return "**failed**"
    rule_names = [finding["rule"] for finding in json.loads(output).get("findings", ())]
    return measurement if rule is None or rule in rule_names else f"{measurement}, **missed**"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help="names of the functions above; default: all")
    parser.add_argument("--scales", type=float, nargs="+", default=[0.1, 1])
    options = parser.parse_args()
    print("| Table | Rows | `audit` in Python | `audit` | `audit --no-cost` | `split` |")
    print("|---|--:|--:|--:|--:|--:|")
    audit = ["audit", "train.parquet", "--test", "test.parquet"]
    for shape, (name, size, rule) in SHAPES.items():
        for scale in options.scales if shape.__name__ in (options.shapes or [shape.__name__]) else ():
            with tempfile.TemporaryDirectory() as directory, get_context("spawn").Pool(1) as pool:
                row_count = int(size * scale)
                cells = [
                    pool.apply(time_in_python, (shape, row_count, Path(directory))),
                    time_command(directory, *audit, rule=rule),
                    time_command(directory, *audit, "--no-cost", rule=rule),
                    time_command(directory, "split", "train.parquet", "test.parquet", "--out", "parts"),
                ]
            print(f"| {name} | {row_count:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
