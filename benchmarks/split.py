"""Time `split` against reading and writing the same file, and the splitters against scikit-learn's.

Usage: python benchmarks/split.py [--rows 1000000] [--repeats 3] [--cpu]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.model_selection import KFold, StratifiedGroupKFold, TimeSeriesSplit

import leaktight
from leaktight import BlockKFold, LinkedKFold, WalkForward

Job = Callable[[], object]
Comparison = tuple[str, Job, str, Job]

COPY = "import polars as pl; pl.read_csv('table.csv').write_csv('copy.csv')"
FEATURES = [f"x{n}" for n in range(22)]


def make_table(row_count: int, entity_count: int) -> pl.DataFrame:
    """Thirty columns: a target, an entity that recurs over three years, a date and features."""
    generator = np.random.default_rng(0)
    numbers = {name: generator.normal(size=row_count).round(4) for name in FEATURES}
    words = pl.Series(["north", "south", "east", "west", "centre", "abroad"])
    return pl.DataFrame(
        {
            "customer": generator.integers(0, entity_count, row_count),
            "date": np.datetime64("2020-01-01") + generator.integers(0, 1096, row_count).astype("timedelta64[D]"),
            **numbers,
            **{f"c{n}": words.gather(generator.integers(0, 6, row_count)) for n in range(5)},
            "y": (numbers["x0"] + generator.normal(size=row_count) > 1).astype(int),
        }
    )


def iter_command_comparisons(directory: Path) -> Iterator[Comparison]:
    def make_python_job(*arguments: str) -> Job:
        command = (sys.executable, *arguments)
        return partial(subprocess.run, command, cwd=directory, check=True, capture_output=True)

    split = ["-m", "leaktight", "split", "table.csv", "--target", "y", "--out", "out", "--force"]
    for options in ("--group customer --time date", "--group customer", ""):
        job = make_python_job(*split, *options.split())
        yield f"leaktight split {options}", job, "Polars reads and writes", make_python_job("-c", COPY)


def iter_function_comparisons(table: pl.DataFrame, directory: Path) -> Iterator[Comparison]:
    def split(**options: str) -> object:
        parts = leaktight.split(table, target="y", **options)
        return parts.train, parts.validation, parts.test

    def copy_file() -> None:
        pl.read_csv(directory / "table.csv").write_csv(directory / "copy.csv")

    job = partial(split, group="customer", time="date")
    yield "split(frame, group, time)", job, "Polars reads and writes, imported", copy_file


def iter_splitter_comparisons(table: pl.DataFrame) -> Iterator[Comparison]:
    X, y = table.select("date", *FEATURES), table["y"].to_numpy()
    groups = table["customer"].to_numpy()

    def make_fold_job(cv: Any, *arrays: Any) -> Job:
        return lambda: sum(1 for _ in cv.split(X, *arrays))

    def make_sorted_fold_job(cv: Any) -> Job:
        """scikit-learn's splitters count rows, so the rows must be put in order for them."""

        def run_job() -> object:
            order = np.argsort(X["date"].to_numpy(), kind="stable")
            return [(order[train], order[test]) for train, test in cv.split(X)]

        return run_job

    peer = "StratifiedGroupKFold", make_fold_job(StratifiedGroupKFold(), y, groups)
    yield "LinkedKFold()", make_fold_job(LinkedKFold(), y, groups), *peer
    yield "LinkedKFold(find_links=False)", make_fold_job(LinkedKFold(find_links=False), y, groups), *peer
    peer = "sort, KFold", make_sorted_fold_job(KFold())
    yield "BlockKFold(time, embargo)", make_fold_job(BlockKFold(time="date", embargo="7d")), *peer
    peer = "sort, TimeSeriesSplit", make_sorted_fold_job(TimeSeriesSplit())
    yield "WalkForward(time, gap)", make_fold_job(WalkForward(time="date", gap="7d")), *peer
    peer = "sort, TimeSeriesSplit(35)", make_sorted_fold_job(TimeSeriesSplit(35))
    yield "WalkForward(time, every='1mo')", make_fold_job(WalkForward(time="date", every="1mo")), *peer


def get_cpu_time() -> float:
    """Return the CPU time of this process and its finished children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def measure_seconds(job: Job, timer: Callable[[], float]) -> float:
    start = timer()
    job()
    return timer() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    measure_job = partial(measure_seconds, clock=get_cpu_time if options.cpu else time.perf_counter)
    print("| Job | Rows | Entities | Seconds | Peer | Seconds | Ratio |")
    print("|---|--:|--:|--:|---|--:|--:|")
    # At the default size, the large table is a panel of 10,000 series.
    for row_count, entity_count in ((1_000, 200), (options.rows, options.rows // 100)):
        table = make_table(row_count, entity_count)
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            table.write_csv(directory / "table.csv")
            for job, our_job, peer, peer_job in (
                *iter_command_comparisons(directory),
                *iter_function_comparisons(table, directory),
                *iter_splitter_comparisons(table),
            ):
                pairs = [(measure_job(our_job), measure_job(peer_job)) for _ in range(options.repeats)]
                our_seconds, peer_seconds = map(statistics.median, zip(*pairs, strict=True))
                print(
                    f"| `{job.strip()}` | {row_count:,} | {entity_count:,} | {our_seconds:.3f} | {peer} | "
                    f"{peer_seconds:.3f} | {our_seconds / peer_seconds:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
