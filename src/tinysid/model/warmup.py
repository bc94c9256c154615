"""The one rule for how many measured rows set a model's state before it runs freely."""

import numpy as np

from tinysid.arrays import Floats
from tinysid.errors import OptionError
from tinysid.model.checkpoint import MOST_COUNT
from tinysid.model.simulator import Simulator

WARMUP = 50  # rows
WARMUP_SHARE = 4  # a short run gives at most one row in so many to its warm-up


def check_warmup(warmup: int) -> None:
    if not isinstance(warmup, int | np.integer) or not 0 <= warmup <= MOST_COUNT:
        raise OptionError(f"The warm-up is a whole number of rows, 0 or more, not {warmup!r}")


def warmup_rows(model: Simulator, y: Floats | None, asked: int | None = None) -> int:
    """The warm-up of a run whose measured outputs are `y`, or of a stream if that is None.

    Unless one is `asked` for, it is WARMUP rows from the first measurement, or a quarter of a short run. It goes on to
    the first measurement of a slow output, if that comes within the same quarter.
    """
    if asked is not None:
        check_warmup(asked)
    if model.static or model.labels:
        return 0
    if asked is not None:
        return int(asked)
    if y is None:
        return WARMUP
    if not len(y):
        return 0
    # The row of each output's first measurement.
    first_rows = [0]
    if np.isnan(y[0]).any():
        known = ~np.isnan(y)
        first_rows = known.argmax(axis=0)[known.any(axis=0)].tolist()
    if not first_rows:
        return 0
    first = min(first_rows)
    latest = first + max((len(y) - first) // WARMUP_SHARE, 1)
    usual = min(first + WARMUP, latest)
    return max(usual, *(row + 1 for row in first_rows if row < latest))
