"""A model whose only score is on the rows that it was fitted on."""

from collections.abc import Iterator

from leaktight.core import Category, Finding, Rule
from leaktight.rules.registry import register_code_check
lazy from leaktight.dataflow.event_index import EventIndex, annotate_spans, get_score_locations
lazy from leaktight.dataflow.events import ScoreEvent, ScoreKind

RULE = Rule(
    name="scored-on-training",
    title="A score on the training set only",
    summary="The only score is on rows that the model was fitted on",
    category=Category.NO_TEST_SET,
    aliases=("no-test-set", "resubstitution"),
    rank=140,
    explanation="""\
A model can memorise its training set, so a training score says little about new rows. A deep tree
scores 1.0 there on pure noise. Score a held-out set, or cross-validate.

## How it is found

In code: by comparing the rows of each score with the rows that its model was fitted on. It is a
`leak` if they overlap and the model has no held-out score. A training score next to a test score
passes, and so does the score of a final refit on all rows after a held-out evaluation. A prediction
that is never compared with labels is not a score.

## Wrong

```python
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier

X, y = load_breast_cancer(return_X_y=True)
model = RandomForestClassifier().fit(X, y)
print(model.score(X, y))
```

## Right

```python
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

X, y = load_breast_cancer(return_X_y=True)
print(cross_val_score(RandomForestClassifier(), X, y).mean())
```
""",
)


@register_code_check(RULE, rank=20)
def check_scored_on_training_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Find metrics on training rows that no held-out score accompanies."""
    train_scores = [score for score in event_index.scores if _is_training_score(score)]
    held_out = [score for score in event_index.scores if not _is_training_score(score)]
    evaluated_fits = {score.fit for score in held_out if score.kind is not ScoreKind.PREDICTION}
    ensemble_members = {score.fit for score in event_index.scores if score.ensemble_fit in evaluated_fits}
    pending = [
        score
        for score in train_scores
        if score.kind is not ScoreKind.PREDICTION and score.fit not in ensemble_members
        if not any(_is_validated_by(score, other) for other in held_out)
    ]
    while pending:  # Models that are scored on the same rows share one finding.
        first = pending[0]
        fits = {first.fit, *(score.fit for score in pending if first.inputs.rows.contains_all(score.inputs.rows))}
        yield _build_finding(first, [score for score in train_scores if score.fit in fits])
        pending = [score for score in pending if score.fit not in fits]


def _is_training_score(score: ScoreEvent) -> bool:
    return not score.is_cross_validated and score.fit.inputs.rows.has_overlap(score.inputs.rows)


def _is_validated_by(train_score: ScoreEvent, held_out: ScoreEvent) -> bool:
    """Return whether `held_out` evaluates the same model as `train_score`, or one that `train_score` refits."""
    if held_out.kind is ScoreKind.PREDICTION and not held_out.is_compared:
        return False
    train_rows = train_score.fit.inputs.rows
    is_later_epoch = held_out.fit.span == train_score.fit.span and held_out.fit.inputs.rows.contains_all(train_rows)
    if (held_out.fit is train_score.fit or is_later_epoch) and not held_out.is_cross_validated:
        return True
    return train_score.inputs.rows.contains_all(train_rows) and train_rows.has_overlap(held_out.fit.inputs.rows)


def _build_finding(score: ScoreEvent, affected: list[ScoreEvent]) -> Finding:
    fit, shared_count = score.fit, score.fit.inputs.rows.count_shared(score.inputs.rows)
    rows = "rows" if shared_count is None else f"{score.inputs.rows.row_count:,} rows, {shared_count:,} of them rows"
    return Finding(
        RULE.name,
        "leak",
        f"`{fit.name}` is scored only on {rows} that it was fitted on",
        "fit on the training rows only and score held-out rows, or cross-validate\n"
        f"cross_val_score({fit.name}, {fit.inputs.name}, {fit.target_name})",
        test_rows=shared_count,
        location=score.span.location,
        affects=get_score_locations(affected),
        source_annotations=annotate_spans((score.span, "scored on training rows"), (fit.span, "fitted here")),
    )
