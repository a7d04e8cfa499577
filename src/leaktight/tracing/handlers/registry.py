"""The handler of each `Effect`, by the kind of receiver. `dispatch` decides which table applies."""

from collections.abc import Callable

from leaktight.dataflow.semantics import Effect, split_names
from leaktight.dataflow.semantics.calls import FITTED_KINDS
from leaktight.tracing.handlers import (
    aggregation,
    assignment,
    combining,
    cross_validation,
    files,
    fitting,
    grouping,
    model_selection,
    pandas_eval,
    random_sampling,
    resampling,
    scoring,
    simple_calls,
    windows,
)
from leaktight.tracing.provenance.operation import Operation
from leaktight.tracing.provenance.record import NO_PROVENANCE, Provenance

Handler = Callable[[Operation], Provenance | None]
HandlerTable = dict[Effect | None, Handler]


def _assign_handler(handler: Handler, *effects: Effect) -> HandlerTable:
    return dict.fromkeys(effects, handler)


ESTIMATOR_HANDLERS: HandlerTable = {
    **_assign_handler(fitting.handle_fit, Effect.FIT, Effect.FIT_TRANSFORM),
    **_assign_handler(fitting.handle_transform, Effect.TRANSFORM, Effect.INVERSE_TRANSFORM),
    Effect.FIT_RESAMPLE: resampling.handle_fit_resample,
    Effect.PREDICT: scoring.handle_predict,
    Effect.SCORE: scoring.handle_score,
}
# Methods of pandas frames and series. They take precedence over NUMERICAL_HANDLERS.
PANDAS_HANDLERS: HandlerTable = {
    **_assign_handler(windows.handle_backward_fill, Effect.BACKWARD_FILL, Effect.INTERPOLATE),
    Effect.APPLY: aggregation.handle_apply,
    Effect.ASSIGN: assignment.handle_assign,
    Effect.EVAL: pandas_eval.handle_eval,
    Effect.GROUP_BY_PERIOD: grouping.handle_group_by,
    Effect.INSERT: assignment.handle_insert,
    Effect.MAP: simple_calls.handle_map,
    Effect.PIPE: lambda operation: None,  # The callback has set the provenance of its result.
    Effect.POP: simple_calls.handle_pop,
    Effect.QUERY: pandas_eval.handle_query,
    Effect.REINDEX: simple_calls.handle_reindex,
}
ANY_PACKAGE_HANDLERS: HandlerTable = {
    **_assign_handler(files.handle_read, Effect.READ_TABLE, Effect.READ_OBJECT),
    **_assign_handler(files.handle_write, Effect.WRITE_TABLE, Effect.WRITE_OBJECT),
    Effect.COUNT_VALUES: aggregation.handle_counter,
    Effect.OPTIMIZE: model_selection.record_best_score,
}
BOOSTER_HANDLERS: HandlerTable = {
    **_assign_handler(fitting.handle_train_booster, Effect.TRAIN_BOOSTER, Effect.CROSS_VALIDATE_BOOSTER),
    Effect.CREATE_DATASET: fitting.handle_dataset,
}
SKLEARN_HANDLERS = _assign_handler(
    random_sampling.handle_split_arrays, Effect.TRAIN_TEST_SPLIT, Effect.SHUFFLE, Effect.RESAMPLE
)
SCORE_DISPLAY_HANDLERS: HandlerTable = {
    Effect.DISPLAY_ESTIMATOR: scoring.handle_scorer,
    Effect.DISPLAY_PREDICTIONS: scoring.handle_metric,
}
# Functions and methods of NumPy, SciPy, pandas, Polars, scikit-learn and the standard library.
NUMERICAL_HANDLERS: HandlerTable = {
    **_assign_handler(aggregation.handle_statistic, Effect.STATISTIC, Effect.AGGREGATE, Effect.NORM),
    **_assign_handler(aggregation.handle_statistic, Effect.HISTOGRAM, Effect.BIN_COUNT),
    **_assign_handler(aggregation.handle_fitted_function, *FITTED_KINDS.keys() - {Effect.NORMALIZE}),
    **_assign_handler(combining.handle_concat, Effect.CONCAT, Effect.APPEND, Effect.STACK),
    **_assign_handler(combining.handle_join, Effect.MERGE, Effect.JOIN),
    **_assign_handler(combining.handle_table_constructor, Effect.CREATE_FRAME, Effect.CREATE_ARRAY),
    **_assign_handler(grouping.handle_pivot_table, Effect.PIVOT_TABLE, Effect.CROSSTAB),
    **_assign_handler(model_selection.handle_sort, Effect.SORT, Effect.ARGSORT),
    **_assign_handler(scoring.handle_metric, Effect.METRIC, Effect.METRIC_CURVE),
    **_assign_handler(simple_calls.handle_comparison, Effect.EQUALITY_TEST, Effect.SUBTRACT),
    **_assign_handler(simple_calls.handle_extremum, Effect.EXTREMUM, Effect.ARG_EXTREMUM, Effect.TOP_ROWS),
    **_assign_handler(windows.handle_ordered_operation, *windows.ORDERED_EFFECTS),
    **_assign_handler(lambda operation: NO_PROVENANCE, Effect.COUNT, Effect.COUNT_DISTINCT, Effect.INSPECT),
    Effect.ALLOCATE: lambda operation: None,  # A shape contributes no values.
    Effect.ALLOCATE_LIKE: simple_calls.handle_untainted_rows,
    Effect.ASSOCIATION: aggregation.handle_association,
    Effect.CROSS_VALIDATE: cross_validation.handle_cross_validate,
    Effect.DECOMPOSE: aggregation.handle_decomposition,
    Effect.DROP: simple_calls.handle_drop,
    Effect.FILL: simple_calls.handle_fill,
    Effect.FIT_CURVE: aggregation.handle_curve_fit,
    Effect.GROUP_BY: grouping.handle_group_by,
    Effect.HEAD: simple_calls.handle_head,
    Effect.MATRIX_PRODUCT: aggregation.handle_matrix_product,
    Effect.NULL_TEST: simple_calls.handle_null_test,
    Effect.PERMUTATION_IMPORTANCE: model_selection.handle_permutation_importance,
    Effect.REPEAT: resampling.handle_repeat,
    Effect.SAMPLE: random_sampling.handle_sample,
    Effect.SMOOTH: windows.handle_smoother,
    Effect.WINDOW: windows.handle_window,
    Effect.WRITE_INTO: assignment.handle_write_into,
}

