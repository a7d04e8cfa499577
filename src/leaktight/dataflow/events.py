"""What a program did with its rows, as found by static analysis (`lint`) or by tracing (`run`).

Events compare by identity: two fits on the same line are two events.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Protocol, Self

from leaktight.core import Location, SourceAnnotation


class RowCollection(Protocol):
    """A set of rows: symbolic under `lint`, and real row ids under `run`."""

    @property
    def row_count(self) -> int | None:
        """The number of rows, or None if it is unknown."""

    def count_shared(self, other: Self) -> int | None:
        """Return how many rows of `other` are in this set, or None if that is unknown."""

    def has_overlap(self, other: Self) -> bool:
        """Return whether any row of `other` is in this set."""

    def contains_all(self, other: Self) -> bool:
        """Return whether every row of `other` is in this set."""


@dataclass(frozen=True)
class SourceSpan:
    """The location of an expression. It occupies characters `start` to `end` of its first line, `source`."""

    location: Location
    source: str = ""
    start: int = 0
    end: int = 0

    def to_annotation(self, label: str) -> SourceAnnotation:
        return SourceAnnotation(self.location, self.source, label, self.start, self.end)


class TransformKind(StrEnum):
    """What a step learns. Each value completes "learns ... from the rows". The names appear in JSON reports."""

    SCALE = "a scale"
    FILL = "imputation values"
    SELECTION = "which features to keep"
    PROJECTION = "a projection"
    VOCABULARY = "a vocabulary"
    BINS = "bin edges"
    OUTLIERS = "which rows to keep"
    CODES = "category codes"
    TARGET_MEANS = "target statistics"
    STATISTIC = "a statistic"
    GROUP_STATISTIC = "statistics by group"
    MODEL = "a model"


@dataclass(eq=False)
class TransformFitEvent:
    """Something was computed across `rows`: a transformer was fitted, or a statistic was computed by hand."""

    span: SourceSpan
    kind: TransformKind
    rows: RowCollection
    name: str  # The source text of the transformer (`scaler`), or of the expression if `is_manual` (`df.age.mean()`).
    is_manual: bool = False
    table_name: str | None = None  # The variable that a manual statistic was computed on (`df`).
    columns: frozenset[str] = frozenset()  # Summarised columns. A `GROUP_STATISTIC` of the target is a target encoding.
    is_cross_fitted: bool = False
    is_certain: bool = True  # If False, as for an opaque callback, a finding is at most a suspect.
    column_subscript: str = ""  # The source text that selects the transformer's input columns (`[["age"]]`).
    group_keys: tuple[Hashable, ...] = ()  # The columns that define the groups of a `GROUP_STATISTIC`.
    question: str = ""  # Asked unless `is_certain`. By default, whether the step computes across rows.


@dataclass(eq=False)
class ResampleEvent:
    """Rows were duplicated, synthesised, or dropped by class. `rows` includes both the input and the output rows."""

    span: SourceSpan
    rows: RowCollection
    name: str
    adds_rows: bool = True
    synthetic_rows: RowCollection | None = None
    # Returns the `synthetic_rows` that were derived from the rows in its argument.
    find_derived_rows: Callable[[RowCollection], RowCollection] | None = None


@dataclass(eq=False)
class LookAheadEvent:
    """A column was computed from later rows. `description` is the predicate of a sentence about `name`."""

    span: SourceSpan
    name: str
    description: str
    fix: str
    is_certain: bool = True
    question: str = field(default="Are the rows in time order?", kw_only=True)


LineageStep = TransformFitEvent | ResampleEvent | LookAheadEvent


@dataclass(eq=False)
class ModelInput:
    """The features that a model received. `steps` computed their values or selected their rows."""

    rows: RowCollection
    steps: frozenset[LineageStep] = frozenset()
    name: str = "X"


@dataclass(eq=False)
class SplitEvent:
    """`rows` were split into `train` and `test`. For a library's internal folds, all three sets are equal."""

    span: SourceSpan
    rows: RowCollection
    train: RowCollection
    test: RowCollection
    is_shuffled: bool = False
    is_grouped: bool = False
    is_time_series: bool = False
    outer_split: SplitEvent | None = None  # The cross-validation that runs this split inside each of its folds.


@dataclass(eq=False)
class FitEvent:
    """A model was trained."""

    span: SourceSpan
    inputs: ModelInput
    name: str = "model"
    target_columns: frozenset[str] = frozenset()  # The source columns of the labels.
    target_name: str = "y"
    target_features: tuple[str, ...] = ()  # The features that share an origin with the labels.
    has_exact_target: bool = True  # One of `target_features` is the labels themselves.


class ScoreKind(Enum):
    """How a model was applied to the rows of a `ScoreEvent`."""

    PREDICTION = auto()  # `predict`, without labels.
    METRIC = auto()  # `score`, or a metric of a prediction.
    VALIDATION = auto()  # A `fit` that received validation data.
    FOLDS = auto()  # `cross_val_*`: each row is held out once, and `inputs` has the rows of `fit.inputs`.
    SEARCH = auto()  # The `fit` of a hyperparameter search, which also cross-validates.


@dataclass(eq=False)
class ScoreEvent:
    """The model of `fit` was applied to `inputs`. A prediction and each metric of it are separate events."""

    span: SourceSpan
    fit: FitEvent
    inputs: ModelInput
    kind: ScoreKind = ScoreKind.METRIC
    is_repeated: bool = False  # It represents the models of every iteration of a loop that was interpreted once.
    is_internal_split: bool = False  # The `fit` held out the rows itself, as with Keras' `validation_split`.
    ensemble_fit: FitEvent | None = None  # The ensemble that uses this prediction, and so does not compete with it.
    is_compared: bool = False  # The prediction was combined with the labels, but not by a known metric.

    @property
    def is_cross_validated(self) -> bool:
        return self.kind in (ScoreKind.FOLDS, ScoreKind.SEARCH)

    @property
    def is_held_out(self) -> bool:
        """Whether the scored rows are meant to be unseen by the model."""
        train_rows, scored_rows = self.fit.inputs.rows, self.inputs.rows
        is_nested = train_rows.contains_all(scored_rows) or scored_rows.contains_all(train_rows)
        return self.is_cross_validated or not is_nested

    @property
    def steps(self) -> frozenset[LineageStep]:
        return self.fit.inputs.steps | self.inputs.steps


@dataclass(eq=False)
class SelectionEvent:
    """The best of `scores` was selected. `subject` completes "... is chosen"."""

    span: SourceSpan
    scores: tuple[ScoreEvent, ...]
    subject: str = "the best model"


@dataclass(eq=False)
class ExplorationEvent:
    """Associations between `columns` were computed or plotted. None means all columns."""

    span: SourceSpan
    rows: RowCollection
    columns: frozenset[str] | None = None


Event = SplitEvent | FitEvent | ScoreEvent | SelectionEvent | ExplorationEvent
