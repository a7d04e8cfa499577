"""One finding as terminal text: paragraphs for a data finding, annotated source lines for a code finding."""

from leaktight.core.formatting import format_sentence
from leaktight.reporting.escaping import escape_control_characters
from leaktight.reporting.finding_view import FindingView
from leaktight.reporting.renderers.terminal import AnsiStyler, align_table, measure_width, wrap_text
from leaktight.reporting.source_listing import ListingLine


def render_finding(view: FindingView, styler: AnsiStyler) -> list[str]:
    return _render_code_finding(view, styler) if view.finding.location else _render_data_finding(view, styler)


def render_listings(view: FindingView, styler: AnsiStyler) -> list[str]:
    """Return the finding's source lines with line numbers and underlines, in the style of a compiler."""
    listings = view.listings
    number_width = max([2, *(len(str(line.number)) for listing in listings for line in listing.lines)])
    empty_gutter = styler.apply_style(f"{'':{number_width}} |", "gutter")
    lines = []
    for listing in listings:
        lines.append(f"{'':{number_width}}{styler.apply_style('-->', 'gutter')} {listing.location}")
        body = []
        for line in listing.lines:
            if line.follows_omission:
                body.append(styler.apply_style("...", "gutter"))
            if not line.is_repeated:
                gutter = styler.apply_style(f"{line.number:{number_width}} |", "gutter")
                body.append(f"{gutter} {line.prefix}{line.underlined}{line.suffix}")
            body.append(f"{empty_gutter} {_render_underline(line, view.finding.severity, styler)}")
        lines += [empty_gutter, *body, empty_gutter] if body else []
    return lines


def _render_underline(line: ListingLine, severity: str, styler: AnsiStyler) -> str:
    character, style = ("^", severity) if line.is_primary else ("-", "gutter")
    underline = character * max(1, measure_width(line.underlined))
    return " " * measure_width(line.prefix) + styler.apply_style(f"{underline} {line.label}".rstrip(), style)


def _render_code_finding(view: FindingView, styler: AnsiStyler) -> list[str]:
    lines = styler.wrap_with_prefix(f"{view.label}:", view.finding.severity, view.finding.message, "  ")
    lines += render_listings(view, styler)
    for text in [view.cost_sentence, *view.notices, view.question]:
        lines += wrap_text(text)
    lines += styler.wrap_with_prefix("fix:", "good", view.fix_text, "     ")
    return lines + [f"     {line}".rstrip() for line in view.fix_code_lines]


def _render_data_finding(view: FindingView, styler: AnsiStyler) -> list[str]:
    subject = view.subject and f"  {escape_control_characters(view.subject)}"
    lines = [styler.apply_style(view.label, view.finding.severity) + styler.apply_style(subject, "bold")]
    message, fix = format_sentence(view.finding.message), format_sentence(f"Fix: {view.fix_text}")
    for text in [message, view.cost_sentence, *view.notices, view.question, fix]:
        lines += wrap_text(text, "  ")
    table_lines = align_table(view.example_rows, styler) if view.example_rows else []
    return lines + [f"    {line}".rstrip() for line in (*table_lines, *view.fix_code_lines)]
