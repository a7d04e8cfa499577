"""The effect of each library function and method, by name.

To support another alias, add it to its `Effect`. A new `Effect` needs a handler, or an entry in `UNSUPPORTED_EFFECTS`,
in both `linter.handlers` and `tracing.handlers`.
"""

import re
from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import lru_cache

from leaktight.dataflow.events import TransformKind


def split_names(names: str) -> frozenset[str]:
    """Return the whitespace-separated `names` as a set."""
    return frozenset(names.split())


class CallForm(Flag):
    """How a name is called. `resample`, `split`, `transform` and `where` have another effect in each form."""

    FUNCTION = auto()
    METHOD = auto()  # Of a data frame, an array or any other object that is not an estimator.
    ESTIMATOR_METHOD = auto()


@dataclass(frozen=True)
class CallSpec:
    """The calls that have one effect: whitespace-separated `names`, and any other name that matches `pattern`."""

    names: str = ""
    forms: CallForm = CallForm.FUNCTION | CallForm.METHOD
    pattern: str | None = None


class Effect(Enum):
    """What a call does to rows and columns. Each value is the `CallSpec` of the calls that do it."""

    # Estimators.
    FIT = CallSpec("fit partial_fit fit_generator fit_on_texts adapt", CallForm.ESTIMATOR_METHOD)
    FIT_TRANSFORM = CallSpec("fit_transform fit_predict", CallForm.ESTIMATOR_METHOD)
    FIT_RESAMPLE = CallSpec("fit_resample fit_sample", CallForm.ESTIMATOR_METHOD)
    TRANSFORM = CallSpec("transform texts_to_sequences texts_to_matrix", CallForm.ESTIMATOR_METHOD)
    INVERSE_TRANSFORM = CallSpec("inverse_transform", CallForm.ESTIMATOR_METHOD)
    PREDICT = CallSpec(
        """predict predict_proba predict_log_proba decision_function predict_classes predict_generator staged_predict
        staged_predict_proba staged_decision_function score_samples""",
        CallForm.ESTIMATOR_METHOD,
    )
    SCORE = CallSpec("score evaluate evaluate_generator", CallForm.ESTIMATOR_METHOD)
    GENERATE_FOLDS = CallSpec("split", CallForm.ESTIMATOR_METHOD)
    CONFIGURE = CallSpec("set_params set_output to cuda cpu train eval compile", CallForm.ESTIMATOR_METHOD)

    # Training and scoring.
    TRAIN_BOOSTER = CallSpec("train")  # This and the next only in `BOOSTING_PACKAGES`.
    CROSS_VALIDATE_BOOSTER = CallSpec("cv")
    CROSS_VALIDATE = CallSpec(
        "cross_val_score cross_validate cross_val_predict learning_curve validation_curve permutation_test_score"
    )
    METRIC = CallSpec(
        """accuracy_score balanced_accuracy_score top_k_accuracy_score precision_score recall_score f1_score fbeta_score
        roc_auc_score average_precision_score log_loss brier_score_loss matthews_corrcoef cohen_kappa_score
        jaccard_score jaccard_similarity_score hamming_loss hinge_loss zero_one_loss confusion_matrix
        multilabel_confusion_matrix classification_report precision_recall_fscore_support r2_score mean_squared_error
        root_mean_squared_error mean_absolute_error median_absolute_error mean_squared_log_error
        root_mean_squared_log_error mean_absolute_percentage_error max_error explained_variance_score mean_pinball_loss
        mean_poisson_deviance mean_gamma_deviance mean_tweedie_deviance ndcg_score geometric_mean_score
        classification_report_imbalanced"""
    )
    METRIC_CURVE = CallSpec("roc_curve precision_recall_curve det_curve")  # One score for each threshold.
    DISPLAY_ESTIMATOR = CallSpec("from_estimator plot_confusion_matrix plot_roc_curve")
    DISPLAY_PREDICTIONS = CallSpec("from_predictions")
    PERMUTATION_IMPORTANCE = CallSpec("permutation_importance")
    OPTIMIZE = CallSpec("optimize fmin minimize minimize_scalar maximize gp_minimize forest_minimize")
    CREATE_DATASET = CallSpec("Dataset DMatrix QuantileDMatrix Pool TensorDataset from_tensor_slices flow")
    CREATE_LOADER = CallSpec("DataLoader")

    # Splits and samples.
    TRAIN_TEST_SPLIT = CallSpec("train_test_split")
    RANDOM_SPLIT = CallSpec("random_split randomSplit")
    ARRAY_SPLIT = CallSpec("split array_split", CallForm.FUNCTION)
    SAMPLE = CallSpec("sample")
    RESAMPLE = CallSpec("resample", CallForm.FUNCTION)
    SHUFFLE = CallSpec("shuffle")
    CREATE_INDICES = CallSpec("arange permutation randperm choice")
    REPEAT = CallSpec("repeat tile")
    AUGMENT = CallSpec(
        """flip fliplr flipud rot90 rotate warpAffine mirror hflip vflip flip_left_right flip_up_down random_noise
        adjust_brightness adjust_contrast adjust_gamma pitch_shift time_stretch"""
    )

    # Statistics across rows, unless an `axis` makes them row-wise.
    STATISTIC = CallSpec(
        """mean median mode std var sum quantile percentile average nanmean nanmedian nanstd nanvar nansum nanpercentile
        nanquantile ptp mad sem skew kurt kurtosis iqr describe value_counts avg stddev approxQuantile boxcox_normmax
        histogram_bin_edges variance_inflation_factor trim_mean median_abs_deviation"""
    )
    EXTREMUM = CallSpec("min max amin amax nanmin nanmax")  # A statistic that may also select the best score.
    ARG_EXTREMUM = CallSpec("argmax argmin nanargmax nanargmin idxmax idxmin arg_max arg_min")
    ASSOCIATION = CallSpec(  # Between features, or between a feature and the target.
        """corr corrwith corrcoef cov pearsonr spearmanr kendalltau chi2 f_classif f_regression r_regression
        mutual_info_classif mutual_info_regression ttest_ind f_oneway pointbiserialr mannwhitneyu kruskal ks_2samp
        mutual_info_score"""
    )
    PAIR_PLOT = CallSpec("pairplot scatter_matrix")
    AGGREGATE = CallSpec("agg aggregate")
    NORM = CallSpec("norm")
    HISTOGRAM = CallSpec("histogram count_nonzero")
    BIN_COUNT = CallSpec("bincount")
    COUNT_VALUES = CallSpec("Counter FreqDist")
    COUNT = CallSpec("count")
    COUNT_DISTINCT = CallSpec("nunique n_unique")
    UNIQUE = CallSpec("unique")
    DECOMPOSE = CallSpec("svd svds randomized_svd")
    FIT_CURVE = CallSpec("polyfit lstsq curve_fit linregress")
    MATRIX_PRODUCT = CallSpec("dot matmul")
    GROUP_BY = CallSpec("groupby group_by groupBy group_by_dynamic")
    GROUP_BY_PERIOD = CallSpec("resample", CallForm.METHOD)
    OVER = CallSpec("over")
    PIVOT_TABLE = CallSpec("pivot_table")
    CROSSTAB = CallSpec("crosstab")

    # Functions that fit on all rows of their first argument and return it transformed: see `FITTED_KINDS`.
    SCALE = CallSpec(
        """scale minmax_scale maxabs_scale robust_scale quantile_transform power_transform zscore minmax_scaling
        standardize whiten boxcox yeojohnson"""
    )
    NORMALIZE = CallSpec("normalize")  # Row-wise, unless `axis=0`.
    BIN = CallSpec("cut")  # It fits only if `bins` is a count.
    QUANTILE_BIN = CallSpec("qcut")
    RANK = CallSpec("rank")
    RANK_TRANSFORM = CallSpec("rankdata winsorize")
    ONE_HOT_ENCODE = CallSpec("get_dummies to_dummies")
    FACTORIZE = CallSpec("factorize")

    # Operations along the row order.
    SHIFT = CallSpec("shift roll lag lead")
    DIFFERENCE = CallSpec("diff pct_change")
    WINDOW = CallSpec("rolling ewm expanding")
    WINDOW_STATISTIC = CallSpec(pattern=r"(rolling|ewm)_\w+")
    CUMULATIVE = CallSpec("cumsum cumprod cummax cummin cum_sum cum_max cum_min cum_prod")
    BACKWARD_FILL = CallSpec("bfill backfill backward_fill")
    INTERPOLATE = CallSpec("interpolate")
    CONVOLVE = CallSpec("convolve")
    SMOOTH = CallSpec(  # These read the rows on both sides.
        """savgol_filter filtfilt sosfiltfilt gaussian_filter1d uniform_filter1d medfilt lowess detrend
        seasonal_decompose hpfilter gradient"""
    )

    # Selecting and ordering rows.
    FILTER = CallSpec("filter")
    QUERY = CallSpec("query")
    WHERE = CallSpec("where", CallForm.METHOD)
    FIND_INDICES = CallSpec("where nonzero flatnonzero argwhere", CallForm.FUNCTION)
    HEAD = CallSpec("head")
    SLICE_ROWS = CallSpec("tail limit slice skip truncate get_group")
    SLICE_ITERATOR = CallSpec("islice")
    TOP_ROWS = CallSpec("nlargest nsmallest")
    TAKE = CallSpec("take")
    SUBSET = CallSpec("Subset")
    CROSS_SECTION = CallSpec("xs")
    DROP_DUPLICATES = CallSpec("drop_duplicates")
    SORT = CallSpec("sort sort_values sorted orderBy")
    ARGSORT = CallSpec("argsort")
    SET_INDEX = CallSpec("set_index")
    ITERATE_ROWS = CallSpec("iterrows")
    ITERATE_ITEMS = CallSpec("items iteritems")

    # Adding, removing and renaming columns, and combining tables.
    ASSIGN = CallSpec("assign with_columns withColumn")
    INSERT = CallSpec("insert")
    EVAL = CallSpec("eval")
    WRITE_INTO = CallSpec("putmask place copyto")
    COLUMN_EXPRESSION = CallSpec("col exclude")
    SELECT = CallSpec("select get_column")
    SELECT_DTYPES = CallSpec("select_dtypes")
    GET = CallSpec("get")
    REINDEX = CallSpec("reindex")
    DROP = CallSpec("drop")
    DISCARD = CallSpec("difference remove discard")
    DELETE = CallSpec("delete")
    POP = CallSpec("pop")
    RENAME = CallSpec("rename withColumnRenamed alias")
    CONCAT = CallSpec("concat concatenate cat hstack column_stack")
    APPEND = CallSpec("append vstack")
    UNION = CallSpec("union unionByName unionAll")
    STACK = CallSpec("stack")
    MERGE = CallSpec("merge merge_asof")
    JOIN = CallSpec("join join_asof")

    # Operations on each value or row alone.
    APPLY = CallSpec("apply transform progress_apply")
    MAP = CallSpec("map applymap map_elements")
    PIPE = CallSpec("pipe")
    FILL = CallSpec("fillna fill_null fill_nan fill nan_to_num")
    NULL_TEST = CallSpec("isnull isna isnan notnull notna is_null is_not_null isNull isNotNull is_nan isfinite")
    MEMBERSHIP_TEST = CallSpec("isin is_in")
    EQUALITY_TEST = CallSpec("eq ne equal not_equal isclose")
    SUBTRACT = CallSpec("sub subtract")
    MAGNITUDE = CallSpec("abs absolute fabs square power pow")
    REPLACE = CallSpec("replace")
    ELEMENTWISE = CallSpec(
        """round clip mask add mul multiply div divide truediv log log1p log2 log10 exp expm1 sqrt between is_between gt
        lt ge le combine_first when then otherwise replace_strict lower upper strip"""
    )
    CAST = CallSpec("astype cast to_numeric")
    TO_DATETIME = CallSpec("to_datetime to_date strptime")
    COPY = CallSpec("copy deepcopy clone")
    SERIALIZE = CallSpec("dumps loads")
    PRESERVE_LINEAGE = CallSpec(  # Conversions and clean-ups that add nothing to a column's lineage.
        """to_numpy as_matrix tolist to_list to_frame toarray todense tocsr tocsc to_pandas toPandas reset_index dropna
        drop_nulls reshape ravel flatten squeeze unsqueeze expand_dims view float double long to cuda cpu numpy detach
        lazy collect cache persist batch prefetch repartition ffill forward_fill ascontiguousarray tensor as_tensor
        from_numpy convert_to_tensor Tensor FloatTensor LongTensor Variable list tuple pad_sequences to_categorical
        add_constant csr_matrix tqdm sort_index to_dict item iter next values convert_dtypes float32 float64"""
    )
    INSPECT = CallSpec("null_count info")

    # New tables.
    CREATE_FRAME = CallSpec("DataFrame Series LazyFrame from_records from_dict")
    CREATE_ARRAY = CallSpec("array asarray")
    ALLOCATE = CallSpec("zeros ones empty eye identity")
    ALLOCATE_LIKE = CallSpec("zeros_like ones_like empty_like")
    ALLOCATE_FILLED = CallSpec("full full_like")
    CREATE_GRID = CallSpec("linspace meshgrid")
    DATE_RANGE = CallSpec("date_range")

    # Files. An exact name takes precedence over a pattern.
    OPEN = CallSpec("open")
    READ_TABLE = CallSpec("loadtxt genfromtxt csv parquet createDataFrame", pattern=r"(read|scan)_\w+")
    READ_CHUNK = CallSpec("get_chunk")
    READ_OBJECT = CallSpec("load load_npz load_model read_pickle")
    READ_IMAGE = CallSpec("imread load_img")
    FETCH_DATASET = CallSpec(pattern=r"(load|fetch)_\w+")
    FETCH_PRICES = CallSpec("DataReader get_data_yahoo")
    WRITE_TABLE = CallSpec(pattern="(to|write)_(csv|parquet|pickle|feather|ipc|excel|json)")
    WRITE_OBJECT = CallSpec("save savetxt savez savez_compressed save_npz save_model dump")


