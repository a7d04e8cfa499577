"""Target encodings fitted on all rows are reported, and those fitted on training rows are not leaks."""

import numpy as np
import pandas as pd
import pytest
from helpers.single_rule import audit_rule, find_rule_alarms, get_train_mask, make_people_table
from sklearn.preprocessing import TargetEncoder

RULE = "target-encoding"


def compute_smoothed_mean(total, row_count, prior):
    return (total + 7.5 * prior) / (row_count + 7.5)


def compute_sigmoid_mean(total, row_count, prior):
    shrinkage = 1 / (1 + np.exp(-(row_count - 20) / 10))
    return shrinkage * total / row_count + (1 - shrinkage) * prior


ENCODERS = {
    "mean": lambda total, row_count, prior: total / row_count,
    "smoothed": compute_smoothed_mean,
    "sum": lambda total, row_count, prior: total,
    "sigmoid": compute_sigmoid_mean,
    "rescaled": lambda total, row_count, prior: (total / row_count - 0.3) * 7.7,
    "weight of evidence": lambda total, row_count, prior: np.log((total + 1) / (row_count - total + 1)),
}


def make_shop_table(rng, task="binary", row_count=2000, level_count=120):
    table = make_people_table(rng, row_count).assign(
        shop=[f"s{index}" for index in rng.integers(level_count, size=row_count)]
    )
    if task == "regression":
        return table.assign(y=(table.age + rng.normal(50, 20, row_count)).round(2))
    return table


def encode_shops(table, encoder_name, fit_rows=slice(None), y=None):
    y = (table.y if y is None else y)[fit_rows]
    by_shop = y.groupby(table.shop[fit_rows])
    return table.shop.map(ENCODERS[encoder_name](by_shop.sum(), by_shop.size(), y.mean()))


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(
    ("task", "encoder_name"),
    [("binary", encoder_name) for encoder_name in ENCODERS if encoder_name != "sum"]
    + [("regression", encoder_name) for encoder_name in list(ENCODERS)[:5]],
)
def test_encoding_from_all_rows_is_found_and_from_training_rows_passes(rng, task, encoder_name, has_source):
    table = make_shop_table(rng, task)
    leaky, honest = (
        table.assign(code=encode_shops(table, encoder_name, fit_rows).round(6))
        for fit_rows in (slice(None), get_train_mask(table))
    )
    dropped_columns = [] if has_source else ["shop"]
    [finding] = find_rule_alarms(RULE, leaky.drop(columns=dropped_columns))
    assert finding.columns == ("code",)
    assert finding.severity == ("suspect" if encoder_name == "rescaled" else "leak")
    assert find_rule_alarms(RULE, honest.drop(columns=dropped_columns)) == []


@pytest.mark.parametrize("level_count", [6, 150])
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_leave_one_out_encoding_is_leak(rng, task, level_count):
    table = make_shop_table(rng, task, level_count=level_count)

    def encode_leave_one_out(rows):
        by_shop = rows.y.groupby(rows.shop)
        return (by_shop.transform("sum") - rows.y) / (by_shop.transform("size") - 1)

    [finding] = find_rule_alarms(RULE, table.assign(code=encode_leave_one_out(table)).drop(columns="shop"))
    assert finding.severity == "leak"
    train = get_train_mask(table)
    honest = encode_shops(table, "mean", train).mask(train, encode_leave_one_out(table[train]))
    assert find_rule_alarms(RULE, table.assign(code=honest).drop(columns="shop")) == []


@pytest.mark.parametrize("convert_storage", [lambda x: x.astype("float32"), lambda x: x.round(3)])
@pytest.mark.parametrize("encoder_name", ["mean", "smoothed"])
def test_rounding_does_not_hide_encoding(rng, encoder_name, convert_storage):
    table = make_shop_table(rng)
    assert len(find_rule_alarms(RULE, table.assign(code=convert_storage(encode_shops(table, encoder_name))))) == 1


def test_noisy_encoding_is_found_through_source_column(rng):
    table = make_shop_table(rng)
    noise = rng.normal(1, 0.05, len(table))
    [finding] = find_rule_alarms(RULE, table.assign(code=encode_shops(table, "mean") * noise))
    assert finding.evidence["source"] == "shop"
    assert find_rule_alarms(RULE, table.assign(code=encode_shops(table, "mean", get_train_mask(table)) * noise)) == []


