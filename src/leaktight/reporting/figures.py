"""Plots as data. Only the HTML renderer draws them, so a result must also state its conclusions in text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Axis:
    """A "fraction" is from 0 to 1, and is displayed as a percentage. A "date" is a Unix timestamp in seconds."""

    label: str = ""
    kind: Literal["number", "fraction", "date"] = "number"


@dataclass(frozen=True)
class Figure:
    """The base class of plots. `axis` is the horizontal axis, and `caption` explains how to read the plot."""

    title: str
    axis: Axis = field(default=Axis(), kw_only=True)
    caption: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class BarChart(Figure):
    """Horizontal bars, one per label. Each series has one value per label, and several series are stacked.

    `annotations` has one short text per label, such as its row count.
    """

    labels: Sequence[str]
    series: Mapping[str, Sequence[float]]
    annotations: Sequence[str] = ()


@dataclass(frozen=True)
class Estimate:
    """A value with its confidence interval. `is_leaky` marks a score that leakage affects."""

    label: str
    value: float
    interval: tuple[float, float] | None = None
    is_leaky: bool = False
    annotation: str = ""


@dataclass(frozen=True)
class IntervalPlot(Figure):
    """One row per estimate. `reference`, such as the dummy baseline, is drawn as a vertical line."""

    estimates: Sequence[Estimate]
    reference: Estimate | None = None


@dataclass(frozen=True)
class ScatterPlot(Figure):
    """Named series of at most a few hundred (x, y) points. `has_diagonal` adds the line y = x."""

    series: Mapping[str, Sequence[tuple[float, float]]]
    y_axis: Axis = Axis()
    has_diagonal: bool = False


@dataclass(frozen=True)
class Histogram(Figure):
    """Named series of counts over common bin `edges`. Each series has its own row and vertical scale."""

    edges: Sequence[float]
    series: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Span:
    """A range on the axis of a `SpanChart`. Spans of the same `kind`, such as "train", have the same style."""

    start: float
    end: float
    kind: str


@dataclass(frozen=True)
class SpanChart(Figure):
    """A Gantt chart with one lane of at most a few hundred spans per label, such as folds over time."""

    lanes: Mapping[str, Sequence[Span]]
