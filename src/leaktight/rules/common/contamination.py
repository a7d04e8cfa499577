"""Conditions and findings that several code checks share."""

from leaktight.core import Category, Finding, Severity
from leaktight.dataflow import fixes
from leaktight.dataflow.event_index import Contamination, EventIndex, format_line, get_score_locations
from leaktight.dataflow.events import ScoreEvent, SplitEvent, TransformFitEvent, TransformKind


def has_seen_scored_rows(step: TransformFitEvent, score: ScoreEvent) -> bool:
    return step.rows.has_overlap(score.inputs.rows)


def is_target_encoding(step: TransformFitEvent, score: ScoreEvent) -> bool:
    aggregates_target = step.kind is TransformKind.GROUP_STATISTIC and bool(step.columns & score.fit.target_columns)
    return aggregates_target or step.kind is TransformKind.TARGET_MEANS


def is_separate_from_training(step: TransformFitEvent, score: ScoreEvent) -> bool:
    """Return whether `step` was neither fitted on nor applied to the training rows of the model in `score`."""
    return step not in score.fit.inputs.steps and not step.rows.has_overlap(score.fit.inputs.rows)


def build_pooled_fit_finding(
    rule_name: str, contamination: Contamination[TransformFitEvent], kind: TransformKind, event_index: EventIndex
) -> Finding:
    """Build the finding for a step that learned `kind` from training and scored rows together."""
    step, score = contamination.step, contamination.score
    shared_count, scored_count = step.rows.count_shared(score.inputs.rows), score.inputs.rows.row_count
    if shared_count is not None and scored_count is not None:
        message = (
            f"`{step.name}` at {format_line(step.span)} saw {shared_count:,} of the {scored_count:,} rows scored "
            f"at {format_line(score.span)}, and learned {kind} from them"
        )
    elif score.is_cross_validated:
        message = f"`{step.name}` learns {kind} from rows that cross-validation then holds out"
    else:
        message = f"`{step.name}` learns {kind} from rows that become the test set"
    message += describe_unaffected_scores(contamination.scores, event_index)
    label = "learned before the folds are made" if score.is_cross_validated else "learned from test rows too"
    return build_fit_finding(rule_name, contamination, message, fixes.format_train_only_fix(step, score), label)


def build_fit_finding(
    rule_name: str, contamination: Contamination[TransformFitEvent], message: str, fix: str, label: str
) -> Finding:
    """Build the finding for a fitted step, whose source is annotated with `label`."""
    step = contamination.step
    severity: Severity = "leak" if step.is_certain else "suspect"
    if step.kind is TransformKind.CODES:  # A list of categories carries almost no information about the test rows.
        severity = "note"
    return Finding(
        rule_name,
        severity,
        message,
        fix,
        question=(step.question or f"Does `{step.name}` compute across rows?") if severity == "suspect" else None,
        test_rows=step.rows.count_shared(contamination.score.inputs.rows),
        evidence={"learned": step.kind.name.lower()},
        category=Category.FEATURE_SELECTION if step.kind is TransformKind.SELECTION else None,
        location=step.span.location,
        affects=get_score_locations(contamination.scores),
        source_annotations=contamination.build_annotations(label, is_harmful=severity != "note"),
    )


def describe_unaffected_scores(contaminated: list[ScoreEvent], event_index: EventIndex) -> str:
    """Return a clause about the unaffected test score if all of `contaminated` are cross-validation scores."""
    if not all(score.is_cross_validated for score in contaminated):
        return ""
    rows = contaminated[0].inputs.rows
    for score in reversed(event_index.held_out_scores):
        if score.fit.inputs.rows.has_overlap(rows) and not rows.has_overlap(score.inputs.rows):
            return (
                f"; it contaminates the score at {format_line(contaminated[0].span)}, but not the one on "
                f"`{score.inputs.name}` at {format_line(score.span)}"
            )
    return ""


def get_scores_across_split(split: SplitEvent, event_index: EventIndex) -> list[ScoreEvent]:
    """Return the held-out scores whose rows `split` separates from the model's training rows."""
    outermost_span = (split.outer_split or split).span
    return [
        score
        for score in event_index.held_out_scores
        if (score.span == outermost_span if score.is_cross_validated else event_index.find_split(score) is split)
    ]
