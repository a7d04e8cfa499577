"""Lists, dicts and strings: iteration, items and methods."""

from leaktight.linter.domain.conversion import extract_frame, get_strings
from leaktight.linter.domain.frame import AbstractFrame, ColumnSelection, ValueKind, create_number, create_unknown_names
from leaktight.linter.domain.joins import join_elementwise
from leaktight.linter.domain.lineage import LineageFlag
from leaktight.linter.domain.rows import get_next_sequence_number
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import NONE, AbstractEstimator, Constant, Container, SliceValue, Value
from leaktight.linter.handlers import indexing, selection, splits

MAX_UNROLLED_ITERATIONS = 30  # Bounds the work per loop, and covers a typical list of columns or models.
MAX_SPLIT_LENGTH = 2_000  # Characters. A longer string is data, not a list of column names.


def get_iteration_values(iterable: Value) -> list[Value]:
    """Return the values of a loop variable: every item of a short container, or else representatives."""
    if not isinstance(iterable, Container):
        frame = extract_frame(iterable) or AbstractFrame()
        if frame.kind is ValueKind.COLUMN_NAMES:
            frame = frame.with_unknown_selection()
        return [frame.to_loop_item()]
    items = iterable.values if iterable.keys is None else iterable.keys
    if is_unrolled(iterable):
        return list(items)
    if not all(isinstance(item, Constant) for item in items):
        return [_refresh_loop_sequence_number(item) for item in items[:MAX_UNROLLED_ITERATIONS]]
    return [create_unknown_names() if get_strings(Container(items)) else create_number(get_next_sequence_number())]


def is_unrolled(iterable: Value) -> bool:
    """Return whether `get_iteration_values` returns every item of `iterable`."""
    if not isinstance(iterable, Container) or not iterable.has_known_items:
        return False
    return len(iterable.values) <= MAX_UNROLLED_ITERATIONS and not _are_plain_numbers(iterable.keys or iterable.values)


def _are_plain_numbers(items: list[Value]) -> bool:
    """Return whether one unknown number can represent `items`. A negative one matters: as a shift, it reads ahead."""
    numbers = [item.value for item in items if isinstance(item, Constant) and not isinstance(item.value, str)]
    has_negative = any(type(number) is int and number < 0 for number in numbers)
    return bool(items) and len(numbers) == len(items) and not has_negative


def _refresh_loop_sequence_number(item: Value) -> Value:
    if isinstance(item, AbstractFrame) and item.is_loop_item:
        return item.copy_with(loop_sequence_number=get_next_sequence_number())
    return item


def unpack_value(call: AbstractCall, value: Value, target_count: int) -> list[Value]:
    """Return what `target_count` assignment targets receive from `value`."""
    if isinstance(value, Container) and value.has_known_items and len(value.values) == target_count:
        return value.keys or value.values
    frame = extract_frame(value)
    if frame is None:
        return [AbstractFrame() for _ in range(target_count)]
    if frame.kind is ValueKind.SIZE:  # `row_count, column_count = table.shape`.
        return [frame, *(create_number() for _ in range(target_count - 1))]
    if frame.kind is ValueKind.GROUPS:  # `for key, group in groups`.
        return [create_number(), *(frame.copy_with(loop_sequence_number=0) for _ in range(target_count - 1))]
    if frame.is_loop_item or not frame.has_rows or frame.lineage.scores:
        return [frame.with_unknown_selection() for _ in range(target_count)]
    return [call.select_subset(frame, ("unpacked", index)) for index in range(target_count)]


def get_item(call: AbstractCall, container: Container, subscript: indexing.Subscript) -> Value:
    key, items = subscript.selectors[0], container.values
    if container.keys is not None and key in container.keys:
        return items[container.keys.index(key)]
    if container.keys is None and container.has_known_items and len(subscript.selectors) == 1:
        if (index := _get_constant_index(container, key)) is not None:
            return items[index]
        if isinstance(key, SliceValue) and (constant_slice := _get_constant_slice(key)):
            return Container(items[constant_slice])
    if items and not isinstance(items[-1], AbstractFrame | Constant):
        if isinstance(key, SliceValue):
            return Container(list(items), has_known_items=False)
        key_frame = extract_frame(key)
        if container.keys is not None or not key_frame or key_frame.kind < ValueKind.ROW_INDICES:
            return items[-1]
    if (frame := extract_frame(container)) is None:
        return _get_unknown_constant(container, key)
    if container.keys is not None and frame.has_rows:
        return call.select_subset(frame, subscript.key)
    return indexing.read_subscript(call, frame, subscript)


