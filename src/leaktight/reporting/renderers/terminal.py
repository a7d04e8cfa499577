"""Line wrapping, column alignment and ANSI styling. Wrapping and alignment escape control characters."""

import re
import unicodedata
from dataclasses import dataclass

from leaktight.reporting.escaping import escape_control_characters
from leaktight.reporting.table import Table

MAX_LINE_WIDTH = 80  # Terminal columns.
# Select Graphic Rendition parameters for each severity, tone and text style.
_ANSI_CODES = {
    "leak": "1;31",
    "suspect": "1;33",
    "note": "1;36",
    "bad": "1;31",
    "doubtful": "1;33",
    "good": "1;32",
    "neutral": "1",
    "bold": "1",
    "gutter": "1;34",
    "faint": "2",
}
_UNBREAKABLE_WORD = re.compile(r"(?:`[^`]*`|[^ ])+")  # Text in backticks stays on one line.


@dataclass(frozen=True)
class AnsiStyler:
    is_enabled: bool

    def apply_style(self, text: str, style: str) -> str:
        return f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m" if self.is_enabled and text else text

    def wrap_with_prefix(self, prefix: str, style: str, text: str, subsequent_indent: str = "") -> list[str]:
        """Wrap `prefix` and `text` as one paragraph, and apply `style` to `prefix`, which can span several lines."""
        lines = wrap_text(f"{prefix} {text}", subsequent_indent=subsequent_indent)
        remaining_length = len(escape_control_characters(prefix))
        for index, line in enumerate(lines):
            lines[index] = self.apply_style(line[:remaining_length], style) + line[remaining_length:]
            remaining_length = max(0, remaining_length - len(line) - 1)
        return lines


def measure_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies. East Asian wide characters occupy two."""
    if text.isascii():
        return len(text)
    characters = [character for character in text if not unicodedata.combining(character)]
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in characters)


def wrap_text(text: str, indent: str = "", subsequent_indent: str | None = None) -> list[str]:
    """Return the lines of `text`. Those after the first start with `subsequent_indent`, by default `indent`."""
    lines: list[str] = []
    for word in _UNBREAKABLE_WORD.findall(escape_control_characters(text)):
        if lines and measure_width(lines[-1]) + 1 + measure_width(word) <= MAX_LINE_WIDTH:
            lines[-1] += f" {word}"
        else:
            lines.append((subsequent_indent if lines and subsequent_indent is not None else indent) + word)
    return lines


def align_table(table: Table, styler: AnsiStyler) -> list[str]:
    rows = [[escape_control_characters(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(measure_width, column)) for column in zip(*rows, strict=True)]
    numeric_mask = table.numeric_mask

    def pad_cell(cell: str, width: int, is_numeric: bool) -> str:
        padding = " " * (width - measure_width(cell))
        return padding + cell if is_numeric else cell + padding

    header, *body = ("  ".join(map(pad_cell, row, widths, numeric_mask, strict=True)).rstrip() for row in rows)
    return [styler.apply_style(header, "bold"), *body]
