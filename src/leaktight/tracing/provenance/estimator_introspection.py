"""The structure of an estimator, read from its class and its instance attributes."""

import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from leaktight.dataflow import TransformKind
from leaktight.dataflow.semantics.estimators import TRANSFORMER_KINDS, EstimatorRole, get_estimator_role
from leaktight.tracing.instrumentation.callees import get_class_attribute
from leaktight.tracing.instrumentation.source import is_user_file

_STEP_ATTRIBUTES = ("steps", "transformers", "transformer_list")
_SEVERE_KINDS = (TransformKind.TARGET_MEANS, TransformKind.SELECTION, TransformKind.SCALE, TransformKind.FILL)
# If a pipeline has steps of several kinds, its finding names the first in this order.
_KINDS_BY_SEVERITY = (*_SEVERE_KINDS, *sorted(TransformKind, key=lambda kind: kind is TransformKind.CODES))


def get_attributes(estimator: Any) -> dict[str, Any]:
    return getattr(estimator, "__dict__", {})


def get_role(estimator: Any) -> EstimatorRole | None:
    roles = (get_estimator_role(base.__name__) for base in type(estimator).__mro__)
    return next(filter(None, roles), None)


def has_user_class(value: Any) -> bool:
    module_name = type(value).__module__
    filename = getattr(sys.modules.get(module_name), "__file__", None)
    return module_name == "__main__" or bool(filename and is_user_file(filename))


def iter_leaf_estimators(estimator: Any) -> Iterator[Any]:
    """Yield the steps of a pipeline recursively, or `estimator` itself if it is not a pipeline."""
    attributes = get_attributes(estimator)
    steps = next(filter(None, map(attributes.get, _STEP_ATTRIBUTES)), None)
    if get_role(estimator) is not EstimatorRole.PIPELINE or not steps:
        yield estimator
        return
    for _, step, *_ in steps:
        if not isinstance(step, str | None):
            yield from iter_leaf_estimators(step)
    if not isinstance(remainder := attributes.get("remainder"), str | None):
        yield remainder


def can_predict(estimator: Any) -> bool:
    last_step = [estimator, *iter_leaf_estimators(estimator)][-1]
    return any(get_class_attribute(last_step, name) for name in ("predict", "fit_predict"))


def infer_transform_kind(estimator: Any) -> tuple[TransformKind | None, bool]:
    """Return what the library steps of `estimator` learn, and whether that is certain."""
    kinds: list[TransformKind] = []
    has_unknown_step = False
    for step in iter_leaf_estimators(estimator):
        class_names = (base.__name__ for base in type(step).__mro__)
        kind = next(filter(None, map(TRANSFORMER_KINDS.get, class_names)), None)
        is_constant_imputer = kind is TransformKind.FILL and get_attributes(step).get("strategy") == "constant"
        if kind and not is_constant_imputer:
            kinds.append(kind)
        elif not kind and get_role(step) is not EstimatorRole.STATELESS and not has_user_class(step):
            kinds += [TransformKind.MODEL] * can_predict(step)
            has_unknown_step = has_unknown_step or not can_predict(step)
    if has_unknown_step and set(kinds) <= {TransformKind.CODES}:
        return TransformKind.STATISTIC, False
    return min(kinds, key=_KINDS_BY_SEVERITY.index, default=None), True


def _unwrap_search(estimator: Any) -> Any:
    is_search = get_role(estimator) is EstimatorRole.SEARCH
    return get_attributes(estimator).get("estimator", estimator) if is_search else estimator


def find_used_columns(estimator: Any, labels: Sequence[Hashable] | None) -> list[Hashable] | None:
    """Return the `labels` that the first step of a pipeline reads: None for all of them, and [] if unknown."""
    first_step = _unwrap_search(estimator)
    while steps := get_attributes(first_step).get("steps"):
        first_step = steps[0][1]
    if has_user_class(first_step) and first_step is not estimator:
        return []
    transformers = get_attributes(first_step).get("transformers")
    if not transformers or labels is None:
        return [] if transformers or type(first_step).__name__ == "FunctionTransformer" else None
    selectors = [[keys] if isinstance(keys, str) else keys for _, _, keys in transformers]
    if any(callable(keys) or isinstance(keys, slice) for keys in selectors):
        return None
    transformed: set[Hashable] = set()
    dropped: set[Hashable] = set()
    for (_, transformer, _), keys in zip(transformers, selectors, strict=True):
        selected = (labels[key] if type(key) is int else key for key in keys)
        (dropped if isinstance(transformer, str) and transformer == "drop" else transformed).update(selected)
    keeps_remainder = get_attributes(first_step).get("remainder") != "drop"
    return [label for label in labels if label in transformed or (keeps_remainder and label not in dropped)]


def has_internal_split(estimator: Any) -> bool:
    """Return whether `estimator` holds out rows inside library code, where no hook can observe them."""
    last_step = [estimator, *iter_leaf_estimators(_unwrap_search(estimator))][-1]
    attributes = get_attributes(last_step)
    is_boosting_with_stopping = attributes.get("n_iter_no_change") and "max_depth" in attributes
    stops_early = attributes.get("early_stopping", bool(is_boosting_with_stopping)) is True
    return stops_early or "cv" in attributes or any(map(attributes.get, ("oob_score", "do_early_stopping_")))
