import numpy as np
import polars as pl
import pytest
from imblearn.over_sampling import SMOTE

import leaktight
from leaktight.reporting import BarChart, Histogram, IntervalPlot, ScatterPlot

ROW_COUNT, TRAIN_ROW_COUNT = 1000, 800
ROW_INDICES = np.arange(ROW_COUNT)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    a, b, c, noise = rng.normal(size=(4, ROW_COUNT))
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": (a + 2 * noise > 0).astype(int)})


def audit_and_plot(table, rule, **options):
    """Return the first figure of the first finding of `rule`, and the HTML report."""
    report = leaktight.audit(
        table[:TRAIN_ROW_COUNT], test=table[TRAIN_ROW_COUNT:], target="y", select=rule, cost=False, **options
    )
    return report.figure_builder()[0][0], report.render("html")


def test_giveaway_feature_plot_uses_training_rows_only(table, rng):
    is_present = table["y"].to_numpy() & (rng.random(ROW_COUNT) < 0.8)
    table = table.with_columns(code=pl.Series(np.where(is_present, rng.random(ROW_COUNT), np.nan)))
    figure, _ = audit_and_plot(table, "giveaway-feature")
    assert isinstance(figure, BarChart)
    assert figure.labels == ["not missing", "missing"]
    assert figure.series["`y` is `1`"][0] == 1
    present_count = is_present[:TRAIN_ROW_COUNT].sum()
    assert figure.annotations == [f"{present_count} rows", f"{TRAIN_ROW_COUNT - present_count} rows"]


def test_rare_level_is_not_named(table):
    words = ["rare person" if index < 2 else ("no", "yes")[y] for index, y in enumerate(table["y"])]
    figure, html = audit_and_plot(table.with_columns(word=pl.Series(words)), "target-in-features")
    assert figure.labels == ["`no`", "`yes`", "other values"]
    assert "rare person" not in html


def test_thresholded_column_shows_disjoint_class_histograms(table):
    figure, _ = audit_and_plot(table.with_columns(y=pl.col("a") > 0.5), "target-in-features")
    assert isinstance(figure, Histogram)
    below, above = figure.series.values()
    assert sum(below) + sum(above) == TRAIN_ROW_COUNT
    assert np.flatnonzero(below).max() <= np.flatnonzero(above).min()


def test_target_formula_points_lie_on_diagonal(table):
    figure, _ = audit_and_plot(table.with_columns(y=pl.col("a") + 2 * pl.col("b")), "target-formula")
    assert isinstance(figure, ScatterPlot)
    computed, actual = np.array(figure.series["y"]).T
    assert computed == pytest.approx(actual, abs=1e-6)


def test_duplicate_count_is_plotted_with_chance_count(table):
    figure, _ = audit_and_plot(pl.concat([table[:950], table[:50]]), "duplicate-rows")
    assert figure.series == {"rows": [200, 50, 0]}


def test_near_duplicate_distances_peak_at_zero(table, rng):
    table = table.hstack(pl.DataFrame(rng.normal(size=(ROW_COUNT, 8))))
    edited = table[:60].with_columns(pl.exclude("y") + rng.normal(0, 0.005, 60))
    figure, _ = audit_and_plot(pl.concat([table[:940], edited]), "near-duplicates")
    assert isinstance(figure, Histogram)
    assert np.argmax(figure.series["test"]) == 0


def test_entities_are_numbered_and_not_named(table):
    table = table.with_columns(patient=pl.Series([f"patient-{index % 50}" for index in ROW_INDICES]))
    figure, html = audit_and_plot(table, "group-overlap", group="patient")
    assert figure.series == {"training": [16] * 8, "test": [4] * 8}
    assert "patient-1" not in html


def test_timeline_counts_both_partitions(table, rng):
    table = table.with_columns(day=np.datetime64("2024-01-01") + rng.permutation(ROW_COUNT).astype("timedelta64[D]"))
    figure, _ = audit_and_plot(table, "time-overlap", time="day")
    assert figure.axis.kind == "date"
    assert {partition: sum(bins) for partition, bins in figure.series.items()} == {
        "training": 800,
        "test": 200,
    }


def test_shifted_category_shows_level_fractions(table):
    site = np.where((ROW_INDICES >= TRAIN_ROW_COUNT) | (ROW_INDICES % 4 == 0), "north", "south")
    figure, _ = audit_and_plot(table.with_columns(site=site), "sampling-bias")
    assert figure.series == {"`north`": [0.25, 1], "`south`": [0.75, 0]}


def test_reference_distribution_is_plotted_with_test_rows(table):
    figure, _ = audit_and_plot(table, "sampling-bias", reference=table.with_columns(pl.col("b") + 3))
    assert np.argmax(figure.series["reference"]) > np.argmax(figure.series["test"])


def test_training_statistics_deviate_after_scaling_all_rows(table):
    features = pl.exclude("y")
    scaled = table.with_columns((features - features.mean()) / features.std(ddof=0))
    figure, _ = audit_and_plot(scaled, "fitted-before-split")
    assert isinstance(figure, IntervalPlot)
    assert len(figure.estimates) == 3
    assert all(0 < abs(estimate.value - figure.reference.value) < 0.1 for estimate in figure.estimates)


def test_synthetic_rows_are_counted_in_test_partition(table, rng):
    labels = (ROW_INDICES[:600] % 6 == 0).astype(int)
    features, labels = SMOTE(random_state=0).fit_resample(rng.normal(size=(600, 5)), labels)
    table = pl.DataFrame(features).with_columns(y=labels)[rng.permutation(ROW_COUNT)]
    figure, _ = audit_and_plot(table, "resampled-before-split")
    synthetic_counts = dict(zip(figure.labels, figure.series["synthetic"], strict=True))
    assert synthetic_counts["test: `y` is `1`"] > 50
    assert synthetic_counts["test: `y` is `0`"] == 0


def test_rows_are_shown_only_on_request(table):
    table = pl.concat([table[:950], table[:50]]).with_columns(code=pl.col("a").hash().cast(str) + "x")
    _, default_html = audit_and_plot(table, "duplicate-rows")
    _, html = audit_and_plot(table, "duplicate-rows", show_rows=True)
    assert table["code"][0] in html
    assert table["code"][0] not in default_html


def test_string_identifier_is_plotted_by_sort_rank(table):
    table = table.with_columns(code=pl.format("id-{}-{}", pl.col("y"), pl.int_range(ROW_COUNT) + 1000))
    figure, _ = audit_and_plot(table, "identifier-leak")
    assert figure.axis.label == "Sort rank of `code`"


def test_target_copy_with_point_mass_is_not_binned(table):
    table = table.with_columns(y=pl.col("a").clip(0)).with_columns(doubled=2 * pl.col("y"))
    figure, _ = audit_and_plot(table.drop("a"), "target-in-features")
    assert isinstance(figure, ScatterPlot)
