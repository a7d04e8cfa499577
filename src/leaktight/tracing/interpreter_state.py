"""Give a program the interpreter's global state, and restore that state afterwards."""

import atexit
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import IOBase

from leaktight.tracing.instrumentation.source import is_user_file

_final_state_restorers: list[Callable[[], None]] = []  # At most one, for the last program that ran.


def _capture_state() -> Callable[[], None]:
    """Return a function that restores the current arguments, paths, streams, modules and working directory."""
    attributes = sys.argv, sys.path[:], sys.stdout, sys.stderr, sys.modules["__main__"]
    modules, working_directory = dict(sys.modules), os.curdir
    with suppress(FileNotFoundError):  # A program may delete its working directory.
        working_directory = os.getcwd()

    def restore_state() -> None:
        sys.argv, sys.path[:], sys.stdout, sys.stderr, sys.modules["__main__"] = attributes
        sys.modules.update(modules | sys.modules)
        os.chdir(working_directory)

    return restore_state


def restore_program_state_at_exit() -> None:
    """Let the last program's exit handlers run in its final state. Call this only if the process ran nothing else."""
    for restore_state in _final_state_restorers:
        atexit.register(restore_state)


@contextmanager
def enter_program_state(argv: Sequence[str], program_directory: str) -> Iterator[None]:
    """Set `sys.argv` and `sys.path` for a program. On exit, flush its files and restore the previous state."""
    restore_state, previous_modules = _capture_state(), set(sys.modules)
    sys.argv = list(argv)
    sys.path.insert(0, program_directory)
    try:
        yield
    finally:
        open_files = [value for value in vars(sys.modules["__main__"]).values() if issubclass(type(value), IOBase)]
        for stream in (sys.stdout, sys.stderr, *open_files):
            with suppress(AttributeError, OSError, ValueError):  # It is closed, or it is not a stream.
                stream.flush()
        _final_state_restorers[:] = [_capture_state()]
        restore_state()
        for name in sys.modules.keys() - previous_modules:  # The next program may have other modules by these names.
            filename = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if isinstance(filename, str) and filename.startswith(program_directory + os.sep) and is_user_file(filename):
                del sys.modules[name]
