"""Replacement of several files in a directory as one transaction."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from leaktight.core import LeaktightError

FileWriter = Callable[[Path], object]


def validate_output_files(directory: Path, names: Iterable[str], input_paths: Iterable[Path], *, force: bool) -> None:
    """Raise `LeaktightError` if one of `names` would replace an input or, without `force`, any file."""
    if directory.exists() and not directory.is_dir():
        raise LeaktightError(f"--out {directory} is a file. Name a directory.")
    existing_paths = [path for name in names if os.path.lexists(path := directory / name)]
    for input_path in input_paths:
        for path in existing_paths:
            if _contains_path(path, input_path) or _contains_path(input_path, path):
                raise LeaktightError(f"{path} is an input of this command. Name another --out.")
    if existing_paths and not force:
        raise LeaktightError(f"{existing_paths[0]} exists. Name another --out, or replace it with --force.")


def replace_files(directory: Path, writers: Mapping[str, FileWriter | None]) -> None:
    """Run `writers` in a staging directory, then move all files into `directory`, or none on failure.

    A file name whose writer is None is removed.
    """
    try:
        with ExitStack() as cleanup, ExitStack() as rollback:
            staging = create_staging_directory(directory, cleanup)
            for name, writer in writers.items():
                if writer:
                    writer(staging / name)
            # All old files are moved out first, so that a killed process cannot leave files of two splits.
            moves = [(directory / name, staging / f"old-{name}") for name in writers]
            moves += [(staging / name, directory / name) for name in writers]
            for source, destination in moves:
                if os.path.lexists(source):
                    rollback.callback(_rename_if_exists, destination, source)
                    source.rename(destination)
            rollback.pop_all()
    except OSError as error:
        reason = error.strerror or str(error)
        raise LeaktightError(f"Cannot write to {directory}: {reason}. Nothing was changed.") from None


def create_staging_directory(directory: Path, cleanup: ExitStack) -> Path:
    """Create a private subdirectory of `directory`. `cleanup` removes it, and each new parent that is left empty."""
    for parent in reversed([directory, *directory.parents]):
        if not parent.exists():
            cleanup.callback(_remove_if_empty, parent)
            parent.mkdir(exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".leaktight-", dir=directory))
    cleanup.callback(shutil.rmtree, staging, ignore_errors=True)
    return staging


def _contains_path(outer: Path, inner: Path) -> bool:
    """Return whether `outer` is the same file as `inner` or as one of its parent directories."""
    candidates = [inner, *inner.resolve().parents]
    return outer.exists() and any(path.exists() and path.samefile(outer) for path in candidates)


def _rename_if_exists(source: Path, destination: Path) -> None:
    if os.path.lexists(source):
        source.rename(destination)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
