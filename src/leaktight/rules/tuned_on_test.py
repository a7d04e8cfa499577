"""Hyperparameters, a threshold or a model that were selected by their test score."""

from collections.abc import Iterator

from leaktight.core import Category, Finding, Rule
from leaktight.rules.registry import register_code_check
lazy from leaktight.dataflow import fixes
lazy from leaktight.dataflow.event_index import EventIndex, annotate_spans, get_score_locations
lazy from leaktight.dataflow.events import ScoreEvent, ScoreKind, SelectionEvent

RULE = Rule(
    name="tuned-on-test",
    title="Model selection on the test set",
    summary="Hyperparameters, a threshold or a model were selected by their test score",
    category=Category.TUNING,
    aliases=("test-set-reuse",),
    rank=150,
    explanation="""\
Every test score contains sampling noise, so the best of many scores is optimistically biased. That
applies to hyperparameters, a decision threshold, early stopping and the choice of model. Select on
a validation set or by cross-validation, and then score the test set once.

## How it is found

In code: by tracking scores into a selection, such as `max`, `argmax`, the first item of a sorted
list, `if score > best`, an optimiser's objective, or early stopping. It is a `leak` if the selected
model is then evaluated on no other rows. Variable names are ignored: rows that drive a selection
are a validation set if other rows are scored afterwards. Several models on one test set, with no
selection in the code, are a note. Several metrics of one prediction pass.

## Wrong

```python
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y)
scores = []
for k in range(1, 30):
    scores.append(KNeighborsClassifier(k).fit(X_train, y_train).score(X_test, y_test))
print(max(scores))
```

## Right

```python
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y)
search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": range(1, 30)})
print(search.fit(X_train, y_train).score(X_test, y_test))
```
""",
)


@register_code_check(RULE, rank=80)
def check_tuned_on_test_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Find selections that read a final test score, and note other test sets that score several models."""
    reported_scores: list[ScoreEvent] = []
    for selection in event_index.selections:
        unreported = (
            score for score in selection.scores if not any(other.span == score.span for other in reported_scores)
        )
        score = next((score for score in unreported if _is_test_score(score, event_index)), None)
        if score and not _has_independent_score(score, selection, event_index):
            reported_scores.append(score)
            yield _build_selection_finding(selection, score, event_index)
    yield from _iter_comparison_notes(event_index, reported_scores)


def _is_test_score(score: ScoreEvent, event_index: EventIndex) -> bool:
    """Return whether a metric is reported on the rows of `score`. Rows that only stop training are validation rows."""
    if score.is_cross_validated or not score.is_held_out:
        return False
    return any(other.kind is ScoreKind.METRIC for other in [score, *_get_overlapping_scores(score, event_index)])


def _get_overlapping_scores(score: ScoreEvent, event_index: EventIndex) -> list[ScoreEvent]:
    return [
        other
        for other in event_index.held_out_scores
        if other.is_cross_validated == score.is_cross_validated and other.inputs.rows.has_overlap(score.inputs.rows)
    ]


def _has_independent_score(score: ScoreEvent, after: SelectionEvent | ScoreEvent, event_index: EventIndex) -> bool:
    """Return whether a related model is evaluated, from event `after` onwards, on rows that `score` did not use."""
    events = event_index.events[event_index.events.index(after) :]
    if isinstance(after, SelectionEvent):
        events += _get_unselected_metrics(score, event_index)
    return any(
        isinstance(other, ScoreEvent)
        and other.is_held_out
        and not score.inputs.rows.has_overlap(other.inputs.rows)
        and not score.fit.inputs.rows.contains_all(other.inputs.rows)
        and other.fit.inputs.rows.has_overlap(score.fit.inputs.rows)
        for other in events
    )


def _get_unselected_metrics(score: ScoreEvent, event_index: EventIndex) -> list[ScoreEvent]:
    """Return the same model's held-out metrics that no selection reads, except those within its split's train side."""
    selected_scores = {other for selection in event_index.selections for other in selection.scores}
    split = event_index.find_split(score)
    return [
        other
        for other in event_index.held_out_scores
        if other.fit is score.fit and other.kind is ScoreKind.METRIC and other not in selected_scores
        if not (split and split.train.contains_all(other.inputs.rows))
    ]


def _build_selection_finding(selection: SelectionEvent, score: ScoreEvent, event_index: EventIndex) -> Finding:
    repetitions = (other for other in event_index.selections if other.span == selection.span)
    model_count = len({candidate.ensemble_fit or candidate.fit for other in repetitions for candidate in other.scores})
    row_count = score.inputs.rows.row_count
    message = f"{selection.subject} is chosen on `{score.inputs.name}`, and no other rows test the choice"
    if row_count is not None and model_count > 1 and score.kind is not ScoreKind.VALIDATION:
        message = f"the same {row_count:,} test rows scored {model_count:,} models, and the best was kept"
    return Finding(
        RULE.name,
        "leak",
        message,
        fixes.format_validation_fix(score),
        test_rows=row_count,
        location=score.span.location,
        affects=get_score_locations(_get_overlapping_scores(score, event_index)),
        source_annotations=annotate_spans((score.span, "scored on the test rows"), (selection.span, "chosen here")),
    )


def _iter_comparison_notes(event_index: EventIndex, reported_scores: list[ScoreEvent]) -> Iterator[Finding]:
    """Yield a note for each test set, other than those of `reported_scores`, that scores several models."""
    visited_scores = list(reported_scores)
    for score in event_index.held_out_scores:
        rows = score.inputs.rows
        # Rows that were split off have labels, even if the predictions are compared with them in an unknown way.
        has_labels = score.kind is not ScoreKind.PREDICTION or event_index.find_split(score)
        if not has_labels or any(other.inputs.rows.has_overlap(rows) for other in visited_scores):
            continue
        visited_scores.append(score)
        competing_scores = overlapping = _get_overlapping_scores(score, event_index)
        if rows.row_count:  # Folds and repeated splits overlap partly, and do not compete with each other.
            contained = (other for other in overlapping if rows.contains_all(other.inputs.rows))
            competing_scores = [other for other in contained if other.inputs.rows.contains_all(rows)]
        if _has_several_models(competing_scores) and not _has_independent_score(score, score, event_index):
            yield Finding(
                RULE.name,
                "note",
                f"several models are scored on `{score.inputs.name}`; the best of their scores is optimistic",
                "if you select one of them, report its score on rows that were not used for the selection",
                location=score.span.location,
                affects=get_score_locations(overlapping),
                source_annotations=annotate_spans((score.span, "one of several scores on these rows")),
            )


def _has_several_models(scores: list[ScoreEvent]) -> bool:
    """Return whether `scores` cover several models. Validation during training scores one model per epoch."""
    kinds = {score.kind for score in scores}
    rescores_validation_rows = ScoreKind.VALIDATION in kinds and len(kinds) > 1
    fits = {score.ensemble_fit or score.fit for score in scores}
    return rescores_validation_rows or len(fits) > 1 or any(score.is_repeated for score in scores)
