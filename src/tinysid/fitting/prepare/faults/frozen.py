"""Frozen stretches: a sensor, or the whole logger, repeats its last value while the plant moves on."""

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.gaps import runs_of
from tinysid.fitting.prepare.faults import thresholds
from tinysid.fitting.prepare.faults.effects import outputs_move_unexplained
from tinysid.fitting.prepare.faults.trace import Trace, quantile


def frozen_output(trace: Trace) -> Bools:
    """Holds in which the noise vanishes, or which end in a jump that the plant cannot make."""
    holds = _long_holds(trace)
    if not len(holds):
        return np.zeros(trace.length, dtype=bool)
    frozen = _catch_up(trace, holds)
    for place in np.flatnonzero(_improbable(trace, holds) & ~_at_rest_or_limit(trace, holds)):
        frozen[place] |= _noisy_round(trace, *holds[place])
    return _repeats_in(trace, holds[frozen])


def frozen_input(trace: Trace, u: Floats, y: Floats, index: int) -> Bools:
    """Holds of an input that never holds otherwise, during which the outputs go on as if it moved."""
    holds, found = _long_holds(trace), np.zeros(trace.length, dtype=bool)
    moving, held = np.count_nonzero(trace.moves > 0), np.diff(holds).sum()
    if not len(holds) or moving - len(holds) < thresholds.RESTLESS_SHARE * (len(trace.values) - held):
        return found
    if moving - len(holds) < thresholds.NOISE_WINDOW * len(holds):
        return found  # steps, perhaps with ramps between them
    for hold in holds[_improbable(trace, holds) & ~_at_rest_or_limit(trace, holds)][: thresholds.MOST_HOLDS_TESTED]:
        rows = _repeats_in(trace, hold[None])
        if outputs_move_unexplained(u, y, index, rows):
            found |= rows
    return found


def hung_rows(signals: Floats, frozen: Bools) -> Bools:
    """Those of one signal's frozen stretches in which no other signal changes either."""
    hung = np.zeros_like(frozen)
    for first, stop in runs_of(frozen):
        margin = int(thresholds.HANG_MARGIN * (stop - first))
        middle = signals[first + margin : stop - margin]
        hung[first:stop] = stop - first > 1 and not np.any(np.fmax.reduce(middle) > np.fmin.reduce(middle))
    return hung


def _long_holds(trace: Trace) -> Ints:
    if np.count_nonzero(trace.moves == 0) < thresholds.SHORTEST_FREEZE - 1:
        return np.empty((0, 2), dtype=np.int64)
    return trace.holds[trace.holds[:, 1] - trace.holds[:, 0] >= thresholds.SHORTEST_FREEZE]


def _repeats_in(trace: Trace, holds: Ints) -> Bools:
    """The first value of a hold was measured."""
    return trace.rows_in(holds + np.array([1, 0]))


def _at_rest_or_limit(trace: Trace, holds: Ints) -> Bools:
    """A sensor freezes at any value, but a plant stops at zero, at a record's extreme, or always at one value."""
    values = trace.values[holds[:, 0]]
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    starts = np.flatnonzero(np.isnan(trace.moves[:-1]))
    extremes = [np.minimum.reduceat(trace.values, starts), np.maximum.reduceat(trace.values, starts)]
    return (values == 0) | np.isin(values, extremes) | (counts[which] > 1)


def _improbable(trace: Trace, holds: Ints) -> Bools:
    """A quantised signal holds by chance. How often its short holds go on by one more value tells how long they get."""
    lengths = trace.holds[:, 1] - trace.holds[:, 0]
    counts = np.bincount(np.minimum(lengths, thresholds.SHORTEST_FREEZE))[1:-1]
    goes_on = np.max(counts[1:] / (counts[:-1] + thresholds.FEWEST_VALUES))
    return len(lengths) * min(goes_on, 1.0) ** (holds[:, 1] - holds[:, 0] - 1) < thresholds.HOLD_CHANCE


def _catch_up(trace: Trace, holds: Ints) -> Bools:
    """Whether each hold begins with an ordinary move, and ends with one far larger than any other."""
    others = np.nan_to_num(trace.moves)
    entries, exits = trace.moves[holds].T
    jumps = exits > thresholds.CATCH_UP_OVER_RESOLUTION * trace.resolution
    others[holds[jumps, 1]] = 0
    if exits[jumps].sum() > thresholds.MOST_CATCH_UP_TRAVEL * others.sum():
        return np.zeros(len(holds), dtype=bool)
    leap = thresholds.CATCH_UP * quantile(others[others > 0], thresholds.LARGE_MOVE_QUANTILE)
    return jumps & (exits > leap) & (entries < exits / thresholds.CATCH_UP) & (trace.values[holds[:, 0]] != 0)


def _noisy_round(trace: Trace, first: int, stop: int) -> bool:
    """On each side of the hold. At an end of a record, twice as many values of the other side are looked at."""
    has_before, has_after = ~np.isnan(trace.moves[[first, stop]])
    width = thresholds.NOISE_WINDOW if has_before and has_after else 2 * thresholds.NOISE_WINDOW
    sides = []
    if has_before:
        sides.append(trace.values[max(first - width, 0) : first + 1])
    if has_after:
        sides.append(trace.values[stop : stop + width + 1])
    return bool(sides) and all(_noisy(side, trace.resolution) for side in sides)


def _noisy(values: Floats, resolution: float) -> bool:
    differences = np.diff(values, thresholds.NOISE_ORDER)
    signs = np.sign(differences[np.abs(differences) > thresholds.NOISE_OVER_RESOLUTION * resolution])
    return int(np.count_nonzero(np.diff(signs))) >= thresholds.NOISY_SHARE * max(len(differences) - 1, 1)
