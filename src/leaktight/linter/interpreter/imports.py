"""Import statements.

A user's module is read only when a name from it is first used. Otherwise, linting each file of a large project would
read all the others.
"""

import ast
from functools import partial

from leaktight.linter.domain.values import ImportedName, LazyImport, Value, VariableScope
from leaktight.linter.interpreter.context import ExecutionContext


def import_modules(context: ExecutionContext, node: ast.Import) -> None:
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        previous_import = context.scope.variables.get(name)  # As in `import a.b`, followed by `import a.c`.
        context.bind_variable(name, LazyImport(partial(_load_module, context, alias, previous_import)))


def _load_module(context: ExecutionContext, alias: ast.alias, previous_import: Value | None) -> Value:
    path = alias.name if alias.asname else alias.name.partition(".")[0]
    module = context.session.find_module(path, 0, context.source_unit)
    if module and path != alias.name:
        _attach_submodules(context, module, alias.name)
    if module and isinstance(previous_import, LazyImport):
        previous_import.resolve_value()
    return module or ImportedName(path)


def _attach_submodules(context: ExecutionContext, package: VariableScope, dotted_name: str) -> None:
    path, *submodule_names = dotted_name.split(".")
    for name in submodule_names:
        path = f"{path}.{name}"
        module = context.session.find_module(path, 0, context.source_unit) or VariableScope()
        package.variables[name] = module
        package = module


def import_names(context: ExecutionContext, node: ast.ImportFrom) -> None:
    for alias in node.names:
        if alias.name != "*":
            member = LazyImport(partial(_load_member, context, node, alias.name))
            context.bind_variable(alias.asname or alias.name, member)
        elif module := context.session.find_module(node.module or "", node.level, context.source_unit):
            context.scope.variables |= {name: value for name, value in module.variables.items() if name[0] != "_"}


def _load_member(context: ExecutionContext, node: ast.ImportFrom, name: str) -> Value:
    module_path = node.module or ""
    member_path = f"{module_path}.{name}".lstrip(".")
    module = context.session.find_module(module_path, node.level, context.source_unit)
    if module is None:
        return ImportedName(member_path)
    member = module.get_variable(name) or context.session.find_module(member_path, node.level, context.source_unit)
    return member or ImportedName(member_path)
