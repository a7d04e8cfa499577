"""Links, as columns of the narrow frame that a split is planned on."""

from collections.abc import Sequence
from dataclasses import dataclass

import narwhals as nw

from leaktight.linkage import LINK_KEY, Link
from leaktight.splitting.link_selection import is_required_link
from leaktight.splitting.queries import count_rows
from leaktight.tables import ROW_ID, Dataset, persist_frame
from leaktight.tables.engines import Frame


@dataclass(frozen=True, eq=False)
class LinkColumn:
    """The column `name` holds the first row of each row's cluster."""

    link: Link
    name: str
    non_first_row_count: int

    @property
    def is_required(self) -> bool:
        return is_required_link(self.link)

    @property
    def relation_phrase(self) -> str:
        """A verb phrase for messages, which relates a row to another row of its cluster."""
        if self.link.kind == "entity":
            return f"shares its {self.link} with"
        return "is a duplicate of" if self.link.kind == "copies" else "is a near-duplicate of"


def add_link_columns(frame: Frame, dataset: Dataset, links: Sequence[Link]) -> tuple[Frame, list[LinkColumn]]:
    """Add a column for each of `links` that joins any rows. Declared, required and coarse links are listed first."""
    columns = []
    for index, link in enumerate(links):
        name = f"link{index}"
        keys = persist_frame(link.build_key_frame(dataset).select(ROW_ID, LINK_KEY))
        clusters = keys.group_by(LINK_KEY).agg(nw.len(), nw.col(ROW_ID).min().alias(name))
        members = keys.join(clusters.filter(nw.col("len") > 1), on=LINK_KEY).select(ROW_ID, name)
        later_rows = persist_frame(members.filter(nw.col(name) != nw.col(ROW_ID)))
        if non_first_row_count := count_rows(later_rows):
            columns.append(LinkColumn(link, name, non_first_row_count))
            frame = frame.join(later_rows, on=ROW_ID, how="left").with_columns(nw.coalesce(name, ROW_ID).alias(name))
    columns.sort(
        key=lambda column: (column.link.is_declared, column.is_required, column.non_first_row_count), reverse=True
    )
    return persist_frame(frame), columns
