"""The thresholds of `giveaway-feature` that `benchmarks/calibration.py` cross-validates."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """All fields but `max_block_size` are dimensionless ratios."""

    # Rows of other classes in a pure region, relative to a random set of rows of equal size.
    max_impurity: float = 0.05
    # Balanced error of an exact copy of a class, and of a noisy one.
    max_exact_error: float = 0.025
    max_copy_error: float = 0.125
    # Fraction of a numeric target's variance that a noisy copy leaves unexplained.
    max_copy_variance: float = 0.04
    # Rate and density of other classes next to a region, relative to those further from it.
    min_sharpness: float = 0.6
    # Distinct candidates that the first comparison model excludes.
    max_block_size: int = 3
    # Fraction of the comparison model's squared error that a region removes. Less is a note. Missingness, a default
    # value and a flag are typical of leaks, and need less than values that were searched for.
    min_marker_gain: float = 0.015
    min_value_gain: float = 0.07
    # Within-class correlation with the comparison model. A cause of the target has more.
    max_dependence: float = 0.1
    # The comparison model's error inside a region, relative to that of the class prior.
    min_difficulty: float = 0.4
    # Squared error of the comparison model over that of a noisy copy, and over that of an independent one.
    min_error_ratio: float = 5.0
    min_independent_error_ratio: float = 1.5
