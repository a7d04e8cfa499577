"""Leak-free synthetic tables, and shortcuts that audit them with every rule."""

import numpy as np
import pandas as pd

import leaktight


def make_clean_table(row_count=1000, seed=0, *, numbers=False, shift=0.0):
    """Return a table with a binary `y`, which `shift` makes rarer, or with a numeric `y` if `numbers` is set."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 4)).round(3), columns=list("abcd"))
    table["colour"] = rng.choice(["red", "green", "blue"], row_count)
    signal = table.a + table.b / 2 + (table.colour == "red") + rng.normal(0, 1.5, row_count)
    return table.assign(y=(50 + 10 * signal).round(2) if numbers else (signal > 1 + shift) * 1)


def split_randomly(table, seed=0):
    is_test = np.random.default_rng(seed).permutation(len(table)) < len(table) // 5
    return table[~is_test], table[is_test]


def run_audit(table, **options):
    train, test = table if isinstance(table, tuple) else split_randomly(table)
    return leaktight.audit(train, test=test, **{"target": "y", "cost": False} | options)


def get_alarms(report):
    return sorted(
        (finding.rule, finding.severity, *sorted(finding.columns)) for finding in report.findings if finding.is_alarm
    )


def make_visits_table(person_count=150, seed=0, *, varying=0.0):
    """Return several similar rows per person. `varying` is the fraction of labels that are flipped."""
    rng = np.random.default_rng(seed)
    table = make_clean_table(person_count, seed).assign(person=[f"p{index}" for index in rng.permutation(person_count)])
    table = table.loc[table.index.repeat(rng.integers(3, 8, person_count))].reset_index(drop=True)
    table[list("abcd")] += rng.normal(0, 0.3, (len(table), 4))
    return table.assign(y=table.y ^ (rng.random(len(table)) < varying))


def make_series_table(row_count=800, seed=0):
    rng = np.random.default_rng(seed)
    table = make_clean_table(row_count, seed, numbers=True).assign(day=pd.date_range("2020-01-01", periods=row_count))
    return table.assign(y=table.y + rng.normal(0, 4, row_count).cumsum())
