"""Statistics computed by hand. Each is a step that was fitted on its rows."""

import ast
from collections.abc import Iterator

from leaktight.dataflow import ExplorationEvent, LineageStep, TransformFitEvent, TransformKind
from leaktight.dataflow.semantics import CallForm, Effect, arguments, get_effect, split_names
from leaktight.dataflow.semantics.calls import FITTED_KINDS
from leaktight.linter.domain.conversion import flatten_values, get_strings
from leaktight.linter.domain.frame import AbstractFrame, ValueKind, create_number, create_summary
from leaktight.linter.domain.joins import join_elementwise
from leaktight.linter.domain.lineage import Lineage, LineageFlag
from leaktight.linter.domain.state import RECEIVER_POSITION, AbstractCall
from leaktight.linter.domain.values import Constant, Container
from leaktight.linter.handlers import scoring, selection

_EFFECTS_WITHOUT_POSITIONAL_AXIS = {Effect.ASSOCIATION, Effect.DECOMPOSE, Effect.NORM}
STATISTIC_EFFECTS = {Effect.STATISTIC, Effect.EXTREMUM, Effect.ARG_EXTREMUM, *_EFFECTS_WITHOUT_POSITIONAL_AXIS}
FITTING_EFFECTS = {Effect.SCALE, Effect.QUANTILE_BIN, Effect.RANK_TRANSFORM}  # These fit whatever their arguments are.
_GROUP_ONLY_STATISTICS = split_names("size first last len")
_QUANTILES = split_names("quantile percentile nanpercentile nanquantile")  # Their `axis` follows the quantile.
_ROW_AXES = (None, 0, "index", "rows")


def is_statistic(name: str, frame: AbstractFrame) -> bool:
    is_group_statistic = frame.kind is ValueKind.GROUPS and name in _GROUP_ONLY_STATISTICS
    return is_group_statistic or get_effect(name, CallForm.METHOD) in STATISTIC_EFFECTS


def is_row_wise(call: AbstractCall, axis_position: int | None = None) -> bool:
    """Return whether the `axis` of `call` is other than 0. It may also be passed at `axis_position`."""
    axis = call.get_argument(arguments.AXIS)
    if axis is None and axis_position is not None and type(call.get_constant(axis_position)) is int:
        axis = call.get_argument(axis_position)
    if isinstance(axis, Container):
        return Constant(0) not in axis.values
    return isinstance(axis, Constant) and axis.value not in _ROW_AXES


