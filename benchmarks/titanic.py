"""`experiment` on Kaggle's Titanic training table, beside Pavlova and Makarenkova's figures.

Usage: python benchmarks/titanic.py PATH_TO_TRAIN_CSV
"""

import argparse

import leaktight

# Accuracy, F1 and ROC AUC in per cent, for logistic regression. Their "mixing" stands beside both
# ways to mix.
MIXED = {25: "77 / 62 / 72", 50: "78 / 67 / 75", 90: "90 / 82 / 86"}
PUBLISHED = {
    "clean": "83 / 79 / 82",
    **{f"{method}-{percent}": MIXED[percent] for method in ("copied", "moved") for percent in MIXED},
    "duplicates": "91 / 86 / 89",
    "target-feature": "91 / 84 / 88",
}
NOT_FEATURES = ["PassengerId", "Name", "Ticket", "Cabin"]


def format_outcome(outcome):
    means = " / ".join(f"{100 * outcome.mean(metric):.0f}" for metric in outcome.scores)
    return f"{means} (± {100 * outcome.compute_std('accuracy'):.0f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    options = {"ignore": NOT_FEATURES, "repeats": arguments.repeats, "jobs": arguments.jobs}
    logistic, forest = (
        leaktight.experiment(arguments.path, target="Survived", model=model, audit=audit, **options)
        for model, audit in (("logistic", True), ("forest", False))
    )
    print("| Leak | Published | Logistic regression | Random forest | Test rows | Audit |")
    print("|---|---|---|---|--:|---|")
    for outcome in logistic.outcomes:
        caught = {True: "caught", False: "missed", None: "n/a"}[outcome.caught]
        cells = [format_outcome(outcome), format_outcome(forest[outcome.leak]), str(outcome.test_rows), caught]
        print(f"| {outcome.label} | {PUBLISHED.get(outcome.leak, '')} | {' | '.join(cells)} |")
    print(f"\n{' '.join(logistic.remarks)}")


if __name__ == "__main__":
    main()
