"""The built-in and standard-library functions that affect data."""

import ast
from collections.abc import Callable
from functools import partial, reduce

from leaktight.linter.domain.conversion import extract_frame, get_strings
from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_number
from leaktight.linter.domain.rows import get_next_sequence_number
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import (
    NONE,
    Constant,
    Container,
    PartialCall,
    UserClass,
    UserInstance,
    Value,
    VariableScope,
)
from leaktight.linter.handlers import selection, splits
from leaktight.linter.interpreter.containers import get_iteration_values, is_unrolled, mark_scores_ranked


def _handle_len(call: AbstractCall) -> Value:
    frame = extract_frame(call.get_argument(0))
    if frame is None or not frame.has_rows:
        return create_number()
    if frame.is_loop_item:  # The length of one row's value is a feature of that row.
        return frame.to_series(frame.lineage.detach_from_row())
    return AbstractFrame(frame.rows, ValueKind.SIZE)


def _handle_range(call: AbstractCall) -> Value:
    stop = call.get_argument(0)
    if len(call.args) == 1 and isinstance(stop, AbstractFrame) and stop.kind is ValueKind.SIZE:
        return AbstractFrame(stop.rows, ValueKind.ROW_INDICES)
    return create_number()


def _handle_zip(call: AbstractCall) -> Value:
    """Handle `zip` and `product`. A shorter argument repeats its last item, which may represent many."""
    iterables = [get_iteration_values(argument) for argument in call.args]
    if not iterables or not all(iterables):
        return Container([])
    length = max(map(len, iterables))
    padded_iterables = (items + items[-1:] * (length - len(items)) for items in iterables)
    tuples: list[Value] = [Container(list(items)) for items in zip(*padded_iterables, strict=True)]
    return Container(tuples, has_known_items=length > 1, sequence_number=0)


def _handle_enumerate(call: AbstractCall) -> Value:
    return _handle_zip(call.with_arguments(create_number(), call.get_argument(0) or NONE))


def _copy_iterable(call: AbstractCall) -> Value:
    """Handle `list`, `tqdm` and similar, which yield the items of their argument."""
    iterable = call.get_argument(0) or Container([])
    if isinstance(iterable, Container):
        items = list(iterable.values if iterable.keys is None else iterable.keys)
        return Container(items, has_known_items=iterable.has_known_items, sequence_number=iterable.sequence_number)
    return iterable.copy_with() if isinstance(iterable, AbstractFrame) else iterable


def _handle_sorted(call: AbstractCall) -> Value:
    items = _copy_iterable(call)
    if key_function := call.get_argument("key"):
        compared_values = call.get_argument(0) or NONE
        keys = _compute_keys(call, key_function, compared_values)
        if keys and (keys.kind is ValueKind.SUMMARY or selection.get_metric_scores(keys)):
            return mark_scores_ranked(keys)
    else:
        compared_values = _get_default_keys(items)
    return mark_scores_ranked(compared_values) if selection.get_metric_scores(compared_values) else items


def _get_default_keys(items: Value) -> Value:
    """Return what `items` are ordered by without a key function. For a tuple, that is its first item."""
    if not isinstance(items, Container):
        return items
    return Container([item.values[0] if isinstance(item, Container) and item.values else item for item in items.values])


def _compute_keys(call: AbstractCall, key_function: Value, items: Value) -> AbstractFrame | None:
    call.state.loops.append(get_next_sequence_number())
    keys = [call.call_function(key_function, item) for item in get_iteration_values(items)]
    call.state.loops.pop()
    return extract_frame(Container(keys))


def _handle_extremum(call: AbstractCall) -> Value | None:
    """Handle `max` and `min` of scores, or with a key function. Return None for an ordinary statistic."""
    items, key_function = call.get_argument(0) or NONE, call.get_argument("key")
    has_literal = any(isinstance(node, ast.Constant) for node in call.argument_nodes.values())
    if len(call.args) > 1 and not has_literal:  # As in `best = max(best, score)`.
        selection.emit_running_best(call.state, call.span, selection.get_metric_scores(Container(call.args)))
    if len(call.args) != 1 or not (key_function or selection.get_metric_scores(items)):
        return None
    if keys := (key_function and _compute_keys(call, key_function, items)) or extract_frame(_get_default_keys(items)):
        has_tuples = isinstance(items, Container) and any(isinstance(item, Container) for item in items.values)
        selection.emit_extremum_selection(call, keys, returns_candidate=bool(key_function) or has_tuples)
    return next(reversed(get_iteration_values(items)), NONE)


