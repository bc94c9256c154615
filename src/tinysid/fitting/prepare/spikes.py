"""Glitches in a measured output: one that is large enough outweighs all the rest of a log in least squares."""

import numpy as np

from tinysid.arrays import Bools, Floats, Ints

LONGEST = 10  # rows
CALM = 10  # rows either side that must be smooth
FAR = 8  # times what nine rows in ten stay under
LONGEST_DELAY = 400
CHANCE = 2e-4  # strict, since a glitch that stays does far more harm than a true leap that goes


def spikes(u: Floats, y: Floats, firsts_of_runs: Ints) -> Bools:
    """The rows at which one output leaps away and soon back, far more sharply than it moves otherwise.

    None, if the leaps follow sharp moves or rare values of an input, since they are then the plant's own.
    """
    rows, found = np.flatnonzero(~np.isnan(y)), np.zeros(len(y), dtype=bool)
    if len(rows) < 2 * CALM:
        return found
    values, stride = y[rows], len(rows) // 20_000 + 1
    low, high = np.quantile(values[::stride], [0.05, 0.95], method="nearest")
    # Past either end the output is taken to stay as it is, unless that is far outside its range.
    before, after = (
        end if abs(end - (low + high) / 2) < 4 * (high - low) else np.median(near)
        for end, near in ((values[0], values[: 2 * CALM]), (values[-1], values[-2 * CALM :]))
    )
    values = np.concatenate([[before], values, [after]])
    moves = np.abs(np.diff(values, prepend=before))
    moves[1 + np.searchsorted(rows, firsts_of_runs[(rows[0] < firsts_of_runs) & (firsts_of_runs <= rows[-1])])] = 0
    leaps = np.flatnonzero(moves > max(FAR * np.quantile(moves[::stride], 0.9), 0.2 * (high - low)))
    if high == low or len(leaps) > max(len(rows) / 20, 20):
        return found
    others, firsts, stop = moves.copy(), [], 0
    others[leaps] = 0
    for first in leaps.tolist():
        last = _way_back(values, moves, first) if first > stop else None
        if last and others[max(first - CALM, 0) : last + CALM].max() < moves[first] / 4:
            found[rows[first - 1 : last - 1]], stop = True, last
            firsts.append(rows[first - 1])
    caused = firsts and any(_chance(column, np.array(firsts[:200])) < CHANCE / u.shape[1] for column in u.T)
    return found & (not caused)


def _way_back(values: Floats, moves: Floats, first: int) -> int | None:
    later = slice(first + 1, first + 1 + LONGEST)
    back = (np.abs(values[later] - values[first - 1]) < moves[first] / 4) & (moves[later] > moves[first] / 2)
    return first + 1 + int(back.argmax()) if back.any() else None


def _chance(u: Floats, rows: Ints) -> float:
    """That an input would do anything so rare at some one delay before all these rows (Fisher's test)."""
    from scipy.special import gammaincc

    delays, chances = np.arange(LONGEST_DELAY), []
    level, earlier = np.abs(u - np.median(u)), np.maximum(rows[:, None] - delays, 0)
    for sizes in level, np.abs(np.diff(u, prepend=u[0])):
        usual = np.sort(sizes[:: len(sizes) // 20_000 + 1])
        rarity = 1 - np.searchsorted(usual, sizes[earlier]) / (len(usual) + 1)
        if sizes is level:  # a log of a few pulses has nothing else to learn from
            rarity[level[earlier] > FAR * usual[len(usual) * 98 // 100]] /= 1000
        chances.append(gammaincc(len(rows), -np.log(rarity).sum(axis=0)) * (1 + delays / 3))
    return float(np.min(chances))
