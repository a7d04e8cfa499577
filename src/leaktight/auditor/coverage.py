"""What an audit could not check. Unknown is neither a pass nor a proof."""

from collections.abc import Collection, Sequence
from typing import Any

from leaktight.core import CheckResult, get_rule
from leaktight.core.formatting import format_names
from leaktight.tables import Dataset


def assess_coverage(
    dataset: Dataset, check_results: Sequence[CheckResult], exempt_columns: Collection[str], failure: str | None
) -> tuple[dict[str, Any], list[CheckResult]]:
    """Return the JSON `coverage` object, and `check_results` with every pass that an unread column voids skipped.

    `exempt_columns` need no check, because the user has ignored them or declared them available.
    """
    unread_reasons = {
        column: reason for column, reason in dataset.unreadable_columns.items() if column not in exempt_columns
    }
    unchecked = [{"location": None, "columns": [column], "reason": reason} for column, reason in unread_reasons.items()]
    if failure:
        unchecked.append({"location": None, "columns": [], "reason": failure})
    coverage = {"status": "none" if failure else "partial" if unchecked else "complete", "unchecked": unchecked}
    reason = f"{format_names(unread_reasons)} could not be read; the other features passed"
    return coverage, [
        CheckResult(result.rule, "skipped", reason)
        if unread_reasons and result.status == "passed" and get_rule(result.rule).blames_features
        else result
        for result in check_results
    ]
