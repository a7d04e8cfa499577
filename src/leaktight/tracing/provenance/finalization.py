"""Resolve, after the run, which lineage steps reached each model and which comparisons were model selection."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any

import numpy as np

from leaktight.dataflow import (
    Event,
    FitEvent,
    LineageStep,
    ResampleEvent,
    ScoreEvent,
    ScoreKind,
    SelectionEvent,
    SourceSpan,
    SplitEvent,
    TransformFitEvent,
    TransformKind,
)
from leaktight.tracing.provenance.event_log import EventLog, TracedInput, TracedScore
from leaktight.tracing.provenance.row_ids import RowSet, get_row_set
from leaktight.tracing.provenance.taints import (
    GroupStatistic,
    LevelSubsample,
    ManualStatistic,
    PermutationImportance,
    RowFilter,
    TracedLookAhead,
    classify_statistics,
    filter_by_type,
    get_source_columns,
)

# Tables on which one statement must fit to count as per-entity. Two could be the training and validation sets.
_MIN_ENTITY_COUNT = 3
_PLANNED_VALUE_QUESTION = "Is it unknown at prediction time, unlike a calendar or a planned promotion?"


def finalize_events(log: EventLog) -> list[Event]:
    """Return the events with their lineage steps resolved, in the order that the code checks expect."""
    _assign_steps(log.events)
    score_ranges = _find_score_ranges(log.read_extremes)
    events: list[Event] = [event for event in log.events if not isinstance(event, SelectionEvent)]
    for selection in filter_by_type(log.events, SelectionEvent):
        if selection not in log.read_extremes or frozenset(selection.scores) not in score_ranges:
            events.insert(_find_selection_index(selection, events), selection)
    return events


def _assign_steps(events: list[Event]) -> None:
    scores = filter_by_type(events, TracedScore)
    held_out_scores = [score for score in scores if score.is_held_out]
    grouped_spans = {split.span for split in filter_by_type(events, SplitEvent) if split.is_grouped}
    metric_inputs: dict[FitEvent, list[TracedInput]] = defaultdict(list)
    metric_rows: dict[FitEvent, RowSet] = defaultdict(RowSet)
    for score in scores:
        if score.kind is ScoreKind.METRIC:
            metric_inputs[score.fit].append(score.inputs)
            metric_rows[score.fit] |= score.inputs.rows
    steps_by_input: dict[TracedInput, frozenset[LineageStep]] = {}
    for score in held_out_scores:
        for inputs in (score.fit.inputs, score.inputs):
            column_steps = _iter_column_steps(inputs, score, is_grouped=score.span in grouped_spans)
            steps = frozenset([*column_steps, *_iter_row_steps(inputs, score, metric_rows[score.fit])])
            steps_by_input[inputs] = steps_by_input.get(inputs, steps) & steps
    # If a model is also scored on the unmodified rows, a modified copy of them is an ablation, not a leak.
    for score in held_out_scores:
        train_steps = steps_by_input[score.fit.inputs]
        required_steps = train_steps | _find_replacement_steps(steps_by_input[score.inputs], train_steps)
        for inputs in metric_inputs[score.fit]:
            if inputs in steps_by_input and inputs.rows.contains_all(score.inputs.rows):
                steps_by_input[score.inputs] &= steps_by_input[inputs] | required_steps
    merged_statistics: dict[frozenset[GroupStatistic], GroupStatistic] = {}
    for inputs, steps in steps_by_input.items():
        inputs.steps = _merge_group_iterations(steps, merged_statistics)


def _find_score_ranges(read_extremes: dict[SelectionEvent, str]) -> set[frozenset[ScoreEvent]]:
    """Return the sets of scores whose minimum and maximum were both read, which reports a range and selects none."""
    extremes_by_scores = defaultdict(set)
    for selection, extreme in read_extremes.items():
        extremes_by_scores[frozenset(selection.scores)].add(extreme)
    return {scores for scores, extremes in extremes_by_scores.items() if len(extremes) > 1}


def _find_selection_index(selection: SelectionEvent, events: list[Event]) -> int:
    """Return where `selection` is decided: when its last candidate is scored, however late the code reads it."""
    scores = set(selection.scores)
    last_score = next((score for score in reversed(filter_by_type(events, ScoreEvent)) if score in scores), None)
    for index, event in enumerate(events):
        if last_score and isinstance(event, ScoreEvent):
            if event is last_score:
                return index + 1
            if event.kind is not ScoreKind.VALIDATION and event.fit is last_score.fit:
                return index
    return len(events)


def _iter_column_steps(inputs: TracedInput, score: TracedScore, *, is_grouped: bool) -> Iterator[LineageStep]:
    """Yield the steps in the columns of `inputs` that can affect `score`."""
    train_rows, test_rows = score.fit.inputs.rows, score.inputs.rows
    steps = filter_by_type(inputs.taints, TransformFitEvent)
    steps = [step for step in steps if type(step) is not PermutationImportance]
    per_entity_spans = _find_per_entity_spans(score.fit.inputs)
    steps = [
        step
        for step in _drop_moving_windows(steps)
        if not (isinstance(step, ManualStatistic) and step.excluded_rows.contains_all(test_rows))
        and (step.span not in per_entity_spans or step.rows.has_overlap(train_rows))
    ]
    group_statistics = filter_by_type(steps, GroupStatistic)
    target_encodings = [statistic for statistic in group_statistics if statistic.columns & score.fit.target_columns]
    yield from (*target_encodings, *(step for step in steps if not isinstance(step, GroupStatistic)))
    # A count in the same statement as a sum of the target is part of that target encoding.
    encoding_locations = {encoding.span.location for encoding in target_encodings}
    for statistic in group_statistics:
        is_covered = is_grouped or statistic.span.location in encoding_locations
        if not is_covered and (score.is_cross_validated or _has_split_group(statistic, score)):
            yield statistic
    label_sources = get_source_columns(score.fit.label_taints)
    for look_ahead in filter_by_type(inputs.taints, TracedLookAhead):
        if look_ahead.rows is None or look_ahead.rows.has_overlap(test_rows):
            if look_ahead.plannable_sources and label_sources and not label_sources & look_ahead.plannable_sources:
                look_ahead.is_certain, look_ahead.question = False, _PLANNED_VALUE_QUESTION
            yield look_ahead


def _iter_row_steps(inputs: TracedInput, score: TracedScore, metric_rows: RowSet) -> Iterator[LineageStep]:
    """Yield the steps behind the choice of rows in `inputs`. `metric_rows` are all rows that scored the same model."""
    train_rows = score.fit.inputs.rows
    used_rows = train_rows | score.inputs.rows
    for resample in filter_by_type(inputs.row_taints, ResampleEvent):
        if resample.synthetic_rows is None or resample.synthetic_rows.has_overlap(used_rows):
            yield resample
    used_rows |= metric_rows
    for row_filter in filter_by_type(inputs.row_taints, RowFilter):
        steps = filter_by_type(row_filter.condition, TransformFitEvent)
        is_undersampling = isinstance(row_filter, LevelSubsample) and row_filter.condition & score.fit.target_columns
        # A filter whose dropped rows are used for training or scoring is a split, not a removal.
        if not (steps or is_undersampling) or row_filter.dropped_rows.has_overlap(used_rows):
            continue
        if isinstance(row_filter, LevelSubsample):
            yield row_filter.resample
        steps = [step for step in steps if row_filter.dropped_rows.row_count or step.rows.has_overlap(train_rows)]
        steps = [step for step in steps if not _is_filter_within_intact_groups(step, score)]
        classify_statistics(steps, TransformKind.OUTLIERS)
        yield from (step for step in steps if step.kind is not TransformKind.CODES)


def _find_replacement_steps(
    test_steps: frozenset[LineageStep], train_steps: frozenset[LineageStep]
) -> set[TransformFitEvent]:
    """Return the test steps that replace a training step of the same kind. An ablation only adds steps."""
    omitted_kinds = {step.kind for step in filter_by_type(train_steps - test_steps, TransformFitEvent)}
    return {step for step in filter_by_type(test_steps, TransformFitEvent) if step.kind in omitted_kinds}


def _merge_group_iterations(
    steps: frozenset[LineageStep], cache: dict[frozenset[GroupStatistic], GroupStatistic]
) -> frozenset[LineageStep]:
    """Replace the steps of a statement that ran once per group with one step that is fitted on all groups."""
    iterations_by_statement = defaultdict(set)
    for statistic in filter_by_type(steps, GroupStatistic):
        if statistic.membership is None:
            population = frozenset(statistic.population.bitmasks.items())
            iterations_by_statement[statistic.span, statistic.columns, population].add(statistic)
    for iterations in map(frozenset, iterations_by_statement.values()):
        if len(iterations) > 1:
            if iterations not in cache:
                cache[iterations] = replace(next(iter(iterations)), rows=reduce(or_, map(get_row_set, iterations)))
            steps = (steps - iterations) | {cache[iterations]}
    return steps


def _drop_moving_windows(steps: Iterable[TransformFitEvent]) -> Iterator[TransformFitEvent]:
    """Omit each statement that is fitted on different but overlapping rows, which is a moving window or a fold."""
    steps_by_span = defaultdict(list)
    for step in steps:
        steps_by_span[step.span].append(step)
    for span_steps in steps_by_span.values():
        row_sets = sorted(map(get_row_set, span_steps), key=lambda rows: sorted(rows.bitmasks.items()))
        if not any(left.has_overlap(right) and left.bitmasks != right.bitmasks for left, right in pairwise(row_sets)):
            yield from span_steps


def _find_per_entity_spans(train_inputs: TracedInput) -> set[SourceSpan]:
    """Return the statements that are fitted separately on each of several tables, such as one per recording."""
    tables_by_span = defaultdict(set)
    for step in filter_by_type(train_inputs.taints, TransformFitEvent):
        tables_by_span[step.span].add(frozenset(get_row_set(step).bitmasks))
    return {span for span, tables in tables_by_span.items() if len(tables) >= _MIN_ENTITY_COUNT}


def _is_filter_within_intact_groups(step: TransformFitEvent, score: TracedScore) -> bool:
    """Return whether `step` selects rows, such as each patient's latest, within groups that no split divides."""
    if not isinstance(step, GroupStatistic) or step.membership is None:
        return False
    if not score.is_cross_validated:
        return not _has_split_group(step, score)
    ids, codes = step.membership
    retained_codes = codes[score.inputs.rows.contains_each(ids)]
    return len(np.unique(retained_codes)) == len(retained_codes)


def _has_shared_key(keys: Any, other_keys: Any) -> bool:
    return bool((np.isin(keys, other_keys) if type(keys) is np.ndarray else keys.isin(other_keys)).any())


def _has_split_group(statistic: GroupStatistic, score: TracedScore) -> bool:
    """Return whether a group of `statistic` may have rows in both the training set and the test set."""
    train_rows, test_rows = score.fit.inputs.rows, score.inputs.rows
    if not statistic.population.has_overlap(train_rows):
        train_statistics = filter_by_type(score.fit.inputs.taints, GroupStatistic)
        train_keys = [other.key_values for other in train_statistics if other.key_values is not None]
        if statistic.key_values is None or not train_keys:
            return True
        return any(_has_shared_key(statistic.key_values, keys) for keys in train_keys)
    if statistic.membership is None:
        return statistic.rows.has_overlap(train_rows)
    ids, codes = statistic.membership
    train_codes, test_codes = codes[train_rows.contains_each(ids)], codes[test_rows.contains_each(ids)]
    return bool(np.intersect1d(train_codes, test_codes).size)
