"""User-defined pipeline steps: transformer classes, and the function of a `FunctionTransformer`."""

from collections.abc import Sequence

from leaktight.dataflow.semantics.estimators import EstimatorRole
from leaktight.linter.domain.conversion import as_table
from leaktight.linter.domain.frame import AbstractFrame, ValueKind
from leaktight.linter.domain.state import AbstractCall
from leaktight.linter.domain.values import AbstractEstimator, BoundMethod, UserFunction, UserInstance


def add_custom_steps(
    call: AbstractCall,
    model: AbstractEstimator,
    features: AbstractFrame,
    *,
    is_fitting: bool = False,
    is_cross_validated: bool = False,
) -> AbstractFrame:
    """Return `features` with the steps that the user-defined transformers in `model` add.

    If `is_cross_validated`, those transformers run on separate rows, because what a fold fits for itself is no leak.
    """
    wrapped_model = next(iter(model.nested_estimators), None)
    if model.role is EstimatorRole.SEARCH and isinstance(wrapped_model, AbstractEstimator):
        return add_custom_steps(call, wrapped_model, features, is_fitting=is_fitting, is_cross_validated=True)
    if model.role is not EstimatorRole.PIPELINE:
        return features
    inputs = AbstractFrame(kind=ValueKind.TABLE) if is_cross_validated else features.copy_with()
    outputs = apply_custom_steps(call, model.nested_estimators[:-1], inputs, is_fitting=is_fitting)
    return features.with_steps(outputs.lineage.steps - inputs.lineage.steps)


def apply_custom_steps(
    call: AbstractCall, steps: Sequence[AbstractEstimator | UserInstance], table: AbstractFrame, *, is_fitting: bool
) -> AbstractFrame:
    """Return `table` transformed by the user-defined `steps`. Library steps are skipped."""
    for step in steps:
        if isinstance(step, UserInstance):
            if is_fitting:
                call.call_function(BoundMethod(step, "fit"), table.copy_with())
            table = as_table(call.call_function(BoundMethod(step, "transform"), table.copy_with()))
        elif isinstance(function := step.options.get("func"), UserFunction):
            table = as_table(call.call_function(function, table.copy_with()))
    return table
