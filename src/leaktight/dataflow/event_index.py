"""The events of one program, indexed for the code rules."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile

from leaktight.core import Location, SourceAnnotation
from leaktight.dataflow.events import (
    Event,
    ExplorationEvent,
    FitEvent,
    LineageStep,
    ScoreEvent,
    ScoreKind,
    SelectionEvent,
    SourceSpan,
    SplitEvent,
    TransformFitEvent,
    TransformKind,
)


class EventIndex:
    """All `events` in execution order, and a list for each event type."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.events = list(events)
        self.splits = [event for event in self.events if isinstance(event, SplitEvent)]
        self.fits = [event for event in self.events if isinstance(event, FitEvent)]
        self.scores = [event for event in self.events if isinstance(event, ScoreEvent)]
        self.selections = [event for event in self.events if isinstance(event, SelectionEvent)]
        self.explorations = [event for event in self.events if isinstance(event, ExplorationEvent)]
        self.held_out_scores = [score for score in self.scores if score.is_held_out]

    def find_split(self, score: ScoreEvent) -> SplitEvent | None:
        """Return the split that separated the rows of `score` from its model's training rows."""
        if score.is_cross_validated:
            return None
        train_rows, test_rows = score.fit.inputs.rows, score.inputs.rows
        splits = [split for split in self.splits if split.test.contains_all(test_rows)]
        splits = [split for split in splits if not split.test.has_overlap(train_rows)]
        if len(splits) > 1:  # A fixed seed repeats the same split, so prefer the latest one before the fit.
            earlier_events = set(takewhile(lambda event: event is not score.fit, self.events))
            earlier_splits = [
                split for split in splits if split in earlier_events and split.rows.has_overlap(train_rows)
            ]
            splits = earlier_splits[-1:] or splits
        return next(iter(splits), None)

    def find_contaminations[S: LineageStep](
        self, step_type: type[S], contaminates: Callable[[S, ScoreEvent], bool]
    ) -> Iterator[Contamination[S]]:
        """Yield one result for each source line that has a step of `step_type` that `contaminates` a held-out score."""
        pairs_by_line: dict[tuple[str, int, int], list[tuple[S, ScoreEvent]]] = defaultdict(list)
        for score in self.held_out_scores:
            for step in score.steps:
                if isinstance(step, step_type) and contaminates(step, score):
                    pairs_by_line[get_sort_key(step.span.location)].append((step, score))
        for pairs in pairs_by_line.values():
            step, score = min(pairs, key=_get_display_priority)
            scores = list(dict.fromkeys(score for _, score in pairs))
            yield Contamination(step, score, scores, self.find_split(score))


@dataclass(frozen=True)
class Contamination[S: LineageStep]:
    """A `step` and the `scores` that it contaminates. The finding shows `score`, and the `split` of its rows."""

    step: S
    score: ScoreEvent
    scores: list[ScoreEvent]
    split: SplitEvent | None

    def build_annotations(self, label: str, *, is_harmful: bool = True) -> tuple[SourceAnnotation, ...]:
        """Return the annotations of the step, which gets `label`, the split and the score."""
        labeled_spans = [(self.step.span, label)]
        if self.split:
            labeled_spans.append((self.split.span, "the test rows are split off here"))
        outcome = "prediction" if self.score.kind is ScoreKind.PREDICTION else "score"
        effect = "is contaminated" if is_harmful else "is on those rows"
        return annotate_spans(*labeled_spans, (self.score.span, f"this {outcome} {effect}"))


def _get_display_priority(pair: tuple[LineageStep, ScoreEvent]) -> tuple[bool, bool, int, str, int]:
    """Prefer a metric on a test set, and the leftmost step. The kind breaks ties, because steps come from a set."""
    step, score = pair
    kind_index = list(TransformKind).index(step.kind) if isinstance(step, TransformFitEvent) else 0
    return score.kind is ScoreKind.PREDICTION, score.is_cross_validated, step.span.start, step.name, kind_index


def get_sort_key(location: Location) -> tuple[str, int, int]:
    return location.path, location.cell or 0, location.line


def format_line(span: SourceSpan) -> str:
    cell, line = span.location.cell, span.location.line
    return f"line {line}" if cell is None else f"cell {cell}, line {line}"


def get_score_locations(scores: Iterable[ScoreEvent]) -> tuple[Location, ...]:
    return tuple(sorted(dict.fromkeys(score.span.location for score in scores), key=get_sort_key))


def annotate_spans(*labeled_spans: tuple[SourceSpan, str]) -> tuple[SourceAnnotation, ...]:
    """Return one annotation for each source line, with the first label given for that line."""
    annotations = {get_sort_key(span.location): span.to_annotation(label) for span, label in reversed(labeled_spans)}
    return tuple(reversed(annotations.values()))
