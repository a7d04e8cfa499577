"""Temporary files, in one private directory that is deleted when the process exits."""

import itertools
import tempfile
import weakref
from functools import cache
from pathlib import Path

_file_numbers = itertools.count()


@cache
def _get_directory() -> tempfile.TemporaryDirectory[str]:
    directory = tempfile.TemporaryDirectory(prefix="leaktight-", ignore_cleanup_errors=True)
    weakref.finalize(_get_directory, directory.cleanup)
    return directory


def create_temporary_path(suffix: str) -> Path:
    """Return an unused path that ends in `suffix`. No file is created."""
    return Path(_get_directory().name) / f"{next(_file_numbers)}{suffix}"
