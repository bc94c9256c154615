"""Repeats: an export gives each value of a slower source, such as a historian, in several rows."""

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.fitting.prepare.faults import thresholds
from tinysid.fitting.prepare.faults.trace import Trace, quantile


def update_period(trace: Trace, u: Floats) -> float | None:
    """The rows from one update of an output to the next, if it changes only on a regular beat of two rows or more."""
    updates = np.flatnonzero(trace.moves > 0)
    if not thresholds.FEWEST_UPDATES <= len(updates) <= len(trace.values) * (1 + thresholds.EARLY_SHARE) / 2:
        return None
    intervals = np.diff(trace.rows[updates])
    short = quantile(intervals, 0.25)
    early = intervals < max(short - 1, 2)
    regular = ~early & (intervals <= short + 1)
    if early.mean() > thresholds.EARLY_SHARE or regular.mean() < thresholds.REGULAR_SHARE:
        return None
    if np.mean(trace.moves[updates] > 1.5 * trace.resolution) < thresholds.LARGE_UPDATE_SHARE:
        return None
    if any(_function_of(column, trace.values[updates]) for column in u[trace.rows[updates]].T):
        return None  # a plant with no lag and no noise, under regular steps
    return float(intervals[regular].mean())


def repeated_rows(trace: Trace, period: float) -> Bools:
    """All but the first row of each period in a hold."""
    firsts, stops = trace.holds.T
    age = trace.rows - np.repeat(trace.rows[firsts], stops - firsts)
    repeated = np.zeros(trace.length, dtype=bool)
    repeated[trace.rows] = age // np.ceil(period) == (age - 1) // np.ceil(period)
    return repeated


def _function_of(u: Floats, y: Floats) -> bool:
    if np.mean(np.diff(u) == 0) > thresholds.EARLY_SHARE:
        return False
    return np.abs(np.diff(y[np.argsort(u)])).sum() < thresholds.STATIC_VARIATION * np.ptp(y)
