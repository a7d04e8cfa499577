"""`leaktight split`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import leaktight
from leaktight.cli import options
from leaktight.cli.arguments import ReadOptions, call_with_options
from leaktight.cli.output import Destination
from leaktight.core import LeaktightError
lazy from leaktight.splitting.result import is_partition_file_name

app = typer.Typer()

Out = Annotated[Path, Option("--out", metavar="DIR", help="The output directory.")]
Sizes = Annotated[
    str | None, Option("--sizes", metavar="FRACTIONS", help="Default: 0.6,0.2,0.2. Two values omit validation.")
]
KeepOrder = Annotated[bool, Option("--keep-order", help="Treat the row order as time order.")]
Cutoff = Annotated[
    list[str] | None, Option("--cutoff", metavar="WHEN", help="The start of test. If given twice, also of validation.")
]


@app.command()
def split(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Several files are concatenated.")],
    out: Out,
    target: options.Target = None,
    sizes: Sizes = None,
    group: options.Group = None,
    time: options.Time = None,
    keep_order: KeepOrder = False,
    cutoff: Cutoff = None,
    gap: options.Gap = None,
    label_end: options.LabelEnd = None,
    drop: options.Drop = None,
    ignore: options.Ignore = None,
    available: options.Available = None,
    skip: options.Skip = None,
    task: options.Task = None,
    force: options.Force = False,
    engine: options.Engine = None,
    read: ReadOptions = None,
    seed: options.Seed = None,
    output_format: options.Format = None,
    output: options.Output = None,
) -> None:
    """Split a table into train, validation and test, without leaks."""
    destination = Destination(output_format, output, data, has_findings=False)
    if output and output.resolve().parent == out.resolve() and is_partition_file_name(output):
        raise LeaktightError(f"--output {output} is the name of a partition's file. Pass another path.")
    destination.write_and_exit(call_with_options(leaktight.split, locals()))
