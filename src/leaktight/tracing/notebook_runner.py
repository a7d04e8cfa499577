"""Instrument the cells of an IPython shell, and run a notebook file in one."""

import ast
import linecache
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from types import CodeType
from typing import Any

lazy from IPython.core.interactiveshell import InteractiveShell
lazy from traitlets.config import Config

from leaktight.dataflow.notebooks import read_code_cells
from leaktight.tracing.instrumentation.compiler import instrument_tree
from leaktight.tracing.instrumentation.hooks import clear_pending_operations
from leaktight.tracing.instrumentation.source import SourceText, get_display_path
from leaktight.tracing.interpreter_state import enter_program_state
from leaktight.tracing.tracer import Tracer


class ShellInstrumenter:
    """Instruments all code that `shell` compiles, until `close`. Call `start_cell` before each cell runs."""

    def __init__(self, shell: Any, tracer: Tracer, display_path: str) -> None:
        self._display_path = display_path
        self._cell_number = 0
        self._cell_lines: Sequence[str] = ()
        self._last_parsed_lines: Sequence[str] = ("",)
        compiler_class = type(shell.compile)

        def parse_source(compiler: Any, source: str, *arguments: Any, **keywords: Any) -> Any:
            self._last_parsed_lines = source.split("\n")
            return compiler_class.ast_parse(compiler, source, *arguments, **keywords)

        def compile_instrumented(compiler: Any, tree: Any, filename: str, mode: str, **keywords: Any) -> CodeType:
            def compile_tree(tree: Any) -> CodeType:
                return compiler_class.__call__(compiler, tree, filename, mode, **keywords)  # type: ignore[no-any-return]

            original_code = compile_tree(tree)
            if not isinstance(tree, ast.AST) or "timeit" in filename:
                return original_code
            source = self._get_source(filename)
            tracer.functions.filenames.add(filename)
            return tracer.call_safely(lambda: instrument_tree(tree, original_code, source, compile_tree), original_code)

        self._exit_stack = ExitStack()
        methods = {"__call__": compile_instrumented, "ast_parse": parse_source}
        shell.compile.__class__ = type(compiler_class.__name__, (compiler_class,), methods)
        self._exit_stack.callback(setattr, shell.compile, "__class__", compiler_class)
        self._exit_stack.enter_context(tracer.enable_hooks())

    def start_cell(self, number: int, source: str) -> None:
        clear_pending_operations()  # An exception in the previous cell may have left some.
        self._cell_number, self._cell_lines = number, source.split("\n")

    def _get_source(self, filename: str) -> SourceText:
        if lines := linecache.getlines(filename):
            return SourceText(self._display_path, lines, self._cell_number)
        # `%time` and `%%time` compile part of their cell, under a filename that has no source.
        first_line = self._last_parsed_lines[0].strip()
        line_offset = next((index for index, line in enumerate(self._cell_lines) if first_line in line), 0)
        return SourceText(self._display_path, self._last_parsed_lines, self._cell_number, line_offset)

    def close(self) -> None:
        self._exit_stack.close()


def run_notebook(tracer: Tracer, path: Path, arguments: Sequence[str]) -> int:
    """Run the cells in order, in the notebook's directory, until one fails. Return the exit status.

    The cell tags `skip-execution` and `raises-exception` have the same meaning as in nbclient.
    """
    cells, directory = read_code_cells(path), str(path.resolve().parent)
    display_path = get_display_path(os.path.abspath(path), tracer.base_directory)
    with enter_program_state([str(path), *arguments], directory), ExitStack() as exit_stack:
        os.chdir(directory)
        shell = _create_shell(exit_stack)
        instrumenter = ShellInstrumenter(shell, tracer, display_path)
        exit_stack.callback(instrumenter.close)
        for cell in cells:
            if "skip-execution" in cell.tags:
                continue
            instrumenter.start_cell(cell.number, cell.source)
            shell.execution_count = cell.number
            result = shell.run_cell(cell.source, store_history=True)
            if not result.success and "raises-exception" not in cell.tags:
                return 1
    return 0


def _create_shell(exit_stack: ExitStack) -> Any:
    class HeadlessShell(InteractiveShell):
        def enable_gui(self, gui: object = None) -> None:
            """Do nothing: `%matplotlib` requests an event loop, which a headless run does not need."""

        def init_virtualenv(self) -> None:
            """Do nothing: the notebook runs in the same environment as Leaktight."""

    config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"colors": "nocolor"}})
    if InteractiveShell.initialized():
        return HeadlessShell(config=config)  # type: ignore[no-untyped-call]
    exit_stack.callback(HeadlessShell.clear_instance)
    return HeadlessShell.instance(config=config)
