"""`lint` on generated notebooks: one at a time, from a cold start, and a whole repository.

Each notebook has the steps of a usual analysis, in 30 to 90 cells with outputs. Half of them
scale before the split, and the count of files with an alarm must match.
"""

import argparse
import compileall
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import leaktight

IMPORTS = """%matplotlib inline
import numpy as np
import pandas as pd
import matplotlib.pyplot as plt
import seaborn as sns
from sklearn import ensemble, linear_model, metrics, model_selection, preprocessing
df = pd.read_csv("data.csv")"""
EXPLORATION_CELLS = [
    'df["c{n}"].value_counts().head(10)',
    'plt.figure(figsize=(8, 4))\nsns.histplot(df["c{n}"], bins=30)\nplt.title("c{n}")\nplt.show()',
    'print(df.groupby("c{n}")["y"].mean().sort_values())',
    'df["c{n}"] = np.log1p(df["c{n}"].clip(0))\ndf["c{n}"].describe()',
    'df["c{n}"].fillna(0, inplace=True)\ndf.isnull().sum()',
    'def band{n}(row):\n    if row["c{n}"] > 3:\n        return "high"\n    return "low"\n'
    'df["band{n}"] = df.apply(band{n}, axis=1)',
    'for name in ["a{n}", "b{n}", "c{n}"]:\n    df[name] = df[name].astype(float)',
]
FEATURES = 'X, y = pd.get_dummies(df.drop(columns="y")), df["y"]\ns = preprocessing.RobustScaler()'
SPLIT = "X_train, X_test, y_train, y_test = model_selection.train_test_split(X, y)"
LEAKY = ["X = s.fit_transform(X)", SPLIT]
CLEAN = [SPLIT, "X_train = s.fit_transform(X_train)\nX_test = s.transform(X_test)"]
MODEL_CELL = """model{n} = ensemble.RandomForestClassifier(max_depth={n})
model{n}.fit(X_train, y_train)
predicted = model{n}.predict(X_test)
print(metrics.accuracy_score(y_test, predicted))
print(metrics.classification_report(y_test, predicted))"""


def make_notebook(seed: int) -> str:
    generator = random.Random(seed)
    sources = [
        IMPORTS,
        *(generator.choice(EXPLORATION_CELLS).format(n=n) for n in range(generator.randint(25, 80))),
        FEATURES,
        *(LEAKY if seed % 2 else CLEAN),
        *(MODEL_CELL.format(n=n) for n in range(1, generator.randint(2, 7))),
    ]
    output = {"output_type": "stream", "name": "stdout", "text": "0.123456 " * 100}
    cells = [{"cell_type": "code", "source": source, "outputs": [output]} for source in sources]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells})


def time_in_process(path: Path) -> float:
    start = time.perf_counter()
    leaktight.lint(path)
    return time.perf_counter() - start


def time_command(path: Path) -> tuple[float, int]:
    """Return the seconds that the command takes, and the files in which it raises an alarm."""
    command = [sys.executable, "-m", "leaktight", "lint", "--format", "json", str(path)]
    start = time.perf_counter()
    output = subprocess.run(command, capture_output=True, check=False).stdout
    seconds = time.perf_counter() - start
    alarms = [finding for finding in json.loads(output)["findings"] if finding["severity"] != "note"]
    return seconds, len({alarm["location"]["path"] for alarm in alarms})


def main(notebook_count: int, source_directory: Path | None) -> None:
    compileall.compile_dir(Path(leaktight.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        files = [Path(temporary_directory, f"{seed}.ipynb") for seed in range(notebook_count)]
        for seed, file in enumerate(files):
            file.write_text(make_notebook(seed), "utf-8")
        print("| `lint` | Time | Goal |\n|---|---|---|")
        samples = {"generated notebooks": files[:200]}
        if source_directory:
            samples["given files"] = [*source_directory.rglob("*.ipynb"), *source_directory.rglob("*.py")]
        for name, sample in samples.items():
            median = statistics.median(map(time_in_process, sample))
            print(f"| Median of {len(sample)} {name} | {median * 1000:.1f} ms | under 20 ms |")
        cold = statistics.median(time_command(file)[0] for file in files[:11])
        print(f"| One notebook, from a cold start | {cold:.2f} s | under 0.3 s |")
        seconds, alarm_file_count = time_command(Path(temporary_directory))
        print(f"| {notebook_count:,} notebooks on {os.cpu_count()} cores | {seconds:.1f} s | all cores |")
    print(f"\nAlarms in {alarm_file_count:,} notebooks, of which {notebook_count // 2:,} were made leaky.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notebooks", type=int, default=5_000)
    parser.add_argument("--directory", type=Path, help="also time the files in this directory")
    options = parser.parse_args()
    main(options.notebooks, options.directory)
