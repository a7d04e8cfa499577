"""`leaktight.lint`."""

import os

from leaktight.api.policy import resolve_report_policy
from leaktight.core.config import Settings
from leaktight.core.names import Names
from leaktight.linter.runner import PathArgument, lint_paths
from leaktight.reporting import Report


def lint(
    paths: PathArgument,
    *,
    select: Names = None,
    skip: Names = None,
    fail_on: str | None = None,
    baseline: str | os.PathLike[str] | None = None,
) -> Report:
    """Find leaks in scripts and notebooks by static analysis. The code is never run.

    A file or cell that does not parse is listed in ``report.details["skipped"]``, and the rest is still checked.
    An option that is left as None takes its value from the project's settings.

    Parameters
    ----------
    paths : path or iterable of paths
        Scripts, notebooks, or directories to search for .py and .ipynb files. The search skips hidden directories,
        virtual environments and what Git ignores.
    select : str or list of str, optional
        The rules to check. By default, all code rules.
    skip : str or list of str, optional
        The rules not to check.
    fail_on : {"suspect", "leak", "never"}, optional
        The lowest severity that makes ``report.exit_code`` 1. The default is "suspect".
    baseline : path, optional
        An earlier JSON report. The findings that it contains do not affect ``report.exit_code``.

    Returns
    -------
    Report
        The findings, each with its location and fix, and the result of each rule.

    Raises
    ------
    LeaktightError
        If a path does not exist, `paths` contains no source file, no code rule is selected, or an option is invalid.

    Examples
    --------
    >>> import pathlib, leaktight
    >>> _ = pathlib.Path("train.py").write_text('''
    ... X = StandardScaler().fit_transform(X)
    ... X_train, X_test, y_train, y_test = train_test_split(X, y)
    ... Ridge().fit(X_train, y_train).score(X_test, y_test)
    ... ''')
    >>> [(finding.rule, finding.location.line) for finding in leaktight.lint("train.py").findings]
    [('fitted-before-split', 2)]
    """
    settings = Settings.load_nearest()
    policy = resolve_report_policy(settings, select=select, skip=skip, fail_on=fail_on, baseline=baseline)
    return lint_paths(paths, policy)
