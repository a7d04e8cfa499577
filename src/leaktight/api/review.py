"""`leaktight.review`."""

from pathlib import Path
from typing import Any

from leaktight.api.audit_input import load_audit_input
from leaktight.api.policy import resolve_report_policy
from leaktight.auditor.review import ask_on_stdin, iter_answers
from leaktight.core.config import Settings
from leaktight.core.config_writer import append_setting
from leaktight.core.names import Names
from leaktight.tables.options import ReadArgument


def review(
    data: Any,
    *,
    target: Any = None,
    test: Any = None,
    validation: Any = None,
    split: str | None = None,
    group: Names = None,
    time: str | None = None,
    ignore: Names = None,
    task: str | None = None,
    metric: str | None = None,
    model: Any = None,
    cost: bool = True,
    engine: str | None = None,
    read: ReadArgument = None,
    seed: int | None = None,
) -> dict[str, bool]:
    """Ask whether each feature that carries the score is known at prediction time, and save the answers.

    Features come one at a time, strongest first, and are ranked again after each "n". The replies are read
    from standard input: "y", "n", "s" to skip or "q" to quit. Each answer is saved at once, as `available` or
    `unavailable`, in the nearest settings file or else in a new `leaktight.toml` in the working directory.

    Parameters
    ----------
    data, target, test, validation, split, group, time, ignore, task, metric, model, engine, read, seed
        As in `audit`.
    cost : bool, default True
        Whether to show the score without each feature. If False, features are ranked by their univariate scores.

    Returns
    -------
    dict
        For each answered feature, whether it is known at prediction time.

    Raises
    ------
    LeaktightError
        If an argument or the table is invalid, or the settings file cannot be written.

    Examples
    --------
    >>> import io, unittest.mock, numpy as np, leaktight
    >>> generator = np.random.default_rng(0)
    >>> calls = generator.poisson(3, 500)
    >>> table = {"calls": calls, "churned": calls + generator.normal(0, 3, 500) > 3}
    >>> with unittest.mock.patch("sys.stdin", io.StringIO("n")):
    ...     answers = leaktight.review(table, target="churned", cost=False)
    `calls`: ...
    >>> answers
    {'calls': False}
    """
    settings = Settings.load_nearest()
    dataset, options = load_audit_input(
        settings,
        data,
        target=target,
        test=test,
        validation=validation,
        split=split,
        group=group,
        time=time,
        ignore=ignore,
        task=task,
        metric=metric,
        model=model,
        cost=cost,
        engine=engine,
        read=read,
        seed=seed,
    )
    settings_path = settings.path or Path("leaktight.toml")
    answers = {}
    for column, is_available in iter_answers(dataset, resolve_report_policy(settings), options, ask_on_stdin):
        append_setting(settings_path, "available" if is_available else "unavailable", column)
        answers[column] = is_available
    print(f"Saved the answers in {settings_path}." if answers else "No answer was saved.")
    return answers
