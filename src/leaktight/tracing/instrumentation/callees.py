"""Resolve the function of a call without running any descriptor or `__getattr__`."""

from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from leaktight.tracing.instrumentation.source import is_user_file

# Types of library callables that have a `__name__`, like functions.
_FUNCTION_LIKE_TYPES = {"ufunc", "_ArrayFunctionDispatcher", "cython_function_or_method"}


@dataclass(frozen=True, slots=True)
class Callee:
    """The target of a call. `receiver` is the instance of a method, and None for a function or a class."""

    name: str
    package: str
    function: Any
    receiver: Any = None

    @property
    def is_user_code(self) -> bool:
        return is_user_function(self.function)


def is_user_function(value: object) -> bool:
    return type(value) is FunctionType and is_user_file(value.__code__.co_filename)


def get_package(value: object) -> str:
    """Return the top-level package that defines the type of `value`."""
    return str(type(value).__module__).partition(".")[0]


def get_class_attribute(instance: Any, name: str) -> Any:
    """Return the unbound attribute `name` from the MRO of `instance`, or None."""
    classes = type(instance).__mro__
    if type(instance) is super:
        classes = instance.__self_class__.__mro__  # type: ignore[attr-defined]
        classes = classes[classes.index(instance.__thisclass__) + 1 :]  # type: ignore[attr-defined]
    return next((vars(base)[name] for base in classes if name in vars(base)), None)


def resolve_callee(owner: Any, attribute: str) -> Callee:
    """Return the callee of `owner.attribute(...)`, or of `owner(...)` if `attribute` is empty."""
    if not attribute:
        return _resolve_callable(owner)
    is_namespace = issubclass(type(owner), ModuleType | type)
    function = vars(owner).get(attribute) if is_namespace else get_class_attribute(owner, attribute)
    if type(function) in (staticmethod, classmethod):
        function = function.__func__
    if not is_namespace:
        receiver = owner.__self__ if type(owner) is super else owner  # type: ignore[attr-defined]
        return Callee(attribute, get_package(receiver), function, receiver)
    if _is_bound_method(function):
        return _resolve_callable(function)
    module_name = owner.__module__ if isinstance(owner, type) else owner.__name__
    return Callee(attribute, module_name.partition(".")[0], function)


def _resolve_callable(function: Any) -> Callee:
    function_type = type(function)
    if _is_bound_method(function):
        receiver, name = function.__self__, getattr(function, "__name__", "")
        return Callee(name, get_package(receiver), getattr(function, "__func__", None), receiver)
    is_named = issubclass(function_type, FunctionType | BuiltinFunctionType | type)
    if is_named or function_type.__name__ in _FUNCTION_LIKE_TYPES:
        module_name = getattr(function, "__module__", None) or function_type.__module__
        return Callee(function.__name__, module_name.partition(".")[0], function)
    return Callee("__call__", get_package(function), get_class_attribute(function, "__call__"), function)


def _is_bound_method(function: Any) -> bool:
    if type(function) is BuiltinFunctionType:
        return not isinstance(function.__self__, ModuleType | None)
    return type(function) is MethodType
