"""`evaluate` and `experiment`: their time, the interval's coverage, and scores on pure noise."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import leaktight


def make_table(row_count, column_count, seed, signal=1.0, rows_per_entity=1):
    """Each entity has `rows_per_entity` rows, which share its features and its label noise."""
    generator = np.random.default_rng(seed)
    entity_ids = np.arange(row_count) // rows_per_entity
    X = generator.normal(size=(row_count, column_count))[entity_ids] + generator.normal(
        0, 0.3, (row_count, column_count)
    )
    kind = generator.integers(8, size=row_count)
    odds = signal * (X[:, 0] - X[:, 1] / 2 + (kind > 4)) + generator.logistic(size=row_count)[entity_ids]
    return pl.DataFrame(X.round(4)).with_columns(
        kind=pl.Series(np.array(list("abcdefgh"))[kind]), who=entity_ids, y=(odds > 0).astype(int)
    )


def measure_seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def print_timings(sizes):
    print("| Command | Rows, of 22 columns | From Python | From the shell |\n|---|--:|--:|--:|")
    leaktight.evaluate(make_table(100, 3, 0), target="y")  # Python's times leave out the imports.
    with tempfile.TemporaryDirectory() as directory:
        for rows in sizes:
            frame, path = make_table(rows, 20, 0).drop("who"), Path(directory, "rows.csv")
            frame.write_csv(path)
            for command_name in ("evaluate", "experiment"):
                command = [sys.executable, "-m", "leaktight", command_name, path, "--target", "y"]
                python_seconds = measure_seconds(getattr(leaktight, command_name), frame, target="y")
                command_seconds = measure_seconds(subprocess.run, command, check=True, capture_output=True)
                print(f"| `{command_name}` | {rows:,} | {python_seconds:.1f} s | {command_seconds:.1f} s |")


def print_coverage(problem_count):
    print("\n| Problem, 400 rows | 95% interval holds the true score | Mean width |\n|---|--:|--:|")
    cases = {
        "Signal": ({"column_count": 6}, {}),
        "Entities of 5 rows": ({"column_count": 6, "rows_per_entity": 5}, {}),
        "Pure noise, 10 of 100 features selected": ({"column_count": 100, "signal": 0}, {"keep": 10}),
    }
    for name, (shape, steps) in cases.items():
        fresh, covered_count, widths = make_table(10_000, seed=problem_count, **shape), 0, []
        for seed in range(problem_count):
            rows = make_table(400, seed=seed, **shape)
            result = leaktight.evaluate("logistic", rows, target="y", group="who", **steps)
            truth = roc_auc_score(fresh["y"], result.pipeline.predict_proba(fresh)[:, 1])
            low, high = result.score.honest_interval
            covered_count += low <= truth <= high
            widths.append(high - low)
        print(f"| {name} | {covered_count} of {problem_count} | {np.mean(widths):.2f} |")


def print_noise_scores(table_count):
    print(
        f"\n| Pure noise, 200 rows; ROC AUC over {table_count} tables | Clean "
        "| Step before the split | Step in `evaluate` |\n|---|--:|--:|--:|"
    )
    cases = {
        "20 of 2,000 features selected": (2_000, 0.5, "selection", {"keep": 20}),
        "SMOTE; 100 features, 10% positive": (100, 0.1, "oversampling", {"resample": "smote"}),
    }
    for name, (column_count, positive_fraction, leak, step) in cases.items():
        scores = []
        for seed in range(table_count):
            generator = np.random.default_rng(seed)
            rows = pl.DataFrame(generator.normal(size=(200, column_count)))
            rows = rows.with_columns(y=generator.permutation(200) < positive_fraction * 200)
            options = {"target": "y", "model": "logistic", "seed": seed}
            experiment = leaktight.experiment(rows, repeats=1, audit=False, **options)
            honest = leaktight.evaluate(data=rows, **options, **step).score.honest
            scores.append([*(experiment[run].mean("roc_auc") for run in ("clean", leak)), honest])
        cells = (f"{np.mean(values):.2f} ± {np.std(values, ddof=1):.2f}" for values in np.array(scores).T)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000, 100_000])
    parser.add_argument("--problems", type=int, default=30)
    parser.add_argument("--noise-tables", type=int, default=5)
    arguments = parser.parse_args()
    print_timings(arguments.rows)
    print_coverage(arguments.problems)
    print_noise_scores(arguments.noise_tables)
