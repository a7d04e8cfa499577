"""The messages of operations that read later rows."""

from typing import NamedTuple


class LookAheadMessage(NamedTuple):
    """The `description` and `fix` of a `LookAheadEvent`."""

    description: str
    fix: str


_FORWARD_FILL_FIX = "impute from earlier rows only, with `ffill()`"

NEGATIVE_SHIFT = LookAheadMessage(
    "reads later rows", "shift by a positive number of rows, or use this column as the target only"
)
LATER_ROWS = LookAheadMessage("reads later rows", "use a trailing window, or shift by a positive number of rows")
CENTERED_WINDOW = LookAheadMessage("is centred, so it reads later rows", "use a trailing window: remove `center=True`")
CURRENT_TARGET = LookAheadMessage("includes the target of the current row", "lag it by one row, with `shift(1)`")
BACKWARD_FILL = LookAheadMessage("imputes missing values from later rows", _FORWARD_FILL_FIX)
INTERPOLATION = LookAheadMessage("imputes missing values from earlier and later rows", _FORWARD_FILL_FIX)
SMOOTHING = LookAheadMessage(
    "smooths each row with later rows", "smooth with a trailing window, such as `ewm` or `rolling`"
)
FORWARD_JOIN = LookAheadMessage("joins each row to a later row", "join backwards, which is the default")
