"""The vote that overfits a holdout, with plain feedback and with the Ladder; and each command's time.

The labels are random, so nothing can truly beat an accuracy of 0.5. Each submission is a random
guess; the guesses that feedback favours are then combined by majority (Blum and Hardt, 2015).
"""

import argparse
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from leaktight import holdout


def make_table(rows, column_count, generator):
    features = pl.DataFrame(generator.normal(size=(rows, column_count)).round(4))
    return features.with_columns(y=generator.integers(2, size=rows))


def compute_majority_vote(predictions, generator):
    return (np.mean(predictions, axis=0) + generator.normal(0, 1e-9, len(predictions[0])) > 0.5).astype(int)


def run_voting_attack(directory, submissions, seed):
    """The vote's accuracy on the interim and the final rows, under each kind of feedback."""
    generator, vault = np.random.default_rng(seed), directory / "vault"
    options = {"metric": "accuracy", "looks": submissions, "sizes": (0.4, 0.2, 0.4)}
    holdout.seal(make_table(5_000, 3, generator), target="y", out=directory / "out", vault=vault, **options)
    with closing(sqlite3.connect(vault)) as connection:  # Only the owner could do this.
        rows = connection.execute("SELECT row_id, part = 'interim', label FROM held_back")
        ids, is_interim, labels = map(np.array, zip(*rows, strict=True))
    is_interim = is_interim.astype(bool)

    def make_submission(prediction):
        return pl.DataFrame({"row_id": ids, "prediction": prediction})

    unguarded_predictions, ladder_predictions = [], []
    for prediction in generator.integers(2, size=(submissions, len(ids))):
        unguarded_predictions.append(prediction if (prediction == labels)[is_interim].mean() > 0.5 else 1 - prediction)
        if (feedback := holdout.score(make_submission(prediction), vault=vault)).improved:
            ladder_predictions.append(prediction if feedback.score > 0.5 else 1 - prediction)
    is_unguarded_vote_correct, ladder_vote = (
        compute_majority_vote(unguarded_predictions, generator) == labels,
        compute_majority_vote(ladder_predictions, generator),
    )
    final = holdout.final(make_submission(ladder_vote), vault=vault).score.honest
    return (
        is_unguarded_vote_correct[is_interim].mean(),
        is_unguarded_vote_correct[~is_interim].mean(),
        (ladder_vote == labels)[is_interim].mean(),
        final,
    )


def measure_commands(directory, rows):
    make_table(rows, 20, np.random.default_rng(0)).write_csv(directory / "rows.csv")

    def time_command(*arguments):
        command = [sys.executable, "-m", "leaktight", "holdout", *arguments, "--vault", "vault"]
        start = time.perf_counter()
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        return f"{time.perf_counter() - start:.1f} s"

    seal_time = time_command("seal", "rows.csv", "--target", "y", "--out", "out")
    ids = pl.read_csv(directory / "out/holdout.csv", columns=["row_id"])
    predictions = np.random.default_rng(1).random(len(ids))
    ids.with_columns(prediction=predictions).write_csv(directory / "predictions.csv")
    time_command("score", "predictions.csv")  # The first query has no earlier one to be compared with.
    return (
        seal_time,
        time_command("score", "predictions.csv"),
        time_command("final", "predictions.csv"),
        time_command("status"),
    )


def main():
    parser = argparse.ArgumentParser(description="The sealed holdout's benchmark.")
    parser.add_argument("--submissions", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000, 1_000_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        runs = [
            run_voting_attack(Path(temporary_directory, f"vote{seed}"), options.submissions, seed)
            for seed in range(options.seeds)
        ]
        means = [f"{mean:.3f}" for mean in np.mean(runs, axis=0)]
        print(f"Accuracy of a vote over {options.submissions} guesses; mean of {options.seeds} seeds.\n")
        print("| Feedback | On the 1,000 interim rows | On the 2,000 final rows |\n|---|--:|--:|")
        print(f"| Every exact score | {means[0]} | {means[1]} |")
        print(f"| `holdout score` | {means[2]} | {means[3]} |")
        print("\n| Rows, of 21 columns | `seal` | `score` | `final` | `status` |")
        print("|--:|--:|--:|--:|--:|")
        for rows in options.rows:
            (directory := Path(temporary_directory, str(rows))).mkdir()
            print(f"| {rows:,} | {' | '.join(measure_commands(directory, rows))} |")


if __name__ == "__main__":
    main()
