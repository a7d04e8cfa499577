"""`leaktight lint`."""

from pathlib import Path
from typing import Annotated

import typer

import leaktight
from leaktight.cli import options
from leaktight.cli.output import Destination
lazy from leaktight.linter.discovery import find_source_files

app = typer.Typer()


@app.command()
def lint(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Scripts, notebooks or directories.")],
    output_format: options.Format = None,
    output: options.Output = None,
    select: options.Select = None,
    skip: options.Skip = None,
    fail_on: options.FailOn = None,
    baseline: options.Baseline = None,
) -> None:
    """Find leaks in scripts and notebooks, without running them."""
    destination = Destination(output_format, output, [*find_source_files(paths), baseline] if output else ())
    report = leaktight.lint(paths, select=select, skip=skip, fail_on=fail_on, baseline=baseline)
    destination.write_and_exit(report)
