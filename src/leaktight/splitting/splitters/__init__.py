"""Cross-validation splitters that follow scikit-learn's protocol.

Users pickle these inside searches, so the three modules' paths and the splitters' attribute names are stable.
"""

from leaktight.splitting.splitters.block_kfold import BlockKFold
from leaktight.splitting.splitters.linked_kfold import LinkedKFold
from leaktight.splitting.splitters.walk_forward import WalkForward

__all__ = ["BlockKFold", "LinkedKFold", "WalkForward"]
