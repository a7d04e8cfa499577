"""Entities, such as patients or customers, that have rows on both sides of a split."""

from collections.abc import Iterator

from leaktight.core import Category, CheckSkipped, Finding, Rule, Severity
from leaktight.rules.registry import PlotBuilder, Stage, register_code_check, register_data_check, register_plots
lazy from leaktight.core.formatting import format_names
lazy from leaktight.cost import Detection, Mitigation
lazy from leaktight.dataflow.event_index import EventIndex, annotate_spans, get_score_locations
lazy from leaktight.dataflow.events import SplitEvent
lazy from leaktight.linkage import Link
lazy from leaktight.linkage.overlap import measure_overlap
lazy from leaktight.plots.partitions import plot_entity_overlap
lazy from leaktight.rules.common.contamination import get_scores_across_split
lazy from leaktight.rules.common.messages import format_held_out_rows, format_option
lazy from leaktight.rules.context import AuditContext

RULE = Rule(
    name="group-overlap",
    title="The same groups in train and test",
    summary="One patient, customer or device has rows on both sides of the split",
    category=Category.NON_INDEPENDENCE,
    aliases=("group-leakage", "subject-leakage"),
    rank=100,
    assumption="the model must predict for a new {columns}",
    leak_phrase="the overlap in {columns}",
    explanation="""\
If one patient's visits are on both sides of a split, the model can learn to recognise the patient.
This group leakage inflates the test score, and does not help with a new patient.

## How it is found

A `--group` column whose values occur in several partitions is a `leak`. Without that option, a
column, or a common part of an identifier, must first look like a group key: other columns or the
target are constant within it, its rows are similar, or it has one row per time step. A model's
error must then increase under grouped cross-validation. That is a `suspect`; if the model will only
serve known entities, pass `--available`. Under a chronological split it is a note.

In code: an ungrouped inner split or hyperparameter search inside a grouped outer split.

## Wrong

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
patient = np.repeat(np.arange(80), 6)
voice = rng.normal(size=(80, 4))[patient] + rng.normal(0, 0.2, (480, 4))
table = pl.DataFrame(voice).with_columns(patient=patient, ill=(rng.random(80) < 0.5)[patient])
table = table.sample(fraction=1, shuffle=True, seed=0)
report = leaktight.audit(table[:380], test=table[380:], target="ill", group="patient")
```

## Right

```python
import numpy as np
import polars as pl
import leaktight

rng = np.random.default_rng(0)
patient = np.repeat(np.arange(80), 6)
voice = rng.normal(size=(80, 4))[patient] + rng.normal(0, 0.2, (480, 4))
table = pl.DataFrame(voice).with_columns(patient=patient, ill=(rng.random(80) < 0.5)[patient])
parts = leaktight.split(table, target="ill", group="patient")
report = leaktight.audit(parts.train, test=parts.test, target="ill", group="patient")
```
""",
)

_MIN_RARE_ENTITY_LEVELS_PER_ROW = 0.6  # Above it, most entities have a single row.
_MAX_LISTED_COLUMNS = 3  # Per clause of the message.


def _has_rare_repeats(context: AuditContext) -> bool:
    """Return whether every entity has so many levels that its repeats may be near-duplicates, which keep their ids."""
    level_count = min((entity.level_count for entity in context.structure.entities), default=0)
    dataset = context.full_dataset
    return not dataset.is_sampled and level_count > _MIN_RARE_ENTITY_LEVELS_PER_ROW * len(dataset)


