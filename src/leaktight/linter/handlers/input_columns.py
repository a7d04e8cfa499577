"""Estimators that read only some columns of their input."""

import ast
import re

from leaktight.dataflow.semantics.estimators import EstimatorRole
from leaktight.linter.domain.conversion import get_strings
from leaktight.linter.domain.frame import AbstractFrame
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import AbstractEstimator, Constant, Container, UserInstance
from leaktight.linter.handlers import indexing


def infer_input_columns(call: AbstractCall, estimator: AbstractEstimator) -> list[str] | None:
    """Return the columns that `estimator` reads, or None unless its constructor `call` lists all of them."""
    if estimator.package == "statsmodels":
        terms = str(call.get_constant(0, "formula")).partition("~")[2]
        return None if "Q(" in terms else re.findall(r"\w+", terms) or None  # `Q()` quotes an arbitrary name.
    if estimator.name in ("ColumnTransformer", "make_column_transformer"):
        return _get_transformer_columns(call)
    first_member = next(iter(estimator.nested_estimators), None)
    is_wrapper = estimator.role is EstimatorRole.SEARCH or estimator.name in ("Pipeline", "make_pipeline")
    return first_member.input_columns if is_wrapper and isinstance(first_member, AbstractEstimator) else None


def _get_transformer_columns(call: AbstractCall) -> list[str] | None:
    entries = call.get_argument(0, "transformers") if call.name == "ColumnTransformer" else Container(call.args)
    keeps_remainder = call.get_argument("remainder") not in (None, Constant("drop"))
    if keeps_remainder or not isinstance(entries, Container) or not entries.has_known_items:
        return None
    columns: list[str] = []
    for entry in entries.values:
        if not (isinstance(entry, Container) and entry.values and (names := get_strings(entry.values[-1]))):
            return None
        if Constant("drop") not in entry.values[:-1]:
            columns += names
    return columns or None


def get_column_subscript(call: AbstractCall, features: AbstractFrame) -> str:
    """Return the `[["age"]]` of `scaler.fit(df[["age"]])`, or "" if the argument selects no columns."""
    node = call.argument_nodes.get(0)
    if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
        selects_columns = features.other_columns is None or features.has_unknown_selection
        if selects_columns and not isinstance(node.slice, ast.Slice):
            return call.source_unit.get_source_text(node).removeprefix(node.value.id)
    return ""


def select_input_columns(estimator: AbstractEstimator, table: AbstractFrame) -> AbstractFrame:
    if estimator.input_columns is None:
        return table
    return indexing.select_columns(table.copy_with(), Container([Constant(name) for name in estimator.input_columns]))


def can_drop_columns(model: AbstractEstimator | UserInstance) -> bool:
    """Return whether `model` may ignore an unknown subset of its input columns."""
    if isinstance(model, UserInstance) or model.role is None or model.package == "pyspark":
        return True
    if model.input_columns is not None:
        return False
    if "column" in model.name.lower() or model.name in ("DataFrameMapper", "FunctionTransformer"):
        return True
    is_wrapper = model.role in (EstimatorRole.PIPELINE, EstimatorRole.SEARCH)
    return is_wrapper and any(map(can_drop_columns, model.nested_estimators))
