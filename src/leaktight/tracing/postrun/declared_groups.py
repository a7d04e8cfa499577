"""Declared entities that have rows in both the training set and the scored rows of a model."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from leaktight.core import Finding
from leaktight.dataflow import Event, ScoreEvent, ScoreKind, SourceSpan, SplitEvent
from leaktight.dataflow.event_index import EventIndex, annotate_spans, format_line, get_score_locations
from leaktight.rules import group_overlap
from leaktight.tracing.provenance.entities import EntityColumns
from leaktight.tracing.provenance.row_ids import get_row_set
from leaktight.tracing.provenance.taints import GroupMembership


def find_declared_group_overlaps(events: Sequence[Event], entities: EntityColumns) -> Iterator[Finding]:
    """Yield one finding for each declared entity and each split that divides it."""
    event_index = EventIndex(events)
    for name in filter(entities.names.__contains__, entities.declared):
        membership = entities.get_membership(name)
        counts_by_span: dict[SourceSpan, dict[ScoreEvent, int]] = {}
        for score in event_index.held_out_scores:
            split = find_score_split(score, event_index)
            if row_count := _count_overlapping_rows(score, split, membership):
                counts_by_span.setdefault((split or score.fit).span, {})[score] = row_count
        for span, row_counts in counts_by_span.items():
            yield _create_finding(name, span, row_counts)


def find_score_split(score: ScoreEvent, event_index: EventIndex) -> SplitEvent | None:
    """Return the split or the cross-validation that held out the rows of `score`."""
    if score.is_cross_validated:
        return next((split for split in event_index.splits if split.span == score.fit.span), None)
    return event_index.find_split(score)


def _count_overlapping_rows(score: ScoreEvent, split: SplitEvent | None, membership: GroupMembership) -> int:
    """Count the scored rows whose entity is in the training set, or may be in another fold."""
    rows, codes = membership
    test_codes = codes[get_row_set(score.inputs).contains_each(rows)]
    if not score.is_cross_validated:
        train_codes = codes[get_row_set(score.fit.inputs).contains_each(rows)]
        return int(np.isin(test_codes, train_codes).sum())
    entity_sizes = np.bincount(test_codes)
    return 0 if split is None or split.is_grouped else int(entity_sizes[entity_sizes > 1].sum())


def _create_finding(name: Hashable, span: SourceSpan, row_counts: dict[ScoreEvent, int]) -> Finding:
    score = min(row_counts, key=lambda score: score.kind is ScoreKind.PREDICTION)
    other_rows = "other rows, and the folds are not grouped" if score.is_cross_validated else "training rows"
    return Finding(
        group_overlap.RULE.name,
        "leak",
        f"{row_counts[score]:,} of the {score.inputs.rows.row_count:,} rows scored at {format_line(score.span)} share "
        f"a `{name}` with {other_rows}",
        f"keep each `{name}` on one side, with `GroupShuffleSplit` or `GroupKFold`",
        columns=(str(name),),
        test_rows=row_counts[score],
        location=span.location,
        affects=get_score_locations(row_counts),
        source_annotations=annotate_spans((span, "ignores the groups"), (score.span, "this score is contaminated")),
    )
