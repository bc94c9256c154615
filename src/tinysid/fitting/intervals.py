"""Calibrating prediction intervals on held-back error."""

from tinysid.arrays import Floats
from tinysid.model.intervals import Intervals
from tinysid.model.model import Model
from tinysid.training.samples import Samples


def calibrate(model: Model, samples: Samples, residuals: Floats) -> Intervals | None:
    return None
