"""`leaktight.audit`."""

import os
from collections.abc import Iterable
from typing import Any

from leaktight.api.audit_input import load_audit_input
from leaktight.api.policy import resolve_report_policy
from leaktight.auditor import audit_dataset
from leaktight.auditor.report_merging import merge_reports
from leaktight.core.config import Settings
from leaktight.core.names import Names
from leaktight.reporting import Report, ReportPolicy
from leaktight.tables.options import ReadArgument
lazy from leaktight.linter.runner import lint_paths

type _Path = str | os.PathLike[str]


def audit(
    data: Any,
    *,
    target: Any = None,
    test: Any = None,
    validation: Any = None,
    split: str | None = None,
    cv: Any = None,
    group: Names = None,
    time: str | None = None,
    predict_at: str | None = None,
    ignore: Names = None,
    available: Names = None,
    unavailable: Names = None,
    reference: Any = None,
    serving: Any = None,
    key: Names = None,
    code: _Path | Iterable[_Path] | None = None,
    task: str | None = None,
    metric: str | None = None,
    model: Any = None,
    expect: float | None = None,
    cost: bool = True,
    show_rows: bool = False,
    engine: str | None = None,
    read: ReadArgument = None,
    seed: int | None = None,
    select: Names = None,
    skip: Names = None,
    fail_on: str | None = None,
    baseline: _Path | None = None,
) -> Report:
    """Find the leaks in a table, measure how much each inflates the score, and give the fix.

    An argument that is None takes its value from the settings file, if that has one.

    Parameters
    ----------
    data : path, data frame, DuckDB relation or array
        The table, or its training rows if `test` is given. Frames may be pandas, Polars, Arrow or Spark.
    target : str or array-like
        The column to predict, or the labels themselves.
    test, validation : same types as `data`, optional
        The held-out rows, or a pair `(X, y)` if `target` holds labels. `test` may be unlabelled.
    split : str, optional
        A column that assigns each row to "train", "validation" or "test".
    cv : scikit-learn splitter, optional
        The folds to check. Without `test`, `split` or `cv`, a random 80/20 split is checked.
    group : str or list of str, optional
        Columns of entities that must stay on one side of the split. By default they are detected.
    time : str, optional
        The column along which training must precede testing. By default it is detected.
    predict_at : str, optional
        The column of each row's prediction time. A feature with a later date is a leak.
    ignore : str or list of str, optional
        Columns that the model does not receive.
    available : str or list of str, optional
        Columns that are known at prediction time, or whose overlap is intended. Their suspects are suppressed.
    unavailable : str or list of str, optional
        Columns that are not known at prediction time. Each is reported as a leak.
    reference : same types as `data`, optional
        Rows of the population that the model will serve, to compare the test rows with.
    serving : same types as `data`, optional
        Rows as they were logged at prediction time, to compare the training values with.
    key : str or list of str, optional
        The columns that identify a row in both `data` and `serving`. They are not features.
    code : path or list of paths, optional
        Scripts and notebooks to lint into the same report.
    task : {"binary", "multiclass", "regression"}, optional
        By default it is inferred from the target.
    metric : str, optional
        "roc_auc" (default), "accuracy", "balanced_accuracy", "f1", "average_precision" or "log_loss" for
        classification; "r2" (default), "mae" or "rmse" for regression.
    model : str or scikit-learn estimator, optional
        "boosting" (default), "forest", "logistic", "linear", "FILE.py:NAME" or an estimator, which is cloned.
    expect : float, optional
        A score that others have documented. An honest score well above it is a suspect.
    cost : bool, default True
        Whether to measure the scores and each finding's inflation.
    show_rows : bool, default False
        Whether the report includes a few affected rows. Otherwise it holds row positions and aggregates only.
    engine : {"polars", "duckdb", "spark"}, optional
        The engine for queries over all rows. By default it follows from `data`.
    read : dict, optional
        Options for reading files, such as `{"dates": "dmy"}`.
    seed : int, default 0
        The seed of every random draw.
    select, skip : str or list of str, optional
        The rules to run (default: all), and the rules to leave out.
    fail_on : {"suspect", "leak", "never"}, default "suspect"
        The lowest severity that makes `Report.exit_code` 1.
    baseline : path, optional
        An earlier JSON report, whose findings no longer fail.

    Returns
    -------
    Report
        The findings, the outcome of each rule, the scores and the repair command.

    Raises
    ------
    LeaktightError
        If an argument or the table is invalid. Findings do not raise: see `Report.raise_on_leaks`.

    Examples
    --------
    >>> import numpy as np, polars as pl, leaktight
    >>> generator = np.random.default_rng(0)
    >>> table = pl.DataFrame({"age": generator.normal(50, 10, 300), "price": generator.gamma(4, 25, 300)})
    >>> table = table.with_columns(price_with_tax=pl.col("price") * 1.2)
    >>> report = leaktight.audit(table, target="price", cost=False)
    >>> [(finding.rule, finding.columns) for finding in report.findings]
    [('target-in-features', ('price_with_tax',))]
    """
    settings = Settings.load_nearest()
    policy = resolve_report_policy(settings, select=select, skip=skip, fail_on=fail_on, baseline=baseline)
    dataset, options = load_audit_input(
        settings,
        data,
        target=target,
        test=test,
        validation=validation,
        split=split,
        cv=cv,
        group=group,
        time=time,
        predict_at=predict_at,
        ignore=ignore,
        available=available,
        unavailable=unavailable,
        reference=reference,
        serving=serving,
        key=key,
        task=task,
        metric=metric,
        model=model,
        expect=expect,
        cost=cost,
        show_rows=show_rows,
        engine=engine,
        read=read,
        seed=seed,
    )
    report = audit_dataset(dataset, policy, options)
    return report if code is None else merge_reports(report, lint_paths(code, ReportPolicy(policy.rules)))
