"""The features that the target-leakage checks test."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from leaktight.linkage import Link
from leaktight.linkage.entities import find_constant_target_entities
from leaktight.linkage.identifiers import find_identifiers
from leaktight.linkage.time_columns import has_many_nulls
from leaktight.rules.common.derivations.search import find_lag_features
from leaktight.rules.context import AuditContext, DatasetStructure
from leaktight.stats.descriptive import compute_univariate_score, subsample_rows
from leaktight.tables import Dataset

MAX_UNSCREENED_VALUES = 2_000_000  # Rows times features. A larger sample is screened on fewer rows first, for speed.
MIN_SCREENING_ROWS = 1000  # Enough for a leak's association with the target to be significant.
MIN_SCREENING_Z_SCORE = 2  # About p = 0.02: lenient, since screening only discards unrelated features.


@dataclass(frozen=True)
class LeakageCandidates:
    """The features of a dataset, grouped by how the target-leakage checks treat them."""

    features: tuple[str, ...]  # To be tested.
    identifiers: frozenset[str]
    trusted_features: frozenset[str]  # Declared `available`, the declared time column, and lags of the target.
    constant_target_entities: list[Link]

    def get_remaining_features(self, dataset: Dataset) -> list[str]:
        """Return the `features` that no check has removed from `dataset`."""
        return [feature for feature in self.features if feature in dataset.features]


_cache: WeakKeyDictionary[DatasetStructure, LeakageCandidates] = WeakKeyDictionary()


def get_leakage_candidates(context: AuditContext) -> LeakageCandidates:
    """Return the candidates as of the start of the current stage, computing them once."""
    if context.structure not in _cache:
        _cache[context.structure] = _find_candidates(context.structure.dataset, context.options.available)
    return _cache[context.structure]


def _find_candidates(dataset: Dataset, available_columns: tuple[str, ...]) -> LeakageCandidates:
    assert dataset.target is not None
    identifier_columns = frozenset(find_identifiers(dataset))
    trusted_features = frozenset(
        {*available_columns, *find_lag_features(dataset), *filter(None, [dataset.time_column])}
    )
    entities = find_constant_target_entities(dataset)
    exempt_features = {*trusted_features, *identifier_columns, *(entity.columns[0] for entity in entities)}
    if not dataset.target.has_classes:  # A trend over a date is no leak, but the date's missingness may be.
        date_features = (feature for feature in dataset.features if dataset.columns[feature].kind == "date")
        exempt_features |= {feature for feature in date_features if not has_many_nulls(dataset.sample, feature)}
    features = _screen_features(dataset, [feature for feature in dataset.features if feature not in exempt_features])
    return LeakageCandidates(tuple(features), identifier_columns, trusted_features, entities)


def _screen_features(dataset: Dataset, features: list[str]) -> list[str]:
    """Return the scalar `features`; in a large sample, only text and those associated with the target."""
    sample = dataset.sample.labelled
    scalar_features = [feature for feature in features if dataset.columns[feature].kind != "vector"]
    if len(scalar_features) * len(sample) <= MAX_UNSCREENED_VALUES:
        return scalar_features
    row_count = max(MIN_SCREENING_ROWS, MAX_UNSCREENED_VALUES // len(scalar_features))
    subsample = subsample_rows(sample, row_count, seed=dataset.seed)
    return [
        feature
        for feature in scalar_features
        if dataset.columns[feature].kind == "text"
        or compute_univariate_score(subsample, feature)[1] > MIN_SCREENING_Z_SCORE
    ]
