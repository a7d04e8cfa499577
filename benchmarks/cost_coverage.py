"""How often the honest confidence interval contains the true score, on problems where fresh data gives it.

Each problem is audited with default settings. The truth is the score, on many fresh rows, of the
same model fitted on an honest sample of the same size. Run: python benchmarks/cost_coverage.py [N]
"""

import sys

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from joblib import Parallel, delayed

import leaktight

FRESH_ROW_COUNT = 15_000
FEATURES = [f"x{number}" for number in range(6)]


def make_rows(generator, row_count):
    table = pd.DataFrame(generator.normal(size=(row_count, 6)), columns=FEATURES)
    return table.assign(y=table.x0 + table.x1 * table.x2 + generator.normal(0, 1.2, row_count))


def binarize_target(table, threshold=0.0):
    return table.assign(y=(table.y > threshold) * 1)


def split_randomly(generator, table):
    table = table.sample(frac=1, random_state=generator)
    return table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]


def make_duplicates(generator):
    table = binarize_target(make_rows(generator, 1500))
    leaky_split = split_randomly(generator, pd.concat([table, table.sample(1000, random_state=generator)]))
    return leaky_split, (table[:1200], binarize_target(make_rows(generator, FRESH_ROW_COUNT)))


def make_near_duplicates(generator):
    table = binarize_target(make_rows(generator, 1500))
    repeated_rows = table.sample(1000, random_state=generator)
    repeated_rows[FEATURES] += generator.normal(0, 0.02, (1000, 6))
    leaky_split = split_randomly(generator, pd.concat([table, repeated_rows]))
    return leaky_split, (table[:1200], binarize_target(make_rows(generator, FRESH_ROW_COUNT)))


def make_entities(generator):
    def make_visits(person_count):
        table = make_rows(generator, person_count).assign(
            person=[f"p{index}" for index in generator.permutation(person_count)]
        )
        table = table.loc[table.index.repeat(generator.integers(2, 9, person_count))]
        noise = generator.normal(0, 0.3, (len(table), 7))
        return binarize_target(table.assign(**(table[[*FEATURES, "y"]] + noise)))

    table = make_visits(400)
    train = table[table.index < 320]
    honest = (partition.drop(columns="person") for partition in (train, make_visits(FRESH_ROW_COUNT // 5)))
    return split_randomly(generator, table), tuple(honest)


def make_time_series(generator):
    """Features and errors drift slowly. The fresh rows are a later period of the same process."""
    noise = pd.DataFrame(generator.normal(size=(3200 + FRESH_ROW_COUNT, 7))).ewm(alpha=0.1).mean()[200:] / 0.23
    table = noise.set_axis([*FEATURES, "y"], axis=1).reset_index(drop=True)
    table["y"] += 1.5 * table.x0 + table.x1 * table.x2
    leaky_split = table[:3000].assign(day=pd.date_range("2000-01-01", periods=3000))
    return split_randomly(generator, leaky_split), (table[:2400], table[3000:])


def make_giveaway(generator):
    table = binarize_target(make_rows(generator, 2000))
    is_set = (table.y == 1) & (generator.random(2000) < 0.6)
    train, test = split_randomly(generator, table.assign(code=np.where(is_set, "late", "")))
    return (train, test), (train.drop(columns="code"), binarize_target(make_rows(generator, FRESH_ROW_COUNT)))


def make_oversampling(generator):
    table = binarize_target(make_rows(generator, 2500), threshold=2)
    smote = SMOTE(random_state=int(generator.integers(2**31)))
    features, y = smote.fit_resample(table[FEATURES], table.y)
    leaky_split = split_randomly(generator, features.assign(y=y))
    return leaky_split, (table[:2000], binarize_target(make_rows(generator, FRESH_ROW_COUNT), threshold=2))


def run_trial(make_problem, seed):
    (train, test), (honest, fresh) = make_problem(np.random.default_rng([seed, 1]))
    report = leaktight.audit(train, test=test, target="y", skip="dominant-feature")
    truth = leaktight.audit(honest, test=fresh, target="y", select="too-good").score.leaky
    low, high = report.score.honest_interval
    return {
        "found": any(finding.cost for finding in report.findings),
        "covered": low <= truth <= high,
        "leaky": report.score.leaky,
        "honest": report.score.honest,
        "truth": truth,
        "width": high - low,
    }


def main(trial_count: int, names: list[str]) -> None:
    print("| Leak | Found | Coverage | Leaky | Honest | True | Width |")
    print("|---|---|---|---|---|---|---|")
    for make_problem in (
        make_duplicates,
        make_near_duplicates,
        make_entities,
        make_time_series,
        make_giveaway,
        make_oversampling,
    ):
        name = make_problem.__name__.removeprefix("make_")
        if names and name not in names:
            continue
        trials = Parallel(-1)(delayed(run_trial)(make_problem, seed) for seed in range(trial_count))
        mean = pd.DataFrame(trials).mean()
        scores = " | ".join(f"{mean[key]:.3f}" for key in ("leaky", "honest", "truth", "width"))
        print(f"| {name} | {mean.found:.0%} | {mean.covered:.0%} | {scores} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100, sys.argv[2:])
