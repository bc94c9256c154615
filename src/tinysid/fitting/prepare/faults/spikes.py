"""Spikes: a signal leaps away and is soon back, far more sharply than it moves otherwise."""

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.data.gaps import runs_of
from tinysid.fitting.prepare.faults import thresholds
from tinysid.fitting.prepare.faults.causes import caused_by_an_input
from tinysid.fitting.prepare.faults.effects import have_no_effect
from tinysid.fitting.prepare.faults.trace import Trace, quantile, usual_range


def output_spikes(trace: Trace, u: Floats) -> Bools:
    """No rows, if the leaps follow an input, since they are then the plant's own."""
    low, high = usual_range(trace.values, thresholds.RANGE_QUANTILE)
    values, moves = _padded(trace, low, high)
    usual = quantile(moves, thresholds.USUAL_MOVE_QUANTILE)
    leaps = np.flatnonzero(
        moves > max(thresholds.SPIKE_OVER_USUAL_MOVE * usual, thresholds.LEAP_OVER_RANGE * (high - low))
    )
    if high == low or len(leaps) > max(thresholds.MOST_LEAPS_SHARE * len(values), thresholds.MOST_LEAPS):
        return np.zeros(trace.length, dtype=bool)
    other_moves = moves.copy()
    other_moves[leaps] = 0
    found, stop = [], -1
    for first in leaps.tolist():
        back = _way_back(values, moves, first) if first > stop else None
        if back is not None:
            nearby = other_moves[max(first - thresholds.CALM_ROWS, 0) : back + thresholds.CALM_ROWS]
            if nearby.max() < thresholds.CALM_MOVE * moves[first]:
                found.append((first, back))
                stop = back
    stretches = np.array(found, dtype=np.int64).reshape(-1, 2)
    if found and caused_by_an_input(trace, u, stretches):
        stretches = stretches[:0]
    return trace.rows_in(stretches)


def input_spikes(trace: Trace, u: Floats, y: Floats, index: int) -> Bools:
    """Brief leaps out of the input's usual range, unless the outputs answer them."""
    low, high = usual_range(trace.values, thresholds.WIDE_RANGE_QUANTILE)
    margin = thresholds.LEAP_OVER_RANGE * (high - low)
    outside = runs_of((trace.values < low - margin) | (trace.values > high + margin))
    leap = max(margin, thresholds.INPUT_SPIKE_OVER_USUAL_MOVE * quantile(trace.moves, thresholds.USUAL_MOVE_QUANTILE))
    edges = trace.smaller_edge(outside)
    longest = np.where(edges > high - low, thresholds.LONGEST_SPIKE, thresholds.LONGEST_SMALL_INPUT_SPIKE)
    sharp = (edges > leap) & (outside[:, 1] - outside[:, 0] <= longest)
    for place in np.flatnonzero(sharp):
        sharp[place] = _usual_move_near(trace, *outside[place]) < thresholds.CALM_MOVE * edges[place]
    rows = trace.rows_in(outside[sharp])
    return rows if rows.any() and have_no_effect(u, y, index, rows) else np.zeros_like(rows)


def _usual_move_near(trace: Trace, first: int, stop: int) -> float:
    """An input that mostly rests is far outside its usual range all through a burst of true activity."""
    before, after = (
        trace.moves[max(first - thresholds.CALM_ROWS, 0) : first],
        trace.moves[stop + 1 :][: thresholds.CALM_ROWS],
    )
    return quantile(np.append(before, after), thresholds.USUAL_MOVE_QUANTILE)


def _padded(trace: Trace, low: float, high: float) -> tuple[Floats, Floats]:
    """The values with one more at each end, and the moves between them, with zero for those that are unknown.

    Past an end the output is taken to stay as it is, unless that is far outside its range.
    """

    def beyond(nearest: Floats) -> float:
        ordinary = abs(nearest[0] - (low + high) / 2) < thresholds.FAR_END * (high - low)
        return float(nearest[0] if ordinary else np.median(nearest[: 2 * thresholds.CALM_ROWS]))

    values = np.concatenate([[beyond(trace.values)], trace.values, [beyond(trace.values[::-1])]])
    moves = np.nan_to_num(trace.moves)
    moves[0], moves[-1] = abs(values[1] - values[0]), abs(values[-1] - values[-2])
    return values, moves


def _way_back(values: Floats, moves: Floats, first: int) -> int | None:
    """The first later move that is a leap back to about the value before move `first`."""
    later = slice(first + 1, first + 1 + thresholds.LONGEST_SPIKE)
    near = np.abs(values[1:][later] - values[first]) < thresholds.CALM_MOVE * moves[first]
    back = near & (moves[later] > moves[first] / 2)
    return first + 1 + int(back.argmax()) if back.any() else None
