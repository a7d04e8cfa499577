"""Predictions of one model on one sample, under any set of mitigations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from leaktight.cost.mitigation import Mitigation
from leaktight.linkage import Link, label_linked_rows
from leaktight.linkage.numeric_dates import combine_date_components, find_date_components
from leaktight.linkage.sampling import sample_linked_rows
from leaktight.linkage.time_columns import ROW_ORDER, compute_source_positions
from leaktight.modeling import Fold, ReferenceModel
from leaktight.modeling.reference_model import FitJob, merge_fold_predictions
from leaktight.splitting.folds import make_chronological_fold, make_linked_folds, purge_linked_rows
from leaktight.stats.descriptive import bin_by_quantile
from leaktight.tables import TEST, TRAIN, Dataset, FloatArray, IntArray, Sample

_FOLD_COUNT = 5  # As in `evaluate`.
# Fraction of the training rows. Above it, the smaller training set would be mistaken for the effect of the leak.
_MAX_PURGED_FRACTION = 0.15
_SUFFICIENT_TEST_ROWS = 3500  # Further folds would take time and barely narrow the confidence interval.
_TEST_BLOCK_COUNT = 8  # Blocks of time in the test period: long enough to be nearly independent.
_TRAIN_FRACTION_RANGE = 0.5, 0.9  # A new split has 2 to 10 folds, so neither side is too small.


class MitigationScorer:
    """Fits `model` under subsets of `mitigations`. The dataset's split already meets `satisfied_constraints`."""

    def __init__(
        self,
        dataset: Dataset,
        model: ReferenceModel,
        mitigations: Sequence[Mitigation],
        satisfied_constraints: Sequence[Mitigation],
    ) -> None:
        self.dataset, self.model = dataset, model
        self._satisfied_constraints = satisfied_constraints
        self._all_constraints = [*mitigations, *satisfied_constraints]
        links = _collect_links(mitigations)
        self.sample = (sample_linked_rows(links[0], dataset) if links else dataset.sample).labelled
        self._has_test_labels = bool(np.any(self.sample.partitions == TEST))
        self._cluster_cache: dict[tuple[Link, ...], IntArray] = {}
        self._fold_cache: dict[tuple[tuple[Link, ...], int], list[Fold]] = {}

    def predict(self, scenarios: Sequence[Sequence[Mitigation]]) -> Iterator[FloatArray]:
        """Yield one prediction per row for each set of mitigations in `scenarios`. An unscored row gets NaN."""
        scenario_folds = [(mitigations, self.make_folds(mitigations)) for mitigations in scenarios]
        jobs = [self._build_job(mitigations, fold) for mitigations, folds in scenario_folds for fold in folds]
        fold_predictions = iter(self.model.fit_predict_jobs(jobs))
        return (merge_fold_predictions(self.sample, folds, fold_predictions) for _, folds in scenario_folds)

    def exclude_columns(self, mitigations: Sequence[Mitigation]) -> tuple[Sample, list[str]]:
        """Return the sample and features without the columns that `mitigations` exclude.

        The user's pipeline may select a column by name, so it receives those columns shuffled instead.
        """
        features = self.dataset.features
        excluded = {name for mitigation in mitigations for name in mitigation.excluded_columns} & set(features)
        if self.model.estimator is None:
            return self.sample, [name for name in features if name not in excluded]
        shuffled = (self.sample.get_series(name).shuffle(self.dataset.seed) for name in sorted(excluded))
        return replace(self.sample, table=self.sample.table.with_columns(shuffled)), list(features)

    def make_folds(self, mitigations: Sequence[Mitigation]) -> list[Fold]:
        """Return the dataset's split, changed as `mitigations` require, as indices into `sample`."""
        if not self._has_test_labels:  # The training rows are split anew, which must meet the same constraints.
            mitigations = [*mitigations, *self._satisfied_constraints]
        folds, links = self._original_folds, _collect_links(mitigations)
        if (times := self._get_times(mitigations)) is not None:
            folds = self._make_chronological_folds(times, links)
        elif links:
            fold_count = round(1 / (1 - self._train_fraction))
            folds = self._purge_folds(folds, links) or _limit_folds(self._get_linked_folds(links, fold_count))
        is_retained = np.ones(len(self.sample), bool)
        for mitigation in mitigations:
            if mitigation.drop_rows is not None:
                is_retained &= ~np.isin(self.sample.row_ids, mitigation.drop_rows)
        folds = [(train[is_retained[train]], test[is_retained[test]]) for train, test in folds]
        return [(train, test) for train, test in folds if len(train) > 1 and len(test)]

    @cached_property
    def resampling_units(self) -> IntArray:
        """Each row's block of time or cluster. Its rows are dependent, so a bootstrap resamples them together."""
        if (times := self._get_times(self._all_constraints)) is not None:
            return bin_by_quantile(times, int(_TEST_BLOCK_COUNT / (1 - self._train_fraction)))
        return self._get_clusters(_collect_links(self._all_constraints))

    @cached_property
    def _original_folds(self) -> list[Fold]:
        row_ids, partitions = self.sample.row_ids, self.sample.partitions
        if self.dataset.folds:
            masks = ((np.isin(row_ids, train), np.isin(row_ids, test)) for train, test in self.dataset.folds)
            return [(np.flatnonzero(is_train), np.flatnonzero(is_test)) for is_train, is_test in masks]
        if self.dataset.has_default_split or not self._has_test_labels:
            return _limit_folds(self._get_linked_folds((), _FOLD_COUNT))
        return [(np.flatnonzero(partitions == TRAIN), np.flatnonzero(partitions == TEST))]

    @cached_property
    def _train_fraction(self) -> float:
        train_sizes = [len(train) for train, _ in self._original_folds] or [0]
        return float(np.clip(np.mean(train_sizes) / len(self.sample), *_TRAIN_FRACTION_RANGE))

    def _build_job(self, mitigations: Sequence[Mitigation], fold: Fold) -> FitJob:
        sample, features = self.exclude_columns(mitigations)
        for refit in (mitigation.refit for mitigation in mitigations if mitigation.refit):
            sample = refit(sample, fold[0])
        return sample, features, fold

    def _get_clusters(self, links: tuple[Link, ...]) -> IntArray:
        if links not in self._cluster_cache:
            self._cluster_cache[links] = label_linked_rows(links, self.dataset, self.sample.row_ids)
        return self._cluster_cache[links]

    def _get_linked_folds(self, links: tuple[Link, ...], fold_count: int) -> list[Fold]:
        if (key := (links, fold_count)) not in self._fold_cache:
            clusters = self._get_clusters(links)
            self._fold_cache[key] = make_linked_folds(self.sample.y, clusters, fold_count, self.dataset.seed)
        return self._fold_cache[key]

    def _purge_folds(self, folds: list[Fold], links: tuple[Link, ...]) -> list[Fold] | None:
        """Drop the training rows that are linked to a test row. Return None if too many would be dropped."""
        purged = [(purge_linked_rows(train, test, self._get_clusters(links)), test) for train, test in folds]
        retained_count, original_count = (sum(len(train) for train, _ in split) for split in (purged, folds))
        return purged if retained_count >= (1 - _MAX_PURGED_FRACTION) * original_count else None

    def _make_chronological_folds(self, times: FloatArray, links: tuple[Link, ...]) -> list[Fold]:
        """Return one purged fold if few clusters span the cutoff time, or else grouped folds that share that cutoff."""
        past, future = make_chronological_fold(times, self._train_fraction)
        return self._purge_folds([(past, future)], links) or [
            (np.intersect1d(train, past), np.intersect1d(test, future))
            for train, test in self._get_linked_folds(links, _FOLD_COUNT)
        ]

    def _get_times(self, mitigations: Sequence[Mitigation]) -> FloatArray | None:
        """Return each row's time in the first `order_by` column of `mitigations`, if any row has one."""
        column = next((mitigation.order_by for mitigation in mitigations if mitigation.order_by), None)
        if column is None:
            return None
        if column == ROW_ORDER:
            return compute_source_positions(self.dataset, self.sample)
        components = next((names for names in find_date_components(self.dataset) if names[0] == column), (column,))
        times = combine_date_components(self.sample, components)
        return None if np.isnan(times).all() else times


def _collect_links(mitigations: Sequence[Mitigation]) -> tuple[Link, ...]:
    """Return the distinct links of `mitigations`. Entities come first, since their clusters are the largest."""
    extra_links = (mitigation.find_extra_link() for mitigation in mitigations if mitigation.find_extra_link)
    links = dict.fromkeys(filter(None, [*extra_links, *(mitigation.group_by for mitigation in mitigations)]))
    return tuple(sorted(links, key=lambda link: link.kind != "entity"))


def _limit_folds(folds: list[Fold]) -> list[Fold]:
    """Return the shortest prefix of `folds` that has `_SUFFICIENT_TEST_ROWS` test rows, or else all of them."""
    test_row_counts = np.cumsum([len(test) for _, test in folds])
    return folds[: int(np.searchsorted(test_row_counts, _SUFFICIENT_TEST_ROWS)) + 1]
