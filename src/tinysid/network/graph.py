"""Reachability over arrays of links."""

import numpy as np

from tinysid.arrays import Bools, Ints


def spread(seeds: Ints, tails: Ints, heads: Ints, size: int) -> Bools:
    """Which of `size` nodes are seeds, or can be reached from one along arrows from `tails` to `heads`."""
    reached = np.zeros(size, dtype=bool)
    while len(seeds):
        reached[seeds] = True
        seeds = heads[reached[tails] & ~reached[heads]]
    return reached
