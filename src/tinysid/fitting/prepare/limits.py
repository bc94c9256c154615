"""Outputs that meet a hard limit: a sensor's range, a full tank, an end stop."""

from dataclasses import replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.gaps import runs_of
from tinysid.training.samples import Samples

FEWEST_ROWS, LEAST_SHARE = 8, 0.005  # at the limit
FEWEST_LEVELS = 10  # an output with no more than these rests at each of them
PILE_UP, NEAR_LEVELS = 4, 3  # the limit has this many times the rows of any of the levels just below it
SPEED_OVER_MEAN, SPEED_OVER_RESOLUTION = 0.3, 2.5  # over the two rows in which the output arrives
FEWEST_INPUTS = 3  # different ones, under which the output stays at the limit


def with_limits(samples: Samples) -> Samples:
    limits = np.array([[-_ceiling(samples.u, -column), _ceiling(samples.u, column)] for column in samples.y.T])
    return replace(samples, limits=limits) if np.isfinite(limits).any() else samples


def _ceiling(u: Floats, y: Floats) -> float:
    """The largest value, if the output runs into it at speed and stays exactly there, whatever the input. Else ∞.

    An output that only settles there would be wrongly limited on a larger input.
    """
    top = float(np.nanmax(y))
    at_top = y == top
    if at_top.sum() < max(FEWEST_ROWS, LEAST_SHARE * len(y)):
        return np.inf
    levels, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    if len(levels) <= FEWEST_LEVELS or counts[-1] < PILE_UP * counts[-1 - NEAR_LEVELS : -1].max():
        return np.inf
    approaches = y[:-2][at_top[2:] & ~at_top[1:-1] & ~np.isnan(y[:-2])]
    if not len(approaches):
        return np.inf
    speed = max(SPEED_OVER_MEAN * np.nanmean(np.abs(np.diff(y))), SPEED_OVER_RESOLUTION * np.diff(levels).min())
    first, stop = runs_of(at_top).T
    # The end of a stay is left out: after a dead time, the input there has already moved on.
    inputs = np.unique(u[np.append(first, (first + stop) // 2)], axis=0)
    return top if np.median(top - approaches) >= speed and len(inputs) >= FEWEST_INPUTS else np.inf
