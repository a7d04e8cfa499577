"""Which rows belong together: duplicates, entities and time."""

from leaktight.linkage.discovery import find_links
from leaktight.linkage.link import LINK_KEY, EntityEvidence, Link, label_linked_rows

__all__ = ["LINK_KEY", "EntityEvidence", "Link", "find_links", "label_linked_rows"]
