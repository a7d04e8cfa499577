"""Conversions of any abstract value to strings or to a frame, and the merging of two values."""

from collections.abc import Iterable

from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_number, create_synthetic_table
from leaktight.linter.domain.joins import concat_rows, join_elementwise
from leaktight.linter.domain.lineage import EMPTY_LINEAGE, Lineage
from leaktight.linter.domain.values import MAX_ITEM_COUNT, Constant, Container, UserInstance, Value

MAX_CONTAINER_DEPTH = 4  # Levels of nesting that are flattened. A container may contain itself.


def get_strings(value: Value | None) -> list[str] | None:
    """Return the strings that `value` is or contains (a dict's keys), or None unless all of them are known."""
    if isinstance(value, Container) and not value.has_known_items:
        return None
    items = (value.keys or value.values) if isinstance(value, Container) else [value]
    strings = [item.value for item in items if isinstance(item, Constant) and isinstance(item.value, str)]
    return strings if len(strings) == len(items) else None


def get_named_items(value: Value | None) -> list[tuple[str, Value]]:
    """Return the items of a dict whose keys are all known strings. The list is empty for any other `value`."""
    if isinstance(value, Container) and value.keys and (names := get_strings(value)):
        return list(zip(names, value.values, strict=True))
    return []


def flatten_values(values: Iterable[Value], max_depth: int = MAX_CONTAINER_DEPTH) -> list[Value]:
    """Return `values` with each container replaced by its items, recursively."""
    leaves: list[Value] = []
    for value in values:
        if not isinstance(value, Container):
            leaves.append(value)
        elif max_depth and len(leaves) < MAX_ITEM_COUNT:
            leaves += flatten_values(value.values, max_depth - 1)
    return leaves


def extract_frames(values: Iterable[Value]) -> list[AbstractFrame]:
    """Return the frame of each of `values` that has one."""
    return [frame for value in values if (frame := extract_frame(value))]


def extract_frame(value: Value | None) -> AbstractFrame | None:
    """Return the frame that `value` is or contains. A list of rows is a table, and so is a user's `Dataset`."""
    if isinstance(value, AbstractFrame):
        return value
    if isinstance(value, UserInstance):
        members = value.scope.variables.values()
        tables = [member for member in members if isinstance(member, AbstractFrame) and member.has_rows]
        return join_elementwise(tables) if tables else None
    if not isinstance(value, Container):
        return None
    frames = [item for item in flatten_values(value.values) if isinstance(item, AbstractFrame)]
    if not frames:
        return None
    result = concat_rows(frames)
    if result.kind is ValueKind.SUMMARY or result.lineage.scores:
        result = _build_results_table(value) or result
    if result.loop_sequence_number > value.sequence_number:  # The container collects every iteration of the loop.
        result.loop_sequence_number = 0
    return result


def _build_results_table(records: Container) -> AbstractFrame | None:
    """Return a list of dicts of scalars, such as scores, as a summary with one column per key."""
    columns: dict[str, Lineage] = {}
    for record in records.values:
        if not (items := get_named_items(record)):
            return None
        for name, value in items:
            if isinstance(value, Container) or (isinstance(value, AbstractFrame) and value.kind > ValueKind.UNKNOWN):
                return None
            lineage = value.lineage if isinstance(value, AbstractFrame) else EMPTY_LINEAGE
            columns[name] = columns.get(name, lineage).merge_with(lineage)
    return AbstractFrame(kind=ValueKind.SUMMARY, columns=columns, other_columns=None)


def as_table(value: Value | None) -> AbstractFrame:
    """Return `value` as a table. The input of a model or a split is one, whatever else is known about it."""
    frame = extract_frame(value)
    if frame is None and isinstance(value, Container):
        frame = value.literal_table = value.literal_table or create_synthetic_table()
    if frame is None or frame.kind < ValueKind.SUMMARY:
        return AbstractFrame(kind=ValueKind.TABLE)
    return frame if frame.kind is ValueKind.TABLE else frame.to_table()


def merge_branch_values(first: Value, second: Value) -> Value:
    """Return a variable's value after two branches. A frame has the steps of both, on the narrower rows."""
    if first == second:
        return first
    if isinstance(first, AbstractFrame) and isinstance(second, AbstractFrame):
        is_first_narrower = second.rows.contains_all(first.rows) and first.rows != second.rows
        if is_first_narrower or first.rows.has_overlap(second.rows) or not first.has_rows:
            return join_elementwise([first, second] if is_first_narrower else [second, first])
        return second if second.kind >= first.kind else first
    if isinstance(first, Container) and isinstance(second, Container):
        is_flat = not any(isinstance(item, Container) for item in first.values)
        if is_flat and first.keys is None and len(first.values) == len(second.values):
            items = list(map(merge_branch_values, first.values, second.values, strict=False))
            return Container(items, has_known_items=second.has_known_items)
    if isinstance(first, Constant) and isinstance(second, Constant):
        return create_number()
    return first if isinstance(second, Constant) else second
