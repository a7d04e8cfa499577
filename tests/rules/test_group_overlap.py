"""Declared and inferred entities on both sides of a split are reported."""

import numpy as np
import pandas as pd
import pytest
from helpers.audits import get_alarms, make_clean_table, make_visits_table, run_audit, split_randomly
from sklearn.model_selection import GroupKFold, KFold

import leaktight

EXPECTED_ALARMS = [("group-overlap", "suspect", "person")]


@pytest.mark.parametrize("label_noise", [0, 0.1])
def test_undeclared_group_is_suspect(label_noise):
    assert get_alarms(run_audit(make_visits_table(varying=label_noise))) == EXPECTED_ALARMS


def test_declared_group_reports_leak_with_exact_row_count():
    train, test = split_randomly(make_visits_table())
    report = run_audit((train, test), group="person")
    assert get_alarms(report) == [("group-overlap", "leak", "person")]
    assert report.findings[0].test_rows == test.person.isin(train.person).sum()


@pytest.mark.parametrize(
    "make_identifier",
    ["p{}_{}.png".format, "visit{1}_p{0}".format, lambda person, visit: 700 * person + visit],
)
def test_entity_is_found_inside_composite_identifier(make_identifier):
    table = make_visits_table()
    people, visit = table.person.str[1:].astype(int) + 1, table.groupby("person").cumcount()
    table["person"] = list(map(make_identifier, people, visit, strict=False))
    assert get_alarms(run_audit(table)) == EXPECTED_ALARMS


def test_disjoint_entities_pass():
    table = make_visits_table()
    is_test = table.person.isin(table.person.unique()[:30])
    assert get_alarms(run_audit((table[~is_test], table[is_test]))) == []


def test_high_cardinality_category_passes():
    table = make_clean_table(2000)
    district = pd.qcut(table.y + np.random.default_rng(1).normal(0, 1.5, 2000), 40).cat.codes
    assert get_alarms(run_audit(table.assign(district="d" + (district * 7 % 40).astype(str)))) == []


def test_available_suppresses_suspect():
    assert get_alarms(run_audit(make_visits_table(), available="person")) == []


def test_overlap_only_in_validation_rows_is_counted():
    table = make_visits_table()
    is_test = table.person.isin(table.person.unique()[:30])
    train, validation = split_randomly(table[~is_test])
    (finding,) = run_audit((train, table[is_test]), validation=validation, group="person").findings
    assert finding.test_rows == 0
    assert finding.evidence["validation_rows"] == validation.person.isin(train.person).sum()


def test_ungrouped_cv_is_leak_and_grouped_cv_passes():
    def audit_folds(cv):
        return get_alarms(leaktight.audit(make_visits_table(), target="y", cv=cv, group="person", cost=False))

    assert audit_folds(KFold(3, shuffle=True, random_state=0)) == [("group-overlap", "leak", "person")]
    assert audit_folds(GroupKFold(3)) == []


def test_integer_entity_with_one_static_attribute_is_suspect():
    rng = np.random.default_rng(0)
    customer = np.repeat(rng.permutation(150), 4)
    income, entity_effect = rng.normal(size=(2, 150))[:, customer]
    table = make_clean_table(600, numbers=True).assign(customer=customer, income=income)
    table["y"] += 15 * entity_effect
    assert get_alarms(run_audit(table)) == [("group-overlap", "suspect", "customer")]


def test_string_entity_is_found_among_many_integer_measurements():
    table, rng = make_visits_table(60), np.random.default_rng(0)
    person_means = rng.normal(0, 40, (60, 80))[table.person.factorize()[0]]
    measurements = pd.DataFrame(rng.normal(person_means, 10).astype(int)).add_prefix("x")
    assert get_alarms(run_audit(table.join(measurements), select="group-overlap")) == EXPECTED_ALARMS


def test_whole_column_is_preferred_to_prefix_of_identifier():
    table = make_visits_table()
    table["a_scan"] = table.person + "_scan" + table.groupby("person").cumcount().astype(str)
    assert get_alarms(run_audit(table, select="group-overlap")) == EXPECTED_ALARMS
