"""What tracing adds to a script's time: the whole process, with the post-run audit timed separately."""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

TABLE = """
import numpy as np, pandas as pd
from sklearn.model_selection import KFold, GridSearchCV, train_test_split
from sklearn.metrics import roc_auc_score
rng = np.random.default_rng(0)
df = pd.DataFrame(rng.normal(size=(ROWS, 20))).add_prefix("x")
df["shop"] = rng.integers(0, 50, ROWS)
df["label"] = (df["x0"] + df["x1"] * df["x2"] + rng.normal(size=ROWS) > 0).astype(int)
"""
SCRIPTS = {
    "Pipeline and search": TABLE
    + """
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
X_train, X_test, y_train, y_test = train_test_split(df.drop(columns="label"), df["label"])
pipeline = make_pipeline(StandardScaler(), LogisticRegression())
search = GridSearchCV(pipeline, {"logisticregression__C": [0.1, 1, 10]}).fit(X_train, y_train)
print(search.score(X_test, y_test))
""",
    "pandas features and boosting": TABLE
    + """
from sklearn.ensemble import HistGradientBoostingClassifier
train, test = train_test_split(df.dropna().sort_values("x3"))
means = train.groupby("shop")["x0"].mean().rename("mean").reset_index()
train, test = (part.merge(means, on="shop") for part in (train, test))
for column in train.filter(like="x"):
    mean, spread = train[column].mean(), train[column].std()
    for part in (train, test):
        part[column] = (part[column].fillna(mean) - mean) / spread
model = HistGradientBoostingClassifier(early_stopping=False)
model.fit(train.drop(columns="label"), train["label"])
print(roc_auc_score(test["label"], model.predict_proba(test.drop(columns="label"))[:, 1]))
""",
    "Folds by hand and a forest": TABLE
    + """
from sklearn.ensemble import RandomForestClassifier
X, y = df.drop(columns="label").to_numpy(), df["label"].to_numpy()
for train, test in KFold(5, shuffle=True).split(X):
    model = RandomForestClassifier(20, max_samples=min(5000, len(train))).fit(X[train], y[train])
    print((model.predict(X[test]) == y[test]).mean())
""",
}
LOOP = """
import numpy
def step(state, number):
    return (state * 31 + number) % 1_000_003
def main():
    state = total = 0
    for number in range(15_000_000):
        state = step(state, number)
        total += state % 7
    print(total)
main()
"""
RUN_COMMAND = [sys.executable, "-m", "leaktight", "run", "--output", "report.json"]
POSTRUN_RULES = "target-in-features,giveaway-feature,target-formula,duplicate-rows,group-overlap"


def measure_cpu_seconds(command: list[str], directory: str) -> float:
    """Return CPU time, which other work on the machine disturbs least."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, cwd=directory, capture_output=True, check=False)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure_script(name: str, code: str, repeats: int) -> str:
    commands = [[sys.executable], [*RUN_COMMAND, "--skip", POSTRUN_RULES], RUN_COMMAND]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "train.py").write_text(code)
        runs = [
            [measure_cpu_seconds([*command, "train.py"], directory) for command in commands] for _ in range(repeats)
        ]
        assert Path(directory, "report.json").exists()
    untraced, traced, audited = map(min, zip(*runs, strict=True))
    added, audit = traced / untraced - 1, max(0, audited - traced)
    return f"| {name} | {untraced:.2f} | {traced:.2f} | {added:.0%} | {audit:.2f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000, 100_000])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print("| Script | Untraced, s | Traced, s | Added | Post-run audit, s |\n|---|---|---|---|---|")
    for size in options.rows:
        for name, code in SCRIPTS.items():
            program = f"ROWS = {size}{code}"
            print(measure_script(f"{name}, {size:,} rows", program, options.repeats), flush=True)
    print(measure_script("Pure Python loop", LOOP, options.repeats))
    print(measure_script("Start-up alone", "import numpy\nnumpy.ones(1)", options.repeats))
