"""Bind the capture variables of a `match` statement's patterns."""

import ast

from leaktight.linter.domain.frame import AbstractFrame
from leaktight.linter.domain.values import Container, Value
from leaktight.linter.interpreter import attributes, containers
from leaktight.linter.interpreter.context import ExecutionContext
from leaktight.linter.interpreter.expressions import evaluate_expression


def bind_pattern(context: ExecutionContext, pattern: ast.pattern, subject: Value) -> None:
    """Assume that `pattern` matches `subject`. A capture that cannot be resolved is unknown."""
    call = context.create_call(ast.copy_location(ast.Constant(None), pattern))
    children: list[tuple[ast.pattern, Value]] = []
    match pattern:
        case ast.MatchAs(child, name):
            if name:
                context.bind_variable(name, subject)
            children = [(child, subject)] if child else []
        case ast.MatchStar(str(name)):
            context.bind_variable(name, Container([subject], has_known_items=False))
        case ast.MatchOr(alternatives):
            children = [(child, subject) for child in alternatives]
        case ast.MatchSequence(elements):
            values = containers.unpack_value(call, subject, len(elements))
            children = list(zip(elements, values, strict=True))
        case ast.MatchMapping(keys, elements, rest):
            values = [_get_value(subject, evaluate_expression(context, key)) for key in keys]
            children = list(zip(elements, values, strict=True))
            if rest:
                context.bind_variable(rest, subject)
        case ast.MatchClass(_, positional, names, elements):
            values = [attributes.get_attribute(call, subject, name) for name in names]
            children = [(child, AbstractFrame()) for child in positional]
            children += zip(elements, values, strict=True)
    for child_pattern, value in children:
        bind_pattern(context, child_pattern, value)


def _get_value(mapping: Value, key: Value) -> Value:
    if isinstance(mapping, Container) and mapping.keys and key in mapping.keys:
        return mapping.values[mapping.keys.index(key)]
    return AbstractFrame()
