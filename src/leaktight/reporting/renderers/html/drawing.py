"""The conversion of figures to rows of SVG shapes.

Horizontal coordinates are percentages and vertical coordinates are pixels, so that a plot fits any width while its
text keeps its size. Each series has a texture as well as a color.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from itertools import accumulate, pairwise

from leaktight.core.formatting import choose_decimals, format_estimate, format_number
from leaktight.reporting.figures import Axis, BarChart, Figure, Histogram, IntervalPlot, ScatterPlot, SpanChart
from leaktight.reporting.renderers.html.scales import AxisScale

MAX_LABELLED_SERIES = 3  # The values of more stacked series do not fit next to the bar.
_SERIES_STYLE_COUNT = 6  # The number of `series-N` classes in figures.css.
_ROW_HEIGHT, _BAR_HEIGHT, _HISTOGRAM_HEIGHT, _SCATTER_HEIGHT = 40, 18, 76, 260  # Pixels.
_AXIS_MARGIN = 0.04  # Fraction of the range. It keeps markers off the edge of the plot.
_PARTITION_STYLES = {"train": 0, "training": 0, "test": 1, "validation": 2}

SvgElement = tuple[str, dict[str, str | float]]  # The tag and its attributes.


@dataclass(frozen=True)
class PlotRow:
    label: str
    shapes: list[SvgElement]
    height: int = _ROW_HEIGHT
    value: str = ""
    annotation: str = ""


@dataclass(frozen=True)
class Drawing:
    """A tick is a position in percent and a label. A `legend` entry is a name and a CSS class."""

    rows: list[PlotRow]
    x_ticks: list[tuple[float, str]]
    legend: Sequence[tuple[str, str]] = ()
    y_ticks: Sequence[tuple[float, str]] = ()
    y_label: str = ""


@singledispatch
def draw_figure(figure: Figure) -> Drawing:
    raise TypeError(f"Cannot draw a figure of type {type(figure).__name__}.")


@draw_figure.register
def _draw_bar_chart(figure: BarChart) -> Drawing:
    styles = _assign_styles(figure.series)
    stacks = [
        [value if math.isfinite(value) else 0 for value in stack] for stack in zip(*figure.series.values(), strict=True)
    ]
    required_bounds = [0, 1] if figure.axis.kind == "fraction" else [0]
    scale = AxisScale.from_values([*required_bounds, *map(sum, stacks)], figure.axis)
    rows = []
    for index, (label, stack) in enumerate(zip(figure.labels, stacks, strict=True)):
        segments = zip(pairwise(accumulate(stack, initial=0)), styles.values(), strict=True)
        shapes = [_draw_bar(scale, start, end, style) for (start, end), style in segments if start != end]
        value_labels = [_format_value(value, figure.axis) for value in stack if len(stack) <= MAX_LABELLED_SERIES]
        annotation = figure.annotations[index] if figure.annotations else ""
        rows.append(PlotRow(label, shapes, value=" / ".join(value_labels), annotation=annotation))
    return Drawing(rows, scale.ticks, _build_legend(styles))


@draw_figure.register
def _draw_interval_plot(figure: IntervalPlot) -> Drawing:
    estimates = [estimate for estimate in figure.estimates if math.isfinite(estimate.value)]
    references = [figure.reference] if figure.reference else []
    values = [value for estimate in estimates + references for value in (estimate.value, *(estimate.interval or ()))]
    scale = AxisScale.from_values(values, figure.axis, _AXIS_MARGIN)
    decimals = choose_decimals(max((abs(estimate.value) for estimate in estimates), default=0))
    reference_positions = [scale(reference.value) for reference in references]
    rows = []
    for estimate in estimates:
        style = "leaky" if estimate.is_leaky else "honest"
        shapes = [_draw_line(position, "0", position, "100%", "reference") for position in reference_positions]
        if estimate.interval:
            low, high = map(scale, estimate.interval)
            shapes.append(_draw_line(low, "50%", high, "50%", f"whisker {style}"))
        shapes.append(_draw_circle(scale(estimate.value), 50, radius=6, style=style))
        value_label = format_estimate(estimate.value, estimate.interval, decimals)
        rows.append(PlotRow(estimate.label, shapes, value=value_label, annotation=estimate.annotation))
    legend = [(reference.label, "reference") for reference in references]
    if any(estimate.is_leaky for estimate in estimates):
        legend = [("not to be trusted", "leaky"), ("honest", "honest"), *legend]
    return Drawing(rows, scale.ticks, legend)


@draw_figure.register
def _draw_histogram(figure: Histogram) -> Drawing:
    scale = AxisScale.from_values(figure.edges, figure.axis)
    min_bar_height, max_bar_height = 2, _HISTOGRAM_HEIGHT - 12  # Pixels.
    rows = []
    for name, style in _assign_styles(figure.series).items():
        counts, shapes = figure.series[name], []
        for (start, end), count in zip(pairwise(figure.edges), counts, strict=True):
            if count:
                height = max(min_bar_height, max_bar_height * count / max(counts))
                shapes.append(_draw_bar(scale, start, end, style, _HISTOGRAM_HEIGHT - height, height))
        shapes.append(_draw_line(0, "100%", 100, "100%", "zero-line"))
        rows.append(PlotRow(name, shapes, _HISTOGRAM_HEIGHT, annotation=f"{sum(counts):,.0f} in total"))
    return Drawing(rows, scale.ticks)


@draw_figure.register
def _draw_span_chart(figure: SpanChart) -> Drawing:
    spans = [span for lane in figure.lanes.values() for span in lane]
    styles = _assign_styles(span.kind for span in spans)
    scale = AxisScale.from_values((bound for span in spans for bound in (span.start, span.end)), figure.axis)
    rows = [
        PlotRow(label, [_draw_bar(scale, span.start, span.end, styles[span.kind]) for span in lane])
        for label, lane in figure.lanes.items()
    ]
    return Drawing(rows, scale.ticks, _build_legend(styles))


@draw_figure.register
def _draw_scatter_plot(figure: ScatterPlot) -> Drawing:
    styles = {name: f"point {style}" for name, style in _assign_styles(figure.series).items()}
    points = [
        (x, y, style)
        for name, style in styles.items()
        for x, y in figure.series[name]
        if math.isfinite(x) and math.isfinite(y)
    ]
    x_values, y_values = [x for x, _, _ in points], [y for _, y, _ in points]
    x_scale = AxisScale.from_values(x_values + y_values if figure.has_diagonal else x_values, figure.axis, _AXIS_MARGIN)
    y_scale = x_scale if figure.has_diagonal else AxisScale.from_values(y_values, figure.y_axis, _AXIS_MARGIN)
    shapes = [_draw_line(0, "100%", 100, "0", "reference")] if figure.has_diagonal else []
    # The y axis of SVG points down.
    shapes += [_draw_circle(x_scale(x), 100 - y_scale(y), radius=3, style=style) for x, y, style in points]
    y_ticks = [(100 - position, label) for position, label in y_scale.ticks]
    rows = [PlotRow("", shapes, _SCATTER_HEIGHT)]
    return Drawing(rows, x_scale.ticks, _build_legend(styles), y_ticks, figure.y_axis.label)


def _assign_styles(series_names: Iterable[str]) -> dict[str, str]:
    """Return the CSS class of each series. A partition has the same class in every plot."""
    names = list(dict.fromkeys(series_names))
    indices = {name: _PARTITION_STYLES[name] for name in names if name in _PARTITION_STYLES}
    unused_indices = [index for index in range(_SERIES_STYLE_COUNT) if index not in indices.values()]
    other_names = [name for name in names if name not in indices]
    indices |= {name: unused_indices[position % len(unused_indices)] for position, name in enumerate(other_names)}
    return {name: f"series-{indices[name]}" for name in names}


def _build_legend(styles: dict[str, str]) -> list[tuple[str, str]]:
    return list(styles.items()) if len(styles) > 1 else []


def _format_value(value: float, axis: Axis) -> str:
    if axis.kind == "fraction":
        rounds_to_bound = 0 < value < 1 and round(100 * value) in (0, 100)
        return f"{value:.1%}" if rounds_to_bound else f"{value:.0%}"
    return format_number(value, 0 if value == round(value) else None)


def _draw_bar(
    scale: AxisScale,
    start: float,
    end: float,
    style: str,
    top: float = (_ROW_HEIGHT - _BAR_HEIGHT) / 2,
    height: float = _BAR_HEIGHT,
) -> SvgElement:
    left, right = sorted((scale(start), scale(end)))
    width = max(right - left, 0.2)  # Percent. A narrower bar would be invisible.
    horizontal = {"x": f"{left:.2f}%", "width": f"{width:.2f}%"}
    return "rect", {"class": style, **horizontal, "y": round(top, 1), "height": round(height, 1)}


def _draw_line(x1: float, y1: str, x2: float, y2: str, style: str) -> SvgElement:
    return "line", {"class": style, "x1": f"{x1:.2f}%", "y1": y1, "x2": f"{x2:.2f}%", "y2": y2}


def _draw_circle(x: float, y: float, radius: int, style: str) -> SvgElement:
    return "circle", {"class": style, "cx": f"{x:.2f}%", "cy": f"{y:.2f}%", "r": radius}
