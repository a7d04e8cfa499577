"""Results as GitHub Flavored Markdown."""

import re
from itertools import pairwise

from leaktight.core.formatting import capitalize_first, format_sentence
from leaktight.reporting import document as model
from leaktight.reporting.document import Block, Document, Table
from leaktight.reporting.escaping import escape_command, split_code_spans
from leaktight.reporting.figures import Figure
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.renderers.diagnostics import render_listings
from leaktight.reporting.renderers.terminal import AnsiStyler

_MARKUP_CHARACTER = re.compile(r"[\\`*_\[\]<>|~&#$]|^[-+=]|:(?=\w+:)")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?: |$))")
# GitHub turns these into links and mentions despite backslash escapes. A code span prevents that.
_AUTOLINK = re.compile(r"((?<!\S)\S*?(?:://|www\.|@|#\d)\S*)")


def render_markdown(document: Document) -> str:
    answer = document.answer and f"Can the score be trusted? **{_escape_text(document.answer)}.**"
    verdict = f"**{_escape_text(document.headline)}** {_escape_text(document.explanation)}".rstrip()
    paragraphs = [f"# {_escape_text(document.title)}", _escape_text(document.subject), answer, verdict]
    blocks = [block for block in document.blocks if not isinstance(block, Figure)]
    for block, next_block in pairwise([*blocks, None]):
        is_empty_section = isinstance(block, model.Heading) and isinstance(next_block, model.Heading | None)
        paragraphs += [] if is_empty_section else _render_block(block)
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _render_block(block: Block | None) -> list[str]:
    match block:
        case model.Heading(text):
            return [f"## {_escape_text(text)}"]
        case model.Paragraph(text):
            return [_escape_text(text)]
        case model.NumberedList(items):
            return ["\n".join(f"{number}. {_escape_text(item)}" for number, item in enumerate(items, 1))]
        case model.Command(label, line):
            return [f"{_escape_text(label)}:", _render_code_block([escape_command(line)], "sh")]
        case model.NextSteps(items, commands):
            children: list[Block] = [model.Heading("What to do next"), model.NumberedList(items), *commands]
            return [paragraph for child in children for paragraph in _render_block(child)]
        case Table():
            return [_render_table(block)]
        case model.Checklist():
            return [_render_table(block.to_table())]
        case model.Collapsible(summary, content):
            return [f"{_escape_text(summary)}:", *_render_block(content)]
        case FindingView():
            return _render_finding(block)
    return []


def _render_finding(view: FindingView) -> list[str]:
    """Return the paragraphs of a finding. Those that do not apply are empty."""
    finding = view.finding
    source_lines = render_listings(view, AnsiStyler(is_enabled=False)) if finding.source_annotations else []
    return [
        f"### {capitalize_first(finding.severity)}: {view.rule.title}",
        " · ".join(filter(None, [_render_code_span(finding.rule), _escape_text(view.subject)])),
        _escape_text(" ".join([format_sentence(finding.message), *view.notices])),
        _render_code_block(source_lines, "text") if source_lines else "",
        _render_table(view.example_rows) if view.example_rows else "",
        view.cost_details and f"**Effect.** {_escape_text(view.cost_details)}",
        view.question and f"**Question.** {_escape_text(view.question)}",
        f"**Fix.** {_escape_text(format_sentence(view.fix_text))}",
        _render_code_block(view.fix_code_lines, "python") if view.fix_code_lines else "",
    ]


def _render_table(table: Table) -> str:
    header, *rows = ([_escape_text(cell, in_table=True) for cell in row] for row in (table.header, *table.rows))
    delimiters = ["---:" if is_numeric else "---" for is_numeric in table.numeric_mask]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, delimiters, *rows))


def _escape_text(text: str, *, in_table: bool = False) -> str:
    """Return Markdown that displays `text` literally, with its backticked names and its URLs as code spans."""
    fragments: list[str] = []
    for segment, is_code in split_code_spans(text.strip()):
        for index, fragment in enumerate([segment] if is_code else _AUTOLINK.split(segment)):
            is_autolink = index % 2 == 1
            if is_code or is_autolink:
                span = _render_code_span(fragment.replace("|", r"\|") if in_table else fragment)
                # Without a space, the backticks of adjacent spans would form one delimiter.
                fragments.append(f" {span}" if fragments and fragments[-1].endswith("`") else span)
            elif fragment:
                fragments.append(_MARKUP_CHARACTER.sub(r"\\\g<0>", fragment))
    return _LIST_NUMBER.sub(r"\g<0>\\", "".join(fragments))


def _render_code_span(text: str) -> str:
    fence = _choose_fence(text, min_length=1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _render_code_block(lines: list[str], language: str) -> str:
    body = "\n".join(lines)
    fence = _choose_fence(body, min_length=3)
    return f"{fence}{language}\n{body}\n{fence}"


def _choose_fence(content: str, min_length: int) -> str:
    """Return a run of backticks longer than any in `content`, so that `content` cannot close it."""
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", content))])
