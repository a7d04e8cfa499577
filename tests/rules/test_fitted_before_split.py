"""Preprocessing fitted on all rows is reported, and the same step fitted on training rows passes."""

import numpy as np
import pandas as pd
import pytest
from helpers.preprocessing import SCALINGS, add_missing_values, make_table_with_test_maximum
from helpers.single_rule import (
    NUMERIC_COLUMNS,
    audit_rule,
    find_rule_alarms,
    get_check_result,
    get_train_mask,
    make_people_table,
    split_by_position,
)
from sklearn.preprocessing import QuantileTransformer

RULE, REFIT_RULE = "fitted-before-split", "refitted-on-test"
STORAGE = {
    "float64": lambda x: x,
    "float32": lambda x: x.astype("float32"),
    "4 decimals": lambda x: x.round(4),
}


def impute_columns(incomplete, fit_rows, statistic, group_columns, storage):
    groups = [incomplete[name] for name in group_columns] or np.zeros(len(incomplete))
    imputed_values = incomplete[NUMERIC_COLUMNS].where(pd.Series(fit_rows), axis=0).groupby(groups).transform(statistic)
    return incomplete.assign(**STORAGE[storage](incomplete[NUMERIC_COLUMNS].fillna(imputed_values)))


@pytest.fixture
def table(rng):
    return make_table_with_test_maximum(rng)


@pytest.fixture
def incomplete(table, rng):
    return add_missing_values(table, rng)


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("scaling", SCALINGS)
def test_scaling_on_all_rows_is_leak_and_on_training_rows_passes(table, scaling, storage):
    def scale_table(fit_rows):
        return table.assign(**STORAGE[storage](SCALINGS[scaling](table[NUMERIC_COLUMNS], fit_rows[NUMERIC_COLUMNS])))

    [finding] = find_rule_alarms(RULE, scale_table(table))
    assert finding.severity == "leak"
    assert "income" in finding.columns
    assert find_rule_alarms([RULE, REFIT_RULE], scale_table(table[get_train_mask(table)])) == []


def test_rule_is_skipped_if_all_extremes_are_in_training_rows(table):
    values = table[NUMERIC_COLUMNS]
    table = table.iloc[np.argsort(~values.isin(values.agg(["min", "max"]).to_dict("list")).any(axis=1))]
    check = get_check_result(RULE, table.assign(**SCALINGS["min-max"](values, values)))
    assert check["status"] == "skipped"
    assert "cannot tell" in check["reason"]


def test_fit_on_training_and_validation_rows_passes(table):
    train, test = split_by_position(
        table.assign(**SCALINGS["standard"](table[NUMERIC_COLUMNS], table[NUMERIC_COLUMNS][:800]))
    )
    assert find_rule_alarms(RULE, (train[:600], test), validation=train[600:]) == []


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("group_columns", [[], ["region"]], ids=str)
@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_imputation_from_all_rows_is_found_and_from_training_rows_passes(incomplete, statistic, group_columns, storage):
    [finding] = find_rule_alarms(
        RULE, impute_columns(incomplete, np.ones(len(incomplete), bool), statistic, group_columns, storage)
    )
    assert finding.evidence["step"] == f"filled with the {statistic}"
    assert set(finding.evidence["by"]) == set(group_columns)
    assert (
        find_rule_alarms(
            [RULE, REFIT_RULE],
            impute_columns(incomplete, get_train_mask(incomplete), statistic, group_columns, storage),
        )
        == []
    )


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("group_columns", [["y"], ["region", "y"]], ids=str)
@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_imputation_per_class_is_found_for_any_fit_scope(incomplete, statistic, group_columns, storage):
    for fit_rows in (np.ones(len(incomplete), bool), get_train_mask(incomplete)):
        [finding] = find_rule_alarms(RULE, impute_columns(incomplete, fit_rows, statistic, group_columns, storage))
        assert f"imputed with the {statistic} per `y`" in finding.message


def test_single_imputed_column_is_leak(table, incomplete):
    [finding] = find_rule_alarms(RULE, table.assign(age=incomplete.age.fillna(incomplete.age.mean())))
    assert (finding.columns, finding.severity) == (("age",), "leak")


def test_large_table_is_confirmed_on_every_row(rng):
    table = make_people_table(rng, 60_000)
    scaled = [SCALINGS["standard"](table[NUMERIC_COLUMNS], table[NUMERIC_COLUMNS][:end]) for end in (None, 48_000)]
    assert [len(find_rule_alarms(RULE, table.assign(**values.round(6)))) for values in scaled] == [1, 0]


