"""The events of a traced run, in the order in which they occur."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from leaktight.dataflow import Event, FitEvent, ModelInput, ScoreEvent, SelectionEvent, SourceSpan
from leaktight.tracing.instrumentation.hooks import reset_hot_path_guards
from leaktight.tracing.provenance.row_ids import RowSet
from leaktight.tracing.provenance.taints import NO_TAINTS, LabelFingerprint, ModelTables, Taints

# Events of one kind stored per expression. Later ones are only counted, which bounds the time of the rules.
MAX_EVENTS_PER_SPAN = 100


@dataclass(eq=False)
class TracedInput(ModelInput):
    """A model input. `finalize_events` derives its `steps` from its taints once the scored rows are known."""

    rows: RowSet
    taints: Taints = NO_TAINTS
    row_taints: Taints = NO_TAINTS


@dataclass(eq=False)
class TracedFit(FitEvent):
    """A model fit. `used_columns` is the result of `find_used_columns`.

    A dummy estimator `is_baseline`, and is not a candidate in model selection.
    """

    inputs: TracedInput
    used_columns: Sequence[Hashable] | None = None
    label_taints: Taints = NO_TAINTS
    is_supervised: bool = True
    is_baseline: bool = False
    has_later_labels: bool = False
    label_fingerprint: LabelFingerprint | None = None


@dataclass(eq=False)
class TracedScore(ScoreEvent):
    fit: TracedFit
    inputs: TracedInput

    @property
    def is_held_out(self) -> bool:
        return self.is_cross_validated or not self.fit.inputs.rows.has_overlap(self.inputs.rows)


@dataclass(eq=False)
class PredictionTaint:
    score: TracedScore
    train_tables: ModelTables
    test_tables: ModelTables


@dataclass(eq=False)
class MetricTaint:
    """The value of a metric. `curve_name` is set if it has one value per threshold. `optimum` is "min" or "max"."""

    scores: tuple[TracedScore, ...]
    curve_name: str = ""
    optimum: str | None = None
    label_fingerprint: LabelFingerprint | None = None


@dataclass(frozen=True)
class FinalEvaluation:
    """The score whose tables the post-run audit checks."""

    score: TracedScore
    train: ModelTables
    test: ModelTables | None
    is_near_perfect: bool = False

    @property
    def partitions(self) -> list[ModelTables]:
        return [self.train, self.test] if self.test else [self.train]

    @property
    def priority(self) -> tuple[bool, bool]:
        """A score on a test set ranks above a cross-validated score, and that above a training score."""
        return self.score.is_held_out, self.test is not None


@dataclass
class EventLog:
    """`untracked_reasons` explains each expression at which rows could not be tracked.

    `read_extremes` names the extreme, such as "min" or "first", that a selection read from its scores.
    """

    events: list[Event] = field(default_factory=list)
    counts: Counter[tuple[SourceSpan, object]] = field(default_factory=Counter)
    untracked_reasons: dict[SourceSpan, str] = field(default_factory=dict)
    read_extremes: dict[SelectionEvent, str] = field(default_factory=dict)
    final_evaluation: FinalEvaluation | None = None

    def add_event(self, event: Event) -> None:
        key = event.span, event.kind if isinstance(event, ScoreEvent) else type(event)
        self.counts[key] += 1
        if self.counts[key] <= MAX_EVENTS_PER_SPAN:
            self.events.append(event)
            if isinstance(event, FitEvent | ScoreEvent):
                reset_hot_path_guards()

    def remove_cell(self, cell: int) -> None:
        self.events = [event for event in self.events if event.span.location.cell != cell]
        reasons = self.untracked_reasons.items()
        self.untracked_reasons = {span: reason for span, reason in reasons if span.location.cell != cell}
        if self.final_evaluation and self.final_evaluation.score not in self.events:
            self.final_evaluation = None

    def add_evaluation(self, evaluation: FinalEvaluation) -> None:
        """Add the score of `evaluation`, which becomes the final one unless the current one has a higher priority."""
        self.add_event(evaluation.score)
        current = self.final_evaluation
        is_same_model = current and current.score.fit is evaluation.score.fit
        if current and is_same_model and current.is_near_perfect and current.score.is_held_out:
            evaluation = replace(evaluation, is_near_perfect=True)
        if not current or evaluation.priority >= current.priority:
            self.final_evaluation = evaluation

    def get_event_order(self) -> dict[Event, int]:
        return {event: index for index, event in enumerate(self.events)}
