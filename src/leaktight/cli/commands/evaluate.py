"""`leaktight evaluate` and `leaktight experiment`."""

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

Data = Annotated[Path, Argument(metavar="DATA", help="The table.")]
Folds = Annotated[int | None, Option("--folds", metavar="N", help="Cross-validation folds. Default: 5.")]
DropOutliers = Annotated[bool, Option("--outliers", help="Drop outliers from the training folds.")]
SelectedFeatureCount = Annotated[int | None, Option("--keep", metavar="N", help="Select the N best features.")]
Resample = Annotated[str | None, Option("--resample", metavar="HOW", help="Balance classes: smote, over or under.")]
Tune = Annotated[bool, Option("--tune", help="Tune the main hyperparameter, with nested cross-validation.")]
Save = Annotated[Path | None, Option("--save", metavar="FILE", help="Write the pipeline, fitted on all rows.")]
Jobs = Annotated[int, Option("--jobs", metavar="N", help="Worker processes; -1 for one per core.")]
Repeats = Annotated[int | None, Option("--repeats", metavar="N", help="Repeated splits. Default: 10.")]
NoAudit = Annotated[bool, Option("--no-audit", help="Do not test whether `audit` detects each leak.")]


@app.command()
def evaluate(
    data: Data,
    target: options.Target = None,
    model: options.Model = None,
    group: options.Group = None,
    time: options.Time = None,
    gap: options.Gap = None,
    label_end: options.LabelEnd = None,
    ignore: options.Ignore = None,
    available: options.Available = None,
    skip: options.Skip = None,
    task: options.Task = None,
    metric: options.Metric = None,
    folds: Folds = None,
    outliers: DropOutliers = False,
    keep: SelectedFeatureCount = None,
    resample: Resample = None,
    tune: Tune = False,
    save: Save = None,
    jobs: Jobs = 1,
    read: ReadOptions = None,
    seed: options.Seed = None,
    output_format: options.Format = None,
    output: options.Output = None,
) -> None:
    """Cross-validate a model, fitting every step within each fold."""
    destination = Destination(output_format, output, [data], has_findings=False)
    if save and output and save.resolve() == output.resolve():
        raise LeaktightError(f"--save and --output both name {save}. Pass two paths.")
    destination.write_and_exit(call_with_options(leaktight.evaluate, locals()))


@app.command()
def experiment(
    data: Data,
    target: options.Target = None,
    model: options.Model = None,
    repeats: Repeats = None,
    group: options.Group = None,
    time: options.Time = None,
    ignore: options.Ignore = None,
    available: options.Available = None,
    skip: options.Skip = None,
    task: options.Task = None,
    no_audit: NoAudit = False,
    jobs: Jobs = -1,
    read: ReadOptions = None,
    seed: options.Seed = None,
    output_format: options.Format = None,
    output: options.Output = None,
) -> None:
    """Inject each kind of leak, and measure its effect on the score."""
    destination = Destination(output_format, output, [data], has_findings=False)
    destination.write_and_exit(call_with_options(leaktight.experiment, locals()))
