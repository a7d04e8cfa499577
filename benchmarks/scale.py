"""`audit` and `split` on a Parquet directory larger than memory, under a process memory limit."""

import argparse
import logging
import multiprocessing
import resource
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

DUPLICATE_COUNT = 200
FILE_ROWS = 500_000


def write_tables(directory, rows):
    """A customer, a day, 12 other features, a giveaway, and some duplicates in the test rows."""
    import numpy as np
    import polars as pl

    for partition in ("train", "test"):
        (directory / partition).mkdir()
    for start in range(0, rows, FILE_ROWS):
        generator, size = np.random.default_rng(start), min(FILE_ROWS, rows - start)
        numbers = {f"x{n}": generator.normal(size=size).round(4) for n in range(10)}
        y = numbers["x0"] + generator.normal(0, 1.5, size) > 0
        table = pl.DataFrame(numbers).with_columns(
            customer=generator.integers(rows // 10, size=size),
            day=pl.Series(generator.integers(19_000, 20_000, size)).cast(pl.Date),
            shop="s" + pl.Series(generator.integers(300, size=size)).cast(pl.String),
            items=generator.integers(20, size=size),
            refund=np.where(y, generator.exponential(50, size).round(2), 0),
            y=y,
        )
        duplicates = table[: DUPLICATE_COUNT if start == 0 else 0]
        table[: size * 4 // 5].write_parquet(directory / "train" / f"{start:012}.parquet")
        test = pl.concat([table[size * 4 // 5 :], duplicates])
        test.write_parquet(directory / "test" / f"{start:012}.parquet")


def run_audit(leaktight, directory, engine):
    report = leaktight.audit(directory / "train", test=directory / "test", target="y", group="customer", engine=engine)
    duplicates = [finding.test_rows for finding in report.findings if finding.rule == "duplicate-rows"]
    if duplicates != [DUPLICATE_COUNT] or not any("refund" in finding.columns for finding in report.findings):
        sys.exit("The audit missed a planted leak.")


def run_split(leaktight, directory, engine):
    tables = [directory / "train", directory / "test"]
    leaktight.split(tables, target="y", group="customer", out=directory / "parts", engine=engine)


def read_timers():
    return time.perf_counter(), time.process_time()


class StageRecorder(logging.Handler):
    """Each progress message starts a stage."""

    def __init__(self):
        super().__init__()
        self.stage_starts = [("Starting", *read_timers())]

    def emit(self, record):
        self.stage_starts.append((record.getMessage(), *read_timers()))


def measure_stages(run_command, directory, engine, memory_limit):
    resource.setrlimit(resource.RLIMIT_DATA, (memory_limit, memory_limit))
    logger, stages = logging.getLogger("leaktight"), StageRecorder()
    logger.setLevel(logging.INFO)
    logger.addHandler(stages)
    import leaktight

    run_command(leaktight, directory, engine)
    checkpoints = [*stages.stage_starts, ("", *read_timers())]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    spans = [(start, end, "") for start, end in pairwise(checkpoints)]
    spans.append((("**All**", *checkpoints[0][1:]), checkpoints[-1], f"{peak:.2f} GB"))
    for (stage, wall, cpu), (_, wall_end, cpu_end), memory in spans:
        if cpu_end - cpu > checkpoints[-1][2] / 100:
            stage = stage.replace(f"{directory}/", "")
            times = f"{wall_end - wall:.1f} s | {cpu_end - cpu:.1f} s"
            print(f"| `{run_command.__name__.removeprefix('run_')}` | {stage} | {times} | {memory} |", flush=True)


def run_in_subprocess(function, *arguments):
    """Call `function` in a new process, which has its own peak memory."""
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{function.__name__} ended with {process.exitcode}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000, help="50000000 for the full run")
    parser.add_argument("--cap", type=float, default=4, help="in GB; Linux only")
    parser.add_argument("--engine", default="duckdb", help='"default" leaves it to the size')
    options = parser.parse_args()
    engine = None if options.engine == "default" else options.engine
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_in_subprocess(write_tables, Path(temporary_directory), options.rows)
        print(f"{options.rows:,} rows of 16 columns, {options.engine}, {options.cap:g} GB cap\n")
        print("| Command | Stage | Wall | CPU | Peak memory |\n|---|---|--:|--:|--:|", flush=True)
        for run_command in (run_audit, run_split):
            run_in_subprocess(measure_stages, run_command, Path(temporary_directory), engine, int(options.cap * 1e9))


if __name__ == "__main__":
    main()
