"""Folds for the searches and cross-fitted steps inside an estimator, under the outer folds' constraints."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import FeatureUnion, Pipeline

from leaktight.splitting.fold_constraints import FoldConstraints
from leaktight.splitting.splitters import BlockKFold
from leaktight.splitting.splitters.base import DEFAULT_FOLD_COUNT


@contextmanager
def patch_inner_cv(estimator: Any, X: Any, constraints: FoldConstraints, seed: int) -> Iterator[None]:
    """Temporarily replace each `cv` inside `estimator` by folds of `X` that respect `constraints`.

    The folds are passed as indices, since metadata routing would need every step to opt in.
    """
    originals = [(component, component.cv) for component in _iter_cv_components(estimator)]
    for component, cv in originals:
        component.cv = _adjust_cv(cv, X, constraints, seed, is_search=hasattr(component, "refit"))
    try:
        yield
    finally:
        for component, cv in originals:
            component.cv = cv


def _adjust_cv(cv: Any, X: Any, constraints: FoldConstraints, seed: int, *, is_search: bool) -> Any:
    if hasattr(cv, "split") and not _is_ungrouped_sklearn_splitter(cv):
        return constraints.apply_splitter(cv, X)
    if not constraints.is_constrained or isinstance(cv, str):
        return cv
    if isinstance(cv, TimeSeriesSplit) and constraints.times is None:
        return cv
    if constraints.max_fold_count < constraints.min_fold_count:
        return cv  # A single group or a single timestamp cannot be split.
    requested_count = cv if isinstance(cv, int) else getattr(cv, "n_splits", DEFAULT_FOLD_COUNT)
    fold_count = min(requested_count, constraints.max_fold_count)
    if is_search:
        # A constant target makes a fold's score NaN, and with it every candidate's mean score.
        folds = constraints.make_folds(fold_count, seed)
        return [fold for fold in folds if all(np.ptp(constraints.y[rows]) for rows in fold)] or folds
    if constraints.times is None:
        return constraints.make_folds(fold_count, seed)
    # Cross-fitting needs a prediction for every row, which walk-forward folds do not give.
    return list(BlockKFold(max(fold_count, 2)).split(constraints.y, time=constraints.times))


def _is_ungrouped_sklearn_splitter(splitter: Any) -> bool:
    is_from_sklearn = type(splitter).__module__.startswith("sklearn.")
    return is_from_sklearn and not splitter.get_metadata_routing().consumes("split", ["groups"])


def _iter_cv_components(estimator: Any) -> Iterator[Any]:
    """Yield the outermost components that have a `cv` and receive the same rows as `estimator`."""
    if hasattr(estimator, "cv"):
        yield estimator
    elif isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            if hasattr(step, "fit_resample"):
                return
            yield from _iter_cv_components(step)
    elif isinstance(estimator, ColumnTransformer):
        for _, transformer, _ in estimator.transformers:
            yield from _iter_cv_components(transformer)
    elif isinstance(estimator, FeatureUnion):
        for _, transformer in estimator.transformer_list:
            yield from _iter_cv_components(transformer)
    elif hasattr(estimator, "regressor"):
        yield from _iter_cv_components(estimator.regressor)
