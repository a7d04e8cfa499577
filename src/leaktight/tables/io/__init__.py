"""Readers of files and frames. Each returns a `Source`, whose column types are not yet inferred."""

from leaktight.tables.io.files import translate_read_errors
from leaktight.tables.io.frames import is_spark_frame
from leaktight.tables.io.opening import open_source
from leaktight.tables.io.source import Dialect, Source, get_raw_key

__all__ = ["Dialect", "Source", "get_raw_key", "is_spark_frame", "open_source", "translate_read_errors"]
