"""Finding the scripts and notebooks in directories, except those that Git ignores."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

lazy from pathspec import GitIgnoreSpec

from leaktight.core import LeaktightError

_SOURCE_SUFFIXES = (".py", ".ipynb")
_EXCLUDED_DIRECTORIES = {"site-packages", "node_modules", "__pycache__"}

# Whether one `.gitignore` ignores an absolute path, or None if none of its patterns matches.
type _IgnoreMatcher = Callable[[str], bool | None]


def find_source_files(paths: Iterable[Path]) -> list[Path]:
    """Return the files in `paths`, and the source files under its directories. A listed file is never ignored."""
    files: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise LeaktightError(f"There is no file or directory {path}.")
        for file in _walk_directory(path, _load_parent_gitignores(path)) if path.is_dir() else [path]:
            files.setdefault(os.path.abspath(file), file)
    return list(files.values())


def _walk_directory(directory: Path, matchers: list[_IgnoreMatcher]) -> Iterator[Path]:
    matchers = matchers + _load_gitignore(directory)
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        path = directory / entry.name
        absolute_path = os.path.abspath(path)
        if entry.is_dir(follow_symlinks=False):
            is_excluded = entry.name.startswith(".") or entry.name in _EXCLUDED_DIRECTORIES
            if is_excluded or _is_ignored(f"{absolute_path}/", matchers):
                continue
            if not (path / "pyvenv.cfg").exists():  # It marks a virtual environment.
                yield from _walk_directory(path, matchers)
        elif path.suffix.lower() in _SOURCE_SUFFIXES and entry.is_file() and not _is_ignored(absolute_path, matchers):
            yield path


def _is_ignored(path: str, matchers: list[_IgnoreMatcher]) -> bool:
    """Return the result of the innermost `.gitignore` that has a pattern for `path`."""
    results = (matcher(path) for matcher in reversed(matchers))
    return next((result for result in results if result is not None), False)


def _load_parent_gitignores(directory: Path) -> list[_IgnoreMatcher]:
    """Return the matchers of the repository above `directory`, or none if they ignore `directory` itself."""
    directory = Path(os.path.abspath(directory))
    ancestors = [directory, *directory.parents]
    root_index = next((index for index, ancestor in enumerate(ancestors) if (ancestor / ".git").exists()), 0)
    matchers = [matcher for parent in reversed(ancestors[1 : root_index + 1]) for matcher in _load_gitignore(parent)]
    return [] if _is_ignored(f"{directory}/", matchers) else matchers


def _load_gitignore(directory: Path) -> list[_IgnoreMatcher]:
    gitignore = directory / ".gitignore"
    if not gitignore.is_file():
        return []
    try:
        spec = GitIgnoreSpec.from_lines(os.fsdecode(gitignore.read_bytes()).splitlines())
    except ValueError as error:
        raise LeaktightError(f"{gitignore} has an invalid pattern: {error}") from None
    prefix = os.path.join(os.path.abspath(directory), "")
    return [lambda path: spec.check_file(path.removeprefix(prefix)).include]
