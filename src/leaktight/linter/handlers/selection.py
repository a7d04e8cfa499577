"""Code that selects the best of several scores."""

from typing import cast

from leaktight.dataflow import ScoreEvent, ScoreKind, SelectionEvent, SourceSpan
from leaktight.dataflow.event_index import get_sort_key
from leaktight.linter.domain.conversion import extract_frame, get_strings
from leaktight.linter.domain.frame import AbstractFrame
from leaktight.linter.domain.lineage import LineageFlag
from leaktight.linter.domain.rows import RowPartition, SymbolicRows
from leaktight.linter.domain.state import AbstractCall, AnalysisState
from leaktight.linter.domain.values import Constant, SliceValue, Value

_OPPOSITE_EXTREMA = {"min": "max", "max": "min"}
_FIRST_OR_LAST_SELECTORS = (Constant(0), Constant(-1), SliceValue(None, Constant(1), None))


def get_metric_scores(value: Value | None) -> list[ScoreEvent]:
    """Return the scores in the lineage of `value`, other than bare predictions, in source order."""
    frame = extract_frame(value)
    scores = [score for score in frame.lineage.scores if score.kind is not ScoreKind.PREDICTION] if frame else []
    return sorted(scores, key=lambda score: get_sort_key(score.span.location))


def emit_selection(state: AnalysisState, span: SourceSpan, scores: list[ScoreEvent]) -> SelectionEvent | None:
    """Emit a selection among `scores`, unless they are a single score, or one model's scores on several folds."""

    def has_competitor(score: ScoreEvent) -> bool:
        return any(other.fit is not score.fit and other.inputs.rows == score.inputs.rows for other in scores)

    candidates = tuple(score for score in scores if score in state.candidate_scores or has_competitor(score))
    if not candidates or state.is_plotting:
        return None
    is_one_model = all(score.fit is candidates[0].fit and not score.is_repeated for score in candidates)
    event = SelectionEvent(span, candidates, "a threshold or hyperparameter" if is_one_model else "the best model")
    state.events.append(event)
    return event


def emit_running_best(state: AnalysisState, span: SourceSpan, scores: list[ScoreEvent]) -> None:
    """Emit the selection of `if score > best`. A new random split in each iteration is a candidate too."""
    for score in scores if state.loops else ():
        is_comparable = all(
            not partition.is_fold and (partition.is_random or partition.sequence_number < state.loops[-1])
            for partition in _get_partitions(score)
        )
        if is_comparable and not score.is_cross_validated:
            state.candidate_scores.add(score)
    emit_selection(state, span, scores)


def emit_extremum_selection(call: AbstractCall, frame: AbstractFrame, *, returns_candidate: bool = False) -> None:
    """Emit the selection of `max`, `argmin` or similar. `returns_candidate` means that it identifies the winner."""
    state, scores = call.state, get_metric_scores(frame)
    if returns_candidate or "arg" in call.name or "idx" in call.name:
        state.candidate_scores.update(score for score in scores if _is_on_repeated_split(state, score))
    if returns_candidate or call.name not in _OPPOSITE_EXTREMA:
        emit_selection(state, call.span, scores)
    elif opposite := state.extremum_selections.pop((_OPPOSITE_EXTREMA[call.name], *scores), None):
        # The minimum and the maximum of the same scores report a range, and select nothing.
        state.events[:] = [event for event in state.events if event is not opposite]
    elif event := emit_selection(state, call.span, scores):
        state.extremum_selections[call.name, *scores] = event


def _get_partitions(score: ScoreEvent) -> set[RowPartition]:
    return cast("SymbolicRows", score.inputs.rows).partitions


def _is_on_repeated_split(state: AnalysisState, score: ScoreEvent) -> bool:
    """Return whether the rows of `score` come from a random split inside the innermost loop around its fit."""
    loops = state.enclosing_loops.get(score.fit)
    partitions = [partition for partition in _get_partitions(score) if loops and partition.sequence_number > max(loops)]
    return bool(partitions) and all(partition.is_random and not partition.is_fold for partition in partitions)


def emit_top_rank_selection(call: AbstractCall, frame: AbstractFrame, selector: Value) -> None:
    """Emit a selection if `selector` takes the first or last of sorted scores. Sorting alone selects nothing."""
    if selector in _FIRST_OR_LAST_SELECTORS and frame.lineage.has_flag(LineageFlag.RANKED):
        columns = {name: lineage for name, lineage in frame.columns.items() if lineage.has_flag(LineageFlag.RANKED)}
        emit_extremum_selection(call, frame.copy_with(columns=columns))


def mark_ranked(table: AbstractFrame, by: Value | None) -> AbstractFrame:
    """Return `table` sorted by the first column in `by`. Only that column takes part in a later selection."""
    name = (get_strings(by) or [""])[0]
    if name not in table.columns:
        return table.with_flag(LineageFlag.RANKED)
    return table.copy_with(columns=table.columns | {name: table.columns[name].with_flag(LineageFlag.RANKED)})
