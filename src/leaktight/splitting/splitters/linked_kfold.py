"""Stratified k-fold cross-validation that keeps linked rows in one fold."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse

from leaktight.core import LeaktightError
from leaktight.core.formatting import format_count
from leaktight.core.names import Names, normalize_names
from leaktight.core.seeds import validate_seed
from leaktight.linkage import Link
from leaktight.modeling import Fold
from leaktight.splitting.arguments import validate_integer
from leaktight.splitting.description import MAX_DISPLAYED_CLASSES
from leaktight.splitting.folds import assign_folds, compute_strata, list_folds
from leaktight.splitting.link_selection import format_link, is_required_link, select_links
from leaktight.splitting.splitters import arrays
from leaktight.splitting.splitters.base import DEFAULT_FOLD_COUNT, Splitter, validate_group_names
from leaktight.splitting.splitters.fold_summary import FoldSummary
from leaktight.tables import IntArray, load_dataset


class LinkedKFold(Splitter):
    """Stratified folds in which linked rows stay together.

    Rows are linked if they share a group, or if the audit would find them to be duplicates,
    near-duplicates or rows of one entity. Links are transitive. Folds are balanced in row count,
    however uneven the groups are. A numeric target is stratified by its deciles.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds.
    group : str or list of str, optional
        The group columns of `X`. `split` also takes group labels as `groups`.
    find_links : bool, default True
        Whether to search `X` for links that were not declared.
    seed : int, default 0
        The same seed and rows give the same folds.

    Raises
    ------
    LeaktightError
        If `n_splits` is below 2, or `group` is an array and not a column name.

    Examples
    --------
    >>> import numpy as np
    >>> from leaktight import LinkedKFold
    >>> X, groups = np.arange(6).reshape(6, 1), np.array(list("aabbcc"))
    >>> sorted("".join(groups[test]) for _, test in LinkedKFold(3).split(X, groups=groups))
    ['aa', 'bb', 'cc']
    """

    def __init__(
        self, n_splits: int = DEFAULT_FOLD_COUNT, *, group: Names = None, find_links: bool = True, seed: int = 0
    ) -> None:
        self.n_splits = validate_integer("n_splits", n_splits, minimum=2)
        self.group = validate_group_names(group)
        self.find_links = find_links
        self.seed = validate_seed(seed)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `n_splits`. The arguments are ignored."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        """Yield the training and test indices of each fold.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The features.
        y : array, optional
            The target, by which the folds are stratified. Of several columns, the first is used.
        groups : array or frame, optional
            Each row's group, in one column or several. A row with a missing value is its own group.

        Yields
        ------
        train, test : ndarray of int
            Positional indices.

        Raises
        ------
        LeaktightError
            If the linked rows form fewer than `n_splits` groups.
        """
        row_count, labels = arrays.get_row_count(X), _get_labels(X, y)
        required = arrays.label_groups(X, self.group, groups)
        detected = self._detect_links(X, labels, has_groups=bool(required)) if self.find_links else {}
        required += [first_rows for link, first_rows in detected.items() if is_required_link(link)]
        optional = {link: first_rows for link, first_rows in detected.items() if not is_required_link(link)}
        fold_indices, is_intact = assign_folds(
            labels, row_count, [*required, *optional.values()], len(required), self.n_splits, self.seed
        )
        if len(folds := list_folds(fold_indices)) < self.n_splits:
            raise LeaktightError(
                f"n_splits={self.n_splits} is too many: the {format_count(row_count, 'row')} are linked "
                f"into {format_count(len(folds), 'group')}. Use fewer folds or fewer group columns. If "
                "several group columns connect all rows, `leaktight.split` can drop the rows that cross."
            )
        for link, is_link_intact in zip(optional, is_intact[len(required) :], strict=True):
            if not is_link_intact:
                warnings.warn(
                    f"Rows linked by {format_link(link)} span several folds, since keeping them together "
                    "would leave a fold nearly empty. Declare a group that must stay intact.",
                    stacklevel=2,
                )
        yield from folds

    def describe(self, X: Any, y: Any = None, groups: Any = None) -> FoldSummary:
        """Return the sizes and class counts of the folds. The parameters are those of `split`."""
        names = pl.repeat("rows", arrays.get_row_count(X), eager=True)
        if (labels := _get_labels(X, y)) is not None:
            strata, has_classes = compute_strata(labels)
            if has_classes and strata.max() < MAX_DISPLAYED_CLASSES:
                names = labels.cast(pl.String).fill_null("missing")
        return FoldSummary.from_labels(repr(self), self.split(X, y, groups), names)

    def _detect_links(self, X: Any, labels: pl.Series | None, *, has_groups: bool) -> dict[Link, IntArray]:
        """Return each undeclared link that joins rows, with the first row of each row's cluster."""
        if issparse(X) or labels is None or labels.drop_nulls().n_unique() < 2:
            labels = None
        group_names = normalize_names(self.group)
        dataset = load_dataset(arrays.to_comparable_table(X), target=labels, groups=group_names, seed=self.seed)
        links = select_links(dataset, has_external_groups=has_groups)
        detected = {link: link.label_rows(dataset) for link in links if not link.is_declared}
        # With fewer clusters than folds, rows are equal by coincidence, as in a placeholder `X`.
        return {link: rows for link, rows in detected.items() if self.n_splits <= len(np.unique(rows)) < len(dataset)}


def _get_labels(X: Any, y: Any) -> pl.Series | None:
    if y is None or issparse(y):
        return None
    arrays.validate_length("y", y, arrays.get_row_count(X))
    return arrays.get_first_column(y)
