"""The valid range of a `seed` argument."""

from leaktight.core.errors import LeaktightError

_MAX_SEED = 2**31 - 1  # The largest seed that every library and engine accepts.


def validate_seed(seed: int | None) -> int:
    """Return `seed` as an `int`, or 0 for None. Raise `LeaktightError` if it is out of range."""
    seed = seed or 0
    if not hasattr(seed, "__index__") or not 0 <= seed <= _MAX_SEED:
        raise LeaktightError(f"seed={seed!r} must be an integer from 0 to {_MAX_SEED}.")
    return int(seed)
