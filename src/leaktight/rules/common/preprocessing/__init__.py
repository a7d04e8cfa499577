"""Detect preprocessing steps from the signatures that they leave in the rows that they were fitted on."""

from leaktight.core import CheckSkipped
from leaktight.rules.common.preprocessing.count_transforms import find_count_transforms
from leaktight.rules.common.preprocessing.imputation import find_imputation
from leaktight.rules.common.preprocessing.scaling import find_scaling
from leaktight.rules.common.preprocessing.signatures import FitScope, PreprocessingSignature
from leaktight.rules.common.preprocessing.winsorization import find_winsorization

__all__ = ["FitScope", "PreprocessingSignature", "find_signatures"]


def find_signatures(scope: FitScope, alternatives: list[FitScope]) -> list[PreprocessingSignature]:
    """Return the steps that appear fitted on `scope`. A step that also fits one of `alternatives` has no severity.

    The first of `alternatives` must be the training rows. Raise `CheckSkipped` if no feature is numeric.
    """
    if not (columns := scope.numeric_features):
        raise CheckSkipped("there is no numeric feature")
    signatures = list(find_count_transforms(columns, scope, alternatives))
    columns = [column for column in columns if not any(column in signature.columns for signature in signatures)]
    for find_step in (find_scaling, find_imputation, find_winsorization):
        signatures += find_step(columns, scope, alternatives)
    return signatures
