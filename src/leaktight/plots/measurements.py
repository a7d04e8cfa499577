"""Plots of the measurements that a finding reports in its `evidence`."""

from collections.abc import Iterator

import numpy as np

from leaktight.core import Finding
from leaktight.cost import Detection
from leaktight.plots.binning import build_histogram
from leaktight.reporting import Axis, BarChart, Estimate, Figure, IntervalPlot, ScatterPlot
from leaktight.tables import TEST, Dataset


def plot_formula_fit(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    """Plot the finding's first column against the formula that reproduces it."""
    if detection.finding.evidence.get("fit") and dataset.target:
        yield _build_fit_scatter_plot(detection.finding, detection.finding.columns[0])


def plot_target_formula_fit(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    """Plot the target against the formula that reproduces it or, for classes, the formula's margins."""
    finding = detection.finding
    if not finding.evidence.get("fit") or dataset.target is None:
        return
    if not dataset.target.has_classes:
        yield _build_fit_scatter_plot(finding, dataset.target.name)
        return
    margins, is_in_class = np.array(finding.evidence["fit"]).T
    series = {"in the class": margins[is_in_class == 1], "other rows": margins[is_in_class == 0]}
    caption = f"The formula is: {_get_formula(finding)}. It separates the two groups at zero."
    yield build_histogram("The formula's margin by class", series, Axis("Margin over the threshold"), caption)


def plot_scaling_statistic(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    """Plot the training rows' value of the statistic that deviates most from the value that scaling gave all rows."""
    if not (measurements := detection.finding.evidence.get("training_rows")):
        return
    expected = detection.finding.evidence["expected"]
    deviations = {
        name: sum(abs(column[name] - expected[name]) for column in measurements.values()) for name in expected
    }
    statistic = max(deviations, key=lambda name: deviations[name])
    yield IntervalPlot(
        f"The {statistic} of the training rows",
        [Estimate(f"`{name}`", statistics[statistic]) for name, statistics in measurements.items()],
        Estimate(f"the {statistic} of all rows", expected[statistic]),
        caption="If the scaler had been fitted on the training rows only, the points would be on the line.",
    )


def plot_duplicate_counts(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    if not (duplicate_count := detection.finding.test_rows):
        return
    test_row_count = max(dataset.partition_sizes.get(TEST, 0), duplicate_count)
    counts = {"all test rows": test_row_count, "with a duplicate in training": duplicate_count}
    if (expected := detection.finding.evidence.get("expected")) is not None:
        counts["duplicates expected by chance"] = round(expected)
    title = f"The model has already seen {duplicate_count / test_row_count:.0%} of the test set"
    caption = "It can memorize the target of these rows instead of predicting it."
    yield BarChart(title, list(counts), {"rows": list(counts.values())}, axis=Axis("Rows"), caption=caption)


def plot_neighbor_distances(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    evidence = detection.finding.evidence
    if distances := evidence.get("distances"):
        yield build_histogram(
            "Distance to the nearest training row",
            {name: np.array(values, dtype=float) for name, values in distances.items()},
            Axis(evidence.get("distance_label", "Distance")),
            "Near-duplicates form a separate peak close to zero.",
        )


def _get_formula(finding: Finding) -> str:
    return str(finding.evidence.get("formula", "the reconstructed value"))


def _build_fit_scatter_plot(finding: Finding, column: str) -> Figure:
    return ScatterPlot(
        f"`{column}`, computed and actual",
        {column: [(computed, actual) for computed, actual in finding.evidence["fit"]]},
        Axis(f"Actual `{column}`"),
        has_diagonal=True,
        axis=Axis(f"Computed: {_get_formula(finding)}"),
        caption="Each point is a row. On the dashed line, the two values are equal.",
    )
