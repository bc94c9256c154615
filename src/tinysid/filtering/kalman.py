"""The two halves of an extended Kalman filter, over a network's state and any weights that move.

With z as in `Filter`, Z its covariance, J = ∂z/∂(z before the step) and G = ∂z/∂(net inputs):

    Z = J Z Jᵀ + G diag(process) Gᵀ
    for each measured output i:   k = Z[:, i] / (Z[i, i] + measurement_i),   z += k (y_i − z_i),   Z −= k Z[i, :]

Only the state and the outputs have rows in J that are not those of the identity.
"""

import math

import numpy as np

from tinysid.arrays import Floats
from tinysid.jit.compiling import inline, reducing_kernel, uint64
from tinysid.jit.spans import span
from tinysid.network.kernels import FOUR, ONE, THREE, TWO, ZERO
from tinysid.network.plan import Table


@reducing_kernel
def dot(a: Floats, b: Floats, first: np.uint64, stop: np.uint64) -> float:
    total = 0.0
    for j in range(first, stop):
        total += a[j] * b[j]
    return total


@inline
def fill_jacobian(
    heads: Table, columns: Table, local: Floats, buffer: Floats, slots: np.uint64, t: np.uint64, jacobian: Floats
) -> None:
    """J, from the derivatives that `linearize` has left, and the values at time t of the buffer."""
    size, first_slot = uint64(len(heads)), uint64(len(local)) - slots
    for i in span(size):
        if heads[i]["target"] >= 0:
            r = uint64(heads[i]["target"])
            for slot in span(slots):
                jacobian[i, slot] = local[first_slot + slot, r, 0]
            for p in span(len(columns)):
                jacobian[i, size + p] = local[columns[p]["unit"], r, 0] * buffer[columns[p]["at"] + t]
        else:
            jacobian[i, i - ONE] = 1.0


@inline
def propagate(
    heads: Table, noisy: Table, local: Floats, jacobian: Floats, product: Floats, joint: Floats, side: np.uint64
) -> None:
    """The step's effect on the leading `side` rows and columns of Z."""
    size, last = uint64(len(heads)), side - ONE
    for i in span(size):
        for j in range(side):
            product[i, j] = 0.0
        for k in span(ZERO, side, FOUR):  # four rows to a pass, since loads and stores are the cost
            b, c, d = min(k + ONE, last), min(k + TWO, last), min(k + THREE, last)
            by_k, by_b = jacobian[i, k], jacobian[i, b] * (b > k)
            by_c, by_d = jacobian[i, c] * (c > b), jacobian[i, d] * (d > c)
            if by_k != 0.0 or by_b != 0.0 or by_c != 0.0 or by_d != 0.0:
                for j in range(side):
                    product[i, j] += by_k * joint[k, j] + by_b * joint[b, j] + by_c * joint[c, j] + by_d * joint[d, j]
    for i in span(size):
        for j in span(i + ONE):
            r, other = heads[j]["target"], heads[i]["target"]
            total = product[i, j - ONE] if r < 0 else dot(product[i], jacobian[j], ZERO, side)
            for k in span(len(noisy) if r >= 0 and other >= 0 else 0):
                total += noisy[k]["variance"] * local[noisy[k]["unit"], r, 0] * local[noisy[k]["unit"], other, 0]
            joint[i, j] = joint[j, i] = total
        for j in span(size, len(joint)):
            joint[i, j] = joint[j, i] = product[i, j] if j < side else 0.0


@inline
def measure(
    joint: Floats, z: Floats, gain: Floats, i: np.uint64, error: float, variance: float, side: np.uint64
) -> None:
    """Take in a measurement that is `error` above z[i], where an error of this variance was expected."""
    root = 1.0 / math.sqrt(variance)  # a product of two equal vectors keeps Z exactly symmetric
    for j in range(side):
        gain[j] = joint[i, j] * root
        z[j] += gain[j] * (error * root)
    for j in span(side):
        own = gain[j]
        for k in range(side):
            joint[j, k] -= own * gain[k]


@inline
def polish(
    joint: Floats, gain: Floats, slip: Floats, i: np.uint64, noise: float, variance: float, side: np.uint64
) -> None:
    """After `measure`, take its rounding out of the measured direction (Joseph's form), where little else is left."""
    for j in span(side):
        gain[j] /= math.sqrt(variance)
        slip[j] = joint[i, j] - gain[j] * noise
    for j in span(side):
        for k in span(j + ONE):
            joint[j, k] -= gain[j] * slip[k] + (slip[j] - gain[j] * slip[i]) * gain[k]
            joint[k, j] = joint[j, k]
