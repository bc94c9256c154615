"""How the parameters that least squares moves give the trainable weights, and what they cost."""

import math
from typing import NamedTuple

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.jit.compiling import kernel
from tinysid.jit.lapack import N, T, dgemm
from tinysid.training.normal_equations import Normal

ALPHA = 10.0  # the steepness of a gate


class Terms(NamedTuple):
    """Σ precision · (w − centre)² + (m / memory)² + Σ (price · g + gate_precision · W²).

    m = Σ_k ‖Aᵏ‖² is about the steps that the matrix A remembers; the `core` weights fill its `cells`.
    The parameters are W for each weight, and then C for each gate. w = W, or with a gate W · g(C). `owners` gives each
    parameter's weight.
    """

    precision: Floats
    centre: Floats
    core: Ints
    cells: Ints
    memory: float
    owners: Ints
    price: float
    gate_precision: Floats


class PenaltyDerivatives(NamedTuple):
    """What `price` finds at a point. The first three are by weight, and the next three by parameter."""

    weights: Floats
    pull: Floats
    barrier: Floats
    slopes: Floats
    own_pull: Floats
    own_curvature: Floats
    openings: Floats
    scratch: Floats


class Penalty:
    def __init__(self, terms: Terms) -> None:
        self.terms, weights, parameters = terms, len(terms.precision), len(terms.owners)
        states = int(terms.cells.max(initial=-1)) + 1
        sizes = [weights] * 3 + [parameters] * 3
        self.pulls = PenaltyDerivatives._make([*map(np.zeros, sizes), np.ones(weights), np.empty((5, states, states))])

    @property
    def precision(self) -> Floats:
        return self.terms.precision

    def cost(self, parameters: Floats) -> float:
        return float(price(self.terms, self.pulls, np.ascontiguousarray(parameters)))

    def weights(self, parameters: Floats) -> Floats:
        self.cost(parameters)
        return self.pulls.weights.copy()

    def pull_back(self, parameters: Floats, normal: Normal) -> Normal:
        """The equations for the parameters, with this penalty in them, from those for the weights."""
        self.cost(parameters)
        pulled = Normal.empty(len(parameters), normal.x)
        pull_gradient(self.terms, self.pulls, normal, pulled)
        pull_curvature(self.terms, self.pulls, normal, pulled)
        return pulled


@kernel
def price(terms: Terms, pulls: PenaltyDerivatives, parameters: Floats) -> float:
    """The cost; infinite if the core is unstable. Each price · g counts as the square of a residual."""
    weights, count, cost = pulls.weights, len(pulls.weights), 0.0
    for p in range(count):
        weights[p], pulls.slopes[p] = parameters[p], 1.0
    for gate in range(count, len(terms.owners)):
        p, g = terms.owners[gate], 0.5 + 0.5 * math.tanh(0.5 * ALPHA * parameters[gate])
        inner, precision, half = parameters[p], terms.gate_precision[p], ALPHA * (1 - g) / 2
        weights[p], pulls.openings[p], pulls.slopes[p], pulls.slopes[gate] = inner * g, g, g, 2 * inner * g * half
        pulls.own_pull[p], pulls.own_pull[gate] = precision * inner, terms.price * g * half
        pulls.own_curvature[p], pulls.own_curvature[gate] = precision, terms.price * g * half * half
        cost += terms.price * g + precision * inner * inner
    for p in range(count):
        pulls.pull[p] = terms.precision[p] * (weights[p] - terms.centre[p])
        cost += pulls.pull[p] * (weights[p] - terms.centre[p])
    if not len(terms.core):
        return cost

    # m = trace G, with G = I + A G Aᵀ summed by doubling; ∂m/∂A = 2 L A G, with L = I + Aᵀ L A.
    scratch, n, left = pulls.scratch, pulls.scratch.shape[1], 1.0
    power, gramian, dual, work, core = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    scratch.fill(0.0)
    for link in range(len(terms.core)):
        i, j = terms.cells[0, link], terms.cells[1, link]
        power[j, i] = core[j, i] = weights[terms.core[link]]
    for i in range(n):
        gramian[i, i] = dual[i, i] = 1.0
    for _ in range(26):
        dgemm((N, N, n, n, n, 1.0, power, n, gramian, n, 0.0, work, n))
        dgemm((N, T, n, n, n, 1.0, work, n, power, n, 1.0, gramian, n))
        dgemm((T, N, n, n, n, 1.0, power, n, dual, n, 0.0, work, n))
        dgemm((N, N, n, n, n, 1.0, work, n, power, n, 1.0, dual, n))
        dgemm((N, N, n, n, n, 1.0, power, n, power, n, 0.0, work, n))
        power, work, left = work, power, 0.0
        for value in power.flat:
            left += value * value
        if not 1e-16 < left < 1e30:
            break
    if not left <= 1e-16:
        return np.inf
    dgemm((N, N, n, n, n, 1.0, dual, n, core, n, 0.0, work, n))
    dgemm((N, N, n, n, n, 2.0 / terms.memory, work, n, gramian, n, 0.0, power, n))
    remembered = 0.0
    for i in range(n):
        remembered += gramian[i, i] / terms.memory
    for link in range(len(terms.core)):
        p = terms.core[link]
        pulls.barrier[p] = power[terms.cells[1, link], terms.cells[0, link]]
        pulls.pull[p] += remembered * pulls.barrier[p]
    return cost + remembered * remembered


@kernel
def pull_gradient(terms: Terms, pulls: PenaltyDerivatives, plain: Normal, pulled: Normal) -> None:
    """This and `pull_curvature` are `Penalty.pull_back`, at the point last priced."""
    owners, slopes, weights, count = terms.owners, pulls.slopes, len(plain.ww), len(pulled.ww)
    for p in range(count):
        pulled.gradient[p] = slopes[p] * (plain.gradient[owners[p]] - pulls.pull[owners[p]]) - pulls.own_pull[p]
    for i in range(len(plain.gradient) - weights):
        pulled.gradient[count + i] = plain.gradient[weights + i]


@kernel
def pull_curvature(terms: Terms, pulls: PenaltyDerivatives, plain: Normal, pulled: Normal) -> None:
    owners, slopes, barrier, count = terms.owners, pulls.slopes, pulls.barrier, len(pulled.ww)
    for p in range(count):
        for q in range(count):
            a, b = owners[p], owners[q]
            bent = plain.ww[a, b] + 3 * barrier[a] * barrier[b]  # 3, since m grows as 1 / (1 − pole)
            pulled.ww[p, q] = slopes[p] * slopes[q] * (bent + (a == b) * terms.precision[a])
        pulled.ww[p, p] += pulls.own_curvature[p]
    for segment in range(plain.xx.shape[0]):
        for i in range(plain.xx.shape[1]):
            for p in range(count):
                pulled.xw[segment, i, p] = slopes[p] * plain.xw[segment, i, owners[p]]
            for j in range(plain.xx.shape[1]):
                pulled.xx[segment, i, j] = plain.xx[segment, i, j]
