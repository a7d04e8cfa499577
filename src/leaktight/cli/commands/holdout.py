"""`leaktight holdout` and its commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from leaktight import holdout
from leaktight.cli import options
from leaktight.cli.arguments import ReadOptions, call_with_options
from leaktight.cli.output import Destination
from leaktight.core import LeaktightError

subcommands = typer.Typer(help="Seal a holdout set, and score predictions on it.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(subcommands, name="holdout")

Vault = Annotated[Path, Option("--vault", metavar="FILE", help="The owner's file of held-out labels.")]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The directory for the engineers.")]
_PREDICTIONS = Argument(metavar="PREDICTIONS", help="A table with the columns row_id and prediction.")
Sizes = Annotated[
    str | None, Option("--sizes", metavar="FRACTIONS", help="Training, interim and final. Default: 0.7,0.1,0.2.")
]
Looks = Annotated[int | None, Option("--looks", metavar="N", help="The number of interim scores. Default: 20.")]
ProbabilityOf = Annotated[
    str | None,
    Option(
        "--probability-of",
        metavar="CLASS",
        help="The class whose probability is predicted. Default: the one that sorts last.",
    ),
]
Claimed = Annotated[
    float | None, Option("--claimed", metavar="SCORE", help="Exit 1 unless the final rows support this score.")
]


@subcommands.command()
def seal(
    data: Annotated[Path, Argument(metavar="DATA", help="The table, with labels.")],
    out: Out,
    vault: Vault,
    target: options.Target = None,
    sizes: Sizes = None,
    group: options.Group = None,
    time: options.Time = None,
    gap: options.Gap = None,
    label_end: options.LabelEnd = None,
    drop: options.Drop = None,
    available: options.Available = None,
    task: options.Task = None,
    metric: options.Metric = None,
    looks: Looks = None,
    read: ReadOptions = None,
    seed: options.Seed = None,
    output_format: options.Format = None,
    output: options.Output = None,
) -> None:
    """Split a table into files for the engineers and a vault for you."""
    destination = _create_destination(output_format, output, data, vault, out)
    destination.write_and_exit(call_with_options(holdout.seal, locals()))


@subcommands.command()
def score(
    predictions: Annotated[Path, _PREDICTIONS],
    vault: Vault,
    probability_of: ProbabilityOf = None,
    read: ReadOptions = None,
    output_format: options.Format = None,
    output: options.Output = None,
) -> None:
    """Spend one look on an interim score."""
    destination = _create_destination(output_format, output, predictions, vault)
    destination.write_and_exit(call_with_options(holdout.score, locals()))


@subcommands.command()
def advance(
    vault: Vault,
    out: Out,
    predictions: Annotated[Path | None, _PREDICTIONS] = None,
    probability_of: ProbabilityOf = None,
    read: ReadOptions = None,
    output_format: options.Format = None,
    output: options.Output = None,
) -> None:
    """Lock a time series' predictions, and release the next horizon."""
    destination = _create_destination(output_format, output, predictions, vault, out)
    destination.write_and_exit(call_with_options(holdout.advance, locals()))


@subcommands.command()
def final(
    predictions: Annotated[Path, _PREDICTIONS],
    vault: Vault,
    claimed: Claimed = None,
    probability_of: ProbabilityOf = None,
    read: ReadOptions = None,
    output_format: options.Format = None,
    output: options.Output = None,
) -> None:
    """Score the final rows, once, and test a claimed score."""
    destination = _create_destination(output_format, output, predictions, vault)
    destination.write_and_exit(call_with_options(holdout.final, locals()))


@subcommands.command()
def status(vault: Vault, output_format: options.Format = None, output: options.Output = None) -> None:
    """Show every look so far."""
    _create_destination(output_format, output, None, vault).write_and_exit(holdout.status(vault=vault))


def _create_destination(
    output_format: str | None, output: Path | None, table: Path | None, vault: Path, out: Path | None = None
) -> Destination:
    """Reject an `output` at `vault` or in `out`. Neither need exist yet, so their paths are compared."""
    if output and any(output.resolve().is_relative_to(path.resolve()) for path in (vault, out) if path):
        raise LeaktightError(f"--output {output} is the vault, or inside --out. Pass another path.")
    return Destination(output_format, output, [table, vault], has_findings=False)
