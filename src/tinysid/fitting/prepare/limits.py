"""Outputs that meet a hard limit: a sensor's range, a full tank, an end stop."""

from dataclasses import replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.training.samples import Samples

FEWEST_ROWS, LEAST_SHARE, FEWEST_LEVELS = 8, 0.005, 10


def with_limits(samples: Samples) -> Samples:
    limits = np.array([[-_ceiling(samples.u, -column), _ceiling(samples.u, column)] for column in samples.y.T])
    return replace(samples, limits=limits) if np.isfinite(limits).any() else samples


def _ceiling(u: Floats, y: Floats) -> float:
    """The largest value, if the output runs into it at speed and stays exactly there, whatever the input. Else ∞.

    An output that only settles there would be wrongly held back on a larger input.
    """
    resting = y == np.nanmax(y)
    if resting.sum() < max(FEWEST_ROWS, LEAST_SHARE * len(y)):
        return np.inf
    levels, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    arrivals = np.flatnonzero(resting[2:] & ~resting[1:-1] & ~np.isnan(y[:-2]))
    if len(levels) <= FEWEST_LEVELS or counts[-1] < 4 * counts[-4:-1].max() or not len(arrivals):
        return np.inf
    brisk = max(0.3 * np.nanmean(np.abs(np.diff(y))), 2.5 * np.diff(levels).min())
    first, stop = np.flatnonzero(np.diff(resting, prepend=False, append=False)).reshape(-1, 2).T
    inputs = np.unique(u[np.append(first, (first + stop) // 2)], axis=0)  # a dead time shows only towards the end
    return float(levels[-1]) if np.median(levels[-1] - y[arrivals]) >= brisk and len(inputs) > 2 else np.inf