@register_data_check(
    RULE,
    stage=Stage.ROW_OVERLAP,
    after=("check_duplicate_rows",),
    condition=lambda context: not _has_rare_repeats(context),
    per_fold=True,
    scans_all_rows=True,
)
def check_group_overlap(context: AuditContext) -> Iterator[Detection]:
    """Find entities that have rows on both sides of the split."""
    if not context.structure.entities:
        raise CheckSkipped("no column looks like a group key, and none was declared")
    # A chronological split is meant to predict the future of known entities.
    inferred_severity: Severity = "note" if context.structure.chronological_column else "suspect"
    for entity in context.structure.entities:
        overlap = measure_overlap(entity, context.dataset)
        if not overlap.row_count:
            continue
        rows = format_held_out_rows(context.dataset, overlap.test_row_count, overlap.validation_row_count)
        hint = "" if entity.pattern else f", as {format_option('--group', entity.columns[:1])} does"
        evidence = {"validation_rows": overlap.validation_row_count, "entities": overlap.cluster_count}
        finding = Finding(
            RULE.name,
            "leak" if entity.is_declared else inferred_severity,
            f"{rows} share their {entity} with rows that the model learns from.{_describe_evidence(entity)}",
            f"Keep each {entity} on one side of the split{hint}.",
            question=None if entity.is_declared else _format_question(entity),
            columns=entity.columns[:1],
            test_rows=overlap.test_row_count,
            evidence={**evidence, **entity.evidence},
        )
        yield Detection(finding, Mitigation(group_by=entity))


@register_data_check(
    RULE,
    stage=Stage.ROW_OVERLAP,
    after=("check_near_duplicates",),
    superseded_by=("check_near_duplicates",),
    condition=_has_rare_repeats,
    per_fold=True,
    scans_all_rows=True,
)
def check_rare_group_overlap(context: AuditContext) -> Iterator[Detection]:
    """Run `check_group_overlap` on entities that rarely repeat, once near-duplicates are ruled out."""
    yield from check_group_overlap(context)


def _describe_evidence(entity: Link) -> str:
    if not (evidence := entity.entity_evidence) or not evidence.signal_count:
        return ""
    clauses = (
        ("it determines {}", evidence.static_attributes),
        ("{} is nearly constant within it", evidence.constant_target),
        ("its rows are similar in {}", evidence.similar_features),
        ("it has one row per {}", evidence.panel_columns),
    )
    phrases = [text.format(format_names(names, max_count=_MAX_LISTED_COLUMNS)) for text, names in clauses if names]
    return f" It looks like a group key: {'; '.join(phrases)}."


def _format_question(entity: Link) -> str:
    question, evidence = f"Will the model predict for a {entity} that it has never seen", entity.entity_evidence
    option = format_option("--available", entity.columns)
    # With a constant target as the only evidence, the column may be a finer-grained label instead.
    if evidence and evidence.constant_target and evidence.signal_count == 1:
        return f"{question}, or is it set after the outcome? If neither: {option}"
    return f"{question}? If it will not: {option}"


@register_code_check(RULE, rank=100)
def check_group_overlap_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Find ungrouped splits that are nested in a grouped split."""
    grouped_splits = [split for split in event_index.splits if split.is_grouped]
    for inner in event_index.splits:
        outer = next((split for split in grouped_splits if _is_nested_split(inner, split)), None)
        if outer and not inner.is_grouped and (scores := get_scores_across_split(inner, event_index)):
            yield Finding(
                RULE.name,
                "suspect",
                "the outer split is grouped but the inner one is not, so hyperparameters are tuned on groups that "
                "the model has seen",
                "give the inner split the groups too: `cv=GroupKFold()`, and pass it `groups`",
                question="Will the model predict for groups it has never seen?",
                location=inner.span.location,
                affects=get_score_locations(scores),
                source_annotations=annotate_spans((inner.span, "ignores the groups"), (outer.span, "grouped")),
            )


def _is_nested_split(inner: SplitEvent, outer: SplitEvent) -> bool:
    splits_training_rows = outer.train.contains_all(inner.rows) and not outer.test.has_overlap(inner.rows)
    return inner.outer_split is outer or splits_training_rows


@register_plots(RULE)
def get_plot_builders() -> list[PlotBuilder]:
    return [plot_entity_overlap]
