"""Memoization of results that several rules need, and that take a pass over the rows."""

from collections.abc import Callable
from functools import wraps
from weakref import WeakKeyDictionary

from leaktight.tables import Dataset, Sample


def cache_per_dataset[Result](function: Callable[[Dataset], Result]) -> Callable[[Dataset], Result]:
    """Cache `function` by `dataset.sample` and `dataset.features`.

    A result must not reference `dataset.sample`: that is a weak key, which would never be released.
    """
    cache: WeakKeyDictionary[Sample, dict[tuple[str, ...], Result]] = WeakKeyDictionary()

    @wraps(function)
    def get_result(dataset: Dataset) -> Result:
        results = cache.setdefault(dataset.sample, {})
        if dataset.features not in results:
            results[dataset.features] = function(dataset)
        return results[dataset.features]

    return get_result
