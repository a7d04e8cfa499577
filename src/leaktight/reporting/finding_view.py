"""The display texts of a finding, shared by all renderers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import dedent

from leaktight.core import Finding, Rule, Severity, format_repeated_option, get_rule
from leaktight.core.formatting import (
    Tone,
    choose_score_decimals,
    describe_cost,
    format_count,
    format_names,
    format_number,
    format_sentence,
    is_inflation_significant,
    join_phrases,
)
from leaktight.reporting.escaping import escape_command, escape_source_line
from leaktight.reporting.figures import Figure
from leaktight.reporting.source_listing import SourceListing, build_listings
from leaktight.reporting.table import Table

_PRONOUN_QUESTION = re.compile(r"(Is|Are) (?:it|they|these)\b")
_SEVERITY_TONES: dict[Severity, Tone] = {"leak": "bad", "suspect": "doubtful", "note": "neutral"}


@dataclass(frozen=True)
class FindingView:
    finding: Finding
    in_baseline: bool = False
    figures: Sequence[Figure] = ()

    @property
    def rule(self) -> Rule:
        return get_rule(self.finding.rule)

    @property
    def label(self) -> str:
        return f"{self.finding.severity}[{self.finding.rule}]"

    @property
    def tone(self) -> Tone:
        return _SEVERITY_TONES[self.finding.severity]

    @property
    def subject(self) -> str:
        """The source location, the columns or the number of rows that the finding concerns."""
        finding = self.finding
        if finding.location:
            return f"`{finding.location}`"
        if finding.columns:
            return format_names(finding.columns)
        return format_count(finding.test_rows, "test row") if finding.test_rows else ""

    @property
    def leak_phrases(self) -> list[str]:
        """Noun phrases for what the honest score excludes. They complete "the score without ..."."""
        if self.rule.leak_phrase:
            return [self.rule.leak_phrase.format(columns=format_names(self.finding.columns))]
        return [f"`{name}`" for name in self.finding.columns] or [f"the {self.finding.rule} leak"]

    def prefix_with_subject(self, sentence: str) -> str:
        """Return `sentence` with the finding's subject in it, for display apart from the finding."""
        finding = self.finding
        if not finding.location and any(f"`{name}`" in sentence for name in finding.columns):
            return sentence
        if finding.columns and (match := _PRONOUN_QUESTION.match(sentence)):
            return f"{match[1]} {format_names(finding.columns)}{sentence[match.end() :]}"
        return f"{self.subject if finding.location else self.rule.title}: {sentence}"

    @property
    def cost_sentence(self) -> str:
        """The effect on the score, or "" if it was not measured."""
        if not (cost := self.finding.cost):
            return ""
        is_conditional = self.finding.severity == "suspect" and is_inflation_significant(cost)
        return f"{'If it is a leak, it' if is_conditional else 'It'} {describe_cost(cost)}."

    @property
    def cost_details(self) -> str:
        """`cost_sentence`, followed by the two scores that were compared."""
        if not (cost := self.finding.cost):
            return ""
        leaky, honest = (format_number(value, choose_score_decimals(cost)) for value in (cost.leaky, cost.honest))
        return f"{self.cost_sentence} The score is {leaky} with this finding alone, and {honest} with all fixed."

    @property
    def example_rows(self) -> Table | None:
        """Rows of the user's data. A finding has them only with `show_rows=True`."""
        rows = self.finding.evidence.get("rows")
        if not (isinstance(rows, list) and rows and isinstance(rows[0], dict)):
            return None
        return Table(list(rows[0]), [["" if cell is None else str(cell) for cell in row.values()] for row in rows])

    @property
    def question(self) -> str:
        """The finding's question, with the option that answers it."""
        finding = self.finding
        question = finding.question or ""
        accepts_declaration = self.rule.asks_availability and finding.columns and not finding.location
        if question and accepts_declaration and "--available" not in question:
            return f"{question} If so: {format_column_option('--available', finding.columns)}"
        return question

    @property
    def fix_text(self) -> str:
        """The first line of `Finding.fix`, which is prose."""
        return self.finding.fix.partition("\n")[0]

    @property
    def fix_code_lines(self) -> list[str]:
        """The remaining lines of `Finding.fix`, which are code."""
        code = dedent(self.finding.fix.partition("\n")[2]).strip("\n")
        return [escape_source_line(line) for line in code.split("\n")] if code else []

    @property
    def listings(self) -> list[SourceListing]:
        return build_listings(self.finding)

    @property
    def notices(self) -> list[str]:
        """Sentences on affected locations that are not listed, a missing cost, and a baseline match."""
        finding, notices = self.finding, []
        locations = [annotation.location for annotation in finding.source_annotations]
        listed_lines = {(location.path, location.cell, location.line) for location in locations}
        if unlisted := [
            str(location)
            for location in finding.affects
            if (location.path, location.cell, location.line) not in listed_lines
        ]:
            notices.append(f"It affects {join_phrases(unlisted, max_count=4)}.")
        if finding.cost_reason:
            notices.append(format_sentence(f"score inflation not measured: {finding.cost_reason}"))
        if self.in_baseline:
            notices.append("It is in the baseline, so it does not fail this run.")
        return notices


def format_column_option(option: str, columns: Sequence[str]) -> str:
    """Return `option` repeated for each of `columns`, quoted for the shell and enclosed in backticks."""
    return f"`{escape_command(format_repeated_option(option, columns))}`"
