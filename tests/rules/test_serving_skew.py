import numpy as np
import pandas as pd
import pytest
from helpers.audits import get_alarms

import leaktight

ROW_COUNT = 3000


def make_logged_table(seed=0, *, regression=False):
    """Return rows as logged at prediction time, and their labels."""
    generator = np.random.default_rng(seed)
    logged = pd.DataFrame(
        {
            "account": generator.permutation(ROW_COUNT),
            "balance": generator.normal(size=ROW_COUNT),
            "tickets": generator.poisson(1.5, ROW_COUNT),
            "plan": generator.choice(["free", "plus", "pro"], ROW_COUNT),
            "height": generator.normal(170, 9, ROW_COUNT),
        }
    )
    risk = logged.balance + logged.tickets / 2 + (logged.plan == "pro") + generator.normal(0, 1.5, ROW_COUNT)
    return logged, risk if regression else (risk > 1.5).astype(int)


def audit_skew(table, serving, **options):
    return leaktight.audit(table, target="y", serving=serving, select="serving-skew", cost=False, **options)


def draw_mask(fraction):
    return np.random.default_rng(9).random(ROW_COUNT) < fraction


UPDATES = {
    "increment": ("tickets", lambda logged, is_high: logged.tickets + (is_high & draw_mask(0.2))),
    "larger_increment": ("tickets", lambda logged, is_high: logged.tickets + 1 + (is_high & draw_mask(0.3))),
    "new_category": ("plan", lambda logged, is_high: logged.plan.mask(is_high & draw_mask(0.1), "free")),
    "erased_value": ("balance", lambda logged, is_high: logged.balance.mask(is_high & draw_mask(0.1))),
}


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("name", UPDATES)
def test_update_that_depends_on_target_is_leak(name, regression):
    logged, y = make_logged_table(regression=regression)
    column, update = UPDATES[name]
    table = logged.assign(**{column: update(logged, y > y.mean())}, y=y)
    report = audit_skew(table, logged.sample(1500, random_state=0), key="account")
    assert get_alarms(report) == [("serving-skew", "leak", column)]


HARMLESS_DIFFERENCES = {
    "none": lambda logged: logged,
    "float32": lambda logged: logged.astype({"balance": "float32"}),
    "rounding": lambda logged: logged.round(1),
    "unit": lambda logged: logged.assign(balance=logged.balance * 100),
    "monotonic": lambda logged: logged.assign(balance=np.exp(logged.balance)),
    "noise": lambda logged: logged.assign(balance=logged.balance + np.random.default_rng(8).normal(size=ROW_COUNT)),
    "random_nulls": lambda logged: logged.assign(balance=logged.balance.mask(draw_mask(0.3))),
    "renamed_levels": lambda logged: logged.assign(plan=logged.plan.str.upper()),
    "repeated_keys": lambda logged: pd.concat([logged, logged.assign(tickets=99)]),
}


@pytest.mark.parametrize("name", HARMLESS_DIFFERENCES)
def test_difference_that_does_not_depend_on_target_passes(name):
    logged, y = make_logged_table()
    assert audit_skew(logged.assign(y=y), HARMLESS_DIFFERENCES[name](logged), key="account").findings == []


@pytest.mark.parametrize("argument", ["serving", "test"])
@pytest.mark.parametrize(
    "unset",
    [
        lambda rows: rows.drop(columns=["tickets", "height"]),
        lambda rows: rows.assign(tickets=np.nan, height=np.nan),
        lambda rows: rows.assign(tickets=0, height=0),
    ],
    ids=["absent", "null", "zero"],
)
def test_unset_feature_is_suspect_if_informative_and_otherwise_note(unset, argument):
    logged, y = make_logged_table()
    logged = logged.drop(columns="account")
    report = leaktight.audit(logged.assign(y=y)[:2400], target="y", cost=False, **{argument: unset(logged[2400:])})
    assert [(finding.rule, finding.severity, finding.columns) for finding in report.findings] == [
        ("serving-skew", "suspect", ("tickets",)),
        ("serving-skew", "note", ("height",)),
    ]
    assert "drop=['tickets']" in report.repair


def test_drift_is_not_skew():
    logged, y = make_logged_table()
    table = logged.assign(y=y, year=2020 + logged.tickets.clip(upper=4))
    assert audit_skew(table, logged.assign(balance=logged.balance + 3, year=2024)).findings == []


def test_duplicates_are_found_although_test_table_lacks_feature():
    logged, y = make_logged_table()
    logged = logged.drop(columns="account")
    report = leaktight.audit(logged.assign(y=y)[:2400], test=logged[2000:].drop(columns="tickets"), target="y")
    assert {finding.rule for finding in report.findings if finding.is_alarm} == {"serving-skew", "duplicate-rows"}


def test_labelled_test_table_that_lacks_feature_is_rejected():
    logged, y = make_logged_table()
    table = logged.assign(y=y)
    with pytest.raises(leaktight.LeaktightError, match='lacks "tickets"'):
        leaktight.audit(table[:2400], test=table[2400:].drop(columns="tickets"), target="y")


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_composite_key_matches_files(engine, tmp_path):
    logged, y = make_logged_table()
    logged = logged.assign(branch=logged.account % 7, account=logged.account // 7)
    logged.assign(tickets=logged.tickets + y * draw_mask(0.3), y=y).to_csv(tmp_path / "train.csv", index=False)
    logged[::-2].to_parquet(tmp_path / "log.parquet", index=False)
    report = audit_skew(tmp_path / "train.csv", tmp_path / "log.parquet", key=["account", "branch"], engine=engine)
    assert [(finding.columns, finding.evidence["matched_rows"]) for finding in report.findings] == [
        (("tickets",), 1500)
    ]


@pytest.mark.parametrize(
    ("change_log", "key", "expected_message"),
    [
        (lambda logged: logged, "plan", "does not identify a training row"),
        (lambda logged: logged.assign(account=logged.account + ROW_COUNT), "account", "No serving row has"),
        (lambda logged: logged.drop(columns="account"), "account", 'key="account"'),
        (lambda logged: None, "account", "needs serving"),
    ],
)
def test_unusable_key_is_rejected(change_log, key, expected_message):
    logged, y = make_logged_table()
    with pytest.raises(leaktight.LeaktightError, match=expected_message):
        audit_skew(logged.assign(y=y), change_log(logged), key=key)
