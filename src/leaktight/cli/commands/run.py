"""`leaktight run`."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from leaktight.cli import options
from leaktight.cli.output import Destination

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    script: Annotated[Path, typer.Argument(metavar="SCRIPT", help="A script or a notebook.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARG]...", help="Passed on to the script.")] = None,
    group: options.Group = None,
    available: options.Available = None,
    no_cost: options.NoCost = False,
    seed: options.Seed = None,
    output_format: options.Format = None,
    output: options.Output = None,
    select: options.Select = None,
    skip: options.Skip = None,
    fail_on: options.FailOn = None,
    baseline: options.Baseline = None,
) -> None:
    """Run a script or notebook, and report the leaks that occur. Options must precede SCRIPT."""
    # These must be imported before `gc.freeze`, so they are not lazy.
    from leaktight import run as run_script
    from leaktight.tracing.interpreter_state import restore_program_state_at_exit

    destination = Destination(output_format, output, [script, baseline])
    gc.freeze()  # The program's collections need not traverse Leaktight's own objects.
    gc.enable()
    report = run_script(
        script,
        arguments or (),
        group=group,
        available=available,
        cost=not no_cost,
        seed=seed,
        select=select,
        skip=skip,
        fail_on=fail_on,
        baseline=baseline,
    )
    restore_program_state_at_exit()
    destination.write_and_exit(report, sys.stderr)
