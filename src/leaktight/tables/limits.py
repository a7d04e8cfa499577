"""Input sizes above which a table is rejected at once. docs/input.md lists them."""

from leaktight.core import LeaktightError

MAX_COLUMNS = 25_000
MAX_LINE_LENGTH = 20_000_000  # Characters.
MAX_JSON_LINE_LENGTH = 500_000_000  # Characters. An array of all rows is often one line.
MAX_NESTING_DEPTH = 100  # Levels of JSON. Polars' parser crashes the process on very deep nesting.
MAX_UNSTREAMED_BYTES = 2_000_000_000  # Uncompressed, for a format that must be read into memory.
MAX_SHEET_CELLS = 100_000_000  # The reader allocates 32 bytes for each cell, even an empty one.
MAX_COMPRESSION_RATIO = 500  # Real tables compress by a factor of at most 100.
MAX_CLASSES = 10_000


def enforce_limit(limit: int, value: int, label: str, unit: str, hint: str) -> None:
    """Raise `LeaktightError` if `value` exceeds `limit`. `label` names the input, and `hint` says what to do."""
    if value > limit:
        raise LeaktightError(f"{label} is past the limit of {limit:,} {unit}. {hint}")


def check_column_count(column_count: int, label: str) -> None:
    hint = "Drop some, or combine numeric columns into one column of vectors."
    enforce_limit(MAX_COLUMNS, column_count, label, "columns", hint)