def _handle_dict(call: AbstractCall) -> Value:
    result = Container([], [])
    source = call.get_argument(0)
    if isinstance(source, AbstractFrame):
        return source.copy_with()
    if isinstance(source, Container):
        pairs = [item.values for item in source.values if isinstance(item, Container) and len(item.values) == 2]
        for key, value in zip(source.keys, source.values, strict=True) if source.keys else pairs:
            result.add_item(value, key)
        result.has_known_items = source.has_known_items
    for name, value in call.keywords.items():  # A keyword overrides an item of the first argument.
        result.add_item(value, Constant(name))
    return result


def _handle_map(call: AbstractCall) -> Value:
    if len(call.args) < 2:
        return AbstractFrame()
    function, iterable = call.args[:2]
    results = Container([], has_known_items=is_unrolled(iterable))
    for item in get_iteration_values(iterable):
        results.add_item(call.call_function(function, item))
    return results if results.has_known_items else extract_frame(results) or results


def _handle_next(call: AbstractCall) -> Value:
    iterator = call.get_argument(0) or NONE
    if isinstance(iterator, AbstractFrame) and iterator.kind in (ValueKind.TABLE, ValueKind.UNKNOWN):
        iterator = splits.read_next_chunk(call, iterator)
    return next(iter(get_iteration_values(iterator)), NONE)


def _convert_scalar(call: AbstractCall) -> Value:
    frame = extract_frame(call.get_argument(0))
    return frame.copy_with() if frame else create_number()


def _create_partial(call: AbstractCall) -> Value:
    return PartialCall(call.get_argument(0) or NONE, call.args[1:], call.keywords)


def _create_named_tuple(call: AbstractCall) -> Value:
    field_names = " ".join(get_strings(call.get_argument(1, "field_names")) or [])
    return UserClass(str(call.get_constant(0)), VariableScope(), [], field_names.replace(",", " ").split())


def _create_namespace(call: AbstractCall) -> Value:
    return UserInstance(UserClass(call.name, VariableScope(), []), VariableScope(dict(call.keywords)))


def _handle_reduce(call: AbstractCall) -> Value:
    function, iterable = call.get_argument(0) or NONE, call.get_argument(1) or NONE
    items = [*call.args[2:], *get_iteration_values(iterable)]
    return reduce(partial(call.call_function, function), items) if items else AbstractFrame()


PACKAGE_INDEPENDENT_HANDLERS: dict[str, Callable[[AbstractCall], Value]] = {
    **dict.fromkeys(["partial", "delayed"], _create_partial),
    **dict.fromkeys(["SimpleNamespace", "Namespace", "Bunch"], _create_namespace),
    **dict.fromkeys(["frozendict", "MappingProxyType", "UserDict", "DatasetDict"], _handle_dict),
    "namedtuple": _create_named_tuple,
}
BUILTIN_HANDLERS: dict[str, Callable[[AbstractCall], Value | None]] = {
    **dict.fromkeys(["list", "tuple", "set", "iter", "reversed", "tqdm", "tqdm_notebook"], _copy_iterable),
    **dict.fromkeys(["dict", "OrderedDict", "defaultdict"], _handle_dict),
    **dict.fromkeys(["print", "display"], lambda call: NONE),
    **dict.fromkeys(["isinstance", "hasattr", "type"], lambda call: create_number()),
    **dict.fromkeys(["int", "float", "str"], _convert_scalar),
    **dict.fromkeys(["range", "xrange", "trange"], _handle_range),
    **dict.fromkeys(["zip", "product"], _handle_zip),
    **dict.fromkeys(["max", "min"], _handle_extremum),
    "enumerate": _handle_enumerate,
    "len": _handle_len,
    "map": _handle_map,
    "next": _handle_next,
    "reduce": _handle_reduce,
    "sorted": _handle_sorted,
}
