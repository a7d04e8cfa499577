"""Distribution shift is reported, unless time or rebalancing explains it."""

import numpy as np
import pandas as pd
from helpers.audits import get_alarms, make_clean_table, run_audit, split_randomly


def test_shifted_column_is_named():
    table = make_clean_table()
    assert get_alarms(run_audit((table[table.d < 1], table[table.d >= 1]))) == [("sampling-bias", "suspect", "d")]


def test_shift_from_reference_is_suspect():
    population = make_clean_table(seed=1).drop(columns="y")
    assert get_alarms(run_audit(make_clean_table(), reference=population)) == []
    report = run_audit(make_clean_table(), reference=population.assign(colour="red"))
    assert get_alarms(report) == [("sampling-bias", "suspect", "colour")]


def test_undersampled_training_set_passes():
    train, test = split_randomly(make_clean_table(4000, shift=1.5))
    balanced = pd.concat([train[train.y == 1], train[train.y == 0].head(train.y.sum())])
    assert get_alarms(run_audit((balanced.sample(frac=1, random_state=0), test))) == []


def test_partly_oversampled_training_set_passes():
    train, test = split_randomly(make_clean_table(3000, shift=2))
    minority = train[train.y == 1]
    added_count = int(0.6 * (len(train) - len(minority))) - len(minority)
    oversampled = pd.concat([train, minority.sample(added_count, replace=True, random_state=0)])
    assert get_alarms(run_audit((oversampled, test))) == []


def test_drift_along_increasing_identifier_passes_and_step_at_split_is_suspect():
    table = make_clean_table(2000).assign(id=np.arange(2000))
    drifting = table.assign(c=table.c + table.id / 700)
    assert get_alarms(run_audit((drifting[:1600], drifting[1600:]))) == []
    shifted = table.assign(c=table.c + 2 * (table.id >= 1600))
    assert get_alarms(run_audit((shifted[:1600], shifted[1600:]))) == [("sampling-bias", "suspect", "c")]
