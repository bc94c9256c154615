"""One signal as the detectors see it: its known values, with the records end to end."""

from functools import cached_property

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.timebase.timing import LONGEST_BRIDGE
from tinysid.fitting.prepare.faults import thresholds


class Trace:
    """`values[i]` is in row `rows[i]`. A stretch is (first, stop) among the values.

    `moves[i]` is the move into value i, so a stretch has the edges `moves[first]` and `moves[stop]`.
    It is NaN where it is unknown: at either end of a record, and across a long gap.
    """

    def __init__(self, column: Floats, record_starts: Ints) -> None:
        self.length = len(column)
        self.rows = np.flatnonzero(~np.isnan(column))
        self.values = column[self.rows]
        self.moves = np.abs(np.diff(self.values, prepend=np.nan, append=np.nan))
        self.moves[np.searchsorted(self.rows, record_starts)] = np.nan
        if 1 < len(self.rows) < self.length:
            spacing = np.diff(self.rows)
            self.moves[1:-1][spacing > (LONGEST_BRIDGE + 1) * quantile(spacing, 0.5)] = np.nan

    @cached_property
    def range(self) -> float:
        return float(np.ptp(self.values))

    @property
    def testable(self) -> bool:
        return len(self.values) >= thresholds.FEWEST_VALUES and self.range > 0

    @cached_property
    def resolution(self) -> float:
        """One of the smallest moves, which is the step of a quantised sensor."""
        smallest = quantile(self.moves[self.moves > 0], thresholds.RESOLUTION_QUANTILE)
        return max(smallest, thresholds.ROUNDING * self.range)

    @cached_property
    def holds(self) -> Ints:
        """The stretches of equal values, down to single ones."""
        edges = np.flatnonzero(self.moves != 0)
        return np.column_stack([edges[:-1], edges[1:]])

    def smaller_edge(self, stretches: Ints) -> Floats:
        return np.fmin(self.moves[stretches[:, 0]], self.moves[stretches[:, 1]])

    def rows_in(self, stretches: Ints) -> Bools:
        """A flag for each row of the log."""
        flags = np.zeros(self.length, dtype=bool)
        for first, stop in stretches:
            flags[self.rows[first:stop]] = True
        return flags


def quantile(values: Floats | Ints, share: float) -> float:
    """Of those that are known; zero if none is."""
    sample = values[:: len(values) // thresholds.MOST_VALUES + 1]
    sample = sample[~np.isnan(sample)]
    if not len(sample):
        return 0.0
    place = round(share * (len(sample) - 1))
    return float(np.partition(sample, place)[place])


def usual_range(values: Floats, share: float) -> tuple[float, float]:
    """Without this share of the values at each end."""
    return quantile(values, share), quantile(values, 1 - share)
