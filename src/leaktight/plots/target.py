"""Plots of features against the target. They use training rows only, so viewing them does not contaminate the test."""

from collections.abc import Iterator

import numpy as np

from leaktight.core.formatting import format_count, format_names
from leaktight.cost import Detection
from leaktight.plots import binning
from leaktight.reporting import Axis, BarChart, Estimate, Figure, IntervalPlot, ScatterPlot
from leaktight.tables import TRAIN, BoolArray, Dataset, FloatArray, Sample, Target

_MAX_PLOTTED_COLUMNS, _MAX_POINTS = 2, 400  # Per finding and per scatter plot, which keeps the report small.
_MIN_CLASS_PURITY = 0.95  # Fraction of rows in one class, from which their values add no information.
_MIN_PLOTTED_MISSING_FRACTION = 0.02  # Of rows. A plot of the values may omit fewer missing values than this.


def plot_features_against_target(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    plotter, word = _TargetPlotter(dataset), detection.finding.evidence.get("word")
    for column in plotter.select_columns(detection):
        yield plotter.plot_word(column, word) if word else plotter.plot_column(column)


def plot_target_copies(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    """Plot copies of the target. They are never binned by range, which would hide their exact relation to it."""
    plotter = _TargetPlotter(dataset)
    return (plotter.plot_column(column, allow_ranges=False) for column in plotter.select_columns(detection))


def plot_identifiers_against_target(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    """Plot the target against identifiers. A string identifier is represented by its rank in sorted order."""
    plotter = _TargetPlotter(dataset)
    for column in plotter.select_columns(detection):
        if plotter.sample.is_ordered(column):
            yield plotter.plot_column(column)
        else:
            yield plotter.plot_values(plotter.sample.get_values(column), Axis(f"Sort rank of `{column}`"))


def plot_target_by_position(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    plotter = _TargetPlotter(dataset)
    yield plotter.plot_values(plotter.sample.row_ids.astype(float), Axis("Position in the table"))


def plot_target_by_combination(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    """Plot the target for the most frequent combinations of the finding's columns, if they are all discrete."""
    plotter, columns = _TargetPlotter(dataset), detection.finding.columns
    sample = plotter.sample
    if any(binning.is_continuous(sample, name) for name in columns):
        return
    column_codes = np.column_stack([sample.get_codes(name) for name in columns])
    _, first_rows, codes, sizes = np.unique(
        column_codes, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    bins = {}
    for code in binning.select_frequent_levels(sizes, binning.MAX_BARS):
        levels = (sample.get_series(name).item(int(first_rows[code])) for name in columns)
        bins[", ".join(map(binning.format_level, levels))] = codes == code
    if bins:
        yield plotter.plot_bins(format_names(columns, max_count=len(columns)), bins)


def get_class_masks(sample: Sample, target: Target) -> dict[str, BoolArray]:
    """Return a row mask, by label, for each class of a labelled `sample`. Of many classes, the rarest are merged."""
    counts = np.bincount(sample.y.astype(int))
    codes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    codes = np.sort(codes if len(codes) <= binning.MAX_SERIES else codes[: binning.MAX_SERIES - 1])
    masks = {f"`{target.name}` is {binning.format_level(target.classes[code])}": sample.y == code for code in codes}
    is_other = ~np.isin(sample.y, codes)
    return masks | ({"other classes": is_other} if is_other.any() else {})


class _TargetPlotter:
    """Builds figures of the target on `sample`, the labelled training rows."""

    def __init__(self, dataset: Dataset) -> None:
        assert dataset.target is not None
        labelled = dataset.sample.labelled
        self.sample = labelled.select_rows(labelled.partitions == TRAIN)
        self._target, self._seed = dataset.target, dataset.seed
        self._scope = "A sample of the training rows." if dataset.is_sampled else "Training rows only."

    def select_columns(self, detection: Detection) -> list[str]:
        names = (name for name in detection.finding.columns if name != self._target.name)
        return [name for name in names if self.sample.columns[name].kind != "vector"][:_MAX_PLOTTED_COLUMNS]

    def plot_word(self, column: str, word: str) -> Figure:
        texts = self.sample.get_series(column).str.to_lowercase()
        has_word = texts.str.contains(word.lower(), literal=True).fill_null(False).to_numpy()
        return self.plot_bins(f"`{column}`", {f"with `{word}`": has_word, "without it": ~has_word})

    def plot_column(self, column: str, *, allow_ranges: bool = True) -> Figure:
        """Plot `column`. With `allow_ranges`, a continuous one is binned if it has missing values or a point mass."""
        sample, values = self.sample, self.sample.get_values(column)
        is_missing = np.isnan(values)
        has_missing = is_missing.mean() >= _MIN_PLOTTED_MISSING_FRACTION
        if self._target.has_classes and has_missing and self._is_missingness_sufficient(is_missing):
            return self.plot_bins(f"`{column}`", {"not missing": ~is_missing, "missing": is_missing})
        needs_ranges = allow_ranges and (has_missing or binning.find_point_mass(values) is not None)
        if binning.is_continuous(sample, column) and not needs_ranges:
            return self.plot_values(values, binning.build_axis(sample, column))
        return self.plot_bins(f"`{column}`", binning.bin_column(sample, column))

    def plot_values(self, values: FloatArray, axis: Axis) -> Figure:
        """Return a histogram of `values` for each class, or a scatter plot against a numeric target."""
        title = f"{axis.label} against `{self._target.name}`"
        if self._target.has_classes:
            series = {label: values[mask] for label, mask in get_class_masks(self.sample, self._target).items()}
            caption = f"The less the classes overlap, the better this alone predicts the target. {self._scope}"
            return binning.build_histogram(title, series, axis, caption)
        rows = np.random.default_rng(self._seed).permutation(np.flatnonzero(~np.isnan(values)))[:_MAX_POINTS]
        points = list(zip(values[rows].tolist(), self.sample.y[rows].tolist(), strict=True))
        caption = f"Each point is a row. The less scatter, the better this alone predicts the target. {self._scope}"
        return ScatterPlot(title, {"rows": points}, Axis(f"`{self._target.name}`"), axis=axis, caption=caption)

    def plot_bins(self, subject: str, bins: dict[str, BoolArray]) -> Figure:
        """Return the class frequencies, or the quantiles of a numeric target, for each row mask in `bins`."""
        sample, bins = self.sample, {label: mask for label, mask in bins.items() if mask.any()}
        title = f"`{self._target.name}` for each value of {subject}"
        sizes = [format_count(int(mask.sum()), "row") for mask in bins.values()]
        if self._target.has_classes:
            fractions = {
                label: [np.average(class_mask[mask], weights=sample.weights[mask]) for mask in bins.values()]
                for label, class_mask in get_class_masks(sample, self._target).items()
            }
            caption = f"Where one class fills a bar, this alone determines the target. {self._scope}"
            return BarChart(
                title, list(bins), fractions, sizes, axis=Axis("Fraction of rows", "fraction"), caption=caption
            )
        estimates = []
        for (label, mask), size in zip(bins.items(), sizes, strict=True):
            low, median, high = np.quantile(sample.y[mask], [0.1, 0.5, 0.9]).tolist()
            estimates.append(Estimate(label, median, (low, high), annotation=size))
        caption = f"The point is the median, and the line spans the 10th to 90th percentile. {self._scope}"
        return IntervalPlot(title, estimates, axis=Axis(f"`{self._target.name}`"), caption=caption)

    def _is_missingness_sufficient(self, is_missing: BoolArray) -> bool:
        """Return whether the non-missing rows are of one class and the missing rows are not."""
        present_labels, missing_labels = self.sample.y[~is_missing].astype(int), self.sample.y[is_missing]
        counts = np.bincount(present_labels, minlength=1)
        is_pure = counts.max() >= _MIN_CLASS_PURITY * len(present_labels)
        return bool(is_pure and np.mean(missing_labels == counts.argmax()) < _MIN_CLASS_PURITY)
