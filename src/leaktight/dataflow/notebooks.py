"""Reading the code cells of a Jupyter notebook, in any format version."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Importing nbformat takes as long as the rest of `lint`, so only notebooks in an old format load it.
lazy from nbformat import ValidationError, convert, reader

from leaktight.core import LeaktightError

_CURRENT_FORMAT_VERSION = 4
_CELL_TYPES = ("code", "markdown", "raw", "heading")


@dataclass(frozen=True)
class NotebookCell:
    """A code cell. `number` counts all cells from 1, and `source` includes any magics."""

    number: int
    source: str
    tags: tuple[str, ...] = ()


def read_code_cells(path: Path) -> list[NotebookCell]:
    """Return the code cells of the notebook at `path`. Raise `LeaktightError` unless it is a valid Python notebook."""
    cells = []
    try:
        notebook = _convert_to_current_format(json.loads(path.read_bytes()))
        language = _get_language(notebook.get("metadata", {}))
        for number, cell in enumerate(notebook["cells"], 1):
            if (cell_type := cell["cell_type"]) not in _CELL_TYPES:
                raise LeaktightError(f'{path} has the unknown cell_type "{cell_type}" in cell {number}')
            if cell_type == "code":
                tags = (cell.get("metadata") or {}).get("tags") or ()
                cells.append(NotebookCell(number, "".join(cell["source"]), tuple(tags)))
    except OSError as error:
        raise LeaktightError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise LeaktightError(f"{path} is not a notebook, as its JSON is invalid: {error}") from None
    except AttributeError, LookupError, TypeError:
        raise LeaktightError(f"{path} is JSON, but does not contain notebook cells") from None
    if not any(name in language.lower() for name in ("python", "pyspark")):
        raise LeaktightError(f"{path} is a notebook in {language}, and only Python is supported")
    return cells


def _convert_to_current_format(notebook: Any) -> Any:
    if notebook.get("nbformat", _CURRENT_FORMAT_VERSION) >= _CURRENT_FORMAT_VERSION:
        return notebook
    try:
        return convert(reader.reads(json.dumps(notebook)), _CURRENT_FORMAT_VERSION)  # type: ignore[no-untyped-call]
    except ValidationError as error:
        raise TypeError from error


def _get_language(metadata: Any) -> str:
    kernel_language = metadata.get("kernelspec", {}).get("language")
    return str(kernel_language or metadata.get("language_info", {}).get("name") or "Python")
