"""Every link in a dataset."""

from leaktight.linkage.duplicates import find_duplicates
from leaktight.linkage.entities import find_entities, get_declared_entities
from leaktight.linkage.link import Link
from leaktight.linkage.near_duplicates import find_near_duplicates
from leaktight.tables import Dataset


def find_links(dataset: Dataset) -> list[Link]:
    """Return the declared entities, then the detected links. The result does not depend on the split."""
    duplicate_links = filter(None, [find_duplicates(dataset), find_near_duplicates(dataset)])
    return [*get_declared_entities(dataset), *duplicate_links, *find_entities(dataset)]
