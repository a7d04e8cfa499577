"""`leaktight.evaluate`."""

import os
from dataclasses import replace
from typing import Any

from leaktight.api.task_options import resolve_task_options
from leaktight.core import LeaktightError
from leaktight.core.config import Settings
from leaktight.core.names import Names
from leaktight.evaluation.pipelines import OptionalSteps
from leaktight.evaluation.result import Evaluation
from leaktight.evaluation.runner import EvaluateOptions, run_evaluation
from leaktight.splitting.durations import DurationLike
from leaktight.tables import ReadArgument


def evaluate(
    model: Any = None,
    data: Any = None,
    *,
    target: Any = None,
    group: Names = None,
    time: str | None = None,
    gap: DurationLike | None = None,
    label_end: str | None = None,
    ignore: Names = None,
    available: Names = None,
    skip: Names = None,
    task: str | None = None,
    metric: str | None = None,
    folds: int | None = None,
    outliers: bool = False,
    keep: int | None = None,
    resample: str | None = None,
    tune: bool = False,
    save: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    seed: int | None = None,
    read: ReadArgument = None,
) -> Evaluation:
    """Cross-validate a model, with every step fitted inside each fold and linked rows in one fold.

    Parameters
    ----------
    model : estimator or str, optional
        A scikit-learn estimator, "FILE.py:NAME", or "boosting" (the default), "forest",
        "logistic" or "linear" for the default pipeline. `evaluate(table, ...)` omits it.
    data : path, frame or array
        The rows, including the target unless `target` is an array.
    target : str or array
        The column to predict, or its values.
    group : str or list of str, optional
        Columns whose groups must be unseen in each test fold.
    time : str, optional
        The time column. Each fold then trains on the past and tests on the period that follows.
    gap : str, timedelta or number, optional
        With `time`, purge the training rows whose labels end up to this long before the test rows.
    label_end : str, optional
        With `time`, the column with the time at which each row's label is known.
    ignore : str or list of str, optional
        Columns that are not features.
    available : str or list of str, optional
        Columns that are known at prediction time, and so are not excluded as leaks.
    skip : str or list of str, optional
        Rules not to act on, such as "group-overlap" to let an inferred entity span folds.
    task : {"binary", "multiclass", "regression"}, optional
        By default, inferred from the estimator and the target.
    metric : str, optional
        "roc_auc" (the default), "accuracy", "balanced_accuracy", "f1", "average_precision" or
        "log_loss"; for regression, "r2" (the default), "mae" or "rmse".
    folds : int, optional
        The number of folds: by default 5, or as many as the groups or distinct times allow.
    outliers : bool, default False
        Drop 2% of the training rows with an isolation forest.
    keep : int, optional
        Select this many features by their F statistic.
    resample : {"smote", "over", "under"}, optional
        Balance the classes of the training rows.
    tune : bool, default False
        Tune the model's main hyperparameter by nested cross-validation.
    save : path, optional
        The file to write the pipeline to, fitted on all rows.
    jobs : int, optional
        The number of processes for the folds, as joblib's `n_jobs`.
    seed : int, default 0
        Seeds the folds, and each step whose `random_state` is None.
    read : dict, optional
        Options for reading a file, such as `{"dates": "dmy"}`.

    Returns
    -------
    Evaluation
        The score with its 95% confidence interval and dummy baseline, and the fitted `pipeline`.

    Raises
    ------
    LeaktightError
        If an argument is invalid, the rows cannot form the folds, or the model fails.

    Examples
    --------
    >>> import leaktight
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, 5, random_state=0)
    >>> result = leaktight.evaluate("logistic", X, target=y)
    >>> result.score.metric, result.score.baseline, len(result.folds)
    ('roc_auc', 0.5, 5)
    """
    if data is None:
        model, data = None, model
    elif callable(getattr(data, "fit", None)):
        raise LeaktightError("The model comes first: evaluate(model, data, target=...).")
    settings = Settings.load_nearest()
    task_options = resolve_task_options(
        settings,
        target=target,
        group=group,
        time=time,
        ignore=ignore,
        available=available,
        skip=skip,
        task=task,
        read=read,
        seed=seed,
    )
    options = EvaluateOptions(
        task=replace(task_options, label_end=label_end, gap=gap),
        model=settings.resolve_value("model", model),
        metric=settings.resolve_value("metric", metric),
        fold_count=folds,
        steps=OptionalSteps(outliers, keep, resample),
        tune=tune,
        save_path=save,
        jobs=jobs,
    )
    return run_evaluation(data, options)
