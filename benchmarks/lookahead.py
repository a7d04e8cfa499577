"""`lookahead` on every indicator of the `ta` library, and its time on tables of several sizes.

Needs `pip install ta==0.11.0`. The truth was read from that version's source.
"""

import argparse
import inspect
import time

import numpy as np
import pandas as pd
import ta

import leaktight

# With default settings: these fill a shifted series' first rows with the mean of all of it.
LEAKY = {"kst", "kst_sig"}
# With `fillna=True` the contaminated first rows of these are kept too. Both `psar` lines are filled
# backwards, and `kama` wraps the end of the series round to its start, with `np.roll`.
LEAKY_FILLED = LEAKY | {
    "dpo",
    "trix",
    "vortex_indicator_pos",
    "vortex_indicator_neg",
    "psar_up",
    "psar_down",
    "kama",
}


def make_prices(row_count: int) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    close = 1000 + generator.normal(size=row_count).cumsum()
    return pd.DataFrame(
        {
            "date": pd.date_range("2020-01-01", periods=row_count, freq="h"),
            "high": close + 1 + generator.random(row_count),
            "low": close - 1 - generator.random(row_count),
            "close": close,
            "volume": generator.uniform(1000, 9000, row_count),
        }
    )


def compute_indicators(table: pd.DataFrame, fillna: bool) -> dict[str, pd.Series]:
    columns = {}
    for module in (ta.momentum, ta.trend, ta.volatility, ta.volume, ta.others):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                parameters = inspect.signature(function).parameters
                arguments = {column: table[column] for column in table if column in parameters}
                columns[name] = function(**arguments, fillna=fillna).reindex(table.index)
    return columns


def print_accuracy() -> None:
    print("| `ta` settings | Indicators | Leaky | Found | False alarms |\n|---|---|---|---|---|")
    for fillna, expected in ((False, LEAKY), (True, LEAKY_FILLED)):
        report = leaktight.lookahead(
            lambda table, fillna=fillna: compute_indicators(table, fillna), make_prices(300), time="date"
        )
        flagged_columns = {name for finding in report.findings for name in finding.columns}
        cells = [
            len(report.details["columns"]),
            len(expected),
            len(flagged_columns & expected),
            len(flagged_columns - expected),
        ]
        print(f"| `fillna={fillna}` | {' | '.join(map(str, cells))} |")


def compute_features(table: pd.DataFrame) -> pd.DataFrame:
    windows = {f"mean_{n}": table["close"].rolling(n).mean() for n in range(2, 20)}
    return table.assign(**windows, lead=table["close"].shift(-3), share=table["close"].rank())


def print_timings(sizes: list[int]) -> None:
    print("\n| Rows | 20 features, seconds |\n|---|---|")
    for size in sizes:
        table, start = make_prices(size), time.perf_counter()
        leaktight.lookahead(compute_features, table, time="date")
        print(f"| {size:,} | {time.perf_counter() - start:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    sizes = parser.parse_args().rows
    print_accuracy()
    print_timings(sizes)
