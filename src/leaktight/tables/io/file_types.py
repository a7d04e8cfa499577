"""The file type that a suffix denotes."""

from typing import Literal

FileType = Literal["parquet", "arrow", "json", "workbook", "delimited"]

_SUFFIXES: dict[FileType, tuple[str, ...]] = {
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".feather", ".ipc"),
    "json": (".jsonl", ".ndjson", ".json"),
    "workbook": (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"),
}


def normalize_suffix(suffix: str) -> str:
    """Return the lowercase suffix without compression: `.csv` for `.CSV.gz`."""
    return "." + suffix.lower().lstrip(".").partition(".")[0]


def get_file_type(suffix: str) -> FileType:
    return next((name for name, suffixes in _SUFFIXES.items() if normalize_suffix(suffix) in suffixes), "delimited")
