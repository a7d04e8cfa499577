"""Fitting, encoding, metrics and confidence intervals, shared by `audit`, `evaluate` and the holdout."""

from leaktight.modeling.baseline import predict_dummy_baseline
from leaktight.modeling.bootstrap import bootstrap_scores, compute_confidence_interval
from leaktight.modeling.estimators import clone_with_seed
from leaktight.modeling.folds import Fold, make_grouped_folds
from leaktight.modeling.metrics import Metric, resolve_metric
from leaktight.modeling.reference_model import ReferenceModel, resolve_model
from leaktight.modeling.responses import predict_response
from leaktight.modeling.score_intervals import assign_resampling_units, compute_score_interval

__all__ = [
    "Fold",
    "Metric",
    "ReferenceModel",
    "assign_resampling_units",
    "bootstrap_scores",
    "clone_with_seed",
    "compute_confidence_interval",
    "compute_score_interval",
    "make_grouped_folds",
    "predict_dummy_baseline",
    "predict_response",
    "resolve_metric",
    "resolve_model",
]
