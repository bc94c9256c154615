"""Where a log's inputs leave the range that a model was trained on."""

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.errors import warn
from tinysid.model.simulator import Simulator
from tinysid.wording import counted

RANGE_MARGIN = 0.02  # of the range's width; any new log passes the extremes of the old one by a little
ROUNDING = 1e-6  # of its value; by so much a constant input may differ after a trip through a file


def outside_range(model: Simulator, u: Floats) -> Bools:
    """Where an input is beyond its training range: one that the model reads, or that never moved in training."""
    outside = np.zeros(u.shape, dtype=bool)
    if not model.summary.rows:  # a hand-built model has no training range
        return outside
    for index, signal in enumerate(model.inputs):
        width = signal.high - signal.low
        if model.used_inputs[index] or not width:
            margin = RANGE_MARGIN * width if width else ROUNDING * abs(signal.high)
            outside[:, index] = (u[:, index] < signal.low - margin) | (u[:, index] > signal.high + margin)
    return outside


def warn_if_outside(model: Simulator, u: Floats) -> None:
    """Count the rows with an input out of range, if there are any, and name the commonest cause."""
    outside = outside_range(model, u)
    if not outside.any():
        return
    index = int(outside.sum(axis=0).argmax())
    signal, column = model.inputs[index], u[:, index]
    warn(
        f"An input is outside its training range in {int(outside.any(axis=1).sum()):,} of {counted(len(u), 'row')}, "
        f"where the model may be wrong: {signal.name} spans {np.nanmin(column):.5g} to {np.nanmax(column):.5g} here, "
        f"and {signal.low:.5g} to {signal.high:.5g} in training"
    )
