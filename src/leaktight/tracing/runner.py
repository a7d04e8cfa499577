"""Trace a file or the calls of a function, and build the report."""

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from leaktight.core import LeakageError, LeaktightError
from leaktight.reporting import Report
from leaktight.tracing.instrumentation.hooks import HookState
from leaktight.tracing.joblib_tracer import JoblibTracer
from leaktight.tracing.notebook_runner import run_notebook
from leaktight.tracing.options import RunOptions
from leaktight.tracing.report_builder import build_report
from leaktight.tracing.script_runner import run_script


def trace_file(path: Path, arguments: Sequence[str], options: RunOptions) -> Report:
    """Run the script or notebook at `path` with the command-line `arguments`, and return its report."""
    if not path.is_file():
        raise LeaktightError(f"{path} is not a file. Pass a Python script or a notebook as `script`.")
    tracer = JoblibTracer(groups=options.groups)
    run_file = run_notebook if path.suffix.lower() == ".ipynb" else run_script
    exit_status = run_file(tracer, path, arguments)
    return build_report(tracer, str(path), options, exit_status)


def wrap_function(function: Callable[..., Any], get_options: Callable[[], RunOptions]) -> Callable[..., Any]:
    """Return a wrapper that traces each call of `function` with `get_options()`, and stores it in `report`."""
    unwrapped = inspect.unwrap(function)
    can_suspend = inspect.iscoroutinefunction(unwrapped) or inspect.isgeneratorfunction(unwrapped)
    if not inspect.isfunction(unwrapped) or can_suspend:
        raise LeaktightError(f"watch requires a function that is not a generator or a coroutine; got {function!r}.")

    @functools.wraps(function)
    def call_traced(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True  # pytest omits this frame, and ends its traceback in the user's code.
        options = get_options()
        outer_tracer, tracer = HookState.listener, JoblibTracer(groups=options.groups)
        if isinstance(outer_tracer, JoblibTracer):
            tracer.functions.filenames |= outer_tracer.functions.filenames
        try:
            with tracer.enable_hooks():
                # `unwrapped` is traced even if it is in an installed package.
                tracer.call_safely(lambda: tracer.instrument_loaded_file(unwrapped), None)
                tracer.call_safely(lambda: tracer.instrument_user_code(function), None)
                result = function(*arguments, **keywords)
        finally:
            tracer.functions.disable_instrumentation()
        report = vars(call_traced)["report"] = build_report(tracer, f"`{unwrapped.__name__}`", options)
        if options.policy.fail_on == "never":
            print(report, end="", file=sys.stderr)
        elif report.exit_code:
            raise LeakageError(report.render())
        return result

    return call_traced
