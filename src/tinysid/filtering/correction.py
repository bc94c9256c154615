"""How a measured output enters a network's state: an extended Kalman filter.

With x the dynamic state before a step, z = [state after it; outputs], F = ∂z/∂x and G = ∂z/∂(net inputs):

    Z = F P Fᵀ + G diag(process) Gᵀ
    for each measured output i:   k = Z[:, i] / (Z[i, i] + measurement_i),   z += k (y_i − z_i),   Z −= k Z[i, :]

The new state and P are the leading parts of z and Z. A step with no correction leaves P as it is.
"""

import numpy as np

from tinysid.arrays import Floats
from tinysid.compiling import inline, kernel, uint64
from tinysid.network.kernels import ONE, ZERO, advance, clip, linearize
from tinysid.network.network import Network
from tinysid.network.plan import BLOCK, Table


@inline
def _propagate(
    reach: Table, local: Floats, rows: Table, process: Floats, covariance: Floats, product: Floats, joint: Floats
) -> None:
    """Z. Row i of F is that of the target `rows[i, 0]`, or else picks the slot `rows[i, 1]`, which only shifts."""
    units, slots, size = len(process), len(covariance), len(joint)
    for i in range(size):
        r, shifted = rows[i, 0], rows[i, 1]
        for j in range(slots):
            product[i, j] = covariance[shifted, j] if r < 0 else 0.0
        for slot in range(slots if r >= 0 else 0):
            if reach[r, units + slot]:
                for j in range(slots):
                    product[i, j] += local[r, units + slot, 0] * covariance[slot, j]
    for i in range(size):
        for j in range(i + 1):
            r, other = rows[j, 0], rows[i, 0]
            total = product[i, rows[j, 1]] if r < 0 else 0.0
            for slot in range(slots if r >= 0 else 0):
                total += product[i, slot] * local[r, units + slot, 0]
            for unit in range(units if r >= 0 and other >= 0 else 0):
                total += process[unit] * local[r, unit, 0] * local[other, unit, 0]
            joint[i, j] = joint[j, i] = total


@inline
def _measure(joint: Floats, z: Floats, gain: Floats, i: int, measured: float, noise: float) -> float:
    """Take in one measurement of z[i], and return its squared surprise over the expected one."""
    surprise, variance = measured - z[i], max(joint[i, i], 0.0) + noise
    for j in range(len(z)):
        gain[j] = joint[j, i]
    for j in range(len(z)):
        z[j] += gain[j] / variance * surprise
        for k in range(len(z)):
            joint[j, k] -= gain[j] * gain[k] / variance
    return surprise * surprise / variance


@kernel
def _track(
    units: Table,
    links: Table,
    slot_at: Table,
    weights: Floats,
    buffer: Floats,
    targets: Table,
    reach: Table,
    local: Floats,
    output_at: Table,
    rows: Table,
    bounds: Floats,
    process: Floats,
    measurement: Floats,
    product: Floats,
    joint: Floats,
    vectors: Floats,
    state: Floats,
    covariance: Floats,
    u: Floats,
    y: Floats,
    horizon: int,
    out: Floats,
) -> float:
    slots, surprise = len(covariance), 0.0
    z, gain, ahead = vectors[0, : len(joint)], vectors[1], vectors[2]
    for t in range(len(u)):
        if horizon > 1 and t + horizon <= len(u):
            for slot in range(len(state)):
                ahead[slot] = state[slot]
            for row in range(t, t + horizon, BLOCK):
                count = uint64(min(BLOCK, t + horizon - row))
                advance(units, links, slot_at, weights, buffer, ahead, u, uint64(row), count)
                for k in range(len(output_at)):
                    out[t + horizon - 1, k] = buffer[output_at[k] + count - ONE]
        advance(units, links, slot_at, weights, buffer, state, u, uint64(t), ONE)
        linearize(units, links, weights, buffer, targets, reach, local, ONE)
        _propagate(reach, local, rows, process, covariance, product, joint)
        for slot in range(slots):
            z[slot] = state[slot]
        for k in range(len(output_at)):
            z[slots + k] = buffer[output_at[k] + ZERO]
            if horizon == 1:
                out[t, k] = z[slots + k]
        for k in range(len(output_at)):
            if np.isfinite(y[t, k]):
                surprise += _measure(joint, z, gain, slots + k, y[t, k], measurement[k])
        for slot in range(slots):
            state[slot] = clip(z[slot], bounds[slot, 0], bounds[slot, 1])
            for j in range(slots):
                covariance[slot, j] = joint[slot, j]
    return surprise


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
    plan, tables = network.plan, network.plan.derivatives
    unit, lag = plan.slots[: plan.dynamic].T
    target = np.append(
        np.where(lag == 1, tables.slots["target"].astype(np.int64), -1), tables.output_targets.astype(np.int64)
    )
    rows, size = np.column_stack([target, np.arange(len(target)) - 1]), len(target)
    bounds = np.column_stack([network.low[unit], network.high[unit]])
    scratch = np.empty((size, plan.dynamic)), np.empty((size, size)), np.empty((3, max(size, len(state))))
    out = np.full(y.shape, np.nan)
    surprise = _track(
        *plan.arguments(network.weight),
        *tables.arguments(1),
        *(plan.output_at, rows, bounds, process, measurement, *scratch),
        *(state, covariance, u, y, horizon, out),
    )
    return out, surprise
