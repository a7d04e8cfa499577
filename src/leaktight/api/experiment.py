"""`leaktight.experiment`."""

from typing import Any

from leaktight.api.task_options import resolve_task_options
from leaktight.core.config import Settings
from leaktight.core.names import Names
from leaktight.evaluation.injection.result import Experiment
from leaktight.evaluation.injection.runner import DEFAULT_REPEAT_COUNT, ExperimentOptions, run_experiment
from leaktight.tables import ReadArgument


def experiment(
    data: Any,
    *,
    target: Any = None,
    model: Any = None,
    repeats: int | None = None,
    group: Names = None,
    time: str | None = None,
    ignore: Names = None,
    available: Names = None,
    skip: Names = None,
    task: str | None = None,
    audit: bool = True,
    jobs: int | None = None,
    seed: int | None = None,
    read: ReadArgument = None,
) -> Experiment:
    """Inject each kind of leak into a table, and compare its score with that of a clean run.

    Parameters
    ----------
    data : path, frame or array
        The rows. A table of more than 5,000 rows is sampled.
    target : str or array
        The column to predict, or its values.
    model : estimator or str, optional
        As in `evaluate`, but it receives encoded numbers: a pipeline's column transformer is removed.
    repeats : int, default 10
        The number of train/test splits that each leak is injected into.
    group : str or list of str, optional
        Columns whose groups must be unseen in the clean test set.
    time : str, optional
        The time column. The clean test set then follows the training set.
    ignore : str or list of str, optional
        Columns that are not features.
    available : str or list of str, optional
        Columns that are known at prediction time, and so are not excluded as leaks.
    skip : str or list of str, optional
        Rules that the clean run does not act on.
    task : {"binary", "multiclass", "regression"}, optional
        By default, inferred from the estimator and the target.
    audit : bool, default True
        Whether to audit each leak's first split, to show which leaks `audit` detects.
    jobs : int, optional
        The number of processes for the repeats, as joblib's `n_jobs`.
    seed : int, default 0
        Seeds the splits, the leaks, and each step whose `random_state` is None.
    read : dict, optional
        Options for reading a file, such as `{"dates": "dmy"}`.

    Returns
    -------
    Experiment
        The scores of the clean run and of each leak, indexed by the leak's name.

    Raises
    ------
    LeaktightError
        If an argument is invalid, the rows cannot be split, or the model fails.

    Examples
    --------
    >>> import leaktight
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(100, 5, flip_y=0.5, random_state=0)
    >>> result = leaktight.experiment(X, target=y, model="logistic", repeats=1, audit=False)
    >>> result["target-feature"].mean("roc_auc") > result["clean"].mean("roc_auc")
    True
    """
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
    options = ExperimentOptions(
        task=task_options,
        model=settings.resolve_value("model", model),
        repeat_count=DEFAULT_REPEAT_COUNT if repeats is None else repeats,
        audit=audit,
        jobs=jobs,
    )
    return run_experiment(data, options)
