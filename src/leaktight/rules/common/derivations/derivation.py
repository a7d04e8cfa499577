"""The result of matching a feature with a formula over an ordered series."""

from dataclasses import dataclass

from leaktight.linkage.series import OrderedSeries
from leaktight.tables import FloatArray


@dataclass(frozen=True, eq=False)
class FeatureDerivation:
    """`feature` equals `formula` over column `source`, which gives `reconstructed` in the order of `series`.

    `horizon` is the offset of the last row of `source` that is used: 0 for the same row, -1 for the previous one.
    """

    feature: str
    source: str
    series: OrderedSeries
    formula: str
    horizon: int
    is_exact: bool
    reconstructed: FloatArray