def test_median_and_log_mean_encodings_are_found(rng):
    table = make_shop_table(rng).assign(y=rng.lognormal(8, 1, 2000).round())
    table = table.assign(
        median=table.groupby("shop").y.transform("median"),
        logged=encode_shops(table, "mean", y=np.log1p(table.y)),
    )
    assert {finding.columns for finding in find_rule_alarms(RULE, table)} == {("median",), ("logged",)}


def test_one_encoding_per_class_is_found(rng):
    table = make_shop_table(rng).assign(y=rng.choice(["cat", "dog", "eel"], 2000))
    codes = {kind: encode_shops(table, "smoothed", y=table.y == kind) for kind in ("cat", "dog", "eel")}
    assert {finding.columns[0] for finding in find_rule_alarms(RULE, table.assign(**codes))} == set(codes)


def test_encoding_of_few_levels_is_found(rng):
    table = make_shop_table(rng, level_count=4)
    assert len(find_rule_alarms(RULE, table.assign(code=encode_shops(table, "mean")))) == 1


def test_cross_fitted_encoding_passes(rng):
    table = make_shop_table(rng)
    fold = np.where(get_train_mask(table), rng.integers(5, size=len(table)), -1)
    code = encode_shops(table, "mean", fold >= 0)
    for fold_index in range(5):
        code = code.mask(fold == fold_index, encode_shops(table, "mean", (fold >= 0) & (fold != fold_index)))
    assert not audit_rule(RULE, table.assign(code=code)).findings


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize(("level_count", "severity"), [(50, "note"), (700, "suspect")])
def test_in_sample_encoding_severity_depends_on_level_size(rng, task, level_count, severity):
    table = make_shop_table(rng, task, level_count=level_count)
    table = table.assign(code=encode_shops(table, "mean", get_train_mask(table)))
    assert [finding.severity for finding in audit_rule(RULE, table).findings] == [severity]


def test_growth_curve_passes(rng):
    child, month = np.divmod(rng.permutation(1200), 30)
    y = rng.normal(0, 3, 40)[child] + month / 2 + rng.normal(0, 0.1, 1200)
    assert find_rule_alarms(RULE, pd.DataFrame({"years": month / 12, "y": y})) == []


@pytest.mark.parametrize("encoder_name", ["mean", "weight of evidence"])
def test_large_table_is_aggregated_on_every_row(rng, encoder_name):
    table = make_shop_table(rng, row_count=60_000, level_count=3000)
    assert len(find_rule_alarms(RULE, table.assign(code=encode_shops(table, encoder_name)))) == 1


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_cost_of_encoding_is_significant(rng, task):
    table = make_shop_table(rng, task, level_count=600)
    table = table.assign(code=encode_shops(table, "mean")).drop(columns="shop")
    [finding] = audit_rule(RULE, table, cost=True).findings
    assert not finding.cost.interval[0] <= 0 <= finding.cost.interval[1]


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_scikit_learn_encoder_fitted_on_all_rows_is_leak(rng, task):
    table = make_shop_table(rng, task, level_count=300)
    shop, train = table.pop("shop").to_frame(), get_train_mask(table)
    encoder = TargetEncoder(target_type="binary" if task == "binary" else "continuous")
    [finding] = find_rule_alarms(RULE, table.assign(code=encoder.fit(shop, table.y).transform(shop)))
    assert finding.severity == "leak"
    code = encoder.fit(shop[train], table.y[train]).transform(shop)
    assert "leak" not in [finding.severity for finding in find_rule_alarms(RULE, table.assign(code=code))]


@pytest.mark.parametrize("encoder_name", ["rank", "max", "std"])
def test_rank_maximum_and_std_encodings_are_found(rng, encoder_name):
    def encode_statistic(fit_rows):
        by_shop = fit_rows.groupby("shop").y
        return table.shop.map(by_shop.mean().rank() if encoder_name == "rank" else by_shop.agg(encoder_name))

    table = make_shop_table(rng, "regression")
    assert len(find_rule_alarms(RULE, table.assign(code=encode_statistic(table)).drop(columns="shop"))) == 1
    assert find_rule_alarms(RULE, table.assign(code=encode_statistic(table[get_train_mask(table)]))) == []
