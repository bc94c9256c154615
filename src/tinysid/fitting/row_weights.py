"""A table's rows with their weights, in one form however they were given.

As in scikit-learn, a row of weight 3 means the same as three copies of it, in any order. Copies are merged, since one
in a training fold would give away its twin in a validation fold. But where the inputs take a few settings again and
again, equal rows are separate observations, and merging them would validate on settings that new data never lacks.
"""

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.errors import DataError

FEW_LEVELS = 16  # of every input, in a table of repeated settings
REPLICATED_SHARE = 0.1  # or else: this share of the different rows differ from another only in their outputs
MOST_COPIES = 1_000_000


def weighted_rows(u: Floats, y: Floats, weights: Floats) -> tuple[Ints, Floats | None]:
    """The rows to fit, and their weights with a mean of 1; None if they all count alike."""
    if (weights < 0).any() or not weights.any():
        raise DataError("Sample weights must not be negative, and at least one weight must be above zero")
    counted = np.flatnonzero(weights)
    _, firsts, groups = np.unique(np.hstack([u, y])[counted], axis=0, return_index=True, return_inverse=True)
    rows, totals = counted[firsts], np.bincount(groups.ravel(), weights[counted])
    are_counts = (totals == totals.round()).all() and totals.sum() <= max(MOST_COPIES, len(u))
    if are_counts and _repeats_settings(u[rows]):
        return rows.repeat(totals.astype(np.int64)), None
    return rows, totals / totals.mean() if np.ptp(totals) else None


def _repeats_settings(u: Floats) -> bool:
    few_levels = all(len(np.unique(column)) <= FEW_LEVELS for column in u.T)
    return few_levels or len(np.unique(u, axis=0)) <= (1 - REPLICATED_SHARE) * len(u)
