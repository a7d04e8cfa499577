"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Target = Annotated[str | None, Option("--target", metavar="COL", help="The column to predict.")]
Group = Annotated[
    list[str] | None, Option("--group", metavar="COL", help="A group key, such as a patient id. May be repeated.")
]
Time = Annotated[str | None, Option("--time", metavar="COL", help="The time column.")]
Gap = Annotated[str | None, Option("--gap", metavar="DURATION", help="Time to drop between partitions, such as 7d.")]
LabelEnd = Annotated[
    str | None, Option("--label-end", metavar="COL", help="The column with the time at which each label is available.")
]
Drop = Annotated[
    list[str] | None, Option("--drop", metavar="COL", help="A column to omit from the output. May be repeated.")
]
Ignore = Annotated[
    list[str] | None, Option("--ignore", metavar="COL", help="A column that is not a feature. May be repeated.")
]
Available = Annotated[
    list[str] | None,
    Option("--available", metavar="COL", help="A feature that is available at prediction time. May be repeated."),
]
Unavailable = Annotated[
    list[str] | None,
    Option("--unavailable", metavar="COL", help="A feature that is unavailable at prediction time. May be repeated."),
]
Task = Annotated[
    str | None, Option("--task", metavar="TASK", help="binary, multiclass or regression. Default: inferred.")
]
Metric = Annotated[
    str | None, Option("--metric", metavar="NAME", help="Default: roc_auc for classification, r2 for regression.")
]
Model = Annotated[
    str | None,
    Option(
        "--model", metavar="MODEL", help="boosting (default), forest, logistic, linear, or your own as FILE.py:NAME."
    ),
]
Engine = Annotated[
    str | None, Option("--engine", metavar="NAME", help="polars, duckdb or spark. Default: chosen by size.")
]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The random seed. Default: 0.")]
NoCost = Annotated[bool, Option("--no-cost", help="Do not measure scores or their inflation. Faster.")]
Force = Annotated[bool, Option("--force", help="Overwrite existing files.")]

Format = Annotated[
    str | None,
    Option(
        "--format",
        metavar="FORMAT",
        help="text, json, markdown or html; for findings also sarif or github. "
        "Default: inferred from the suffix of --output, or else text.",
    ),
]
Output = Annotated[Path | None, Option("--output", metavar="FILE", help="Write the report to this file.")]
Select = Annotated[
    list[str] | None, Option("--select", metavar="RULE", help="Check only these rules. May be repeated.")
]
Skip = Annotated[list[str] | None, Option("--skip", metavar="RULE", help="Skip a rule. May be repeated.")]
FailOn = Annotated[
    str | None,
    Option("--fail-on", metavar="LEVEL", help="The lowest severity that exits 1: leak, suspect (default) or never."),
]
Baseline = Annotated[
    Path | None, Option("--baseline", metavar="FILE", help="An earlier JSON report. Its findings do not fail the run.")
]
