"""`leaktight lookahead`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import leaktight
from leaktight.cli import options
from leaktight.cli.arguments import ReadOptions, call_with_options
from leaktight.cli.output import Destination

app = typer.Typer()

Times = Annotated[
    list[str] | None,
    Option("--time", metavar="COL", help="The time column. Repeat it if the tables name it differently."),
]
Labels = Annotated[
    list[str] | None,
    Option("--label", metavar="COL", help="An output column that is meant to use future rows. May be repeated."),
]
Delays = Annotated[
    list[str] | None,
    Option("--delay", metavar="COL=TIME", help="An input that is available late: sales=2d. May be repeated."),
]


@app.command()
def lookahead(
    function: Annotated[str, Argument(metavar="FILE.py:FUNCTION")],
    data: Annotated[list[Path], Argument(metavar="DATA...", help="One table per argument of the function.")],
    time: Times = None,
    target: options.Target = None,
    group: options.Group = None,
    label: Labels = None,
    available: options.Available = None,
    delay: Delays = None,
    read: ReadOptions = None,
    seed: options.Seed = None,
    output_format: options.Format = None,
    output: options.Output = None,
    fail_on: options.FailOn = None,
    baseline: options.Baseline = None,
) -> None:
    """Test a feature function for look-ahead bias."""
    destination = Destination(output_format, output, [*data, function.rpartition(":")[0], baseline])
    destination.write_and_exit(call_with_options(leaktight.lookahead, locals()))
