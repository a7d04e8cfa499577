"""Which library effects `lint` handles. A test checks that these two sets partition `Effect`."""

from leaktight.dataflow.semantics import Effect
from leaktight.linter.handlers import estimators, frames, functions, statistics, windows

HANDLED_EFFECTS = frozenset({Effect.ARGSORT, Effect.STACK}).union(  # The dispatchers test for these two directly.
    estimators.ESTIMATOR_HANDLERS,
    frames.TABLE_HANDLERS,
    frames.VALUE_HANDLERS,
    functions.FUNCTION_HANDLERS,
    statistics.FITTING_EFFECTS,
    statistics.STATISTIC_EFFECTS,
    windows.ORDERED_HANDLERS,
)
# These are treated as unknown calls: the result has the lineage of the arguments, and no step is added.
UNSUPPORTED_EFFECTS = frozenset(
    {Effect.FACTORIZE, Effect.FIT_CURVE, Effect.HISTOGRAM, Effect.INSPECT, Effect.MATRIX_PRODUCT, Effect.WRITE_INTO}
)