def handle_statistic(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    """Handle a reduction of `frame`, such as `mean`."""
    lineage, effect = frame.lineage, get_effect(call.name, CallForm.METHOD)
    if lineage.has_flag(LineageFlag.ERRORS):
        return scoring.emit_metric(call, lineage)
    if effect in (Effect.EXTREMUM, Effect.ARG_EXTREMUM):
        selection.emit_extremum_selection(call, frame)
    axis_position = None
    if effect not in _EFFECTS_WITHOUT_POSITIONAL_AXIS and call.package != "builtins":
        axis_position = 1 if call.name in _QUANTILES else 0
    is_across_rows = not is_row_wise(call, axis_position)
    if _has_one_row_per_group(frame) and is_across_rows and effect in (Effect.STATISTIC, Effect.EXTREMUM):
        return frame.with_steps({create_manual_fit(call, frame, TransformKind.STATISTIC)})
    if not is_across_rows or not frame.has_rows or frame.is_loop_item:
        is_column = frame.column_name is not None
        return frame.copy_with() if is_column else frame.to_series(lineage._replace(sole_origin_column=None))
    if lineage.scores or lineage.has_flag(LineageFlag.NULL_MASK | LineageFlag.DATE):
        return create_summary(scores=lineage.scores)
    if frame.kind is ValueKind.ROW_INDICES:
        return create_number()
    if any(partition.is_moving for partition in frame.rows.partitions):  # A rolling window, written as a loop.
        lagged = lineage.detach_from_row().with_flag(LineageFlag.LAGGED)
        return AbstractFrame(kind=ValueKind.SUMMARY, other_columns=lagged)
    return _handle_association(call, frame) if effect is Effect.ASSOCIATION else _summarize_columns(call, frame)


def _summarize_columns(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    step = create_manual_fit(call, frame, _get_statistic_kind(call, frame))
    if frame.kind is ValueKind.GROUPS:
        step.columns = step.columns or frozenset(_iter_named_columns(call))
        if (class_partition := frame.rows.class_partition) and call.name in ("size", "count"):
            step.columns |= class_partition.class_columns  # Counting one class per level sums its labels.
    if call.name == "agg" and call.keywords and not call.args:  # Named aggregation.
        columns = dict.fromkeys(call.keywords, Lineage(frozenset({step})))
        return AbstractFrame(kind=ValueKind.SUMMARY, columns=columns, other_columns=None)
    summary = frame.map_lineage(lambda lineage: Lineage(lineage.steps | {step}))
    return AbstractFrame(kind=ValueKind.SUMMARY, columns=summary.columns, other_columns=summary.other_columns)


def _has_one_row_per_group(frame: AbstractFrame) -> bool:
    """Return whether `frame` is a group summary, such as one row per customer, which may itself be split and fitted."""
    fits = frame.lineage.transform_fits
    return not frame.has_rows and any(step.kind is TransformKind.GROUP_STATISTIC for step in fits)


def _get_statistic_kind(call: AbstractCall, frame: AbstractFrame) -> TransformKind:
    class_partition = frame.rows.class_partition
    if frame.kind is ValueKind.GROUPS or (class_partition and not class_partition.class_columns & frame.column_names):
        return TransformKind.GROUP_STATISTIC
    is_decomposition = get_effect(call.name, CallForm.METHOD) is Effect.DECOMPOSE
    return TransformKind.PROJECTION if is_decomposition else TransformKind.STATISTIC


def aggregate_by_group(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    """Return a sum or a count of `frame` for each value of an unknown key."""
    groups = frame.copy_with(kind=ValueKind.GROUPS, loop_sequence_number=0)
    return handle_statistic(call.with_arguments(name="sum"), groups)


def _iter_named_columns(call: AbstractCall) -> Iterator[str]:
    """Yield the columns that the arguments of `agg` or `mean` name: dict keys, or the first item of a tuple."""
    for value in call.argument_values:
        names = (value.keys or value.values[:1]) if isinstance(value, Container) else [value]
        yield from (str(name.value) for name in flatten_values(names) if isinstance(name, Constant))


def _handle_association(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    name_sets = [operand.column_names for operand in (frame, *call.operands) if operand.has_rows]
    columns = frozenset().union(*name_sets) if all(name_sets) else None
    call.state.events.append(ExplorationEvent(call.span, frame.rows, columns))
    return create_summary(steps=[create_manual_fit(call, frame, TransformKind.SELECTION)])


def create_manual_fit(call: AbstractCall, frame: AbstractFrame, kind: TransformKind) -> TransformFitEvent:
    """Return the step that `call` fits on the rows of `frame`."""
    step = TransformFitEvent(call.span, kind, frame.rows, call.source_text, is_manual=True, columns=frame.column_names)
    if not call.state.expression_frame:  # A Polars or Spark expression starts with a module name, not a table name.
        step.table_name = _find_root_variable(call.argument_nodes.get(RECEIVER_POSITION) or call.node)
    if frame.kind is ValueKind.GROUPS:
        call.state.group_keys[step] = frame.group_keys
        step.group_keys = tuple(frame.group_keys)
    elif kind is TransformKind.GROUP_STATISTIC and frame.rows.class_partition:
        step.group_keys = tuple(frame.rows.class_partition.class_columns)
    return step


def _find_root_variable(node: ast.expr) -> str | None:
    """Return the variable that an expression starts with: `df` for `df["age"].mean()`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def handle_fitting_function(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    """Handle a call whose effect is in `FITTED_KINDS`, such as `zscore`."""
    effect = get_effect(call.name, CallForm.FUNCTION)
    assert effect is not None
    return fit_and_transform(call, frame, FITTED_KINDS[effect])


def fit_and_transform(call: AbstractCall, frame: AbstractFrame, kind: TransformKind) -> AbstractFrame:
    """Return `frame` transformed by a step of `kind` that is fitted on its own rows."""
    if frame.is_loop_item or not frame.has_rows or is_row_wise(call) or frame.lineage.scores:
        return frame.copy_with()
    return join_elementwise([frame.to_table(), *call.operands]).with_steps({create_manual_fit(call, frame, kind)})


def reclassify_statistics(steps: frozenset[LineageStep], kind: TransformKind) -> frozenset[LineageStep]:
    """Set the `kind` of each manual statistic in `steps`, and return `steps`.

    Only its use shows whether a mean is an imputation value, part of a scale or an outlier threshold.
    """
    for step in steps:
        if isinstance(step, TransformFitEvent) and step.kind is TransformKind.STATISTIC and step.is_manual:
            step.kind = kind
    return steps


def set_summarized_columns(summary: AbstractFrame, names: list[str]) -> None:
    """Record that `summary` is of columns `names`, which `groupby(...).mean()["y"]` shows only afterwards."""
    for step in summary.lineage.transform_fits:
        if step.is_manual and not step.columns:
            step.columns = frozenset(names)


def handle_over(call: AbstractCall, frame: AbstractFrame) -> AbstractFrame:
    """Handle Polars' and Spark's `over`, which turns the preceding statistic into a group statistic."""
    if frame.kind is ValueKind.SUMMARY:
        for step in frame.lineage.transform_fits:
            if step.kind is TransformKind.STATISTIC:
                step.kind, step.name = TransformKind.GROUP_STATISTIC, call.source_text
                step.group_keys = tuple(name for keys in call.argument_values for name in get_strings(keys) or ())
    return frame
