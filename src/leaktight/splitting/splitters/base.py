"""The base class of the splitters, and the validation of their constructors' arguments."""

from abc import abstractmethod
from collections.abc import Iterator, Sized
from typing import Any, ClassVar, NoReturn

from narwhals.dependencies import is_into_series
from sklearn.model_selection import BaseCrossValidator

from leaktight.core import LeaktightError
from leaktight.core.names import Names, normalize_names
from leaktight.modeling import Fold

DEFAULT_FOLD_COUNT = 5  # As in scikit-learn.


class Splitter(BaseCrossValidator):  # type: ignore[misc]
    """A scikit-learn splitter that requests `groups` through metadata routing."""

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    @abstractmethod
    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        """Yield the training and test indices of each fold."""


def validate_column_name(parameter: str, name: str | None) -> str | None:
    if isinstance(name, Sized) and not isinstance(name, str):
        _reject_array(parameter, parameter)
    return name


def validate_group_names(group: Names) -> tuple[str, ...] | None:
    if is_into_series(group):
        _reject_array("group", "groups")
    return normalize_names(group) or None


def _reject_array(parameter: str, split_parameter: str) -> NoReturn:
    """Raise `LeaktightError`: an array stored on the splitter would not be subset for an inner loop."""
    raise LeaktightError(
        f"`{parameter}` takes the name of a column of X, and not its values. Pass those as "
        f"`{split_parameter}` to `split`, or through scikit-learn's metadata routing."
    )
