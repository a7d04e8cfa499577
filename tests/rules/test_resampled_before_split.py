"""Resampling before the split is reported, and resampling only the training rows passes."""

import pandas as pd
import pytest
from helpers.single_rule import (
    NUMERIC_COLUMNS,
    audit_rule,
    find_rule_alarms,
    get_check_result,
    make_people_table,
    split_by_position,
)
from imblearn import over_sampling as over
from imblearn.combine import SMOTEENN
from imblearn.under_sampling import RandomUnderSampler

RULE = "resampled-before-split"
SAMPLERS = {
    "random": over.RandomOverSampler(),
    "random, ratio 0.6": over.RandomOverSampler(sampling_strategy=0.6),
    "SMOTE": over.SMOTE(),
    "SMOTE, ratio 0.6": over.SMOTE(sampling_strategy=0.6),
    "ADASYN": over.ADASYN(),
    "borderline": over.BorderlineSMOTE(),
    "SMOTE and cleaning": SMOTEENN(),
    "SMOTE with categories": over.SMOTENC(["region"]),
}
STORAGE = {
    "float64": lambda rows: rows,
    "float32": lambda rows: rows.astype(dict.fromkeys(NUMERIC_COLUMNS, "float32")),
    "rounded": lambda rows: rows.round({"income": 2, "height": 1, "score": 3, "pulse": 2}),
}


def resample_table(sampler, table):
    features = table.drop(columns="y")
    if not isinstance(sampler, over.SMOTENC | over.RandomOverSampler):
        features = features.select_dtypes("number")
    features, y = sampler.set_params(random_state=0).fit_resample(features, table.y)
    return pd.concat([features, y], axis=1).sample(frac=1, random_state=0)


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("name", SAMPLERS)
def test_resampling_all_rows_is_leak_and_training_rows_passes(rng, name, storage):
    table = make_people_table(rng)
    [finding] = find_rule_alarms(RULE, STORAGE[storage](resample_table(SAMPLERS[name], table)))
    assert finding.severity == "leak"
    assert finding.evidence["classes"] == [1]
    train, test = split_by_position(table)
    train = STORAGE[storage](resample_table(SAMPLERS[name], train))
    assert find_rule_alarms([RULE, "near-duplicates"], (train, STORAGE[storage](test[train.columns]))) == []


def test_smote_on_scaled_columns_reports_each_minority_class(rng):
    table = make_people_table(rng).assign(y=rng.choice(list("abc"), 1000, p=[0.7, 0.2, 0.1]))
    table[NUMERIC_COLUMNS] /= table[NUMERIC_COLUMNS].std()
    [finding] = find_rule_alarms(RULE, resample_table(over.SMOTE(), table))
    assert sorted(finding.evidence["classes"]) == ["b", "c"]


@pytest.mark.parametrize("width", [2, 300])
def test_smote_is_found_in_narrow_and_wide_tables(rng, width):
    table = pd.DataFrame(rng.normal(size=(600, width))).add_prefix("x")
    table["y"] = (rng.random(600) < 0.15).astype(int)
    assert [finding.severity for finding in find_rule_alarms(RULE, resample_table(over.SMOTE(), table))] == ["leak"]


def test_oversampling_is_found_among_chance_duplicates(rng):
    table = pd.DataFrame(rng.integers(4, size=(2000, 6))).add_prefix("x")
    table["y"] = (rng.random(2000) < 0.15).astype(int)
    assert find_rule_alarms(RULE, table) == []
    assert len(find_rule_alarms(RULE, resample_table(over.RandomOverSampler(), table))) == 1


def test_duplicates_in_every_class_are_not_reported(rng):
    table = make_people_table(rng)
    assert find_rule_alarms(RULE, pd.concat([table, table]).sample(frac=1, random_state=0)) == []


def test_proportional_columns_pass(rng):
    metres = rng.lognormal(size=1000)
    table = pd.DataFrame({"m": metres, "ft": metres * 3.28, "in": metres * 39.37})
    assert find_rule_alarms(RULE, table.assign(y=rng.random(1000) < 0.3)) == []


def test_equal_classes_get_note(rng):
    [finding] = audit_rule(RULE, resample_table(RandomUnderSampler(), make_people_table(rng))).findings
    assert finding.severity == "note"


def test_rule_is_skipped_for_regression(rng):
    assert get_check_result(RULE, make_people_table(rng).assign(y=rng.normal(size=1000)))["status"] == "skipped"


@pytest.mark.parametrize("name", ["random", "SMOTE"])
def test_resampling_is_found_in_large_table(rng, name):
    assert len(find_rule_alarms(RULE, resample_table(SAMPLERS[name], make_people_table(rng, 30_000)))) == 1


@pytest.mark.parametrize("name", ["random", "SMOTE"])
def test_honest_score_of_resampled_noise_is_near_chance(rng, name):
    table = make_people_table(rng, 2000).assign(y=(rng.random(2000) < 0.15).astype(int))
    [finding] = audit_rule(RULE, resample_table(SAMPLERS[name], table), cost=True, metric="roc_auc").findings
    assert finding.cost.leaky > 0.7
    assert finding.cost.honest < 0.62


def test_interpolated_binary_columns_are_leak(rng):
    table = pd.DataFrame(1.0 * (rng.random((900, 12)) < 0.3)).add_prefix("x")
    table["y"] = (rng.random(900) < 0.3).astype(int)
    assert [finding.severity for finding in find_rule_alarms(RULE, resample_table(over.SMOTE(), table))] == ["leak"]
    train, test = split_by_position(table)
    assert find_rule_alarms(RULE, (resample_table(over.SMOTE(), train), test)) == []


def test_column_proportional_to_another_in_one_class_passes(rng):
    table = make_people_table(rng)[["income", "y"]]
    assert find_rule_alarms(RULE, table.assign(refund=(table.income / 2).where(table.y == 1))) == []
