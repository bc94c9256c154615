"""What to do about missing inputs. (Missing outputs are simply left out of the error.)"""

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.record import Record
from tinysid.data.timebase.timing import LONGEST_BRIDGE


def runs_of(flags: Bools) -> Ints:
    """(first, stop) of each run of true values."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def interpolated(values: Floats) -> Floats:
    """A copy in which each column's missing values lie on a straight line between their neighbours."""
    filled = values.copy()
    for column in filled.T:
        missing = np.isnan(column)
        if missing.any() and not missing.all():
            column[missing] = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), column[~missing])
    return filled


def held(values: Floats, before: Floats) -> Floats:
    """A copy in which each missing value repeats the last known one, or `before` if there is none."""
    values = np.vstack([before, values])
    rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    return np.take_along_axis(values, np.maximum.accumulate(rows), axis=0)[1:]


def unbroken(record: Record) -> tuple[list[Record], int, int]:
    """The record's pieces with no missing input, the number of rows bridged, and the number left out."""
    missing = np.isnan(record.u)
    if not missing.any():
        return [record], 0, 0
    lost = np.zeros(len(record), dtype=bool)
    for column in missing.T:
        for first, stop in runs_of(column):
            lost[first:stop] |= stop - first > LONGEST_BRIDGE or stop - first == len(record)
    whole = record.with_values(interpolated(record.u), record.y)
    pieces = [whole[first:stop] for first, stop in runs_of(~lost)]
    return pieces, int(np.count_nonzero(missing.any(axis=1) & ~lost)), int(lost.sum())
