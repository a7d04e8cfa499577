"""`leaktight review`."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

import leaktight
from leaktight.cli import options
from leaktight.cli.arguments import ReadOptions, call_with_options
from leaktight.cli.commands.audit import Split, Test, Validation

app = typer.Typer()


@app.command()
def review(
    data: Annotated[Path, Argument(metavar="DATA", help="The table, or its training rows.")],
    target: options.Target = None,
    test: Test = None,
    validation: Validation = None,
    split: Split = None,
    group: options.Group = None,
    time: options.Time = None,
    ignore: options.Ignore = None,
    task: options.Task = None,
    metric: options.Metric = None,
    model: options.Model = None,
    no_cost: options.NoCost = False,
    engine: options.Engine = None,
    read: ReadOptions = None,
    seed: options.Seed = None,
) -> None:
    """Answer whether each strong feature is known at prediction time."""
    logging.getLogger("leaktight").setLevel(logging.WARNING)  # A progress line would run into the prompts.
    call_with_options(leaktight.review, locals())