def _get_constant_index(container: Container, key: Value) -> int | None:
    index, length = key.value if isinstance(key, Constant) else None, len(container.values)
    return index if isinstance(index, int) and -length <= index < length else None


def _get_unknown_constant(constants: Container, key: Value) -> Value:
    """Return `constants[key]` for an unknown `key`. If `key` is data, the result is a function of it."""
    frame = extract_frame(key)
    if frame and frame.kind >= ValueKind.SUMMARY and (constants.keys or not frame.has_rows):
        return frame.with_flag(LineageFlag.COARSENED)
    return create_unknown_names() if constants.values and get_strings(constants) else AbstractFrame()


def _get_constant_slice(key: SliceValue) -> slice | None:
    bounds = key.lower or NONE, key.upper or NONE, key.step or NONE
    numbers = [bound.value for bound in bounds if isinstance(bound, Constant) and isinstance(bound.value, int | None)]
    return slice(*numbers) if len(numbers) == len(bounds) and key.step != Constant(0) else None


def set_item(call: AbstractCall, container: Container, key: Value, value: Value) -> None:
    value = call.state.apply_conditions(value)
    is_known_sequence = container.keys is None and container.has_known_items
    if is_known_sequence and (index := _get_constant_index(container, key)) is not None:
        container.values[index] = value
    else:
        container.add_item(value, key)
        container.has_known_items &= container.keys is not None and isinstance(key, Constant)


def call_container_method(call: AbstractCall, container: Container) -> Value:
    key = call.get_argument(0)
    match call.name:
        case "append" | "add" | "insert" | "extend" | "update" | "setdefault" if call.args:
            _add_items(call, container)
            return call.args[-1] if call.name == "setdefault" else NONE
        case "remove":
            if container.keys is None:
                _remove_item(call, container, key or NONE)
            return NONE
        case "get" | "pop":
            item = get_item(call, container, indexing.Subscript([key or Constant(-1)], key or NONE))
            container.has_known_items &= call.name == "get"
            return item
        case "sort":
            container.values = [mark_scores_ranked(item) for item in container.values]
        case "items" if container.keys is not None:
            pairs = zip(container.keys, container.values, strict=True)
            return Container([Container(list(pair)) for pair in pairs], has_known_items=container.has_known_items)
        case "keys" | "values":
            items = container.keys if call.name == "keys" and container.keys else container.values
            return Container(list(items), has_known_items=container.has_known_items)
        case "copy":
            return container.copy_items()
    return join_elementwise(call.operands) if call.operands else create_number()


def _add_items(call: AbstractCall, container: Container) -> None:
    argument = call.args[-1]
    items = [(call.args[0], argument)]
    if call.name in ("extend", "update") and isinstance(argument, Container):
        items = list(zip(argument.keys or [NONE] * len(argument.values), argument.values, strict=True))
        container.has_known_items &= argument.has_known_items
    elif call.name in ("extend", "update"):
        container.has_known_items = False
    elif call.state.loops:
        container.has_known_items &= isinstance(argument, Constant | AbstractEstimator)
    for key, value in items:
        container.add_item(call.to_collection_item(splits.mark_augmentation(call, container, value)), key)


def _remove_item(call: AbstractCall, container: Container, item: Value) -> None:
    if item in container.values and not any(call.state.conditions):
        container.values.remove(item)
    else:  # What remains depends on the steps that chose `item`, so the container keeps them.
        container.add_item(call.state.apply_conditions(item))
        container.has_known_items = False


def mark_scores_ranked(value: Value) -> Value:
    frame = extract_frame(value)
    return frame.with_flag(LineageFlag.RANKED) if frame and selection.get_metric_scores(frame) else value


def call_string_method(call: AbstractCall, text: str) -> Value:
    constants = [argument.value for argument in call.args if isinstance(argument, Constant)]
    if call.name == "split" and len(constants) == len(call.args) and len(text) < MAX_SPLIT_LENGTH:
        separator = constants[0] if constants and isinstance(constants[0], str) else None
        return Container([Constant(word) for word in text.split(separator or None)])
    return format_string(call.operands)


def format_string(fields: list[AbstractFrame]) -> AbstractFrame:
    """Return a string that interpolates `fields`. If none of them is data, assume that it is a column name."""
    if not any(field.kind >= ValueKind.SUMMARY for field in fields):
        return create_unknown_names().with_flag(LineageFlag.DERIVED_NAME)
    text = join_elementwise(fields)
    # A template uses only some columns of a row.
    return text.copy_with(selection=ColumnSelection.ALL if text.column_name is not None else ColumnSelection.UNKNOWN)
