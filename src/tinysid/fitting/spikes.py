"""Glitches in a measured output: one that is large enough outweighs all the rest of a log in least squares."""

import numpy as np

from tinysid.arrays import Bools, Floats, Ints

LONGEST = 10  # rows
CALM = 10  # rows either side that must be smooth
LONGEST_DELAY = 400
CHANCE = 0.002


def spikes(u: Floats, y: Floats, firsts_of_runs: Ints) -> Bools:
    """The rows at which one output leaps away and soon back, far more sharply than it moves otherwise.

    None, if the leaps follow sharp moves or rare values of an input, since they are then the plant's own.
    """
    rows, found = np.flatnonzero(~np.isnan(y)), np.zeros(len(y), dtype=bool)
    if len(rows) < 4 * CALM:
        return found
    values, stride = y[rows], len(rows) // 20_000 + 1
    moves = np.abs(np.diff(values, prepend=values[0]))
    moves[np.searchsorted(rows, firsts_of_runs[firsts_of_runs <= rows[-1]])] = 0
    low, high = np.quantile(values[::stride], [0.05, 0.95])
    leaps = np.flatnonzero(moves > max(8 * np.quantile(moves[::stride], 0.9), 0.2 * (high - low)))
    if high == low or len(leaps) > max(len(rows) / 20, 20):
        return found
    others, firsts, stop = moves.copy(), [], 0
    others[leaps] = 0
    for first in leaps.tolist():
        last = _way_back(values, moves, first) if first > stop else None
        if last and others[max(first - CALM, 0) : last + CALM].max() < moves[first] / 4:
            found[rows[first:last]], stop = True, last
            firsts.append(rows[first])
    if not firsts:
        return found
    signs = (np.abs(sign) for own in u.T for sign in (np.diff(own, prepend=own[0]), own - own.mean()))
    return found & (not any(_caused(sign, np.array(firsts[:200])) for sign in signs))


def _way_back(values: Floats, moves: Floats, first: int) -> int | None:
    later = slice(first + 1, first + 1 + LONGEST)
    back = (np.abs(values[later] - values[first - 1]) < moves[first] / 4) & (moves[later] > moves[first] / 2)
    return first + 1 + int(back.argmax()) if back.any() else None


def _caused(sizes: Floats, rows: Ints) -> bool:
    """Whether at some one delay the sizes before these rows are larger than chance allows (Fisher's test)."""
    from scipy.special import gammaincc

    usual, delays = np.sort(sizes[:: len(sizes) // 20_000 + 1]), np.arange(LONGEST_DELAY)
    rarity = 1 - np.searchsorted(usual, sizes[np.maximum(rows[:, None] - delays, 0)]) / (len(usual) + 1)
    by_chance = gammaincc(len(rows), -np.log(rarity).sum(axis=0))
    return bool(np.any(by_chance * (1 + delays / 3) < np.where(delays < 3, 10, 1) * CHANCE))
