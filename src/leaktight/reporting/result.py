"""The base class of every command's result."""

import json
import os
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from leaktight.core import validate_choice
from leaktight.core.atomic_write import write_atomically
from leaktight.reporting.document import Document
from leaktight.reporting.renderers.markdown import render_markdown
from leaktight.reporting.renderers.text import render_document_text
lazy from leaktight.reporting.renderers.html.templating import render_notebook_output, render_page  # Imports Jinja2.


class Result(ABC):
    """A result that can be rendered in each of `formats`, and that has an exit code."""

    formats: ClassVar[tuple[str, ...]] = ("text", "json", "markdown", "html")

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON-serializable values, with the keys of `--format json`."""

    @abstractmethod
    def build_document(self) -> Document:
        """Return the content to render as text or Markdown."""

    def build_html_document(self) -> Document:
        """Return the content to render as HTML. Override this to add plots that are expensive to compute."""
        return self.build_document()

    @property
    def exit_code(self) -> int:
        """The exit status of the corresponding command."""
        return 0

    def render(self, output_format: str = "text", *, colour: bool = False) -> str:
        """Return the result as a string.

        Parameters
        ----------
        output_format : {"text", "json", "markdown", "html"}, default "text"
            A `Report` also supports "sarif" and "github".
        colour : bool, default False
            Whether "text" includes ANSI escape codes.

        Returns
        -------
        str

        Raises
        ------
        LeaktightError
            If `output_format` is not in `formats`.
        """
        match validate_choice("format", output_format, self.formats):
            case "json":
                return json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n"
            case "markdown":
                return render_markdown(self.build_document())
            case "html":
                return render_page(self.build_html_document())
        return render_document_text(self.build_document(), colour)

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Save the result as a self-contained HTML file.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced atomically.

        Raises
        ------
        LeaktightError
            If `path` is not writable.
        """
        write_atomically(path, self.render("html"))

    def _repr_html_(self) -> str:
        return render_notebook_output(self.build_html_document(), self.render())

    def __str__(self) -> str:
        return self.render()

    __repr__ = __str__