FITTED_KINDS = {
    Effect.SCALE: TransformKind.SCALE,
    Effect.NORMALIZE: TransformKind.SCALE,
    Effect.BIN: TransformKind.BINS,
    Effect.QUANTILE_BIN: TransformKind.BINS,
    Effect.RANK: TransformKind.STATISTIC,
    Effect.RANK_TRANSFORM: TransformKind.STATISTIC,
    Effect.ONE_HOT_ENCODE: TransformKind.CODES,
    Effect.FACTORIZE: TransformKind.CODES,
}


@lru_cache(maxsize=4096)
def get_effect(name: str, form: CallForm) -> Effect | None:
    """Return the effect of calling `name` in `form`, or None if it is unknown."""
    matches = (effect for pattern, effect in _PATTERNS if form in effect.value.forms and pattern.fullmatch(name))
    return _EFFECTS_BY_CALL.get((name, form)) or next(matches, None)


def get_names(*effects: Effect) -> frozenset[str]:
    """Return the exact names of `effects`. Patterns are not included."""
    return frozenset(name for effect in effects for name in effect.value.names.split())


_EFFECTS_BY_CALL = {
    (name, form): effect for effect in Effect for name in get_names(effect) for form in effect.value.forms
}
_PATTERNS = [(re.compile(effect.value.pattern), effect) for effect in Effect if effect.value.pattern]
