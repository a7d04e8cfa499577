import numpy as np
import pandas as pd
import pytest
from helpers.audits import get_alarms, make_clean_table, run_audit

ROW_COUNT = 1500
EXPECTED_ALARMS = [("giveaway-feature", "suspect", "z")]


def draw_uniform(seed=1):
    return np.random.default_rng(seed).random(ROW_COUNT)


def make_texts(y, phrase="refunded"):
    words = np.random.default_rng(2).choice([f"w{index}" for index in range(300)], (ROW_COUNT, 6)).astype(object)
    words[(y == 1) & (draw_uniform() < 0.5), 3] = phrase
    return [" ".join(row) for row in words]


def make_integer_codes(y):
    rng = np.random.default_rng(1)
    outcome_codes, other_codes = rng.choice([11, 19], ROW_COUNT), rng.choice([*range(1, 9), 13, 14, 18, 22], ROW_COUNT)
    return np.where(y & (draw_uniform() < 0.5), outcome_codes, other_codes)


def make_levels(y, fraction=0.3, error_rate=0.0):
    is_marked = draw_uniform() < np.where(y, fraction, error_rate)
    return np.where(is_marked, "e", np.where(draw_uniform(2) < 0.5, "a", "b"))


GIVEAWAYS = {
    "missingness": lambda y: np.where(y & (draw_uniform() < 0.4), draw_uniform(2), np.nan),
    "non-default amount": lambda y: np.where(y & (draw_uniform() < 0.4), draw_uniform(2), 0),
    "point mass": lambda y: np.where((y == 0) & (draw_uniform() < 0.1), 0, np.exp(3 * draw_uniform(2)).round(2)),
    "flag": lambda y: y & (draw_uniform() < 0.15),
    "level": make_levels,
    "nearly pure level": lambda y: make_levels(y, 0.5, 0.005),
    "integer codes": make_integer_codes,
    "truncated tail": lambda y: draw_uniform() + 0.5 * y,
    "5% label noise": lambda y: y ^ (draw_uniform() < 0.05),
    "11% label noise": lambda y: y ^ (draw_uniform() < 0.11),
    "additive noise": lambda y: y + np.random.default_rng(1).normal(0, 0.3, ROW_COUNT),
    "date": lambda y: pd.Series(pd.date_range("2020", periods=ROW_COUNT)).where((y == 1) & (draw_uniform() < 0.5)),
    "missing identifier": lambda y: pd.Series([f"k{value:.9f}" for value in draw_uniform(2)]).where(y == 1),
    "word": make_texts,
    "phrase": lambda y: make_texts(y, "money was refunded"),
    "finer label": lambda y: np.char.add("v", (20 * y + draw_uniform() * 10).to_numpy(int).astype(str)),
}


def get_giveaway_alarms(table):
    return get_alarms(run_audit(table, select="giveaway-feature"))


@pytest.mark.parametrize("kind", GIVEAWAYS)
def test_reports_column_derived_from_label(kind):
    table = make_clean_table(ROW_COUNT)
    assert get_alarms(run_audit(table.assign(z=GIVEAWAYS[kind](table.y)))) == EXPECTED_ALARMS


@pytest.mark.parametrize("kind", GIVEAWAYS)
def test_passes_same_column_derived_from_unrelated_label(kind):
    unrelated_labels = make_clean_table(ROW_COUNT, seed=5).y
    assert get_giveaway_alarms(make_clean_table(ROW_COUNT).assign(z=GIVEAWAYS[kind](unrelated_labels))) == []


def test_reports_missingness_equal_to_label_on_easy_task():
    table = make_clean_table(ROW_COUNT)
    table = table.assign(y=table.a > 0, b=table.a + table.b / 100, z=np.where(table.a > 0, draw_uniform(), np.nan))
    (finding,) = run_audit(table, select="giveaway-feature", available=["a", "b"]).findings
    assert "missing on 100%" in finding.message
    assert (finding.evidence["share_of_class"], finding.evidence["share_of_others"]) == (1, 0)


