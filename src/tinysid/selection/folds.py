"""Which rows are kept from training, as validation rows, to choose between models."""

import numpy as np

from tinysid.arrays import Bools, Ints
from tinysid.selection.correlation import correlation_time
from tinysid.training.samples import Samples

FOLDS = 4


def independent_rows(samples: Samples) -> float:
    """How many unrelated values the slowest output takes over the log."""
    stride = len(samples) // 100_000 + 1
    return min(len(column) / correlation_time(column) for column in samples.y[::stride].T)


def validation_rows(samples: Samples, fold: int = FOLDS - 1, segments: Ints | None = None, fewest: int = 2) -> Bools:
    """One of FOLDS sets of rows that together cover the log, or these segments of it.

    A set is blocks spread along a log (at least `fewest` on a short one), or scattered rows of a table.
    """
    if samples.static:
        return np.random.default_rng(0).permutation(len(samples)) % FOLDS == fold
    inside = np.zeros(len(samples), dtype=bool)
    for first, stop in samples.records if segments is None else segments:
        inside[first:stop] = True
    measured = np.cumsum(inside & ~np.isnan(samples.y).all(axis=1))
    # Between short blocks, a slow model could get by on what it was told either side of them.
    blocks = FOLDS * int(
        np.clip(min(measured[-1] // 1000, independent_rows(samples) // 30), 1 if measured[-1] > 3000 else fewest, 16)
    )
    return inside & (np.maximum(measured - 1, 0) * blocks // max(measured[-1], 1) % FOLDS == fold)
