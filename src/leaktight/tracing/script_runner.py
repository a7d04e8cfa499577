"""Run a script's instrumented code as the Python interpreter would run the script."""

import builtins
import os
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from leaktight.tracing.instrumentation.callees import is_user_function
from leaktight.tracing.interpreter_state import enter_program_state
from leaktight.tracing.tracer import Tracer

# Stack slots added to the script's frame. CPython allocates frames in 16 kB chunks, and maps and unmaps a chunk
# whenever a call crosses a boundary. Leaktight's frames can move that boundary into hot code. A frame this large
# gets a larger chunk, with free space after it.
_EXTRA_STACK_SIZE = 2**15


def run_script(tracer: Tracer, path: Path, arguments: Sequence[str]) -> int:
    """Run the script at `path`, and return the exit status that Python would give."""
    filename = os.path.join(os.getcwd(), path)
    main_module, previous_threads = ModuleType("__main__"), threading.enumerate()
    loader = SourceFileLoader("__main__", filename)
    vars(main_module).update(__loader__=loader, __builtins__=builtins, __file__=filename)
    with enter_program_state([str(path), *arguments], str(path.resolve().parent)), tracer.enable_hooks():
        sys.modules["__main__"] = main_module
        try:
            code = tracer.instrument_module(compile(path.read_bytes(), filename, "exec", dont_inherit=True))
            exec(code.replace(co_stacksize=code.co_stacksize + _EXTRA_STACK_SIZE), vars(main_module))
        except SystemExit as system_exit:
            if isinstance(system_exit.code, int | None):
                return system_exit.code or 0
            print(system_exit.code, file=sys.stderr)
            return 1
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # Omit this frame.
            sys.excepthook(type(error), error, error.__traceback__)
            return 1
        finally:
            _join_user_threads(previous_threads)
    return 0


def _join_user_threads(previous_threads: list[threading.Thread]) -> None:
    """Wait for the new non-daemon threads that run user code. A library's idle thread pool would never finish."""
    for thread in threading.enumerate():
        target = getattr(thread, "_target", None) or type(thread).run
        runs_user_code = is_user_function(getattr(target, "__func__", target))
        if runs_user_code and not thread.daemon and thread not in previous_threads:
            thread.join()
