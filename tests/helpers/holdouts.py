"""A sealed table whose held-out labels are available to the test."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from leaktight import holdout


@dataclass
class SealedHoldout:
    """`rows` are the released rows, joined with their labels on a unique column."""

    result: object
    vault: Path
    rows: pd.DataFrame

    def make_submission(self, values):
        return pd.DataFrame({"row_id": self.rows["row_id"], "prediction": values})

    def predict_with_accuracy(self, accuracy, target="y", seed=0):
        """Return predictions of 0 or 1 with an expected accuracy of `accuracy`."""
        is_wrong = np.random.default_rng(seed).random(len(self.rows)) >= accuracy
        return self.make_submission(self.rows[target] ^ is_wrong)


def seal_table(directory, table, target="y", key_column="x0", **options):
    vault = directory / "owner.vault"
    result = holdout.seal(table, target=target, out=directory / "out", vault=vault, **options)
    return SealedHoldout(result, vault, read_with_labels(result.holdout, table, target, key_column))


def read_with_labels(path, table, target, key_column):
    return pd.read_parquet(path).merge(table[[key_column, target]], on=key_column, validate="1:1")
