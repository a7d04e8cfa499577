"""The result that the detectors of oversampling share."""

from dataclasses import dataclass
from typing import Any

from leaktight.tables import IntArray


@dataclass(frozen=True, eq=False)
class OversampledRows:
    """The rows that oversampling added.

    `is_conclusive` if nothing else explains them. `is_class_specific` if another class lacks the pattern, so that
    balanced classes would be enough further evidence.
    """

    row_ids: IntArray
    test_row_count: int
    message: str
    evidence: dict[str, Any]
    is_conclusive: bool
    is_class_specific: bool
