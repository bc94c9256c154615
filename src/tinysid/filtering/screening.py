"""A row's way into the filter and out of it: scaling, and setting aside values that are missing or beyond belief."""

import math

import numpy as np

from tinysid.arrays import Floats
from tinysid.filtering.safeguards import SAFEGUARDS
from tinysid.filtering.tables import Filter
from tinysid.jit.compiling import inline, uint64
from tinysid.jit.spans import span


@inline
def receive_inputs(f: Filter, u: Floats, place: np.uint64) -> bool:
    """Put a row of inputs at this place of the ring. Says whether one of them is outside its training range."""
    status = f.status[0]
    bad = outside = False
    for i in span(len(u)):
        signal = f.inputs[i]
        value = (u[i] - signal["offset"]) / signal["scale"]
        outside |= math.isfinite(value) & ((value < signal["low"]) | (value > signal["high"]))
        if not signal["least"] <= value <= signal["most"]:
            value = f.stand_in[i]
            bad |= signal["used"]
        f.past_u[place, i] = value
        if len(f.state):  # a dynamic model holds its last input, while a static one keeps the middle of the range
            f.stand_in[i] = value
    f.past_bad[place] = bad
    status["bad_inputs"] += bad
    status["outside"] += outside
    return outside


@inline
def receive_measurements(f: Filter, y: Floats, place: np.uint64) -> None:
    """Put a row of measurements at this place of the ring, which holds NaN for those that are left out."""
    status = f.status[0]
    for k in span(len(y)):
        signal = f.outputs[k]
        value = (y[k] - signal["offset"]) / signal["scale"]
        if signal["least"] < value < signal["most"]:
            f.past_y[place, k] = value
        elif math.isfinite(y[k]):
            status["outliers"] += 1
        else:
            status["missing"] += 1


@inline
def report_outputs(f: Filter, row: Floats) -> None:
    """The outputs in z and their carried offsets, in the log's units. One that has diverged gives its training mean."""
    slots = uint64(len(f.variables) - len(f.outputs))
    for k in span(len(f.outputs)):
        value = f.z[slots + k] + f.statistics[k]["carried"]
        if f.settings[0]["guarded"] and not abs(value) < SAFEGUARDS.divergence_limit:
            value = 0.0
        row[k] = value * f.outputs[k]["scale"] + f.outputs[k]["offset"]
