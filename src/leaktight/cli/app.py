"""The `leaktight` application: command registration, garbage collector settings and error handling."""

import atexit
import gc
import sys
import traceback
from importlib import import_module
from typing import Annotated, NoReturn
lazy from importlib.metadata import version

import typer

from leaktight.cli.progress import PROGRESS_HANDLER
from leaktight.core import LeaktightError
lazy from leaktight.reporting.escaping import escape_source_line

ERROR_EXIT_CODE = 2  # Python's default of 1 means "findings" to a CI pipeline.
_COMMAND_MODULES = ("audit", "review", "split", "evaluate", "lint", "run", "lookahead", "holdout", "explain", "example")

app = typer.Typer(
    help="Find data leakage in machine learning, measure how much it inflates the score, and get the fix.",
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich help would double the start-up time.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"leaktight {version('leaktight')}")
        raise typer.Exit


@app.callback()
def _prepare_command(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    PROGRESS_HANDLER.install_on_logger()
    if context.invoked_subcommand == "run":
        return  # It enables collection itself, just before the user's program starts.
    if context.invoked_subcommand != "lookahead":  # It runs the user's code too, which gets the default thresholds.
        # Collections during library imports and at exit would take a quarter of a short command's time.
        gc.set_threshold(200_000, 50, 100)
        atexit.register(gc.freeze)
    gc.enable()


def run_application() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else None
    # Typer builds a validator for each option of every registered command, so register as few as possible.
    for name in [command] if command in _COMMAND_MODULES else _COMMAND_MODULES:
        app.add_typer(import_module(f"leaktight.cli.commands.{name}").app)
    try:
        # On Windows, Typer would expand glob patterns that the other commands, or a script, interpret themselves.
        app(prog_name="leaktight", windows_expand_args=command == "lint")
    except LeaktightError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(": ".join(map(str, filter(None, [error.strerror or error, error.filename]))))
    except MemoryError:
        _exit_with_error("Out of memory. For a large table, try --engine duckdb.")
    except Exception:
        _exit_with_error(f"Internal error in Leaktight. Please report it.\n{traceback.format_exc()}")
    finally:
        PROGRESS_HANDLER.clear_line()


def _exit_with_error(message: str) -> NoReturn:
    PROGRESS_HANDLER.clear_line()
    print(*map(escape_source_line, f"error: {message}".splitlines()), sep="\n", file=sys.stderr)
    sys.exit(ERROR_EXIT_CODE)
