"""Near-duplicates: rows that are slightly edited copies of each other, in scalar columns, texts or vectors."""

from leaktight.linkage.near_duplicates.search import (
    NearDuplicates,
    build_near_duplicate_link,
    find_near_duplicates,
    search_near_duplicates,
)

__all__ = ["NearDuplicates", "build_near_duplicate_link", "find_near_duplicates", "search_near_duplicates"]
