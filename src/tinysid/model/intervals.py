"""What a model stores so that it can give prediction intervals."""

from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
from pydantic import NonNegativeFloat

from tinysid.arrays import Floats
from tinysid.errors import OptionError
from tinysid.model.parts import Part
from tinysid.network.network import Network

if TYPE_CHECKING:
    from tinysid.model.model import Model

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)


class Intervals(Part):
    """For each output, in scaled units, the free-run error that is not exceeded in 50, 80, 90, 95 and 99% of rows."""

    half_widths: tuple[tuple[NonNegativeFloat, ...], ...]

    def check(self, network: Network) -> None:
        """Raise ValueError unless this fits the network."""
        if [len(row) for row in self.half_widths] != [len(LEVELS)] * len(network.outputs):
            raise ValueError("the size of intervals.half_widths does not fit the network")


def deviations(level: float) -> float:
    """How many deviations either side of its mean hold this share of a normal distribution."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def half_widths(model: "Model", level: float) -> Floats:
    """How far each output's band reaches either side of the free run, in the log's units."""
    if not 0 < level < 1:
        raise OptionError(f"An interval's level lies between 0 and 1, such as 0.9 for a 90% band; not {level:g}")
    if model.labels:
        raise OptionError("A classifier has no interval; it gives the probability of each label")
    if model.intervals is None:
        raise OptionError("This model holds no calibrated interval; fit it to a log to get one")
    # Beyond the stored levels, the band grows as that of a normal distribution does.
    stored, wanted = np.array([deviations(known) for known in LEVELS]), deviations(level)
    nearest = np.clip(wanted, stored[0], stored[-1])
    widths = np.array([np.interp(nearest, stored, row) for row in model.intervals.half_widths])
    return widths * wanted / nearest * model.output_scaling.scale
