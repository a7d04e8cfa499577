"""Convert a command's options to the arguments of its public function."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import Option

from leaktight.core import LeaktightError

ReadOptions = Annotated[
    list[str] | None,
    Option(
        "--read",
        metavar="KEY=VALUE",
        help="How to parse a file: dates=dmy, 'decimal=,', separator=tab, encoding=cp1251, header=3 or sheet=NAME. "
        "May be repeated.",
    ),
]

_CLI_ONLY_NAMES = frozenset({"context", "destination", "output", "output_format"})


def call_with_options[T](function: Callable[..., T], command_locals: Mapping[str, Any]) -> T:
    """Call `function` with a command's options as keywords of the same names. A flag `no_x` becomes `x=False`."""
    arguments: dict[str, Any] = {}
    for name, value in command_locals.items():
        if name.startswith("no_"):
            arguments[name.removeprefix("no_")] = not value
        elif name not in _CLI_ONLY_NAMES:
            arguments[name] = value
    if "read" in arguments:
        arguments["read"] = _parse_read_options(command_locals["read"])
    return function(**arguments)


def _parse_read_options(pairs: list[str] | None) -> dict[str, str] | None:
    """Convert the values of `--read` to the `read` argument of a public function."""
    options = {}
    for pair in pairs or ():
        key, separator, value = pair.partition("=")
        if not separator:
            raise LeaktightError(f"--read {pair} must have the form KEY=VALUE, such as dates=dmy.")
        options[key.strip()] = value
    return options or None
