"""Plots that compare the training, validation and test rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from leaktight.core.formatting import format_count
from leaktight.cost import Detection
from leaktight.plots.binning import MAX_BARS, MAX_SERIES, bin_column, build_axis, build_histogram, is_continuous
from leaktight.plots.target import get_class_masks
from leaktight.reporting import Axis, BarChart, Figure
from leaktight.tables import PARTITION_NAMES, TEST, BoolArray, Dataset, Sample

_MAX_PLOTTED_COLUMNS = 3  # Per finding, which keeps the report short.


def plot_entity_overlap(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    """Plot the row counts of entities that span the split. They are numbered, since their ids are personal data."""
    link, sample = detection.mitigation.group_by, dataset.sample
    if link is None:
        return
    _, codes, sizes = np.unique(link.label_rows(dataset, sample.row_ids), return_inverse=True, return_counts=True)
    counts = {
        name: np.bincount(codes[mask], minlength=len(sizes)) for name, mask in _get_partition_masks(sample).items()
    }
    spanning_codes = np.flatnonzero(np.count_nonzero(list(counts.values()), axis=0) > 1)
    if not len(spanning_codes):
        return
    size_ranks = np.unique(np.linspace(0, len(spanning_codes) - 1, MAX_BARS).astype(int))
    plotted_codes = spanning_codes[np.argsort(-sizes[spanning_codes], kind="stable")][size_ranks]
    yield BarChart(
        f"{len(spanning_codes):,} of {format_count(len(sizes), 'entity', 'entities')} in {link} span the split",
        [f"entity {number}" for number in range(1, len(plotted_codes) + 1)],
        {name: row_counts[plotted_codes].tolist() for name, row_counts in counts.items()},
        axis=Axis("Rows"),
        caption=f"{len(plotted_codes)} of them are shown, from the largest to the smallest. In a grouped split, "
        f"each bar would be in one partition.{_describe_scope(dataset)}",
    )


def plot_timeline(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    sample = dataset.sample
    column = detection.mitigation.order_by or next(iter(detection.finding.columns), dataset.time_column)
    if column and sample.is_ordered(column):
        series = {name: sample.get_values(column)[mask] for name, mask in _get_partition_masks(sample).items()}
        caption = (
            f"In a chronological split, the test rows start where the training rows end.{_describe_scope(dataset)}"
        )
        yield build_histogram("Rows over time", series, build_axis(sample, column), caption)


def plot_distributions(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    """Plot the finding's columns by partition or, if it reports on the reference table, beside that table."""
    sample, masks, scope = dataset.sample, _get_partition_masks(dataset.sample), _describe_scope(dataset)
    if dataset.reference is not None and "reference" in detection.finding.evidence:
        test = sample if dataset.has_default_split else sample.select_rows(sample.partitions == TEST)
        sample = replace(test, table=pl.concat([test.table, dataset.reference.table], how="diagonal_relaxed"))
        is_test = np.arange(len(sample)) < len(test)
        masks = {"reference": ~is_test, "test": is_test}
    columns = [name for name in detection.finding.columns if dataset.columns[name].kind != "vector"]
    for column in columns[:_MAX_PLOTTED_COLUMNS]:
        title = f"`{column}` in each partition"
        if is_continuous(sample, column):
            series = {name: sample.get_values(column)[mask] for name, mask in masks.items()}
            yield build_histogram(
                title, series, build_axis(sample, column), f"Each partition has its own scale.{scope}"
            )
        else:
            bins = bin_column(sample, column, MAX_SERIES - 2)  # Two series are reserved for other and missing values.
            fractions = {label: [float(rows[mask].mean()) for mask in masks.values()] for label, rows in bins.items()}
            sizes = [format_count(int(mask.sum()), "row") for mask in masks.values()]
            yield BarChart(title, [*masks], fractions, sizes, axis=Axis("Fraction of rows", "fraction"), caption=scope)


def plot_synthetic_rows(dataset: Dataset, detection: Detection) -> Iterator[Figure]:
    sample, target = dataset.sample.labelled, dataset.target
    if detection.mitigation.drop_rows is None or target is None or not target.has_classes:
        return
    is_synthetic = np.isin(sample.row_ids, detection.mitigation.drop_rows)
    masks = {
        f"{partition}: {label}": partition_mask & class_mask
        for partition, partition_mask in _get_partition_masks(sample).items()
        for label, class_mask in get_class_masks(sample, target).items()
    }
    series = {
        origin: [int((mask & origin_mask).sum()) for mask in masks.values()]
        for origin, origin_mask in (("original", ~is_synthetic), ("synthetic", is_synthetic))
    }
    caption = f"A valid test set contains original rows only.{_describe_scope(dataset)}"
    yield BarChart("Synthetic rows by partition and class", [*masks], series, axis=Axis("Rows"), caption=caption)


def _get_partition_masks(sample: Sample) -> dict[str, BoolArray]:
    return {name: mask for code, name in PARTITION_NAMES.items() if (mask := sample.partitions == code).any()}


def _describe_scope(dataset: Dataset) -> str:
    split_note = " No split was given, so a random one is assumed." if dataset.has_default_split else ""
    return split_note + (f" Based on a sample of {len(dataset.sample):,} rows." if dataset.is_sampled else "")