def test_scaling_cost_is_measured_by_refitting(table):
    scaled = table.assign(**SCALINGS["standard"](table[NUMERIC_COLUMNS], table[NUMERIC_COLUMNS]))
    [finding] = audit_rule(RULE, scaled, cost=True).findings
    assert finding.cost.leaky == pytest.approx(finding.cost.honest, abs=0.02)


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
def test_quantile_transform_on_all_rows_is_found(table, distribution):
    def fit_transformer(fit_rows):
        transformer = QuantileTransformer(n_quantiles=200, output_distribution=distribution).fit(
            fit_rows[NUMERIC_COLUMNS]
        )
        return transformer.set_output(transform="pandas")

    [finding] = find_rule_alarms(
        [RULE, REFIT_RULE], table.assign(**fit_transformer(table).transform(table[NUMERIC_COLUMNS]))
    )
    assert (finding.rule, finding.evidence["step"]) == (RULE, "turned into quantiles")
    honest = fit_transformer(table[get_train_mask(table)]).transform(table[NUMERIC_COLUMNS])
    assert find_rule_alarms([RULE, REFIT_RULE], table.assign(**honest)) == []


def sample_shops(rng, rows):
    weights = np.arange(1, 61) ** -1.3
    return pd.Series(rng.choice(60, rows, p=weights / weights.sum()))


def test_count_encoding_is_suspect_and_family_size_passes(table, rng):
    shop, family = sample_shops(rng, len(table)), pd.Series(rng.integers(300, size=len(table)))
    [finding] = find_rule_alarms([RULE, REFIT_RULE], table.assign(code=shop.map(shop.value_counts())))
    assert (finding.columns, finding.severity) == (("code",), "suspect")
    honest = shop.map(shop[get_train_mask(table)].value_counts())
    assert find_rule_alarms([RULE, REFIT_RULE], table.assign(code=honest)) == []
    assert find_rule_alarms([RULE, REFIT_RULE], table.assign(size=family.map(family.value_counts()))) == []


def test_clipping_at_tukey_fences_is_leak(table):
    def clip_outliers(fit_rows):
        lower, upper = fit_rows.quantile(0.25), fit_rows.quantile(0.75)
        margin = 1.5 * (upper - lower)
        return table.assign(**table[NUMERIC_COLUMNS].clip(lower - margin, upper + margin, axis=1))

    [finding] = audit_rule([RULE, REFIT_RULE], clip_outliers(table[NUMERIC_COLUMNS]), cost=True).findings
    assert (finding.rule, finding.severity) == (RULE, "leak")
    assert "income" in finding.columns
    assert finding.cost is not None
    assert find_rule_alarms([RULE, REFIT_RULE], clip_outliers(table[NUMERIC_COLUMNS][get_train_mask(table)])) == []
    assert find_rule_alarms([RULE, REFIT_RULE], table.assign(income=table.income.clip(upper=50_000))) == []


def test_frequency_encoding_on_all_rows_is_leak(table, rng):
    shop = sample_shops(rng, len(table))
    leaky, honest = (
        table.assign(code=shop.map(fit_rows.value_counts(normalize=True)))
        for fit_rows in (shop, shop[get_train_mask(table)])
    )
    [finding] = audit_rule([RULE, REFIT_RULE], leaky, cost=True).findings
    assert (finding.rule, finding.columns, finding.severity) == (RULE, ("code",), "leak")
    assert finding.cost.leaky == pytest.approx(finding.cost.honest, abs=0.03)
    assert find_rule_alarms([RULE, REFIT_RULE], honest) == []


def test_single_centered_column_is_suspect(table):
    [finding] = find_rule_alarms(RULE, table.assign(score=table.score - table.score.mean()))
    assert finding.severity == "suspect"


def test_midpoint_of_time_grid_is_not_imputation(rng):
    table = pd.DataFrame({"time": 1982.25 + np.arange(425) / 12, "y": rng.normal(size=425)})
    assert find_rule_alarms(RULE, table.sample(frac=1, random_state=0)) == []


def test_many_uniform_noise_columns_are_not_quantile_transform(rng):
    table = pd.DataFrame(rng.random((200, 1500))).add_prefix("x")
    assert find_rule_alarms([RULE, REFIT_RULE], table.assign(y=rng.integers(2, size=200))) == []


def test_per_class_imputation_cost_restores_missing_values(incomplete):
    imputed = incomplete.assign(pulse=incomplete.pulse.fillna(incomplete.groupby("y").pulse.transform("mean")))
    [finding] = audit_rule([RULE, "giveaway-feature"], imputed, cost=True).findings
    assert (finding.rule, finding.severity, finding.columns) == (RULE, "leak", ("pulse",))
    honest = audit_rule([RULE, "giveaway-feature"], incomplete, cost=True).score.honest
    assert finding.cost.honest == pytest.approx(honest, abs=0.02)


def test_default_amount_is_not_attributed_to_per_class_imputation(incomplete, rng):
    pulse = incomplete.pulse.fillna(incomplete.groupby("y").pulse.transform("median"))
    loss = np.where(incomplete.y, rng.exponential(100, len(incomplete)).round(2), 0)
    [finding] = find_rule_alarms(RULE, incomplete.assign(pulse=pulse, loss=loss))
    assert finding.columns == ("pulse",)
