"""Parallel execution of folds and repeats, with progress messages."""

import logging
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any

from joblib import Parallel, delayed

from leaktight.core import LeaktightError


def validate_jobs(jobs: object) -> None:
    if jobs is not None and not (isinstance(jobs, Integral) and jobs != 0):
        raise LeaktightError(f"jobs={jobs!r} must be a number of processes, or -1 for every core.")


def run_parallel[T](
    function: Callable[..., T], argument_tuples: Sequence[tuple[Any, ...]], jobs: int | None, label: str
) -> Iterator[T]:
    """Yield the result of each call in order, and log it as `label`. `jobs=None` defers to `joblib.parallel_config`."""
    results = Parallel(jobs, return_as="generator")(delayed(function)(*arguments) for arguments in argument_tuples)
    for number, result in enumerate(results, 1):
        logging.getLogger("leaktight").info("Finished %s %d of %d", label, number, len(argument_tuples))
        yield result
