"""`leaktight.run`."""

import os
from collections.abc import Iterable
from pathlib import Path

from leaktight.api.run_options import resolve_run_options
from leaktight.core.names import Names
from leaktight.reporting import Report
from leaktight.tracing.runner import trace_file


def run(
    script: str | os.PathLike[str],
    arguments: Iterable[str] = (),
    *,
    group: Names = None,
    available: Names = None,
    cost: bool = True,
    seed: int | None = None,
    select: Names = None,
    skip: Names = None,
    fail_on: str | None = None,
    baseline: str | os.PathLike[str] | None = None,
) -> Report:
    """Run a script or a notebook in this process, trace its rows, and report the leaks that occur.

    An argument that is None takes its value from the settings file, if that has one. The settings `ignore`,
    `unavailable`, `task`, `metric`, `model` and `expect` apply to the post-run audit and to the costs.

    Parameters
    ----------
    script : path
        A Python script, or an `.ipynb` notebook. It runs with all its side effects.
    arguments : iterable of str
        The script's command-line arguments, `sys.argv[1:]`.
    group : str or list of str, optional
        Columns of entities that must stay on one side of every split, even if they are not features.
    available : str or list of str, optional
        Features that are known at prediction time. Their suspects are suppressed.
    cost : bool, default True
        Whether to measure how much each leak inflates the score.
    seed : int, default 0
        The seed of Leaktight's own measurements. It does not affect the traced code.
    select, skip : str or list of str, optional
        The rules to check (default: all), and the rules to leave out.
    fail_on : {"suspect", "leak", "never"}, default "suspect"
        The lowest severity that makes `Report.exit_code` 1.
    baseline : path, optional
        An earlier JSON report, whose findings no longer fail.

    Returns
    -------
    Report
        Its `details` hold the script's exit `status`, its `evaluations`, the expressions at which rows could not be
        tracked (`lost`), and Leaktight's internal errors (`faults`).

    Raises
    ------
    LeaktightError
        If an argument is invalid. An exception in the script is not raised: it makes `Report.exit_code` 2.

    Examples
    --------
    >>> import pathlib, leaktight
    >>> _ = pathlib.Path("train.py").write_text('''
    ... from sklearn.datasets import load_diabetes
    ... from sklearn.linear_model import Ridge
    ... X, y = load_diabetes(return_X_y=True)
    ... X = X / X.std(axis=0)
    ... Ridge().fit(X[:300], y[:300]).score(X[300:], y[300:])
    ... ''')
    >>> report = leaktight.run("train.py", cost=False)
    >>> [(finding.rule, finding.location.line) for finding in report.findings]
    [('fitted-before-split', 5)]
    """
    options = resolve_run_options(
        group=group,
        available=available,
        cost=cost,
        seed=seed,
        select=select,
        skip=skip,
        fail_on=fail_on,
        baseline=baseline,
    )
    return trace_file(Path(script), list(arguments), options)
