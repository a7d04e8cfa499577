"""Find data leakage in machine learning, measure how much it inflates the score, and get the fix.

Every name is imported on first use, so importing the package is fast and has no side effect.
"""

lazy from leaktight import holdout
lazy from leaktight.api.audit import audit
lazy from leaktight.api.evaluate import evaluate
lazy from leaktight.api.experiment import experiment
lazy from leaktight.api.lint import lint
lazy from leaktight.api.lookahead import lookahead
lazy from leaktight.api.review import review
lazy from leaktight.api.run import run
lazy from leaktight.api.split import split
lazy from leaktight.api.watch import watch
lazy from leaktight.cli.ipython import load_ipython_extension, unload_ipython_extension
lazy from leaktight.core import CheckResult, Cost, Finding, LeakageError, LeaktightError, Location, Score
lazy from leaktight.evaluation.injection.result import Experiment
lazy from leaktight.evaluation.persistence import SearchScorer, TableReader
lazy from leaktight.evaluation.result import Evaluation
lazy from leaktight.reporting import Report
lazy from leaktight.splitting.result import Parts
lazy from leaktight.splitting.splitters import BlockKFold, LinkedKFold, WalkForward
lazy from leaktight.splitting.splitters.fold_summary import FoldSummary

__all__ = [
    "BlockKFold",
    "CheckResult",
    "Cost",
    "Evaluation",
    "Experiment",
    "Finding",
    "FoldSummary",
    "LeakageError",
    "LeaktightError",
    "LinkedKFold",
    "Location",
    "Parts",
    "Report",
    "Score",
    "SearchScorer",
    "TableReader",
    "WalkForward",
    "audit",
    "evaluate",
    "experiment",
    "holdout",
    "lint",
    "load_ipython_extension",
    "lookahead",
    "review",
    "run",
    "split",
    "unload_ipython_extension",
    "watch",
]
