"""`leaktight.lookahead`."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from leaktight.api.policy import resolve_report_policy
from leaktight.core.config import Settings
from leaktight.core.names import Names, normalize_names
from leaktight.perturbation import Delay, LookaheadOptions, parse_delays, run_lookahead
from leaktight.reporting import Report


def lookahead(
    function: Callable[..., Any] | str,
    data: Any,
    *,
    time: Names = None,
    target: str | None = None,
    group: Names = None,
    label: Names = None,
    available: Names = None,
    delay: Mapping[str, Delay] | Iterable[str] | None = None,
    seed: int | None = None,
    fail_on: str | None = None,
    baseline: str | os.PathLike[str] | None = None,
    read: Mapping[str, Any] | None = None,
) -> Report:
    """Test whether a feature function reads the future.

    The function is called about thirty times, on copies of `data` whose later rows are removed or perturbed. A
    returned column has look-ahead bias if one of its earlier values changes.

    Parameters
    ----------
    function : callable or str
        Takes the tables and returns a frame, a series or an array. A string has the form "FILE.py:NAME".
    data : path, pandas, Polars or Arrow table, or a list or dict of them
        A list is passed to `function` as positional arguments, and a dict as keyword arguments.
    time : str or list of str
        The time column or index level. Each table uses the first name that it has. A table with none is a lookup
        table, and is passed unchanged.
    target : str, optional
        The column to predict. A row's features must not read its own target.
    group : str or list of str, optional
        The columns that identify an entity in panel data. They are never perturbed. By default, one is inferred.
    label : str or list of str, optional
        Returned columns that are meant to look ahead. They are not tested.
    available : str or list of str, optional
        Input columns that are known in advance, such as holidays.
    delay : dict or list of str, optional
        For each input column that is published late, the time after its timestamp: {"sales": "2d"} or ["sales=2d"].
        With a numeric time column, a delay is a number.
    seed : int, default 0
        The seed of the cutoffs and the perturbed values.
    fail_on : {"suspect", "leak", "never"}, default "suspect"
        The lowest severity that gives the report a non-zero `exit_code`.
    baseline : path, optional
        An earlier JSON report, whose findings do not fail the run.
    read : dict, optional
        Options for reading files: "dates", "decimal", "separator", "encoding", "header" and "sheet".

    Returns
    -------
    Report
        One finding for each leaky column, with the number of rows by which to lag it. If the test is inconclusive,
        `failure` gives the reason and `exit_code` is 2.

    Raises
    ------
    LeaktightError
        If an argument is invalid, a table cannot be read, or `function` fails on the unmodified data.

    Examples
    --------
    >>> import polars as pl
    >>> import leaktight
    >>> prices = pl.DataFrame({"day": range(60), "close": [day * 37 % 23 + 0.5 for day in range(60)]})
    >>> def build_features(table):
    ...     return table.with_columns(previous=pl.col("close").shift(1), following=pl.col("close").shift(-2))
    >>> report = leaktight.lookahead(build_features, prices, time="day")
    >>> [(finding.columns, finding.evidence["lag"]) for finding in report.findings]
    [(('following',), 2)]
    """
    settings = Settings.load_nearest()
    policy = resolve_report_policy(settings, fail_on=fail_on, baseline=baseline)
    options = LookaheadOptions(
        time_columns=settings.resolve_names("time", time),
        group_columns=settings.resolve_names("group", group),
        target=settings.resolve_value("target", target),
        label_columns=normalize_names(label),
        available_columns=settings.resolve_names("available", available),
        delays=parse_delays(delay),
        required_columns={"target": normalize_names(target), "available": normalize_names(available)},
        seed=settings.resolve_seed(seed),
        read=settings.resolve_read(read),
    )
    return run_lookahead(function, data, options, policy)
