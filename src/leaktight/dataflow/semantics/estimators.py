"""The role of each library class, and the packages and keywords that handlers recognise."""

import re
from enum import Enum, auto

from leaktight.dataflow.events import TransformKind
from leaktight.dataflow.semantics.calls import split_names


class EstimatorRole(Enum):
    TRANSFORMER = auto()  # Its `fit` learns something: see `TRANSFORMER_KINDS`.
    STATELESS = auto()  # A transformer that transforms each row independently.
    RESAMPLER = auto()
    PIPELINE = auto()  # It fits the transformers, and perhaps the model, that it contains.
    SEARCH = auto()  # Its `fit` cross-validates several candidates.
    SPLITTER = auto()
    MODEL = auto()


_TRANSFORMERS_BY_KIND = {
    TransformKind.SCALE: """StandardScaler MinMaxScaler MaxAbsScaler RobustScaler PowerTransformer QuantileTransformer
        KernelCenterer Scaler Winsorizer Normalization""",
    TransformKind.FILL: """SimpleImputer Imputer KNNImputer IterativeImputer MeanMedianImputer CategoricalImputer
        RandomSampleImputer MissForest SoftImpute MICE""",
    TransformKind.SELECTION: """SelectKBest SelectPercentile SelectFpr SelectFdr SelectFwe SelectFromModel
        GenericUnivariateSelect VarianceThreshold RFE RFECV SequentialFeatureSelector BorutaPy ExhaustiveFeatureSelector
        ChiSqSelector UnivariateFeatureSelector VarianceThresholdSelector""",
    TransformKind.PROJECTION: """PCA IncrementalPCA KernelPCA SparsePCA MiniBatchSparsePCA TruncatedSVD RandomizedPCA
        FastICA NMF MiniBatchNMF FactorAnalysis LatentDirichletAllocation TSNE UMAP Isomap MDS LocallyLinearEmbedding
        SpectralEmbedding FeatureAgglomeration Nystroem DictionaryLearning NeighborhoodComponentsAnalysis
        BernoulliRBM""",
    TransformKind.VOCABULARY: "CountVectorizer TfidfVectorizer TfidfTransformer IDF TextVectorization",
    TransformKind.BINS: "KBinsDiscretizer QuantileDiscretizer SplineTransformer",
    TransformKind.OUTLIERS: "IsolationForest LocalOutlierFactor EllipticEnvelope",
    TransformKind.STATISTIC: "CountEncoder",
    TransformKind.CODES: """LabelEncoder OrdinalEncoder OneHotEncoder LabelBinarizer MultiLabelBinarizer DictVectorizer
        BinaryEncoder BaseNEncoder HelmertEncoder SumEncoder StringIndexer BackwardDifferenceEncoder VectorIndexer
        OneHotEncoderEstimator Tokenizer""",
    TransformKind.TARGET_MEANS: """TargetEncoder LeaveOneOutEncoder CatBoostEncoder JamesSteinEncoder MEstimateEncoder
        WOEEncoder WoEEncoder GLMMEncoder QuantileEncoder SummaryEncoder MeanEncoder""",
}
TRANSFORMER_KINDS = {name: kind for kind, names in _TRANSFORMERS_BY_KIND.items() for name in names.split()}

OVERSAMPLERS = split_names(
    "SMOTE SMOTENC SMOTEN ADASYN BorderlineSMOTE KMeansSMOTE SVMSMOTE RandomOverSampler SMOTEENN SMOTETomek"
)
UNDERSAMPLERS = split_names(
    """RandomUnderSampler NearMiss TomekLinks ClusterCentroids EditedNearestNeighbours AllKNN
    RepeatedEditedNearestNeighbours CondensedNearestNeighbour OneSidedSelection NeighbourhoodCleaningRule
    InstanceHardnessThreshold"""
)
GROUP_SPLITTERS = split_names(
    """GroupKFold StratifiedGroupKFold GroupShuffleSplit LeaveOneGroupOut LeavePGroupsOut LabelKFold LeaveOneLabelOut
    LinkedKFold"""
)
SHUFFLING_SPLITTERS = split_names("ShuffleSplit StratifiedShuffleSplit RepeatedKFold RepeatedStratifiedKFold")
TIME_SPLITTERS = split_names("TimeSeriesSplit WalkForward BlockKFold")
_OTHER_SPLITTERS = split_names("KFold StratifiedKFold LeaveOneOut LeavePOut PredefinedSplit")

