"""`leaktight audit`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import leaktight
from leaktight.cli import options
from leaktight.cli.arguments import ReadOptions, call_with_options
from leaktight.cli.output import Destination
from leaktight.core import LeaktightError

app = typer.Typer()

Test = Annotated[Path | None, Option("--test", metavar="FILE", help="The test rows.")]
Validation = Annotated[Path | None, Option("--validation", metavar="FILE", help="The validation rows.")]
Split = Annotated[str | None, Option("--split", metavar="COL", help="A column that names each row's partition.")]
PredictAt = Annotated[
    str | None, Option("--predict-at", metavar="COL", help="The column with the time of each prediction.")
]
Reference = Annotated[
    Path | None, Option("--reference", metavar="FILE", help="A sample of the population that the model will serve.")
]
Serving = Annotated[
    Path | None, Option("--serving", metavar="FILE", help="Rows as they were logged at prediction time.")
]
Key = Annotated[
    list[str] | None,
    Option("--key", metavar="COL", help="A column that matches serving rows to training rows. May be repeated."),
]
Code = Annotated[
    list[Path] | None, Option("--code", metavar="PATH", help="Code to lint into the same report. May be repeated.")
]
Expect = Annotated[
    float | None, Option("--expect", metavar="SCORE", help="The expected score, such as a published one.")
]
ShowRows = Annotated[bool, Option("--show-rows", help="Include some of the affected rows in the report.")]


@app.command(context_settings={"allow_extra_args": True})
def audit(
    context: typer.Context,
    data: Annotated[Path, Argument(metavar="DATA", help="The table, or its training rows.")],
    target: options.Target = None,
    test: Test = None,
    validation: Validation = None,
    split: Split = None,
    group: options.Group = None,
    time: options.Time = None,
    predict_at: PredictAt = None,
    ignore: options.Ignore = None,
    available: options.Available = None,
    unavailable: options.Unavailable = None,
    reference: Reference = None,
    serving: Serving = None,
    key: Key = None,
    code: Code = None,
    task: options.Task = None,
    metric: options.Metric = None,
    model: options.Model = None,
    expect: Expect = None,
    no_cost: options.NoCost = False,
    show_rows: ShowRows = False,
    engine: options.Engine = None,
    read: ReadOptions = None,
    seed: options.Seed = None,
    select: options.Select = None,
    skip: options.Skip = None,
    fail_on: options.FailOn = None,
    baseline: options.Baseline = None,
    output_format: options.Format = None,
    output: options.Output = None,
) -> None:
    """Find leakage in a table, its effect on the score, and the fix."""
    if context.args:
        raise LeaktightError(
            f'audit takes one table, and got "{context.args[0]}" too. Pass test rows with --test, '
            "repeat an option for each of its columns, and put a name with spaces in quotes."
        )
    destination = Destination(
        output_format, output, [data, test, validation, reference, serving, baseline, *(code or ())]
    )
    destination.write_and_exit(call_with_options(leaktight.audit, locals()))
