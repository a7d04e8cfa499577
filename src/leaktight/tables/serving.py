"""Rows as they were logged at prediction time, and their matches among the labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import narwhals as nw
import polars as pl

from leaktight.core import LeaktightError
from leaktight.core.formatting import format_names
from leaktight.tables.engines import Frame, collect, persist_frame
from leaktight.tables.rows import PARTITION, ROW_ID, UNUSED
from leaktight.tables.sample import Sample
from leaktight.tables.sampling import count_strata, draw_stratified_sample

_SERVING_PREFIX = "serving_"


@dataclass(frozen=True, eq=False)
class MatchedRows:
    """A sample of the rows whose key is in both tables. Row `i` of `training` and of `serving` share their key."""

    training: Sample
    serving: Sample


@dataclass(frozen=True, eq=False)
class ServingRows:
    """A `sample` of the serving table, in which a column that the table lacks is null. `matches` needs a key."""

    sample: Sample
    matches: MatchedRows | None


def match_serving_rows(
    frame: Frame, serving_frame: Frame, serving_sample: Sample, key_columns: Sequence[str], max_rows: int, seed: int
) -> MatchedRows:
    """Join all labelled rows of `frame` to `serving_frame` on `key_columns`, and sample about `max_rows` matches.

    A key that was logged several times keeps its first row, since a later one may follow the outcome.
    """
    columns, target = serving_sample.columns, serving_sample.target
    assert target is not None
    keys = [columns[name].key for name in key_columns]
    target_key = columns[target.name].key
    labelled_frame = frame.drop_nulls([*keys, target_key])
    repeated_keys = labelled_frame.group_by(keys).agg(nw.len()).filter(nw.col("len") > 1)
    if repeated_count := collect(repeated_keys.select(nw.len())).item():
        raise LeaktightError(
            f"key={list(key_columns)} does not identify a training row: {repeated_count:,} of its values are on "
            "several rows. Add a column, such as the prediction time, with another --key."
        )
    first_rows = serving_frame.group_by(keys).agg(nw.col(ROW_ID).min()).select(ROW_ID)
    value_keys = [column.key for column in columns.values() if column.key not in (*keys, target_key)]
    logged_values = serving_frame.join(first_rows, on=ROW_ID).select(
        *keys, *(nw.col(key).alias(_SERVING_PREFIX + key) for key in value_keys)
    )
    joined_frame = persist_frame(labelled_frame.join(logged_values, on=keys))
    strata = count_strata(joined_frame, target_key if target.has_classes else None)
    if strata.is_empty():
        raise LeaktightError(
            f"No serving row has the {format_names(key_columns)} of a labelled row. Give logged rows that were "
            "later used for training, or leave out --key."
        )
    table = draw_stratified_sample(joined_frame, strata, max_rows, seed)
    logged_columns = (pl.col(_SERVING_PREFIX + key).alias(key) for key in value_keys)
    serving_table = table.with_columns(*logged_columns, pl.lit(UNUSED, pl.Int8).alias(PARTITION))
    return MatchedRows(Sample(table, columns, target), Sample(serving_table, columns, target))
