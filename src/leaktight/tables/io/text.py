"""Encoding detection, and conversion to UTF-8, which is the only encoding that Polars reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from leaktight.core import LeaktightError
from leaktight.tables.limits import MAX_LINE_LENGTH, enforce_limit
from leaktight.tables.options import format_read_option
from leaktight.tables.temporary_files import create_temporary_path

_BLOCK_BYTES = 1 << 17
_MAX_CHARACTER_BYTES = 4
_UTF8_ENCODINGS = ("utf-8", "utf-8-sig")
_DETECTED_ENCODINGS = [*_UTF8_ENCODINGS, "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "latin-1"]


def inspect_text_file(path: Path, declared_encoding: str | None, label: str) -> tuple[str, bool]:
    """Return the file's encoding, and whether it may contain quotes. Without quotes, parsing is a sixth faster."""
    has_quotes = False
    with path.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            # ASCII is valid in most encodings, so detect on the first other block. UTF-16 and UTF-32 have null bytes.
            if not block.isascii() or b"\0" in block[: 2 * _MAX_CHARACTER_BYTES]:
                return _detect_encoding(block + stream.read(_BLOCK_BYTES), declared_encoding, label), True
            has_quotes = has_quotes or b'"' in block
    return declared_encoding or "utf-8", has_quotes


def _detect_encoding(content: bytes, declared_encoding: str | None, label: str) -> str:
    """Prefer UTF-8 to `declared_encoding`, which may be meant for another file. Other text is rarely valid UTF-8."""
    import chardet

    max_bytes = _BLOCK_BYTES + _MAX_CHARACTER_BYTES
    result = chardet.detect(content, max_bytes=max_bytes, include_encodings=_DETECTED_ENCODINGS, compat_names=False)
    detected = result["encoding"]
    if encoding := detected if detected in _UTF8_ENCODINGS else declared_encoding or detected:
        return encoding
    raise LeaktightError(
        f"{label} is not a text file. Give it the suffix of its format, such as .csv.gz, .parquet or .xlsx.\n"
        f"If it is text, name its encoding: {format_read_option('encoding', 'NAME')}."
    )


@contextmanager
def open_lines(path: Path, encoding: str, label: str, max_length: int = MAX_LINE_LENGTH) -> Iterator[Iterator[str]]:
    """Yield an iterator over the decoded lines, each with its original terminator."""
    try:
        with path.open(encoding=encoding, newline="") as stream:
            yield _read_lines(stream, label, max_length)
    except UnicodeError:
        option = format_read_option("encoding", "NAME")
        raise LeaktightError(f"{label} is not text in {encoding}. Name its encoding: {option}.") from None


def _read_lines(stream: IO[str], label: str, max_length: int) -> Iterator[str]:
    while line := stream.readline(max_length + 1):
        enforce_limit(max_length, len(line), label, "characters in a line", "Save it as Parquet.")
        yield line


def convert_to_utf8(path: Path, encoding: str, label: str) -> Path:
    """Return the path of a temporary UTF-8 copy, or `path` if the file is UTF-8."""
    if encoding in _UTF8_ENCODINGS:
        return path
    copy_path = create_temporary_path(".txt")
    with open_lines(path, encoding, label) as lines, copy_path.open("w", encoding="utf-8", newline="") as output:
        output.writelines(lines)
    return copy_path
