"""Reading and setting attributes."""

import ast

from leaktight.linter.domain.conversion import extract_frame
from leaktight.linter.domain.frame import AbstractFrame, ValueKind
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import (
    NONE,
    AbstractEstimator,
    BoundMethod,
    Constant,
    Container,
    ImportedName,
    UserClass,
    UserFunction,
    UserInstance,
    Value,
    VariableScope,
)
from leaktight.linter.handlers import assignment, estimators, frames, indexing, reshaping, windows
from leaktight.linter.interpreter.context import ExecutionContext

MAX_ANCESTOR_COUNT = 20  # Bounds the search: repeated base classes are not merged, so they can multiply.


def _list_ancestors(user_class: UserClass) -> list[Value]:
    """Return `user_class` and its base classes, breadth first."""
    ancestors: list[Value] = [user_class]
    for ancestor in ancestors:
        if isinstance(ancestor, UserClass) and len(ancestors) < MAX_ANCESTOR_COUNT:
            ancestors += ancestor.bases
    return ancestors


def _find_class_member(classes: list[Value], name: str) -> Value | None:
    owners = (owner for owner in classes if isinstance(owner, UserClass) and name in owner.scope.variables)
    return next((owner.scope.get_variable(name) for owner in owners), None)


def get_super_member(context: ExecutionContext, name: str) -> Value:
    """Return `super().name` in the current method."""
    method = context.function
    if method and method.owner and method.node.args.args:
        member = _find_class_member(_list_ancestors(method.owner)[1:], name)
        if isinstance(member, UserFunction):
            return BoundMethod(context.resolve_name(method.node.args.args[0].arg), member)
    return BoundMethod(NONE, name)


def _has_decorator(function: UserFunction | str, name: str) -> bool:
    decorators = () if isinstance(function, str) else getattr(function.node, "decorator_list", ())
    return any(isinstance(decorator, ast.Name) and decorator.id == name for decorator in decorators)


def find_user_member(owner: Value, name: str) -> Value | None:
    """Return attribute `name` of `owner` if the user's code defines it. A method is returned bound."""
    if isinstance(owner, VariableScope):
        return owner.get_variable(name)
    if isinstance(owner, UserInstance) and name in owner.scope.variables:
        return owner.scope.variables[name]
    if not isinstance(owner, UserInstance | UserClass):
        return None
    user_class = owner.user_class if isinstance(owner, UserInstance) else owner
    member = _find_class_member(_list_ancestors(user_class), name)
    if not isinstance(member, UserFunction) or _has_decorator(member, "staticmethod"):
        return member
    if _has_decorator(member, "classmethod"):
        return BoundMethod(user_class, member)
    return BoundMethod(owner, member) if isinstance(owner, UserInstance) else member


def get_attribute(call: AbstractCall, owner: Value, name: str) -> Value:
    if isinstance(owner, ImportedName):
        return ImportedName(f"{owner.path}.{name}")
    if isinstance(owner, AbstractEstimator):
        return estimators.get_estimator_attribute(call, owner, name)
    if member := find_user_member(owner, name):
        is_property = isinstance(member, BoundMethod) and _has_decorator(member.function, "property")
        return call.call_function(member) if is_property else member
    if isinstance(owner, UserInstance):
        return owner.scope.variables.setdefault(name, AbstractFrame())
    if isinstance(owner, Container) and name == "get":
        return BoundMethod(owner, name)
    frame = extract_frame(owner)
    return frames.get_frame_attribute(call, frame, name) if frame else AbstractFrame()


def set_attribute(call: AbstractCall, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, UserInstance | UserClass):
        owner.scope.variables[name] = value
    elif isinstance(owner, VariableScope):
        owner.variables[name] = value
    elif isinstance(owner, AbstractFrame) and owner.kind >= ValueKind.SUMMARY:
        if name == "columns":
            renamed = reshaping.discard_column_names(owner)
            owner.update_from(renamed)
            owner.source_columns = renamed.source_columns
        elif name == "index":
            windows.mark_date_index(owner, value)
        elif name != "name":
            assignment.write_subscript(call, owner, indexing.Subscript([Constant(name)], name), value)
