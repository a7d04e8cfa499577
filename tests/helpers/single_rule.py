"""Audit with a single rule, on a table whose last fifth is the test set."""

import numpy as np
import pandas as pd

import leaktight


def split_by_position(table):
    train_count = len(table) * 4 // 5
    return table.iloc[:train_count].reset_index(drop=True), table.iloc[train_count:].reset_index(drop=True)


def get_train_mask(table):
    return np.arange(len(table)) < len(table) * 4 // 5


def audit_rule(rule, table, **options):
    train, test = split_by_position(table) if isinstance(table, pd.DataFrame) else table
    options = {"target": "y", "cost": False} | options
    return leaktight.audit(train, test=test, select=rule, **options)


def find_rule_alarms(rule, table, **options):
    return [finding for finding in audit_rule(rule, table, **options).findings if finding.is_alarm]


def get_check_result(rule, table, **options):
    """Return the status of `rule`. A second rule is selected, because an audit that skips every rule is an error."""
    checks = audit_rule([rule, "duplicate-rows"], table, **options).to_dict()["checks"]
    return next(check for check in checks if check["rule"] == rule)


def make_people_table(rng, row_count=1000):
    """Return leak-free rows with mixed column types, and a target that depends on `age` and `score`."""
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 90, row_count),
            "income": rng.lognormal(10, 0.6, row_count).round(2),
            "height": rng.normal(170, 9, row_count).round(1),
            "score": rng.gamma(3, 2, row_count).round(3),
            "pulse": rng.normal(70, 11, row_count).round(2),
            "region": rng.choice(list("NESW"), row_count),
        }
    )
    risk = (table.age - 54) / 25 + (table.score - 6) / 4 + rng.logistic(size=row_count)
    return table.assign(y=(risk > 1.8).astype(int))


NUMERIC_COLUMNS = ["age", "income", "height", "score", "pulse"]
