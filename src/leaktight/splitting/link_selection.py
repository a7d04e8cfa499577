"""Selection of the links whose clusters a split keeps intact."""

import numpy as np

from leaktight.linkage import Link, find_links
from leaktight.linkage.duplicates import estimate_chance_fraction, hash_rows, list_duplicate_keys
from leaktight.tables import Dataset, Sample

_MIN_CHANCE_FRACTION = 0.5  # Of the duplicate rows. From here on, most duplicates are coincidental.


def select_links(dataset: Dataset, *, has_external_groups: bool = False) -> list[Link]:
    """Return the links to keep intact. `has_external_groups` means that groups are passed outside `dataset`.

    If there are entities, coincidental duplicates are omitted. They would connect all similar
    entities into one component, and a partition would then hold only one type of entity.
    """
    links = find_links(dataset)
    duplicates = next((link for link in links if link.kind == "copies"), None)
    has_entities = has_external_groups or any(link.kind == "entity" for link in links)
    if not (duplicates and has_entities and _is_coincidental(duplicates, dataset.sample)):
        return links
    candidates = list_duplicate_keys(dataset) if dataset.target else []
    replacements = [
        link for link in candidates if link.columns != duplicates.columns and not _is_coincidental(link, dataset.sample)
    ]
    return [link for link in links if link is not duplicates] + replacements[:1]


def is_required_link(link: Link) -> bool:
    """Return whether `link` must stay intact at any cost. Other links are inferred, and may be wrong."""
    return link.is_declared or link.kind == "copies"


def format_link(link: Link) -> str:
    """Return the name of `link` for messages. `str(link)` is its name in JSON."""
    return str(link) if link.kind == "entity" else link.kind.replace("copies", "duplicates")


def _is_coincidental(link: Link, sample: Sample) -> bool:
    distinct_hashes = np.unique(hash_rows(sample, link.columns))
    duplicate_rate = 1 - len(distinct_hashes) / len(sample)
    return duplicate_rate > 0 and estimate_chance_fraction(sample, link.columns, duplicate_rate) >= _MIN_CHANCE_FRACTION
