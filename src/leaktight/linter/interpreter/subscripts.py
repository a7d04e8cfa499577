"""Reading and writing a subscript of any value."""

import ast

from leaktight.linter.domain.conversion import extract_frame, extract_frames
from leaktight.linter.domain.frame import AbstractFrame
from leaktight.linter.domain.joins import concat_columns, concat_rows
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import AbstractEstimator, Constant, Container, ImportedName, Value
from leaktight.linter.handlers import assignment, estimators, indexing
from leaktight.linter.handlers.indexing import Subscript
from leaktight.linter.interpreter import containers
from leaktight.linter.interpreter.context import ExecutionContext


def build_subscript(
    context: ExecutionContext, node: ast.expr, selectors: list[Value], *, is_row_indexer: bool
) -> Subscript:
    """Return the subscript of `selectors`. `node` is the syntax of the first selector."""
    selector = selectors[0]
    is_equality_test = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq)
    may_select_class = is_equality_test or isinstance(node, ast.Name)
    class_columns = selector.column_names if isinstance(selector, AbstractFrame) and may_select_class else frozenset()
    if isinstance(selector, Constant) or isinstance(node, ast.Name):
        return Subscript(selectors, selector, is_row_indexer, class_columns)
    # The same source text over the same variable values selects the same rows.
    names = [child.id for child in ast.walk(node) if isinstance(child, ast.Name)]
    key = context.source_unit.get_source_text(node), *map(context.find_variable, names)
    return Subscript(selectors, key, is_row_indexer, class_columns)


def read_item(call: AbstractCall, owner: Value, subscript: Subscript) -> Value:
    if isinstance(owner, Container):
        return containers.get_item(call, owner, subscript)
    if isinstance(owner, ImportedName):  # `np.r_[a, b]` and `np.c_[a, b]`.
        tables = extract_frames(subscript.selectors)
        concatenate = concat_rows if owner.path.endswith(".r_") else concat_columns
        return concatenate(tables) if tables else AbstractFrame()
    if isinstance(owner, AbstractEstimator):
        return estimators.slice_pipeline(owner, subscript.selectors[0])
    frame = extract_frame(owner)
    return indexing.read_subscript(call, frame, subscript) if frame else AbstractFrame()


def write_item(call: AbstractCall, owner: Value, subscript: Subscript, value: Value) -> None:
    if isinstance(owner, Container):
        containers.set_item(call, owner, subscript.selectors[0], value)
    elif isinstance(owner, AbstractFrame):
        assignment.write_subscript(call, owner, subscript, value)
