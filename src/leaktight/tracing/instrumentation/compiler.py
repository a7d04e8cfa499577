"""Compile instrumented code, and switch functions between their instrumented and original code."""

import ast
import gc
import linecache
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from leaktight.tracing.instrumentation.hooks import HotPathGuard, OperationHook
from leaktight.tracing.instrumentation.source import ByteRange, SourceText
from leaktight.tracing.instrumentation.statement_rewriter import StatementRewriter

TreeCompiler = Callable[[Any], CodeType]


def instrument_file(original_code: CodeType, display_path: str) -> CodeType:
    """Return the instrumented code of the module whose code is `original_code`."""
    filename = original_code.co_filename
    text = decode_source(Path(filename).read_bytes())
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    source = SourceText(display_path, text.split("\n"))
    return instrument_tree(tree, original_code, source, _create_compiler(filename))


def instrument_tree(tree: ast.AST, original_code: CodeType, source: SourceText, compiler: TreeCompiler) -> CodeType:
    """Return the instrumented code of `tree`.

    `original_code` is `compiler(tree)`. Compiling it has already emitted any warnings, so none is repeated.
    """
    rewriter = StatementRewriter(source)
    with warnings.catch_warnings(action="ignore"):
        code = compiler(ast.fix_missing_locations(rewriter.visit(tree)))
    originals: dict[tuple[str, int], list[CodeType]] = {}
    for nested_code in iter_nested_code(original_code):
        originals.setdefault((nested_code.co_name, nested_code.co_firstlineno), []).append(nested_code)
    for guard, name, line, byte_range in rewriter.functions:
        candidates = originals.get((name, line), [])
        guard.original_code = min(candidates, key=partial(_compute_column_distance, byte_range), default=None)
    return _insert_hooks(code, rewriter.hooks)


def _create_compiler(filename: str) -> TreeCompiler:
    return partial(compile, filename=filename, mode="exec", dont_inherit=True)


def iter_nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from iter_nested_code(constant)


def _compute_column_distance(byte_range: ByteRange, code: CodeType) -> int:
    """Return how far `code` starts from `byte_range`, which distinguishes the lambdas on one line."""
    starts = [start for _, _, start, end in code.co_positions() if start and end]
    return abs(min(starts, default=0) - byte_range[1])


def _insert_hooks(code: CodeType, hooks: dict[str, OperationHook | HotPathGuard]) -> CodeType:
    def replace_placeholder(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _insert_hooks(constant, hooks)
        return hooks.get(constant, constant) if isinstance(constant, str) else constant

    return code.replace(co_consts=tuple(map(replace_placeholder, code.co_consts)))


class InstrumentedFunctions:
    """The instrumented user functions, each with its original and its instrumented code."""

    def __init__(self) -> None:
        self._code_pairs: WeakKeyDictionary[FunctionType, tuple[CodeType, CodeType]] = WeakKeyDictionary()
        self.filenames: set[str] = set()

    def add_function(self, function: FunctionType, original_code: CodeType | None) -> None:
        if original_code and original_code.co_freevars == function.__code__.co_freevars:
            self._code_pairs[function] = original_code, function.__code__
            self.filenames.add(original_code.co_filename)

    def remove_function(self, function: FunctionType) -> None:
        """Restore the original code of `function` permanently."""
        if function in self._code_pairs:
            function.__code__, _ = self._code_pairs.pop(function)

    def disable_instrumentation(self) -> None:
        for function, (original_code, _) in list(self._code_pairs.items()):
            function.__code__ = original_code

    def enable_instrumentation(self) -> None:
        for function, (_, instrumented_code) in list(self._code_pairs.items()):
            function.__code__ = instrumented_code

    def instrument_loaded_file(self, function: FunctionType, display_path: str) -> None:
        """Instrument all functions in the file of `function`, which was imported before tracing began."""
        filename, namespace = function.__code__.co_filename, function.__globals__
        self.filenames.add(filename)
        source = SourceText(display_path, linecache.getlines(filename, namespace))
        code_by_fingerprint = _instrument_functions(source, filename, namespace)
        functions = [referrer for referrer in gc.get_referrers(namespace) if type(referrer) is FunctionType]
        for referrer in functions:
            if code := code_by_fingerprint.get(_get_fingerprint(referrer.__code__)):
                self._code_pairs[referrer] = referrer.__code__, code
                referrer.__code__ = code


def _instrument_functions(source: SourceText, filename: str, namespace: dict[str, Any]) -> dict[object, CodeType]:
    """Return the instrumented code of each function in `source`, keyed by the fingerprint of its original."""
    text, compiler = "".join(source.lines), _create_compiler(filename)
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
        if "@pytest_ar" in namespace:  # Preserve pytest's assertion rewriting.
            sys.modules["_pytest.assertion.rewrite"].rewrite_asserts(tree, text.encode(), filename)
        original_code = compiler(tree)
    code_by_fingerprint = {}
    for code in iter_nested_code(instrument_tree(tree, original_code, source, compiler)):
        guard = next((constant for constant in code.co_consts if isinstance(constant, HotPathGuard)), None)
        if guard and guard.original_code and guard.original_code.co_name == code.co_name:
            code_by_fingerprint[_get_fingerprint(guard.original_code)] = code
    return code_by_fingerprint


def _get_fingerprint(code: CodeType) -> object:
    """Return a key that changes if the function was edited after its file was imported."""
    constants = tuple(repr(constant) for constant in code.co_consts if not isinstance(constant, CodeType))
    names = code.co_names, code.co_varnames, code.co_freevars
    return code.co_qualname, code.co_firstlineno, names, constants, frozenset(code.co_positions())
