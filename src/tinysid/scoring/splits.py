"""Which rows are held back from training, to choose between models."""

import numpy as np

from tinysid.arrays import Bools, Ints
from tinysid.training.samples import Samples

FOLDS = 4


def held_back(samples: Samples, fold: int = FOLDS - 1, segments: Ints | None = None) -> Bools:
    """One of FOLDS sets of rows that together cover the log, or these segments of it.

    A set is a few blocks spread along a log, or scattered rows of a table.
    """
    if samples.static:
        return np.random.default_rng(0).permutation(len(samples)) % FOLDS == fold
    inside = np.zeros(len(samples), dtype=bool)
    for first, stop in samples.records if segments is None else segments:
        inside[first:stop] = True
    measured = np.cumsum(inside & ~np.isnan(samples.y).all(axis=1))
    blocks = FOLDS * int(np.clip(measured[-1] // 1000, 2, 16))
    return inside & (np.maximum(measured - 1, 0) * blocks // max(measured[-1], 1) % FOLDS == fold)
