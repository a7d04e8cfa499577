"""Compressed text files: gzip, bzip2, xz, and ZIP archives of one file."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from leaktight.core import LeaktightError
from leaktight.tables.limits import MAX_COMPRESSION_RATIO, enforce_limit
from leaktight.tables.temporary_files import create_temporary_path

ZIP_SUFFIX = ".zip"
_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": partial(gzip.open, compresslevel=6),
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_BLOCK_BYTES = 1 << 17
_MIN_COMPRESSED_BYTES = 1_000_000  # A smaller file counts as this large, so that only a large output is rejected.


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in (*_OPENERS, ZIP_SUFFIX)


def get_full_suffix(path: Path) -> str:
    """Return the suffix with its compression: `.csv.gz`, or `.csv.zip` for any archive of a CSV file."""
    if path.suffix.lower() == ZIP_SUFFIX:
        with _open_archive(path) as archive:
            return (Path(_get_only_member(archive)).suffix or ".csv") + ZIP_SUFFIX
    return "".join(path.suffixes[-2 if is_compressed(path) else -1 :])


def get_opener(suffix: str) -> Callable[..., IO[Any]]:
    """Return the equivalent of `open` for files that end in `suffix`."""
    opener: Callable[..., IO[Any]] = _OPENERS.get(Path(f"table{suffix}").suffix.lower(), open)
    return opener


def decompress_file(path: Path) -> Path:
    """Return the path of a decompressed temporary copy, or `path` if the file is not compressed."""
    if not is_compressed(path):
        return path
    copy_path = create_temporary_path(".txt")
    max_bytes = MAX_COMPRESSION_RATIO * max(path.stat().st_size, _MIN_COMPRESSED_BYTES)
    with _open_compressed(path) as stream, copy_path.open("wb") as output:
        while block := stream.read(_BLOCK_BYTES):
            output.write(block)
            enforce_limit(max_bytes, output.tell(), str(path), "uncompressed bytes", "Decompress it first.")
    return copy_path


def _open_compressed(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ZIP_SUFFIX:
        return get_opener(path.suffix)(path, "rb")
    with _open_archive(path) as archive:  # An open member remains readable after its archive is closed.
        return archive.open(_get_only_member(archive))


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except RuntimeError:
        raise LeaktightError(
            f"{path} has a password, or an unsupported compression method. Extract it first."
        ) from None


def _get_only_member(archive: zipfile.ZipFile) -> str:
    """Return the name of the archive's one file, ignoring the hidden files that macOS adds."""
    file_names = (member.filename for member in archive.infolist() if not member.is_dir())
    names = [name for name in file_names if not Path(name).name.startswith(".")]
    if len(names) != 1:
        raise LeaktightError(f"{archive.filename} holds {len(names):,} files, not one. Extract it, and name a table.")
    return names[0]
