"""A sealed holdout: the owner keeps the labels in a vault, and the engineers submit predictions."""

# The imports are lazy because `seal` needs the auditor, which the other functions do not.
lazy from leaktight.holdout.final_result import FinalResult
lazy from leaktight.holdout.queries import advance, final, score, status
lazy from leaktight.holdout.results import AdvanceResult, InterimResult, SealResult, StatusResult
lazy from leaktight.holdout.sealing import seal
lazy from leaktight.holdout.vault_schema import HoldoutQuery

__all__ = [
    "AdvanceResult",
    "FinalResult",
    "HoldoutQuery",
    "InterimResult",
    "SealResult",
    "StatusResult",
    "advance",
    "final",
    "score",
    "seal",
    "status",
]
