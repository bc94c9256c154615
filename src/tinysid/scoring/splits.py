"""Which rows are held back from training, to choose between models."""

import numpy as np

from tinysid.arrays import Bools
from tinysid.training.samples import Samples

FOLDS = 4


def held_back(samples: Samples, fold: int = FOLDS - 1) -> Bools:
    """One of FOLDS sets of rows that together cover the log: blocks spread along it, or scattered rows of a table."""
    measured = np.cumsum(~np.isnan(samples.y).all(axis=1))
    if samples.static:
        return np.random.default_rng(0).permutation(len(samples)) % FOLDS == fold
    blocks = FOLDS * int(np.clip(measured[-1] // 500, 2, 16))
    return np.maximum(measured - 1, 0) * blocks // measured[-1] % FOLDS == fold
