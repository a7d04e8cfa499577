"""How often an audit of pure noise raises an alarm. Run: python benchmarks/noise.py [SCALE]"""

import sys

import numpy as np
import polars as pl
from joblib import Parallel, delayed

import leaktight

# Rows, columns, and the number of audits.
SHAPES = [
    (50, 5, 200),
    (50, 500, 12),
    (200, 20, 100),
    (200, 5000, 2),
    (1000, 30, 40),
    (2000, 5000, 2),
    (10_000, 30, 12),
    (100_000, 30, 8),
]


def make_column(generator, row_count):
    level_count = generator.choice([2, 5, 30, 300])
    values = [
        lambda: generator.normal(size=row_count),
        lambda: generator.lognormal(0, 2, row_count).round(2),
        lambda: generator.integers(level_count, size=row_count),
        lambda: np.char.add("v", generator.integers(level_count, size=row_count).astype(str)),
        lambda: generator.poisson(0.2, row_count),
        lambda: np.where(generator.random(row_count) < 0.4, np.nan, generator.random(row_count)),
        lambda: np.datetime64("2020-01-01") + generator.integers(1000, size=row_count).astype("timedelta64[D]"),
    ]
    return values[generator.integers(len(values))]()


def find_alarms(row_count, column_count, seed):
    generator = np.random.default_rng([seed, column_count, row_count])
    targets = [
        generator.permutation(row_count) % 2,
        generator.permutation(row_count) % 10 == 0,
        generator.permutation(row_count) % 5,
        generator.normal(size=row_count),
    ]
    features = {f"x{number}": make_column(generator, row_count) for number in range(column_count)}
    table = pl.DataFrame(features | {"y": targets[seed % 4]})
    train, test = table[: row_count * 4 // 5], table[row_count * 4 // 5 :]
    findings = leaktight.audit(train, test=test, target="y", cost=False).findings
    return [f"{finding.rule} (seed {seed})" for finding in findings if finding.is_alarm]


def main(scale: float) -> None:
    print("| Rows | Columns | Audits | With an alarm |\n|---|---|---|---|")
    for row_count, column_count, audit_count in SHAPES:
        seeds = range(max(1, round(audit_count * scale)))
        alarms_by_seed = Parallel(-1)(delayed(find_alarms)(row_count, column_count, seed) for seed in seeds)
        descriptions = [", ".join(alarms) for alarms in alarms_by_seed if alarms]
        print(f"| {row_count:,} | {column_count:,} | {len(seeds)} | {len(descriptions)} {'; '.join(descriptions)} |")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1)
