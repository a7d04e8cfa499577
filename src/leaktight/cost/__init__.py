"""The score with and without a leak."""

from leaktight.cost.estimation import estimate_costs
from leaktight.cost.mitigation import Detection, Mitigation
from leaktight.cost.scorer import MitigationScorer

__all__ = ["Detection", "Mitigation", "MitigationScorer", "estimate_costs"]
