"""Row counts of lazy frames."""

import narwhals as nw
import numpy as np

from leaktight.tables import FloatArray, collect
from leaktight.tables.dataset import count_partition_rows
from leaktight.tables.engines import Frame


def count_rows(frame: Frame) -> int:
    return int(collect(frame.select(nw.len())).item())


def count_rows_by_partition(frame: Frame, partition_count: int) -> FloatArray:
    """Return the row count of each partition from 0 to `partition_count - 1`."""
    counts = count_partition_rows(frame)
    return np.array([counts.get(partition, 0) for partition in range(partition_count)], np.float64)
