"""`leaktight example`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from leaktight.cli import options
from leaktight.cli.output import write_to_stream
from leaktight.core import LeaktightError, format_command
from leaktight.core.atomic_write import write_atomically
lazy from leaktight.cli.example_tables import generate_prices, generate_visits

app = typer.Typer()


@app.command()
def example(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="The output directory.")] = Path("example"),
    force: options.Force = False,
) -> None:
    """Write two small synthetic tables to try Leaktight on."""
    visits_path = directory / "visits.csv"
    files = {visits_path: generate_visits().write_csv(), directory / "prices.csv": generate_prices().write_csv()}
    for path, text in files.items():
        if path.exists() and path.read_bytes() != text.encode() and not force:
            raise LeaktightError(f"{path} already exists, with other content. Pass another directory, or add --force.")
    directory.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        write_atomically(path, text)
    audit_command = format_command(["leaktight", "audit", str(visits_path), "--target", "readmitted"])
    write_to_stream(f"Wrote {' and '.join(map(str, files))}.\nTry: {audit_command}\n", sys.stdout)