def test_reports_partial_missingness_on_easy_task():
    table = make_clean_table(ROW_COUNT)
    table["y"] = 1 * (table.a + np.random.default_rng(1).normal(0, 0.3, ROW_COUNT) > 0)
    assert get_alarms(run_audit(table.assign(z=GIVEAWAYS["missingness"](table.y)))) == EXPECTED_ALARMS


def test_reports_all_of_several_leaks_that_predict_each_other():
    table = make_clean_table(ROW_COUNT)
    leaks = {f"z{seed}": np.where(table.y & (draw_uniform(seed) < 0.5), draw_uniform(9), 0) for seed in range(6)}
    leaks["z6"] = table.y ^ (draw_uniform(7) < 0.04)
    assert [alarm[2] for alarm in get_giveaway_alarms(table.assign(**leaks))] == sorted(leaks)


def test_reports_amount_and_its_ratio():
    table = make_clean_table(ROW_COUNT)
    amount = np.where(table.y & (draw_uniform() < 0.98), np.exp(6 * draw_uniform(2)), 0)
    table = table.assign(amount=amount, ratio=(amount + 1) / (100 + 100 * draw_uniform(3)))
    assert [alarm[2] for alarm in get_giveaway_alarms(table)] == ["amount", "ratio"]


def test_reports_coarser_label_on_easy_task():
    table = make_clean_table(ROW_COUNT)
    species = np.random.default_rng(1).integers(6, size=ROW_COUNT)
    table = table.assign(y=np.array(list("ABCDEF"))[species], a=species + table.a / 4, b=species + table.b / 4)
    assert ("giveaway-feature", "suspect", "z") in get_giveaway_alarms(
        table.assign(z=np.array(list("xxyyzz"))[species])
    )


def test_reports_small_pure_level_as_note():
    table = make_clean_table(ROW_COUNT)
    report = run_audit(table.assign(z=make_levels(table.y, 0.06)))
    assert [(finding.severity, finding.columns) for finding in report.findings] == [("note", ("z",))]
    assert report.repair is None


@pytest.mark.parametrize(("row_count", "slope"), [(100, 3), (300, 2), (300, 5), (1500, 6)])
def test_passes_strong_cause(row_count, slope):
    for seed in range(15):
        table = make_clean_table(row_count, seed)
        noise = np.random.default_rng(seed + 100).normal(size=row_count)
        assert get_giveaway_alarms(table.assign(y=slope * table.a + noise > seed % 3)) == []


def test_passes_classes_separated_by_several_measurements():
    table = make_clean_table(ROW_COUNT)
    size = 5 * table.y + table.c
    assert get_giveaway_alarms(table.assign(length=size + table.d / 2, weight=size - table.b / 2)) == []


def test_passes_factor_of_balanced_design():
    grid = pd.MultiIndex.from_product([range(4)] * 5, names=list("abcde")).to_frame(index=False)
    assert get_giveaway_alarms(grid.assign(y=(grid.a > 0) & (grid.b + grid.c + grid.d > 3))) == []


def test_passes_text_with_many_predictive_words():
    table, rng = make_clean_table(ROW_COUNT), np.random.default_rng(1)
    vocabularies = [[f"{prefix}{index}" for index in range(25)] for prefix in ("bad", "good")]
    texts = [" ".join(rng.choice(vocabularies[label], 6)) for label in table.y]
    assert get_giveaway_alarms(table.assign(z=texts)) == []


def test_reports_leak_in_class_of_one_percent():
    table = make_clean_table(5000, shift=3.7)
    assert 0.005 < table.y.mean() < 0.015
    is_marked = table.y & (np.random.default_rng(0).random(5000) < 0.6)
    assert get_alarms(run_audit(table)) == []
    assert get_alarms(run_audit(table.assign(z=np.where(is_marked, "x", "")))) == EXPECTED_ALARMS


def test_reports_leak_despite_rare_unknown_labels():
    table = make_clean_table(400)
    table["z"] = np.where(table.y, draw_uniform()[:400], 0)
    table["y"] = table.y.map({0: "no", 1: "yes"}).mask(table.index % 30 == 0, "unknown")
    assert get_alarms(run_audit(table)) == EXPECTED_ALARMS