_NAMES_BY_ROLE = {
    EstimatorRole.TRANSFORMER: frozenset(TRANSFORMER_KINDS),
    EstimatorRole.STATELESS: split_names(
        """Normalizer Binarizer PolynomialFeatures FunctionTransformer HashingVectorizer
        FeatureHasher HashingEncoder HashingTF VectorAssembler Bucketizer StopWordsRemover
        RegexTokenizer RBFSampler AdditiveChi2Sampler SkewedChi2Sampler MissingIndicator
        GaussianRandomProjection SparseRandomProjection PolynomialCountSketch"""
    ),
    EstimatorRole.RESAMPLER: OVERSAMPLERS | UNDERSAMPLERS,
    EstimatorRole.PIPELINE: split_names(
        "Pipeline make_pipeline ColumnTransformer make_column_transformer FeatureUnion make_union DataFrameMapper"
    ),
    EstimatorRole.SEARCH: split_names(
        """GridSearchCV RandomizedSearchCV HalvingGridSearchCV HalvingRandomSearchCV BayesSearchCV OptunaSearchCV
        CrossValidator TrainValidationSplit"""
    ),
    EstimatorRole.SPLITTER: GROUP_SPLITTERS | SHUFFLING_SPLITTERS | TIME_SPLITTERS | _OTHER_SPLITTERS,
}
_ROLES_BY_NAME = {name: role for role, names in _NAMES_BY_ROLE.items() for name in names}
_MODEL_NAME = re.compile(
    r"\w*(Classifier|Regressor|Regression|Ranker|NB|SV[CRM]|DiscriminantAnalysis)(CV)?"
    r"|(Ridge|Lasso|ElasticNet|Lars|LassoLars)(CV)?|Perceptron|BayesianRidge|KernelRidge|Sequential"
    r"|\w*GaussianMixture|KernelDensity"  # Their log-likelihood is a score.
)


def get_estimator_role(name: str) -> EstimatorRole | None:
    """Return the role of the class or factory function `name`, or None if it is unknown."""
    return _ROLES_BY_NAME.get(name) or (EstimatorRole.MODEL if _MODEL_NAME.fullmatch(name) else None)


def is_cross_fitting(package: str, name: str, method: str) -> bool:
    """Return whether `method` of the target encoder `name` encodes each row without that row's label.

    Only `fit_transform` does, in scikit-learn's `TargetEncoder` and in the ordered `CatBoostEncoder`.
    """
    can_cross_fit = (package, name) == ("sklearn", "TargetEncoder") or name == "CatBoostEncoder"
    return can_cross_fit and method == "fit_transform"


BOOSTING_PACKAGES = split_names("lightgbm xgboost catboost")
PLOTTING_PACKAGES = split_names("matplotlib pylab seaborn plotly altair bokeh")
NETWORK_CLASSES = split_names("Model Sequential")

# Keywords of `fit` and `train` that pass validation data, and those that enable early stopping on it.
VALIDATION_KEYWORDS = split_names("eval_set validation_data valid_sets evals X_val eval_X")
STOPPING_KEYWORDS = split_names("early_stopping_rounds early_stopping_round early_stopping use_best_model od_wait")
STOPPING_CALLBACKS = split_names("early_stopping EarlyStopping")

# scikit-learn's plots whose `from_estimator` and `from_predictions` score a model.
SCORE_DISPLAYS = (
    "RocCurveDisplay",
    "PrecisionRecallDisplay",
    "DetCurveDisplay",
    "ConfusionMatrixDisplay",
    "CalibrationDisplay",
    "PredictionErrorDisplay",
)
