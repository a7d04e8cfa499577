"""Atomic file writes."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from leaktight.core.errors import LeaktightError


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write `content` to a temporary file and rename it to `path`, so that a failure leaves `path` unchanged."""
    payload = content.encode("utf-8", "replace") if isinstance(content, str) else content
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(payload)  # A device or a pipe must not be replaced by a file.
            return
        destination = Path(path).resolve()
        temporary_path = destination.with_name(f".{destination.name}.{os.getpid()}.part")
        try:
            temporary_path.write_bytes(payload)
            if destination.exists():
                # Preserve the permissions, but stay writable: Windows cannot delete a read-only file.
                with suppress(PermissionError):  # Some file systems have no permission bits.
                    temporary_path.chmod(stat.S_IMODE(destination.stat().st_mode) | stat.S_IWUSR)
            temporary_path.replace(destination)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise LeaktightError(f"Cannot write {path}: {error.strerror}.") from None
