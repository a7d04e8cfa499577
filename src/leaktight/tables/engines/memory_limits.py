"""Memory limits set with `ulimit`. They count reserved address space, whether it is used or not."""

import os
import sys
from pathlib import Path


def get_ulimit_headroom() -> list[int]:
    """Return the bytes that remain under each limit that is set."""
    if sys.platform != "linux":
        return []
    import resource

    page_counts = Path("/proc/self/statm").read_text().split()
    used_pages = {resource.RLIMIT_AS: int(page_counts[0]), resource.RLIMIT_DATA: int(page_counts[5])}
    limits = {kind: resource.getrlimit(kind)[0] for kind in used_pages}
    return [limit - used_pages[kind] * resource.getpagesize() for kind, limit in limits.items() if limit > 0]


def disable_allocator_reserves() -> None:
    """Under a limit, stop allocators from reserving gigabytes. Call it before they are loaded."""
    if get_ulimit_headroom():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "retain:false")
