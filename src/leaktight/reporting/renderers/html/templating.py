"""The Jinja environment, its filters, and the context of the templates."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from leaktight.core.formatting import format_sentence
from leaktight.reporting.document import Block, Command, Document, Heading, NextSteps, Statistics
from leaktight.reporting.escaping import escape_command, escape_control_characters, split_code_spans
from leaktight.reporting.figures import Figure
from leaktight.reporting.renderers.html.drawing import draw_figure


def render_page(document: Document) -> str:
    return _render_template("page.html", document)


def render_notebook_output(document: Document, fallback_text: str) -> str:
    """Return an HTML fragment. A viewer that does not support shadow DOM displays `fallback_text`."""
    return _render_template("notebook.html", document, fallback_text=fallback_text)


def _render_template(name: str, document: Document, **context: str) -> str:
    blocks = list(document.blocks)
    trailing_commands: list[Command] = []
    while blocks and isinstance(last_block := blocks[-1], Command):
        trailing_commands.insert(0, last_block)
        blocks.pop()
    blocks += [NextSteps(commands=trailing_commands)] if trailing_commands else []
    template = _get_environment().get_template(name)
    return template.render(
        document=document,
        first_screen=[block for kind in (Statistics, NextSteps) for block in blocks if isinstance(block, kind)],
        sections=_group_by_heading(block for block in blocks if not isinstance(block, Statistics | NextSteps)),
        version=version("leaktight"),
        **context,
    )


def _group_by_heading(blocks: Iterable[Block]) -> list[tuple[str, list[Block]]]:
    """Return the heading and the blocks of each nonempty section."""
    sections: list[tuple[str, list[Block]]] = [("", [])]
    for block in blocks:
        if isinstance(block, Heading):
            sections.append((block.text, []))
        else:
            sections[-1][1].append(block)
    return [(heading, content) for heading, content in sections if content]


def _render_prose(text: str) -> Markup:
    """Escape `text`, and render its backticked names as `<code>`."""
    return Markup().join(
        _render_code_span(segment) if is_code else _mark_options(segment) for segment, is_code in split_code_spans(text)
    )


def _render_code_span(name: str) -> Markup:
    """Return a `<code>` element that can wrap after each underscore."""
    return Markup("<code>{}</code>").format(_mark_options(name).replace("_", Markup("_<wbr>")))


def _mark_options(text: str) -> Markup:
    """Escape `text`, and prevent line breaks after the dashes of its command-line options."""
    option_template = Markup('<span class="word">{}</span>')
    segments = enumerate(re.split(r"(--\w[\w-]*)", text))
    return Markup().join(option_template.format(segment) if index % 2 else segment for index, segment in segments)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "render_prose": _render_prose,
        "strip_backticks": lambda text: "".join(segment for segment, _ in split_code_spans(text)),
        "escape_control_characters": escape_control_characters,
        "render_command": lambda line: _mark_options(escape_command(line)),
        "format_sentence": format_sentence,
        "draw_figure": draw_figure,
        "get_block_type": lambda block: "Figure" if isinstance(block, Figure) else type(block).__name__,
    }
    return environment
