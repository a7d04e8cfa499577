"""Exact duplicates across the split are reported, and chance duplicates are not."""

import numpy as np
import pandas as pd
import pytest
from helpers.audits import get_alarms, make_clean_table, run_audit, split_randomly

import leaktight

EXPECTED_ALARMS = [("duplicate-rows", "leak")]


def split_with_duplicates(table, count=20):
    train, test = split_randomly(table)
    return train, pd.concat([test, train.head(count)])


@pytest.mark.parametrize("has_different_categories", [False, True])
def test_categoricals_are_compared_by_value(has_different_categories):
    train, test = split_randomly(make_clean_table(100))
    test = pd.concat([test, train.head(5), train.head(1)])
    colours = ["red", "green", "blue"]
    train = train.astype({"colour": pd.CategoricalDtype(colours)})
    test = test.astype(
        {"colour": pd.CategoricalDtype(["pink", *sorted(colours)] if has_different_categories else colours)}
    )
    originals = train.copy(), test.copy()
    (finding,) = run_audit((train, test)).findings
    assert (finding.rule, finding.test_rows) == ("duplicate-rows", 6)
    assert finding.evidence["matched_rows"] == 5
    pairs = [(pair["row"], pair["of_row"]) for pair in finding.evidence["pairs"]]
    assert pairs == [(20, 0), (21, 1), (22, 2), (23, 3), (24, 4), (25, 0)]
    pd.testing.assert_frame_equal(train, originals[0])
    pd.testing.assert_frame_equal(test, originals[1])


@pytest.mark.parametrize("missing_value", [None, np.nan, pd.NA, pd.NaT])
def test_missing_value_does_not_match_other_values(missing_value):
    table = make_clean_table(300).astype({"colour": object})
    table["code"] = pd.Categorical(np.where(table.index % 3, table.index % 4 * 1.0, np.nan))
    train, test = split_with_duplicates(table)
    test.iloc[0, test.columns.get_loc("colour")] = missing_value
    assert run_audit((train, test)).findings[0].test_rows == 20


@pytest.mark.parametrize(
    "make_identifier", [lambda index: index, lambda index: f"id-{index}", lambda index: index * 7919 % 10**7]
)
def test_new_identifiers_do_not_hide_duplicates(make_identifier):
    train, test = split_with_duplicates(make_clean_table())
    ids = [make_identifier(index) for index in np.random.default_rng(0).permutation(1020)]
    report = run_audit((train.assign(id=ids[:800]), test.assign(id=ids[800:])))
    assert get_alarms(report) == EXPECTED_ALARMS
    assert report.findings[0].test_rows == 20


def test_chance_duplicates_pass():
    table = make_clean_table(3000).round(0)
    assert table.duplicated().mean() > 0.3
    assert get_alarms(run_audit(table)) == []


def test_duplicates_created_before_split_are_leak():
    table = make_clean_table(300)
    assert get_alarms(run_audit(pd.concat([table] * 3))) == EXPECTED_ALARMS


def test_duplicates_are_found_in_unlabelled_test_table():
    train, test = split_with_duplicates(make_clean_table())
    report = run_audit((train, test.drop(columns="y")), cost=True)
    assert get_alarms(report) == EXPECTED_ALARMS
    assert report.findings[0].test_rows == 20


def test_duplicates_between_validation_and_test_are_counted():
    train, validation, test = make_clean_table(600), make_clean_table(200, seed=1), make_clean_table(200, seed=2)
    report = run_audit((train, pd.concat([test, validation.head(15)])), validation=validation)
    assert report.findings[0].test_rows == 15


def test_large_table_is_scanned_on_every_row():
    report = run_audit(split_with_duplicates(make_clean_table(60_000), 25))
    assert [(finding.rule, finding.test_rows) for finding in report.findings] == [("duplicate-rows", 25)]


def test_duplicates_of_wide_vectors_are_counted():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(7000, 300)).astype(np.float32)
    vectors[-20:] = vectors[:20]
    table = pd.DataFrame({"pixels": list(vectors), "y": vectors[:, :9].sum(axis=1) > 0})
    report = run_audit((table[:6000], table[6000:]))
    assert [(finding.rule, finding.test_rows) for finding in report.findings] == [("duplicate-rows", 20)]


def test_default_split_downgrades_leak_to_suspect():
    report = leaktight.audit(pd.concat([make_clean_table(300)] * 2), target="y", cost=False)
    assert get_alarms(report) == [("duplicate-rows", "suspect")]
    assert "random" in report.remarks[0]


def test_narrow_table_concatenated_twice_is_leak():
    table = make_clean_table(400)[["a", "b", "c", "y"]]
    assert get_alarms(run_audit(pd.concat([table, table]))) == [("duplicate-rows", "leak")]


def test_duplicates_with_new_identifiers_report_no_group_overlap():
    table = make_clean_table(1500).assign(income=np.random.default_rng(1).integers(10**5, size=1500))
    table = pd.concat([table, table[:200]], ignore_index=True)
    table["id"] = [f"C{index:05d}" for index in np.random.default_rng(2).permutation(len(table))]
    assert get_alarms(run_audit(table)) == [("duplicate-rows", "leak")]


def test_duplicates_of_rare_rows_are_found_among_chance_duplicates():
    table = make_clean_table(3000)
    table.loc[table.index % 2 == 0, list("abcd")] = 0
    train, test = split_randomly(table)
    assert get_alarms(run_audit((train, test))) == []
    test_with_duplicates = pd.concat([test, train.sample(40, random_state=0)])
    assert get_alarms(run_audit((train, test_with_duplicates))) == [("duplicate-rows", "leak")]


def test_repeats_of_constant_feature_pass():
    table = pd.DataFrame({"country": "AR", "y": np.repeat([12.5, 20.1, 31.0, 9.5], 10)})
    assert get_alarms(run_audit(table, select="duplicate-rows", task="regression")) == []


def test_repeats_of_count_and_its_lag_pass():
    y = pd.Series(np.random.default_rng(0).integers(-3, 4, 600).cumsum())
    table = pd.DataFrame({"last": y.shift(fill_value=0), "y": y})
    assert get_alarms(run_audit((table[:450], table[450:]), select="duplicate-rows")) == []


def has_duplicate_alarm(first, second, duplicate_count):
    labels = np.random.default_rng(1).integers(0, 2, len(first))
    table = pd.DataFrame({"a": first, "b": second, "y": labels})
    test = pd.concat([table[2400:], table[:duplicate_count]])
    report = leaktight.audit(table[:2400], test=test, target="y", cost=False)
    return any(finding.rule == "duplicate-rows" and finding.is_alarm for finding in report.findings)


@pytest.mark.parametrize("value_count", [1000, 5000])
def test_duplicates_of_sparse_integers_are_found(value_count):
    first, second = np.random.default_rng(0).integers(0, value_count, (2, 3000))
    assert has_duplicate_alarm(first, second, 200)
    assert not has_duplicate_alarm(first, second, 0)


@pytest.mark.parametrize("step", [1, 50])
def test_chance_duplicates_of_correlated_integers_pass(step):
    rng = np.random.default_rng(0)
    first = rng.integers(0, 600, 3000)
    assert not has_duplicate_alarm(step * first, step * (first + rng.integers(0, 5, 3000)), 0)
