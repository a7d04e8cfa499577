"""Exploratory analysis that relates features to the target on rows that become the test set."""

from collections.abc import Iterator
from itertools import product

from leaktight.core import Category, Finding, Rule
from leaktight.rules.registry import register_code_check
lazy from leaktight.dataflow.event_index import EventIndex, annotate_spans

RULE = Rule(
    name="explored-before-split",
    title="Exploratory analysis on test rows",
    summary="Features were compared with the target on all rows, including the test set",
    category=Category.FEATURE_SELECTION,
    aliases=("data-snooping",),
    rank=160,
    explanation="""\
A correlation matrix or a pair plot influences which features you keep and engineer. If it includes
the test rows, they influence the model through your choices: this is data snooping. The bias is
small with many rows and few features, and large otherwise. Split first, and explore the training set.

## How it is found

In code: a correlation, a test of association or a pair plot that includes the target, on rows that
are later scored as a test set. The code does not show what you concluded, so this is a note, given
once per program. If the code itself selects features from the result, that is
`fitted-before-split`.

## Wrong

```python
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split

table = load_diabetes(as_frame=True).frame
print(table.corr()["target"])
train, test = train_test_split(table)
model = Ridge().fit(train[["bmi", "s5"]], train["target"])
print(model.score(test[["bmi", "s5"]], test["target"]))
```

## Right

```python
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split

table = load_diabetes(as_frame=True).frame
train, test = train_test_split(table)
print(train.corr()["target"])
model = Ridge().fit(train[["bmi", "s5"]], train["target"])
print(model.score(test[["bmi", "s5"]], test["target"]))
```
""",
)


@register_code_check(RULE, rank=110)
def check_explored_before_split_in_code(event_index: EventIndex) -> Iterator[Finding]:
    """Yield one note, for the first exploration that covers both the target and a test set."""
    scores = [score for score in event_index.held_out_scores if not score.is_cross_validated]
    for exploration, score in product(event_index.explorations, scores):
        targets = score.fit.target_columns
        explored_targets = targets if exploration.columns is None else exploration.columns & targets
        if explored_targets and exploration.rows.contains_all(score.inputs.rows):
            yield Finding(
                RULE.name,
                "note",
                "features are compared with the target on rows that become the test set",
                f"split first, and explore the rows of `{score.fit.inputs.name}` only",
                location=exploration.span.location,
                source_annotations=annotate_spans((exploration.span, "includes the test rows")),
            )
            return
