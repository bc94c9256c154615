"""How a measured output enters a network's state: the filter of `kalman.py`, with no weight that moves.

With x the dynamic state before a step, P its covariance, z = [state after it; outputs] and F = ∂z/∂x, that is
Z = F P Fᵀ + G diag(process) Gᵀ and then the measurements. The new state and P are the leading parts of z and Z.
"""

import numpy as np

from tinysid.arrays import Floats
from tinysid.filtering.loop import entry
from tinysid.filtering.tables import build_filter
from tinysid.network.network import Network


def track(
    network: Network,
    process: Floats,
    measurement: Floats,
    state: Floats,
    covariance: Floats,
    u: Floats,
    y: Floats,
    horizon: int = 1,
) -> tuple[Floats, float]:
    """Step and correct at every row; `state` and `covariance` are updated in place. NaN in `y` is no measurement.

    Returns the prediction of each row from the measurements up to `horizon` rows before it (NaN in the first
    `horizon` − 1 rows), and the sum of the squared surprises over their expected size.
    """
    rows, slots, delay = len(u), len(covariance), min(horizon - 1, len(u))
    tracker = build_filter(network, process, measurement, covariance, delay)
    tracker.state[:] = state
    # The filter runs `delay` rows behind the predictions, so spare rows bring it to the end.
    u, y = (np.ascontiguousarray(np.vstack([signal, np.zeros((delay, signal.shape[1]))])) for signal in (u, y))
    out = np.empty((len(u), y.shape[1] + 2))
    entry(tracker)(tracker, u, y, True, out)
    out[:delay] = np.nan
    state[:], covariance[:] = tracker.state, tracker.joint[:slots, :slots]
    return out[:rows, :-2].copy(), float(tracker.status["surprise"][0])