HANDLED_EFFECTS = frozenset(
    {
        *ESTIMATOR_HANDLERS,
        *PANDAS_HANDLERS,
        *ANY_PACKAGE_HANDLERS,
        *BOOSTER_HANDLERS,
        *SKLEARN_HANDLERS,
        *SCORE_DISPLAY_HANDLERS,
        *NUMERICAL_HANDLERS,
        # `dispatch` and `polars_expressions` handle these according to the receiver.
        *(Effect.COPY, Effect.GENERATE_FOLDS, Effect.OVER, Effect.WINDOW_STATISTIC),
    }
)
# These have no handler of their own. They get the default propagation, which matches the actual rows of the result.
UNSUPPORTED_EFFECTS = frozenset(
    Effect[name]
    for name in split_names(
        """CONFIGURE CREATE_LOADER RANDOM_SPLIT ARRAY_SPLIT CREATE_INDICES AUGMENT PAIR_PLOT UNIQUE NORMALIZE
        CONVOLVE FILTER WHERE FIND_INDICES SLICE_ROWS SLICE_ITERATOR TAKE SUBSET CROSS_SECTION
        DROP_DUPLICATES SET_INDEX ITERATE_ROWS ITERATE_ITEMS COLUMN_EXPRESSION SELECT SELECT_DTYPES GET
        DISCARD DELETE RENAME UNION MEMBERSHIP_TEST MAGNITUDE REPLACE ELEMENTWISE CAST TO_DATETIME
        SERIALIZE PRESERVE_LINEAGE ALLOCATE_FILLED CREATE_GRID DATE_RANGE OPEN READ_CHUNK READ_IMAGE
        FETCH_DATASET FETCH_PRICES"""
    )
)
