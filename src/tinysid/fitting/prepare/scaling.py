"""The signals' scaling, and the inputs that carry no information."""

import numpy as np

from tinysid.arrays import Floats
from tinysid.training.samples import Scaling

FLAT = 1e-14  # a range this small, relative to the values, is rounding
SAME_SIGNAL = 1 - 1e-12  # correlation


def standard_scaling(values: Floats) -> Scaling:
    """To zero mean and unit standard deviation. A constant signal becomes zero."""
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    size = np.maximum(np.maximum(-low, high), 1e-300)  # keeps squares of huge or tiny numbers in range
    flat = high - low <= FLAT * size
    offset = np.nanmean(values / size, axis=0) * size
    scale = np.nanstd(values / size, axis=0) * size
    return Scaling(np.where(flat, low, offset), np.where(flat, np.where(low, size, 1), scale))


def idle_inputs(scaled: Floats) -> dict[int, int | None]:
    """For each input that repeats an earlier one, that one; for each that is constant, None."""
    correlation = scaled.T @ scaled / len(scaled)
    idle: dict[int, int | None] = {}
    for index in range(len(correlation)):
        twins = np.flatnonzero(np.abs(correlation[index, :index]) > SAME_SIGNAL)
        if correlation[index, index] < 0.5:  # it is 0 or 1
            idle[index] = None
        elif len(twins) and len(scaled) > 2:  # any two columns of two rows are correlated
            idle[index] = int(twins[0])
    return idle
