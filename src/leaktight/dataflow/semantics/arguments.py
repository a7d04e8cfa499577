"""The positions, keywords and defaults of the library arguments that handlers read.

Positions do not count the receiver of a method. For a function that also exists as a method, such as `numpy.roll`,
they are those of the method form: `Argument.with_offset(1)` gives the function form.
"""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True, slots=True)
class Argument:
    """One parameter, with its `keywords` in every supported library. `position` is None if it is keyword-only."""

    position: int | None
    keywords: tuple[str, ...]
    default: object = None

    def with_offset(self, offset: int) -> Self:
        """Return this argument with `offset` added to its position."""
        return self if self.position is None else replace(self, position=self.position + offset)


# Estimator methods. `LabelEncoder` names its only input `y`.
FEATURES = Argument(0, ("X", "x", "data", "raw_documents", "dataset", "exog", "y"))
LABELS = Argument(1, ("y", "Y"))
GROUPS = Argument(2, ("groups",))
PREFIT = Argument(None, ("prefit",), default=False)
CALLBACKS = Argument(None, ("callbacks",))

# Functions that take an estimator first. `FEATURES.with_offset(1)` and `LABELS.with_offset(1)` follow it.
ESTIMATOR = Argument(0, ("estimator",))
SPLITTER = Argument(None, ("cv", "folds"))
BOOSTER_PARAMETERS = Argument(0, ("params",))
BOOSTER_DATASET = Argument(1, ("train_set", "dtrain"))
BOOSTER_VALIDATION_SETS = Argument(3, ("evals", "valid_sets"))
DATASET_FEATURES = Argument(0, ("data", "dataset", "x"))
DATASET_LABELS = Argument(1, ("label", "y"))

# Splits and samples.
SEED = Argument(None, ("random_state", "seed"))
SHUFFLE = Argument(None, ("shuffle",), default=True)  # Of `train_test_split`.
POPULATION = Argument(0, ("a", "x"))
SAMPLE_FRACTION = Argument(None, ("frac", "fraction"))
ROW_COUNT = Argument(0, ("n",))

# Operations along the row order.
OFFSET = Argument(0, ("periods", "n", "shift"), default=1)
WINDOW_SIZE = Argument(0, ("window", "window_size"))
CENTER = Argument(None, ("center",), default=False)
CLOSED = Argument(None, ("closed",), default="right")
CLOSED_BEFORE_CURRENT_ROW = ("left", "neither", "none")  # Values of `CLOSED` that exclude the current row.

# Data frames and arrays.
AXIS = Argument(None, ("axis", "dim"), default=0)
BY = Argument(0, ("by", "keys"))
TOP_ROWS_COLUMNS = Argument(1, ("columns",))
FUNCTION = Argument(0, ("func", "arg", "function"))
EXPRESSION = Argument(0, ("expr",))
FILL_VALUE = Argument(0, ("value",))
FILL_STRATEGY = Argument(None, ("strategy", "method"))
FITTED_FILL_STRATEGIES = ("mean", "min", "max")  # Values of `FILL_STRATEGY` that compute a statistic.
BINS = Argument(1, ("bins",))
WEIGHTS = Argument(1, ("weights",))  # Of `bincount`.
POPPED_COLUMN = Argument(0, ("item",))
INSERTED_COLUMN = Argument(1, ("column",))
INSERTED_VALUE = Argument(2, ("value",))
PIVOT_VALUES = Argument(0, ("values",))
RIGHT_TABLE = Argument(0, ("right", "other"))
CONCATENATED_TABLES = Argument(0, ("objs", "items", "tup", "arrays"))
CONSTRUCTOR_DATA = Argument(0, ("data", "object", "a", "values"))
