"""Whether an output's leaps are the plant's own: if so, an input caused them."""

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.gaps import interpolated
from tinysid.fitting.prepare.faults import thresholds
from tinysid.fitting.prepare.faults.trace import Trace, quantile


def caused_by_an_input(trace: Trace, u: Floats, stretches: Ints) -> bool:
    """The output leaps away at the start of each stretch, and back at its stop."""
    away = trace.rows_in(stretches)[trace.rows]
    stretches = stretches[: thresholds.MOST_EVENTS]
    starts = trace.rows[stretches[:, 0]]
    edges = trace.rows[stretches[~np.isnan(trace.moves[stretches])]]
    inputs = u.shape[1]
    for column in np.nan_to_num(interpolated(u)).T:
        if not np.ptp(column) or _shares_the_fault(column[trace.rows], trace.values, away):
            continue
        if _chance_of_switching(column, edges) < thresholds.SWITCHING_CHANCE / inputs:
            return True
        if _chance_of_rarity(column, starts) < thresholds.RARITY_CHANCE / inputs:
            return True
    return False


def _shares_the_fault(u: Floats, y: Floats, away: Bools) -> bool:
    """Whether the input leaves its range in the same rows, though the rest of the log shows no such quick response."""
    low, high = u[~away].min(), u[~away].max()
    sound = ~away[1:] & ~away[:-1]
    if low == high or not np.ptp(y[~away]) or np.mean((u[away] < low) | (u[away] > high)) < thresholds.SAME_ROWS:
        return False
    u, y = (u - u[~away].mean()) / (high - low), (y - y[~away].mean()) / np.ptp(y[~away])
    u_moves, y_moves = np.diff(u)[sound], np.diff(y)[sound]
    if not u_moves.any() or u_moves.std() > u[~away].std():
        return False  # the rest of the input is only noise, and shows nothing
    if abs(np.corrcoef(u[~away], y[~away])[0, 1]) > thresholds.STATIC_CORRELATION:
        return False
    energy = u_moves @ u_moves
    feedthrough = abs(u_moves @ y_moves) / energy + thresholds.FEEDTHROUGH_SIGMAS * y_moves.std() / np.sqrt(energy)
    return bool(feedthrough * np.median(np.abs(u[away])) < np.median(np.abs(y[away])) / 2)


def _chance_of_switching(u: Floats, rows: Ints) -> float:
    """That an input would step, at some one short delay, before every one of these rows; 1 if it does not."""
    moves = np.abs(np.diff(u, prepend=u[0]))
    steps = moves > thresholds.SPIKE_OVER_USUAL_MOVE * quantile(moves, thresholds.USUAL_MOVE_QUANTILE)
    delays = np.arange(thresholds.LONGEST_SWITCH_DELAY)
    fitting = delays[steps[np.maximum(rows[:, None] - delays, 0)].all(axis=0)]
    return float(np.min(steps.mean() ** len(rows) * (1 + fitting / thresholds.LIKELY_DELAY), initial=1))


def _chance_of_rarity(u: Floats, rows: Ints) -> float:
    """That an input would do anything so rare at some one delay before all these rows (Fisher's method)."""
    from scipy.special import gammaincc

    delays = np.arange(thresholds.LONGEST_DELAY)
    earlier = np.maximum(rows[:, None] - delays, 0)
    levels, moves = np.abs(u - quantile(u, 0.5)), np.abs(np.diff(u, prepend=u[0]))
    level_rarity = _rarity(levels, earlier)
    # A log of a few pulses has nothing else to learn from, so a pulse is taken for a cause more readily.
    pulses = levels[earlier] > thresholds.PULSE_OVER_USUAL_LEVEL * quantile(levels, thresholds.PULSE_QUANTILE)
    level_rarity[pulses] /= thresholds.PULSE_WEIGHT
    chances = gammaincc(len(rows), -np.log([level_rarity, _rarity(moves, earlier)]).sum(axis=1))
    return float(np.min(chances * (1 + delays / thresholds.LIKELY_DELAY)))


def _rarity(sizes: Floats, rows: Ints) -> Floats:
    """The share of the sizes that are at least as large as those at `rows`."""
    usual = np.sort(sizes[:: len(sizes) // thresholds.MOST_VALUES + 1])
    return 1 - np.searchsorted(usual, sizes[rows]) / (len(usual) + 1)
