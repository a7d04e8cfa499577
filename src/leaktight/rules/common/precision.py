"""Infer the storage precision of a numeric column, which bounds how exactly a formula can match it."""

from dataclasses import dataclass

import numpy as np

from leaktight.tables import FloatArray

_DECIMAL_STEPS = 10.0 ** -np.arange(14)
_MAX_INSPECTED_VALUES = 200  # Enough to include a value that uses the last decimal.
_FLOAT32_ERROR, _FLOAT64_ERROR = 2e-6, 1e-11  # Relative error that a few arithmetic operations accumulate.
_FLOAT32_EPSILON, _FLOAT64_EPSILON = 1e-7, 1e-15  # Relative representation error of one stored value.
_MAX_FLOAT32_TEXT_STEP = 1e-6  # A float32 that was written to a text file has seven to twelve decimals.


@dataclass(frozen=True)
class Precision:
    """Values were computed with `relative_error` and then rounded to multiples of `step`."""

    step: float
    relative_error: float

    @classmethod
    def from_values(cls, values: FloatArray) -> Precision:
        """Infer the precision from an evenly spaced subset of the finite, nonzero `values`."""
        inspected = values[np.isfinite(values) & (values != 0)]
        inspected = inspected[:: len(inspected) // _MAX_INSPECTED_VALUES + 1]
        step = float(compute_rounding_steps(inspected).min(initial=1))
        is_float32 = _DECIMAL_STEPS[-1] < step < _MAX_FLOAT32_TEXT_STEP or (step < 1 and _are_float32(inspected))
        return cls(step, _FLOAT32_ERROR if is_float32 else _FLOAT64_ERROR)

    @property
    def is_integer(self) -> bool:
        return self.step == 1

    def compute_max_error(self, values: FloatArray | float) -> FloatArray:
        """Return the maximum absolute difference between the stored `values` and the true values."""
        return np.asarray(self.step / 2 + self.relative_error * np.abs(values), np.float64)


def compute_rounding_steps(values: FloatArray) -> FloatArray:
    """Return the unit of each value's last decimal: 1 for 30, and 0.01 for 2.75."""
    multiples = values[:, None] / _DECIMAL_STEPS
    epsilon = _FLOAT32_EPSILON if _are_float32(values) else _FLOAT64_EPSILON
    is_on_grid = np.abs(multiples - multiples.round()) <= epsilon * np.abs(multiples)
    is_on_grid[:, -1] = True
    return np.asarray(_DECIMAL_STEPS[is_on_grid.argmax(axis=1)])


def _are_float32(values: FloatArray) -> bool:
    with np.errstate(over="ignore"):
        # A float32 that was widened and then written with 15 digits is a few float64 steps from its value.
        return bool(np.allclose(values.astype(np.float32), values, rtol=10 * _FLOAT64_EPSILON, atol=0))
