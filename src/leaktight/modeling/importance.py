"""Permutation feature importance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from leaktight.modeling.error_increase import compute_row_errors
from leaktight.modeling.folds import Fold
from leaktight.modeling.reference_model import ReferenceModel
from leaktight.tables import Sample

_MAX_TRAIN_ROWS, _MAX_TEST_ROWS = 3000, 400  # Bound the run time. The test rows are predicted once per feature.
_MAX_PREDICTION_CELLS = 40_000_000  # Rows times classes, over all permutations: 160 MB.


def compute_permutation_importance(
    model: ReferenceModel, sample: Sample, features: Sequence[str], fold: Fold, permuted_features: Sequence[str]
) -> dict[str, float]:
    """Return the error increase from permuting each of `permuted_features`, as a fraction of the total increase."""
    if len(permuted_features) == 1:
        return {permuted_features[0]: 1.0}
    assert sample.target is not None
    rng = np.random.default_rng(model.seed)
    used_columns = {*features, sample.target.name}
    unused_keys = [column.key for name, column in sample.columns.items() if name not in used_columns]
    table = sample.table.drop(unused_keys, strict=False)
    cells_per_row = (len(permuted_features) + 1) * max(len(sample.target.classes), 1)
    train_rows = rng.permutation(fold[0])[:_MAX_TRAIN_ROWS]
    test_rows = rng.permutation(fold[1])[: min(_MAX_TEST_ROWS, _MAX_PREDICTION_CELLS // cells_per_row)]
    train, test = table[train_rows], table[test_rows]
    permutation = rng.permutation(len(test))
    permuted_tables = [test.with_columns(test[sample.columns[name].key][permutation]) for name in permuted_features]
    # One fit predicts the test rows and all their permuted copies.
    stacked = replace(sample, table=pl.concat([train, test, *permuted_tables]))
    scored_rows = np.arange(len(train), len(stacked))
    predictions = model.fit_predict(stacked, features, (np.arange(len(train)), scored_rows))
    errors = compute_row_errors(stacked.select_rows(scored_rows), predictions).reshape(-1, len(test)).mean(axis=1)
    increases = (errors[1:] - errors[0]).clip(0)
    return dict(zip(permuted_features, (increases / (increases.sum() or 1)).tolist(), strict=True))
