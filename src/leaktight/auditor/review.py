"""Walk through the features that carry the score, and collect the user's answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum

from leaktight.auditor.report_builder import audit_dataset
from leaktight.core import get_rule
from leaktight.core.formatting import format_number, get_metric_label
from leaktight.reporting import Report, ReportPolicy
from leaktight.reporting.escaping import escape_control_characters
from leaktight.rules.context import AuditOptions
from leaktight.tables import Dataset


class Answer(Enum):
    """A reply to "Is this feature known at prediction time?"."""

    YES = "y"
    NO = "n"
    SKIP = "s"
    QUIT = "q"


@dataclass(frozen=True)
class Prompt:
    """The `column` to ask about, and a `description` of how the score depends on it."""

    column: str
    description: str


def ask_on_stdin(prompt: Prompt) -> Answer:
    """Print `prompt`, and read replies until one is valid. The end of the input quits."""
    answers = {reply: answer for answer in Answer for reply in (answer.value, answer.name.lower())}
    print(escape_control_characters(f"`{prompt.column}`: {prompt.description}"))
    while True:
        try:
            reply = input("Is it known at prediction time? [y]es, [n]o, [s]kip, [q]uit: ").strip().lower()
        except EOFError:
            reply = Answer.QUIT.value
        print()
        if reply in answers:
            return answers[reply]


def iter_answers(
    dataset: Dataset, policy: ReportPolicy, options: AuditOptions, ask: Callable[[Prompt], Answer]
) -> Iterator[tuple[str, bool]]:
    """Call `ask` for one feature at a time, strongest first, and yield each answered column with its availability.

    The table is audited again after each `Answer.NO`, since removing a feature changes the rank of the others.
    """
    asked_columns: set[str] = set()
    while True:
        report = audit_dataset(dataset, policy, options)
        prompts = {prompt.column: prompt for prompt in _iter_prompts(report) if prompt.column not in asked_columns}
        if not prompts:
            return
        for prompt in prompts.values():
            asked_columns.add(prompt.column)
            answer = ask(prompt)
            if answer is Answer.QUIT:
                return
            if answer is not Answer.SKIP:
                yield prompt.column, answer is Answer.YES
            if answer is Answer.NO:
                options = replace(options, unavailable=(*options.unavailable, prompt.column))
                break
            # A skipped column counts as available in this review only, so that weaker features get their turn.
            options = replace(options, available=(*options.available, prompt.column))


def _iter_prompts(report: Report) -> Iterator[Prompt]:
    """Yield the columns of the suspects that an answer settles, and then the report's questions."""
    for finding in report.findings:
        if finding.severity == "suspect" and get_rule(finding.rule).asks_availability:
            yield from (Prompt(column, finding.message) for column in finding.columns)
    for question in report.details["questions"]:
        description = "It is one of the strongest features."
        if report.score and question["score_without"] is not None:
            description = (
                f"{get_metric_label(report.score.metric)} is {format_number(report.score.honest)} with it, "
                f"and {format_number(question['score_without'])} without it."
            )
        yield Prompt(question["column"], description)
