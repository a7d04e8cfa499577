"""The metadata of a rule, and the catalogue of all rules."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from importlib import import_module

from leaktight.core.errors import validate_choice

# Imported by name, as plugins are, because the rules are in a higher layer than their readers.
_RULES_PACKAGE = "leaktight.rules"
_CONTEXT_MODULE = "context"  # It defines no rule, and it imports NumPy and Polars, which `lint` must not load.


class Category(Enum):
    """A row of the sign-off checklist: Kapoor and Narayanan's taxonomy (2023), and test-set tuning."""

    NO_TEST_SET = "No test set", "Is the score on rows that the model was trained on?"
    PREPROCESSING = "Preprocessing", "Did test rows shape how the data was prepared?"
    FEATURE_SELECTION = "Feature selection", "Did test rows help to choose the features?"
    DUPLICATES = "Duplicates", "Are the same rows on both sides?"
    ILLEGITIMATE_FEATURES = "Illegitimate features", "Is the model told what it will not know in use?"
    TIME = "Time", "Does the model learn from the future?"
    NON_INDEPENDENCE = "Non-independence", "Are related rows on both sides?"
    SAMPLING_BIAS = "Sampling bias", "Are the test rows unlike those that matter?"
    TUNING = "Tuning on the test set", "Did the test score steer any choice?"

    def __init__(self, label: str, question: str) -> None:
        self.label = label
        self.question = question


@dataclass(frozen=True, kw_only=True)
class Rule:
    """What every command and report knows about one kind of leak.

    Attributes
    ----------
    name : str
        Public and stable, such as "group-overlap".
    title : str
        A heading for a finding. It must suit a suspect as well as a leak.
    summary : str
        One line, without a full stop.
    explanation : str
        Markdown, with a wrong and a right example that the tests run.
    category : Category or None
        The row of the sign-off checklist; None for a rule that only comments on the score.
    aliases : tuple of str
        Common names that `explain` accepts. Several rules may share one.
    rank : int
        Rules are listed by ascending rank, and then by name.
    assumption : str or None
        The condition under which a suspect is a leak. It may contain "{columns}".
    leak_phrase : str or None
        What the honest score is measured without, if not the finding's columns. It may contain "{columns}".
    blames_features : bool
        Whether dropping the finding's columns removes the leak.
    asks_availability : bool
        Whether a suspect asks if its columns are known at prediction time.
    accepts_available : bool
        Whether declaring a suspect's columns `available` suppresses it.
    """

    name: str
    title: str
    summary: str
    explanation: str
    category: Category | None
    aliases: tuple[str, ...] = ()
    rank: int = 1000
    assumption: str | None = None
    leak_phrase: str | None = None
    blames_features: bool = False
    asks_availability: bool = False
    accepts_available: bool = True


@cache
def get_rules() -> Mapping[str, Rule]:
    """Return the `RULE` of every module in the rules package, by name and in order of rank."""
    package = import_module(_RULES_PACKAGE)
    names = (info.name for info in pkgutil.iter_modules(package.__path__) if info.name != _CONTEXT_MODULE)
    modules = [import_module(f"{_RULES_PACKAGE}.{name}") for name in names]
    rules = [module.RULE for module in modules if "RULE" in vars(module)]
    return {rule.name: rule for rule in sorted(rules, key=lambda rule: (rule.rank, rule.name))}


def get_rule(name: str) -> Rule:
    """Return the rule called `name`, or raise `LeaktightError` with the valid names."""
    return get_rules()[validate_choice("rule", name, get_rules())]
