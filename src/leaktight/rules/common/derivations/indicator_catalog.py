"""Compute the common rolling, cumulative and calendar indicators of a series, at their common window sizes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from leaktight.linkage.series import OrderedSeries
from leaktight.tables import FloatArray, IntArray

# Window sizes in rows. A rarer indicator is tried at fewer sizes, which bounds the time.
_BASIC_WINDOWS = (5, 7, 10, 14, 20, 30)
_COMMON_WINDOWS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 15, 20, 21, 24, 28, 30, 50, 60)
_LONG_WINDOWS = (36, 40, 42, 45, 48, 50, 52, 56, 60, 63, 72, 90, 100, 120, 168, 180, 200, 250, 252, 365)
_SHORT_WINDOWS = range(2, 32)
_ALL_WINDOWS = (*_SHORT_WINDOWS, *_LONG_WINDOWS)
_RSI_WINDOWS = (7, 9, 14, 21)
_CROSSOVER_WINDOWS = ((5, 10), (5, 20), (7, 21), (7, 28), (7, 30), (10, 20), (10, 50), (20, 50), (50, 200))
_DURATIONS = {"1 hour": "1h", "1 day": "1d"} | {f"{days} days": f"{days}d" for days in (3, 7, 14, 28, 30, 90)}
_CALENDAR_PERIODS = {"day": "1d", "week": "1w", "month": "1mo", "year": "1y"}
_COMMON_HORIZONS = (-7, -3, -2, -1, 0, 1, 2, 3)  # Shifts in rows that are tried for every window.

IndicatorFamily = Literal["means", "changes", "all"]
_WindowFunction = Callable[[pl.Expr, int], pl.Expr]


class _RollingSpec(NamedTuple):
    """`warmup_windows` is the number of windows after which a value no longer depends on the start of the series."""

    name: str
    function: _WindowFunction
    windows: Sequence[int]
    warmup_windows: int = 0


class _IndicatorQuery(NamedTuple):
    """An expression over column "y". Its first `warmup_rows` values in each series are discarded."""

    name: str
    expression: pl.Expr
    warmup_rows: int = 0
    window: int = 1


@dataclass(frozen=True, eq=False)
class Indicator:
    """`values` come from a window that ends at the same row. `horizons` are the shifts to try, in rows."""

    description: str
    values: FloatArray
    horizons: IntArray
    is_mean: bool = False


def _compute_rsi(y: pl.Expr, average: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    return average(y.diff().clip(lower_bound=0)) / average(y.diff().abs())


def _compute_range(y: pl.Expr, window: int) -> pl.Expr:
    return y.rolling_max(window) - y.rolling_min(window)


def _make_rolling_quantile(level: float) -> _WindowFunction:
    return lambda y, window: y.rolling_quantile(level, "linear", window)


# In the formulas, `w` is the window size. Matching fits a scale and an offset, so a mean also covers a sum.
_CHANGE_SPECS = (
    _RollingSpec("direction", lambda y, w: y.diff(w) > 0, (1, 2, 3, *_BASIC_WINDOWS), 1),
    _RollingSpec("change", pl.Expr.diff, (1, *_COMMON_WINDOWS), 1),
    _RollingSpec("relative change", lambda y, w: y / y.shift(w), (1, *_COMMON_WINDOWS), 1),
    _RollingSpec("log return", lambda y, w: (y / y.shift(w)).log(), (1, *_COMMON_WINDOWS), 1),
)
_ALL_SPECS = (
    _RollingSpec("mean", pl.Expr.rolling_mean, sorted({*range(2, 101), *_LONG_WINDOWS})),
    *_CHANGE_SPECS,
    _RollingSpec("maximum", pl.Expr.rolling_max, _ALL_WINDOWS),
    _RollingSpec("minimum", pl.Expr.rolling_min, _ALL_WINDOWS),
    _RollingSpec("standard deviation", pl.Expr.rolling_std, _ALL_WINDOWS),
    _RollingSpec("median", pl.Expr.rolling_median, _SHORT_WINDOWS),
    _RollingSpec("variance", pl.Expr.rolling_var, _COMMON_WINDOWS),
    _RollingSpec("skew", pl.Expr.rolling_skew, _BASIC_WINDOWS),
    *(_RollingSpec(f"{q:.0%} quantile", _make_rolling_quantile(q), _BASIC_WINDOWS) for q in (0.1, 0.25, 0.75, 0.9)),
    _RollingSpec("range", _compute_range, _COMMON_WINDOWS),
    _RollingSpec("mean logarithm", lambda y, w: y.log().rolling_mean(w), _COMMON_WINDOWS),
    _RollingSpec("mean logarithm", lambda y, w: y.log1p().rolling_mean(w), _BASIC_WINDOWS),
    _RollingSpec("upper Bollinger band", lambda y, w: y.rolling_mean(w) + 2 * y.rolling_std(w), _BASIC_WINDOWS),
    _RollingSpec("lower Bollinger band", lambda y, w: y.rolling_mean(w) - 2 * y.rolling_std(w), _BASIC_WINDOWS),
    _RollingSpec("Bollinger band width", lambda y, w: y.rolling_std(w) / y.rolling_mean(w), _BASIC_WINDOWS),
    _RollingSpec("z-score", lambda y, w: (y - y.rolling_mean(w)) / y.rolling_std(w), _COMMON_WINDOWS),
    _RollingSpec(
        "stochastic oscillator", lambda y, w: (y - y.rolling_min(w)) / _compute_range(y, w), (9, *_BASIC_WINDOWS)
    ),
    _RollingSpec("drawdown", lambda y, w: y / y.rolling_max(w), _BASIC_WINDOWS),
    _RollingSpec("ratio to the mean", lambda y, w: y / y.rolling_mean(w), _COMMON_WINDOWS),
    _RollingSpec("above-mean flag", lambda y, w: y > y.rolling_mean(w), (*_BASIC_WINDOWS, 50)),
    _RollingSpec("ratio to the exponential mean", lambda y, w: y / y.ewm_mean(span=w), (12, *_BASIC_WINDOWS), 4),
    _RollingSpec("exponential standard deviation", lambda y, w: y.ewm_std(span=w), _BASIC_WINDOWS, 4),
    _RollingSpec("absolute change", lambda y, w: y.diff(w).abs(), (1,), 1),
    _RollingSpec("mean return", lambda y, w: (y / y.shift()).rolling_mean(w), _BASIC_WINDOWS, 1),
    _RollingSpec("volatility", lambda y, w: (y / y.shift()).rolling_std(w), _COMMON_WINDOWS, 1),
    _RollingSpec("RSI", lambda y, w: _compute_rsi(y, lambda change: change.rolling_mean(w)), _RSI_WINDOWS, 1),
    _RollingSpec("RSI", lambda y, w: _compute_rsi(y, lambda change: change.ewm_mean(alpha=1 / w)), _RSI_WINDOWS, 8),
)
_SPECS_BY_FAMILY: dict[IndicatorFamily, Sequence[_RollingSpec]] = {
    "means": (_RollingSpec("mean", pl.Expr.rolling_mean, _ALL_WINDOWS),),
    "changes": _CHANGE_SPECS,
    "all": _ALL_SPECS,
}
_CUMULATIVE_FUNCTIONS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "mean": lambda y: y.cum_sum() / y.cum_count(),
    "sum": pl.Expr.cum_sum,
    "maximum": pl.Expr.cum_max,
    "minimum": pl.Expr.cum_min,
    "drawdown": lambda y: y / y.cum_max(),
}


def compute_indicators(series: OrderedSeries, source: str, family: IndicatorFamily) -> list[Indicator]:
    """Return the indicators in `family` of column `source` whose windows fit into a typical series."""
    values, time_column = series.get_values(source), series.order.time_column
    table = pl.DataFrame({"y": values, "series": series.series_ids}, nan_to_null=True)
    queries = list(_iter_rolling_queries(_SPECS_BY_FAMILY[family], series.median_length))
    indicators = []
    if family == "all":
        shifts = np.array([1, *_ALL_WINDOWS])
        indicators.append(Indicator(f"`{source}`", values, np.r_[-shifts, 0, shifts]))
        queries += _iter_crossover_queries(series.median_length)
        queries += _iter_cumulative_queries(_CUMULATIVE_FUNCTIONS, ["series"])
        if time_column and series.sample.columns[time_column].kind == "date":
            milliseconds = (series.get_values(time_column) * 1e3).round().astype(np.int64)
            table = table.with_columns(time=pl.Series(milliseconds).cast(pl.Datetime("ms")))
            queries += _iter_calendar_queries()
    results = table.select(query.expression.cast(pl.Float64).alias(str(index)) for index, query in enumerate(queries))
    for (name, _, warmup_rows, window), result in zip(queries, results.to_numpy().T, strict=True):
        # The window may also be centered, or lie entirely in the future.
        horizons = sorted({*_COMMON_HORIZONS, *range(window // 2 - 1, window // 2 + 2), window - 1, window})
        result = np.where((series.positions >= warmup_rows) & np.isfinite(result), result, np.nan)
        is_mean = window > 2 and name == f"{window}-row mean"
        indicators.append(Indicator(f"the {name} of `{source}`", result, np.array(horizons), is_mean))
    return indicators


def _iter_rolling_queries(specs: Sequence[_RollingSpec], series_length: int) -> Iterator[_IndicatorQuery]:
    for name, function, windows, warmup_windows in specs:
        for window in windows:
            if window * max(warmup_windows, 1) < series_length:
                warmup_rows = max(warmup_windows * window, window - 1)
                yield _IndicatorQuery(f"{window}-row {name}", function(pl.col("y"), window), warmup_rows, window)


def _iter_crossover_queries(series_length: int) -> Iterator[_IndicatorQuery]:
    for short, long in _CROSSOVER_WINDOWS:
        if long < series_length:
            fast, slow = pl.col("y").rolling_mean(short), pl.col("y").rolling_mean(long)
            for name, expression in (("ratio", fast / slow), ("crossover", fast > slow)):
                yield _IndicatorQuery(f"{name} of the {short}-row and {long}-row means", expression, long - 1)


def _iter_cumulative_queries(
    names: Iterable[str], partition_by: list[str | pl.Expr], suffix: str = ""
) -> Iterator[_IndicatorQuery]:
    for name in names:
        yield _IndicatorQuery(f"running {name}{suffix}", _CUMULATIVE_FUNCTIONS[name](pl.col("y")).over(partition_by))


def _iter_calendar_queries() -> Iterator[_IndicatorQuery]:
    y, time = pl.col("y").fill_null(0), pl.col("time")
    for name, duration in _DURATIONS.items():
        yield _IndicatorQuery(f"mean over {name}", y.rolling_mean_by(time, duration).over("series"))
        yield _IndicatorQuery(f"sum over {name}", y.rolling_sum_by(time, duration).over("series"))
    for name, period in _CALENDAR_PERIODS.items():
        yield from _iter_cumulative_queries(("mean", "sum"), ["series", time.dt.truncate(period)], f" per {name}")
