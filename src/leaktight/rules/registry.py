"""Decorators with which a rule registers its checks and plots, and the lookups of what is registered."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from graphlib import TopologicalSorter

from leaktight.core import Finding, Rule, get_rules
lazy from leaktight.cost import Detection
lazy from leaktight.dataflow.event_index import EventIndex
lazy from leaktight.reporting import Figure
lazy from leaktight.rules.context import AuditContext, AuditOptions, ScoreContext
lazy from leaktight.tables import Dataset

# `dataclass` evaluates its annotations, which would trigger the lazy imports. These aliases defer that.
type DataCheckFunction = Callable[[AuditContext], Iterable[Detection]]
type ScoreCheckFunction = Callable[[ScoreContext], Iterable[Finding]]
type CodeCheckFunction = Callable[[EventIndex], Iterable[Finding]]
type PlotBuilder = Callable[[Dataset, Detection], Iterator[Figure]]
type PlotBuilderGetter = Callable[[], Sequence[PlotBuilder]]
type ContextPredicate = Callable[[AuditContext], bool]
type OptionsPredicate = Callable[[AuditOptions], bool]
type Decorator[F] = Callable[[F], F]


class Stage(IntEnum):
    """When a data check runs. Leaks mask each other, so each check sees no feature flagged before it."""

    DECLARATIONS = auto()  # What the user declared.
    SERVING = auto()  # What the rows logged at prediction time show.
    DERIVED_FEATURES = auto()  # Features computed from the target, in a way that can be recomputed.
    TARGET_LEAKAGE = auto()  # Features that reveal the target.
    ROW_OVERLAP = auto()  # Related rows on both sides of the split.
    PREPROCESSING = auto()
    DISTRIBUTION = auto()


@dataclass(frozen=True)
class DataCheck:
    """A check of a table. `register_data_check` describes the fields."""

    rule: Rule
    function: DataCheckFunction
    stage: Stage
    after: tuple[str, ...]
    superseded_by: tuple[str, ...]
    condition: ContextPredicate | None
    per_fold: bool
    scans_all_rows: bool
    excludes_columns: bool


@dataclass(frozen=True)
class ScoreCheck:
    """A check of the honest score. `register_score_check` describes the fields."""

    rule: Rule
    function: ScoreCheckFunction
    runs_without_cost: OptionsPredicate


@dataclass(frozen=True)
class CodeCheck:
    """A check of a program's events. `register_code_check` describes the fields."""

    rule: Rule
    function: CodeCheckFunction
    rank: int


_data_checks: dict[str, DataCheck] = {}
_score_checks: list[ScoreCheck] = []
_code_checks: list[CodeCheck] = []
_plot_builder_getters: dict[str, PlotBuilderGetter] = {}


def register_data_check(
    rule: Rule,
    *,
    stage: Stage,
    after: tuple[str, ...] = (),
    superseded_by: tuple[str, ...] = (),
    condition: ContextPredicate | None = None,
    per_fold: bool = False,
    scans_all_rows: bool = False,
    excludes_columns: bool = False,
) -> Decorator[DataCheckFunction]:
    """Register a function that yields the detections of `rule` in a table, or raises `Skipped` with a reason.

    Parameters
    ----------
    rule : Rule
        The rule that the check reports. A rule may have several checks.
    stage : Stage
        When the check runs.
    after : tuple of str
        Function names of the checks in the same stage that must run first.
    superseded_by : tuple of str
        Function names of earlier checks. If the rule of one has raised an alarm, this check is skipped.
    condition : callable, optional
        If it returns False, the check does not run and leaves its rule's status unchanged.
    per_fold : bool
        With `cv`, run on each fold until one raises an alarm.
    scans_all_rows : bool
        Whether the check reads every row of a large table, and not only the sample.
    excludes_columns : bool
        Hide an alarm's columns from later checks even if its mitigation recomputes them and drops none.
    """

    def register_function(function: DataCheckFunction) -> DataCheckFunction:
        if function.__name__ in _data_checks:
            raise ValueError(f"A data check named {function.__name__} is already registered.")
        _data_checks[function.__name__] = DataCheck(
            rule, function, stage, after, superseded_by, condition, per_fold, scans_all_rows, excludes_columns
        )
        return function

    return register_function


def register_score_check(
    rule: Rule, *, runs_without_cost: OptionsPredicate = lambda options: False
) -> Decorator[ScoreCheckFunction]:
    """Register a function that yields the findings of `rule` about the honest score.

    With `cost=False` it runs only if `runs_without_cost(options)` is true, and only its alarms are reported.
    """

    def register_function(function: ScoreCheckFunction) -> ScoreCheckFunction:
        _score_checks.append(ScoreCheck(rule, function, runs_without_cost))
        return function

    return register_function


def register_code_check(rule: Rule, *, rank: int = 1000) -> Decorator[CodeCheckFunction]:
    """Register a function that yields the findings of `rule` in the events of `lint` or `run`.

    A file's findings are listed by ascending `rank`; a rule that usually inflates a score more ranks lower.
    """

    def register_function(function: CodeCheckFunction) -> CodeCheckFunction:
        _code_checks.append(CodeCheck(rule, function, rank))
        return function

    return register_function


def register_plots(rule: Rule) -> Decorator[PlotBuilderGetter]:
    """Register a function that returns the plot builders of `rule`. The first that yields a figure is used."""

    def register_function(function: PlotBuilderGetter) -> PlotBuilderGetter:
        _plot_builder_getters[rule.name] = function
        return function

    return register_function


def get_data_checks() -> dict[str, DataCheck]:
    """Return the data checks by function name, in the order in which they run."""
    get_rules()  # Importing the rules registers their checks.
    ordered_names = TopologicalSorter({name: check.after for name, check in sorted(_data_checks.items())})
    names = sorted(ordered_names.static_order(), key=lambda name: _data_checks[name].stage)
    return {name: _data_checks[name] for name in names}


def get_score_checks() -> list[ScoreCheck]:
    """Return the checks of the honest score, in the order of their rules."""
    get_rules()
    return sorted(_score_checks, key=lambda check: (check.rule.rank, check.rule.name))


def get_code_checks() -> list[CodeCheck]:
    """Return the code checks in order of rank."""
    get_rules()
    return sorted(_code_checks, key=lambda check: (check.rank, check.rule.name))


def get_plot_builders(rule_name: str) -> Sequence[PlotBuilder]:
    """Return the plot builders of the rule `rule_name`, which may be none."""
    get_rules()
    return _plot_builder_getters.get(rule_name, tuple)()
