"""Writing of a command's result to a file or a stream."""

import errno
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn, TextIO

import typer

from leaktight.cli.progress import PROGRESS_HANDLER
from leaktight.core import LeaktightError, validate_choice
from leaktight.core.atomic_write import write_atomically
from leaktight.core.output_paths import validate_output_path
lazy from leaktight.reporting import Report, Result  # `--help` does not need them.

_SUFFIX_FORMATS = {
    ".json": "json",
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".markdown": "markdown",
    ".sarif": "sarif",
}
# A report with such a suffix would not open, and could overwrite an input that a setting or a script names.
_REJECTED_SUFFIXES = (
    *(".pdf", ".doc", ".docx", ".pptx", ".png", ".svg", ".xml", ".py", ".ipynb", ".toml"),
    *(".csv", ".tsv", ".xls", ".xlsx", ".parquet", ".pq", ".arrow", ".feather", ".gz", ".zip"),
)
_BROKEN_PIPE_ERRNOS = (errno.EPIPE, errno.EINVAL)  # Windows reports a closed pipe as EINVAL.


class Destination:
    """The validated `--format` and `--output`. A command creates it first, so that an invalid option fails fast.

    `path` must not be one of `inputs`. `has_findings` enables the formats that only a `Report` supports.
    """

    def __init__(
        self,
        output_format: str | None,
        path: Path | None,
        inputs: Iterable[str | Path | None] = (),
        has_findings: bool = True,
    ) -> None:
        supported_formats = (Report if has_findings else Result).formats
        inferred_format = _SUFFIX_FORMATS.get(path.suffix.lower()) if path else None
        self.output_format = validate_choice("format", output_format or inferred_format or "text", supported_formats)
        self.path = path and path.absolute()
        if path:
            validate_output_path("--output", path, inputs)
        if path and path.suffix.lower() in _REJECTED_SUFFIXES:
            raise LeaktightError(
                f"--output {path}: a report cannot be a {path.suffix} file. Use .html, .md, .json or .txt. For a PDF, "
                "print the HTML report from a browser."
            )

    def write_and_exit(self, result: Result, stream: TextIO | None = None) -> NoReturn:
        """Write `result` to the file, or else to `stream` (by default stdout), and exit with its exit code."""
        stream = stream or sys.stdout
        use_colour = not self.path and stream.isatty() and not os.environ.get("NO_COLOR")
        text = result.render(self.output_format, colour=use_colour)
        PROGRESS_HANDLER.clear_line()
        if self.path:
            write_atomically(self.path, text)
            # A failed job's log must point to the report, but a traced program's stderr must stay unchanged.
            if sys.stderr.isatty() or (result.exit_code and stream is sys.stdout):
                print(f"Wrote the report to {self.path.name!r}.", file=sys.stderr)
        else:
            write_to_stream(text, stream, is_for_terminal=self.output_format == "text")
        raise typer.Exit(result.exit_code)


def write_to_stream(text: str, stream: TextIO, *, is_for_terminal: bool = True) -> None:
    """Write `text`, as UTF-8 unless `is_for_terminal`. Ignore a broken pipe, so that `| head` keeps the exit code."""
    encoding = stream.encoding if is_for_terminal else "utf-8"
    try:
        stream.flush()
        stream.buffer.write(text.encode(encoding, "backslashreplace"))
        stream.flush()
    except OSError as error:
        # Python flushes the stream again at exit, which must not fail.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if error.errno not in _BROKEN_PIPE_ERRNOS:
            raise
