"""Loading of files and frames as a `Dataset`: reading, type inference, partitions, sampling and export."""

from leaktight.tables.columns import Column, ColumnKind
from leaktight.tables.dataset import Dataset
from leaktight.tables.engines import collect, create_frame_like, filter_by_keys, persist_frame, with_hash
from leaktight.tables.loader import load_dataset
from leaktight.tables.options import ReadArgument
from leaktight.tables.reading import infer_series_type, read_table, read_with_schema
from leaktight.tables.row_selection import RowSelection
from leaktight.tables.rows import PARTITION, PARTITION_NAMES, ROW_ID, TEST, TRAIN, UNUSED, VALIDATION, hash_to_uniform
from leaktight.tables.sample import BoolArray, FloatArray, IntArray, Sample
from leaktight.tables.target import Target, TaskType

__all__ = [
    "PARTITION",
    "PARTITION_NAMES",
    "ROW_ID",
    "TEST",
    "TRAIN",
    "UNUSED",
    "VALIDATION",
    "BoolArray",
    "Column",
    "ColumnKind",
    "Dataset",
    "FloatArray",
    "IntArray",
    "ReadArgument",
    "RowSelection",
    "Sample",
    "Target",
    "TaskType",
    "collect",
    "create_frame_like",
    "filter_by_keys",
    "hash_to_uniform",
    "infer_series_type",
    "load_dataset",
    "persist_frame",
    "read_table",
    "read_with_schema",
    "with_hash",
]
