"""Parsing scripts and notebooks into syntax trees with source locations."""

import ast
import re
import warnings
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

from leaktight.core import LeaktightError, Location
from leaktight.dataflow import SourceSpan
from leaktight.dataflow.notebooks import read_code_cells

MAX_CODE_BYTES = 2_000_000  # About 50,000 lines. Python's parser needs 100 times that in memory.
MAX_NOTEBOOK_BYTES = 500_000_000  # Including outputs. The whole file is parsed in memory.
MAX_SOURCE_TEXT_LENGTH = 80  # Characters of an expression that a message quotes.
_SIMPLE_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)

# Databricks names a cell's language with a single `%`.
_CELL_MAGIC = re.compile(r"\s*(?:%%|%(?=(?:sql|scala|r|md|sh)[ \t]*\r?\n))(\w+)")
_PYTHON_CELL_MAGICS = {"time", "timeit", "capture", "prun", "python", "python3", "pyspark"}
_TIMING_MAGIC = re.compile(r"^([ \t]*)%(?:time|timeit|prun)[ \t]+(?![ \t-])", re.MULTILINE)
# Lines that affect no data: magics, shell commands, help requests, and Python 2's `print` statement.
_NON_PYTHON_LINE = re.compile(
    r"""^([ \t]*)(?:
        (?:[\w, ]+=[ \t]*)?(?:%%?[A-Za-z]|!(?!=))(?:.*\\\n)*.*
      | \?.* | [\w.]+\?\??[ \t]*
      | (?:pip|conda|ls|cd|cat|mkdir|print)[ \t]+[^ \t\n=(](?:.*\\\n)*.*
    )$""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(eq=False)
class SourceUnit:
    """A script, or one cell of a notebook."""

    path: str
    cell: int | None
    lines: list[str]
    body: list[ast.stmt]

    def get_span(self, node: ast.expr | ast.stmt) -> SourceSpan:
        line = self.lines[node.lineno - 1]
        start = _count_characters(line, node.col_offset)
        end = _count_characters(line, node.end_col_offset if node.end_lineno == node.lineno else None)
        return SourceSpan(Location(self.path, node.lineno, self.cell, node.end_lineno), line, start, end)

    def find_statement_lines(self, line_number: int) -> tuple[int, int]:
        """Return the first and last line of the simple statement at `line_number`, or else that line twice."""
        statements = (statement for statement in self.body if statement.lineno <= line_number)
        for node in (node for statement in statements for node in ast.walk(statement)):
            if isinstance(node, _SIMPLE_STATEMENTS) and node.lineno <= line_number <= (node.end_lineno or 0):
                return node.lineno, node.end_lineno or line_number
        return line_number, line_number

    def get_source_text(self, node: ast.expr) -> str:
        """Return the source text of `node`, on one line."""
        if isinstance(node, ast.Name):
            return node.id
        if node.end_lineno == node.lineno and node.end_col_offset:
            line = self.lines[node.lineno - 1].encode()
            return line[node.col_offset : node.end_col_offset].decode(errors="replace")
        return ast.unparse(node)

    def get_short_source_text(self, node: ast.expr) -> str:
        text = self.get_source_text(node)
        return text if len(text) <= MAX_SOURCE_TEXT_LENGTH else f"{text[: MAX_SOURCE_TEXT_LENGTH - 3]}..."


@dataclass
class Program:
    """The `source_units` of one file. `skipped` has the error message of each cell that does not parse."""

    source_units: list[SourceUnit]
    skipped: list[str]


def read_program(path: Path) -> Program:
    """Parse the script or notebook at `path`. Raise `LeaktightError` if none of it can be parsed."""
    is_notebook = path.suffix.lower() == ".ipynb"
    try:
        _validate_size(path, path.stat().st_size, is_code=not is_notebook)
        if is_notebook:
            return _read_notebook(path)
        text = decode_source(path.read_bytes())
    except OSError as error:
        raise LeaktightError(f"{path} cannot be read: {error.strerror}") from None
    except SyntaxError, UnicodeError, LookupError:
        raise LeaktightError(
            f"{path} has null bytes, or is neither UTF-8 nor in an encoding that it declares, so Python cannot run it. "
            "Save it as UTF-8"
        ) from None
    return Program([_parse_unit(text, path, None)], [])


def _validate_size(path: Path, byte_count: int, *, is_code: bool) -> None:
    limit = MAX_CODE_BYTES if is_code else MAX_NOTEBOOK_BYTES
    if byte_count > limit:
        advice = "Move its inline data to separate files" if is_code else "Clear its outputs"
        raise LeaktightError(f"{path} exceeds the limit of {limit // 10**6} MB. {advice}")


def _read_notebook(path: Path) -> Program:
    cells = read_code_cells(path)
    _validate_size(path, sum(len(cell.source) for cell in cells), is_code=True)
    program = Program([], [])
    for cell in cells:
        magic = _CELL_MAGIC.match(cell.source)
        if not magic or magic[1] in _PYTHON_CELL_MAGICS:
            try:
                program.source_units.append(_parse_unit(cell.source, path, cell.number))
            except LeaktightError as error:
                program.skipped.append(str(error))
    if program.skipped and not program.source_units:
        raise LeaktightError(program.skipped[0])
    return program


def _parse_unit(text: str, path: Path, cell: int | None) -> SourceUnit:
    text = re.sub("\r\n?", "\n", text)
    unit_name = f"{path}" if cell is None else f"{path}, cell {cell},"
    try:
        try:
            body = _parse_python(text)
        except SyntaxError:
            text = _TIMING_MAGIC.sub(r"\1", text)
            body = _parse_ipython(text)
    except SyntaxError as error:
        position = f" at line {error.lineno}" if error.lineno else ""
        raise LeaktightError(f"{unit_name} does not parse{position}: {error.msg}") from None
    except ValueError as error:
        raise LeaktightError(f"{unit_name} does not parse: {error}") from None
    except RecursionError, MemoryError:
        raise LeaktightError(f"{unit_name} nests too deeply for Python's parser") from None
    if "get_ipython" in text:
        body = [unwrapped for statement in body for unwrapped in _unwrap_magic(statement)]
    return SourceUnit(str(path), cell, text.split("\n"), body)


def _unwrap_magic(statement: ast.stmt) -> list[ast.stmt]:
    """Return the code inside `get_ipython().run_cell_magic("time", ...)`, as exported notebooks have it."""
    match statement:
        case ast.Expr(
            ast.Call(
                ast.Attribute(attr="run_cell_magic" | "run_line_magic"),
                [ast.Constant(magic), *_, ast.Constant(str(code))],
            )
        ) if magic in _PYTHON_CELL_MAGICS:
            try:
                body = _parse_ipython(code)
            except SyntaxError, ValueError, RecursionError, MemoryError:
                return [statement]
            for node in (node for inner_statement in body for node in ast.walk(inner_statement)):
                vars(node).update(
                    lineno=statement.lineno, end_lineno=statement.lineno, col_offset=0, end_col_offset=None
                )
            return body
    return [statement]


def _parse_python(text: str) -> list[ast.stmt]:
    with warnings.catch_warnings(action="ignore"):  # Such as for an invalid escape sequence.
        return ast.parse(text).body


def _parse_ipython(text: str) -> list[ast.stmt]:
    """Parse `text` without its magics and shell commands. Like IPython, accept a cell that is indented throughout."""
    text = _NON_PYTHON_LINE.sub(_replace_with_pass, text)
    if not text.lstrip("\n").startswith((" ", "\t")):
        return _parse_python(text)
    return [ast.increment_lineno(node, -1) for node in _parse_python(f"if True:\n{text}")]


def _replace_with_pass(match: re.Match[str]) -> str:
    line, indentation = match[0], match[1]
    if line.lstrip().startswith("%") and line.count(")") > line.count("("):
        return line  # This is the `%` operator, at the start of a continuation line.
    return f"{indentation}pass" + "\n" * line.count("\n")


def _count_characters(line: str, byte_offset: int | None) -> int:
    """Return the number of characters of `line` before `byte_offset`. Python's parser counts UTF-8 bytes."""
    return len(line.encode()[:byte_offset].decode(errors="ignore"))
