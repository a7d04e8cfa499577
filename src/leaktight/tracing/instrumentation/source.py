"""User source text, and the test that separates user files from library files."""

import os
import site
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from leaktight.core import Location
from leaktight.dataflow import SourceSpan

ByteRange = tuple[int, int, int, int]  # First line, start offset, last line, end offset. Offsets are UTF-8 bytes.


@dataclass(frozen=True)
class SourceText:
    """The lines of a file or a notebook cell. `path` is the path that reports display.

    `line_offset` is the number of cell lines before `lines`. It is nonzero if a magic compiles part of a cell.
    """

    path: str
    lines: Sequence[str]
    cell: int | None = None
    line_offset: int = 0

    def get_text(self, byte_range: ByteRange) -> str:
        """Return the source in `byte_range`, joined into one line."""
        first_line, start, last_line, end = byte_range
        lines = [line.encode() for line in self.lines[first_line - 1 : last_line]] or [b""]
        lines[-1] = lines[-1][:end]
        lines[0] = lines[0][start:]
        return "".join(line.decode(errors="replace").strip() for line in lines)

    def get_span(self, byte_range: ByteRange) -> SourceSpan:
        """Convert `byte_range` to a span with character offsets."""
        first_line, start, last_line, end = byte_range
        line = "".join(self.lines[first_line - 1 : first_line]).rstrip()
        offsets = (start, end if first_line == last_line else None)
        start, end = (len(line.encode()[:offset].decode(errors="replace")) for offset in offsets)
        location = Location(self.path, first_line + self.line_offset, self.cell, last_line + self.line_offset)
        return SourceSpan(location, line, start, end)


def get_byte_range(node: Any) -> ByteRange:
    return node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0


@cache
def is_user_file(filename: str) -> bool:
    """Return whether `filename` is outside the standard library, the installed packages and Leaktight."""
    if filename.startswith(("<", *_LIBRARY_DIRECTORIES)):  # Resolving symlinks is slow.
        return False
    return not os.path.realpath(filename).startswith(_LIBRARY_DIRECTORIES)


def get_display_path(filename: str, base_directory: str) -> str:
    """Return `filename` relative to `base_directory`, or unchanged if it is outside that directory."""
    is_inside = filename.startswith(base_directory + os.sep)
    return os.path.relpath(filename, base_directory) if is_inside else filename


def _find_library_directories() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    directories = [paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    directories += [*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parents[2])]
    return tuple(os.path.realpath(directory) + os.sep for directory in directories)


# Computed before any import hook is installed: `sysconfig` imports a module while it initialises,
# and a hook that called it from there would read partially initialised variables.
_LIBRARY_DIRECTORIES = _find_library_directories()
