"""Validation of an output path, before a command starts its work."""

import os
from collections.abc import Iterable
from pathlib import Path

from leaktight.core.errors import LeaktightError


def validate_output_path(option: str, path: Path, inputs: Iterable[str | Path | None]) -> None:
    """Raise `LeaktightError`, naming `option`, if `path` is not writable or is one of `inputs`."""
    if path.is_dir():
        raise LeaktightError(f"{option} {path} is a directory. Pass a file path.")
    if not path.parent.is_dir():
        raise LeaktightError(f"{option} {path}: the directory {path.parent} does not exist. Create it first.")
    needs_temporary_file = path.is_file() or not path.exists()  # A device or a pipe is written directly.
    if needs_temporary_file and not os.access(path.resolve().parent, os.W_OK):
        raise LeaktightError(f"{option} {path}: the directory {path.parent} is not writable.")
    input_paths = map(Path, filter(None, inputs))
    if path.exists() and any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
        raise LeaktightError(f"{option} {path} is an input of this command. Pass another path.")