def test_available_suppresses_and_unavailable_confirms():
    table = make_clean_table(ROW_COUNT)
    table = table.assign(z=GIVEAWAYS["missingness"](table.y))
    assert get_alarms(run_audit(table, available="z")) == []
    assert get_alarms(run_audit(table, unavailable=["z", "d"])) == [
        ("giveaway-feature", "leak", "d"),
        ("giveaway-feature", "leak", "z"),
    ]


def test_reports_noisy_copy_of_numeric_target():
    table = make_clean_table(ROW_COUNT, numbers=True)
    assert get_alarms(run_audit(table.assign(z=3 * table.y + 15 * draw_uniform()))) == EXPECTED_ALARMS


def test_reports_field_filled_above_floor_of_numeric_target():
    table = make_clean_table(ROW_COUNT, numbers=True)
    table["y"] = (table.y - 55).clip(lower=0)
    assert get_alarms(run_audit(table.assign(z=np.where(table.y > 0, draw_uniform(), np.nan)))) == EXPECTED_ALARMS


@pytest.mark.parametrize("kind", ["missingness", "non-default amount", "date", "word"])
def test_reports_field_filled_above_limit_of_numeric_target(kind):
    table = make_clean_table(ROW_COUNT, numbers=True)
    report = run_audit(table.assign(z=GIVEAWAYS[kind](1 * (table.y > 65))))
    assert get_alarms(report) == EXPECTED_ALARMS
    assert "above 6" in report.findings[0].message


def test_passes_category_that_scales_numeric_target():
    table, size = make_clean_table(ROW_COUNT, numbers=True), (draw_uniform() * 6).astype(int)
    assert get_alarms(run_audit(table.assign(z=size, y=table.y * 3.0**size))) == []


def test_passes_shared_trend_but_reports_noisy_copy_of_trend():
    rng = np.random.default_rng(0)
    y, z = rng.normal(0, 9, (2, 600)).cumsum(axis=1) + 3 * np.arange(600)
    table = make_clean_table(600).assign(y=y)
    assert get_giveaway_alarms(table.assign(z=z)) == []
    assert get_giveaway_alarms(table.assign(z=y + rng.normal(0, 20, 600))) == EXPECTED_ALARMS


def test_passes_step_function_of_time_with_trending_target():
    table, steps = make_clean_table(ROW_COUNT), np.arange(ROW_COUNT)
    table = table.assign(y=steps / 10 + table.a, z=100 + 0.3 * (steps // 30))
    assert get_giveaway_alarms((table[:1200], table[1200:])) == []


@pytest.mark.parametrize("numbers", [False, True])
def test_passes_constant_and_empty_columns(numbers):
    table = make_clean_table(200, numbers=numbers).assign(constant=1, empty=np.nan)
    assert get_alarms(run_audit(table)) == []


def test_reports_rank_that_decides_whether_numeric_target_is_zero():
    rank = np.random.default_rng(1).integers(1, 25, ROW_COUNT)
    points = np.where(rank <= 8, (30 * draw_uniform(2) + 1).round(), 0)
    assert get_giveaway_alarms(make_clean_table(ROW_COUNT).assign(z=rank, y=points)) == EXPECTED_ALARMS


def test_reports_markers_masked_by_smooth_measurement():
    table, rng = make_clean_table(ROW_COUNT), np.random.default_rng(1)
    time = rng.normal(size=ROW_COUNT)
    y = 14 * time + rng.logistic(size=ROW_COUNT) < 0
    has_event = y | (time < 0.1)
    table = table.assign(y=y, time=time, case=np.where(has_event, draw_uniform(), np.nan), flag=has_event)
    assert {"case", "flag"} <= {alarm[2] for alarm in get_giveaway_alarms(table)}


def test_reports_integer_value_that_equals_rare_class():
    table, rng = make_clean_table(5000, shift=3.5), np.random.default_rng(1)
    age = np.where(table.y, 1, rng.integers(2, 400, 5000))
    assert [alarm[2:] for alarm in get_alarms(run_audit(table.assign(z=age)))] == [("z",)]
