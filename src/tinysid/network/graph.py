"""Reachability over arrays of links."""

import numpy as np

from tinysid.arrays import Bools, Ints


def reached(seeds: Ints, tails: Ints, heads: Ints, size: int) -> Bools:
    """Which of `size` nodes are seeds, or can be reached from one along arrows from `tails` to `heads`."""
    found = np.zeros(size, dtype=bool)
    while len(seeds):
        found[seeds] = True
        seeds = heads[found[tails] & ~found[heads]]
    return found
