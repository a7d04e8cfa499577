"""The document model: a result's content, independent of the output format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from leaktight.core.formatting import Tone as Tone
from leaktight.reporting.figures import Figure
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.table import Table as Table

_FIRST_SENTENCE = re.compile(r"(?:`[^`]*`|[^`])*?[.?!](?= )")  # Punctuation inside backticks does not end it.


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    """Plain text. The only markup is backticks around identifiers."""

    text: str


@dataclass(frozen=True)
class NumberedList:
    items: Sequence[str]


@dataclass(frozen=True)
class Command:
    """A shell command, quoted so that it runs as printed."""

    label: str
    line: str


@dataclass(frozen=True)
class NextSteps:
    """Recommended actions. HTML shows them on the first screen, regardless of their position among the blocks."""

    items: Sequence[str] = ()
    commands: Sequence[Command] = ()


@dataclass(frozen=True)
class ChecklistRow:
    name: str
    description: str
    status: str
    tone: Tone
    detail: str


@dataclass(frozen=True)
class Checklist:
    """`subject` is the header of the first column."""

    subject: str
    rows: Sequence[ChecklistRow]

    def to_table(self) -> Table:
        return Table((self.subject, "Status", "Detail"), [(row.name, row.status, row.detail) for row in self.rows])


@dataclass(frozen=True)
class Collapsible:
    """Content that HTML hides until the reader expands `summary`."""

    summary: str
    content: Table | Checklist


@dataclass(frozen=True)
class Statistic:
    label: str
    value: str
    detail: str
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Statistics:
    """Key numbers for the first screen of HTML. Other formats omit them, since the verdict states them."""

    items: Sequence[Statistic]


TextBlock = Heading | Paragraph | NumberedList | Command | NextSteps
Block = TextBlock | Table | Checklist | Collapsible | Statistics | Figure | FindingView


@dataclass(frozen=True)
class Document:
    """A verdict, followed by `blocks`.

    `answer` is the short answer to "Can the score be trusted?", and `tone` selects its color and icon.
    `subject` describes the input in one line.
    """

    title: str
    verdict: str
    blocks: Sequence[Block] = ()
    answer: str = ""
    tone: Tone = "neutral"
    subject: str = ""

    @property
    def headline(self) -> str:
        """The first sentence of `verdict`."""
        match = _FIRST_SENTENCE.match(self.verdict)
        return match[0] if match else self.verdict

    @property
    def explanation(self) -> str:
        """The remaining sentences of `verdict`."""
        return self.verdict.removeprefix(self.headline).lstrip()
