"""What every layer shares: rules, findings, scores and errors."""

from leaktight.core.errors import CheckSkipped, LeakageError, LeaktightError, format_suggestion, validate_choice
from leaktight.core.finding import CheckResult, Cost, Finding, Location, Score, Severity, SourceAnnotation
from leaktight.core.rule import Category, Rule, get_rule, get_rules
from leaktight.core.shell import format_command, format_repeated_option

__all__ = [
    "Category",
    "CheckResult",
    "CheckSkipped",
    "Cost",
    "Finding",
    "LeakageError",
    "LeaktightError",
    "Location",
    "Rule",
    "Score",
    "Severity",
    "SourceAnnotation",
    "format_command",
    "format_repeated_option",
    "format_suggestion",
    "get_rule",
    "get_rules",
    "validate_choice",
]
