"""Arguments that take one name or several."""

from collections.abc import Iterable

from leaktight.core.errors import LeaktightError

type Names = str | Iterable[str] | None


def normalize_names(names: Names) -> tuple[str, ...]:
    """Return `names` as a tuple of distinct strings, in order."""
    if names is None:
        return ()
    if hasattr(names, "to_frame") and hasattr(names, "head"):
        raise LeaktightError(f"Expected a column name or a list of names; got {type(names).__name__}.")
    is_collection = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(dict.fromkeys(map(str, names if is_collection else [names])))
