"""Dropouts: a sensor or a logger gives a fill value, such as 0 or −9999, in place of a measurement."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.gaps import runs_of
from tinysid.fitting.prepare.faults import thresholds
from tinysid.fitting.prepare.faults.causes import caused_by_an_input
from tinysid.fitting.prepare.faults.effects import have_no_effect
from tinysid.fitting.prepare.faults.trace import Trace, quantile, usual_range


@dataclass(frozen=True)
class _Suspect:
    """A value that may be a fill value, and the signal's other values, without any that are wild themselves."""

    value: float
    stretches: Ints
    others: Floats

    @property
    def range(self) -> float:
        return float(np.ptp(self.others))

    @property
    def gap(self) -> float:
        """From the other values; negative if it lies among them."""
        return float(max(self.others.min() - self.value, self.value - self.others.max()))


def output_dropouts(trace: Trace, u: Floats) -> Bools:
    """The rows of one fill value."""
    for suspect in _suspects(trace):
        stretches = suspect.stretches if _isolated(suspect) else _reached_by_leaps(trace, suspect)
        if np.diff(stretches).sum() > 1 and not caused_by_an_input(trace, u, stretches):
            return trace.rows_in(stretches)
    return np.zeros(trace.length, dtype=bool)


def input_dropouts(trace: Trace, u: Floats, y: Floats, index: int) -> Bools:
    """The rows of one fill value. An input may truly leap anywhere, so the outputs must show that it did not."""
    for suspect in _suspects(trace):
        pulses = np.diff(suspect.stretches).max() == 1  # are left to the test for spikes, which takes them all together
        if suspect.value == 0 or (suspect.gap > thresholds.WILD * suspect.range and not pulses):
            edges = trace.smaller_edge(suspect.stretches)
            rows = trace.rows_in(suspect.stretches[edges > thresholds.LEAP_OVER_RANGE * suspect.range])
            if rows.any() and have_no_effect(u, y, index, rows):
                return rows
    return np.zeros(trace.length, dtype=bool)


def _suspects(trace: Trace) -> Iterator[_Suspect]:
    """The extremes of the values that are held, which a spike may exceed; the extremes of all; and zero."""
    held = trace.values[trace.moves[:-1] == 0]
    extremes = [extreme(values) for values in (held, trace.values) if len(values) for extreme in (np.min, np.max)]
    for value in dict.fromkeys([*extremes, 0.0]):
        equal = trace.values == value
        if equal.sum() < 2:
            continue  # left to the test for spikes
        if value == 0 and equal.mean() > thresholds.MOST_ZEROS:
            continue
        others = trace.values[~equal]
        low, high = usual_range(others, thresholds.WIDE_RANGE_QUANTILE)
        if len(others) >= thresholds.FEWEST_VALUES and high > low:
            margin = thresholds.WILD * (high - low)
            yield _Suspect(float(value), runs_of(equal), others[(low - margin < others) & (others < high + margin)])


def _isolated(suspect: _Suspect) -> bool:
    if suspect.gap <= thresholds.FILL_GAP * suspect.range:
        return False
    if suspect.gap > thresholds.WILD * suspect.range:
        return True
    levels = np.unique(suspect.others)
    wide = suspect.gap > thresholds.FILL_GAP_OVER_SPACING * np.diff(levels).max()
    return wide and len(levels) >= thresholds.FEWEST_VALUES


def _reached_by_leaps(trace: Trace, suspect: _Suspect) -> Ints:
    edges = trace.smaller_edge(suspect.stretches)
    far = edges > thresholds.LEAP_OVER_RANGE * suspect.range
    if far.any():
        other_moves = np.delete(trace.moves, suspect.stretches.ravel())
        far &= edges > thresholds.FILL_LEAP * quantile(other_moves[other_moves > 0], thresholds.LARGE_MOVE_QUANTILE)
    return suspect.stretches[far]
