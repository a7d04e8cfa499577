"""`leaktight.watch`."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, overload

from leaktight.api.run_options import resolve_run_options
from leaktight.core.names import Names
from leaktight.tracing.runner import wrap_function


@overload
def watch[**P, T](function: Callable[P, T], /) -> Callable[P, T]: ...
@overload
def watch[**P, T](**options: Any) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def watch(  # type: ignore[misc]
    function: Callable[..., Any] | None = None,
    /,
    *,
    group: Names = None,
    available: Names = None,
    cost: bool = True,
    seed: int | None = None,
    select: Names = None,
    skip: Names = None,
    fail_on: str | None = None,
    baseline: str | os.PathLike[str] | None = None,
) -> Any:
    """Decorate a function so that each call, and the user code that it calls, is traced as by `run`.

    The settings file is read at each call, and applies as it does to `run`.

    Parameters
    ----------
    function : callable, optional
        The function to trace. Omit it to pass options, as in `@watch(cost=False)`.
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
        The lowest severity that raises. With "never", the report is printed to stderr and nothing is raised.
    baseline : path, optional
        An earlier JSON report, whose findings no longer fail.

    Returns
    -------
    callable
        A wrapper that returns what `function` returns. Its attribute `report` holds the `Report` of the last call.

    Raises
    ------
    LeaktightError
        If `function` is a generator, a coroutine or not a Python function.
    LeakageError
        From a call of the wrapper, if `run` would exit with a status above 0.

    Examples
    --------
    >>> import pathlib, runpy
    >>> _ = pathlib.Path("training.py").write_text('''
    ... import leaktight
    ... from sklearn.datasets import load_diabetes
    ... from sklearn.linear_model import Ridge
    ... @leaktight.watch(cost=False)
    ... def train_model():
    ...     X, y = load_diabetes(return_X_y=True)
    ...     return Ridge().fit(X[:300], y[:300]).score(X[300:], y[300:])
    ... ''')
    >>> train_model = runpy.run_path("training.py")["train_model"]
    >>> train_model() > 0.3, train_model.report.findings
    (True, [])
    """
    arguments: dict[str, Any] = {"select": select, "skip": skip, "fail_on": fail_on, "baseline": baseline}
    get_options = partial(resolve_run_options, group=group, available=available, cost=cost, seed=seed, **arguments)
    decorator = partial(wrap_function, get_options=get_options)
    return decorator if function is None else decorator(function)
