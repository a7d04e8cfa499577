"""Options that determine a split plan, apart from the column roles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from leaktight.core import LeaktightError
from leaktight.splitting.durations import DurationLike
from leaktight.splitting.time_scale import TimeLike
from leaktight.tables import FloatArray

Sizes = str | Iterable[float]

_DEFAULT_SIZES = (0.6, 0.2, 0.2)
_SUM_TOLERANCE = 0.011  # Relative. It accepts three sizes of 0.33.


@dataclass(frozen=True)
class PlanOptions:
    """`sizes` has two or three relative sizes. `available` names entities that may occur in several partitions."""

    sizes: tuple[float, ...] = _DEFAULT_SIZES
    cutoffs: tuple[TimeLike, ...] = ()
    gap: DurationLike | None = None
    label_end: str | None = None
    keep_order: bool = False
    available: tuple[str, ...] = ()

    @property
    def fractions(self) -> FloatArray:
        return np.array([size / sum(self.sizes) for size in self.sizes])

    @property
    def partition_names(self) -> tuple[str, ...]:
        return ("train", "validation", "test") if len(self.sizes) == 3 else ("train", "test")

    def validate_time_options(self, time_column: str | None) -> None:
        """Raise `LeaktightError` for options that contradict each other or would have no effect."""
        if time_column and self.keep_order:
            raise LeaktightError(f"--time {time_column} and --keep-order are mutually exclusive. Give one.")
        if self.label_end and not time_column:
            raise LeaktightError("--label-end needs --time, the column of each row's time.")
        if (self.cutoffs or self.gap is not None) and not (time_column or self.keep_order):
            option = "--cutoff" if self.cutoffs else "--gap"
            raise LeaktightError(f"{option} needs a time order. Give --time COL, or --keep-order.")
        if len(self.cutoffs) >= len(self.sizes):
            raise LeaktightError(
                f"{len(self.cutoffs)} cutoffs are too many for {len(self.sizes)} partitions. Give the "
                "start of the test set, and before it that of the validation set if there is one."
            )


def parse_cutoffs(value: TimeLike | Sequence[TimeLike] | None) -> tuple[TimeLike, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)


def parse_sizes(value: Sizes | None) -> tuple[float, ...]:
    """Parse fractions or percentages, given as numbers or as "0.6,0.2,0.2". A validation size of 0 is removed."""
    if value is None:
        return _DEFAULT_SIZES
    try:
        items = value.replace("%", "").split(",") if isinstance(value, str) else value
        sizes = [float(item) for item in items]
    except TypeError, ValueError:
        sizes = []
    if len(sizes) == 3 and sizes[1] == 0:
        del sizes[1]
    has_valid_sum = any(abs(sum(sizes) / total - 1) < _SUM_TOLERANCE for total in (1, 100))
    if len(sizes) not in (2, 3) or not has_valid_sum or min(sizes) <= 0:
        raise LeaktightError(
            f"sizes={value!r} must be the fractions of train, validation and test, or of train and "
            "test, each above 0 and adding up to 1: 0.6,0.2,0.2 or 0.8,0.2."
        )
    return tuple(sizes)
